package api

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/api/exchange"
	"github.com/rackd/rackd/internal/api/wire"
	"github.com/rackd/rackd/internal/formats"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

// prepare checks a request's text, and leaves its body as one JSON object in UTF-8 for the
// generated code to decode.
func prepare(w http.ResponseWriter, r *http.Request, readBody func(http.ResponseWriter, *http.Request) ([]byte, error)) error {
	if err := exchange.CheckText("the path", r.URL.Path); err != nil {
		return err
	}
	if _, err := exchange.ParseFields("the query", r.URL.RawQuery); err != nil {
		return err
	}
	if r.Method != http.MethodPost && r.Method != http.MethodPut && r.Method != http.MethodPatch {
		return nil
	}
	body, err := readBody(w, r)
	if err != nil {
		return err
	}
	object, err := jsonObject(body)
	if err != nil {
		return err
	}
	r.Body = io.NopCloser(strings.NewReader(object))
	return nil
}

func jsonObject(sent []byte) (string, error) {
	body, err := formats.Decode(sent)
	if err != nil {
		return "", rack.Errorf(rack.CodeBadRequest, "the body is not readable text: %v", err)
	}
	if err := exchange.CheckText("the body", body); err != nil {
		return "", err
	}
	trimmed := strings.TrimSpace(body)
	if trimmed == "" {
		return "{}", nil
	}
	if err := formats.CheckJSON(body); err != nil && err.TooLarge {
		return "", rack.Errorf(rack.CodeTooLarge, "the body has %s, at line %d, column %d", err.Cause, err.Line, err.Column)
	} else if err != nil {
		return "", rack.Errorf(rack.CodeBadRequest, "the body is not valid JSON: %s at line %d, column %d", err.Cause, err.Line, err.Column)
	}
	if trimmed[0] != '{' {
		return "", rack.Errorf(rack.CodeBadRequest, "the body must be a JSON object")
	}
	return body, nil
}

// typedText gives each value as the text that a person would have typed for it. Null is empty.
func typedText(values wire.TypedValues) (map[string]string, error) {
	typed := make(map[string]string, len(values))
	var problems []rack.Problem
	for _, name := range slices.Sorted(maps.Keys(values)) {
		raw := values[name]
		typed[name] = valueText(raw)
		if raw[0] != '[' && raw[0] != '{' {
			continue
		}
		info, known := params.Lookup(name)
		if !known || info.Type != params.TypeList {
			continue // the parameter's own rules take it or refuse it
		}
		var items []json.RawMessage
		nested := func(item json.RawMessage) bool { return item[0] == '[' || item[0] == '{' }
		if json.Unmarshal(raw, &items) != nil || slices.ContainsFunc(items, nested) {
			problems = append(problems, params.ProblemAt(info.Name, "", "must be a comma-separated string or an array of strings"))
			continue
		}
		typed[name] = strings.Join(each(items, valueText), ",")
	}
	if problems != nil {
		return nil, rack.Invalid(problems...)
	}
	return typed, nil
}

// valueText is a string's contents, nothing for null, and any other JSON as it was sent but for its
// white space, which must not make a retry look like another request.
func valueText(raw json.RawMessage) string {
	var text string
	if json.Unmarshal(raw, &text) == nil {
		return text
	}
	var compact bytes.Buffer
	_ = json.Compact(&compact, raw) // raw is part of a valid body
	return compact.String()
}
