package kubesim

import (
	"encoding/json"
	"errors"
	"fmt"
)

var errRealState = errors.New("a real API server keeps its own state")

// savedState holds the objects by resource. A resource that is absent has no CRD.
type savedState[Item any] struct {
	Version int64             `json:"version"`
	Objects map[string][]Item `json:"objects"`
}

// MarshalJSON saves the objects of an in-memory cluster, and none of its options or judges.
func (c *Cluster) MarshalJSON() ([]byte, error) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	m, ok := c.api.(*memory)
	if !ok {
		return nil, errRealState
	}
	state := savedState[object]{Version: m.version, Objects: map[string][]object{}}
	for r := range m.objects {
		list, err := m.list(r)
		if err != nil {
			return nil, err
		}
		state.Objects[r.plural] = list
	}
	return json.Marshal(state)
}

// Restore replaces the objects with those that MarshalJSON saved. Delays start again. If the
// data cannot be read, the cluster stays as it was.
func (c *Cluster) Restore(data []byte) error {
	var state savedState[json.RawMessage]
	if err := json.Unmarshal(data, &state); err != nil {
		return fmt.Errorf("reading the saved Kubernetes state: %w", err)
	}
	restored := newMemory()
	restored.version = state.Version
	for _, r := range resources {
		items, served := state.Objects[r.plural]
		if served {
			restored.objects[r] = map[string]object{}
		}
		for _, item := range items {
			o, err := r.decode(item)
			if err != nil {
				return fmt.Errorf("reading a saved %s: %w", r.kind, err)
			}
			restored.objects[r][key(o)] = o
		}
	}
	return c.change(func(p *pass) {
		if m, ok := p.api.(*memory); ok {
			*m = *restored
		} else {
			p.fail(errRealState)
		}
	})
}
