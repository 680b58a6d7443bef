package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"

	"k8s.io/client-go/rest"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

var (
	clusterNamePattern = regexp.MustCompile(`^[0-9A-Za-z][\w-]{0,99}$`)
	regionPattern      = regexp.MustCompile(`^[a-z]{2}(-[a-z]+)+-\d$`)
	accountPattern     = regexp.MustCompile(`^\d{12}$`)
)

// DefaultVersion is the version of a rack whose Spec names none.
var DefaultVersion = rack.Version{Major: 3, Minor: 25, Patch: 7}

// Spec describes a cluster. Only Name is needed: the rest defaults to node groups that are laid out
// as Convox's are, in three zones with Karpenter off, on a cluster where Convox does not run.
type Spec struct {
	Name   string `json:"name"`
	Region string `json:"region,omitempty"`
	// A cluster with an Account or an ExternalID gets a role, which its Access names.
	Account    string `json:"account,omitempty"`
	ExternalID string `json:"external_id,omitempty"`

	// Convox, a version such as 3.25.7, builds the rack that this release of Convox makes of Values,
	// with its API running. The fields below then only stand in for parameters.
	Convox string `json:"convox,omitempty"`
	// Plain builds an EKS cluster with no system groups. It has ExtraGroups, or else one named legacy.
	Plain bool `json:"plain,omitempty"`

	Zones        int    `json:"zones,omitempty"` // 1 to 3, with a system group in each
	InstanceType string `json:"instance_type,omitempty"`
	Disk         int    `json:"disk,omitempty"`
	Capacity     string `json:"capacity,omitempty"` // on_demand, spot or mixed
	Min          int    `json:"min,omitempty"`      // of each system group; 0 means 1
	Desired      int    `json:"desired,omitempty"`  // of each system group; 0 means Min
	NoTemplates  bool   `json:"no_templates,omitempty"`
	// OlderRelease is how many of the system groups, from the first, are a release behind.
	OlderRelease int `json:"older_release,omitempty"`
	// OldLimits gives the maximum sizes that Karpenter racks have before 3.25.7.
	OldLimits bool `json:"old_limits,omitempty"`

	Build      bool   `json:"build,omitempty"`
	BuildType  string `json:"build_type,omitempty"`
	BuildMin   int    `json:"build_min,omitempty"`
	BuildNodes int    `json:"build_nodes,omitempty"` // 0 means BuildMin
	// ExtraGroups names groups of one node that are not the rack's.
	ExtraGroups []string `json:"extra_groups,omitempty"`

	// Karpenter is on: it implies AuthMode and KarpenterInstalled, and taints the system groups.
	Karpenter bool `json:"karpenter,omitempty"`
	// KarpenterInstalled adds the CRDs and the controller, so that Karpenter can be turned on.
	KarpenterInstalled bool `json:"karpenter_installed,omitempty"`
	// AuthMode allows access entries, and labels the system groups.
	AuthMode bool `json:"auth_mode,omitempty"`
	// Values are the parameters from which Karpenter's objects are rendered. With Convox, they are
	// the rack's parameters, those that rackd does not manage included.
	Values rack.Values `json:"values,omitempty"`
	// Version is the rack version for which they are rendered. The default is that of Convox, or else DefaultVersion.
	Version    rack.Version `json:"version,omitzero"`
	Autoscaler bool         `json:"autoscaler,omitempty"`
	// Workloads adds a few system and application workloads.
	Workloads bool `json:"workloads,omitempty"`

	// Real, if set, is a real API server to use in place of the simulated one.
	Real *rest.Config `json:"-"`
	// Backend, if set beside Real, says that real controllers run there. No simulated one does.
	Backend Backend `json:"-"`
}

// Backend is the Kubernetes side of a cluster: it answers rackd's calls, and turns the node
// groups' instances into nodes. PutNode and RemoveNode must not call the Cluster.
type Backend interface {
	http.Handler
	// PutNode adds a node, or brings its group's labels and taints to it.
	PutNode(k8s.Node) error
	RemoveNode(name string) error
}

// DevPlainCluster is the cluster that `rackd dev` leaves for its user to register.
const DevPlainCluster = "plain-cluster"

// DevSpecs are the clusters of `rackd dev`.
func DevSpecs() []Spec {
	return []Spec{
		{Name: "my-rack", Karpenter: true, Workloads: true},
		{Name: "solo-rack", Zones: 1, Karpenter: true, Workloads: true},
		{Name: "classic-rack", Capacity: "mixed", OlderRelease: 1, KarpenterInstalled: true, Autoscaler: true, Workloads: true},
		{Name: "convox-rack", Convox: DefaultVersion.String(), Workloads: true, Values: rack.Values{
			"karpenter_auth_mode": "true", "karpenter_enabled": "true", "build_node_enabled": "true",
			"ebs_volume_encryption_enabled": "true", "imds_http_tokens": "required", "tags": "team=platform",
			"additional_node_groups_config": `[{"id":0,"type":"m5.large","max_size":5,"label":"batch","dedicated":true}]`,
		}},
		{Name: DevPlainCluster, Plain: true, AuthMode: true, Workloads: true},
	}
}

// AddDevClusters adds those of DevSpecs that the sandbox does not have from its saved state.
func (s *Sandbox) AddDevClusters() error {
	for _, spec := range DevSpecs() {
		if s.Cluster(spec.Name) != nil {
			continue
		}
		if _, err := s.AddCluster(spec); err != nil {
			return err
		}
	}
	return nil
}

func (spec Spec) withDefaults() Spec {
	if spec.Convox != "" {
		spec = spec.withConvoxDefaults()
	}
	if spec.Plain && len(spec.ExtraGroups) == 0 {
		spec.ExtraGroups = []string{"legacy"}
	}
	spec.Version = cmp.Or(spec.Version, DefaultVersion)
	spec.Region = cmp.Or(spec.Region, DefaultRegion)
	spec.Zones = cmp.Or(spec.Zones, len(zoneLetters))
	spec.InstanceType = cmp.Or(spec.InstanceType, params.NodeType.Of(spec.Values))
	spec.Disk = cmp.Or(spec.Disk, params.NodeDisk.Of(spec.Values))
	spec.Capacity = cmp.Or(spec.Capacity, params.NodeCapacityType.Of(spec.Values))
	spec.Min = cmp.Or(spec.Min, 1)
	spec.Desired = cmp.Or(spec.Desired, spec.Min)
	spec.Build = spec.Build || params.BuildEnabled.Of(spec.Values)
	spec.BuildType = cmp.Or(spec.BuildType, spec.Values[params.BuildType.Name], spec.InstanceType)
	spec.BuildNodes = cmp.Or(spec.BuildNodes, spec.BuildMin)
	spec.AuthMode = spec.AuthMode || spec.Karpenter
	spec.KarpenterInstalled = spec.KarpenterInstalled || spec.Karpenter
	return spec
}

func (spec Spec) check() error {
	_, notVersion := rack.ParseVersion(spec.Convox)
	switch {
	case spec.Convox != "" && notVersion != nil:
		return fmt.Errorf("convox must be a version such as 3.25.7, not %.40q", spec.Convox)
	case spec.Convox != "" && (spec.Plain || spec.NoTemplates):
		return errors.New("convox goes with neither plain nor no_templates")
	case spec.Plain && (spec.Karpenter || spec.Build):
		return errors.New("plain goes with neither karpenter nor build, which need system groups")
	case !clusterNamePattern.MatchString(spec.Name):
		return fmt.Errorf("name must be 1 to 100 letters, digits, hyphens and underscores, not %.110q", spec.Name)
	case !regionPattern.MatchString(spec.Region):
		return fmt.Errorf("region must look like us-east-2, not %.40q", spec.Region)
	case spec.Account != "" && !accountPattern.MatchString(spec.Account):
		return fmt.Errorf("account must be 12 digits, not %.40q", spec.Account)
	case spec.Zones < 1 || spec.Zones > len(zoneLetters):
		return fmt.Errorf("zones must be from 1 to %d, not %d", len(zoneLetters), spec.Zones)
	case spec.Disk < 1:
		return fmt.Errorf("disk must be a positive number of GiB, not %d", spec.Disk)
	case !slices.Contains([]string{"on_demand", "spot", "mixed"}, spec.Capacity):
		return fmt.Errorf("capacity must be on_demand, spot or mixed, not %.40q", spec.Capacity)
	}
	return nil
}

// renderValues are Values with what the other fields say of the nodes.
func (spec Spec) renderValues() rack.Values {
	values := rack.Values{}
	maps.Copy(values, spec.Values)
	values[params.NodeType.Name] = spec.InstanceType
	values[params.NodeDisk.Name] = strconv.Itoa(spec.Disk)
	values[params.BuildEnabled.Name] = strconv.FormatBool(spec.Build)
	values[params.BuildType.Name] = spec.BuildType
	return values
}
