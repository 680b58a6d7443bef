// Package web is the console: pages rendered on the server, over the same service as the API.
//
// It keeps no state. The cookie holds the secret of a session in the database, and an unfinished change
// travels in its form, so any replica can answer any request. Every page works without the script, which
// only refreshes live pages, reports the browser's time zone and marks edited fields.
package web

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"embed"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/go-chi/chi/v5/middleware"

	"github.com/rackd/rackd/internal/api/exchange"
	"github.com/rackd/rackd/internal/api/export"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/service"
	"github.com/rackd/rackd/internal/signin"
)

const (
	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
	pageSize = 50
)

//go:embed assets templates
var files embed.FS

// Config is what the console is made of. Only Service is required.
type Config struct {
	Service   *service.Service
	Logger    *slog.Logger
	OnRequest exchange.Observer
	// SignInLinks makes /login?token=TOKEN sign in. It is for dev mode alone: with such a link, any
	// site can sign a visitor in as someone else, and the token stays in proxies' logs.
	SignInLinks bool
}

type console struct {
	service     *service.Service
	signInLinks bool
}

// New makes the handler of every page.
func New(config Config) http.Handler {
	c := &console{service: config.Service, signInLinks: config.SignInLinks}
	router := chi.NewRouter()
	router.Use(exchange.Record(cmp.Or(config.Logger, slog.Default()), config.OnRequest, refuse), protect, middleware.StripSlashes, middleware.GetHead)
	router.NotFound(noPage)
	router.MethodNotAllowed(func(w http.ResponseWriter, r *http.Request) {
		refuse(w, r, rack.Errorf(exchange.CodeMethodNotAllowed, "this address belongs to a form, or takes none: start again from the fleet"))
	})

	for _, name := range []string{"console.css", "forms.css", "content.css", "console.js", "icon.svg"} {
		router.Get("/assets/"+name, asset(name))
	}
	router.Get("/login", open(c.loginPage))
	router.Post("/login", open(c.login))
	router.Get("/login/provider", open(c.beginSignIn))
	router.Get(signin.CallbackPath, open(c.finishSignIn))
	router.Get("/login/code", c.signedIn(c.codePage))
	router.Post("/login/code", c.signedIn(c.confirmCode))
	router.Post("/logout", open(c.logout))

	router.Get("/", c.signedIn(c.fleet))
	router.Get("/history", c.signedIn(c.history))
	router.Get("/history.csv", c.signedIn(c.exportHistory(export.CSV)))
	router.Get("/history.jsonl", c.signedIn(c.exportHistory(export.JSONLines)))
	router.Get("/audit", c.signedIn(c.auditLog))
	router.Get("/audit.csv", c.signedIn(c.exportAudit))
	router.Get("/proposals", c.signedIn(c.proposals))
	router.Get("/proposals/{id}", c.signedIn(c.proposal))
	for decision := range decisions {
		router.Post("/proposals/{id}/"+decision, c.signedIn(c.decide))
	}
	router.Get("/rollouts", c.signedIn(c.rollouts))
	router.Get("/rollouts/{id}", c.signedIn(c.rollout))
	router.Get("/rollouts/{id}/plan", c.signedIn(c.rolloutPlan))
	router.Get("/rollouts/{id}/undo", c.signedIn(c.undoPage))
	for control := range rolloutControls {
		router.Post("/rollouts/{id}/"+control, c.signedIn(c.controlRollout))
	}
	router.Get("/applies/{id}", c.signedIn(c.apply))
	router.Post("/applies/{id}/cancel", c.signedIn(c.cancel))
	router.Get("/racks/{rack}", c.signedIn(c.overview))
	router.Get("/racks/{rack}/applies", c.signedIn(c.applies))
	router.Post("/racks/{rack}/applies", c.signedIn(c.submit))
	router.Get("/racks/{rack}/history", c.signedIn(c.history))
	router.Get("/racks/{rack}/disruption", c.signedIn(c.disruption))
	router.Get("/racks/{rack}/change", c.signedIn(c.drafting(rack.KindSet, c.edit)))
	router.Post("/racks/{rack}/change", c.signedIn(c.drafting(rack.KindSet, c.edit)))
	router.Get("/racks/{rack}/plan", c.signedIn(c.drafting(rack.KindSet, c.edit))) // the address was opened afresh
	router.Post("/racks/{rack}/plan", c.signedIn(c.drafting(rack.KindSet, c.review)))
	router.Get("/racks/{rack}/revert", c.signedIn(c.drafting(rack.KindRevert, c.review)))
	router.Get("/racks/{rack}/reconcile", c.signedIn(c.drafting(rack.KindReconcile, c.review)))
	router.Get("/racks/{rack}/import", c.signedIn(c.drafting(rack.KindImport, c.review)))
	for _, kind := range []rack.ApplyKind{rack.KindTrim, rack.KindRoll} {
		form := "/racks/{rack}/" + string(kind)
		router.Get(form, c.signedIn(c.drafting(kind, c.chooseGroups)))
		router.Post(form, c.signedIn(c.drafting(kind, c.chooseGroups)))
		router.Get(form+"/plan", c.signedIn(c.drafting(kind, c.chooseGroups))) // the address was opened afresh
		router.Post(form+"/plan", c.signedIn(c.drafting(kind, c.review)))
	}
	return router
}

// protect sets the headers of every response, and refuses writes that another site began.
func protect(next http.Handler) http.Handler {
	origins := http.NewCrossOriginProtection()
	origins.SetDenyHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		refuse(w, r, rack.Errorf(rack.CodeForbidden, "this request came from another site, so nothing was done"))
	}))
	next = origins.Handler(next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentPolicy)
		// Under no-referrer a form would send "Origin: null", which over plain HTTP reads as another site.
		w.Header().Set("Referrer-Policy", "same-origin")
		w.Header().Set("Cross-Origin-Opener-Policy", "same-origin")
		w.Header().Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}

func noPage(w http.ResponseWriter, r *http.Request) {
	refuse(w, r, rack.Errorf(rack.CodeNotFound, "no page has this address"))
}

func asset(name string) http.HandlerFunc {
	content, err := files.ReadFile("assets/" + name)
	if err != nil {
		panic(err)
	}
	tag := fmt.Sprintf(`"%.8x"`, sha256.Sum256(content))
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-cache")
		w.Header().Set("ETag", tag)
		http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
	}
}

// visit is one request for a page.
type visit struct {
	*http.Request
	w      http.ResponseWriter
	caller service.Caller // zero until signed in
	fields url.Values     // the form of a POST, or else the query
}

type handler func(*visit) error

// open makes a page that needs no token.
func open(serve handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		v := &visit{Request: r, w: w}
		err := v.readFields(exchange.ReadSmallBody)
		if err == nil {
			err = serve(v)
		}
		if err != nil {
			v.refuse(err)
		}
	}
}

func (v *visit) readFields(readBody func(http.ResponseWriter, *http.Request) ([]byte, error)) (err error) {
	if v.Method != http.MethodPost {
		v.fields, err = exchange.ParseFields("the address", v.URL.RawQuery)
		return err
	}
	body, err := readBody(v.w, v.Request)
	if err == nil {
		v.fields, err = exchange.ParseFields("the form", string(body))
	}
	return err
}

func (v *visit) rackName() string { return chi.URLParam(v.Request, "rack") }
func (v *visit) id() string       { return chi.URLParam(v.Request, "id") }

func (v *visit) redirect(path string) error {
	http.Redirect(v.w, v.Request, path, http.StatusSeeOther)
	return nil
}

// link is this page's address with one field of its query changed, or dropped if the value is empty.
func (v *visit) link(name, value string) string {
	query := v.URL.Query()
	query.Set(name, value)
	return address(v.URL.EscapedPath(), query)
}

// address leaves out the query's empty fields.
func address(path string, query url.Values) string {
	kept := url.Values{}
	for name := range query {
		if value := query.Get(name); value != "" {
			kept.Set(name, value)
		}
	}
	if len(kept) == 0 {
		return path
	}
	return path + "?" + kept.Encode()
}

// pager has the addresses of a list's other pages. One that does not apply is empty.
type pager struct{ First, Next string }

func (v *visit) paging() service.Paging {
	return service.Paging{Limit: pageSize, Cursor: v.fields.Get("cursor")}
}

func (v *visit) pager(nextCursor string) (p pager) {
	if v.fields.Get("cursor") != "" {
		p.First = v.link("cursor", "")
	}
	if nextCursor != "" {
		p.Next = v.link("cursor", nextCursor)
	}
	return p
}
