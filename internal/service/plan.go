package service

import (
	"cmp"
	"context"
	"fmt"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/plan"
	"github.com/rackd/rackd/internal/plan/liveplan"
	"github.com/rackd/rackd/internal/rack"
)

// Plan previews a change against the live cluster, and changes nothing. It refuses the values
// that Change would; blockers and risks are part of the plan.
func (s *Service) Plan(ctx context.Context, c Caller, name string, ch Change) (plan.Plan, error) {
	c.changing = true
	r, err := s.storedRack(ctx, c, name)
	if err = cmp.Or(err, ch.validate()); err != nil {
		return plan.Plan{}, err
	}
	req, err := s.withTarget(ctx, c, r, ch.normalized().Request)
	if err != nil {
		return plan.Plan{}, masked(c, err, maskRefusal)
	}
	preview, r, err := s.planLive(ctx, c, r, req, true)
	if err == nil && r.LiveApply != "" {
		preview.Warnings = append(preview.Warnings, appliesAhead(r))
	}
	return masked(c, preview, maskPlan), masked(c, err, maskRefusal)
}

func appliesAhead(r rack.Rack) rack.Finding {
	return rack.Finding{
		Code: "applies_ahead",
		Message: fmt.Sprintf("apply %s is still running, with %d more queued, and this change is planned on top of what they will leave",
			r.LiveApply, r.Queued),
		Remedy: "plan again if one of them fails or is cancelled",
	}
}

// planLive plans a request against the cluster as the rack's queue will leave it, and returns the
// rack as the plan found it. The queue and the cluster cannot be read at one instant, so it starts
// over if the queue has moved meanwhile: the cluster might show work that the plan knows nothing of.
func (s *Service) planLive(ctx context.Context, c Caller, r rack.Rack, req rack.Request, preview bool) (plan.Plan, rack.Rack, error) {
	const attempts = 4
	queue, err := s.readQueue(ctx, c, r)
	if err != nil {
		return plan.Plan{}, r, err
	}
	for attempt := 1; ; attempt++ {
		planned, err := s.planAfterQueue(ctx, c, queue, req, preview)
		if err != nil || attempt == attempts {
			return planned, queue.Rack, err
		}
		now, err := s.store.Rack(ctx, r.Name)
		if err != nil {
			return plan.Plan{}, r, err
		}
		if now.ID != r.ID {
			return plan.Plan{}, r, changedMeanwhile(r.Name)
		}
		earlier := queue
		if queue, err = s.readQueue(ctx, c, now); err != nil || markOf(queue) == markOf(earlier) {
			return planned, earlier.Rack, err
		}
	}
}

// planAfterQueue holds a turn only while it computes, so a cluster that hangs keeps nobody else waiting.
func (s *Service) planAfterQueue(ctx context.Context, c Caller, queue plan.Queue, req rack.Request, preview bool) (plan.Plan, error) {
	size := appliesSize(queue.Waiting...) + textSize(req.Target.Values)
	if queue.Live != nil {
		size += appliesSize(*queue.Live)
	}
	release, err := s.capacity.loaded.holdBytes(ctx, c.ID, size)
	if err != nil {
		return plan.Plan{}, err
	}
	defer release()

	in := plan.Input{Request: req, Preview: preview}
	if err := s.costly(ctx, c, func() error {
		in.Rack = plan.AfterQueue(queue.Rack, queue.Waiting)
		resolved, err := s.resolve(in.Rack, req)
		in.After = resolved.After
		return err
	}); err != nil {
		return plan.Plan{}, err
	}
	return readCloud(ctx, s, c, in.Rack.Access, func(ctx context.Context, conn cloud.Conn) (plan.Plan, error) {
		return liveplan.AfterQueue(ctx, conn, queue, in, func(work func()) error {
			return s.costly(ctx, c, func() error {
				work()
				return nil
			})
		})
	})
}

func (s *Service) readQueue(ctx context.Context, c Caller, r rack.Rack) (queue plan.Queue, err error) {
	queue.Rack = r
	if r.LiveApply == "" {
		return queue, nil
	}
	if queue.Waiting, err = s.readWaiting(ctx, c, r); err != nil {
		return queue, err
	}
	live, err := s.store.Apply(ctx, r.LiveApply)
	queue.Live = &live
	return queue, err
}

// queueMark changes whenever the queue changes in a way that would alter a plan made on top of it. A
// step's progress does not.
type queueMark struct {
	revision, edits int64
	live            string
	status          rack.Status
	planned         bool
}

func markOf(queue plan.Queue) queueMark {
	mark := queueMark{revision: queue.Rack.Revision, edits: queue.Rack.QueueEdits}
	if live := queue.Live; live != nil {
		mark.live, mark.status, mark.planned = live.ID, live.Status, len(live.Steps) > 0
	}
	return mark
}
