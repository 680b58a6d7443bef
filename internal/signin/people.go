package signin

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"net/url"
	"slices"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/rackd/rackd/internal/rack"
)

// CallbackPath is where the provider sends people back to.
const CallbackPath = "/login/callback"

// People signs people in with the authorization code flow and PKCE.
type People struct {
	settings *OIDC
	callback string
	issuer   issuer
}

// NewPeople returns nil if the settings have no provider.
func NewPeople(s Settings) *People {
	if s.OIDC == nil {
		return nil
	}
	return &People{settings: s.OIDC, callback: s.URL + CallbackPath, issuer: issuer{url: s.OIDC.Issuer}}
}

// Attempt ties the end of a sign-in to its beginning. Only the browser that began it keeps it.
type Attempt struct{ State, Nonce, Verifier string }

func (p *People) client(provider *oidc.Provider) *oauth2.Config {
	scopes := slices.Concat([]string{oidc.ScopeOpenID, "profile", "email"}, p.settings.Scopes)
	return &oauth2.Config{
		ClientID: p.settings.ClientID, ClientSecret: p.settings.ClientSecret, Endpoint: provider.Endpoint(),
		RedirectURL: p.callback, Scopes: slices.Compact(slices.Sorted(slices.Values(scopes))),
	}
}

// Begin returns the provider's address to send the browser to.
func (p *People) Begin(ctx context.Context) (address string, _ Attempt, err error) {
	provider, err := p.issuer.provider(ctx)
	if err != nil {
		return "", Attempt{}, err
	}
	attempt := Attempt{State: rand.Text(), Nonce: rand.Text(), Verifier: oauth2.GenerateVerifier()}
	return p.client(provider).AuthCodeURL(attempt.State, oidc.Nonce(attempt.Nonce), oauth2.S256ChallengeOption(attempt.Verifier)), attempt, nil
}

// Finish reads the query with which the provider sent the browser back.
func (p *People) Finish(ctx context.Context, attempt Attempt, answer url.Values) (Verified, error) {
	switch {
	case attempt.State == "" || attempt.Nonce == "" || answer.Get("state") != attempt.State:
		return Verified{}, refusal("this sign-in did not begin in this browser, or has ended or timed out: start again")
	case answer.Has("error"):
		return Verified{}, refusal("the identity provider refused the sign-in: %.200s", cmp.Or(answer.Get("error_description"), answer.Get("error")))
	}
	provider, err := p.issuer.provider(ctx)
	if err != nil {
		return Verified{}, err
	}
	granted, err := p.client(provider).Exchange(withClient(ctx), answer.Get("code"), oauth2.VerifierOption(attempt.Verifier))
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok && refused.Response.StatusCode < http.StatusInternalServerError {
		return Verified{}, refusal("the identity provider did not accept the sign-in's code (%.100s): start again", cmp.Or(refused.ErrorCode, refused.Response.Status))
	} else if err != nil {
		return Verified{}, p.issuer.outage(err)
	}
	raw, _ := granted.Extra("id_token").(string)
	token, found, err := p.issuer.verify(ctx, raw, p.settings.ClientID)
	switch {
	case err != nil:
		return Verified{}, err
	case token.Nonce != attempt.Nonce:
		return Verified{}, refusal("the identity token has the nonce of another sign-in: start again")
	case cmp.Or(found.one("azp"), p.settings.ClientID) != p.settings.ClientID:
		return Verified{}, refusal("the identity token was issued to another client")
	}
	if err := p.addUserInfo(ctx, provider, granted, token.Subject, found); err != nil {
		return Verified{}, err
	}
	identity, err := p.identify(found)
	return Verified{Identity: identity, Proof: "nonce " + attempt.Nonce, ProofExpiry: token.Expiry}, err
}

// addUserInfo adds the claims that the token lacks. Many providers give the email or the groups only there.
func (p *People) addUserInfo(ctx context.Context, provider *oidc.Provider, granted *oauth2.Token, subject string, found claims) error {
	if provider.UserInfoEndpoint() == "" {
		return nil
	}
	info, err := provider.UserInfo(withClient(ctx), oauth2.StaticTokenSource(granted))
	if err != nil {
		return p.issuer.outage(err)
	}
	if info.Subject != subject {
		return refusal("the identity provider described another person than the one who signed in")
	}
	if email, has := found["email"]; has && !slices.Equal(email, []string{info.Email}) && found["email_verified"] == nil {
		found["email_verified"] = nil // what userinfo says is about another address
	}
	return info.Claims(&found)
}

func (p *People) identify(found claims) (rack.Identity, error) {
	id := found.one(p.settings.IDClaim)
	if !isName(id) {
		return rack.Identity{}, refusal("the identity provider sent no usable %s claim, which rackd's sign-in settings name as id_claim", p.settings.IDClaim)
	}
	identity := rack.Identity{Kind: rack.PrincipalUser, Issuer: p.settings.Issuer, ID: "user:" + p.settings.Issuer + "#" + id, Name: id}
	// Anyone can type an address into a profile. One that is known to be unverified does not even name them.
	if found.one("email_verified") == "false" {
		delete(found, "email")
	}
	for _, claim := range []string{"preferred_username", "email"} {
		if isName(found.one(claim)) {
			identity.Name = found.one(claim)
		}
	}
	if found.one("email_verified") != "true" {
		delete(found, "email")
	}
	identity.Claims = found.askedFor(p.settings.Rules)

	tooManyGroups := found["groups"] == nil && (slices.Contains(found["_claim_names"], "groups") || found.one("hasgroups") == "true")
	if tooManyGroups && slices.ContainsFunc(p.settings.Rules, func(r Rule) bool { return r.Claims["groups"] != nil }) {
		return identity, rack.Errorf(rack.CodeForbidden, "%s is in too many groups for the identity provider to list them, so no rule can be checked: "+
			"ask an admin to send only the groups that are assigned to rackd, or to use app roles", identity.Name)
	}
	return identity, nil
}
