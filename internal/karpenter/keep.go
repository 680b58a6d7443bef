package karpenter

import (
	"cmp"
	"slices"

	"github.com/rackd/rackd/internal/karpenter/document"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

// RenderOver is Render for a cluster that has these objects: they keep what rackd does not manage.
// That is user data, the tags Name and Rack, the build pool's role, and the fields of each unmanaged parameter.
// stored are the settings before the change, and a field that one of their overrides set is not kept.
func RenderOver(cluster string, s, stored rack.Settings, live []rack.Object) ([]rack.Object, error) {
	pools, err := poolsOf(s)
	if err != nil {
		return nil, err
	}
	old, err := poolsOf(stored)
	if err != nil {
		return nil, err
	}
	for i, p := range pools {
		var was pool
		if j := slices.IndexFunc(old, func(o pool) bool { return o.name == p.name }); j >= 0 {
			was = old[j]
		}
		r := readLive(live, p.name)
		if r.pool != nil && !was.overrides.sets(budgetsPath) {
			pools[i].keepBudgets(s, r)
		}
		if r.class != nil {
			pools[i].keepClass(s, was, r)
		}
	}
	return objectsOf(cluster, pools, s.Values)
}

func readLive(live []rack.Object, name string) (r reading) {
	for _, object := range live {
		switch {
		case object.Name != name:
		case object.Kind == rack.KindNodePool:
			r.pool = object.Spec
		case object.Kind == rack.KindNodeClass:
			r.class = object.Spec
		}
	}
	return r
}

func (p *pool) keepBudgets(s rack.Settings, r reading) {
	if !s.Manages(params.BlockSchedule.Name) && !s.Manages(params.BlockDuration.Name) {
		p.window = r.window()
	}
	if p.name == BuildPool && !s.Manages(params.BuildPoolBudget.Name) {
		p.emptyBudget = r.emptyBudget()
	}
}

func (p *pool) keepClass(s rack.Settings, was pool, r reading) {
	build := p.name == BuildPool
	free := func(path string, names ...string) bool {
		return !was.overrides.sets(path) && !slices.ContainsFunc(names, s.Manages)
	}
	if free(imagePath, params.PoolAlias.Name) {
		p.alias = cmp.Or(r.alias(), p.alias)
	}
	if free(imagePath, params.PoolEntryDefaults) && was.ami == "" && !build && p.name != WorkloadPool {
		p.ami = cmp.Or(p.ami, r.ami())
	}
	if free(metadataPath, params.IMDSTokens.Name) && (!build || !s.Manages(params.BuildPoolIMDSTokens.Name)) {
		p.tokens = cmp.Or(r.tokens(), p.tokens)
	}
	if free(metadataPath, params.IMDSHopLimit.Name) && (!build || !s.Manages(params.BuildPoolIMDSHopLimit.Name)) {
		p.hopLimit = cmp.Or(r.hopLimit(), p.hopLimit)
	}
	// Convox lets its own tags parameter set these two, and other values would replace the pool's nodes.
	p.nameTag, p.rackTag = document.Text(r.class, "tags", "Name"), document.Text(r.class, "tags", "Rack")
	if !s.Manages(params.Tags.Name) {
		p.tags = map[string]string{}
		for key, value := range asObject(r.class["tags"]) {
			if _, overridden := was.overrides.within(classKey, "tags")[key]; !overridden {
				p.tags[key] = asString(value)
			}
		}
	}

	volume := r.volume()
	if free(disksPath, params.EBSEncryption.Name) {
		p.encrypted = volume["encrypted"] == true
	}
	if p.disk.volumeType == params.VolumeGP3 && r.volumeType() == params.VolumeGP3 {
		iops, throughput := p.disk.iops, p.disk.throughput
		if free(disksPath, params.PoolIOPS.Name, params.NodeVolumeIOPS.Name) && was.disk.iops == 0 {
			iops = cmp.Or(iops, asInt(volume["iops"]))
		}
		if free(disksPath, params.PoolThroughput.Name, params.NodeVolumeThroughput.Name) && was.disk.throughput == 0 {
			throughput = cmp.Or(throughput, asInt(volume["throughput"]))
		}
		p.disk = p.disk.tuned(iops, throughput)
	}

	if build {
		p.role = asString(r.class["role"])
	}
	// Each family of images reads user data in a format of its own, and its nodes do not start with another.
	if text := asString(r.class["userData"]); text != "" && free(userDataPath) &&
		amiFamily(r.class) == amiFamily(p.overrides.over(classKey, p.classSpec(anyCluster))) {
		p.userData = text
	}
}
