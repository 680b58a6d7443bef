package plan

import (
	"maps"
	"slices"

	"github.com/rackd/rackd/internal/nodegroup"
	"github.com/rackd/rackd/internal/rack"
)

// labelTagPrefix starts the tags of an Auto Scaling group that tell Cluster Autoscaler the labels of a group with no nodes.
const labelTagPrefix = "k8s.io/cluster-autoscaler/node-template/label/"

// scalingTags says how a new group's Auto Scaling tags differ from those that it inherits from old, which may be zero.
func scalingTags(spec nodegroup.Spec, old, group rack.NodeGroup) (set map[string]string, drop []string) {
	managed := func(group rack.NodeGroup) map[string]string {
		tags := nodegroup.TagsOf(group)
		for key := range spec.Labels {
			if value, has := group.Labels[key]; has && !spec.Key.System() {
				tags[labelTagPrefix+key] = value
			}
		}
		return tags
	}
	had, set := managed(old), managed(group)
	for _, key := range slices.Sorted(maps.Keys(had)) {
		if value, stays := set[key]; !stays {
			drop = append(drop, key)
		} else if value == had[key] {
			delete(set, key)
		}
	}
	if len(set) == 0 {
		return nil, drop
	}
	return set, drop
}

// relabelTags are the Auto Scaling tags of the labels that an update sets, before and after it.
func relabelTags(labels, changed map[string]string) (old, next map[string]string) {
	if len(changed) == 0 {
		return nil, nil
	}
	old, next = map[string]string{}, map[string]string{}
	for key, value := range changed {
		next[labelTagPrefix+key] = value
		if was, had := labels[key]; had {
			old[labelTagPrefix+key] = was
		}
	}
	return old, next
}
