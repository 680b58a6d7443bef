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

// Render makes the objects that the settings call for, as if Karpenter were on: the classes, then
// the pools, then the overlays, each with rackd's ownership label. It does not validate.
func Render(cluster string, s rack.Settings) ([]rack.Object, error) {
	pools, err := poolsOf(s)
	if err != nil {
		return nil, err
	}
	return objectsOf(cluster, pools, s.Values)
}

func objectsOf(cluster string, pools []pool, v rack.Values) ([]rack.Object, error) {
	overlays, err := readOverlays(v)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", params.Overlays.Name, err)
	}
	objects := make([]rack.Object, 2*len(pools), 2*len(pools)+len(overlays))
	for i, p := range pools {
		objects[i], objects[len(pools)+i] = p.objects(cluster)
	}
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
	params.BuildPoolLabels.Name, params.BuildPoolBudget.Name, params.BuildPoolIMDSTokens.Name, params.BuildPoolIMDSHopLimit.Name,
	params.PoolOS.Name, params.PoolAlias.Name, params.BlockSchedule.Name, params.BlockDuration.Name,
	params.PoolIOPS.Name, params.PoolThroughput.Name,
}

// borrowedParams are node group parameters that Render also reads. Of these, only the tags can make
// an object invalid.
var borrowedParams = []string{
	params.NodeType.Name, params.NodeDisk.Name, params.BuildEnabled.Name, params.BuildType.Name,
	params.Tags.Name, params.IMDSTokens.Name, params.IMDSHopLimit.Name, params.EBSEncryption.Name,
	params.NodeVolumeIOPS.Name, params.NodeVolumeThroughput.Name,
}

// Affects reports whether the changes could alter what Render returns.
func Affects(changes []rack.Change) bool {
	return slices.ContainsFunc(changes, func(change rack.Change) bool { return Reads(change.Param) })
}

// Reads reports whether Render reads the parameter.
func Reads(param string) bool {
	return slices.Contains(ownParams, param) || slices.Contains(borrowedParams, param)
}

// FollowsVersion reports whether Render could return something else if the rack were at the other version.
func FollowsVersion(s rack.Settings, other rack.Version) bool {
	moved := s
	moved.Version = other
	return params.BuildEnabled.Of(s.Values) && emptyBudget(s) != emptyBudget(moved) ||
		params.ExtraPools.Text(s.Values) != "" && inheritedExpiry(s) != inheritedExpiry(moved)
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
