package web

import (
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/rackd/rackd/internal/api/exchange"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/signin"
)

// attemptLifetime is how long a person may take at the identity provider.
const attemptLifetime = 15 * time.Minute

// localAddress matches no spelling that a browser could read as another host, such as //host or /\host.
var localAddress = regexp.MustCompile(`^(/[\w-][\w.-]*)*/?(\?[!-~]*)?$`)

// localOrFleet is the address, unless it could lead to another site.
func localOrFleet(next string) string {
	if !strings.HasPrefix(next, "/") || !localAddress.MatchString(next) {
		return "/"
	}
	return next
}

type loginView struct {
	Next         string
	Provider     string // the address that begins a sign-in there; empty if there is none
	Notice       string
	TokenProblem string
	RefusedLink  bool
}

func (c *console) showLogin(v *visit, status int, view loginView) error {
	// The sign-in begins at the address that the provider sends the browser back to, so that its cookie comes along.
	if server := c.service.ProviderSignInURL(); server != "" {
		view.Provider = server + address("/login/provider", url.Values{"next": {view.Next}})
	}
	return render(v, "login", frame{Title: "Sign in", status: status}, view)
}

func (c *console) refuseSignIn(v *visit, next string, err error) error {
	refusal, status := exchange.Refusal(v.w, v.Request, err)
	return c.showLogin(v, status, loginView{Next: next, Notice: refusal.Detail})
}

func (c *console) loginPage(v *visit) error {
	if v.fields.Has("token") {
		return c.followLink(v)
	}
	view := loginView{Next: v.fields.Get("next"), RefusedLink: v.fields.Has("link")}
	if secret := v.kept(sessionCookie); secret != "" {
		// Say why the session ended.
		if caller, err := c.service.Authenticate(v.Context(), secret, ""); rack.CodeOf(err) == rack.CodeUnauthorized {
			if view.Notice = err.Error(); caller.Name == "" {
				view.Notice = "the session has ended: sign in again"
			}
			v.forget(sessionCookie)
		}
	}
	return c.showLogin(v, 0, view)
}

// followLink always redirects, so that the token leaves the address bar and no page is its referrer.
func (c *console) followLink(v *visit) error {
	v.w.Header().Set("Referrer-Policy", "no-referrer")
	if !c.signInLinks || c.signInWithToken(v) != nil {
		return v.redirect("/login?link=refused")
	}
	return v.redirect("/")
}

func (c *console) signInWithToken(v *visit) error {
	// A token copied from a header comes with its scheme.
	secret := strings.TrimPrefix(strings.TrimSpace(v.fields.Get("token")), "Bearer ")
	caller, err := c.service.Authenticate(v.Context(), secret, "")
	exchange.Note(v.Context(), "actor", caller.Name)
	if err != nil {
		return err
	}
	session, err := c.service.StartSession(v.Context(), caller)
	if err == nil {
		v.keep(sessionCookie, session.Secret, 0)
	}
	return err
}

func (c *console) login(v *visit) error {
	next := localOrFleet(v.fields.Get("next"))
	if err := c.signInWithToken(v); err != nil {
		refusal, status := exchange.Refusal(v.w, v.Request, err)
		return c.showLogin(v, status, loginView{Next: next, TokenProblem: refusal.Detail})
	}
	return v.redirect(next)
}

func (c *console) beginSignIn(v *visit) error {
	const longestNext = 2000 // a browser drops a cookie of over 4 KB
	next := localOrFleet(v.fields.Get("next"))
	if len(next) > longestNext {
		next = "/"
	}
	provider, attempt, err := c.service.BeginSignIn(v.Context())
	if err != nil {
		return c.refuseSignIn(v, next, err)
	}
	v.keep(attemptCookie, strings.Join([]string{attempt.State, attempt.Nonce, attempt.Verifier, next}, " "), attemptLifetime)
	return v.redirect(provider)
}

func (c *console) finishSignIn(v *visit) error {
	v.w.Header().Set("Referrer-Policy", "strict-origin") // the address holds a code
	attempt, next := signin.Attempt{}, "/"
	if parts := strings.Fields(v.kept(attemptCookie)); len(parts) == 4 {
		attempt, next = signin.Attempt{State: parts[0], Nonce: parts[1], Verifier: parts[2]}, localOrFleet(parts[3])
	}
	session, err := c.service.FinishSignIn(v.Context(), attempt, v.fields)
	exchange.Note(v.Context(), "actor", session.Principal.Name)
	if err != nil {
		return c.refuseSignIn(v, next, err)
	}
	v.keep(sessionCookie, session.Secret, 0)
	v.forget(attemptCookie)
	return v.redirect(next)
}

func (c *console) logout(v *visit) error {
	if err := c.service.EndSession(v.Context(), v.kept(sessionCookie)); err != nil {
		return err
	}
	v.forget(sessionCookie)
	return v.redirect("/login")
}

type codeView struct {
	Code    string
	Problem string
	Until   time.Time // zero until the code is confirmed
}

// codePage takes no code from its address. Having to type it keeps a link in a message from giving a session away.
func (c *console) codePage(v *visit) error {
	return render(v, "code", frame{Title: "Log rackctl in"}, codeView{})
}

func (c *console) confirmCode(v *visit) error {
	f, view := frame{Title: "Log rackctl in"}, codeView{Code: v.fields.Get("code")}
	until, err := c.service.ConfirmLogin(v.Context(), v.caller, view.Code)
	if err == nil {
		view.Until = until
	} else {
		var refusal *rack.Error
		refusal, f.status = exchange.Refusal(v.w, v.Request, err)
		view.Problem = refusal.Detail
	}
	return render(v, "code", f, view)
}
