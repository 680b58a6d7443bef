package nodegroup

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/rackd/rackd/internal/rack"
)

// These match what follows "CLUSTER-" in the name of a system or build group, and in that of an additional group.
var (
	namePattern       = regexp.MustCompile(`^(build-)?(.+)([a-z])-(\d)[0-9a-f]{16}$`)
	additionalPattern = regexp.MustCompile(`^(build-)?additional-(0|[1-9]\d{0,9})-[0-9a-f]{16}$`)
)

// scalingPattern matches the name of a group's Auto Scaling group: "eks-", the group's name, and a UUID.
var scalingPattern = regexp.MustCompile(`^eks-(.+-[0-9a-f]{16})-[0-9a-f-]+$`)

// ParseName reads a group's key and zone from its name. A group that is not the rack's has rack.RoleOther and no zone.
// That includes an additional group while its list is unmanaged, unless an apply left it half removed.
func ParseName(r rack.Rack, name string) (key Key, zone string) {
	rest, ours := strings.CutPrefix(name, r.Cluster+"-")
	if parts := additionalPattern.FindStringSubmatch(rest); ours && parts != nil {
		id, _ := strconv.Atoi(parts[2]) // the pattern allows only a number
		key = Key{Role: rack.RoleAdditional, Index: id, Build: parts[1] != ""}
		if Manages(r.Settings, listOf(key).Info) || slices.Contains(r.Retiring, name) {
			return key, ""
		}
	}
	parts := namePattern.FindStringSubmatch(rest)
	if !ours || parts == nil || parts[2] != r.Region {
		return Key{Role: rack.RoleOther}, ""
	}
	key = Key{Role: rack.RoleSystem, Index: int(parts[4][0] - '0')}
	if parts[1] != "" {
		key.Role = rack.RoleBuild
	}
	return key, parts[2] + parts[3]
}

// AdditionalOf reads an additional group's name and key from the name that EKS gave its Auto Scaling group.
// It reports false for any other group, and for one whose list is unmanaged.
func AdditionalOf(r rack.Rack, scalingGroup string) (name string, key Key, ok bool) {
	if parts := scalingPattern.FindStringSubmatch(scalingGroup); parts != nil {
		name = parts[1]
		key, _ = ParseName(r, name)
	}
	return name, key, key.Additional()
}

// NewName returns a name that is not taken for a group that is copied from model. It is derived from the
// model and the group's launch settings, so that a preview shows the name that the apply will use.
func NewName(cluster string, key Key, zone string, model, group rack.NodeGroup, taken func(name string) bool) string {
	prefix := fmt.Sprintf("%s-%s-%d", cluster, zone, key.Index)
	if key.Additional() {
		prefix = fmt.Sprintf("%s-%s-", cluster, key)
	} else if !key.System() {
		prefix = fmt.Sprintf("%s-%s-%s-%d", cluster, key.Role, zone, key.Index)
	}
	var source rack.Template
	if model.Template != nil {
		source = *model.Template
	}
	// Without the ID: a plan behind a queue cannot know one that AWS has yet to choose.
	template := source.Name + " " + source.Version
	var launch []string
	for _, row := range attributes {
		if row.replaces() {
			launch = append(launch, row.text(group))
		}
	}
	for salt := 0; ; salt++ {
		sum := sha256.Sum256(fmt.Appendf(nil, "%s%s%s {%s} %d", key, model.Name, template, strings.Join(launch, " "), salt))
		if name := fmt.Sprintf("%s%x", prefix, sum[:8]); !taken(name) {
			return name
		}
	}
}
