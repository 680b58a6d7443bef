package racktest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"mime"
	"net/http"
	"strings"
	"sync"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/getkin/kin-openapi/routers/legacy"

	"github.com/rackd/rackd"
)

const problemType = "application/problem+json"

// contract is openapi.yaml, ready to judge responses.
type contract struct {
	router  routers.Router
	problem *openapi3.Schema
}

var loadContract = sync.OnceValues(func() (contract, error) {
	document, err := openapi3.NewLoader().LoadFromData(rackd.OpenAPI)
	if err != nil {
		return contract{}, err
	}
	document.Servers = nil // so that any host matches
	router, err := legacy.NewRouter(document)
	return contract{router, document.Components.Schemas["Problem"].Value}, err
})

// checkResponse judges a response by openapi.yaml, and leaves its body to be read. Of a route that
// the document lacks, such as the convox CLI's, only problem documents are judged.
func checkResponse(req *http.Request, resp *http.Response) error {
	c, err := loadContract()
	if err != nil {
		return fmt.Errorf("load openapi.yaml: %w", err)
	}
	mediaType, _, _ := mime.ParseMediaType(resp.Header.Get("Content-Type")) // a malformed one is declared nowhere
	var body []byte
	isJSON := mediaType == "application/json" || mediaType == problemType
	if isJSON {
		var cut error
		body, cut = io.ReadAll(resp.Body)
		resp.Body.Close()
		resp.Body = io.NopCloser(bytes.NewReader(body))
		if cut != nil || req.Method == http.MethodHead {
			return nil //nolint:nilerr // tests kill servers in mid-response; the caller sees the short body
		}
	}

	route, pathParams, unknown := c.router.FindRoute(req)
	switch {
	case unknown == nil:
	case mediaType == problemType:
		var document any
		if err := json.Unmarshal(body, &document); err != nil {
			return err
		}
		return c.problem.VisitJSON(document)
	case strings.HasPrefix(req.URL.Path, "/v1/") && req.Method != http.MethodHead:
		return unknown
	default:
		return nil
	}

	declared := route.Operation.Responses.Status(resp.StatusCode)
	if declared == nil && resp.StatusCode >= http.StatusBadRequest {
		declared = route.Operation.Responses.Default()
	}
	if declared == nil {
		return fmt.Errorf("status %d is not declared", resp.StatusCode)
	}
	if content := declared.Value.Content; (len(content) > 0 || mediaType != "") && content.Get(mediaType) == nil {
		return fmt.Errorf("content type %q is not declared", mediaType)
	}
	return openapi3filter.ValidateResponse(req.Context(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: &openapi3filter.RequestValidationInput{Request: req, PathParams: pathParams, Route: route},
		Status:                 resp.StatusCode,
		Header:                 resp.Header,
		Body:                   io.NopCloser(bytes.NewReader(body)),
		Options:                &openapi3filter.Options{ExcludeResponseBody: !isJSON}, // streams and exports are read by the test
	})
}
