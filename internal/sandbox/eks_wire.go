package sandbox

import (
	"strings"
	"time"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
)

// wireGroup is a node group in CreateNodegroup's request and in every reply.
type wireGroup struct {
	Name          string            `json:"nodegroupName"`
	ARN           string            `json:"nodegroupArn,omitempty"`
	Cluster       string            `json:"clusterName,omitempty"`
	Created       float64           `json:"createdAt,omitempty"`
	Status        rack.GroupStatus  `json:"status,omitempty"`
	Version       string            `json:"version,omitempty"`
	Release       string            `json:"releaseVersion,omitempty"`
	CapacityType  rack.CapacityType `json:"capacityType,omitempty"`
	AMIType       string            `json:"amiType,omitempty"`
	InstanceTypes []string          `json:"instanceTypes,omitempty"`
	Disk          int               `json:"diskSize,omitempty"`
	Role          string            `json:"nodeRole"`
	Subnets       []string          `json:"subnets"`
	Labels        map[string]string `json:"labels,omitempty"`
	Taints        []k8s.Taint       `json:"taints,omitempty"`
	Tags          map[string]string `json:"tags,omitempty"`
	Scaling       wireScaling       `json:"scalingConfig"`
	Pace          wirePace          `json:"updateConfig"`
	Template      *wireTemplate     `json:"launchTemplate,omitempty"`
	RemoteAccess  *wireRemoteAccess `json:"remoteAccess,omitempty"`
	Repair        wireRepair        `json:"nodeRepairConfig,omitzero"`
	WarmPool      *wireWarmPool     `json:"warmPoolConfig,omitempty"`
	Health        struct {
		Issues []rack.Issue `json:"issues"`
	} `json:"health"`
	Resources struct {
		AutoScalingGroups []wireTemplate `json:"autoScalingGroups"` // only their names
	} `json:"resources"`
}

type wireScaling struct {
	Min     *int `json:"minSize"`
	Desired *int `json:"desiredSize"`
	Max     *int `json:"maxSize"`
}

type wirePace struct {
	Nodes    *int   `json:"maxUnavailable,omitempty"`
	Percent  *int   `json:"maxUnavailablePercentage,omitempty"`
	Strategy string `json:"updateStrategy,omitempty"`
}

type wireTemplate struct {
	ID      string `json:"id,omitempty"`
	Name    string `json:"name,omitempty"`
	Version string `json:"version,omitempty"`
}

type wireRemoteAccess struct {
	SSHKey         string   `json:"ec2SshKey,omitempty"`
	SecurityGroups []string `json:"sourceSecurityGroups,omitempty"`
}

type wireRepair struct {
	Enabled             bool           `json:"enabled"`
	MaxUnhealthyCount   int            `json:"maxUnhealthyNodeThresholdCount,omitempty"`
	MaxUnhealthyPercent int            `json:"maxUnhealthyNodeThresholdPercentage,omitempty"`
	MaxParallelCount    int            `json:"maxParallelNodesRepairedCount,omitempty"`
	MaxParallelPercent  int            `json:"maxParallelNodesRepairedPercentage,omitempty"`
	Overrides           []wireOverride `json:"nodeRepairConfigOverrides,omitempty"`
}

type wireOverride struct {
	Condition   string `json:"nodeMonitoringCondition"`
	Reason      string `json:"nodeUnhealthyReason"`
	WaitMinutes int    `json:"minRepairWaitTimeMins"`
	Action      string `json:"repairAction"`
}

type wireWarmPool struct {
	Enabled        bool   `json:"enabled"`
	MinSize        *int   `json:"minSize,omitempty"`
	MaxPrepared    *int   `json:"maxGroupPreparedCapacity,omitempty"`
	State          string `json:"poolState,omitempty"`
	ReuseOnScaleIn bool   `json:"reuseOnScaleIn,omitempty"`
}

func (w wireRepair) config() *rack.RepairConfig {
	if w.MaxUnhealthyCount+w.MaxUnhealthyPercent+w.MaxParallelCount+w.MaxParallelPercent+len(w.Overrides) == 0 {
		return nil
	}
	config := &rack.RepairConfig{
		MaxUnhealthyCount: w.MaxUnhealthyCount, MaxUnhealthyPercent: w.MaxUnhealthyPercent,
		MaxParallelCount: w.MaxParallelCount, MaxParallelPercent: w.MaxParallelPercent,
	}
	for _, override := range w.Overrides {
		config.Overrides = append(config.Overrides, rack.RepairOverride(override))
	}
	return config
}

func repairOf(g rack.NodeGroup) wireRepair {
	w := wireRepair{Enabled: g.NodeRepair}
	if config := g.RepairConfig; config != nil {
		w.MaxUnhealthyCount, w.MaxUnhealthyPercent = config.MaxUnhealthyCount, config.MaxUnhealthyPercent
		w.MaxParallelCount, w.MaxParallelPercent = config.MaxParallelCount, config.MaxParallelPercent
		for _, override := range config.Overrides {
			w.Overrides = append(w.Overrides, wireOverride(override))
		}
	}
	return w
}

// wireChange is the request of UpdateNodegroupConfig.
type wireChange struct {
	Scaling *wireScaling `json:"scalingConfig"`
	Pace    *wirePace    `json:"updateConfig"`
	Labels  *struct {
		Set    map[string]string `json:"addOrUpdateLabels"`
		Remove []string          `json:"removeLabels"`
	} `json:"labels"`
	Taints *struct {
		Set    []k8s.Taint `json:"addOrUpdateTaints"`
		Remove []k8s.Taint `json:"removeTaints"`
	} `json:"taints"`
}

// wireVersion is the request of UpdateNodegroupVersion.
type wireVersion struct {
	Kubernetes string `json:"version"`
	Release    string `json:"releaseVersion"`
	Force      bool   `json:"force"`
}

var (
	effectsToEKS   = map[string]string{"NoSchedule": "NO_SCHEDULE", "NoExecute": "NO_EXECUTE", "PreferNoSchedule": "PREFER_NO_SCHEDULE"}
	effectsFromEKS = map[string]string{"NO_SCHEDULE": "NoSchedule", "NO_EXECUTE": "NoExecute", "PREFER_NO_SCHEDULE": "PreferNoSchedule"}
)

// respelled leaves empty an effect that the table lacks.
func respelled(taints []k8s.Taint, effects map[string]string) []k8s.Taint {
	var result []k8s.Taint
	for _, taint := range taints {
		taint.Effect = effects[taint.Effect]
		result = append(result, taint)
	}
	return result
}

func orZero(n *int) int {
	if n == nil {
		return 0
	}
	return *n
}

func epoch(t time.Time) float64 { return float64(t.UnixMilli()) / 1000 }

func (w wirePace) pace() rack.Pace {
	return rack.Pace{Nodes: orZero(w.Nodes), Percent: orZero(w.Percent)}
}

func (w wireChange) change() rack.GroupUpdate {
	var change rack.GroupUpdate
	if w.Scaling != nil {
		change.Min, change.Desired, change.Max = w.Scaling.Min, w.Scaling.Desired, w.Scaling.Max
	}
	if w.Labels != nil {
		change.SetLabels, change.RemoveLabels = w.Labels.Set, w.Labels.Remove
	}
	if w.Taints != nil {
		change.SetTaints, change.RemoveTaints = respelled(w.Taints.Set, effectsFromEKS), respelled(w.Taints.Remove, effectsFromEKS)
	}
	if w.Pace != nil {
		change.Pace, change.UpdateStrategy = new(w.Pace.pace()), w.Pace.Strategy
	}
	return change
}

func (w wireGroup) group() rack.NodeGroup {
	g := rack.NodeGroup{
		Name: w.Name, CapacityType: w.CapacityType, AMIType: w.AMIType, InstanceTypes: w.InstanceTypes, Disk: w.Disk,
		Sizes: rack.Sizes{Min: orZero(w.Scaling.Min), Desired: orZero(w.Scaling.Desired), Max: orZero(w.Scaling.Max)},
		Role:  w.Role, Subnets: w.Subnets, Labels: w.Labels, Taints: respelled(w.Taints, effectsFromEKS), Tags: w.Tags,
		MaxUnavailable: orZero(w.Pace.Nodes), MaxUnavailablePercent: orZero(w.Pace.Percent), UpdateStrategy: w.Pace.Strategy,
		NodeRepair: w.Repair.Enabled, KubernetesVersion: w.Version, ReleaseVersion: w.Release, RemoteAccess: (*rack.RemoteAccess)(w.RemoteAccess),
		RepairConfig: w.Repair.config(), WarmPool: (*rack.WarmPool)(w.WarmPool),
	}
	if t := w.Template; t != nil {
		g.Template = &rack.Template{ID: t.ID, Name: t.Name, Version: t.Version}
	}
	return g
}

func (c *Cluster) groupReply(stored *group) reply {
	g := c.view(stored)
	w := wireGroup{
		Name: g.Name, ARN: c.key.arn("eks", strings.Join([]string{"nodegroup", c.key.name, g.Name}, "/")), Cluster: c.key.name,
		Created: epoch(stored.Created), Status: g.Status, Version: g.KubernetesVersion, Release: releaseOf(g),
		CapacityType: g.CapacityType, AMIType: g.AMIType, InstanceTypes: g.InstanceTypes, Disk: g.Disk,
		Role: g.Role, Subnets: g.Subnets, Labels: g.Labels, Taints: respelled(g.Taints, effectsToEKS), Tags: g.Tags,
		Scaling:      wireScaling{&g.Sizes.Min, &g.Sizes.Desired, &g.Sizes.Max},
		Pace:         wirePace{Nodes: &g.MaxUnavailable, Strategy: g.UpdateStrategy},
		RemoteAccess: (*wireRemoteAccess)(g.RemoteAccess), Repair: repairOf(g), WarmPool: (*wireWarmPool)(g.WarmPool),
	}
	if g.MaxUnavailablePercent > 0 {
		w.Pace.Nodes, w.Pace.Percent = nil, &g.MaxUnavailablePercent
	}
	if t := g.Template; t != nil {
		w.Template = &wireTemplate{t.ID, t.Name, t.Version}
	}
	w.Health.Issues = append([]rack.Issue{}, g.Issues...)
	w.Resources.AutoScalingGroups = []wireTemplate{{Name: g.AutoScalingGroups[0]}}
	return object{"nodegroup": w}
}

func (u *update) reply() reply {
	kind, problems := "ConfigUpdate", []object{}
	if u.Group == "" {
		kind = "AccessConfigUpdate"
	} else if u.Roll != nil {
		kind = "VersionUpdate"
	}
	for _, problem := range u.Errors {
		problems = append(problems, object{"errorCode": problem.Code, "errorMessage": problem.Message, "resourceIds": u.Resources})
	}
	return object{"update": object{"id": u.ID, "status": u.Status, "type": kind, "createdAt": epoch(u.Created), "errors": problems}}
}
