// Package kubetest lends tests a real kube-apiserver, with its etcd, on loopback. It has no
// controllers: kubesim adds simulated ones, and realcluster real ones.
package kubetest

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
)

const (
	patience     = 5 * time.Minute
	pollInterval = 100 * time.Millisecond
)

var (
	shared = sync.OnceValues(func() (*server, error) { return start("AlwaysAllow") })
	inUse  sync.Mutex
)

// Server returns an administrator's access to an API server that has no nodes, workloads or CRDs.
//
// A server takes seconds to start, so a test binary has one, which stops with the binary. Server
// waits until the test that has it ends: call it once in a test, and after t.Parallel.
func Server(t testing.TB) *rest.Config {
	t.Helper()
	SkipIfShort(t)
	s, err := shared()
	if err != nil {
		t.Fatal(err)
	}
	inUse.Lock()
	t.Cleanup(inUse.Unlock)
	if err := s.wipe(t.Context()); err != nil {
		t.Fatalf("emptying the API server: %v", err)
	}
	return rest.CopyConfig(s.config)
}

// SkipIfShort leaves a test that needs a real API server out of go test -short.
func SkipIfShort(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("it needs a real API server")
	}
}

// wiped are the folders of etcd that tests fill. Namespaces stay, with nothing in them.
var wiped = []string{
	"minions", "pods", "deployments", "statefulsets", "daemonsets", "poddisruptionbudgets",
	"karpenter.sh", "karpenter.k8s.aws", "apiextensions.k8s.io",
}

// wipe deletes in etcd, where no finalizer or grace period waits for a controller.
func (s *server) wipe(ctx context.Context) error {
	for _, folder := range wiped {
		prefix := "/registry/" + folder
		body, err := json.Marshal(map[string][]byte{"key": []byte(prefix + "/"), "range_end": []byte(prefix + "0")}) // "0" follows "/"
		if err != nil {
			return err
		}
		resp, err := (&http.Client{Timeout: patience}).Post(s.etcdURL+"/v3/kv/deleterange", "application/json", bytes.NewReader(body))
		if err != nil {
			return err
		}
		resp.Body.Close()
		if resp.StatusCode != http.StatusOK {
			return fmt.Errorf("etcd answered %s", resp.Status)
		}
	}
	return wait.PollUntilContextTimeout(ctx, pollInterval, patience, true, func(context.Context) (bool, error) {
		for _, kind := range []string{"karpenter.sh/v1/nodepools", "karpenter.sh/v1/nodeclaims", "karpenter.sh/v1alpha1/nodeoverlays", "karpenter.k8s.aws/v1/ec2nodeclasses"} {
			if s.status("/apis/"+kind) != http.StatusNotFound {
				return false, nil
			}
		}
		return true, nil
	})
}

// status is the HTTP status of a GET, or 0 if there was no answer.
func (s *server) status(path string) int {
	resp, err := s.client.Get(s.config.Host + path)
	if err != nil {
		return 0
	}
	resp.Body.Close()
	return resp.StatusCode
}
