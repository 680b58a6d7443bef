package web

import (
	"encoding/base64"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/rackd/rackd/internal/api/exchange"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/service"
)

const (
	sessionCookie = "rackd_session"
	attemptCookie = "rackd_sign_in" // while the browser is at the identity provider
	zoneCookie    = "rackd_zone"    // set by the script
)

// cookie has no value yet. It is Lax, so that a link to an apply opens from a chat, and an identity provider can send the browser back.
func (v *visit) cookie(name string) *http.Cookie {
	cookie := &http.Cookie{Name: name, Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode}
	if exchange.Secure(v.Request) {
		// With this prefix, a sibling subdomain cannot plant a session of its own.
		cookie.Name, cookie.Secure = "__Host-"+name, true
	}
	return cookie
}

// kept is the text in a cookie, or empty.
func (v *visit) kept(name string) string {
	cookie, err := v.Cookie(v.cookie(name).Name)
	if err != nil {
		return ""
	}
	text, _ := base64.RawURLEncoding.DecodeString(cookie.Value) // what is left of a damaged one matches nothing
	return string(text)
}

// keep sets a cookie for that long or, with zero, until the browser closes. A negative lifetime removes it.
func (v *visit) keep(name, text string, lifetime time.Duration) {
	cookie := v.cookie(name)
	cookie.Value, cookie.MaxAge = base64.RawURLEncoding.EncodeToString([]byte(text)), int(lifetime.Seconds())
	http.SetCookie(v.w, cookie)
}

func (v *visit) forget(name string) { v.keep(name, "", -time.Second) }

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
		v.caller, err = c.service.Authenticate(r.Context(), v.kept(sessionCookie), "")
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
	case strings.HasPrefix(v.URL.Path, "/proposals/"):
		c.service.RecordRefusal(v.Context(), v.caller, service.Write{Action: decisions[v.decision()], Target: v.id()}, err)
	case strings.HasPrefix(v.URL.Path, "/rollouts/"):
		c.service.RecordRefusal(v.Context(), v.caller, service.Write{Action: rolloutControls[v.decision()], Target: v.id()}, err)
	case v.id() != "":
		c.service.RecordRefusal(v.Context(), v.caller, service.Write{Action: rack.ActionApplyCancel, Target: v.id()}, err)
	case strings.HasSuffix(strings.TrimSuffix(v.URL.Path, "/"), "/applies"):
		c.service.RecordRefusal(v.Context(), v.caller, service.Write{Action: v.submittedKind().Traits().Action, Rack: v.rackName()}, err)
	}
}

// returnAddress is the page to open after signing in. It is empty for the fleet.
func (v *visit) returnAddress() string {
	switch {
	case v.Method != http.MethodPost:
		if query := v.URL.Query(); !query.Has("token") && v.URL.RequestURI() != "/" {
			page := *v.URL
			if export := path.Ext(page.Path); export == ".csv" || export == ".jsonl" { // a download would leave the sign-in page in view
				page.Path = strings.TrimSuffix(page.Path, export)
			}
			return page.RequestURI()
		}
		return ""
	case v.id() != "":
		return path.Dir(strings.TrimSuffix(v.URL.EscapedPath(), "/"))
	case v.rackName() == "":
		return v.URL.EscapedPath()
	}
	return "/racks/" + v.rackName()
}
