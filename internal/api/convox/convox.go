// Package convox speaks the protocol of the unmodified convox CLI in its Console mode, as a
// translation onto the service.
//
// Three rules follow from how that CLI behaves. It follows a redirected write as a read and still prints OK, so
// nothing here redirects. It never reads an accepted change again, so a write is planned before
// it is answered. It uses an error's text as a format string, so every % is doubled.
package convox

import (
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/rackd/rackd/internal/api/exchange"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/service"
)

type server struct {
	service *service.Service
	org     string
}

// New makes the handler, under which racks appear as org/NAME.
func New(svc *service.Service, org string) http.Handler {
	s := &server{service: svc, org: org}
	router := chi.NewRouter()
	router.NotFound(unsupported)
	router.MethodNotAllowed(unsupported)
	router.Get("/auth", read(s, s.login))
	router.Get("/racks", read(s, s.listRacks))
	router.Get("/racks/{org}/{rack}", read(s, s.getRack))
	router.Put("/racks/{org}/{rack}", s.putRack)
	router.Get("/system", read(s, s.getSystem))
	router.Get("/system/releases", read(s, s.listReleases))
	return router
}

// read makes the handler that answers an authenticated caller with JSON.
func read[T any](s *server, answer func(*http.Request, service.Caller) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var body T
		caller, err := s.authenticate(r)
		if err == nil {
			body, err = answer(r, caller)
		}
		if err != nil {
			refuse(w, r, err)
			return
		}
		reply(w, http.StatusOK, body)
	}
}

// authenticate takes the token from the password. It ignores X-Convox-Actor, which anyone can set.
func (s *server) authenticate(r *http.Request) (service.Caller, error) {
	ctx, actor := r.Context(), r.Header.Get(exchange.ActorHeader)
	_, password, _ := r.BasicAuth()
	caller, err := s.service.Authenticate(ctx, password, actor)
	// The CLI percent-encodes some characters, which a token that an operator chose may have.
	if decoded, bad := url.PathUnescape(password); caller.Name == "" && bad == nil && decoded != password {
		caller, err = s.service.Authenticate(ctx, decoded, actor)
	}
	exchange.Identify(ctx, s.service, caller)
	if err != nil && !caller.ExpiresAt.IsZero() && caller.ExpiresAt.Before(time.Now()) {
		// Only with these words does the CLI show why a login or the list of racks was refused.
		err = rack.Errorf(rack.CodeOf(err), "cli token is expired: ask an admin of rackd for a new one")
	}
	return caller, err
}

func unsupported(w http.ResponseWriter, r *http.Request) {
	refuse(w, r, rack.Errorf(rack.CodeNotFound,
		"rackd manages node capacity only: it serves login, racks, switch, rack, rack params, rack params set and rack releases"))
}

func refuse(w http.ResponseWriter, r *http.Request, err error) {
	refusal, status := exchange.Refusal(w, r, err)
	text := refusal.Detail
	if len(refusal.Problems) > 0 {
		lines := make([]string, len(refusal.Problems))
		for i, problem := range refusal.Problems {
			lines[i] = problem.Message
		}
		text = strings.Join(lines, "\n")
	}
	reply(w, status, map[string]string{"error": strings.ReplaceAll(text, "%", "%%")})
}

func reply[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // it fails only if the client has gone
}
