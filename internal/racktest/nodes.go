package racktest

import (
	"fmt"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/sandbox"
)

// Terminate is the operation that removes one chosen instance.
const Terminate = "TerminateInstanceInAutoScalingGroup"

// Trim starts a confirmed trim of those groups, or of all.
func (r *Rack) Trim(groups ...string) client.Apply {
	t := r.session.t
	t.Helper()
	accepted, err := r.session.Client.TrimRackWithResponse(t.Context(), r.Name(), nil, client.TrimRequest{Groups: groups, Confirm: true})
	require.NoError(t, err)
	return *accepted.JSON202
}

// SetAndTrim is SetConfirmed with a trim.
func (r *Rack) SetAndTrim(params ...string) client.Apply {
	r.session.t.Helper()
	return r.Submit(client.SetParamsRequest{Params: Values(params...), Trim: true, Confirm: true})
}

// Roll starts a confirmed roll of every group to its newest release.
func (r *Rack) Roll() client.Apply {
	t := r.session.t
	t.Helper()
	accepted, err := r.session.Client.RollRackWithResponse(t.Context(), r.Name(), nil, client.RollRequest{Confirm: true})
	require.NoError(t, err)
	return *accepted.JSON202
}

// RequireNeverLowered fails the test if a write of rackd's is among the UnsafeScaleIns.
func (r *Rack) RequireNeverLowered() {
	r.session.t.Helper()
	require.Empty(r.session.t, UnsafeScaleIns(r.Writes()))
}

// UnsafeScaleIns describes each write that lowered a size other than by terminating a drained node
// above the minimum, or by calling off launches.
func UnsafeScaleIns(writes []sandbox.Write) (found []string) {
	for _, write := range writes {
		// Before is nil if a fault turned the call away before it reached the group.
		if write.Before == nil {
			continue
		}
		if problem := unsafeScaleIn(write); problem != "" {
			found = append(found, fmt.Sprintf("write %d (%s %s) %s", write.Seq, write.Op, write.Target, problem))
		}
	}
	return found
}

func unsafeScaleIn(write sandbox.Write) string {
	if write.Update != nil && write.Update.Desired != nil {
		switch sent := *write.Update.Desired; {
		case write.Served == nil:
			return "resized the group without reading it"
		case sent < *write.Served, write.Effective && sent < write.Before.Desired:
			return fmt.Sprintf("sent size %d, when it was %d and read as %d", sent, write.Before.Desired, *write.Served)
		}
	}
	if write.Running == nil {
		return ""
	}
	running := *write.Running
	if write.Op == Terminate {
		running--
		switch {
		case len(write.Pods) > 0:
			return fmt.Sprintf("was for %s, which had pods %v", write.Node, write.Pods)
		case write.Before.Desired <= write.Before.Min:
			return fmt.Sprintf("was sent at the minimum of %d", write.Before.Min)
		case write.Repeat:
			return "was for " + write.Node + ", which was terminating already"
		}
	}
	if write.After.Desired < min(running, write.Before.Desired) {
		return fmt.Sprintf("left a desired size of %d for %d instances", write.After.Desired, running)
	}
	return ""
}
