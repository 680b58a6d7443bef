package nodegroup

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"

	"github.com/rackd/rackd/internal/rack"
)

// namePattern matches what follows "CLUSTER-" in the name of a system or build group.
var namePattern = regexp.MustCompile(`^(build-)?(.+)([a-z])-(\d)[0-9a-f]{16}$`)

// ParseName reads a group's key and zone from its name. A group that is not the rack's has rack.RoleOther and no zone.
func ParseName(r rack.Rack, name string) (key Key, zone string) {
	rest, ours := strings.CutPrefix(name, r.Cluster+"-")
	parts := namePattern.FindStringSubmatch(rest)
	if !ours || parts == nil || parts[2] != r.Region {
		return Key{Role: rack.RoleOther}, ""
	}
	key = Key{rack.RoleSystem, int(parts[4][0] - '0')}
	if parts[1] != "" {
		key.Role = rack.RoleBuild
	}
	return key, parts[2] + parts[3]
}

// NewName returns a name that is not taken for a group that is copied from model. It is derived from the
// model and the group's launch settings, so that a preview shows the name that the apply will use.
func NewName(cluster string, key Key, zone string, model, group rack.NodeGroup, taken func(name string) bool) string {
	prefix := cluster + "-"
	if !key.System() {
		prefix += string(key.Role) + "-"
	}
	var source rack.Template
	if model.Template != nil {
		source = *model.Template
	}
	// Without the ID: a plan behind a queue cannot know one that AWS has yet to choose.
	template := fmt.Sprintf("{ %s %s %s %d %s %s}", source.Name, source.Version, source.InstanceType, source.Disk, source.ImageID, source.Device)
	var launch []string
	for _, row := range attributes {
		if row.replaces() {
			launch = append(launch, row.text(group))
		}
	}
	for salt := 0; ; salt++ {
		sum := sha256.Sum256(fmt.Appendf(nil, "%s%s%s {%s} %d", key, model.Name, template, strings.Join(launch, " "), salt))
		if name := fmt.Sprintf("%s%s-%d%x", prefix, zone, key.Index, sum[:8]); !taken(name) {
			return name
		}
	}
}
