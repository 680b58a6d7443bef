package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
	"github.com/rackd/rackd/internal/sandbox/kubesim"
)

var (
	allPoints       = flag.Bool("all-points", false, "crash a worker at every point, and not at a sample")
	pointSeed       = flag.Uint64("point-seed", 1, "decides the sample of crash points")
	scenarioPattern = flag.String("scenarios", "", "a pattern that selects some crash scenarios by name")
)

// crashScenario is one apply on a rack of one zone.
type crashScenario struct {
	name string
	spec sandbox.Spec
	// prepare, if set, starts an apply that must end first. Faults are cleared after it.
	prepare func(s scene) client.Apply
	start   func(s scene) client.Apply
	// undone cancels the apply in the last stage that can be undone.
	undone bool
	// cancelAt, if set, delays that cancel until the first call of this operation.
	cancelAt string
}

func (c *crashScenario) trims() bool { return strings.Contains(c.name, "trim") }

func crashScenarios() []*crashScenario {
	installed := sandbox.Spec{KarpenterInstalled: true, Autoscaler: true}
	everything := append([]string{perZone(2), "karpenter_interruption_queue_enable=true", overlaysParam + "=" + gpuOverlay}, turnOn...)
	set := func(params ...string) func(scene) client.Apply {
		return func(s scene) client.Apply { return s.SetConfirmed(params...) }
	}
	var all []*crashScenario
	for _, scenario := range []crashScenario{
		{
			name: "Karpenter on", spec: installed, start: set(everything...),
		},
		{
			name: "Karpenter off", spec: installed,
			prepare: set(everything...),
			start: func(s scene) client.Apply {
				// The system nodes are tainted by now, so this gives the pool a node to drain.
				require.NoError(s.t, s.Kube.PutWorkload(kubesim.Workload{Name: "later", Replicas: 1}))
				racktest.Until(s.t, "a pod to run on the pool", func() bool {
					nodes, err := s.Kube.Nodes()
					require.NoError(s.t, err)
					return slices.ContainsFunc(nodes, func(node k8s.Node) bool { return node.Pool() != "" && len(s.Kube.EvictablePods(node.Name)) > 0 })
				})
				return s.SetConfirmed("karpenter_enabled=false")
			},
		},
		{
			// Twice, so that the group to retire has a template of rackd's.
			name: "replacement", spec: sandbox.Spec{Autoscaler: true}, prepare: set("node_disk=30"), start: set("node_disk=40"),
		},
		{
			name: "tags and schedules", start: set("node_disk=40"),
			spec: sandbox.Spec{Convox: racktest.Version, Values: rack.Values{
				"tags": "team=web", "schedule_rack_scale_down": "0 20 * * *", "schedule_rack_scale_up": "0 6 * * *",
			}},
		},
		{
			// One group is relabelled in place, and another is made, whose name the autoscaler needs.
			name: "additional groups",
			spec: sandbox.Spec{Convox: racktest.Version, Karpenter: true, Values: rack.Values{
				"additional_node_groups_config": `[{"id":0,"type":"m5.large","label":"batch","dedicated":true}]`,
			}},
			start: set(`additional_node_groups_config=[{"id":0,"type":"m5.large","label":"jobs","dedicated":true},` +
				`{"id":1,"type":"c5.large","label":"own-image","dedicated":true,"max_size":4,"ami_id":"ami-0123456789abcdef0"}]`),
		},
		{
			name: "trim", spec: sandbox.Spec{Desired: 3}, cancelAt: racktest.Terminate,
			start: func(s scene) client.Apply { return loadEveryNode(s).Trim() },
		},
		{
			name: "lowering with a trim", spec: sandbox.Spec{Karpenter: true, Min: 4}, cancelAt: racktest.Terminate,
			start: func(s scene) client.Apply { return loadEveryNode(s).SetAndTrim(perZone(2)) },
		},
		{
			name: "roll", spec: sandbox.Spec{Desired: 2, OlderRelease: 1}, start: func(s scene) client.Apply { return s.Roll() },
		},
	} {
		undone := scenario
		undone.name, undone.undone, undone.cancelAt = scenario.name+" undone", true, ""
		all = append(all, &scenario, &undone)
		if scenario.cancelAt != "" {
			stopped := scenario
			stopped.name, stopped.undone = scenario.name+" stopped midway", true
			all = append(all, &stopped)
		}
	}
	all = append(all, &crashScenario{name: "reconcile", prepare: failToUncordon, start: scene.Reconcile})
	selected := regexp.MustCompile(*scenarioPattern)
	return slices.DeleteFunc(all, func(scenario *crashScenario) bool { return !selected.MatchString(scenario.name) })
}

// loadEveryNode gives each of the groups' nodes a pod to move, whichever of them a trim chooses.
func loadEveryNode(s scene) scene {
	require.NoError(s.t, s.Kube.PutWorkload(kubesim.Workload{
		Name: "router", Replicas: len(s.Nodes("")), AvoidPools: true, Tolerations: []k8s.Toleration{{Key: "convox.io/system-node", Operator: "Exists"}},
	}))
	for _, node := range s.Nodes("") {
		require.NotEmpty(s.t, s.Kube.EvictablePods(node))
	}
	return s
}

// failToUncordon starts a replacement that ends with its old node cordoned and its new group in place.
func failToUncordon(s scene) client.Apply {
	const evict = "create pods/eviction"
	s.Inject(sandbox.Fault{Kind: sandbox.AccessDenied, Op: evict})
	var once atomic.Bool
	s.env.Cloud.AddHook(sandbox.Hook{After: func(call sandbox.Call) {
		if call.Cluster == s.Name() && call.Op == evict && !once.Swap(true) {
			s.Inject(sandbox.Fault{Kind: sandbox.AccessDenied, Op: "patch nodes"})
		}
	}})
	return s.Set("node_disk=30")
}

// A clean run of each scenario lists its calls. Then a rack for each point repeats the scenario, its
// worker is killed at that point, and it must end as the clean run did.
func TestCrashPoints(t *testing.T) {
	if testing.Short() {
		t.Skip("it is a long fault test")
	}
	t.Parallel()
	clean, points := map[*crashScenario]ending{}, []*trial{}
	require.True(t, t.Run("clean", func(t *testing.T) {
		var trials []*trial
		for _, scenario := range crashScenarios() {
			trials = append(trials, &trial{scenario: scenario})
		}
		runTrials(t, trials)
		forwards, back := map[rack.StepKind]bool{}, map[rack.StepKind]bool{}
		for _, trial := range trials {
			clean[trial.scenario] = trial.ending(t)
			for _, step := range trial.apply.Steps {
				forwards[rack.StepKind(step.Kind)] = forwards[rack.StepKind(step.Kind)] || !trial.scenario.undone
				back[rack.StepKind(step.Kind)] = back[rack.StepKind(step.Kind)] || step.Status == client.StepStatusUndone
			}
			points = append(points, trial.crashPoints()...)
		}
		if *scenarioPattern != "" {
			return
		}
		stay := []rack.StepKind{steps.SetAuthMode{}.Kind(), steps.FreeNodes{}.Kind(), steps.DeleteGroup{}.Kind(), steps.RollGroup{}.Kind()}
		for _, kind := range steps.Kinds() {
			require.True(t, forwards[kind], "no scenario has a step of kind %s", kind)
			require.True(t, back[kind] || slices.Contains(stay, kind), "no scenario undoes a step of kind %s", kind)
		}
	}))

	total := len(points)
	rand.New(rand.NewPCG(*pointSeed, 0)).Shuffle(total, func(i, j int) { points[i], points[j] = points[j], points[i] })
	const sample, racksAtOnce, attempts = 20, 40, 3
	if !*allPoints {
		points = points[:min(sample, total)]
	}
	chosen, crashed := len(points), 0
	// A run may need fewer reads of something than the clean one did, and so miss its point.
	for attempt := 0; attempt < attempts && len(points) > 0; attempt++ {
		var missed []*trial
		for batch := range slices.Chunk(points, racksAtOnce) {
			t.Run("batch", func(t *testing.T) {
				runTrials(t, batch)
				for _, tried := range batch {
					if tried.crashed {
						crashed++
					} else {
						missed = append(missed, &trial{scenario: tried.scenario, point: tried.point})
					}
					t.Run(tried.String(), func(t *testing.T) { require.Equal(t, clean[tried.scenario], tried.ending(t)) })
				}
			})
		}
		points = missed
	}
	t.Logf("crashed at %d of %d points chosen from %d; never reached: %v", crashed, chosen, total, points)
	for _, missed := range points {
		require.False(t, missed.point.mutates || missed.point.nth == 1, "only a repeated read may be missed, not %s", missed)
	}
}

// crashPoints are the trials that a clean run asks for. Those on the way to an undo are another scenario's.
func (clean *trial) crashPoints() (trials []*trial) {
	// Until the plan is stored nothing has been written anywhere, so those points are all alike. The
	// last few are kept, since they are the first stage's own reads.
	const firstReads = 4
	planned := slices.IndexFunc(clean.calls, func(call outsideCall) bool { return call.stage > 0 })
	for _, call := range clean.calls[max(0, planned-firstReads):] {
		if call.undoing == clean.scenario.undone {
			trials = append(trials, &trial{scenario: clean.scenario, point: &point{call, false}}, &trial{scenario: clean.scenario, point: &point{call, true}})
		} else if call == clean.cancelledAt && (call.op == racktest.Terminate || call.op == "UpdateNodegroupVersion") {
			// Nothing takes this call back, so the undo has to find out that it took effect.
			trials = append(trials, &trial{scenario: clean.scenario, point: &point{call, true}})
		}
	}
	// Calls that run side by side arrive in any order, and the sample should not depend on that.
	slices.SortFunc(trials, func(a, b *trial) int { return strings.Compare(a.String(), b.String()) })
	return trials
}

func (tr *trial) build(t *testing.T, env *racktest.Env, n int) {
	spec := tr.scenario.spec
	// An account each, so that a rack's templates, queues and rules can be told from the others'.
	spec.Name, spec.Account, spec.Zones = fmt.Sprintf("rack-%03d", n), fmt.Sprintf("%012d", 1+n), 1
	tr.scene = scene{env.AddRack(spec), t, env}
	if spec.Convox != "" {
		tr.scene.TakeOver()
	}
	require.NoError(t, tr.scene.Kube.PutWorkload(kubesim.Workload{Name: "web", Replicas: 1}))
}

// ending is how a scenario came out, in terms that are the same for every rack.
type ending struct {
	Status        client.Status
	Params        client.Values
	Story         []string // INFO and NOTICE events, sorted
	Groups        []string
	Schedules     []rack.ScheduledAction
	Objects       []string
	Queues, Rules int
	Made          map[string]int // writes that must not take effect twice
}

var particular = regexp.MustCompile(`rack-\d{3}|[0-9a-f]{16,}|ip-[\w.-]+`)

func (tr *trial) ending(t *testing.T) ending {
	session := racktest.NewSession(t, tr.scene.env.URL, racktest.AdminToken)
	s := scene{tr.scene.Via(session), t, tr.scene.env}
	want := client.StatusSucceeded
	if tr.scenario.undone {
		want = client.StatusRolledBack
	}
	session.Expect(tr.apply, want)
	s.requireSound()

	e := ending{Status: tr.apply.Status, Params: s.Params(), Queues: len(s.Queues()), Rules: len(s.Rules()), Made: map[string]int{}}
	for _, event := range session.Events(tr.apply) {
		if event.Level == client.LevelInfo || event.Level == client.LevelNotice {
			e.Story = append(e.Story, particular.ReplaceAllString(event.Message, "*"))
		}
	}
	slices.Sort(e.Story)
	for _, group := range s.Groups() {
		e.Groups = append(e.Groups, fmt.Sprint(group.Status, group.DiskSize(), group.Sizes, group.Labels, group.Taints, group.ReleaseVersion, len(s.Nodes(group.Name))))
		scaling, _ := s.ScalingGroup(group.Name)
		e.Groups = append(e.Groups, particular.ReplaceAllString(fmt.Sprint(ownScalingTags(s, scaling)), "*"))
		e.Schedules = append(e.Schedules, scaling.Schedules...)
	}
	if tr.scenario.spec.Convox != "" {
		for _, flag := range scaledGroups(s) {
			e.Objects = append(e.Objects, particular.ReplaceAllString(flag, "*"))
		}
	}
	if tr.scenario.spec.KarpenterInstalled {
		e.Objects = slices.Concat(s.objectNames(rack.KindNodeClass), s.objectNames(rack.KindNodePool), s.objectNames(rack.KindNodeOverlay))
		e.Objects = append(e.Objects, fmt.Sprint(
			s.deployment(k8s.AutoscalerName).Replicas, s.controllerEnv(k8s.EnvFeatureGates), s.controllerEnv(k8s.EnvInterruptionQueue) != ""))
	}
	for _, write := range s.Writes(updateGroup, "UpdateClusterConfig", "CreateNodegroup", "CreateLaunchTemplate", "CreateQueue", "UpdateNodegroupVersion", racktest.Terminate) {
		if write.Effective {
			e.Made[write.Op]++
		}
	}
	return e
}
