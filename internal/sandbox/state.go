package sandbox

import (
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rackd/rackd/internal/sandbox/kubesim"
)

// saveDelay gathers a burst of changes into one save.
const saveDelay = 20 * time.Millisecond

// savedState leaves out the faults, the timing and the log, which belong to one run.
type savedState struct {
	Front    frontIdentity
	Roles    map[string]string
	Regions  map[string]*regionState
	Clusters []savedCluster
}

type savedCluster struct{ EKS, Kube json.RawMessage }

type saver struct {
	pending atomic.Bool
	mu      sync.Mutex
	ended   bool
}

// changed arranges a save. It takes no lock.
func (s *Sandbox) changed() {
	if s.options.StateFile == "" || s.saver.pending.Swap(true) {
		return
	}
	time.AfterFunc(saveDelay, func() {
		s.saver.pending.Store(false)
		s.saveNow()
	})
}

// saveNow must be called with no lock held.
func (s *Sandbox) saveNow() {
	if err := s.save(false); err != nil {
		slog.Error("the sandbox could not save its state", "error", err)
	}
}

func (s *Sandbox) save(last bool) error {
	s.saver.mu.Lock()
	defer s.saver.mu.Unlock()
	if s.options.StateFile == "" || s.saver.ended {
		return nil
	}
	s.saver.ended = last
	state := savedState{Front: s.front.frontIdentity}
	for _, c := range s.Clusters() {
		if c.real {
			continue
		}
		saved, err := c.snapshot()
		if err != nil {
			return err
		}
		state.Clusters = append(state.Clusters, saved)
	}
	s.mu.Lock()
	state.Roles, state.Regions = s.roles, s.regions
	encoded, err := json.Marshal(state)
	s.mu.Unlock()
	if err != nil {
		return err
	}
	return replaceFile(s.options.StateFile, encoded)
}

func (c *Cluster) snapshot() (savedCluster, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	eks, eksErr := json.Marshal(c.state)
	kube, kubeErr := c.Kube.MarshalJSON()
	return savedCluster{eks, kube}, errors.Join(eksErr, kubeErr)
}

// replaceFile leaves either the old contents or the new, whenever the process dies.
func replaceFile(path string, contents []byte) error {
	draft := path + ".new"
	if err := os.WriteFile(draft, contents, 0o600); err != nil {
		return err
	}
	return os.Rename(draft, path)
}

func (s *Sandbox) load() error {
	encoded, err := os.ReadFile(s.options.StateFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	state := savedState{Roles: s.roles, Regions: s.regions}
	if err := json.Unmarshal(encoded, &state); err != nil {
		return err
	}
	s.front.frontIdentity = state.Front
	for _, saved := range state.Clusters {
		var eks clusterState
		if err := json.Unmarshal(saved.EKS, &eks); err != nil {
			return err
		}
		c, err := s.newCluster(eks, kubesim.Options{})
		if err != nil {
			return err
		}
		if err := c.Kube.Restore(saved.Kube); err != nil {
			return err
		}
		c.identifySavedInstances()
		s.clusters[c.key] = c
	}
	return nil
}

// identifySavedInstances completes a state that was saved before instances had ids.
func (c *Cluster) identifySavedInstances() {
	for _, g := range c.state.Groups {
		if len(g.Instances) == 0 || g.Instances[0].ID != "" {
			continue
		}
		for i := range g.Instances {
			c.identifyInstance(g, &g.Instances[i])
		}
		c.relabel(g)
	}
}
