package ctl_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

var withKarpenter = sandbox.Spec{Karpenter: true}

func TestSetFollowsItsApplyInAPipe(t *testing.T) {
	_, r, sh := setUp(t, withKarpenter)
	release := r.HoldJoins()
	p := sh.start("params", "set", perZone+"=2", "--reason", "launch week")
	p.shows(`(?s)(: 1/2 nodes Ready.*){3}`)
	require.NotContains(t, p.String(), "OK")
	release()

	out := p.exits(0).stdout.String()
	for _, group := range r.Groups() {
		require.Contains(t, out, "NOTICE: raising node group "+group.Name+" desired size to 2 before apply\n")
		require.Contains(t, out, group.Name+": 2/2 nodes Ready\n")
	}
	require.True(t, strings.HasSuffix(out, "Updating parameters... OK\n"))
	require.NotContains(t, out, "\x1b")
	require.Equal(t, "2", r.Params()[perZone])
	require.Equal(t, "launch week", r.History()[0].Reason)
}

func TestSetRedrawsProgressOnATerminal(t *testing.T) {
	_, r, sh := setUp(t, withKarpenter)
	release := r.HoldJoins()
	p := sh.with("NO_COLOR=1").startOnTerminal("params", "set", perZone+"=2")
	p.shows(`(?s)(\[#####\.{5}\] 1/2 nodes Ready[^\n]*\n[^\x1b]*){3}\x1b\[4A\x1b\[J`)
	release()
	p.exits(0).shows(`2/2 nodes Ready\r\nUpdating parameters... OK\r\n$`)
}

func TestRollbackPrintsTheCauseAndWhatWasRestored(t *testing.T) {
	_, r, sh := setUp(t, withKarpenter)
	r.Inject(sandbox.Fault{Kind: sandbox.VCPUQuota, Zone: "us-east-2b"})
	stderr := sh.fails("params", "set", perZone+"=3")

	apply := r.Applies()[0]
	require.Contains(t, stderr, "ERROR: apply "+apply.ID+" was rolled back: "+apply.Error.Message)
	require.Contains(t, stderr, "Restored\n  "+perZone+"  3 -> (unset)\n")
	require.Contains(t, stderr, "Left behind\n  - "+apply.Leftovers[0].Message)
	require.Equal(t, client.StatusRolledBack, asJSON[client.Apply](sh, 1, "watch", apply.ID).Status)
	require.Regexp(t, `set \(rolled_back\) +`+perZone, sh.ok("history"))
}

func TestSetReconnectsThroughAServerRestart(t *testing.T) {
	env, r, sh := setUp(t, withKarpenter)
	release := r.HoldJoins()
	p := sh.with(front(t, env, func(w http.ResponseWriter, r *http.Request, pass http.Handler) { pass.ServeHTTP(w, r) })).
		start("params", "set", perZone+"=2")
	p.shows(`(?s)(NOTICE: raising.*){3}`)
	env.Servers()[0].Stop()
	p.shows("reconnecting")
	env.Start()
	release()

	p.exits(0).shows(`Updating parameters\.\.\. OK`)
	require.Len(t, r.Applies(), 1)
	story, _, _ := strings.Cut(env.Story(r.Applies()[0]), "INFO: the apply ended")
	for line := range strings.Lines(story) {
		require.Equal(t, 1, strings.Count(p.stdout.String(), line), line)
	}
}

func TestSetRetriesWithOneIdempotencyKey(t *testing.T) {
	env, r, sh := setUp(t, withKarpenter)
	var mu sync.Mutex
	var keys []string
	sh = sh.with(front(t, env, func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		if r.Method == http.MethodPatch {
			mu.Lock()
			defer mu.Unlock()
			switch keys = append(keys, r.Header.Get("Idempotency-Key")); len(keys) {
			case 1: // accepted, but the answer is lost
				pass.ServeHTTP(httptest.NewRecorder(), r)
				panic(http.ErrAbortHandler)
			case 2:
				w.WriteHeader(http.StatusServiceUnavailable)
				return
			}
		}
		pass.ServeHTTP(w, r)
	}))
	require.Contains(t, sh.ok("params", "set", "build_node_enabled=false", "karpenter_arch=arm64", "--yes"), "Updating parameters... OK")

	mu.Lock()
	defer mu.Unlock()
	require.NotEmpty(t, keys[0])
	require.Equal(t, []string{keys[0], keys[0], keys[0]}, keys)
	require.Len(t, r.Applies(), 1)
}

func TestInterruptBeforeTheAnswerSaysThatTheChangeMayStand(t *testing.T) {
	env, r, sh := setUp(t, sandbox.Spec{})
	p := sh.with(front(t, env, func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		if r.Method != http.MethodPatch {
			pass.ServeHTTP(w, r)
			return
		}
		pass.ServeHTTP(httptest.NewRecorder(), r)
		<-r.Context().Done()
	})).start("params", "set", "karpenter_cpu_limit=50")
	racktest.Until(t, "the change to be accepted", func() bool { return len(r.Applies()) == 1 })
	p.interrupt()
	p.exits(130).shows("may have been accepted.*rackctl applies -r my-rack")
}

func TestInterruptDetachesAndWatchResumes(t *testing.T) {
	env, r, sh := setUp(t, withKarpenter)
	release := r.HoldJoins()
	p := sh.start("params", "set", perZone+"=2")
	p.shows("NOTICE")
	p.interrupt()

	apply := r.Applies()[0]
	stderr := p.exits(130).stderr.String()
	require.Contains(t, stderr, "rackctl watch "+apply.ID)
	require.Contains(t, stderr, "rackctl cancel "+apply.ID)
	require.NotContains(t, p.String(), "OK")

	onTerminal := sh.startOnTerminal("watch")
	onTerminal.shows("Ctrl-C detaches")
	onTerminal.types("\x03")
	onTerminal.exits(130).shows("rackctl cancel " + apply.ID)
	require.False(t, env.Refresh(apply).CancelRequested)

	release()
	require.Contains(t, sh.ok("watch", apply.ID), "Updating parameters... OK")
}

func TestNoWaitAppliesAndCancel(t *testing.T) {
	env, r, sh := setUp(t, withKarpenter)
	r.HoldJoins()
	require.Contains(t, sh.ok("params", "set", perZone+"=2", "--no-wait"), "Updating parameters... OK\nThe apply is running.")
	running := r.Applies()[0]
	queued := asJSON[client.Apply](sh, 0, "params", "set", "karpenter_cpu_limit=50", "--no-wait")
	require.Regexp(t, queued.ID+` +queued .* karpenter_cpu_limit=50\n`+running.ID+` +running `, sh.ok("applies"))
	require.Len(t, asJSON[client.ApplyList](sh, 0, "applies", "--status", "queued").Items, 1)
	require.Contains(t, sh.ok("racks"), "updating (1 queued)")

	require.Equal(t, "Cancelling apply... OK\n", sh.ok("cancel", queued.ID))
	require.Contains(t, sh.fails("watch", queued.ID), "was cancelled")
	require.Contains(t, sh.ok("cancel", running.ID), "Cancelling apply... OK\n")
	require.Equal(t, client.StatusRolledBack, env.Refresh(running).Status)
	require.Contains(t, sh.fails("cancel", running.ID), "already ended")
}

func TestPlanAndItsExitCodes(t *testing.T) {
	_, r, sh := setUp(t, withKarpenter)
	plan := sh.run(2, "params", "set", perZone+"=2", "karpenter_node_expiry=96h", "karpenter_disruption_budget_nodes=2", "--plan").stdout.String()
	require.Regexp(t, perZone+` +\(unset\) -> 2\n`, plan)
	require.Regexp(t, `~ \S*expireAfter: "720h.*" -> "96h.*"  \(replaces the pool's nodes\)`, plan)
	require.Contains(t, plan, "3 added")
	require.Regexp(t, `\+\$0\.\d{4} an hour, \+\$\d+\.\d\d a month\n +\(on-demand prices in us-east-1, as of \d{4}`, plan)
	require.Contains(t, plan, "Nodes that Karpenter may disrupt")
	require.Regexp(t, `(?s)cannot be undone.*3 replaced, drained in \d wave`, sh.run(2, "params", "set", "node_disk=50", "--plan").stdout.String())

	require.Contains(t, sh.ok("params", "set", "karpenter_enabled=true", "--plan"), "No changes.")
	require.Contains(t, sh.run(1, "params", "set", "node_type=t3.nonesuch", "--plan").stdout.String(), "Blockers\n")
	require.NotEmpty(t, asJSON[client.Plan](sh, 1, "params", "set", "node_type=t3.nonesuch", "--plan").Blockers)
	require.Equal(t, 3, asJSON[client.Plan](sh, 2, "params", "set", perZone+"=2", "--plan").NodesAdded)

	require.Contains(t, sh.fails("params", "set", "node_type=t3.nonesuch", "--yes"), "t3.nonesuch")
	require.Empty(t, r.Applies())
	require.Empty(t, r.Writes())
}

// cautious makes any added node a risk.
func cautious(sh shell) { sh.ok("racks", "update", "--max-node-increase", "0") }

func TestConfirmation(t *testing.T) {
	_, r, sh := setUp(t, withKarpenter)
	cautious(sh)
	p := sh.piping("y\n").run(1, "params", "set", perZone+"=2")
	require.Contains(t, p.stdout.String(), "from 3 to 6 nodes")
	require.Contains(t, p.stderr.String(), "--yes")
	require.Equal(t, 6, asJSON[client.Problem](sh, 1, "params", "set", perZone+"=2").Risks[0].To)

	for keys, code := range map[string]int{"n\n": 1, "\n": 1, "\x04": 1, "\x03": 130} {
		p = sh.startOnTerminal("params", "set", perZone+"=2")
		p.shows(`(?s)from 3 to 6 nodes.*Apply this to my-rack\?`)
		p.types(keys)
		p.exits(code).shows("nothing was changed")
	}
	require.Empty(t, r.Applies())

	require.Equal(t, client.StatusSucceeded, asJSON[client.Apply](sh, 0, "params", "set", perZone+"=2", "--yes").Status)
}

func TestWhatWasConfirmedIsWhatIsApplied(t *testing.T) {
	_, r, sh := setUp(t, withKarpenter)
	r.Change(perZone + "=2")
	cautious(sh)
	p := sh.startOnTerminal("params", "set", perZone+"=3")
	p.shows(`(?s)from 6 to 9 nodes.*Apply this`)
	r.Change(perZone + "=1")
	p.types("y\n")

	p.shows(`(?s)planning again.*from 3 to 9 nodes.*Apply this`)
	require.Equal(t, "1", r.Params()[perZone])
	p.types("yes\n")
	p.exits(0)
	require.Equal(t, "3", r.Params()[perZone])
}

func editPool(t *testing.T, r *racktest.Rack, pool string) {
	require.NoError(t, r.Kube.EditObject(rack.KindNodePool, pool, func(object *rack.Object) {
		object.Spec["limits"].(map[string]any)["cpu"] = "7"
	}))
}

func TestDriftOverwriteAndReconcile(t *testing.T) {
	_, r, sh := setUp(t, sandbox.Spec{Karpenter: true, Build: true})
	require.NoError(t, r.Scale(r.Groups()[1].Name, 2))
	racktest.Until(t, "the second node to join", func() bool { return len(r.Nodes(r.Groups()[1].Name)) == 2 })
	require.Regexp(t, `(?s)^No drift.*runs 2 nodes, with a minimum of 1`, sh.ok("drift", "--exit-code"))
	sh.ok("reconcile", "--plan")

	editPool(t, r, "workload")
	require.Regexp(t, `NodePool/workload +\S*limits.cpu +"?100"? +"?7`, sh.ok("drift"))
	require.Len(t, asJSON[client.Drift](sh, 2, "drift", "--exit-code").Differences, 1)
	require.Contains(t, sh.fails("params", "set", "karpenter_cpu_limit=50"), "--overwrite-drift")
	sh.ok("params", "set", "karpenter_cpu_limit=50", "--overwrite-drift")

	// An edit that is made while the question waits has not been confirmed.
	editPool(t, r, "workload")
	require.Contains(t, sh.fails("reconcile"), "--yes")
	p := sh.startOnTerminal("reconcile")
	p.shows("Apply this")
	editPool(t, r, "build")
	p.types("y\n")
	p.shows(`(?s)planning again.*hand edit: NodePool/build.*Apply this`)
	p.types("y\n")
	p.exits(0).shows(`Reconciling\.\.\. .*OK`)
	require.Empty(t, r.Drift().Differences)
}

func TestSetVersion(t *testing.T) {
	_, r, sh := setUp(t, sandbox.Spec{Karpenter: true, Zones: 1})
	r.Change(perZone + "=2")
	require.Regexp(t, `version +3.25.7 -> 3.25.6`, sh.run(2, "racks", "set-version", "3.25.6", "--plan").stdout.String())
	out := sh.ok("racks", "set-version", "3.25.6")
	require.Contains(t, out, "NOTICE: unsetting "+perZone)
	require.Contains(t, out, "Updating version... OK")

	sh.ok("racks", "set-version", "3.25.7")
	require.NoError(t, r.Scale(r.Groups()[0].Name, 11))
	require.Regexp(t, `(?s)desired capacity 11 can't be greater than max size 10.*Fix: `, sh.fails("racks", "set-version", "3.25.6"))
	require.Contains(t, sh.fails("racks", "set-version", "banana"), "banana")
	require.Equal(t, "3.25.7", r.Info().Version)
}
