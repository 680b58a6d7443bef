package sandbox

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/rackd/rackd/internal/rack"
)

const (
	scalingResource = "auto-scaling-group"
	maxTags         = 50
	maxTagKey       = 128
	maxTagValue     = 256
)

// scalingTags are the group's own, with those that EKS sets.
func (c *Cluster) scalingTags(g *group) []rack.ScalingTag {
	return withTags([]rack.ScalingTag{
		{Key: "eks:cluster-name", Value: c.key.name, Propagate: true},
		{Key: "eks:nodegroup-name", Value: g.Name, Propagate: true},
		{Key: "k8s.io/cluster-autoscaler/enabled", Value: "true", Propagate: true},
		{Key: "k8s.io/cluster-autoscaler/" + c.key.name, Value: "owned", Propagate: true},
		{Key: "kubernetes.io/cluster/" + c.key.name, Value: "owned", Propagate: true},
	}, g.ScalingTags)
}

func withoutTags(tags, removed []rack.ScalingTag) []rack.ScalingTag {
	return slices.DeleteFunc(slices.Clone(tags), func(tag rack.ScalingTag) bool {
		return slices.ContainsFunc(removed, func(other rack.ScalingTag) bool { return other.Key == tag.Key })
	})
}

func withTags(tags, added []rack.ScalingTag) []rack.ScalingTag {
	tags = append(withoutTags(tags, added), added...)
	slices.SortFunc(tags, func(a, b rack.ScalingTag) int { return cmp.Compare(a.Key, b.Key) })
	return tags
}

// validTag holds for every AWS service.
func validTag(key, value string) bool {
	return key != "" && !strings.HasPrefix(key, "aws:") && utf8.RuneCountInString(key) <= maxTagKey && utf8.RuneCountInString(value) <= maxTagValue
}

func (call *rpc) scalingTags(g *group) ([]rack.ScalingTag, *refusal) {
	var tags []rack.ScalingTag
	for _, item := range itemsOf(under(call.fields(), "Tags.member")) {
		switch {
		case g == nil:
			return nil, call.noScalingGroup()
		case item["ResourceType"] != scalingResource || item["ResourceId"] != g.scalingName():
			return nil, validationError("Each tag needs the resource type %s, and the sandbox tags one group in a call.", scalingResource)
		case !validTag(item["Key"], item["Value"]):
			return nil, validationError("Tag %.140q is too long, or its key is empty or starts with aws:.", item["Key"])
		case call.Op == "CreateOrUpdateTags" && item["PropagateAtLaunch"] == "":
			return nil, validationError("Incomplete tags information for these tags: %s", item["Key"])
		}
		tags = append(tags, rack.ScalingTag{Key: item["Key"], Value: item["Value"], Propagate: item["PropagateAtLaunch"] == "true"})
	}
	if len(tags) == 0 {
		return nil, validationError("Tags must not be empty.")
	}
	return tags, nil
}

func (c *Cluster) tagScalingGroup(call *rpc, g *group) (reply, *refusal) {
	tags, refused := call.scalingTags(g)
	if refused != nil {
		return nil, refused
	}
	if len(withTags(c.scalingTags(g), tags)) > maxTags {
		return nil, refuse(http.StatusBadRequest, "LimitExceeded", "An Auto Scaling group may have at most %d tags.", maxTags)
	}
	g.ScalingTags = withTags(g.ScalingTags, tags)
	return call.result(), nil
}

func (*Cluster) untagScalingGroup(call *rpc, g *group) (reply, *refusal) {
	tags, refused := call.scalingTags(g)
	if refused != nil {
		return nil, refused
	}
	g.ScalingTags = withoutTags(g.ScalingTags, tags)
	return call.result(), nil
}
