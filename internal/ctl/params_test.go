package ctl_test

import (
	"encoding/base64"
	"encoding/csv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/sandbox"
)

func TestParams(t *testing.T) {
	_, r, sh := setUp(t, withKarpenter)
	before := time.Now().Format(time.RFC3339Nano)
	r.Change("karpenter_cpu_limit=50", "terraform_update_timeout=3h")

	require.Equal(t, `karpenter_auth_mode       true
karpenter_cpu_limit       50
karpenter_enabled         true
terraform_update_timeout  3h
`, sh.ok("params"))
	require.NotContains(t, sh.ok("params", "-g", "karpenter"), "terraform")
	require.Regexp(t, `(?s)karpenter_cpu_limit +50\n.*node_disk +20 \(default\)\n`, sh.ok("params", "--all"))
	require.NotContains(t, sh.ok("params", "--at", before), "cpu_limit")
	require.Equal(t, "100", asJSON[client.RackParams](sh, 0, "params", "--at", before, "--all").Params["karpenter_cpu_limit"])
	require.EqualValues(t, 1, asJSON[client.RackParams](sh, 0, "params", "--revision", "1").Revision)
	require.Contains(t, sh.fails("params", "-g", "nonesuch"), "scaling")
	require.Contains(t, sh.fails("params", "--at", "03/04/2026"), "is not a time")

	// What it prints, it reads back.
	require.Contains(t, sh.piping(sh.ok("params")).ok("params", "set", "-f", "-", "--plan"), "No changes.")
	require.Contains(t, sh.piping(sh.ok("params", "-o", "json")).ok("params", "set", "-f", "-", "--plan"), "No changes.")
	require.Empty(t, asJSON[client.Plan](sh.piping(sh.ok("params", "--all")), 2, "params", "set", "-f", "-", "--plan").Steps)
}

func TestDescribeAndFleet(t *testing.T) {
	env, _, sh := setUp(t, sandbox.Spec{})
	require.Regexp(t, `(?s)Default +1\nRange +1 to 100\nGroups +karpenter, scaling\nVersion +3.25.7 or later`, sh.ok("params", "describe", perZone))
	require.Contains(t, sh.fails("params", "describe", "node_disc"), "node_disk")
	require.Regexp(t, `node_disk +integer +20 `, sh.ok("params", "describe"))

	env.AddRack(sandbox.Spec{Name: "big", Disk: 50})
	require.Equal(t, "RACK     SOURCE   VALUE\nbig      set      50\nmy-rack  default  20\n", sh.ok("fleet", "node_disk"))
	require.Equal(t, []client.FleetValue{{Rack: "big", Value: "50", Stored: true}}, asJSON[client.FleetValueList](sh, 0, "fleet", "node_disk=50").Items)
	require.NotContains(t, sh.ok("fleet", "node_disk", "--default"), "big")
}

func TestEveryProblemIsListed(t *testing.T) {
	_, r, sh := setUp(t, withKarpenter)
	sh.write("params.yaml", "karpenter_cpu_limit: 1e3\nnode_disc: 50\n")
	stderr := sh.fails("params", "set", "-f", "params.yaml", perZone+"=101", "node_type=")
	require.Equal(t, 4, strings.Count(stderr, "ERROR: "))
	require.Contains(t, stderr, "ERROR: "+perZone+" must be an integer from 1 to 100")
	require.Contains(t, stderr, "ERROR: param 'node_type' requires an explicit value (omit to keep current)")
	require.Contains(t, stderr, "ERROR: params.yaml, line 1: karpenter_cpu_limit")
	require.Regexp(t, `ERROR: params.yaml, line 2: .*node_disk`, stderr)
	require.Len(t, asJSON[client.Problem](sh, 1, "params", "set", perZone+"=101", "node_type=").Errors, 2)

	sh.write("broken.json", "[\n{\"name\" \"a\"}]")
	stderr = sh.fails("params", "set", "karpenter_node_overlays_config=broken.json", "node_disk")
	require.Contains(t, stderr, "ERROR: broken.json, line 2: not valid JSON")
	require.Contains(t, stderr, `ERROR: "node_disk" is not KEY=VALUE`)

	require.Contains(t, sh.fails("params", "set", perZone+"=2", "-r", "other", "-r", r.Name()), "rackctl rollout changes several")
	require.Empty(t, r.Applies())
}

func TestEveryFormOfAJSONParameterGivesOneValue(t *testing.T) {
	_, r, sh := setUp(t, sandbox.Spec{})
	const name = "karpenter_node_overlays_config"
	const document = `[{"name":"gpu","weight":10,"requirements":[{"key":"karpenter.k8s.aws/instance-family","operator":"In","values":["g6f"]}],"price":"1.10"}]`
	const yaml = "- name: gpu\n  weight: 10\n  requirements:\n  - {key: karpenter.k8s.aws/instance-family, operator: In, values: [g6f]}\n  price: 1.10\n"
	windows, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(yaml, "\n", "\r\n"))
	require.NoError(t, err)
	sh.write("overlays.json", document)
	sh.write("overlays.yaml", yaml)
	sh.write("windows.YML", windows)

	for _, form := range []string{document, base64.StdEncoding.EncodeToString([]byte(document)), "overlays.json", "~/overlays.yaml", "windows.YML"} {
		require.JSONEq(t, document, *asJSON[client.Plan](sh, 2, "params", "set", name+"="+form, "--plan").Changes[0].New, form)
	}
	sh.ok("params", "set", name+"=overlays.yaml")
	require.JSONEq(t, document, r.Params()[name])
	sh.ok("params", "set", name+"=")
	require.NotContains(t, r.Params(), name)
}

func TestSavedConvoxOutput(t *testing.T) {
	_, r, sh := setUp(t, sandbox.Spec{})
	sh.write("saved.txt", "cidr                 10.1.0.0/16\ndocker_hub_password  **********\nkarpenter_cpu_limit  64\nnode_type            \n")
	stderr := sh.run(0, "params", "set", "-f", "saved.txt").stderr.String()
	require.Contains(t, stderr, "NOTICE: saved.txt: skipped what rackd does not manage: cidr, docker_hub_password\n")
	require.Contains(t, stderr, "cannot be unset: node_type\n")
	require.Equal(t, client.Values{"karpenter_cpu_limit": "64"}, r.Params())
}

func TestHistoryDiffAndRevert(t *testing.T) {
	env, r, sh := setUp(t, sandbox.Spec{})
	env.AddRack(sandbox.Spec{Name: "big", Disk: 50})
	sh.ok("params", "set", "karpenter_cpu_limit=50", "--reason", "=first")
	r.Change("karpenter_cpu_limit=60", "karpenter_memory_limit_gb=70")

	require.Regexp(t, `\d\d:\d\d:\d\d +my-rack +2 +set +karpenter_cpu_limit +\(unset\) -> 50 +\S+ +=first\n`, sh.ok("history"))
	rows := func(args ...string) int {
		return len(asJSON[client.HistoryList](sh, 0, append([]string{"history"}, args...)...).Items)
	}
	require.Equal(t, 4, rows("--since", "1h"))
	require.Equal(t, 3, rows("-r", "my-rack"))
	require.Equal(t, 2, rows("--param", "karpenter_cpu_limit"))
	require.Equal(t, 1, rows("--kind", "import"))
	require.Zero(t, rows("--until", "1h"))
	require.Zero(t, rows("--actor", "nobody"))
	require.Contains(t, sh.run(0, "history", "-n", "2").stderr.String(), "the newest 2")
	records, err := csv.NewReader(strings.NewReader(sh.ok("history", "-o", "csv"))).ReadAll()
	require.NoError(t, err)
	require.Len(t, records, 5)
	require.Equal(t, 4, strings.Count(sh.ok("history", "-o", "jsonl"), "\n"))

	require.Regexp(t, `^my-rack at revision 2 -> my-rack at revision 3\n +karpenter_cpu_limit +50 -> 60\n`, sh.ok("diff"))
	require.Len(t, asJSON[client.Diff](sh, 0, "diff", "1", "2").Changes, 1)
	require.Regexp(t, `node_disk +\(unset\) -> 50`, sh.ok("diff", "--other", "big"))

	sh.run(2, "revert", "2", "--plan")
	require.Contains(t, sh.ok("revert", "2"), "Reverting parameters... OK")
	require.Equal(t, client.Values{"karpenter_cpu_limit": "50"}, r.Params())
	require.Contains(t, sh.fails("revert", "99"), "does not exist")
	require.Contains(t, sh.fails("revert", "0"), "not a revision")
}
