package store

import "github.com/rackd/rackd/internal/rack"

// Transition is one change of an apply's status.
type Transition struct {
	From  rack.Status // empty for an apply that has just been accepted
	Apply rack.Apply  // as the change leaves it
}

// OnTransition calls observe with each transition that this store makes, once it has committed.
// A crash can lose the call, so it suits metrics and nothing that must be durable.
func OnTransition(observe func(Transition)) Option {
	return func(s *Store) { s.onTransition = observe }
}

// transition is the only place where an apply's status changes. It stores the status with its times and
// a.Failure, and keeps the rack's queue count and live apply in step. Whatever must commit with every
// change of status belongs here.
func (tx *RackTx) transition(a rack.Apply, to rack.Status) rack.Apply {
	from := a.Status
	a.Status = to
	switch {
	case to == rack.StatusQueued:
		a.CreatedAt = tx.Now
		tx.editQueue(+1)
	case to == rack.StatusRunning:
		a.StartedAt = tx.Now
		tx.Rack.LiveApply, tx.Rack.Status = a.ID, rack.RackUpdating
	case to.Ended():
		a.FinishedAt = tx.Now
		if tx.Rack.LiveApply == a.ID {
			tx.Rack.LiveApply, tx.changed = "", true
		}
	}
	if from == rack.StatusQueued {
		tx.editQueue(-1)
	}

	if from == "" {
		queueNewApply(&tx.writes, a)
	} else {
		tx.writes.Queue(`UPDATE applies SET status = $2, failure = $3, started_at = $4, finished_at = $5 WHERE id = $1`,
			a.ID, a.Status, a.Failure, orNull(a.StartedAt), orNull(a.FinishedAt))
	}
	if id := a.Clearance.RolloutID; id != "" && to != rack.StatusQueued && to != rack.StatusRunning {
		tx.wakeRollout(id)
	}
	tx.announceApply(a)
	tx.transitions = append(tx.transitions, Transition{From: from, Apply: a})
	return a
}

func (tx *RackTx) editQueue(by int) {
	tx.Rack.Queued += by
	tx.Rack.QueueEdits++
	tx.changed = true
}
