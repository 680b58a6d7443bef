package web

import (
	"encoding/base64"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/rackd/rackd/internal/api/exchange"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/service"
)

const (
	sessionCookie = "rackd_session"
	zoneCookie    = "rackd_zone" // set by the script
)

// localAddress matches no spelling that a browser could read as another host, such as //host or /\host.
var localAddress = regexp.MustCompile(`^(/[\w-][\w.-]*)*/?(\?[!-~]*)?$`)

// cookie is the session's cookie, without its value. It is Lax, so that a link to an apply opens from a chat.
func (v *visit) cookie() *http.Cookie {
	cookie := &http.Cookie{Name: sessionCookie, Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode}
	// The header needs no trust: a false one only costs its sender the session.
	if v.TLS != nil || strings.HasPrefix(strings.ToLower(v.Header.Get("X-Forwarded-Proto")), "https") {
		// With this prefix, a sibling subdomain cannot plant a session of its own.
		cookie.Name, cookie.Secure = "__Host-"+sessionCookie, true
	}
	return cookie
}

// secret is the token in the cookie, or empty.
func (v *visit) secret() string {
	cookie, err := v.Cookie(v.cookie().Name)
	if err != nil {
		return ""
	}
	secret, _ := base64.RawURLEncoding.DecodeString(cookie.Value) // what is left of a damaged one is no token
	return string(secret)
}

func (v *visit) endSession() {
	cookie := v.cookie()
	cookie.MaxAge = -1
	http.SetCookie(v.w, cookie)
}

// zone is the browser's time zone, or UTC if it is not known.
func (v *visit) zone() *time.Location {
	if cookie, err := v.Cookie(zoneCookie); err == nil {
		if zone, err := time.LoadLocation(cookie.Value); err == nil && zone != time.Local {
			return zone
		}
	}
	return time.UTC
}

// signedIn makes a page that needs a token. It reads a form only once the token has been accepted.
func (c *console) signedIn(serve handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		v := &visit{Request: r, w: w}
		var err error
		v.caller, err = c.service.Authenticate(r.Context(), v.secret(), "")
		exchange.Identify(r.Context(), c.service, v.caller)
		if err == nil {
			err = v.readFields(exchange.ReadBody)
		}
		if err != nil {
			c.audit(v, err)
		} else {
			err = serve(v)
		}
		switch {
		case err == nil:
		case rack.CodeOf(err) == rack.CodeUnauthorized && v.caller.Role == "":
			_ = v.redirect(address("/login", url.Values{"next": {v.returnAddress()}}))
		default:
			v.refuse(err)
		}
	}
}

// audit records a refusal that the service has not seen, if it is of a write.
func (c *console) audit(v *visit, err error) {
	switch {
	case v.Method != http.MethodPost:
	case v.applyID() != "":
		c.service.RecordRefusal(v.Context(), v.caller, service.Write{Action: rack.ActionApplyCancel, Target: v.applyID()}, err)
	case strings.HasSuffix(strings.TrimSuffix(v.URL.Path, "/"), "/applies"):
		c.service.RecordRefusal(v.Context(), v.caller, service.Write{Action: v.submittedKind().Traits().Action, Rack: v.rackName()}, err)
	}
}

// returnAddress is the page to open after signing in. It is empty for the fleet.
func (v *visit) returnAddress() string {
	switch {
	case v.Method != http.MethodPost:
		if query := v.URL.Query(); !query.Has("token") && v.URL.RequestURI() != "/" {
			return v.URL.RequestURI()
		}
		return ""
	case v.applyID() != "":
		return "/applies/" + v.applyID()
	}
	return "/racks/" + v.rackName()
}

type loginView struct {
	Next        string
	Problem     string
	RefusedLink bool
}

func (c *console) loginPage(v *visit) error {
	if v.fields.Has("token") {
		return c.followLink(v)
	}
	view := loginView{Next: v.fields.Get("next"), RefusedLink: v.fields.Has("link")}
	if secret := v.secret(); secret != "" {
		// Say why the session ended.
		if _, err := c.service.Authenticate(v.Context(), secret, ""); rack.CodeOf(err) == rack.CodeUnauthorized {
			view.Problem = err.Error()
			v.endSession()
		}
	}
	return render(v, "login", frame{Title: "Sign in"}, view)
}

// followLink always redirects, so that the token leaves the address bar and no page is its referrer.
func (c *console) followLink(v *visit) error {
	v.w.Header().Set("Referrer-Policy", "no-referrer")
	if !c.signInLinks || c.startSession(v) != nil {
		return v.redirect("/login?link=refused")
	}
	return v.redirect("/")
}

func (c *console) startSession(v *visit) error {
	// A token copied from a header comes with its scheme.
	secret := strings.TrimPrefix(strings.TrimSpace(v.fields.Get("token")), "Bearer ")
	caller, err := c.service.Authenticate(v.Context(), secret, "")
	exchange.Note(v.Context(), "actor", caller.Name)
	if err != nil {
		return err
	}
	cookie := v.cookie()
	cookie.Value = base64.RawURLEncoding.EncodeToString([]byte(secret))
	http.SetCookie(v.w, cookie)
	return nil
}

func (c *console) login(v *visit) error {
	next := v.fields.Get("next")
	if !strings.HasPrefix(next, "/") || !localAddress.MatchString(next) {
		next = "/"
	}
	if err := c.startSession(v); err != nil {
		refusal, status := exchange.Refusal(v.w, v.Request, err)
		return render(v, "login", frame{Title: "Sign in", status: status}, loginView{Next: next, Problem: refusal.Detail})
	}
	return v.redirect(next)
}

func logout(v *visit) error {
	v.endSession()
	return v.redirect("/login")
}
