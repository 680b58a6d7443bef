package sandbox

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
)

// FaultKind is a way in which the cloud can go wrong.
type FaultKind string

// Faults of a call, to AWS or to Kubernetes.
const (
	Throttle     FaultKind = "throttle"
	ServerError  FaultKind = "server_error"
	AccessDenied FaultKind = "access_denied"
	// LostReply carries the call out and then drops the connection.
	LostReply FaultKind = "lost_reply"
	// Hang answers nothing until the caller gives up or the fault is cleared.
	Hang FaultKind = "hang"
)

// Faults of node groups.
const (
	// Busy refuses an update or a deletion with 409, and a write to Auto Scaling with ScalingActivityInProgress.
	Busy FaultKind = "busy"
	// UpdateFails accepts an update, which ends Failed with the old settings back.
	UpdateFails FaultKind = "update_fails"
	// VCPUQuota stops launches: an update ends Successful, with the group DEGRADED and short of nodes.
	VCPUQuota FaultKind = "vcpu_quota"
	// VCPUQuotaReverted makes an update that needs a launch end Failed, with the old sizes back.
	VCPUQuotaReverted FaultKind = "vcpu_quota_reverted"
	// NoCapacity is VCPUQuota with EC2's message for a shortage of instances.
	NoCapacity FaultKind = "no_capacity"
	// NeverJoin keeps launched instances from becoming nodes.
	NeverJoin FaultKind = "never_join"
	// CreateFails accepts a new group, which ends CREATE_FAILED.
	CreateFails FaultKind = "create_fails"
	// StaysDegraded shows a group as DEGRADED although nothing is wrong with it any more.
	StaysDegraded FaultKind = "stays_degraded"
	// GroupQuota refuses a new group, however few the cluster has.
	GroupQuota FaultKind = "group_quota"
	// Autoscale raises a group's desired size by one just before an update of it is judged.
	Autoscale FaultKind = "autoscale"
	// SizesLag keeps EKS on the old desired size, and the Auto Scaling group on the old minimum.
	SizesLag FaultKind = "sizes_lag"
	// HookHangs keeps terminated instances in Terminating:Wait, and their nodes in Kubernetes.
	HookHangs FaultKind = "hook_hangs"
)

var faultKinds = []FaultKind{
	Throttle, ServerError, AccessDenied, LostReply, Hang, Busy, UpdateFails, VCPUQuota, VCPUQuotaReverted,
	NoCapacity, NeverJoin, CreateFails, StaysDegraded, GroupQuota, Autoscale, SizesLag, HookHangs, Missing,
}

// Fault makes things go wrong. Each filter that is left empty matches everything.
type Fault struct {
	Kind    FaultKind `json:"kind"`
	Cluster string    `json:"cluster,omitempty"`
	// Group is a node group's name, or any other Target of a Call.
	Group string `json:"group,omitempty"`
	// Zone matches the node groups in that zone.
	Zone string `json:"zone,omitempty"`
	// Service and Op are a Call's. A launch or a join is no call, and matches neither.
	Service string `json:"service,omitempty"`
	Op      string `json:"op,omitempty"`
	// Times is how often the fault strikes before it clears itself. 0 means until it is cleared.
	// The SDK tries each call twice.
	Times int `json:"times,omitempty"`
	// Probability is the chance of striking at each occasion. 0 means always.
	Probability float64 `json:"probability,omitempty"`
}

func (f Fault) check() error {
	switch {
	case !slices.Contains(faultKinds, f.Kind):
		return fmt.Errorf("kind must be one of %v, not %.40q", faultKinds, f.Kind)
	case f.Times < 0:
		return fmt.Errorf("times must be 0 or more, not %d", f.Times)
	case f.Probability < 0 || f.Probability > 1:
		return fmt.Errorf("probability must be from 0 to 1, not %v", f.Probability)
	}
	return nil
}

// matches finds the zone in the group's name, where Convox and rackd put it.
func (f Fault) matches(call Call) bool {
	is := func(filter, value string) bool { return filter == "" || filter == value }
	return is(f.Cluster, call.Cluster) && is(f.Group, call.Target) && is(f.Service, call.Service) && is(f.Op, call.Op) &&
		(f.Zone == "" || strings.Contains(call.Target, "-"+f.Zone+"-"))
}

type activeFault struct {
	ID int `json:"id"`
	Fault
	cleared chan struct{}
}

type faults struct {
	mu     sync.Mutex
	random *rand.Rand
	lastID int
	active []*activeFault
}

// Inject starts a fault, which lasts until it is used up or remove is called.
func (s *Sandbox) Inject(fault Fault) (remove func()) {
	id := s.faults.add(fault).ID
	return func() { s.clearFaults(func(f *activeFault) bool { return f.ID == id }) }
}

// Inject starts a fault in this cluster alone.
func (c *Cluster) Inject(fault Fault) (remove func()) {
	fault.Cluster = c.key.name
	return c.sandbox.Inject(fault)
}

// ClearFaults ends every fault.
func (s *Sandbox) ClearFaults() { s.clearFaults(func(*activeFault) bool { return true }) }

func (s *Sandbox) clearFaults(which func(*activeFault) bool) (found bool) {
	s.faults.mu.Lock()
	s.faults.active = slices.DeleteFunc(s.faults.active, func(fault *activeFault) bool {
		if !which(fault) {
			return false
		}
		close(fault.cleared)
		found = true
		return true
	})
	s.faults.mu.Unlock()
	s.wake()
	return found
}

func (f *faults) seed(seed uint64) { f.random = rand.New(rand.NewPCG(seed, 0)) }

func (f *faults) add(fault Fault) activeFault {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.lastID++
	active := activeFault{ID: f.lastID, Fault: fault, cleared: make(chan struct{})}
	f.active = append(f.active, new(active))
	return active
}

func (f *faults) list() []activeFault {
	f.mu.Lock()
	defer f.mu.Unlock()
	list := []activeFault{}
	for _, fault := range f.active {
		list = append(list, *fault)
	}
	return list
}

// strike returns the oldest fault of those kinds that hits the call, or nil.
func (f *faults) strike(call Call, kinds ...FaultKind) *activeFault {
	f.mu.Lock()
	defer f.mu.Unlock()
	for i, fault := range f.active {
		if !slices.Contains(kinds, fault.Kind) || !fault.matches(call) {
			continue
		}
		if fault.Probability > 0 && f.random.Float64() >= fault.Probability {
			continue
		}
		if fault.Times == 1 {
			f.active = slices.Delete(f.active, i, i+1)
		} else if fault.Times > 1 {
			fault.Times--
		}
		return fault
	}
	return nil
}
