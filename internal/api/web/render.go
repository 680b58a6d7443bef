package web

import (
	"bytes"
	"cmp"
	"html/template"
	"net/http"
	"time"

	"github.com/rackd/rackd/internal/api/exchange"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/service"
)

// How often a live page asks for itself again.
const (
	pollApply = time.Second
	pollList  = 3 * time.Second
	pollCloud = 5 * time.Second // for a page that reads the cluster
)

var pages = parsePages("login", "error", "fleet", "rack", "applies", "change", "groups", "plan", "apply", "history", "disruption",
	"code", "audit", "proposals", "proposal", "rollouts", "rollout", "rollout-plan")

func parsePages(names ...string) map[string]*template.Template {
	parsed := map[string]*template.Template{}
	for _, name := range names {
		parsed[name] = template.Must(template.New("layout.html").Funcs(words).
			ParseFS(files, "templates/layout.html", "templates/parts.html", "templates/"+name+".html"))
	}
	return parsed
}

// frame is what every page has around its own content.
type frame struct {
	Title string
	Rack  *rack.Rack    // the rack that the page is about, if any
	Poll  time.Duration // zero unless the page is live

	status int // zero: 200
}

type page[T any] struct {
	frame
	Name   string
	Caller service.Caller
	Zone   *time.Location
	Posted bool // it answers a form, so it must not reload itself
	View   T
}

// CanWrite says whether the page shows write controls.
func (p page[T]) CanWrite() bool { return p.Caller.Can(rack.Operator) }

// Local is a time on the visitor's clock.
func (p page[T]) Local(t time.Time) time.Time { return t.In(p.Zone) }

// render sends nothing unless the whole page could be drawn.
func render[T any](v *visit, name string, f frame, view T) error {
	var out bytes.Buffer
	p := page[T]{frame: f, Name: name, Caller: v.caller, Zone: v.zone(), Posted: v.Method == http.MethodPost, View: view}
	if err := pages[name].Execute(&out, p); err != nil {
		return err
	}
	v.w.Header().Del("Content-Disposition")
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(cmp.Or(f.status, http.StatusOK))
	_, _ = out.WriteTo(v.w) // it fails only if the client has gone
	return nil
}

// explain gives what the visitor may see of err, for a page that shows it among other things.
func (v *visit) explain(err error) string {
	if err == nil {
		return ""
	}
	refusal, _ := exchange.Refusal(v.w, v.Request, err)
	return refusal.Detail
}

type errorView struct{ Detail, Advice, Rack string }

func refuse(w http.ResponseWriter, r *http.Request, err error) {
	(&visit{Request: r, w: w}).refuse(err)
}

// refuse answers with the error page.
func (v *visit) refuse(err error) {
	refusal, status := exchange.Refusal(v.w, v.Request, err)
	title, view := "That did not work", errorView{Detail: refusal.Detail, Advice: "Go back, check what you entered, and try again."}
	switch {
	case status == http.StatusNotFound:
		title, view.Advice = "Not found", "Check the address. A token sees only the racks that its patterns match."
	case status == http.StatusForbidden && v.caller.Name != "":
		title, view.Advice = "Not allowed", "Ask an admin for that role, and sign in again."
	case status == http.StatusForbidden:
		title, view.Advice = "Not allowed", "Open the console yourself, and make the change there."
	case status == http.StatusTooManyRequests || status >= http.StatusInternalServerError:
		title, view.Advice = "Not available just now", "Reload in a moment. Applies that were accepted are not lost."
	}
	if status != http.StatusNotFound && v.caller.Role != "" {
		view.Rack = v.rackName()
	}
	if render(v, "error", frame{Title: title, status: status}, view) != nil {
		http.Error(v.w, refusal.Detail, status)
	}
}
