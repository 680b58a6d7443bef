package signintest

import (
	"crypto/rand"
	"crypto/rsa"
	"maps"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/coreos/go-oidc/v3/oidc/oidctest"
	"github.com/stretchr/testify/require"
)

// GitHub issues tokens in the shape of those of GitHub Actions, for repository 42, example/infra.
type GitHub struct {
	URL string

	t   testing.TB
	key *rsa.PrivateKey
}

// NewGitHub starts the issuer, and the address at which a job asks for its token.
func NewGitHub(t testing.TB) *GitHub {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	g := &GitHub{t: t, key: key}
	issuer := &oidctest.Server{PublicKeys: []oidctest.PublicKey{{PublicKey: key.Public(), KeyID: "1", Algorithm: oidc.RS256}}}
	routes := http.NewServeMux()
	routes.Handle("/", issuer)
	routes.HandleFunc("/job", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer runner-secret" || r.FormValue("api-version") == "" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		_, _ = w.Write(encode(t, Claims{"value": g.Token(Claims{"aud": r.FormValue("audience")})}))
	})
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	g.URL = server.URL
	issuer.SetIssuer(g.URL)
	return g
}

// JobVariables are those of a job that may ask for a token.
func (g *GitHub) JobVariables() []string {
	return []string{"GITHUB_ACTIONS=true", "ACTIONS_ID_TOKEN_REQUEST_URL=" + g.URL + "/job?api-version=2.0", "ACTIONS_ID_TOKEN_REQUEST_TOKEN=runner-secret"}
}

// Token is that of a push to main, with these claims in place of the usual ones.
func (g *GitHub) Token(edits Claims) string {
	claims := Claims{
		"iss": g.URL, "sub": "repo:example/infra:ref:refs/heads/main", "jti": rand.Text(), "exp": time.Now().Add(5 * time.Minute).Unix(),
		"repository": "example/infra", "repository_id": "42", "ref": "refs/heads/main", "event_name": "push", "actor": "releaser", "run_id": "7",
	}
	maps.Copy(claims, edits)
	return oidctest.SignIDToken(g.key, "1", oidc.RS256, string(encode(g.t, claims)))
}
