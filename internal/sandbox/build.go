package sandbox

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/karpenter"
	"github.com/rackd/rackd/internal/karpenter/convoxmade"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/sandbox/kubesim"
)

const (
	// subnetPrefix and a zone make the id of that zone's subnet.
	subnetPrefix = "subnet-"
	// groupHex ends the name of every group that the builder makes, so that examples can quote it.
	groupHex      = "a1b2c3d4e5f60718"
	systemNodeKey = "convox.io/system-node"
)

// AddCluster builds a cluster, with its nodes Ready. Nothing of this is in the write log.
func (s *Sandbox) AddCluster(spec Spec) (*Cluster, error) {
	spec = spec.withDefaults()
	if err := spec.check(); err != nil {
		return nil, err
	}
	state := clusterState{
		Access:  rack.Access{Region: spec.Region, Cluster: spec.Name, ExternalID: spec.ExternalID},
		Account: cmp.Or(spec.Account, DefaultAccount), Delay: s.Timing().Controllers, AuthMode: rack.AuthConfigMap,
		Groups: map[string]*group{}, Updates: map[string]*update{}, Requests: map[string]request{},
	}
	if spec.Account != "" || spec.ExternalID != "" {
		state.Access.RoleARN = "arn:aws:iam::" + state.Account + ":role/rackd-" + spec.Name
	}
	if spec.AuthMode || convoxParams(spec.Values).on("eks_access_entries") {
		state.AuthMode = rack.AuthAPIAndConfigMap
	}
	c, err := s.newCluster(state, kubesim.Options{Real: spec.Real, NoControllers: spec.Backend != nil})
	if err != nil {
		return nil, err
	}
	if spec.Backend != nil {
		c.backend = spec.Backend
	}
	if err = c.build(spec); err == nil {
		err = s.register(c)
	}
	if err != nil {
		c.stop()
		return nil, fmt.Errorf("add cluster %s: %w", spec.Name, err)
	}
	return c, nil
}

func (s *Sandbox) newCluster(state clusterState, options kubesim.Options) (*Cluster, error) {
	options.Name, options.Delay = state.Access.Cluster, state.Delay
	kube, err := kubesim.New(options)
	if err != nil {
		return nil, err
	}
	key := clusterKey{place{state.Account, state.Access.Region}, state.Access.Cluster}
	return &Cluster{Kube: kube, backend: kube, sandbox: s, key: key, real: options.Real != nil, state: state}, nil
}

// register makes a built cluster, its role and its launch templates visible.
func (s *Sandbox) register(c *Cluster) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.clusters[c.key] != nil {
		return fmt.Errorf("it already exists in %s", c.key.place)
	}
	for _, g := range c.state.Groups {
		if g.Template != nil {
			s.region(c.key.place).addTemplate(g.Template.Name, g.builtFrom)
		}
	}
	if access := c.state.Access; access.RoleARN != "" {
		s.roles[access.RoleARN] = access.ExternalID
	}
	s.clusters[c.key] = c
	s.changed()
	return nil
}

func (c *Cluster) build(spec Spec) error {
	groups, err := c.groupsOf(spec)
	if err != nil {
		return err
	}
	for _, g := range groups {
		refused := cmp.Or(checkSettings(g.NodeGroup), checkInstanceTypes(g.NodeGroup))
		if g.Template != nil {
			refused = cmp.Or(refused, checkTemplate(g.builtFrom))
		}
		if refused != nil {
			return fmt.Errorf("node group %s: %s", g.Name, refused.message)
		}
		if c.state.Groups[g.Name] != nil {
			return fmt.Errorf("two node groups would be named %s", g.Name)
		}
		c.state.Groups[g.Name] = g
		for i := range g.Sizes.Desired {
			c.addInstance(g, g.Created)
			g.Instances[i].Joined = true
			if err := c.backend.PutNode(c.node(g, g.Instances[i])); err != nil {
				return err
			}
		}
	}
	if spec.Convox != "" {
		return c.installConvox(spec)
	}
	if spec.KarpenterInstalled {
		if err := c.installKarpenter(spec); err != nil {
			return err
		}
	}
	if spec.Autoscaler {
		if err := c.Kube.InstallAutoscaler(); err != nil {
			return err
		}
	}
	if spec.Workloads {
		err = c.installWorkloads()
	}
	if spec.Plain {
		err = errors.Join(err, c.Kube.InstallSystemWorkloads(), c.Kube.UnpinDNS())
	}
	return err
}

func (c *Cluster) installKarpenter(spec Spec) (err error) {
	var objects []rack.Object
	switch {
	case !spec.Karpenter:
	case spec.Convox != "":
		objects, err = convoxmade.Objects(convoxmade.Rack{Cluster: spec.Name, Version: spec.Version, Params: spec.renderValues()})
	default:
		objects, err = karpenter.Render(spec.Name, rack.Settings{Version: spec.Version, Values: spec.renderValues()})
	}
	if err != nil {
		return err
	}
	return c.Kube.InstallKarpenter(objects)
}

// installConvox adds what Convox runs in Kubernetes. With Workloads, an app has a service for each additional node group.
func (c *Cluster) installConvox(spec Spec) error {
	var errs []error
	if spec.AuthMode || spec.KarpenterInstalled {
		errs = append(errs, c.installKarpenter(spec))
		if !spec.KarpenterInstalled { // karpenter_auth_mode alone installs only the CRDs
			errs = append(errs, c.Kube.RemoveController())
		}
	}
	var additional []rack.NodeGroup
	services := []kubesim.Service{{App: "shop", Name: "web", Replicas: 3}, {App: "shop", Name: "worker", Replicas: 1}}
	for _, g := range c.sortedGroups() {
		if label := g.Labels[groupLabelKey]; label != "" && g.Labels[buildLabelKey] == "" {
			additional = append(additional, c.view(g))
			services = append(services, kubesim.Service{App: "jobs", Name: label, Replicas: min(1, g.Sizes.Min), NodeLabels: map[string]string{groupLabelKey: label}})
		}
	}
	errs = append(errs, c.Kube.InstallSystemWorkloads(), c.Kube.InstallAutoscaler(additional...), c.Kube.InstallConvox(kubesim.Convox{
		Version: spec.Convox, HighAvailability: spec.Zones > 1, AuthMode: spec.AuthMode, Karpenter: spec.Karpenter,
	}))
	if spec.Workloads {
		for _, service := range services {
			errs = append(errs, c.Kube.PutService(service))
		}
	}
	return errors.Join(errs...)
}

func (c *Cluster) installWorkloads() error {
	const namespace = "shop"
	return errors.Join(
		c.Kube.InstallSystemWorkloads(),
		c.Kube.PutWorkload(kubesim.Workload{Namespace: namespace, Name: "web", Replicas: 3, ZoneSpread: true}),
		c.Kube.PutBudget(kubesim.Budget{Namespace: namespace, Name: "web", MaxUnavailable: "1"}),
		c.Kube.PutWorkload(kubesim.Workload{Namespace: namespace, Name: "worker", Replicas: 2}),
	)
}

func (c *Cluster) groupsOf(spec Spec) (groups []*group, err error) {
	if !spec.Plain {
		groups = c.rackGroups(spec)
	}
	if spec.Convox != "" {
		if groups, err = c.convoxGroups(spec, groups); err != nil {
			return nil, err
		}
	}
	for _, name := range spec.ExtraGroups {
		g := c.groupOfType(Spec{NoTemplates: true, Disk: spec.Disk}, name, spec.Region+zoneLetters[:1], spec.InstanceType)
		g.Sizes = rack.Sizes{Min: 1, Desired: 1, Max: 3}
		groups = append(groups, g)
	}
	return groups, nil
}

// rackGroups are the system groups, and then the build group if there is one.
func (c *Cluster) rackGroups(spec Spec) []*group {
	systemMax, buildMax := 100, 100
	if spec.OldLimits && spec.Karpenter {
		systemMax, buildMax = 10, 1
	}
	var groups []*group
	for i, letter := range zoneLetters[:spec.Zones] {
		zone := spec.Region + string(letter)
		g := c.groupOfType(spec, fmt.Sprintf("%s-%s-%d%s", spec.Name, zone, i, groupHex), zone, spec.InstanceType)
		g.Sizes = rack.Sizes{Min: spec.Min, Desired: spec.Desired, Max: systemMax}
		if spec.Capacity == "spot" || spec.Capacity == "mixed" && i > 0 {
			g.CapacityType = rack.Spot
		}
		if i < spec.OlderRelease {
			g.ReleaseVersion, _ = releases(g.NodeGroup)
		}
		if spec.AuthMode {
			g.Labels = map[string]string{systemNodeKey: "true"}
		}
		if spec.Karpenter {
			g.Taints = []k8s.Taint{{Key: systemNodeKey, Value: "true", Effect: "NoSchedule"}}
		}
		groups = append(groups, g)
	}
	zone := groups[0].Zone
	if spec.Build {
		g := c.groupOfType(spec, fmt.Sprintf("%s-build-%s-0%s", spec.Name, zone, groupHex), zone, spec.BuildType)
		g.Sizes = rack.Sizes{Min: spec.BuildMin, Desired: spec.BuildNodes, Max: buildMax}
		if spec.Karpenter {
			g.Sizes.Min = 0
		}
		g.Labels = map[string]string{buildLabelKey: "true"}
		g.Taints = []k8s.Taint{buildTaint}
		groups = append(groups, g)
	}
	return groups
}

func (c *Cluster) newBuiltGroup(name, zone string) *group {
	return &group{Zone: zone, Created: time.Now(), NodeGroup: rack.NodeGroup{
		Name: name, Status: rack.GroupActive, CapacityType: rack.OnDemand, Role: c.NodeRoleARN(), Subnets: []string{subnetPrefix + zone},
		Tags: map[string]string{"Rack": c.key.name}, MaxUnavailable: 1, KubernetesVersion: kubernetesVersion,
	}}
}

func (c *Cluster) groupOfType(spec Spec, name, zone, instanceType string) *group {
	g := c.newBuiltGroup(name, zone)
	g.AMIType = standardAMIType(instanceType)
	if spec.NoTemplates {
		g.InstanceTypes, g.Disk = []string{instanceType}, spec.Disk
	} else {
		g.useTemplate("terraform-"+name, templateData(c.key.name, instanceType, spec.Disk))
	}
	return g
}

func standardAMIType(instanceType string) string {
	if typeTable()[instanceType].Arch == "arm64" {
		return "AL2023_ARM_64_STANDARD"
	}
	return "AL2023_x86_64_STANDARD"
}

// useTemplate gives a group that is being built a template, which is made when its cluster is registered.
func (g *group) useTemplate(name string, data map[string]string) {
	g.launchFrom(&template{ID: templateID(name), Name: name, Data: data})
	g.builtFrom = data
}

// templateData holds more than rackd reads, so that a copy which loses something shows.
func templateData(cluster, instanceType string, disk int) map[string]string {
	return map[string]string{
		"InstanceType":                            instanceType,
		"BlockDeviceMapping.1.DeviceName":         rootDevice,
		"BlockDeviceMapping.1.Ebs.VolumeSize":     strconv.Itoa(disk),
		"BlockDeviceMapping.1.Ebs.VolumeType":     "gp3",
		"MetadataOptions.HttpEndpoint":            "enabled",
		"MetadataOptions.HttpPutResponseHopLimit": "3",
		"MetadataOptions.HttpTokens":              "optional",
		"TagSpecification.1.ResourceType":         "instance",
		"TagSpecification.1.Tag.1.Key":            "Rack",
		"TagSpecification.1.Tag.1.Value":          cluster,
		"UserData":                                base64.StdEncoding.EncodeToString([]byte("# " + cluster + "\n")),
	}
}
