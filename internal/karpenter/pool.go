package karpenter

import (
	"cmp"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

// The pools that have parameters of their own.
const (
	WorkloadPool = "workload"
	BuildPool    = "build"
)

const (
	labelFamily = "karpenter.k8s.aws/instance-family"
	labelSize   = "karpenter.k8s.aws/instance-size"
)

// pool is what the flat parameters, or one entry of the additional pools, say about a NodePool
// and its EC2NodeClass. The specs match Convox's, so that adopting a rack rolls no node.
type pool struct {
	name                                 string
	capacityTypes, arch, families, sizes []string
	cpu, memoryGiB, weight               int
	policy, consolidateAfter             string
	expiry, budget                       string
	labels                               map[string]string
	taints                               []k8s.Taint
	disk                                 disk
	ami                                  string
	overrides                            config

	emptyBudget string // if set, budget is for the other reasons only
	window      window
	launch
}

// poolsOf lists the pools that the settings call for.
func poolsOf(s rack.Settings) ([]pool, error) {
	c, err := readConfig(s.Values)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", params.KarpenterConfig.Name, err)
	}
	extra, err := extraPools(s, c)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", params.ExtraPools.Name, err)
	}
	pools := []pool{workloadPool(s.Values, c)}
	if params.BuildEnabled.Of(s.Values) {
		pools = append(pools, buildPool(s, c))
	}
	return append(pools, extra...), nil
}

func workloadPool(v rack.Values, c config) pool {
	p := pool{
		name:             WorkloadPool,
		capacityTypes:    params.PoolCapacityTypes.Of(v),
		arch:             params.PoolArch.Of(v),
		families:         params.PoolFamilies.Of(v),
		sizes:            params.PoolSizes.Of(v),
		cpu:              params.PoolCPULimit.Of(v),
		memoryGiB:        params.PoolMemoryLimit.Of(v),
		policy:           params.WhenEmpty,
		consolidateAfter: params.PoolConsolidateAfter.Of(v),
		expiry:           params.PoolExpiry.Of(v),
		budget:           params.PoolBudget.Of(v),
		labels:           params.PoolLabels.Of(v),
		taints:           params.PoolTaints.Of(v),
		disk:             disk{volumeType: params.PoolVolumeType.Of(v)}.inherit(v, c),
		overrides:        c,
		window:           rackWindow(v),
		launch:           rackLaunch(v),
	}
	p.bottlerocket = params.PoolOS.Of(v) == params.OSBottlerocket
	if params.PoolConsolidation.Of(v) {
		p.policy = params.WhenEmptyOrUnderutilized
	}
	return p
}

func buildPool(s rack.Settings, c config) pool {
	v := s.Values
	p := pool{
		name:             BuildPool,
		capacityTypes:    params.BuildPoolCapacityTypes.Of(v),
		arch:             []string{params.Arch(params.BuildType.Of(v))},
		families:         params.BuildPoolFamilies.Of(v),
		sizes:            params.BuildPoolSizes.Of(v),
		cpu:              params.BuildPoolCPULimit.Of(v),
		memoryGiB:        params.BuildPoolMemoryLimit.Of(v),
		policy:           params.WhenEmpty,
		consolidateAfter: params.BuildPoolConsolidateAfter.Of(v),
		expiry:           params.PoolExpiry.Of(v),
		budget:           params.PoolBudget.Default,
		labels:           params.BuildPoolLabels.Of(v),
		taints:           []k8s.Taint{{Key: "dedicated", Value: "build", Effect: "NoSchedule"}},
		disk:             disk{volumeType: params.PoolVolumeType.Of(v)}.inherit(v, c),
		window:           rackWindow(v),
		launch:           rackLaunch(v),
	}
	p.labels[params.LabelBuild] = "true"
	p.tokens = cmp.Or(params.BuildPoolIMDSTokens.Of(v), p.tokens)
	p.hopLimit = cmp.Or(params.BuildPoolIMDSHopLimit.Of(v), p.hopLimit)
	p.emptyBudget = emptyBudget(s)
	return p
}

// emptyBudget is the build pool's budget for empty nodes, if it has one apart from that for the others.
func emptyBudget(s rack.Settings) string {
	if !exists(params.BuildPoolBudget.Info, s.Version) || !s.Manages(params.BuildPoolBudget.Name) {
		return ""
	}
	return params.BuildPoolBudget.Of(s.Values)
}

func exists(info params.Info, version rack.Version) bool {
	return info.MinVersion == nil || !version.Before(*info.MinVersion)
}

// extraPools returns a pool for every entry, even if the overrides of some cannot be read.
func extraPools(s rack.Settings, c config) (pools []pool, err error) {
	for _, entry := range params.ExtraPools.Of(s.Values) {
		p := extraPool(s, c, entry)
		var unread error
		p.overrides, unread = readOverrides(entry)
		pools, err = append(pools, p), cmp.Or(err, unread)
	}
	return pools, err
}

// inheritedExpiry is that of an additional pool whose entry gives none.
func inheritedExpiry(s rack.Settings) string {
	if s.Version.Before(params.InheritedExpirySince) || !s.Manages(params.PoolEntryDefaults) {
		return params.FieldExpiry.Default
	}
	return params.PoolExpiry.Of(s.Values)
}

// extraPool is an entry without its overrides.
func extraPool(s rack.Settings, c config, entry rack.Values) pool {
	p := pool{
		name:             params.FieldName.Of(entry),
		capacityTypes:    params.FieldCapacityTypes.Of(entry),
		arch:             params.FieldArch.Of(entry),
		families:         params.FieldFamilies.Of(entry),
		sizes:            params.FieldSizes.Of(entry),
		cpu:              params.FieldCPULimit.Of(entry),
		memoryGiB:        params.FieldMemoryLimit.Of(entry),
		weight:           params.FieldWeight.Of(entry),
		policy:           params.FieldPolicy.Of(entry),
		consolidateAfter: params.FieldConsolidateAfter.Of(entry),
		expiry:           cmp.Or(entry[params.FieldExpiry.Name], inheritedExpiry(s)),
		budget:           params.FieldBudget.Of(entry),
		labels:           params.FieldLabels.Of(entry),
		disk: disk{
			params.FieldDisk.Of(entry), params.FieldVolumeType.Of(entry), params.FieldIOPS.Of(entry), params.FieldThroughput.Of(entry),
		}.inherit(s.Values, c),
		ami:    params.FieldAMI.Of(entry),
		window: rackWindow(s.Values),
		launch: rackLaunch(s.Values),
	}
	if params.FieldDedicated.Of(entry) {
		p.taints = []k8s.Taint{dedicatedTaint(p.name)}
	}
	p.taints = append(p.taints, params.FieldTaints.Of(entry)...)
	return p
}

func dedicatedTaint(pool string) k8s.Taint {
	return k8s.Taint{Key: "dedicated-node", Value: pool, Effect: "NoSchedule"}
}

// objects are the pool's EC2NodeClass and NodePool, with its overrides.
func (p pool) objects(cluster string) (class, nodePool rack.Object) {
	return owned(rack.KindNodeClass, p.name, p.overrides.over(classKey, p.classSpec(cluster))),
		owned(rack.KindNodePool, p.name, p.overrides.over(poolKey, p.spec()))
}

// spec is the pool's NodePool without its overrides.
func (p pool) spec() fields {
	labels := fields{params.LabelPool: p.name}
	for key, value := range p.labels {
		labels[key] = value
	}
	node := fields{
		"nodeClassRef": fields{"group": "karpenter.k8s.aws", "kind": string(rack.KindNodeClass), "name": p.name},
		"requirements": p.requirements(),
		"expireAfter":  p.expiry,
	}
	for _, taint := range p.taints {
		item := fields{"key": taint.Key, "effect": taint.Effect}
		if taint.Value != "" { // the CRD refuses an empty one
			item["value"] = taint.Value
		}
		node["taints"] = append(asList(node["taints"]), item)
	}
	spec := fields{
		"template": fields{"metadata": fields{"labels": labels}, "spec": node},
		"limits":   fields{"cpu": strconv.Itoa(p.cpu), "memory": fmt.Sprintf("%dGi", p.memoryGiB)},
		"disruption": fields{
			"consolidationPolicy": p.policy,
			"consolidateAfter":    p.consolidateAfter,
			"budgets":             p.budgets(),
		},
	}
	if p.weight > 0 {
		spec["weight"] = int64(p.weight)
	}
	return spec
}

func (p pool) requirements() (requirements []any) {
	require := func(key string, allowed []string) {
		var values []any
		for _, value := range allowed {
			values = append(values, value)
		}
		if values != nil {
			requirements = append(requirements, fields{"key": key, "operator": "In", "values": values})
		}
	}
	require(karpv1.CapacityTypeLabelKey, p.capacityTypes)
	require(corev1.LabelArchStable, p.arch)
	require(labelFamily, p.families)
	require(labelSize, p.sizes)
	return requirements
}
