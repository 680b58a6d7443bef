package sandbox

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
)

// refusal is an error as AWS or Kubernetes would answer it.
type refusal struct {
	status        int
	code, message string
}

func (r *refusal) Error() string { return r.code + ": " + r.message }

func refuse(status int, code, format string, args ...any) *refusal {
	return &refusal{status, code, fmt.Sprintf(format, args...)}
}

// exchange is a call being served. Its handler fills in the entry for the write log.
type exchange struct {
	Write
	place
	request  *http.Request
	body     []byte
	replayed bool // it changes nothing, since an earlier call did
	logged   bool
}

// reply is a successful answer, in whatever form its protocol encodes.
type reply any

// protocol is how a service puts answers on the wire.
type protocol interface {
	succeed(w http.ResponseWriter, x *exchange, answer reply)
	fail(w http.ResponseWriter, x *exchange, refused *refusal)
	// injected is the service's own wording of Throttle, ServerError or AccessDenied.
	injected(x *exchange, kind FaultKind) *refusal
}

func newExchange(r *http.Request) *exchange {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler) // the caller has gone, or sent more than any real call holds
	}
	return &exchange{request: r, body: body}
}

// run takes a call through the hooks, the faults, its handler and the log.
func (s *Sandbox) run(w http.ResponseWriter, x *exchange, p protocol, handle func() (reply, *refusal)) {
	finish := s.log.begin(x.Call)
	if hang := s.faults.strike(x.Call, Hang); hang != nil {
		select {
		case <-hang.cleared:
		case <-x.request.Context().Done():
		case <-s.closing:
		}
		panic(http.ErrAbortHandler)
	}
	var answer reply
	var refused *refusal
	if fault := s.faults.strike(x.Call, Throttle, ServerError, AccessDenied); fault != nil {
		refused = p.injected(x, fault.Kind)
	} else {
		x.ReplyLost = s.faults.strike(x.Call, LostReply) != nil
		answer, refused = handle()
	}
	s.record(x, refused)
	if x.Effective {
		s.saveNow() // a real cloud does not forget a write that it has answered
	}
	finish()
	switch {
	case x.ReplyLost:
		panic(http.ErrAbortHandler)
	case refused != nil:
		p.fail(w, x, refused)
	default:
		p.succeed(w, x, answer)
	}
}

// record logs a write once. A handler calls it under its lock where the order of effects matters.
func (s *Sandbox) record(x *exchange, refused *refusal) {
	if !x.Mutates || x.logged {
		return
	}
	x.logged = true
	x.Body, x.Effective = string(x.body), refused == nil && !x.replayed
	if refused != nil {
		x.Error = refused.Error()
	}
	s.log.add(x.Write)
}

// identify reads the caller's account, the region and the service from the signature's scope.
// The signature itself is not checked.
func (x *exchange) identify() bool {
	_, credential, _ := strings.Cut(x.request.Header.Get("Authorization"), "Credential=")
	scope := strings.SplitN(credential, "/", 5)
	if len(scope) < 5 {
		return false
	}
	x.place, x.Service = place{accountOfKey(scope[0]), scope[2]}, scope[3]
	return true
}

var unsigned = refuse(http.StatusForbidden, "MissingAuthenticationTokenException", "Missing Authentication Token")

func (x *exchange) deniedMessage() string {
	return fmt.Sprintf("User: arn:aws:sts::%s:assumed-role/rackd is not authorized to perform: %s:%s", x.Account, x.Service, x.Op)
}

func writeJSON(w http.ResponseWriter, contentType string, status int, body any) {
	w.Header().Set("Content-Type", contentType)
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // it fails only if the caller has gone
}

// page cuts one page from a list. The token is an offset, and next is empty on the last page.
func page[T any](s *Sandbox, items []T, token string, limit int) (part []T, next string) {
	if s.options.PageSize > 0 {
		limit = min(limit, s.options.PageSize)
	}
	from, _ := strconv.Atoi(token)
	from = min(max(from, 0), len(items))
	to := min(from+limit, len(items))
	if to < len(items) {
		next = strconv.Itoa(to)
	}
	return items[from:to], next
}

// pageLimit reads a requested page size, which the service caps.
func pageLimit(text string, most int) int {
	if limit, _ := strconv.Atoi(text); limit > 0 {
		return min(limit, most)
	}
	return most
}
