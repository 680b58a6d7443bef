package api

import (
	"context"
	"net/http"
	"strings"

	"github.com/go-chi/chi/v5"
	"github.com/munnerz/goautoneg"

	"github.com/rackd/rackd/internal/api/exchange"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/service"
)

// open lists the routes that need no token. Any route added to openapi.yaml needs one.
var open = map[string]bool{"/healthz": true, "/readyz": true, "/openapi.yaml": true}

// signIns lists the routes that give a token to someone who has none.
var signIns = map[string]bool{"POST /v1/logins": true, "POST /v1/tokens/exchange": true}

// writes names the routes whose refusals belong in the audit log.
var writes = map[string]rack.Action{
	"POST /v1/racks":                   rack.ActionRackRegister,
	"PATCH /v1/racks/{rack}":           rack.ActionRackUpdate,
	"DELETE /v1/racks/{rack}":          rack.ActionRackDelete,
	"PATCH /v1/racks/{rack}/params":    rack.ActionParamsSet,
	"PUT /v1/racks/{rack}/version":     rack.ActionVersionSet,
	"POST /v1/racks/{rack}/revert":     rack.ActionRevert,
	"POST /v1/racks/{rack}/reconcile":  rack.ActionReconcile,
	"POST /v1/racks/{rack}/import":     rack.ActionImport,
	"POST /v1/racks/{rack}/trim":       rack.ActionTrim,
	"POST /v1/racks/{rack}/roll":       rack.ActionRoll,
	"POST /v1/applies/{id}/cancel":     rack.ActionApplyCancel,
	"POST /v1/tokens":                  rack.ActionTokenCreate,
	"DELETE /v1/tokens/{name}":         rack.ActionTokenRevoke,
	"POST /v1/tokens/{name}/revoke":    rack.ActionTokenRevoke,
	"POST /v1/tokens/{name}/rotate":    rack.ActionTokenRotate,
	"POST /v1/sessions/end":            rack.ActionSessionEnd,
	"POST /v1/racks/{rack}/proposals":  rack.ActionProposalCreate,
	"POST /v1/proposals/{id}/approve":  rack.ActionProposalApprove,
	"POST /v1/proposals/{id}/reject":   rack.ActionProposalReject,
	"POST /v1/proposals/{id}/withdraw": rack.ActionProposalWithdraw,
	"POST /v1/rollouts":                rack.ActionRolloutCreate,
	"POST /v1/rollouts/{id}/approve":   rack.ActionRolloutApprove,
	"POST /v1/rollouts/{id}/pause":     rack.ActionRolloutPause,
	"POST /v1/rollouts/{id}/resume":    rack.ActionRolloutResume,
	"POST /v1/rollouts/{id}/skip":      rack.ActionRolloutSkip,
	"POST /v1/rollouts/{id}/cancel":    rack.ActionRolloutCancel,
	"POST /v1/rollouts/{id}/undo":      rack.ActionRolloutUndo,
	"POST /v1/freezes":                 rack.ActionFreezeCreate,
	"DELETE /v1/freezes/{name}":        rack.ActionFreezeDelete,

	"POST /v1/webhooks":                                        rack.ActionWebhookCreate,
	"DELETE /v1/webhooks/{name}":                               rack.ActionWebhookDelete,
	"POST /v1/webhooks/{name}/test":                            rack.ActionWebhookTest,
	"POST /v1/webhooks/{name}/deliveries/{delivery}/redeliver": rack.ActionWebhookRedeliver,
}

// plans names the write that each plan may be made for. A rack's counts as a change of values, since the body that would tell has not been read.
var plans = map[string]rack.Action{
	"/v1/racks/{rack}/plan": rack.ActionParamsSet, "/v1/rollouts/plan": rack.ActionRolloutCreate, "/v1/rollouts/{id}/undo/plan": rack.ActionRolloutUndo,
}

// call is what the generated handlers do not pass on.
type call struct {
	caller service.Caller
	writer http.ResponseWriter
	method string
	header http.Header
	origin string // the scheme and host at which the request reached rackd
}

type callKey struct{}

func callOf(ctx context.Context) call {
	c, _ := ctx.Value(callKey{}).(call)
	return c
}

// callerOf is who makes the request. Without requireCaller it is the zero Caller, who may do nothing.
func callerOf(ctx context.Context) service.Caller { return callOf(ctx).caller }

// requireCaller authenticates a routed request, and only then reads its body.
func (s *server) requireCaller(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if open[r.URL.Path] {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Cache-Control", "no-store")
		var (
			caller   service.Caller
			err      error
			readBody = exchange.ReadSmallBody
		)
		if !signIns[r.Method+" "+r.URL.Path] {
			caller, err = s.authenticate(r)
			exchange.Identify(r.Context(), s.service, caller)
			readBody = exchange.ReadBody
		}
		r = r.WithContext(context.WithValue(r.Context(), callKey{}, call{caller, w, r.Method, r.Header, exchange.Origin(r)}))
		if err == nil {
			err = prepare(w, r, readBody)
		}
		if err != nil {
			s.refuseEarly(w, r, err)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// bearer is the request's token, or empty.
func bearer(header http.Header) string {
	if scheme, secret, _ := strings.Cut(header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return secret
	}
	return ""
}

func (s *server) authenticate(r *http.Request) (service.Caller, error) {
	secret := bearer(r.Header)
	if secret == "" {
		return service.Caller{}, rack.Errorf(rack.CodeUnauthorized, "a token is required: send the header Authorization: Bearer TOKEN")
	}
	return s.service.Authenticate(r.Context(), secret, r.Header.Get(exchange.ActorHeader))
}

// refuseEarly refuses a request that has not reached the service.
func (s *server) refuseEarly(w http.ResponseWriter, r *http.Request, err error) {
	Refuse(w, r, s.audited(r.Context(), err))
}

// audited records a refusal that the service has not seen, if it is of a write, and returns it.
func (s *server) audited(ctx context.Context, err error) error {
	c, route := callOf(ctx), chi.RouteContext(ctx)
	action, ok := writes[c.method+" "+route.RoutePattern()]
	if !ok && c.header.Get(intentHeader) != "" {
		action, ok = plans[route.RoutePattern()]
	}
	if ok {
		s.service.RecordRefusal(ctx, c.caller, service.Write{Action: action, Rack: route.URLParam("rack"), Target: route.URLParam("id")}, err)
	}
	return err
}

// preferred is the media type that the request prefers, of JSON and the others. It is empty if it names none.
func preferred(ctx context.Context, others ...string) string {
	return goautoneg.Negotiate(strings.ToLower(callOf(ctx).header.Get("Accept")), append([]string{"application/json"}, others...))
}

// pagingOf checks the limit itself, because the service takes 0 for none given.
func pagingOf(limit *int, cursor string) (service.Paging, error) {
	if limit == nil {
		return service.Paging{Cursor: cursor}, nil
	}
	if *limit < 1 || *limit > service.MaxPageSize {
		return service.Paging{}, rack.Errorf(rack.CodeBadRequest, "limit must be from 1 to %d, not %d", service.MaxPageSize, *limit)
	}
	return service.Paging{Limit: *limit, Cursor: cursor}, nil
}
