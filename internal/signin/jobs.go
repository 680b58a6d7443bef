package signin

import (
	"context"
	"fmt"
	"strings"

	"github.com/rackd/rackd/internal/rack"
)

// Jobs checks the tokens that GitHub Actions gives its jobs.
type Jobs struct {
	settings *GitHub
	issuer   issuer
}

// NewJobs returns nil if the settings have no rules for jobs.
func NewJobs(s Settings) *Jobs {
	if s.GitHub == nil {
		return nil
	}
	return &Jobs{settings: s.GitHub, issuer: issuer{url: s.GitHub.Issuer}}
}

// Verify finds out which job a token belongs to. All jobs of a repository have one id.
func (j *Jobs) Verify(ctx context.Context, raw string) (Verified, error) {
	token, found, err := j.issuer.verify(ctx, strings.TrimSpace(raw), j.settings.Audience)
	if err != nil {
		return Verified{}, err
	}
	for _, claim := range []string{repositoryClaim, "repository", "actor", "jti"} {
		if !isName(found.one(claim)) {
			return Verified{}, refusal("the identity token has no %s claim, so it is not one of GitHub Actions", claim)
		}
	}
	var details []string
	for _, claim := range []string{repositoryClaim, "ref", "environment", "event_name", "workflow_ref", "run_id"} {
		if value := found.one(claim); value != "" {
			details = append(details, fmt.Sprintf("%s %.200q", claim, value))
		}
	}
	return Verified{
		Identity: rack.Identity{
			Kind: rack.PrincipalJob, Issuer: j.settings.Issuer, ID: rack.JobPrefix + found.one(repositoryClaim),
			Name: rack.JobPrefix + found.one("repository"), StartedBy: found.one("actor"), Claims: found.askedFor(j.settings.Rules),
		},
		Proof: "jti " + found.one("jti"), ProofExpiry: token.Expiry, Detail: strings.Join(details, ", "),
	}, nil
}
