package ctl_test

import (
	"encoding/json"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox"
)

const gpuPod = `kind: Pod
apiVersion: v1
metadata: {name: trainer}
spec:
  containers:
  - name: main
    resources: {limits: {nvidia.com/gpu: 1}}
`

const provisioner = `apiVersion: karpenter.sh/v1alpha5
kind: Provisioner
metadata: {name: default}
spec:
  ttlSecondsUntilExpired: 86400
  limits: {resources: {cpu: 64}}
`

func TestNodesAndManifests(t *testing.T) {
	env, r, sh := setUp(t, withKarpenter)
	require.Regexp(t, r.Groups()[0].Name+` +system +t3.small +on_demand +20Gi +1/1 +1 +100 +active +1.34 +1.34.\S+ +1.34.\S+\n`, sh.ok("nodes"))
	require.Equal(t, env.Get(r.Path("/manifests"), "Accept: application/yaml").Body, sh.ok("manifests"))

	env.AddRack(sandbox.Spec{Name: "classic"})
	require.Contains(t, sh.run(0, "manifests", "-r", "classic").stderr.String(), "Karpenter is off")
	require.Contains(t, sh.ok("disruption", "-r", "classic"), "Karpenter is off")
}

func TestAdviceGivesCommandsThatWork(t *testing.T) {
	_, _, sh := setUp(t, withKarpenter)
	before := asJSON[client.FindingList](sh, 0, "advice").Items
	out := sh.ok("advice")
	for _, finding := range before {
		require.Contains(t, out, finding.Message+" ["+finding.Code+"]")
	}
	_, command, found := strings.Cut(out[strings.LastIndex(out, "Run:"):], "Run: ")
	require.True(t, found)
	command, _, _ = strings.Cut(command, "\n")
	pasted := exec.Command("/bin/sh", "-c", command)
	pasted.Env = sh.with("PATH=" + binDir).env
	output, err := pasted.CombinedOutput()
	require.NoError(t, err, "%s", output)
	require.Less(t, len(asJSON[client.FindingList](sh, 0, "advice").Items), len(before))
}

func TestDisruptionGridIsInTheUsersZone(t *testing.T) {
	_, r, sh := setUp(t, withKarpenter)
	r.Change(`karpenter_config={"nodePool":{"disruption":{"budgets":[{"nodes":"25%","schedule":"0 2 * * tue","duration":"3h"}]}}}`)
	out := sh.with("TZ=Europe/Berlin").ok("disruption", "--from", "2026-01-05", "--nodes", "20")
	require.Contains(t, out, "(Europe/Berlin)")
	require.Contains(t, out, "  Tue 06  *  *  *  5  5  5"+strings.Repeat("  *", 18)+"\n")
	require.Contains(t, out, "Budgets do not hold back\n  - expiry")
	require.Contains(t, sh.ok("disruption", "--from", "2026-01-05", "--nodes", "20", "--tz", "UTC"), "  Tue 06  *  *  5  5  5  *")
	require.Contains(t, sh.fails("disruption", "--tz", "Mars/Olympus"), "Mars/Olympus")
}

func TestPlacement(t *testing.T) {
	_, r, sh := setUp(t, withKarpenter)
	r.Change("karpenter_instance_families=g6f")
	sh.write("pod.yaml", gpuPod)
	require.Regexp(t, `Pool workload: ruled out\n.*nvidia.com/gpu`, sh.ok("placement", "pod.yaml"))

	r.Change(`karpenter_node_overlays_config=[{"name":"gpu","capacity":{"nvidia.com/gpu":"1"},` +
		`"requirements":[{"key":"karpenter.k8s.aws/instance-family","operator":"In","values":["g6f"]}]}]`)
	require.Regexp(t, `g6f.\w+ .* gpu\n  and \d+ more`, sh.piping(gpuPod).ok("placement", "-", "-n", "1"))

	sh.write("broken.yaml", "kind: Pod\nspec: a: b\n")
	require.Regexp(t, `ERROR: broken.yaml, line 2: not valid YAML`, sh.fails("placement", "broken.yaml"))
}

func TestConvertFeedsSet(t *testing.T) {
	_, r, sh := setUp(t, withKarpenter)
	sh.write("old.yaml", provisioner)
	p := sh.run(0, "convert", "old.yaml")
	require.Regexp(t, `moved +\S*ttlSecondsUntilExpired .*expireAfter`, p.stderr.String())
	sh.piping(p.stdout.String()).ok("params", "set", "-f", "-", "--yes")
	require.JSONEq(t, asJSON[client.Conversion](sh, 0, "convert", "old.yaml").Params["karpenter_config"], r.Params()["karpenter_config"])
}

// TestEveryCommandPrintsOnlyJSON takes the commands from the help, so that a new one cannot be left out.
func TestEveryCommandPrintsOnlyJSON(t *testing.T) {
	env, r, sh := setUp(t, withKarpenter)
	env.AddCluster(sandbox.Spec{Name: "other"})
	sh.write("pod.yaml", gpuPod)
	sh.write("old.yaml", provisioner)
	r.HoldJoins()
	held := r.Set(perZone + "=2")

	approver := env.NewToken(client.CreateTokenRequest{Name: "approver", Role: client.RoleAdmin})
	guarded := env.AddRack(sandbox.Spec{Name: "guarded"})
	guarded.Update(`{"policy": {"require_approval": true}}`)
	author := guarded.Via(env.Person("author"))
	approved, rejected, withdrawn := author.Propose(client.PlanRequest{Reconcile: true}), author.Propose(client.PlanRequest{Trim: true}), author.Propose(client.PlanRequest{Trim: true})
	sh = sh.with("RACKD_TOKEN=" + approver.Token)

	lines := []string{
		"proposals", "proposals show " + approved.ID, "proposals reject " + rejected.ID, "proposals withdraw " + withdrawn.ID,
		"proposals approve " + approved.ID + " --digest " + approved.Digest, "proposals watch " + approved.ID,
		"freezes", "freezes create later --from 1h --until 2h --reason why", "freezes delete later --reason why",
		"cancel " + held.ID, "version", "login", "whoami", "logout", "racks", "racks show", "racks add other --region us-east-2 --version 3.25.7",
		"racks update other --max-node-increase 5", "racks set-version 3.25.8 -r other", "racks remove other --yes",
		"params", "params set karpenter_cpu_limit=50", "params unset node_disk", "params describe node_disk", "fleet node_disk", "applies", "watch",
		"history", "diff", "revert 1", "audit", "nodes", "nodes trim --yes", "nodes roll --yes", "pools", "drift", "reconcile", "manifests",
		"import", "export", "export --dir racks", "plan -f racks --out plan.json", "apply plan.json", "doctor", "setup",
		"advice", "disruption", "placement pod.yaml", "convert old.yaml", "tokens", "tokens create auditor",
		"rollout karpenter_cpu_limit=70 --all --exclude guarded", "rollouts", "events", "webhooks",
		"tokens rotate auditor", "tokens sign-out auditor", "tokens revoke auditor",
	}
	for _, line := range lines {
		require.NotEmpty(t, asJSON[map[string]json.RawMessage](sh, 0, strings.Fields(line)...), line)
	}
	for _, parent := range []string{"", "racks", "params", "nodes", "tokens", "proposals", "freezes"} {
		for _, name := range completions(sh, append(strings.Fields(parent), "")...) {
			if name != "help" && name != "completion" {
				require.Contains(t, "\n"+strings.Join(lines, "\n"), "\n"+strings.TrimSpace(parent+" "+name))
			}
		}
	}
}

// completions are the words that a shell would be offered for the last argument.
func completions(sh shell, args ...string) []string {
	words := strings.Fields(sh.ok(append([]string{"__completeNoDesc"}, args...)...))
	return words[:len(words)-1]
}

func TestCompletion(t *testing.T) {
	env, r, sh := setUp(t, sandbox.Spec{})
	env.AddRack(sandbox.Spec{Name: "prod"})
	require.Equal(t, []string{"my-rack", "prod"}, completions(sh, "params", "-r", ""))
	require.Equal(t, []string{"prod"}, completions(sh, "racks", "remove", "p"))
	require.Equal(t, []string{"node_disk="}, completions(sh, "params", "set", "node_type=t3.large", "node_d"))
	require.Equal(t, []string{"node_disk"}, completions(sh, "params", "describe", "node_d"))
	require.Equal(t, []string{"scaling"}, completions(sh, "params", "-g", "sc"))
	require.Equal(t, []string{r.Change("karpenter_cpu_limit=5").ID}, completions(sh, "watch", ""))
	require.Empty(t, completions(newShell(t), "params", "-r", ""))
	require.Contains(t, sh.ok("completion", "bash"), "__start_rackctl")
}

func TestServerTextCannotDriveTheTerminal(t *testing.T) {
	t.Parallel()
	const text = "a\x1b[2J\u009b1m\u202e\rb\nERROR: c"
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		var body any = client.Problem{Code: client.CodeConflict, Detail: text}
		switch r.URL.Path {
		case "/v1/history":
			body = client.HistoryList{Items: []client.HistoryRow{{Reason: text, Actor: text}}}
		case "/v1/racks":
			body = client.RackList{Items: []client.Rack{{Name: text}}}
		case "/v1/racks/a/advice":
			body = client.FindingList{Items: []client.Finding{{Message: text, Remedy: text, Params: map[string]string{text: text}}}}
		default:
			w.WriteHeader(http.StatusConflict)
		}
		_ = json.NewEncoder(w).Encode(body)
	})
	sh := newShell(t, "RACKD_URL="+server, "RACKD_TOKEN="+racktest.AdminToken, "RACKD_RACK=a", "NO_COLOR=1")
	for line, code := range map[string]int{"history": 0, "history -o json": 0, "history -o csv": 0, "racks": 0, "advice": 0, "nodes": 1, "__complete racks show a": 0} {
		shown := sh.startOnTerminal(strings.Fields(line)...).exits(code).String()
		require.Contains(t, shown, "[2J", line)
		require.NotRegexp(t, "[\x1b\u009b\u202e]|\rb|\nERROR: c", shown, line)
	}
	require.Equal(t, text, asJSON[client.HistoryList](sh, 0, "history").Items[0].Reason)
}

func TestRackctlImportsNoneOfTheServer(t *testing.T) {
	t.Parallel()
	output, err := exec.Command("go", "list", "-deps", "../../cmd/rackctl").Output()
	require.NoError(t, err)
	for path := range strings.FieldsSeq(string(output)) {
		if own, ok := strings.CutPrefix(path, "github.com/rackd/rackd/"); ok {
			require.Regexp(t, `^(client|cmd/rackctl|internal/(awsname|dates|dial|formats|jsondiff|setup|userdata|wording)|internal/ctl(/.*)?)$`, own)
		}
	}
}
