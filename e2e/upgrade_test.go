package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
	"github.com/rackd/rackd/internal/sandbox/kubesim"
	"github.com/rackd/rackd/internal/store/storetest"
)

// A dump is a folder in dumps, named for its release, with these two files.
const (
	dumps        = "testdata/dumps"
	databaseFile = "database.sql"
	cloudFile    = "sandbox.json"
)

var record = flag.String("record", "", "first store a dump of this build in "+dumps+", under this release name")

// Each dump is of a release that was killed with applies unfinished, and of the cloud as it left it.
func TestUpgradeFinishesTheAppliesOfEachRelease(t *testing.T) {
	t.Parallel()
	if *record != "" {
		t.Run("record", func(t *testing.T) { recordDump(t, filepath.Join(dumps, *record)) })
	}
	releases, err := os.ReadDir(dumps)
	require.NoError(t, err)
	require.NotEmpty(t, releases)
	for _, release := range releases {
		t.Run(release.Name(), func(t *testing.T) {
			t.Parallel()
			env := restoreDump(t, filepath.Join(dumps, release.Name()))
			env.Start(racktest.APIOnly)
			var scenes []scene
			var unfinished []client.Apply
			for _, cluster := range env.Cloud.Clusters() {
				s := scene{env.RackOf(cluster), t, env}
				scenes = append(scenes, s)
				unfinished = append(unfinished, slices.DeleteFunc(s.Applies(), func(apply client.Apply) bool { return apply.Status.Ended() })...)
			}

			env.Start(racktest.WorkerOnly)

			found := map[client.Status]bool{}
			for _, apply := range unfinished {
				found[apply.Status] = true
				requireFinished(t, env, apply)
			}
			require.Equal(t, map[client.Status]bool{client.StatusQueued: true, client.StatusRunning: true, client.StatusRollingBack: true}, found)
			for _, s := range scenes {
				s.requireSound()
				require.Empty(t, s.Info().RetiringGroups)
			}
		})
	}
}

func TestAnUpgradedRackNamesTheApplyThatNeedsAttention(t *testing.T) {
	t.Parallel()
	env := restoreDump(t, filepath.Join(dumps, "v0.1.0"))
	execSQL(t, env, `UPDATE racks SET needs_attention = true, live_apply = '' WHERE id IN (SELECT rack_id FROM applies WHERE status = 'rolling_back');
		UPDATE applies SET status = 'needs_attention', finished_at = now() WHERE status = 'rolling_back'`)
	env.Start(racktest.APIOnly)
	racks := racktest.Decode[client.RackList](env.Get("/v1/racks?status=needs_attention"), http.StatusOK).Items
	require.Len(t, racks, 1)
	apply := env.RackOf(env.Cloud.Cluster(racks[0].Name)).Applies()[0]
	require.Equal(t, apply.ID, racks[0].AttentionApply)
	require.Equal(t, &client.LastApply{ID: apply.ID, Status: client.StatusNeedsAttention, FinishedAt: apply.FinishedAt.UTC()}, racks[0].LastApply)
}

// requireFinished holds if the apply ends the way it was going, with its values, and says nothing twice.
func requireFinished(t *testing.T, env *racktest.Env, apply client.Apply) {
	t.Helper()
	undone, want := apply.Status == client.StatusRollingBack, client.StatusSucceeded
	if undone {
		want = client.StatusRolledBack
	}
	env.Expect(apply, want)
	stored := env.RackOf(env.Cloud.Cluster(apply.Rack)).Params()
	for _, change := range apply.Changes {
		if undone {
			require.NotEqual(t, *change.New, stored[change.Param])
		} else {
			require.Equal(t, *change.New, stored[change.Param])
		}
	}
	notices := slices.Sorted(slices.Values(env.Notices(apply)))
	require.Equal(t, notices, slices.Compact(slices.Clone(notices)))
}

func restoreDump(t *testing.T, dir string) *racktest.Env {
	scratch := t.TempDir() // the sandbox rewrites its file
	require.NoError(t, os.CopyFS(scratch, os.DirFS(dir)))
	env := racktest.New(t, racktest.WithoutServer(), racktest.WithEmptyDatabase(),
		racktest.WithSandbox(sandbox.Options{StateFile: filepath.Join(scratch, cloudFile)}))
	dump, err := os.ReadFile(filepath.Join(dir, databaseFile))
	require.NoError(t, err)
	execSQL(t, env, string(dump))
	return env
}

func execSQL(t *testing.T, env *racktest.Env, sql string) {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), env.DatabaseURL)
	require.NoError(t, err)
	defer conn.Close(t.Context())
	_, err = conn.Exec(t.Context(), sql)
	require.NoError(t, err)
}

// notPortable matches the lines that only psql, or only a recent Postgres, understands, and the comments.
var notPortable = regexp.MustCompile(`(?m)^(\\(un)?restrict .*|SET transaction_timeout .*|--.*|)\n`)

func recordDump(t *testing.T, dir string) {
	stateFile := filepath.Join(t.TempDir(), cloudFile)
	env := racktest.New(t, racktest.WithoutServer(), racktest.WithSandbox(sandbox.Options{StateFile: stateFile}))
	server := env.Spawn()
	leaveAppliesUnfinished(t, env)
	server.Kill()
	require.NoError(t, env.Cloud.Close())

	database, err := exec.Command("pg_dump", "--inserts", "--no-owner", "--no-privileges", "--no-comments", env.DatabaseURL).Output()
	require.NoError(t, err)
	saved, err := os.ReadFile(stateFile)
	require.NoError(t, err)
	var state map[string]json.RawMessage
	require.NoError(t, json.Unmarshal(saved, &state))
	delete(state, "Front") // this run's port and TLS key: the sandbox makes new ones
	cloud, err := json.Marshal(state)
	require.NoError(t, err)

	require.NoError(t, os.MkdirAll(dir, 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(dir, databaseFile), backdated(notPortable.ReplaceAll(database, nil)), 0o644))
	require.NoError(t, os.WriteFile(filepath.Join(dir, cloudFile), backdated(cloud), 0o644))
}

// backdated moves this year's times into the past, so that every lease and wait has run out even by
// a clock that is behind this one. Four years keep a leap day valid.
func backdated(text []byte) []byte {
	year := time.Now().UTC().Year()
	return regexp.MustCompile(strconv.Itoa(year)+`(-\d\d-\d\d[ T]\d\d:)`).ReplaceAll(text, fmt.Appendf(nil, "%d$1", year-4))
}

// leaveAppliesUnfinished holds three racks still with faults, which are no part of the saved state.
func leaveAppliesUnfinished(t *testing.T, env *racktest.Env) {
	add := func(spec sandbox.Spec) scene {
		// Every deadline must still lie ahead whenever the dump is opened.
		return scene{env.AddRack(spec, "terraform_update_timeout=876000h"), t, env}
	}
	stepIs := func(apply client.Apply, status client.StepStatus) func() bool {
		return func() bool {
			return slices.ContainsFunc(env.Refresh(apply).Steps, func(step client.Step) bool { return step.Status == status })
		}
	}

	// The third group's write is recorded but not made, and a change is queued behind the raise.
	raising := add(sandbox.Spec{Name: "raising", Account: "000000000001", Karpenter: true})
	raising.Inject(sandbox.Fault{Kind: sandbox.ServerError, Op: updateGroup, Zone: "us-east-2c"})
	raise := raising.Set(perZone(2))
	raising.Set("node_max_unavailable_percentage=50")
	racktest.Until(t, "a group to be done", stepIs(raise, client.StepStatusDone))
	raising.awaitEvent(raise, "retrying until the deadline")

	// The new group is up, the old nodes are cordoned, and one pod has moved.
	replacing := add(sandbox.Spec{Name: "replacing", Account: "000000000002", Zones: 1, Desired: 2})
	require.NoError(t, replacing.Kube.PutWorkload(kubesim.Workload{Name: "web", Replicas: 4}))
	const evict = "create pods/eviction"
	var evicted atomic.Bool
	env.Cloud.AddHook(sandbox.Hook{After: func(call sandbox.Call) {
		if call.Op == evict && !evicted.Swap(true) {
			replacing.Inject(sandbox.Fault{Kind: sandbox.ServerError, Op: evict})
		}
	}})
	replacing.awaitEvent(replacing.Set("node_disk=30"), "retrying until the deadline")

	// The value is back, and the group's minimum is not.
	undoing := add(sandbox.Spec{Name: "undoing", Account: "000000000003", Zones: 1, Karpenter: true})
	undoing.HoldJoins()
	cancelled := undoing.Set(perZone(2))
	racktest.Until(t, "the group to be raised", func() bool { return undoing.Sizes()[0].Min == 2 })
	undoing.Inject(sandbox.Fault{Kind: sandbox.ServerError, Op: updateGroup})
	env.Cancel(cancelled)
	racktest.Until(t, "the undo to begin", stepIs(cancelled, client.StepStatusUndoing))
}

func TestUpgradeToALaterReleaseLeavesThisOneReading(t *testing.T) {
	t.Parallel()
	env := racktest.New(t)
	r := env.AddRack(sandbox.Spec{Zones: 1, Karpenter: true})
	execSQL(t, env, `INSERT INTO goose_db_version (version_id, is_applied) VALUES (9999, true)`)

	refusal := r.Refused(client.CodeUnavailable, perZone(2))
	require.Equal(t, http.StatusServiceUnavailable, refusal.Status)
	require.Contains(t, refusal.Detail, "a newer rackd has upgraded the database")
	require.Equal(t, time.Second, refusal.RetryAfter)
	require.Empty(t, r.Applies())
	require.Empty(t, r.Drift().Differences)
	require.Equal(t, http.StatusOK, env.Get("/readyz").Status)
	racktest.Until(t, "the worker to say why it is idle", func() bool {
		return strings.Contains(env.Servers()[0].Log.String(), "takes no more jobs")
	})
}

func TestUpgradedRacksGetTheirSystemZonesFromADriftCheck(t *testing.T) {
	t.Parallel()
	env := racktest.New(t)
	r := env.AddRack(sandbox.Spec{Zones: 1})
	db := storetest.Open(t, env.DatabaseURL)
	stored := func() []rack.SystemZone {
		read, err := db.Rack(t.Context(), r.Name())
		require.NoError(t, err)
		return read.SystemZones
	}
	want := []rack.SystemZone{{Zone: "us-east-2a", Subnets: r.Groups()[0].Subnets}}
	require.Equal(t, want, stored(), "registration records them")

	execSQL(t, env, `UPDATE racks SET system_zones = NULL`) // as the migration leaves a rack
	r.Drift()
	require.Equal(t, want, stored())
}
