// Package signintest runs identity providers for tests, on loopback. The one for people is ZITADEL's
// OpenID Provider, with the login form of its example server.
package signintest

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/coreos/go-oidc/v3/oidc/oidctest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/zitadel/oidc/v3/example/server/exampleop"
	"github.com/zitadel/oidc/v3/example/server/storage"
	"github.com/zitadel/oidc/v3/pkg/oidc"
)

// The client that rackd is, and every user's password.
const (
	ClientID     = "rackd"
	ClientSecret = "a-client-secret"
	Password     = "a-password"
)

// Claims are the JSON of a token.
type Claims = map[string]any

// Provider has one user for each name that it is given, whose email is NAME@example.com. It tells
// their email and groups only through userinfo.
type Provider struct {
	URL string

	t       testing.TB
	storage *storage.Storage
	handler http.Handler

	mu      sync.Mutex
	down    bool
	edits   Claims
	lenient bool
	granted map[string][]byte // answers by their codes
}

// NewProvider starts a provider that sends people back to callback. groups has each user's.
func NewProvider(t testing.TB, callback string, groups map[string][]string) *Provider {
	p := &Provider{t: t, granted: map[string][]byte{}}
	server := httptest.NewServer(p)
	t.Cleanup(server.Close)
	p.URL = server.URL
	p.storage = storage.NewStorageWithClients(users(groups), map[string]*storage.Client{ClientID: storage.WebClient(ClientID, ClientSecret, callback)})
	p.handler = exampleop.SetupServer(p.URL, withGroups{p.storage, groups}, nil, false)
	return p
}

// SetDown makes the provider answer 503, or ends that.
func (p *Provider) SetDown(down bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.down = down
}

// Forge overwrites these claims in the identity tokens from now on, and signs them properly. Nil ends that.
func (p *Provider) Forge(edits Claims) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.edits = edits
}

// AcceptReplays makes the provider answer a used code again, as a faulty one would.
func (p *Provider) AcceptReplays() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lenient = true
}

func (p *Provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.down:
		http.Error(w, "down for maintenance", http.StatusServiceUnavailable)
	case r.URL.Path == "/auth" && r.FormValue("code_challenge_method") != "S256":
		http.Error(w, "PKCE is required", http.StatusBadRequest)
	case r.URL.Path == "/oauth/token":
		p.serveToken(w, r)
	default:
		p.handler.ServeHTTP(w, r)
	}
}

func (p *Provider) serveToken(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	code := r.FormValue("code")
	if !p.lenient || p.granted[code] == nil {
		answer := httptest.NewRecorder()
		if p.handler.ServeHTTP(answer, r); answer.Code != http.StatusOK {
			w.WriteHeader(answer.Code)
			_, _ = answer.Body.WriteTo(w)
			return
		}
		p.granted[code] = p.forged(r.Context(), answer.Body.Bytes())
	}
	_, _ = w.Write(p.granted[code])
}

func (p *Provider) forged(ctx context.Context, answer []byte) []byte {
	if p.edits == nil {
		return answer
	}
	var granted, claims Claims
	assert.NoError(p.t, json.Unmarshal(answer, &granted))
	payload, err := base64.RawURLEncoding.DecodeString(strings.Split(granted["id_token"].(string), ".")[1])
	assert.NoError(p.t, err)
	assert.NoError(p.t, json.Unmarshal(payload, &claims))
	maps.Copy(claims, p.edits)
	key, err := p.storage.SigningKey(ctx)
	assert.NoError(p.t, err)
	granted["id_token"] = oidctest.SignIDToken(key.Key(), key.ID(), string(key.SignatureAlgorithm()), string(encode(p.t, claims)))
	return encode(p.t, granted)
}

func encode(t testing.TB, claims Claims) []byte {
	text, err := json.Marshal(claims)
	assert.NoError(t, err)
	return text
}

// users is a storage.UserStore, in which a user's id is their name.
type users map[string][]string

func (u users) GetUserByID(id string) *storage.User {
	if _, known := u[id]; !known {
		return nil
	}
	return &storage.User{ID: id, Username: id, Password: Password, Email: id + "@example.com", EmailVerified: true}
}

func (u users) GetUserByUsername(name string) *storage.User { return u.GetUserByID(name) }
func (users) ExampleClientID() string                       { return storage.ServiceUserID }

type withGroups struct {
	*storage.Storage
	groups map[string][]string
}

func (s withGroups) SetUserinfoFromToken(ctx context.Context, info *oidc.UserInfo, tokenID, subject, origin string) error {
	if groups := s.groups[subject]; groups != nil {
		info.AppendClaims("groups", groups)
	}
	return s.Storage.SetUserinfoFromToken(ctx, info, tokenID, subject, origin)
}

// Settings writes a sign-in file, and returns the server's settings that go with it.
func Settings(t testing.TB, file string) []string {
	path := filepath.Join(t.TempDir(), "sign-in.yaml")
	require.NoError(t, os.WriteFile(path, []byte(file), 0o600))
	return []string{"RACKD_SIGN_IN_FILE=" + path, "RACKD_OIDC_CLIENT_SECRET=" + ClientSecret}
}
