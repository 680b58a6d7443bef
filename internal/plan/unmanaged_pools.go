package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/karpenter"
	"github.com/rackd/rackd/internal/nodegroup"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

// keepUnmanaged returns the objects that s rendered to, with what the live ones have and rackd does not manage.
func (p *planner) keepUnmanaged(s rack.Settings, rendered []rack.Object) []rack.Object {
	if len(rendered) == 0 {
		return nil
	}
	kept, err := karpenter.RenderOver(p.Rack.Cluster, s, p.Rack.Settings, p.cluster.Objects)
	if err != nil { // the stored values do not render, which is already a blocker
		return rendered
	}
	return kept
}

// warnOfUnmanagedSettings says when a new class will lack protection or tags that the system nodes have.
func (p *planner) warnOfUnmanagedSettings(writes []objectWrite) {
	var lacking []string
	for _, group := range Groups(p.Rack, p.cluster) {
		if group.Kind != rack.RoleSystem || group.Template == nil {
			continue
		}
		for name, has := range map[string]bool{
			params.EBSEncryption.Name: group.Template.Encrypted,
			params.IMDSTokens.Name:    group.Template.IMDSTokens == params.TokensRequired,
			params.Tags.Name:          len(nodegroup.TagsOf(group.NodeGroup)) > 0,
		} {
			if has && !p.After.Manages(name) && !slices.Contains(lacking, name) {
				lacking = append(lacking, name)
			}
		}
	}
	if lacking == nil {
		return
	}
	slices.Sort(lacking)
	for _, write := range writes {
		if write.live == nil && write.want.Kind == rack.KindNodeClass {
			p.warn(rack.Finding{
				Code: "unmanaged_settings", Resource: write.want.ID(),
				Message: fmt.Sprintf("new pool %s does not get the system nodes' %s, which rackd does not manage on this rack yet",
					write.want.Name, strings.Join(lacking, ", ")),
				Remedy: "import the rack first, or set them in this request",
			})
		}
	}
}
