package setup_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/karpenter"
	"github.com/rackd/rackd/internal/nodegroup"
	"github.com/rackd/rackd/internal/sandbox/kubetest"
	"github.com/rackd/rackd/internal/setup"
)

func writeFiles(t *testing.T, dir string, r setup.Rack) map[string]string {
	t.Helper()
	files, _ := filesOf(t, r)
	for name, text := range files {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	return files
}

// cfn-lint has AWS's schemas built in, and calls nothing unless it is told to update them.
func TestTheStackPassesCfnLint(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs cfn-lint")
	}
	t.Parallel()
	require.NoError(t, kubetest.Need("cfn-lint"))
	for partition, region := range regions {
		dir := t.TempDir()
		writeFiles(t, dir, rackIn(partition))
		// I3510 compares each action with its resources.
		lint := exec.CommandContext(t.Context(), "cfn-lint", "--regions", region, "--include-checks", "I", "--template", "karpenter-stack.yaml")
		lint.Dir = dir
		lint.Env = append(os.Environ(), "AWS_EC2_METADATA_DISABLED=true", "AWS_CONFIG_FILE="+os.DevNull, "AWS_SHARED_CREDENTIALS_FILE="+os.DevNull)
		output, err := lint.CombinedOutput()
		require.NoError(t, err, "%s\n%s", region, output)
	}
}

// The kubectl and helm commands run as they are written, but on the module's copy of the charts.
func TestTheCommandsInstallKarpenterOnARealAPIServer(t *testing.T) {
	t.Parallel()
	server := kubetest.Start(t)
	require.NoError(t, kubetest.Need("helm", "kubectl"))
	module, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}} {{.Version}}", "github.com/aws/karpenter-provider-aws").Output()
	require.NoError(t, err)
	moduleDir, found := strings.CutSuffix(string(module), " v"+setup.KarpenterRelease+"\n")
	require.True(t, found, "the commands install %s, but rackd is built with %s", setup.KarpenterRelease, module)

	r, dir := rackIn("aws"), t.TempDir()
	config, err := clientcmd.LoadFromFile(server.Kubeconfig)
	require.NoError(t, err)
	config.Contexts["arn:aws:eks:us-east-2:111122223333:cluster/"+r.Cluster] = config.Contexts[config.CurrentContext]
	kubeconfig := filepath.Join(dir, "kubeconfig")
	require.NoError(t, clientcmd.WriteToFile(*config, kubeconfig))
	// No pod starts here, so nothing can wait for one.
	offline := strings.NewReplacer("oci://public.ecr.aws/karpenter", "'"+moduleDir+"/charts'", " --version "+setup.KarpenterRelease, "", " --wait", "")
	run := func(files map[string]string, program string) (ran int) {
		for _, command := range commandsOf(files) {
			if command = offline.Replace(command); !strings.HasPrefix(command, program) || strings.Contains(command, " edit ") {
				continue
			}
			require.NotContains(t, command, "://")
			shell := exec.CommandContext(t.Context(), "sh", "-c", command)
			shell.Dir, shell.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "KUBECONFIG=" + kubeconfig}
			output, err := shell.CombinedOutput()
			require.NoError(t, err, "%s\n%s", command, output)
			ran++
		}
		return ran
	}

	admin, err := kubernetes.NewForConfig(server.Admin)
	require.NoError(t, err)
	deployments := admin.AppsV1().Deployments(k8s.SystemNamespace)
	require.Eventually(t, func() bool { // the API server makes the namespace soon after it is ready
		_, err := deployments.Create(t.Context(), stockCoreDNS(), metav1.CreateOptions{})
		return err == nil
	}, time.Minute, 100*time.Millisecond)
	files := writeFiles(t, dir, r)
	require.Equal(t, 2, run(files, "kubectl"))
	require.Equal(t, 2, run(files, "helm"))

	read := func(name string) (pod corev1.PodSpec, env map[string]string) {
		deployment, err := deployments.Get(t.Context(), name, metav1.GetOptions{})
		require.NoError(t, err)
		pod, env = deployment.Spec.Template.Spec, map[string]string{}
		require.True(t, slices.ContainsFunc(pod.Tolerations, func(each corev1.Toleration) bool {
			return k8s.Toleration{Key: each.Key, Operator: string(each.Operator), Value: each.Value, Effect: string(each.Effect)}.Tolerates(nodegroup.SystemTaint)
		}), "%s must tolerate the system nodes", name)
		for _, variable := range pod.Containers[0].Env {
			env[variable.Name] = variable.Value
		}
		return pod, env
	}
	read("coredns")
	pod, env := read(k8s.ControllerName)
	require.Equal(t, map[string]string{nodegroup.SystemLabel: "true", corev1.LabelOSStable: "linux"}, pod.NodeSelector)
	require.Equal(t, corev1.DNSDefault, pod.DNSPolicy)
	require.Contains(t, files["karpenter-stack.yaml"], "ServiceAccount: "+pod.ServiceAccountName+"\n")
	require.Subset(t, env, map[string]string{"CLUSTER_NAME": r.Cluster, "AWS_REGION": r.Region})
	require.NotContains(t, env, k8s.EnvInterruptionQueue)
	require.False(t, karpenter.GateOn(env[k8s.EnvFeatureGates]))

	// With the RBAC just applied, rackd can use the CRDs and edit the controller. Values written after that upgrade with no conflict.
	member, err := kubernetes.NewForConfig(server.Member)
	require.NoError(t, err)
	require.NoError(t, member.RESTClient().Get().AbsPath("/apis/karpenter.sh/v1alpha1/nodeoverlays").Do(t.Context()).Error())
	edit := fmt.Sprintf(`{"spec":{"template":{"spec":{"containers":[{"name":"controller","env":[{"name":%q,"value":%q},{"name":%q,"value":%q}]}]}}}}`,
		k8s.EnvFeatureGates, karpenter.WithGate(env[k8s.EnvFeatureGates], true), k8s.EnvInterruptionQueue, r.Cluster)
	_, err = member.AppsV1().Deployments(k8s.SystemNamespace).Patch(t.Context(), k8s.ControllerName,
		types.StrategicMergePatchType, []byte(edit), metav1.PatchOptions{FieldManager: k8s.Manager})
	require.NoError(t, err)
	r.Queue, r.Overlays = true, true
	require.Equal(t, 1, run(writeFiles(t, dir, r), "helm upgrade --install karpenter "))
	_, env = read(k8s.ControllerName)
	require.True(t, karpenter.GateOn(env[k8s.EnvFeatureGates]))
	require.Equal(t, r.Cluster, env[k8s.EnvInterruptionQueue])
}

func stockCoreDNS() *appsv1.Deployment {
	labels := map[string]string{"k8s-app": "kube-dns"}
	return &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "coredns"}, Spec: appsv1.DeploymentSpec{
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{
			Containers:  []corev1.Container{{Name: "coredns", Image: "coredns"}},
			Tolerations: []corev1.Toleration{{Key: "CriticalAddonsOnly", Operator: corev1.TolerationOpExists}},
		}},
	}}
}
