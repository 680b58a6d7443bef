package signin

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/rack"
)

// Rule gives a role and racks to whoever has, for each of its claims, one of the values.
type Rule struct {
	Claims map[string][]string
	Role   rack.Role
	Racks  rack.Patterns
}

// claims are what a provider says of someone, with every value as a list of texts.
type claims map[string][]string

// UnmarshalJSON adds the claims that are not there yet. Of an object it keeps the keys, which is how some providers list roles.
func (c claims) UnmarshalJSON(document []byte) error {
	var all map[string]json.RawMessage
	if err := json.Unmarshal(document, &all); err != nil {
		return err
	}
	for name, raw := range all {
		if _, has := c[name]; !has {
			c[name] = textsOf(raw)
		}
	}
	return nil
}

func textsOf(raw json.RawMessage) (texts []string) {
	var (
		text   string
		list   []json.RawMessage
		object map[string]json.RawMessage
	)
	switch {
	case json.Unmarshal(raw, &text) == nil:
		return []string{text}
	case json.Unmarshal(raw, &list) == nil:
		for _, item := range list {
			texts = append(texts, textsOf(item)...)
		}
	case json.Unmarshal(raw, &object) == nil:
		for key := range object {
			texts = append(texts, key)
		}
	default:
		return []string{string(raw)}
	}
	return texts
}

// one is a claim's value, or empty unless it has exactly one.
func (c claims) one(name string) string {
	if len(c[name]) != 1 {
		return ""
	}
	return c[name][0]
}

func sameValue(claim, a, b string) bool { return a == b || claim == "email" && strings.EqualFold(a, b) }

func (r Rule) asksFor(claim, value string) bool {
	return slices.ContainsFunc(r.Claims[claim], func(wanted string) bool { return sameValue(claim, wanted, value) })
}

func (r Rule) matches(c claims) bool {
	for name := range r.Claims {
		if !slices.ContainsFunc(c[name], func(value string) bool { return r.asksFor(name, value) }) {
			return false
		}
	}
	return true
}

// askedFor keeps the values that some rule asks for, which are all that a session has to store.
func (c claims) askedFor(rules []Rule) claims {
	kept := claims{}
	for name, values := range c {
		for _, value := range values {
			if slices.ContainsFunc(rules, func(r Rule) bool { return r.asksFor(name, value) }) {
				kept[name] = append(kept[name], value)
			}
		}
	}
	return kept
}

// Principal is who the identity is under these settings. The first rule that matches gives the role and the
// racks. If none does, the principal has no role, and comes with the refusal.
func (s Settings) Principal(i rack.Identity) (rack.Principal, error) {
	p := rack.Principal{ID: i.ID, Kind: i.Kind, Name: i.Name, Person: rack.Person(i.ID), StartedBy: i.StartedBy}
	var rules []Rule
	switch {
	case i.Kind == rack.PrincipalUser && s.OIDC != nil && s.OIDC.Issuer == i.Issuer:
		rules = s.OIDC.Rules
	case i.Kind == rack.PrincipalJob && s.GitHub != nil && s.GitHub.Issuer == i.Issuer:
		rules = s.GitHub.Rules
	}
	for _, rule := range rules {
		if rule.matches(i.Claims) {
			p.Role, p.Racks = rule.Role, rule.Racks
			return p, nil
		}
	}
	return p, rack.Errorf(rack.CodeForbidden, "%s matches no rule of rackd's sign-in settings, and so has no access: ask an admin to add one", i.Name)
}

// AdmitsOperators reports whether some rule lets people change the rack.
func (s Settings) AdmitsOperators(rackName string) bool {
	return s.OIDC != nil && slices.ContainsFunc(s.OIDC.Rules, func(r Rule) bool { return r.Role.Includes(rack.Operator) && r.Racks.Match(rackName) })
}
