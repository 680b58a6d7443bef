package terraform_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox/kubetest"
)

var (
	mirror string
	build  = sync.OnceValues(func() ([]byte, error) {
		return exec.Command("../../scripts/build-provider.sh", mirror, "v1.2.3", "-buildvcs=false").CombinedOutput()
	})
)

func TestMain(m *testing.M) {
	var err error
	if mirror, err = os.MkdirTemp("", "rackd-provider-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(mirror)
	m.Run()
}

// project is a directory in which the real OpenTofu runs the built provider. Its only source of providers is the mirror.
type project struct {
	t   *testing.T
	dir string
	env []string
}

func setUp(t *testing.T) (*racktest.Env, *project) {
	t.Helper()
	if testing.Short() {
		t.Skip("it runs OpenTofu")
	}
	t.Parallel()
	require.NoError(t, kubetest.Need("tofu"))
	output, err := build()
	require.NoError(t, err, "%s", output)
	env, dir := racktest.New(t), t.TempDir()
	p := &project{t: t, dir: dir, env: []string{
		"HOME=" + dir, "TF_CLI_CONFIG_FILE=" + filepath.Join(dir, "tofurc"), "CHECKPOINT_DISABLE=1", "TF_INPUT=0", "TF_CLI_ARGS=-no-color",
		"RACKD_URL=" + env.URL(), "RACKD_TOKEN=" + racktest.AdminToken,
	}}
	p.write("tofurc", fmt.Sprintf("provider_installation {\n filesystem_mirror {\n path = %q\n }\n}\n", mirror))
	p.write("providers.tf", "terraform {\n required_providers {\n rackd = { source = \"example.com/rackd/rackd\" }\n }\n}\n")
	p.run(0, "init")
	return env, p
}

func (p *project) write(name, text string) {
	require.NoError(p.t, os.WriteFile(filepath.Join(p.dir, name), []byte(text), 0o600))
}

// configure replaces the resources.
func (p *project) configure(format string, args ...any) {
	p.write("main.tf", fmt.Sprintf(format, args...))
}

// params configures the parameters of my-rack, and nothing else.
func (p *project) params(entries ...string) {
	p.configure("resource \"rackd_params\" \"main\" {\n rack = \"my-rack\"\n params = {\n%s\n }\n}\n", strings.Join(entries, "\n"))
}

// start returns a function that waits for the exit code, and gives the output as one line, since OpenTofu wraps it.
func (p *project) start(args ...string) (process *os.Process, exits func(code int) string) {
	var output racktest.Output
	cmd := exec.CommandContext(p.t.Context(), "tofu", args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = p.dir, p.env, &output, &output
	require.NoError(p.t, cmd.Start())
	return cmd.Process, func(code int) string {
		p.t.Helper()
		_ = cmd.Wait() // the exit code says it all
		require.Equal(p.t, code, cmd.ProcessState.ExitCode(), "tofu %s\n%s", args, &output)
		return strings.Join(strings.Fields(output.String()), " ")
	}
}

func (p *project) run(code int, args ...string) string {
	p.t.Helper()
	_, exits := p.start(args...)
	return exits(code)
}

// plan requires exit code 0 for no changes, 1 for an error, or 2 for changes.
func (p *project) plan(code int, args ...string) string {
	p.t.Helper()
	return p.run(code, append([]string{"plan", "-detailed-exitcode"}, args...)...)
}

// apply also requires that the next plan is empty.
func (p *project) apply() string {
	p.t.Helper()
	output := p.run(0, "apply", "-auto-approve")
	p.plan(0)
	return output
}
