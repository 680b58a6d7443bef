package signin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/coreos/go-oidc/v3/oidc"

	"github.com/rackd/rackd/internal/formats"
	"github.com/rackd/rackd/internal/rack"
)

const providerTimeout = 10 * time.Second

// Verified is an identity that a provider has just vouched for.
type Verified struct {
	rack.Identity
	// Proof names the evidence, which is good for one session. The provider's word on it lasts until ProofExpiry.
	Proof       string
	ProofExpiry time.Time
	// Detail is what else the provider said that belongs in the audit log.
	Detail string
}

// issuer is a provider whose addresses are looked up at first need.
type issuer struct {
	url   string
	found atomic.Pointer[oidc.Provider]
}

var providerClient = &http.Client{Timeout: providerTimeout}

func withClient(ctx context.Context) context.Context { return oidc.ClientContext(ctx, providerClient) }

func (i *issuer) provider(ctx context.Context) (*oidc.Provider, error) {
	if found := i.found.Load(); found != nil {
		return found, nil
	}
	found, err := oidc.NewProvider(withClient(ctx), i.url)
	if mismatch, ok := errors.AsType[*oidc.IssuerMismatchError](err); ok {
		return nil, rack.Errorf(rack.CodeUnavailable, "the identity provider calls itself %.200q, but rackd's sign-in settings have the issuer %q: "+
			"an admin must make the two the same, final slash included", mismatch.Discovered, i.url)
	}
	if err != nil {
		return nil, i.outage(err)
	}
	i.found.Store(found)
	return found, nil
}

// outage keeps its cause for the log.
func (i *issuer) outage(cause error) error {
	return fmt.Errorf("%w: %w",
		rack.Errorf(rack.CodeUnavailable, "the identity provider at %s does not answer: try again shortly, or use a token, which still works", i.url), cause)
}

// verify checks a token's signature, issuer, audience and times.
func (i *issuer) verify(ctx context.Context, raw, audience string) (*oidc.IDToken, claims, error) {
	provider, err := i.provider(ctx)
	if err != nil {
		return nil, nil, err
	}
	token, err := provider.Verifier(&oidc.Config{ClientID: audience}).Verify(ctx, raw)
	if err != nil && strings.Contains(err.Error(), "fetching keys") { // the library passes only the text on
		return nil, nil, i.outage(err)
	}
	found := claims{}
	if err == nil {
		err = token.Claims(&found)
	}
	if err != nil {
		return nil, nil, refusal("the identity token is not valid: %.300s", strings.TrimPrefix(err.Error(), "oidc: "))
	}
	return token, found, nil
}

func refusal(format string, args ...any) error {
	return rack.Errorf(rack.CodeUnauthorized, format, args...)
}

// isName reports whether a provider's text can name someone in the record.
func isName(text string) bool {
	const longest = 255
	return text != "" && len(text) <= longest && formats.IsText(text) && !strings.ContainsFunc(text, unicode.IsControl)
}
