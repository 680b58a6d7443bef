package service

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
)

// Rack reads a rack. Its ExternalID is a secret, which no front end may show.
func (s *Service) Rack(ctx context.Context, c Caller, name string) (rack.Rack, error) {
	if err := c.reach(name, rack.Viewer); err != nil {
		return rack.Rack{}, err
	}
	return s.store.Rack(ctx, name)
}

// RackFilter selects racks. The zero filter selects all.
type RackFilter struct {
	Search string // part of the name, in any letter case

	Param   string  // the parameter that Value and Default speak of
	Value   *string // as typed: it is in force, whether stored or the default
	Default bool    // the parameter is unset
}

// Racks lists the racks within the caller's scope, by name.
func (s *Service) Racks(ctx context.Context, c Caller, f RackFilter, paging Paging) (Page[rack.Rack], error) {
	if err := cmp.Or(c.Require(rack.Viewer), cleanFilter("search", &f.Search)); err != nil {
		return Page[rack.Rack]{}, err
	}
	keep, err := s.valueFilter(c, f)
	if err != nil {
		return Page[rack.Rack]{}, err
	}
	return listing[rack.Rack]{
		name: "racks",
		read: func(after cursor, limit int) ([]rack.Rack, error) {
			return s.store.Racks(ctx, c.Racks, fold(f.Search), after.Key, limit)
		},
		mark: func(r rack.Rack) cursor { return cursor{Key: r.Name} },
		keep: keep,
	}.page(paging)
}

// valueFilter runs here and not in SQL, because some defaults derive from other values.
func (s *Service) valueFilter(c Caller, f RackFilter) (keep func(rack.Rack) bool, err error) {
	if f.Param == "" && f.Value == nil && !f.Default {
		return nil, nil
	}
	if f.Param == "" {
		return nil, rack.Errorf(rack.CodeBadRequest, "value and default need a param to speak of")
	}
	info, err := s.Describe(c, f.Param)
	if err != nil {
		return nil, err
	}
	var want string
	if f.Value != nil {
		if want, err = canonical(info.Name, *f.Value); err != nil {
			return nil, err
		}
	}
	return func(r rack.Rack) bool {
		value, stored := ValueOf(r.Settings, info.Name)
		return (!f.Default || !stored) && (f.Value == nil || sameValue(info, value, want))
	}, nil
}

// sameValue compares canonical values. Those keep a duration's units and a list's order as typed,
// and order matters only among instance types, where the first is used.
func sameValue(info params.Info, a, b string) bool {
	if info.Type == params.TypeList && info.Name != params.NodeType.Name && info.Name != params.BuildType.Name {
		return slices.Equal(slices.Sorted(strings.SplitSeq(a, ",")), slices.Sorted(strings.SplitSeq(b, ",")))
	}
	if info.Type == params.TypeDuration {
		first, errA := time.ParseDuration(a)
		second, errB := time.ParseDuration(b)
		if errA == nil && errB == nil {
			return first == second
		}
	}
	return a == b
}

// canonical spells one typed value as it would be stored, whatever other values it would need.
func canonical(name, typed string) (string, error) {
	if err := cleanFilter("value", &typed); err != nil {
		return "", err
	}
	values, wrong := params.Initial(rack.Settings{}, map[string]string{name: typed})
	if value, parsed := values[name]; parsed {
		return value, nil
	}
	return "", problems(wrong).err()
}

// ValueOf is the value that is in force for a parameter, and whether it is stored. It is empty
// where there is no default, or the version lacks the parameter.
func ValueOf(settings rack.Settings, name string) (value string, stored bool) {
	if value, stored = settings.Values[name]; stored {
		return value, true
	}
	return effective(settings)[name], false
}

// Registration is a request to adopt a cluster, as typed.
type Registration struct {
	Name       string
	Region     string
	Version    string
	Cluster    string // empty: the same as Name
	RoleARN    string
	ExternalID string
	Params     map[string]string
}

// Adoption is a newly registered rack.
type Adoption struct {
	Rack     rack.Rack
	Drift    rack.Drift // where the cluster differs from the stored values
	Warnings []rack.Finding
}

// RackUpdate changes how a rack is reached and guarded. A nil field stays as it is, except that
// removing the role removes its external id.
type RackUpdate struct {
	RoleARN         *string
	ExternalID      *string
	MaxNodeIncrease *int
}

const mostNodeIncrease = 100_000

// UpdateRack changes a rack's settings. New credentials must lead to the same cluster.
func (s *Service) UpdateRack(ctx context.Context, c Caller, name string, update RackUpdate) (updated rack.Rack, err error) {
	write := Write{Action: rack.ActionRackUpdate, Rack: name}
	defer func() { s.RecordRefusal(ctx, c, write, err) }()
	if err := c.reach(name, rack.Admin); err != nil {
		return rack.Rack{}, err
	}
	seen, err := s.store.Rack(ctx, name)
	if err != nil {
		return rack.Rack{}, err
	}
	wanted, err := update.applyTo(seen)
	if err != nil {
		return rack.Rack{}, err
	}
	if wanted.Access != seen.Access {
		if err := s.checkSameCluster(ctx, wanted); err != nil {
			return rack.Rack{}, err
		}
	}
	err = s.store.WithRack(ctx, name, func(tx *store.RackTx) error {
		if tx.Rack.ID != seen.ID || tx.Rack.Access != seen.Access {
			return changedMeanwhile(name)
		}
		if updated, err = update.applyTo(tx.Rack); err != nil {
			return err
		}
		if detail := describeUpdate(tx.Rack, updated); detail != "" {
			tx.Configure(updated.RoleARN, updated.ExternalID, updated.MaxNodeIncrease)
			tx.Audit(write.accepted(c, detail))
		}
		return nil
	})
	return updated, err
}

func changedMeanwhile(name string) error {
	return rack.Errorf(rack.CodeConflict, "rack %q was changed during this request: try again", name)
}

func (u RackUpdate) applyTo(r rack.Rack) (rack.Rack, error) {
	before := r.Access
	if u.RoleARN != nil {
		if r.RoleARN = strings.TrimSpace(*u.RoleARN); r.RoleARN == "" {
			r.ExternalID = ""
		}
	}
	if u.ExternalID != nil {
		r.ExternalID = strings.TrimSpace(*u.ExternalID)
	}
	if u.MaxNodeIncrease != nil {
		r.MaxNodeIncrease = *u.MaxNodeIncrease
	}
	var wrong problems
	wrong.addRole(r.Access)
	if r.MaxNodeIncrease < 0 || r.MaxNodeIncrease > mostNodeIncrease {
		wrong.add("max_node_increase", "must be from 0 to %d, not %d", mostNodeIncrease, r.MaxNodeIncrease)
	}
	if len(wrong) > 0 || r.Access == before {
		return r, wrong.err()
	}
	return r, checkIdle(r, "change its role")
}

var (
	roleARN    = regexp.MustCompile(`^arn:aws[a-z-]*:iam::\d{12}:role/[!-~]{1,576}$`)
	externalID = regexp.MustCompile(`^[\w+=,.@:/-]{2,}$`)
)

// addRole quotes neither field, since the two are easily swapped and one is a secret.
func (p *problems) addRole(access rack.Access) {
	const longestExternalID = 1224
	if access.RoleARN != "" && !roleARN.MatchString(access.RoleARN) {
		p.add("role_arn", "must be an IAM role's ARN, such as arn:aws:iam::123456789012:role/rackd")
	}
	switch {
	case access.ExternalID == "":
	case access.RoleARN == "":
		p.add("external_id", "needs a role_arn to go with")
	case len(access.ExternalID) > longestExternalID || !externalID.MatchString(access.ExternalID):
		p.add("external_id", "must be 2 to %d letters, digits and _ + = , . @ : / -", longestExternalID)
	}
}

func checkIdle(r rack.Rack, to string) error {
	if r.LiveApply == "" {
		return nil
	}
	return rack.Errorf(rack.CodeConflict, "rack %q is running apply %s, with %d more queued: wait for them or cancel them, then %s",
		r.Name, r.LiveApply, r.Queued, to)
}

func (s *Service) checkSameCluster(ctx context.Context, r rack.Rack) error {
	arn, err := s.clusterARN(ctx, r.Access)
	if err != nil {
		return err
	}
	owner, found, err := s.store.RackOfCluster(ctx, arn)
	if err != nil || found && owner.ID == r.ID {
		return err
	}
	var wrong problems
	wrong.add("role_arn", "leads to %s, which is not this rack's cluster: give a role in the cluster's own account", arn)
	return wrong.err()
}

func (s *Service) clusterARN(ctx context.Context, access rack.Access) (string, error) {
	info, err := look(ctx, s, access, func(ctx context.Context, conn cloud.Conn) (cloud.ClusterInfo, error) {
		return conn.AWS.Cluster(ctx)
	})
	if cloud.Is(err, cloud.NotFound) {
		var wrong problems
		wrong.add("cluster", "%q was not found in %s: check its name, its region and the account of the role", access.Cluster, access.Region)
		return "", wrong.err()
	}
	return info.ARN, blameRole(err)
}

// blameRole turns a denial of credentials that the request itself gave into a problem with it.
func blameRole(err error) error {
	if !cloud.Is(err, cloud.Denied) {
		return err
	}
	return rack.Invalid(rack.Problem{
		Param:   "role_arn",
		Message: fmt.Sprintf("access was denied: check role_arn, external_id, and the role's trust policy and permissions (%v)", err),
	})
}

func describeUpdate(before, after rack.Rack) string {
	var parts []string
	if before.RoleARN != after.RoleARN {
		parts = append(parts, fmt.Sprintf("role_arn %q to %q", before.RoleARN, after.RoleARN))
	}
	if before.ExternalID != after.ExternalID {
		parts = append(parts, "external_id changed")
	}
	if before.MaxNodeIncrease != after.MaxNodeIncrease {
		parts = append(parts, fmt.Sprintf("max_node_increase %d to %d", before.MaxNodeIncrease, after.MaxNodeIncrease))
	}
	return strings.Join(parts, ", ")
}

// DeleteRack forgets a rack. Its history and applies stay, and its cloud is left alone.
func (s *Service) DeleteRack(ctx context.Context, c Caller, name string) (err error) {
	write := Write{Action: rack.ActionRackDelete, Rack: name}
	defer func() { s.RecordRefusal(ctx, c, write, err) }()
	if err := c.reach(name, rack.Admin); err != nil {
		return err
	}
	return s.store.WithRack(ctx, name, func(tx *store.RackTx) error {
		if err := checkIdle(tx.Rack, "delete it"); err != nil {
			return err
		}
		tx.Delete()
		tx.Audit(write.accepted(c, fmt.Sprintf("cluster %s in %s, at revision %d", tx.Rack.Cluster, tx.Rack.Region, tx.Rack.Revision)))
		return nil
	})
}
