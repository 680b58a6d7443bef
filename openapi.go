// Package rackd holds the API's OpenAPI document, from which the server and the client are generated.
package rackd

import _ "embed"

// OpenAPI is openapi.yaml.
//
//go:embed openapi.yaml
var OpenAPI []byte
