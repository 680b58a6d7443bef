package ctl_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/sandbox"
)

func (s shell) contentsOf(name string) string {
	s.t.Helper()
	text, err := os.ReadFile(filepath.Join(s.home, name))
	require.NoError(s.t, err)
	return string(text)
}

func TestSetupNeedsNoServerAndOverwritesNothingUnasked(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	require.Contains(t, sh.fails("setup", "-r", "prod"), "give --region and --account")
	require.Contains(t, sh.fails("setup", "-r", "prod", "--region", "cn-north-1"), "--region needs --account")
	require.Contains(t, sh.fails("setup", "-r", "prod", "--account", "111122223333"), "need --region")

	args := []string{"setup", "-r", "prod", "--region", "cn-north-1", "--node-role-arn", "arn:aws-cn:iam::111122223333:role/nodes"}
	require.Contains(t, sh.ok(args...), "follow prod-setup/README.md")
	require.Contains(t, sh.contentsOf("prod-setup/role-policy.json"), "arn:aws-cn:eks:cn-north-1:111122223333:cluster/prod")
	require.Len(t, asJSON[struct{ Files []struct{ Name string } }](sh, 0, args...).Files, 8)

	sh.write("prod-setup/rbac.yaml", "edited")
	require.NoError(t, os.Remove(filepath.Join(sh.home, "prod-setup/README.md")))
	require.Contains(t, sh.fails(args...), "other contents in rbac.yaml, so nothing was written")
	require.Equal(t, "edited", sh.contentsOf("prod-setup/rbac.yaml"))
	require.NoFileExists(t, filepath.Join(sh.home, "prod-setup/README.md"))
	sh.ok(append(args, "--force")...)
	require.Contains(t, sh.contentsOf("prod-setup/rbac.yaml"), "kind: ClusterRole")
}

func TestSetupAndDoctorOfARegisteredRack(t *testing.T) {
	env, r, sh := setUp(t, sandbox.Spec{Karpenter: true, Zones: 1, Account: "111122223333", Values: map[string]string{
		"karpenter_node_overlays_config": `[{"name":"discount","priceAdjustment":"-10%","requirements":[{"key":"kubernetes.io/arch","operator":"In","values":["amd64"]}]}]`,
	}})
	sh.ok("setup", "--dir", "out")
	require.Contains(t, sh.contentsOf("out/role-policy.json"), "arn:aws:iam::111122223333:role/*/my-rack-nodes")
	require.Contains(t, sh.contentsOf("out/README.md"), "--resources subnet-us-east-2a \\")
	require.Regexp(t, `(?s)interruptionQueue: "".*nodeOverlay: true.*replicas: 1`, sh.contentsOf("out/karpenter-values.yaml"))
	require.Contains(t, sh.fails("setup", "-r", "other"), "give --region and --account")
	require.Regexp(t, `\d+ ok, \d+ unknown, 0 failed\n$`, sh.ok("doctor"))

	r.Inject(sandbox.Fault{Kind: sandbox.AccessDenied, Op: "ListNodegroups"})
	require.Contains(t, sh.run(0, "setup").stderr.String(), "node groups could not be read")
	require.Regexp(t, `(?s)Failed\n  - aws:eks:ListNodegroups\n.*Fix: apply statement Resize`, sh.run(1, "doctor").stdout.String())
	require.NotEmpty(t, asJSON[client.CheckList](sh, 1, "doctor").Items)
	require.Empty(t, env.Cloud.Writes())
}
