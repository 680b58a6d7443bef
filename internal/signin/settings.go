// Package signin finds out from an identity provider who a person or a CI job is, and from the rules
// of a settings file what they may do. It stores nothing.
//
// It reaches a provider only when someone signs in, so an outage there stops nothing else.
package signin

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rackd/rackd/internal/dates"
	"github.com/rackd/rackd/internal/formats"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

const (
	// DefaultSessionLifetime is how long a session lasts unless the settings say otherwise.
	DefaultSessionLifetime = 12 * time.Hour
	longestSession         = 30 * 24 * time.Hour

	githubIssuer = "https://token.actions.githubusercontent.com"
	// repositoryClaim is the one claim that another repository can neither choose nor inherit.
	repositoryClaim = "repository_id"
)

// Settings are what the sign-in file holds. The zero Settings let only tokens in.
type Settings struct {
	URL             string        // at which people reach rackd, without a final slash
	SessionLifetime time.Duration // zero: DefaultSessionLifetime
	OIDC            *OIDC         // nil: people cannot sign in
	GitHub          *GitHub       // nil: jobs cannot
}

// OIDC is the provider that people sign in with.
type OIDC struct {
	Issuer       string
	ClientID     string
	ClientSecret string   // comes from the environment; empty for a public client
	Scopes       []string // beyond openid, profile and email
	IDClaim      string
	Rules        []Rule
}

// GitHub is the issuer of the tokens of GitHub Actions.
type GitHub struct {
	Issuer   string
	Audience string
	Rules    []Rule
}

// Parse reads a sign-in file. Its error names every mistake, one a line.
func Parse(file []byte) (Settings, error) {
	text, err := formats.Decode(file)
	if err != nil {
		return Settings{}, err
	}
	documents, malformed := formats.ParseYAML(text)
	switch {
	case malformed != nil:
		return Settings{}, fmt.Errorf("line %d: %s", malformed.Line, malformed.Cause)
	case len(documents) != 1:
		return Settings{}, fmt.Errorf("the file must hold one YAML document, not %d", len(documents))
	}
	var r reader
	settings := r.settings(documents[0])
	if len(r.mistakes) > 0 {
		return Settings{}, errors.Join(r.mistakes...)
	}
	return settings, nil
}

// reader gathers a file's mistakes.
type reader struct{ mistakes []error }

func (r *reader) refuse(at formats.Value, format string, args ...any) {
	r.mistakes = append(r.mistakes, fmt.Errorf("line %d: %s", at.Line, fmt.Sprintf(format, args...)))
}

// fields are the entries of a map that are not null. One that is absent is the zero Value.
type fields map[string]formats.Value

// fields reads a map. Its required keys start with an exclamation mark, and it takes any key if none is listed.
func (r *reader) fields(v formats.Value, name string, keys ...string) fields {
	found, seen := fields{}, map[string]bool{}
	if v.Kind != formats.Map {
		r.refuse(v, "%s must be a map of KEY: VALUE lines", name)
		return found
	}
	known := make([]string, len(keys))
	for i, key := range keys {
		known[i] = strings.TrimPrefix(key, "!")
	}
	for _, item := range v.Items {
		switch {
		case len(known) > 0 && !slices.Contains(known, item.Key):
			r.refuse(item, "%s has the unknown key %.40q%s: it takes %s", name, item.Key, wording.DidYouMean(item.Key, known), strings.Join(known, ", "))
		case item.Kind == formats.Null:
			// Read as absent, an empty racks or claim would widen a rule.
			r.refuse(item, "%s has no value: give one, or remove the line", item.Key)
		default:
			found[item.Key] = item
		}
		seen[item.Key] = true
	}
	for i, key := range keys {
		if key != known[i] && !seen[known[i]] {
			r.refuse(v, "%s needs %s", name, known[i])
		}
	}
	return found
}

func (f fields) has(key string) bool { return f[key].Key != "" }

// text reads a scalar, or gives nothing for an absent one.
func (r *reader) text(v formats.Value, name string) string {
	text := strings.TrimSpace(v.Text)
	if v.Line > 0 && (v.Kind != formats.String && v.Kind != formats.Literal || text == "" || v.Tag != "" && v.Tag != "!!str") {
		r.refuse(v, "%s must be plain text that is not empty", name)
		return ""
	}
	return text
}

// texts reads one scalar or a list of them.
func (r *reader) texts(v formats.Value, name string) (texts []string) {
	items := v.Items
	switch {
	case v.Line == 0:
		return nil
	case v.Kind != formats.List:
		items = []formats.Value{v}
	case len(items) == 0:
		r.refuse(v, "%s is an empty list: give a value, or remove the line", name)
	}
	for _, item := range items {
		if text := r.text(item, name); text != "" {
			texts = append(texts, text)
		}
	}
	return texts
}

// address reads a URL that secrets travel to.
func (r *reader) address(v formats.Value, name string) string {
	text := r.text(v, name)
	u, err := url.Parse(text)
	switch {
	case text == "":
	case err != nil || u.Host == "" || u.User != nil || u.RawQuery+u.Fragment != "":
		r.refuse(v, "%s must be a URL such as https://example.com, with no user or query", name)
	case u.Scheme != "https" && (u.Scheme != "http" || u.Hostname() != "localhost" && !net.ParseIP(u.Hostname()).IsLoopback()):
		r.refuse(v, "%s must start with https://, unless it is on loopback", name)
	}
	return text
}

func (r *reader) settings(document formats.Value) (s Settings) {
	f := r.fields(document, "the file", "!url", "session_lifetime", "oidc", "github")
	// rackctl spells the audience of its job's token in this way.
	s.URL = strings.ToLower(strings.TrimRight(r.address(f["url"], "url"), "/"))
	if u, err := url.Parse(s.URL); err == nil && u.Host != "" && u.Path != "" {
		r.refuse(f["url"], "url must have no path, as in %s://%s", u.Scheme, u.Host)
	}
	if text := r.text(f["session_lifetime"], "session_lifetime"); text != "" {
		var ok bool
		if s.SessionLifetime, ok = dates.Span(text); !ok || s.SessionLifetime < time.Second || s.SessionLifetime > longestSession {
			r.refuse(f["session_lifetime"], "session_lifetime must be a duration such as 8h, of at most 30d, not %.40q", text)
		}
	}
	if f.has("oidc") {
		s.OIDC = r.oidc(f["oidc"])
	}
	if f.has("github") {
		s.GitHub = r.github(f["github"], s.URL)
	}
	return s
}

func (r *reader) oidc(v formats.Value) *OIDC {
	if i := slices.IndexFunc(v.Items, func(item formats.Value) bool { return item.Key == "client_secret" }); i >= 0 {
		r.refuse(v.Items[i], "the client's secret does not belong in this file: set RACKD_OIDC_CLIENT_SECRET")
		v.Items = slices.Delete(slices.Clone(v.Items), i, i+1)
	}
	f := r.fields(v, "oidc", "!issuer", "!client_id", "scopes", "id_claim", "!rules")
	settings := &OIDC{
		Issuer: r.address(f["issuer"], "issuer"), ClientID: r.text(f["client_id"], "client_id"),
		Scopes:  strings.FieldsFunc(strings.Join(r.texts(f["scopes"], "scopes"), " "), func(c rune) bool { return c == ' ' || c == ',' }),
		IDClaim: cmp.Or(r.text(f["id_claim"], "id_claim"), "sub"), Rules: r.rules(f["rules"], func(formats.Value, Rule) {}),
	}
	if slices.Contains([]string{"email", "preferred_username", "name", "upn"}, settings.IDClaim) {
		r.refuse(f["id_claim"], "id_claim must be a claim that never changes, such as sub or oid, and %s can", settings.IDClaim)
	}
	return settings
}

var repositoryID = regexp.MustCompile(`^[1-9]\d*$`)

func (r *reader) github(v formats.Value, serverURL string) *GitHub {
	f := r.fields(v, "github", "issuer", "audience", "!rules")
	return &GitHub{
		Issuer: cmp.Or(r.address(f["issuer"], "issuer"), githubIssuer), Audience: cmp.Or(r.text(f["audience"], "audience"), serverURL),
		Rules: r.rules(f["rules"], func(at formats.Value, rule Rule) {
			ids := rule.Claims[repositoryClaim]
			if len(ids) == 0 || slices.ContainsFunc(ids, func(id string) bool { return !repositoryID.MatchString(id) }) {
				r.refuse(at, "a rule for GitHub must pin %s to a number, since every repository has this issuer: gh api repos/OWNER/NAME --jq .id prints it", repositoryClaim)
			}
		}),
	}
}

func (r *reader) rules(v formats.Value, check func(formats.Value, Rule)) (rules []Rule) {
	if v.Line > 0 && (v.Kind != formats.List || len(v.Items) == 0) {
		r.refuse(v, "rules must be a list of one rule or more, each starting with a dash")
		return nil
	}
	for _, item := range v.Items {
		rule := r.rule(item)
		check(item, rule)
		rules = append(rules, rule)
	}
	return rules
}

func (r *reader) rule(v formats.Value) Rule {
	f := r.fields(v, "a rule", "!claims", "!role", "racks")
	rule := Rule{Claims: map[string][]string{}, Role: rack.Role(strings.ToLower(r.text(f["role"], "role")))}
	if rule.Role != "" && !slices.Contains(rack.Roles, rule.Role) {
		r.refuse(f["role"], "role must be one of %v, not %.40q", rack.Roles, rule.Role)
	}
	for _, pattern := range r.texts(f["racks"], "racks") {
		if rule.Racks = append(rule.Racks, strings.ToLower(pattern)); !rack.IsPattern(strings.ToLower(pattern)) {
			r.refuse(f["racks"], "racks must be a list of rack names, in which * stands for any text, such as [prod, staging-*], not %.70q", pattern)
		}
	}
	if !f.has("claims") {
		return rule
	}
	claims := r.fields(f["claims"], "claims")
	if f["claims"].Kind == formats.Map && len(f["claims"].Items) == 0 {
		r.refuse(f["claims"], "claims must name at least one, or the rule would let in everyone whom the provider knows")
	}
	for _, item := range f["claims"].Items {
		values := r.texts(claims[item.Key], item.Key)
		if rule.Claims[item.Key] = values; strings.Contains(strings.Join(values, ""), "*") {
			r.refuse(item, "claims match exactly, so * is no wildcard in %s: list each value", item.Key)
		}
	}
	return rule
}
