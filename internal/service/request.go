package service

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/formats"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
)

// Limits on a change.
const (
	MaxReason = 1000 // characters
	MaxQueued = 20   // applies that wait on one rack
	maxKey    = 255
	maxGroups = 200 // that a trim or a roll names
)

// Change is a request to change a rack.
type Change struct {
	// Request has its Kind and that kind's fields. The service fills in Target and Import.
	rack.Request
	Reason         string
	IfMatch        string // as the header has it; empty: no condition
	IdempotencyKey string
	// PlanFirst plans against the live cluster before accepting, and refuses a change that has
	// blockers. It is for clients that never read the apply. Some kinds always plan first, and so does any change
	// that trims, or whose rack's policy judges plans.
	PlanFirst bool
}

// normalized drops the spaces around what a valid trim or roll names, and any repeat of a group.
func (ch Change) normalized() Change {
	typed := ch.Groups
	ch.Groups = nil
	for _, name := range typed {
		if name = strings.TrimSpace(name); !slices.Contains(ch.Groups, name) {
			ch.Groups = append(ch.Groups, name)
		}
	}
	ch.Roll.Release, ch.Roll.KubernetesVersion = strings.TrimSpace(ch.Roll.Release), strings.TrimSpace(ch.Roll.KubernetesVersion)
	return ch
}

// validate refuses what is wrong with the change whatever the rack.
func (ch Change) validate() error {
	if !ch.Kind.Known() {
		return fmt.Errorf("unknown kind of change %q", ch.Kind)
	}
	if err := checkKey(ch.IdempotencyKey); err != nil {
		return err
	}
	var wrong problems
	wrong.addTyped(ch.Params)
	wrong.addNames("unset", ch.Unset)
	wrong.addNames("groups", ch.Groups)
	wrong.addWord("release", ch.Roll.Release)
	wrong.addWord("kubernetes_version", ch.Roll.KubernetesVersion)
	switch {
	case ch.Kind == rack.KindSet && len(ch.Params)+len(ch.Unset) == 0:
		wrong.add("params", "must name at least one parameter, unless unset does")
	case len(ch.Groups) > maxGroups:
		wrong.add("groups", "may name at most %d node groups, not %d", maxGroups, len(ch.Groups))
	case ch.Kind == rack.KindVersion && ch.Version == rack.Version{}:
		wrong.add(rack.VersionParam, "is required")
	case ch.Kind.Traits().RestoresRevision && ch.Revision == 0:
		wrong.add("revision", "is required, and the first is %d", rack.FirstRevision)
	}
	wrong.addReason(ch.Reason)
	if ch.OverrideFreeze {
		wrong.needReason(ch.Reason, "to override a freeze")
	}
	wrong.addDigest(ch.RiskDigest)
	return wrong.err()
}

func (p *problems) addDigest(digest rack.RiskDigest) {
	if err := digest.Check(); err != nil && digest != "" {
		p.add("risk_digest", "%s", err)
	}
}

// permitted refuses a caller who may not make the change.
func (ch Change) permitted(c Caller, name string) error {
	if err := c.requireOnRack(name, rack.Operator); err != nil || !ch.OverrideFreeze || c.Can(rack.Admin) {
		return err
	}
	return rack.Errorf(rack.CodeForbidden, "overriding a freeze needs the admin role, and %s has the %s role", describe(c.Principal), c.Role)
}

func checkKey(typed string) error {
	if !formats.IsText(typed) || len(typed) > maxKey {
		return rack.Errorf(rack.CodeBadRequest, "Idempotency-Key %s, of at most %d bytes", notText, maxKey)
	}
	return nil
}

// key fingerprints all that the change asks for. If-Match is left out: it is stale by the time of a retry.
func (ch Change) key(c Caller, name string) (store.Key, error) {
	ch.Target, ch.Import = rack.Settings{}, rack.Import{}
	return keyOf(c, ch.IdempotencyKey, struct {
		Rack, Reason, OnBehalfOf string
		Request                  rack.Request
	}{name, ch.Reason, c.OnBehalfOf, ch.Request})
}

func keyOf[Asked any](c Caller, typed string, asked Asked) (store.Key, error) {
	key := store.Key{PrincipalID: c.ID, Key: strings.TrimSpace(typed)}
	if key.Key == "" {
		return key, nil
	}
	text, err := json.Marshal(asked)
	sum := sha256.Sum256(text)
	key.Fingerprint = sum[:]
	return key, err
}

// withTarget fills in what a revert goes back to, or what an import finds.
func (s *Service) withTarget(ctx context.Context, c Caller, r rack.Rack, req rack.Request) (_ rack.Request, err error) {
	if req.Kind.Traits().Imports {
		return s.withImported(ctx, c, r, req)
	}
	if !req.Kind.Traits().RestoresRevision {
		return req, nil
	}
	if !hasRevision(r, req.Revision) {
		var wrong problems
		wrong.add("revision", "%s", noRevision(r, req.Revision))
		return req, wrong.err()
	}
	req.Target, err = s.store.SettingsAt(ctx, r.ID, req.Revision)
	return req, err
}
