// Package realcluster gives a test a sandbox cluster whose controllers are the real programs:
// Kubernetes' API server, controller manager and scheduler, and Karpenter's own controller, with
// the sandbox as its AWS. Only the kubelets are stand-ins.
//
// rackd has only the RBAC of docs/permissions.md there. A 403 for rackd fails the test, and so
// does a broken disruption budget.
package realcluster

import (
	"context"
	"errors"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/rackd/rackd/internal/sandbox"
	"github.com/rackd/rackd/internal/sandbox/kubetest"
)

const syncEvery = 100 * time.Millisecond

// Cluster is a sandbox cluster with real controllers. Its Kube reads and writes the real API
// server, and returns without waiting for them.
type Cluster struct {
	*sandbox.Cluster
	// Client is an administrator's.
	Client kubernetes.Interface

	*watcher
}

// backend is the cluster as the sandbox uses it.
type backend struct {
	*proxy
	*groupNodes
}

// Start adds a cluster to the sandbox, and runs its controllers until the test ends. It returns
// before they have started any pod.
func Start(t testing.TB, cloud *sandbox.Sandbox, spec sandbox.Spec) *Cluster {
	t.Helper()
	kubetest.SkipIfShort(t)
	require.NoError(t, kubetest.Need("kube-controller-manager", "kube-scheduler"))
	server := kubetest.Start(t)
	config := rest.CopyConfig(server.Admin)
	config.Timeout = 0 // it would cut the watches
	client, err := kubernetes.NewForConfig(config)
	require.NoError(t, err)
	require.NoError(t, applyDocumentedRBAC(t.Context(), client))
	proxy, err := newProxy(server.Member)
	require.NoError(t, err)

	spec.Real, spec.Backend = server.Admin, backend{proxy, newGroupNodes(client)}
	cluster, err := cloud.AddCluster(spec)
	require.NoError(t, err)
	if spec.Karpenter || spec.KarpenterInstalled {
		require.NoError(t, shapeLikeTheChart(cluster.Kube))
	}
	// These start once the CRDs exist, since the garbage collector is slow to notice new kinds.
	processes := startControllers(t, server)

	ctx, cancel := context.WithCancel(context.Background())
	caches := informers.NewSharedInformerFactory(client, 0)
	watcher, err := newWatcher(ctx, client, caches)
	kubelets := newKubelets(client, caches, cluster)
	karpenter := &karpenter{server: server, env: cloud.Env(), region: cluster.Access().Region, pods: caches.Core().V1().Pods().Lister()}
	var loops sync.WaitGroup
	t.Cleanup(func() {
		cancel()
		loops.Wait()
		caches.Shutdown()
		for _, problem := range append(proxy.denials(), watcher.brokenBudgets()...) {
			t.Error(problem)
		}
		for _, process := range processes {
			if err := process.Exited(); err != nil {
				t.Error(err)
			}
		}
		if t.Failed() && karpenter.process != nil {
			t.Logf("the end of Karpenter's log:\n%s", karpenter.process.Tail(8<<10))
		}
	})
	require.NoError(t, err)
	caches.Start(ctx.Done())
	caches.WaitForCacheSync(t.Context().Done())
	loops.Go(func() { repeat(ctx, t, kubelets.sync) })
	loops.Go(func() { repeat(ctx, t, karpenter.sync) })
	return &Cluster{Cluster: cluster, Client: client, watcher: watcher}
}

func startControllers(t testing.TB, server *kubetest.Private) (processes []*kubetest.Process) {
	t.Helper()
	for program, flags := range map[string][]string{
		"kube-scheduler": nil,
		"kube-controller-manager": {
			"--controllers=deployment,replicaset,statefulset,daemonset,job,disruption,garbagecollector,nodelifecycle,taint-eviction-controller,podgc",
			"--node-monitor-grace-period=24h", // the stand-in kubelets send no heartbeats
		},
	} {
		process, err := server.Spawn(program, nil, append(flags, "--kubeconfig="+server.Kubeconfig, "--leader-elect=false", "--secure-port=0")...)
		require.NoError(t, err)
		processes = append(processes, process)
	}
	return processes
}

// repeat runs a loop's step until the context ends. An error fails the test, and ends the loop.
func repeat(ctx context.Context, t testing.TB, step func(context.Context) error) {
	for tick := time.Tick(syncEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		if err := step(ctx); err != nil && ctx.Err() == nil {
			t.Error(err)
			return
		}
	}
}

// goOutput runs the go command in the test's module.
func goOutput(args ...string) (string, error) {
	output, err := exec.Command("go", args...).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = errors.New("go " + strings.Join(args, " ") + ": " + string(exit.Stderr))
	}
	return strings.TrimSpace(string(output)), err
}
