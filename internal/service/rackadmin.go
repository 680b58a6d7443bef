package service

import (
	"context"
	"fmt"
	"strings"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
)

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
			tx.Configure(updated)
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
	return strings.Join(parts, ", ")
}

// DeleteRack forgets a rack. Its history and applies stay, and its cloud is left alone.
func (s *Service) DeleteRack(ctx context.Context, c Caller, name string) (err error) {
	write := Write{Action: rack.ActionRackDelete, Rack: name}
	defer func() { s.RecordRefusal(ctx, c, write, err) }()
	if err := c.requireOnRack(name, rack.Admin); err != nil {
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
