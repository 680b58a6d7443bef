package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/karpenter"
	"github.com/rackd/rackd/internal/nodegroup"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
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

// completePoolEntries is for a revert across a rack's first import. It edits the list of additional pools in after,
// whose entries were written when a pool kept whatever they left out, and inherited no expiry. As they stand, they
// would now take away a pool's image or user data, and replace its nodes. It returns a notice for each pool that keeps a field.
func completePoolEntries(after, now rack.Settings) (notices []string) {
	entries, present := params.ExtraPools.Of(after.Values), params.ExtraPools.Of(now.Values)
	written := params.EncodePools(entries)
	inherits := !after.Version.Before(params.InheritedExpirySince) && params.PoolExpiry.Of(after.Values) != params.FieldExpiry.Default
	for _, entry := range entries {
		if inherits {
			entry[params.FieldExpiry.Name] = params.FieldExpiry.Text(entry)
		}
		name := params.FieldName.Of(entry)
		i := slices.IndexFunc(present, func(other rack.Values) bool { return params.FieldName.Of(other) == name })
		if i < 0 {
			continue
		}
		fields := []string{params.FieldAMI.Name, params.FieldNodePool.Name, params.FieldNodeClass.Name}
		if params.FieldVolumeType.Of(entry) == params.VolumeGP3 {
			fields = append(fields, params.FieldIOPS.Name, params.FieldThroughput.Name)
		}
		fields = slices.DeleteFunc(fields, func(field string) bool { return entry[field] != "" || present[i][field] == "" })
		for _, field := range fields {
			entry[field] = present[i][field]
		}
		if len(fields) > 0 {
			notices = append(notices, fmt.Sprintf("not reverting the %s of pool %s: %s", wording.Some(fields), name, notManagedThen))
		}
	}
	if completed := params.EncodePools(entries); completed != written {
		after.Values[params.ExtraPools.Name] = completed
	}
	return notices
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
