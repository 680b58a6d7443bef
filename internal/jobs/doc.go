// Package jobs runs rackd's background work on River: applies, drift checks and upkeep.
//
// The apply's row holds the truth, and its job only wakes it. A run claims the row's lease, gives
// each step of one stage a turn, records them under the lease, and snoozes. A run that dies is
// replaced by the sweeper of any replica, and one that wakes after that can record nothing.
//
// The engine knows no kind of step and no parameter. It goes by a step's status and journal, and by
// what the planner put beside its spec, such as its reversibility.
//
// # The states of a step
//
//	Status   Journal          Meaning                                   Next
//	pending                   its stage has not begun                   running
//	running                   Do is being called, and wrote nothing     failed; undone, with no call of Undo
//	running  Intended         a write may have been made                failed; undoing, InDoubt at first
//	running  Sent             Check is being called                     done; failed; undoing; back to Do
//	done                      it took effect                            undoing, if Intended and not Kept
//	failed   Failure          it failed the apply                       undoing, if Intended
//	undoing  InDoubt          an unanswered call may still arrive       undoing, after five polls
//	undoing                   Undo is being called                      undone; stuck; done, if Kept
//	undoing  Overtime         the same, past the rollback's deadline    as above; stuck after two minutes
//	undone                    nothing of it is left but its Leftovers
//	stuck                     its undo failed, or would not be safe     the apply ends needs_attention
//
// An error that is worth retrying changes no status. It only delays the step's next turn, until the deadline.
//
// A failure, a cancel or the deadline starts the rollback, which takes the stages last first. A step
// that is KeptWithNext becomes Kept, with no call of Undo, if the next stage keeps an effect. Once a
// Final step is due, the apply goes only forward, and a failure ends it as needs_attention.
package jobs
