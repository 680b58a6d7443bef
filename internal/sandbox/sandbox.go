// Package sandbox is a stand-in for AWS and for EKS clusters. It speaks their wire protocols on
// loopback, so the real SDK and client-go run against it, and serves only what rackd and Karpenter call.
//
// Whatever a cluster has in flight is stored with the time at which it is due, and
// one timer for each cluster fires at the earliest; the same data therefore survives a restart.
// Locks are taken in the order Cluster.mu, then Sandbox.mu or a lock of the faults or the log.
package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
)

// These are the sandbox's defaults.
const (
	// DefaultAccount is the account of any access key that the sandbox's STS did not issue.
	DefaultAccount = "123456789012"
	DefaultRegion  = "us-east-2"
)

const (
	accessKey    = "sandbox"
	secretKey    = "sandbox"
	anyLoopback  = "127.0.0.1:0"
	maxBodyBytes = 4 << 20
)

// Options set up a Sandbox. The zero value listens on a free port and does everything at once.
type Options struct {
	// Listen is the address for AWS calls and the control API. It must be on loopback.
	Listen string
	// StateFile, if set, is read at the start and rewritten soon after each change.
	StateFile string
	Timing    Timing
	// PageSize, if set, caps the items on one page of an AWS list.
	PageSize int
	// Seed decides which calls a Fault with a Probability hits.
	Seed uint64
}

// Timing says how long things take. A change affects only what starts afterwards.
type Timing struct {
	Update time.Duration // for EKS to finish an update, a creation or a deletion
	Join   time.Duration // from an instance's launch to its node being Ready
	// Controllers is the delay of Kubernetes' simulated controllers, in clusters added afterwards.
	Controllers time.Duration
	// Lag is how long EKS takes to show an Auto Scaling group's new desired size, and how long
	// after the end of an update the Auto Scaling group shows its new minimum.
	Lag time.Duration
	// Hook is how long a terminated instance stays in Terminating:Wait, with its node.
	Hook time.Duration
	// JoinTimeout is how long a new group or a roll waits under NeverJoin before it fails. 0 means 15 minutes.
	JoinTimeout time.Duration
	// DrainTimeout is how long a roll tries to evict a node's pods. 0 means 15 minutes.
	DrainTimeout time.Duration
	// TokenLife is how long a Kubernetes bearer token is good for. 0 means 15 minutes.
	TokenLife time.Duration
	// LateSizes keeps a group's new settings from showing until its update ends.
	LateSizes bool
}

// DevTiming is slow enough for a person to watch.
var DevTiming = Timing{
	Update: 2 * time.Second, Join: 4 * time.Second, Controllers: 500 * time.Millisecond,
	Lag: time.Second, Hook: 2 * time.Second, DrainTimeout: 30 * time.Second,
}

// Sandbox is a running stand-in cloud. Its methods may be called from any goroutine, hooks included.
type Sandbox struct {
	options Options
	url     string
	front   front
	servers []*http.Server
	faults  faults
	log     callLog
	timing  atomic.Pointer[Timing]
	saver   saver
	closing chan struct{}
	close   func() error

	mu       sync.Mutex
	clusters map[clusterKey]*Cluster
	regions  map[string]*regionState // by place.String
	roles    map[string]string       // external id by role ARN
}

// place is an account's part of a region.
type place struct{ Account, Region string }

func (p place) String() string { return p.Account + "/" + p.Region }

func (p place) arn(service, resource string) string {
	return fmt.Sprintf("arn:aws:%s:%s:%s:%s", service, p.Region, p.Account, resource)
}

type clusterKey struct {
	place
	name string
}

// regionState is what a place holds outside EKS, by name.
type regionState struct {
	Templates  map[string]*template
	Queues     map[string]*queue
	Rules      map[string]*rule
	GroupQuota int

	// Only Karpenter's own controller makes these, and a cluster that runs it is not saved.
	instances []*fleetInstance
	profiles  map[string]*profile
}

// Start serves until Close.
func Start(options Options) (*Sandbox, error) {
	listener, err := listenOnLoopback(cmp.Or(options.Listen, anyLoopback))
	if err != nil {
		return nil, err
	}
	s := &Sandbox{
		options: options, url: "http://" + listener.Addr().String(), closing: make(chan struct{}),
		clusters: map[clusterKey]*Cluster{}, regions: map[string]*regionState{}, roles: map[string]string{},
	}
	s.close = sync.OnceValue(s.shutDown)
	s.faults.seed(options.Seed)
	s.SetTiming(options.Timing)
	if err := s.load(); err != nil {
		return nil, errors.Join(fmt.Errorf("read the sandbox's state from %s: %w", options.StateFile, err), listener.Close())
	}
	kubeListener, err := s.front.listen()
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}

	mux := http.NewServeMux()
	s.routeEKS(mux)
	mux.HandleFunc("POST /{$}", s.serveRPC)
	mux.Handle("/_sandbox/", s.controlAPI())
	s.serve(listener, mux)
	s.serve(kubeListener, s.kubeAPI())
	s.wake()
	return s, nil
}

func listenOnLoopback(address string) (net.Listener, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, fmt.Errorf("the sandbox's listen address must look like 127.0.0.1:4566: %w", err)
	}
	if host == "localhost" {
		host = "127.0.0.1"
	}
	if ip, err := netip.ParseAddr(host); err != nil || !ip.IsLoopback() {
		return nil, fmt.Errorf("the sandbox has no authentication and listens only on loopback: use 127.0.0.1:%s, not %q", port, address)
	}
	return net.Listen("tcp", net.JoinHostPort(host, port))
}

func (s *Sandbox) serve(listener net.Listener, handler http.Handler) {
	server := &http.Server{
		Handler: http.MaxBytesHandler(handler, maxBodyBytes), ReadHeaderTimeout: time.Minute,
		ErrorLog: log.New(io.Discard, "", 0), // clients that are killed in mid-handshake are routine
	}
	s.servers = append(s.servers, server)
	go func() { _ = server.Serve(listener) }() // it ends with Close
}

// Close stops the listeners and timers, and saves the state a last time.
func (s *Sandbox) Close() error { return s.close() }

func (s *Sandbox) shutDown() error {
	close(s.closing)
	var errs []error
	for _, server := range s.servers {
		errs = append(errs, server.Close())
	}
	errs = append(errs, s.save(true))
	for _, cluster := range s.Clusters() {
		cluster.stop()
	}
	return errors.Join(errs...)
}

// URL is the endpoint of every AWS service, and the base of the control API.
func (s *Sandbox) URL() string { return s.url }

// AWSConfig points the SDK at the sandbox. It reads nothing from the environment.
func (s *Sandbox) AWSConfig() aws.Config {
	return aws.Config{
		Region: DefaultRegion, BaseEndpoint: &s.url,
		Credentials: credentials.NewStaticCredentialsProvider(accessKey, secretKey, ""),
	}
}

// Env points a child process at the sandbox. Append it to any inherited variables, whose AWS
// settings it overrides.
func (s *Sandbox) Env() []string {
	env := []string{
		"AWS_ACCESS_KEY_ID=" + accessKey, "AWS_SECRET_ACCESS_KEY=" + secretKey, "AWS_SESSION_TOKEN=",
		"AWS_REGION=" + DefaultRegion, "AWS_ENDPOINT_URL=" + s.url, "AWS_EC2_METADATA_DISABLED=true",
		"AWS_PROFILE=", "AWS_DEFAULT_PROFILE=", "AWS_CONFIG_FILE=/dev/null", "AWS_SHARED_CREDENTIALS_FILE=/dev/null",
		"AWS_IGNORE_CONFIGURED_ENDPOINT_URLS=false",
	}
	for _, service := range []string{"EKS", "EC2", "AUTO_SCALING", "IAM", "SSM", "STS", "SQS", "EVENTBRIDGE", "SERVICE_QUOTAS"} {
		env = append(env, "AWS_ENDPOINT_URL_"+service+"="+s.url)
	}
	return env
}

// Timing is the timing in force.
func (s *Sandbox) Timing() Timing { return *s.timing.Load() }

// SetTiming replaces the timing.
func (s *Sandbox) SetTiming(timing Timing) { s.timing.Store(&timing) }

// Clusters lists the clusters by name.
func (s *Sandbox) Clusters() []*Cluster {
	s.mu.Lock()
	defer s.mu.Unlock()
	clusters := make([]*Cluster, 0, len(s.clusters))
	for _, cluster := range s.clusters {
		clusters = append(clusters, cluster)
	}
	slices.SortFunc(clusters, func(a, b *Cluster) int {
		return cmp.Or(cmp.Compare(a.key.name, b.key.name), cmp.Compare(a.key.Account, b.key.Account), cmp.Compare(a.key.Region, b.key.Region))
	})
	return clusters
}

// Cluster is the first cluster of that name in any account and region, or nil.
func (s *Sandbox) Cluster(name string) *Cluster {
	for _, cluster := range s.Clusters() {
		if cluster.key.name == name {
			return cluster
		}
	}
	return nil
}

func (s *Sandbox) clusterAt(key clusterKey) *Cluster {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.clusters[key]
}

// region needs s.mu.
func (s *Sandbox) region(at place) *regionState {
	if s.regions[at.String()] == nil {
		s.regions[at.String()] = &regionState{Templates: map[string]*template{}, Queues: map[string]*queue{}, Rules: map[string]*rule{}}
	}
	return s.regions[at.String()]
}

// wake lets every cluster do what has become possible.
func (s *Sandbox) wake() {
	for _, cluster := range s.Clusters() {
		cluster.tick()
	}
}
