package service

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/plan"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
)

// RackUpdate changes who owns a rack, and how it is reached and guarded. A nil field stays as it is, except that
// removing the role removes its external id.
type RackUpdate struct {
	RoleARN         *string
	ExternalID      *string
	MaxNodeIncrease *int
	Owner           *rack.Owner
	Subnets         *[]string
	NodeRoleARN     *string
	Labels          *map[string]string
	Policy          *rack.Policy
	Reason          string // required to loosen a guard
}

const mostNodeIncrease = 100_000

// UpdateRack changes a rack's settings. New credentials must lead to the same cluster.
func (s *Service) UpdateRack(ctx context.Context, c Caller, name string, update RackUpdate) (updated rack.Rack, err error) {
	c.changing = true
	write := Write{Action: rack.ActionRackUpdate, Rack: name, Reason: update.Reason}
	defer func() { s.RecordRefusal(ctx, c, write, err) }()
	if err := c.requireOnRack(name, rack.Admin); err != nil {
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
		if err := s.checkSameCluster(ctx, c, wanted); err != nil {
			return rack.Rack{}, err
		}
	}
	zones, err := s.zonesAfter(ctx, c, seen, wanted)
	if err != nil {
		return rack.Rack{}, err
	}
	err = s.store.WithRack(ctx, name, func(tx *store.RackTx) error {
		if tx.Rack.ID != seen.ID || tx.Rack.Access != seen.Access || !sameFirstGroups(tx.Rack, seen) || zones != nil && tx.Rack.QueueEdits != seen.QueueEdits {
			return changedMeanwhile(name)
		}
		if updated, err = update.applyTo(tx.Rack); err != nil {
			return err
		}
		if zones != nil {
			updated.SystemZones = zones
		}
		if ways := strings.Join(loosenings(tx, updated), ", and to "); ways != "" {
			if err := requireReason(update.Reason, "to "+ways); err != nil {
				return err
			}
			tx.Audit(write.loosening(c, ways))
		}
		if detail := describeUpdate(tx.Rack, updated); detail != "" {
			tx.Configure(updated)
			tx.Audit(write.accepted(c, detail))
		}
		return nil
	})
	return updated, err
}

// PolicyWarnings says what keeps a rack's policy from working.
func (s *Service) PolicyWarnings(ctx context.Context, c Caller, r rack.Rack) ([]rack.Finding, error) {
	if err := c.requireOnRack(r.Name, rack.Viewer); err != nil || !r.Policy.RequireApproval {
		return nil, err
	}
	return s.warnOfNoApprover(ctx, r, "")
}

func sameFirstGroups(a, b rack.Rack) bool {
	return slices.Equal(a.Subnets, b.Subnets) && a.NodeRoleARN == b.NodeRoleARN
}

// zonesAfter checks new subnets and a new node role against the cloud. It returns the system zones that the subnets
// decide, or nil if they decide none: groups that exist stay where they are.
func (s *Service) zonesAfter(ctx context.Context, c Caller, before, after rack.Rack) ([]rack.SystemZone, error) {
	if sameFirstGroups(before, after) {
		return nil, nil
	}
	subnets, err := s.readSubnets(ctx, c, after)
	if err = cmp.Or(err, checkNodeRole(after)); err != nil {
		return nil, err
	}
	cluster, err := s.observe(ctx, c, after.Access, rack.Scope{Groups: true})
	if err != nil || hasSystemGroups(after, cluster) {
		return nil, err
	}
	// A rack that has lost its groups still knows their zones.
	needsSubnets := len(after.Subnets) == 0 && (len(before.Subnets) > 0 || len(after.SystemZones) == 0)
	if err := firstGroupsNeed(after, needsSubnets, after.NodeRoleARN == ""); err != nil || slices.Equal(before.Subnets, after.Subnets) {
		return nil, err
	}
	return plan.FirstZones(subnets, params.HighAvailability.Of(after.Values))
}

func changedMeanwhile(name string) error {
	return rack.Errorf(rack.CodeConflict, "rack %q was changed during this request: try again", name)
}

func (u RackUpdate) applyTo(r rack.Rack) (rack.Rack, error) {
	before := r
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
	if u.Owner != nil {
		r.Owner = cleanOwner(*u.Owner)
	}
	if u.Subnets != nil {
		r.Subnets = cleanSubnets(*u.Subnets)
	}
	if u.NodeRoleARN != nil {
		r.NodeRoleARN = strings.TrimSpace(*u.NodeRoleARN)
	}
	if u.Labels != nil {
		r.Labels = *u.Labels
	}
	if u.Policy != nil {
		r.Policy = *u.Policy
	}
	var wrong problems
	wrong.addReason(u.Reason)
	wrong.addOwner(r.Owner)
	wrong.addSettings(r)
	switch {
	case len(wrong) > 0:
		return r, wrong.err()
	case r.Access != before.Access:
		return r, checkIdle(r, "change its role")
	case !sameFirstGroups(r, before):
		return r, checkIdle(r, "change its subnets or its node role")
	}
	return r, nil
}

func cleanOwner(typed rack.Owner) rack.Owner { return rack.Owner(fold(string(typed))) }

func (p *problems) addOwner(owner rack.Owner) {
	if !slices.Contains(rack.Owners, owner) {
		p.add("owner", "must be %s, not %.40q", either(rack.Owners), owner)
	}
}

// addSettings checks what both a registration and an update may give.
func (p *problems) addSettings(r rack.Rack) {
	p.addRole(r.Access)
	if r.MaxNodeIncrease < 0 || r.MaxNodeIncrease > mostNodeIncrease {
		p.add("max_node_increase", "must be from 0 to %d, not %d", mostNodeIncrease, r.MaxNodeIncrease)
	}
	p.addFirstGroups(r)
	p.addLabels(r.Labels)
	p.addPolicy(r.Policy)
}

func checkIdle(r rack.Rack, to string) error {
	if r.LiveApply == "" {
		return nil
	}
	return rack.Errorf(rack.CodeConflict, "rack %q is running apply %s, with %d more queued: wait for them or cancel them, then %s",
		r.Name, r.LiveApply, r.Queued, to)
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
	if before.Owner != after.Owner {
		parts = append(parts, fmt.Sprintf("owner %s to %s", before.Owner, after.Owner))
	}
	if !slices.Equal(before.Subnets, after.Subnets) {
		parts = append(parts, fmt.Sprintf("subnets %v to %v", before.Subnets, after.Subnets))
	}
	if before.NodeRoleARN != after.NodeRoleARN {
		parts = append(parts, fmt.Sprintf("node_role_arn %q to %q", before.NodeRoleARN, after.NodeRoleARN))
	}
	if was, is := describePolicy(before.Policy), describePolicy(after.Policy); was != is {
		parts = append(parts, fmt.Sprintf("policy %s to %s", was, is))
	}
	if was, is := describeLabels(before.Labels), describeLabels(after.Labels); was != is {
		parts = append(parts, fmt.Sprintf("labels %s to %s", was, is))
	}
	return strings.Join(parts, ", ")
}

// DeleteRack forgets a rack. Its history and applies stay, its open proposals are withdrawn, and its cloud is left alone.
func (s *Service) DeleteRack(ctx context.Context, c Caller, name, reason string) (err error) {
	write := Write{Action: rack.ActionRackDelete, Rack: name, Reason: reason}
	defer func() { s.RecordRefusal(ctx, c, write, err) }()
	if err := cmp.Or(c.requireOnRack(name, rack.Admin), checkReason(reason)); err != nil {
		return err
	}
	return s.store.WithRack(ctx, name, func(tx *store.RackTx) error {
		if err := checkIdle(tx.Rack, "delete it"); err != nil {
			return err
		}
		if guards := guardsOf(tx); len(guards) > 0 {
			way := "remove a rack that is under " + strings.Join(guards, " and ")
			if err := requireReason(reason, "to "+way); err != nil {
				return err
			}
			tx.Audit(write.loosening(c, way))
		}
		if err := tx.CloseProposals(ctx, rack.ProposalWithdrawn, fmt.Sprint("the rack was removed by ", c.signer()), rack.ProposalPending, rack.ProposalApproved); err != nil {
			return err
		}
		tx.Delete()
		tx.Audit(write.accepted(c, fmt.Sprintf("cluster %s in %s, at revision %d", tx.Rack.Cluster, tx.Rack.Region, tx.Rack.Revision)))
		return nil
	})
}
