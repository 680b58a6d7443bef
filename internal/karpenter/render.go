// Package karpenter turns a rack's values into Karpenter objects, and back. It checks values
// against Karpenter's own CRDs and validation code, and compares objects by meaning. It calls no
// server.
//
// Never call EC2NodeClass.Hash on a whole spec: it ends the process on an alias that the API server
// accepts.
package karpenter

import (
	"bytes"
	"fmt"
	"slices"

	"sigs.k8s.io/yaml"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/karpenter/document"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

// Render makes the objects that the values call for, as if Karpenter were on: the classes, then
// the pools, then the overlays, each with rackd's ownership label. It does not validate.
func Render[S settingsOrValues](cluster string, given S) ([]rack.Object, error) {
	v := asSettings(given).Values
	c, err := readConfig(v)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", params.KarpenterConfig.Name, err)
	}
	overlays, err := readOverlays(v)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", params.Overlays.Name, err)
	}
	workload := workloadPool(v, c)
	classes := []rack.Object{owned(rack.KindNodeClass, WorkloadPool, c.over(classKey, workload.classSpec(cluster)))}
	pools := []rack.Object{owned(rack.KindNodePool, WorkloadPool, c.over(poolKey, workload.spec()))}
	add := func(p pool) {
		classes = append(classes, owned(rack.KindNodeClass, p.name, p.classSpec(cluster)))
		pools = append(pools, owned(rack.KindNodePool, p.name, p.spec()))
	}
	if params.BuildEnabled.Of(v) {
		add(buildPool(v, c))
	}
	for _, entry := range params.ExtraPools.Of(v) {
		add(extraPool(v, c, entry))
	}
	objects := slices.Concat(classes, pools)
	for _, entry := range overlays {
		objects = append(objects, owned(rack.KindNodeOverlay, document.Text(entry, "name"), overlaySpec(entry)))
	}
	return objects, nil
}

func owned(kind rack.Kind, name string, spec fields) rack.Object {
	dropNulls(spec)
	return rack.Object{Kind: kind, Name: name, Labels: map[string]string{k8s.LabelManagedBy: k8s.Manager}, Spec: spec}
}

// PoolNames lists the pools that Render would make, in its order.
func PoolNames(v rack.Values) []string {
	names := []string{WorkloadPool}
	if params.BuildEnabled.Of(v) {
		names = append(names, BuildPool)
	}
	for _, entry := range params.ExtraPools.Of(v) {
		names = append(names, params.FieldName.Of(entry))
	}
	return names
}

// ownParams are the parameters that exist only to shape Karpenter's objects.
var ownParams = []string{
	params.KarpenterConfig.Name, params.ExtraPools.Name, params.Overlays.Name,
	params.PoolArch.Name, params.PoolCapacityTypes.Name, params.PoolFamilies.Name, params.PoolSizes.Name,
	params.PoolCPULimit.Name, params.PoolMemoryLimit.Name, params.PoolConsolidation.Name,
	params.PoolConsolidateAfter.Name, params.PoolExpiry.Name, params.PoolBudget.Name, params.PoolDisk.Name,
	params.PoolVolumeType.Name, params.PoolLabels.Name, params.PoolTaints.Name,
	params.BuildPoolFamilies.Name, params.BuildPoolSizes.Name, params.BuildPoolCapacityTypes.Name,
	params.BuildPoolCPULimit.Name, params.BuildPoolMemoryLimit.Name, params.BuildPoolConsolidateAfter.Name,
	params.BuildPoolLabels.Name,
}

// borrowedParams are node group parameters that Render also reads. No value of theirs can make
// an object invalid.
var borrowedParams = []string{params.NodeType.Name, params.NodeDisk.Name, params.BuildEnabled.Name, params.BuildType.Name}

// Affects reports whether the changes could alter what Render returns.
func Affects(changes []rack.Change) bool {
	return slices.ContainsFunc(changes, func(change rack.Change) bool { return Reads(change.Param) })
}

// Reads reports whether Render reads the parameter.
func Reads(param string) bool {
	return slices.Contains(ownParams, param) || slices.Contains(borrowedParams, param)
}

// YAML writes the objects as a stream of documents that kubectl apply takes.
func YAML(objects []rack.Object) ([]byte, error) {
	documents := make([][]byte, len(objects))
	for i, object := range objects {
		var err error
		if documents[i], err = yaml.Marshal(object.Manifest()); err != nil {
			return nil, fmt.Errorf("write %s: %w", object.ID(), err)
		}
	}
	return bytes.Join(documents, []byte("---\n")), nil
}
