package e2e

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

const dumps = "testdata/dumps"

var record = flag.String("record", "", "first store a dump of this build in "+dumps+", under this release name")

// Each dump is the database of a release that was killed in the middle of a raise. The first
// group is done, the writes for the other two are recorded but not made, and a change is queued.
func TestUpgradeFinishesTheAppliesOfEachRelease(t *testing.T) {
	t.Parallel()
	if *record != "" {
		t.Run("record", func(t *testing.T) { recordDump(t, filepath.Join(dumps, *record+".sql")) })
	}
	files, err := filepath.Glob(filepath.Join(dumps, "*.sql"))
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			t.Parallel()
			env := racktest.New(t, racktest.WithoutServer())
			restore(t, env.DatabaseURL, file)
			cluster := env.AddCluster(karpenterRack)
			groups := cluster.Groups()
			require.NoError(t, cluster.Edit(groups[0].Name, rack.GroupUpdate{Min: new(2), Desired: new(2)}))

			env.Start()
			r := env.RackOf(cluster)
			applies := r.Applies()
			require.Len(t, applies, 2)
			for _, apply := range applies {
				env.Expect(apply, client.StatusSucceeded)
			}
			require.ElementsMatch(t, raiseNotices(2, groups...), env.Notices(applies[1]))
			require.Equal(t, inEachZone(2, 2, 100), r.Sizes())
			require.Subset(t, r.Params(), client.Values{perZoneParam: "2", "node_max_unavailable_percentage": "50"})
			require.Empty(t, r.Drift().Differences)
		})
	}
}

func restore(t *testing.T, databaseURL, file string) {
	dump, err := os.ReadFile(file)
	require.NoError(t, err)
	conn, err := pgx.Connect(t.Context(), databaseURL)
	require.NoError(t, err)
	defer conn.Close(t.Context())
	_, err = conn.Exec(t.Context(), string(dump))
	require.NoError(t, err)
}

// notPortable matches the lines that only psql, or only a recent Postgres, understands, and the comments.
var notPortable = regexp.MustCompile(`(?m)^(\\(un)?restrict .*|SET transaction_timeout .*|--.*|)\n`)

func recordDump(t *testing.T, file string) {
	env := racktest.New(t, racktest.WithoutServer())
	server := env.Spawn()
	r := env.AddRack(karpenterRack)
	for _, group := range r.Groups()[1:] {
		r.Inject(sandbox.Fault{Kind: sandbox.Busy, Group: group.Name})
	}
	// The deadline must still lie ahead whenever the dump is opened.
	apply := r.Set(perZone(2), "terraform_update_timeout=876000h")
	r.Set("node_max_unavailable_percentage=50")
	racktest.Until(t, "the first group to be done", func() bool {
		steps := env.Refresh(apply).Steps
		return len(steps) > 0 && steps[0].Status == client.StepStatusDone
	})
	await, release := stallWrites(t, env, false)
	await()
	server.Kill()
	release()

	dump, err := exec.Command("pg_dump", "--inserts", "--no-owner", "--no-privileges", "--no-comments", env.DatabaseURL).Output()
	require.NoError(t, err)
	// Backdated, so that its lease has expired even by a clock that is behind this one.
	year := time.Now().UTC().Year()
	text := strings.ReplaceAll(notPortable.ReplaceAllString(string(dump), ""), fmt.Sprintf("'%d-", year), fmt.Sprintf("'%d-", year-4))
	require.NoError(t, os.WriteFile(file, []byte(text), 0o644))
}
