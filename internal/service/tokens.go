package service

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/rackd/rackd/internal/dates"
	"github.com/rackd/rackd/internal/formats"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
)

// The actors that are not made by CreateToken.
const (
	bootstrapName = "bootstrap"
	localName     = "local"
)

const (
	// MinBootstrapToken is the least length of the bootstrap token.
	MinBootstrapToken = 16

	maxPatterns = 100
	maxGrace    = 30 * 24 * time.Hour
)

var tokenName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._@-]{0,63}$`)

// TokenSpec describes a token to create.
type TokenSpec struct {
	Name      string
	Role      rack.Role
	Racks     []string  // patterns; none: every rack
	Delegate  bool      // it may name the user that it acts for
	ExpiresAt time.Time // zero: never
}

// CreateToken makes a token. Its secret is returned here and never again.
func (s *Service) CreateToken(ctx context.Context, c Caller, spec TokenSpec) (token rack.Token, secret string, err error) {
	write := Write{Action: rack.ActionTokenCreate, Target: strings.TrimSpace(spec.Name)}
	defer func() { s.RecordRefusal(ctx, c, write, err) }()
	if err := c.Require(rack.Admin); err != nil {
		return rack.Token{}, "", err
	}
	if token, err = spec.token(); err != nil {
		return rack.Token{}, "", err
	}
	if err := c.mayGrant(token); err != nil {
		return rack.Token{}, "", err
	}
	if err := s.checkNameInReach(ctx, c, token.Name); err != nil {
		return rack.Token{}, "", err
	}
	token.ID, token.CreatedBy = uuid.NewString(), c.Name
	token.Person = c.personOf(token)
	secret, hash := newSecret()
	if token, err = s.store.PutToken(ctx, token, hash[:], write.accepted(c, describeToken(token))); err != nil {
		return rack.Token{}, "", err
	}
	return token, secret, nil
}

// personOf is whom a token counts as once the caller has seen its secret.
func (c Caller) personOf(token rack.Token) rack.Person {
	return cmp.Or(c.Person, rack.Person(token.ID))
}

func (spec TokenSpec) token() (rack.Token, error) {
	token := rack.Token{
		Name: strings.TrimSpace(spec.Name), Role: rack.Role(fold(string(spec.Role))),
		Delegate: spec.Delegate, ExpiresAt: spec.ExpiresAt,
	}
	var wrong problems
	switch {
	case !tokenName.MatchString(token.Name):
		wrong.add("name", "must be 1 to 64 letters, digits and . _ @ -, starting with a letter or digit, such as ci-bot")
	case fold(token.Name) == bootstrapName || fold(token.Name) == localName:
		wrong.add("name", "%q is reserved: choose another", token.Name)
	}
	if !slices.Contains(rack.Roles, token.Role) {
		wrong.add("role", "must be %s, not %.40q", either(rack.Roles), spec.Role)
	}
	if len(spec.Racks) > maxPatterns {
		wrong.add("racks", "may hold at most %d patterns, not %d", maxPatterns, len(spec.Racks))
		spec.Racks = nil
	}
	for _, typed := range spec.Racks {
		// An empty pattern is refused and not dropped: a list with none left would mean every rack.
		if pattern := fold(typed); !rack.IsPattern(pattern) {
			wrong.add("racks", "must hold rack names, in which * stands for any text, such as staging-*, not %.70q", typed)
		} else if !slices.Contains(token.Racks, pattern) {
			token.Racks = append(token.Racks, pattern)
		}
	}
	if !token.ExpiresAt.IsZero() && !token.ExpiresAt.After(time.Now()) {
		wrong.add("expires_at", "must be in the future")
	}
	return token, wrong.err()
}

// mayGrant keeps an admin from making a token that outlives its own and, if it has rack patterns, one that is wider.
func (c Caller) mayGrant(token rack.Token) error {
	switch {
	case !c.Racks.Cover(token.Racks):
		return rack.Errorf(rack.CodeForbidden, "%s reaches only %s: give racks that lie within that", describe(c.Principal), strings.Join(c.Racks, ", "))
	case !c.Racks.All() && token.Delegate && !c.Delegate:
		return rack.Errorf(rack.CodeForbidden, "%s is not a delegate, so it cannot make one", describe(c.Principal))
	case !c.ExpiresAt.IsZero() && (token.ExpiresAt.IsZero() || token.ExpiresAt.After(c.ExpiresAt)):
		return rack.Errorf(rack.CodeForbidden, "%s expires at %s: give an expires_at no later than that", describe(c.Principal), c.ExpiresAt.Format(time.RFC3339))
	}
	return nil
}

// checkNameInReach keeps an admin with rack patterns from passing, in history, for a token that it could not have made.
func (s *Service) checkNameInReach(ctx context.Context, c Caller, name string) error {
	if c.Racks.All() {
		return nil
	}
	last, found, err := s.store.Token(ctx, name)
	if !found || c.Racks.Cover(last.Racks) {
		return err
	}
	return rack.Errorf(rack.CodeConflict, "the name %q belongs to a token, present or revoked, that reaches other racks: choose another name", name)
}

func describeReach(role rack.Role, racks rack.Patterns) string {
	if racks.All() {
		return fmt.Sprintf("role %s, every rack", role)
	}
	return fmt.Sprintf("role %s, racks %s", role, strings.Join(racks, " "))
}

func describeToken(token rack.Token) string {
	parts := []string{describeReach(token.Role, token.Racks)}
	if token.Delegate {
		parts = append(parts, "delegate")
	}
	if !token.ExpiresAt.IsZero() {
		parts = append(parts, "expires "+token.ExpiresAt.UTC().Format(time.RFC3339))
	}
	return strings.Join(parts, ", ")
}

// Tokens lists the tokens whose racks lie within the caller's, oldest first, revoked ones included.
func (s *Service) Tokens(ctx context.Context, c Caller, paging Paging) (Page[rack.Token], error) {
	if err := c.Require(rack.Auditor); err != nil {
		return Page[rack.Token]{}, err
	}
	return listing[rack.Token]{
		name: "tokens",
		read: func(after cursor, limit int) (store.Page[rack.Token], error) {
			tokens, err := s.store.Tokens(ctx, after.Key, limit) // they are all small
			return store.Page[rack.Token]{Items: tokens, Sizes: make([]int, len(tokens)), More: len(tokens) == limit}, err
		},
		mark: func(t rack.Token) cursor { return cursor{Key: t.ID} },
		keep: func(t rack.Token) bool { return c.Racks.Cover(t.Racks) },
	}.page(ctx, s, c, paging)
}

// managedToken finds the token that a write is about, and makes it the write's target.
func (s *Service) managedToken(ctx context.Context, c Caller, nameOrID string, write *Write) (token rack.Token, err error) {
	if err := c.Require(rack.Viewer); err != nil {
		return rack.Token{}, err
	}
	found := false
	if formats.IsText(nameOrID) {
		if token, found, err = s.store.Token(ctx, strings.TrimSpace(nameOrID)); err != nil {
			return rack.Token{}, err
		}
	}
	// What was typed is never repeated, since it may be a secret given by mistake.
	write.Target = token.Name
	if err := c.Require(rack.Admin); err != nil {
		return rack.Token{}, err
	}
	if !found || !c.Racks.Cover(token.Racks) {
		return rack.Token{}, rack.Errorf(rack.CodeNotFound, "no token has that name: give its name, not its secret")
	}
	return token, checkReason(write.Reason)
}

// RotateToken gives a token a new secret, which is returned here and never again. Its earlier secrets stop
// working once the grace period is over, which is at once if that is empty.
func (s *Service) RotateToken(ctx context.Context, c Caller, nameOrID, typedGrace, reason string) (token rack.Token, secret string, err error) {
	write := Write{Action: rack.ActionTokenRotate, Reason: reason}
	defer func() { s.RecordRefusal(ctx, c, write, err) }()
	if token, err = s.managedToken(ctx, c, nameOrID, &write); err != nil {
		return rack.Token{}, "", err
	}
	var wrong problems
	grace, ok := dates.Span(cmp.Or(strings.TrimSpace(typedGrace), "0"))
	if !ok || grace > maxGrace {
		wrong.add("grace", "must be a duration such as 1h or 7d, of at most 30d, not %.40q", typedGrace)
	}
	if err := cmp.Or(wrong.err(), checkRotatable(token)); err != nil {
		return rack.Token{}, "", err
	}
	if err := c.mayGrant(token); err != nil {
		return rack.Token{}, "", rack.Errorf(rack.CodeForbidden, "%s could not have made token %q, so it cannot be given its secret", describe(c.Principal), token.Name)
	}
	defer s.secrets.flush()
	token.Person = c.personOf(token)
	secret, hash := newSecret()
	token, err = s.store.RotateToken(ctx, token, hash[:], grace, write.accepted(c, fmt.Sprintf("%s, grace %s", describeToken(token), grace)))
	if err = cmp.Or(err, checkRotatable(token)); err != nil { // it may have been revoked meanwhile
		return rack.Token{}, "", err
	}
	return token, secret, nil
}

func checkRotatable(token rack.Token) error {
	if token.ID == bootstrapName {
		return rack.Errorf(rack.CodeConflict, "the bootstrap token comes from the server's settings: change RACKD_BOOTSTRAP_TOKEN")
	}
	if _, err := principalOfToken(token, time.Time{}); err != nil {
		return rack.Errorf(rack.CodeConflict, "%v: create a new one", err)
	}
	return nil
}

// Bootstrap makes secret the admin token named "bootstrap", in place of any earlier one. If that
// token was revoked, it stays so until the secret changes.
func (s *Service) Bootstrap(ctx context.Context, secret string) error {
	secret = strings.TrimSpace(secret)
	if utf8.RuneCountInString(secret) < MinBootstrapToken {
		return fmt.Errorf("the bootstrap token must have at least %d characters", MinBootstrapToken)
	}
	token := rack.Token{ID: bootstrapName, Name: bootstrapName, Role: rack.Admin, CreatedBy: localName}
	write := Write{Action: rack.ActionTokenCreate, Target: token.Name}
	hash := hashSecret(secret)
	defer s.secrets.flush()
	_, err := s.store.PutToken(ctx, token, hash[:], write.accepted(Local(), describeToken(token)+", from the server's settings"))
	return err
}
