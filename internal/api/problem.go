package api

import (
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/go-chi/chi/v5"

	"github.com/rackd/rackd/internal/api/exchange"
	"github.com/rackd/rackd/internal/api/export"
	"github.com/rackd/rackd/internal/api/wire"
	"github.com/rackd/rackd/internal/rack"
)

// Refuse answers with the problem document for err. Every error of the API passes through it.
func Refuse(w http.ResponseWriter, r *http.Request, err error) {
	refusal, status := exchange.Refusal(w, r, err)
	problem := wire.Problem{
		Type:      "about:blank",
		Title:     http.StatusText(status),
		Status:    status,
		Code:      wire.Code(refusal.Code),
		Detail:    refusal.Detail,
		RequestID: exchange.ID(r.Context()),
		Risks:     each(refusal.Risks, export.Risk),
		Blockers:  each(refusal.Blockers, findingOf),
		Errors: each(refusal.Problems, func(p rack.Problem) wire.InvalidValue {
			return wire.InvalidValue{Param: p.Param, Path: p.Path, Message: p.Message}
		}),
	}
	if refusal.Code == rack.CodeConfirmationRequired {
		problem.RiskDigest = string(rack.DigestOf(refusal.Risks))
	}
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", `Bearer realm="rackd"`)
	}
	w.Header().Del("Content-Disposition")
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(status)
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false) // people read "min <= max" in a terminal
	_ = encoder.Encode(problem)  // it fails only if the client has gone
}

// badParameter explains a query value or a header that the generated code could not read.
func badParameter(r *http.Request, err error) error {
	detail := err.Error()
	if repeated, ok := errors.AsType[*wire.TooManyValuesForParamError](err); ok {
		detail = repeated.ParamName + " is given more than once"
	} else if invalid, ok := errors.AsType[*wire.InvalidParamFormatError](err); ok {
		query := r.URL.Query()
		switch name := invalid.ParamName; {
		case len(query[name]) > 1:
			detail = name + " is given more than once"
		case name == "default":
			detail = name + " must be true or false"
		case query.Has(name) || r.Header.Get(name) != "":
			detail = name + " must be a whole number" // any text will do for the other types
		default:
			detail = name + " must not be empty"
		}
	}
	return rack.Errorf(rack.CodeBadRequest, "%s", detail)
}

func refuseRoute(w http.ResponseWriter, r *http.Request) {
	Refuse(w, r, rack.Errorf(rack.CodeNotFound, "no route has this path; /openapi.yaml lists the routes"))
}

func refuseMethod(w http.ResponseWriter, r *http.Request) {
	routes := chi.RouteContext(r.Context()).Routes
	allowed := slices.DeleteFunc(slices.Clone(exchange.Methods), func(method string) bool {
		return !routes.Match(chi.NewRouteContext(), method, r.URL.Path)
	})
	list := strings.Join(allowed, ", ")
	w.Header().Set("Allow", list)
	Refuse(w, r, rack.Errorf(exchange.CodeMethodNotAllowed, "this route takes %s, not %.20s", list, r.Method))
}
