package sandbox

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rackd/rackd/internal/rack"
)

// logLimit bounds the memory of a sandbox that runs for long: past it, the older half is dropped.
const logLimit = 400_000

// Kubernetes is the Service of calls to a cluster's API server.
const Kubernetes = "kubernetes"

// Call is one request to AWS or Kubernetes.
type Call struct {
	// Service is eks, ec2, autoscaling, iam, ssm, sts, sqs, events, servicequotas or Kubernetes.
	Service string `json:"service"`
	// Op is AWS's name, such as UpdateNodegroupConfig, or a Kubernetes verb and resource as RBAC
	// spells them, such as "patch nodes" or "create pods/eviction".
	Op string `json:"op"`
	// Cluster is, outside EKS, Auto Scaling and Kubernetes, the one whose name is part of the Target's.
	Cluster string `json:"cluster,omitempty"`
	// Target names the group, template, queue, rule or role, or the object as [NAMESPACE/]NAME.
	// For Auto Scaling it is the node group.
	Target string `json:"target,omitempty"`
	// Mutates is false for reads and dry runs.
	Mutates bool `json:"-"`
}

// Write is an attempt to change something, whether or not it did.
type Write struct {
	Seq  int       `json:"seq"` // from 1
	Time time.Time `json:"time"`
	Call
	// Effective is false if the call was refused, or replayed an earlier one.
	Effective bool   `json:"effective"`
	Error     string `json:"error,omitempty"`
	ReplyLost bool   `json:"reply_lost,omitempty"`
	Token     string `json:"token,omitempty"`
	Body      string `json:"body,omitempty"` // as sent

	Update  *rack.GroupUpdate  `json:"update,omitempty"`  // of UpdateNodegroupConfig
	Group   *rack.NodeGroup    `json:"group,omitempty"`   // of CreateNodegroup
	Version *rack.GroupVersion `json:"version,omitempty"` // of UpdateNodegroupVersion
	// Instance and Node are those of TerminateInstanceInAutoScalingGroup.
	Instance string `json:"instance,omitempty"`
	Node     string `json:"node,omitempty"`
	// Repeat means that the instance was terminating already.
	Repeat bool `json:"repeat,omitempty"`
	// Before and After are the sizes of the target group, where it has any. The desired size is
	// always the Auto Scaling group's.
	Before *rack.Sizes `json:"before,omitempty"`
	After  *rack.Sizes `json:"after,omitempty"`
	// Running is how many of its instances were not terminating, before a write that can change its sizes.
	Running *int `json:"running,omitempty"`
	// Served is the desired size that DescribeNodegroup last gave any reader of the group.
	Served *int `json:"served,omitempty"`
	// Pods are the evictable pods that DeleteNodegroup found on the group's nodes, or a terminate on its node.
	Pods []string `json:"pods,omitempty"`
}

// Hook watches calls. Its functions run with no lock held, and the call waits for them.
// A call goes on even if Before kills its caller; to stop it too, have Before inject a fault.
type Hook struct {
	Before func(Call) // before any fault or effect
	After  func(Call) // after the effect, before the reply is sent
}

type callLog struct {
	mu     sync.Mutex
	seq    int
	writes []Write
	counts map[string]int
	hooks  []*Hook // replaced, never edited
}

// AddHook runs the hook around every call, until remove is called.
func (s *Sandbox) AddHook(hook Hook) (remove func()) {
	l := &s.log
	l.mu.Lock()
	defer l.mu.Unlock()
	l.hooks = append(slices.Clip(l.hooks), &hook)
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.hooks = slices.DeleteFunc(slices.Clone(l.hooks), func(h *Hook) bool { return h == &hook })
	}
}

// Writes is the write log, oldest first.
func (s *Sandbox) Writes() []Write {
	return s.log.matching(func(Write) bool { return true })
}

// Writes is the cluster's part of the write log: all of it, or only the given operations.
func (c *Cluster) Writes(ops ...string) []Write {
	return c.sandbox.log.matching(func(write Write) bool {
		return write.Cluster == c.key.name && (len(ops) == 0 || slices.Contains(ops, write.Op))
	})
}

// Calls counts every call, failed ones included, under keys such as "eks:DescribeNodegroup" and
// "kubernetes:list nodes".
func (s *Sandbox) Calls() map[string]int {
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	counts := map[string]int{}
	maps.Copy(counts, s.log.counts)
	return counts
}

// ResetLog empties the write log and the call counts.
func (s *Sandbox) ResetLog() {
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	s.log.writes, s.log.counts = nil, nil
}

func (l *callLog) matching(keep func(Write) bool) []Write {
	l.mu.Lock()
	defer l.mu.Unlock()
	writes := []Write{}
	for _, write := range l.writes {
		if keep(write) {
			writes = append(writes, write)
		}
	}
	return writes
}

// begin counts the call and runs the hooks that precede it. finish runs the others.
func (l *callLog) begin(call Call) (finish func()) {
	l.mu.Lock()
	if l.counts == nil {
		l.counts = map[string]int{}
	}
	l.counts[call.Service+":"+call.Op]++
	hooks := l.hooks
	l.mu.Unlock()
	for _, hook := range hooks {
		if hook.Before != nil {
			hook.Before(call)
		}
	}
	return func() {
		for _, hook := range hooks {
			if hook.After != nil {
				hook.After(call)
			}
		}
	}
}

func (l *callLog) add(write Write) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.writes) >= logLimit {
		l.writes = slices.Delete(l.writes, 0, logLimit/2)
	}
	l.seq++
	write.Seq, write.Time = l.seq, time.Now()
	l.writes = append(l.writes, write)
}
