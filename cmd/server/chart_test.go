package main

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"

	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/sandbox/kubetest"
)

const chartValues = `
image: {repository: example.com/rackd, tag: v1.2.3}
database: {name: rackd, key: server-url}
bootstrapToken: {name: rackd}
migration:
  database: {name: rackd, key: owner-url}
  grant: %s
serviceAccount: {roleArn: "arn:aws:iam::111122223333:role/rackd"}
settings: {RACKD_RATE_LIMIT: 1000000, RACKD_DRIFT_INTERVAL: 5m}
signIn:
  url: https://rackd.example.com
  github:
    issuer: http://127.0.0.1:1
    rules:
      - {claims: {repository_id: 123456789}, role: operator}
`

// namespace is where the real Helm installs the chart. No kubelet runs there, so the test starts each pod's program itself.
type namespace struct {
	t          *testing.T
	name, dir  string
	kubeconfig string
	kube       *kubernetes.Clientset
}

func (n namespace) helm(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(n.t.Context(), "helm", append(args, "--kubeconfig", n.kubeconfig, "--namespace", n.name)...)
	cmd.Env = []string{"HOME=" + n.dir}
	return cmd
}

// release installs or upgrades, and runs the migration that Helm waits for.
func (n namespace) release(args ...string) {
	t, jobs := n.t, n.kube.BatchV1().Jobs(n.name)
	var output racktest.Output
	cmd := n.helm(append([]string{"upgrade", "--install", "rackd", "../../charts/rackd"}, args...)...)
	cmd.Stdout, cmd.Stderr = &output, &output
	require.NoError(t, cmd.Start())
	var job *batchv1.Job
	racktest.Until(t, "the migration's job", func() bool {
		require.NotContains(t, output.String(), "Error")
		var err error
		job, err = jobs.Get(t.Context(), "rackd-migrate", metav1.GetOptions{})
		return err == nil
	})
	require.Contains(t, succeeds(t, n.environment(job.Spec.Template.Spec), job.Spec.Template.Spec.Containers[0].Args...), "may serve from it")
	job.Status = batchv1.JobStatus{Succeeded: 1, StartTime: new(metav1.Now()), CompletionTime: new(metav1.Now()), Conditions: []batchv1.JobCondition{
		{Type: batchv1.JobSuccessCriteriaMet, Status: corev1.ConditionTrue}, {Type: batchv1.JobComplete, Status: corev1.ConditionTrue},
	}}
	_, err := jobs.UpdateStatus(t.Context(), job, metav1.UpdateOptions{})
	require.NoError(t, err)
	require.NoError(t, cmd.Wait(), "%s", &output)
	require.NotContains(t, output.String(), "PodSecurity")
	n.admits(job.Spec.Template.Spec)
}

// admits requires that the namespace, which enforces the restricted profile, would take the pod.
func (n namespace) admits(pod corev1.PodSpec) {
	_, err := n.kube.CoreV1().Pods(n.name).Create(n.t.Context(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "trial"}, Spec: pod},
		metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	require.NoError(n.t, err)
}

func (n namespace) secret(name string) map[string][]byte {
	secret, err := n.kube.CoreV1().Secrets(n.name).Get(n.t.Context(), name, metav1.GetOptions{})
	require.NoError(n.t, err)
	return secret.Data
}

// environment is the container's variables, with its volumes under a directory and its listeners on loopback.
func (n namespace) environment(pod corev1.PodSpec) (variables []string) {
	t, root, container := n.t, n.t.TempDir(), pod.Containers[0]
	volumes := map[string]map[string][]byte{}
	for _, volume := range pod.Volumes {
		if volume.Secret != nil {
			volumes[volume.Name] = n.secret(volume.Secret.SecretName)
			continue
		}
		files, err := n.kube.CoreV1().ConfigMaps(n.name).Get(t.Context(), volume.ConfigMap.Name, metav1.GetOptions{})
		require.NoError(t, err)
		volumes[volume.Name] = map[string][]byte{}
		for name, text := range files.Data {
			volumes[volume.Name][name] = []byte(text)
		}
	}
	for _, mount := range container.VolumeMounts {
		require.NoError(t, os.MkdirAll(root+mount.MountPath, 0o700))
		for name, data := range volumes[mount.Name] {
			require.NoError(t, os.WriteFile(filepath.Join(root, mount.MountPath, name), data, 0o600))
		}
	}
	listeners := map[string]int{"RACKD_LISTEN": 0, "RACKD_METRICS_LISTEN": 1}
	for _, variable := range container.Env {
		value := variable.Value
		if from := variable.ValueFrom; from != nil {
			value = string(n.secret(from.SecretKeyRef.Name)[from.SecretKeyRef.Key])
		} else if port, listens := listeners[variable.Name]; listens {
			require.Equal(t, fmt.Sprint(":", container.Ports[port].ContainerPort), value)
			value = "127.0.0.1:0"
		} else if strings.HasSuffix(variable.Name, "_FILE") {
			value = root + value
		}
		variables = append(variables, variable.Name+"="+value)
	}
	return variables
}

// serve starts a replica, and requires that it passes its probes and takes the bootstrap token.
func (n namespace) serve(aws []string, browser *http.Client) corev1.PodTemplateSpec {
	t := n.t
	deployment, err := n.kube.AppsV1().Deployments(n.name).Get(t.Context(), "rackd", metav1.GetOptions{})
	require.NoError(t, err)
	require.EqualValues(t, 2, *deployment.Spec.Replicas)
	pod := deployment.Spec.Template.Spec
	n.admits(pod)
	container := pod.Containers[0]
	p := rackd(t, append(n.environment(pod), aws...), container.Args...)
	address := p.Find(p.Stderr, `"msg":"started","url":"https?://([^"]+)"`)[0]
	answers := func(get corev1.HTTPGetAction) bool {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, strings.ToLower(string(get.Scheme))+"://"+address+get.Path, nil)
		require.NoError(t, err)
		for _, header := range get.HTTPHeaders {
			req.Header.Set(header.Name, header.Value)
		}
		resp, err := browser.Do(req)
		require.NoError(t, err)
		defer resp.Body.Close()
		return resp.StatusCode == http.StatusOK
	}
	for _, probe := range []*corev1.Probe{container.StartupProbe, container.LivenessProbe, container.ReadinessProbe} {
		require.Equal(t, container.Ports[0].Name, probe.HTTPGet.Port.String())
		racktest.Until(t, probe.HTTPGet.Path, func() bool { return answers(*probe.HTTPGet) })
	}
	require.True(t, answers(corev1.HTTPGetAction{
		Scheme: container.ReadinessProbe.HTTPGet.Scheme, Path: "/v1/racks", HTTPHeaders: []corev1.HTTPHeader{{Name: "Authorization", Value: "Bearer " + racktest.AdminToken}},
	}))
	return deployment.Spec.Template
}

func TestTheChartInstallsAndItsPodsServe(t *testing.T) {
	t.Parallel()
	server := kubetest.Start(t)
	require.NoError(t, kubetest.Need("helm"))
	env := racktest.New(t, racktest.WithEmptyDatabase(), racktest.WithoutServer())
	admin := connect(t, env.DatabaseURL)
	owner, ownerURL := addRole(t, admin, env.DatabaseURL)
	role, roleURL := addRole(t, admin, env.DatabaseURL)
	execute(t, admin, "REVOKE CREATE ON SCHEMA public FROM PUBLIC; GRANT CREATE ON SCHEMA public TO "+owner)

	n := namespace{t: t, name: "platform", dir: t.TempDir(), kubeconfig: server.Kubeconfig, kube: kubernetes.NewForConfigOrDie(server.Admin)}
	core := n.kube.CoreV1()
	_, err := core.Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: n.name, Labels: map[string]string{
		"pod-security.kubernetes.io/enforce": "restricted", "pod-security.kubernetes.io/warn": "restricted",
	}}}, metav1.CreateOptions{})
	require.NoError(t, err)
	certified := httptest.NewTLSServer(nil) // for its certificate, and a client that trusts it
	defer certified.Close()
	for name, data := range map[string]map[string]string{
		"rackd": {"server-url": roleURL, "owner-url": ownerURL, "token": racktest.AdminToken}, "rackd-tls": pemOf(t, certified.TLS.Certificates[0]),
	} {
		_, err := core.Secrets(n.name).Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, StringData: data}, metav1.CreateOptions{})
		require.NoError(t, err)
	}
	values := filepath.Join(n.dir, "values.yaml")
	require.NoError(t, os.WriteFile(values, fmt.Appendf(nil, chartValues, role), 0o600))

	for mistake, want := range map[string]string{
		"replica=3": "replica", "database.name=": "database.name must name", "migration.grant=": "give both or neither", "settings.DATABASE_URL=x": "is a secret",
	} {
		output, err := n.helm("install", "rackd", "../../charts/rackd", "-f", values, "--set", mistake).CombinedOutput()
		require.Error(t, err)
		require.Contains(t, string(output), want)
	}

	n.release("-f", values)
	pod := n.serve(env.Cloud.Env(), certified.Client())
	account, err := core.ServiceAccounts(n.name).Get(t.Context(), pod.Spec.ServiceAccountName, metav1.GetOptions{})
	require.NoError(t, err)
	require.Equal(t, "arn:aws:iam::111122223333:role/rackd", account.Annotations["eks.amazonaws.com/role-arn"])
	service, err := core.Services(n.name).Get(t.Context(), "rackd", metav1.GetOptions{})
	require.NoError(t, err)
	budget, err := n.kube.PolicyV1().PodDisruptionBudgets(n.name).Get(t.Context(), "rackd", metav1.GetOptions{})
	require.NoError(t, err)
	for _, selector := range []labels.Set{service.Spec.Selector, budget.Spec.Selector.MatchLabels} {
		require.EqualValues(t, pod.Labels, selector)
	}
	signIn, err := core.ConfigMaps(n.name).Get(t.Context(), "rackd", metav1.GetOptions{})
	require.NoError(t, err)
	require.Contains(t, signIn.Data["sign-in.yaml"], "123456789")

	n.release("-f", values, "--set", "tlsSecret=rackd-tls", "--set", "signIn.session_lifetime=8h")
	upgraded := n.serve(env.Cloud.Env(), certified.Client())
	require.Equal(t, corev1.URISchemeHTTPS, upgraded.Spec.Containers[0].ReadinessProbe.HTTPGet.Scheme)
	require.NotEqual(t, pod.Annotations, upgraded.Annotations, "an edit of the sign-in file restarts the pods")

	output, err := n.helm("uninstall", "rackd").CombinedOutput()
	require.NoError(t, err, "%s", output)
}

func pemOf(t *testing.T, pair tls.Certificate) map[string]string {
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	require.NoError(t, err)
	return map[string]string{
		corev1.TLSCertKey:       string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]})),
		corev1.TLSPrivateKeyKey: string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
	}
}
