package signin

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/rackd/rackd/internal/rack"
)

const file = `url: https://rackd.example.com/
session_lifetime: 8h
oidc:
  issuer: https://login.example.com
  client_id: 0123
  scopes: [groups]
  rules:
    - claims: {groups: [platform, sre]}
      role: admin
    - claims:
        groups: developers
        email: Ops@example.com
      role: Operator
      racks: staging-*
    - claims: {groups: developers}
      role: viewer
github:
  rules:
    - claims: {repository_id: 42, ref: refs/heads/main}
      role: operator
      racks: [prod, staging-*]
`

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	t.Parallel()
	want, err := Parse([]byte(file))
	require.NoError(t, err)
	require.Equal(t, []any{"https://rackd.example.com", 8 * time.Hour, "0123", "sub"}, []any{want.URL, want.SessionLifetime, want.OIDC.ClientID, want.OIDC.IDClaim})
	require.Equal(t, &GitHub{Issuer: githubIssuer, Audience: want.URL, Rules: []Rule{{
		Claims: map[string][]string{"repository_id": {"42"}, "ref": {"refs/heads/main"}}, Role: rack.Operator, Racks: rack.Patterns{"prod", "staging-*"},
	}}}, want.GitHub)

	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(file)
	require.NoError(t, err)
	for _, saved := range []string{"\ufeff" + file, strings.ReplaceAll(file, "\n", "\r\n"), "---\n" + file + "\n# the end", wide} {
		got, err := Parse([]byte(saved))
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
}

func TestAMistakeNamesItsLineAndWidensNothing(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ from, to, want string }{
		{"racks: staging-*", "rack: staging-*", `line 14: a rule has the unknown key "rack"`},
		{"racks: staging-*", "racks:", "line 14: racks has no value"},
		{"racks: staging-*", "racks: []", "line 14: racks is an empty list"},
		{"racks: staging-*", "racks: a, b", "line 14: racks must be a list of rack names"},
		{"racks: staging-*", "racks: a\n      racks: b", "duplicate key"},
		{"{groups: developers}", "{}", "line 15: claims must name at least one"},
		{"{groups: developers}", "{groups: }", "line 15: groups has no value"},
		{"role: viewer", "role: reader", "line 16: role must be one of"},
		{"repository_id: 42", "repository: example/infra", "line 19: a rule for GitHub must pin repository_id"},
		{"repository_id: 42", "repository_id: example/infra", "must pin repository_id to a number"},
		{"refs/heads/main", "refs/heads/*", "* is no wildcard"},
		{"https://login", "http://login", "line 4: issuer must start with https://"},
		{"example.com/\n", "example.com/console\n", "line 1: url must have no path"},
		{"scopes: [groups]", "client_secret: hunter2", "line 6: the client's secret does not belong in this file"},
		{"scopes: [groups]", "id_claim: email", "line 6: id_claim must be a claim that never changes"},
		{"  client_id: 0123\n", "", "oidc needs client_id"},
		{"8h", "8", "line 2: session_lifetime must be a duration"},
		{file, "", "one YAML document"},
	} {
		_, err := Parse([]byte(strings.Replace(file, test.from, test.to, 1)))
		require.ErrorContains(t, err, test.want)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestTheFirstRuleThatMatchesDecides(t *testing.T) {
	t.Parallel()
	settings, err := Parse([]byte(file))
	require.NoError(t, err)
	for document, want := range map[string]rack.Role{
		`"groups": ["developers", "sre"]`:                                              rack.Admin,
		`"groups": {"platform": {"org": "1"}}`:                                         rack.Admin,
		`"groups": "developers", "email": "ops@example.com", "email_verified": true`:   rack.Operator,
		`"groups": "developers", "email": "ops@example.com", "email_verified": "true"`: rack.Operator,
		`"groups": "developers", "email": "ops@example.com", "email_verified": false`:  rack.Viewer,
		`"groups": "developers", "email": "ops@example.com"`:                           rack.Viewer,
		`"groups": ["Platform", "platform-guests"], "roles": "platform"`:               "",
		`"groups": null`: "",
	} {
		found := claims{}
		require.NoError(t, found.UnmarshalJSON([]byte(`{"sub": "1", `+document+`}`)))
		identity, err := NewPeople(settings).identify(found)
		require.NoError(t, err)
		principal, err := settings.Principal(identity)
		require.Equal(t, want, principal.Role, document)
		require.Equal(t, want == "", err != nil, document)
		require.Equal(t, "user:https://login.example.com#1", principal.ID)

		identity.Issuer = "https://earlier.example.com"
		_, err = settings.Principal(identity)
		require.Error(t, err, "a session from another provider matches no rule")
	}

	for _, overage := range []string{`"_claim_names": {"groups": "src1"}`, `"hasgroups": true`} {
		found := claims{}
		require.NoError(t, found.UnmarshalJSON([]byte(`{"sub": "1", `+overage+`}`)))
		_, err := NewPeople(settings).identify(found)
		require.ErrorContains(t, err, "too many groups")
	}
}
