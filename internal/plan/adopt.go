package plan

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/rackd/rackd/internal/karpenter"
	"github.com/rackd/rackd/internal/nodegroup"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// AdoptScope says what Adopt has to see.
var AdoptScope = rack.Scope{Groups: true, Templates: true, AuthMode: true, Karpenter: true}

// Adopt reads a cluster into the values that describe it, and lays the typed ones over them. It
// keeps only what differs from the defaults, and its findings say what no value could express.
func Adopt(r rack.Rack, typed map[string]string, cluster rack.Cluster) (rack.Values, []rack.Finding, error) {
	// The typed values are judged further down, on top of what was found. Here they only guide the reading.
	stated, _ := params.Initial(rack.Settings{Version: r.Version}, typed)
	a := adoption{version: r.Version, stated: stated, values: rack.Values{}}
	if err := a.sortGroups(r, cluster); err != nil {
		return nil, nil, err
	}
	on := find(cluster.Objects, rack.KindNodePool, karpenter.WorkloadPool) != nil
	a.store(params.KarpenterEnabled.Info, strconv.FormatBool(on))
	a.store(params.AuthMode.Info, strconv.FormatBool(on || cluster.AuthMode.AllowsAccessEntries()))
	a.store(params.InterruptionQueue.Info, strconv.FormatBool(on && cluster.Queue.Ours))
	a.readAttributes()
	a.readSizes(on)
	if len(a.problems) > 0 {
		return nil, nil, rack.Invalid(a.problems...)
	}
	if on {
		var findings []rack.Finding
		a.values, findings = karpenter.Adopt(r.Cluster, a.values, cluster.Objects)
		a.findings = append(a.findings, findings...)
	}

	values, problems := params.Initial(rack.Settings{Version: r.Version, Values: a.values}, typed)
	if problems = append(problems, karpenter.Validate(nil, values)...); len(problems) > 0 {
		return nil, nil, rack.Invalid(problems...)
	}
	return values, a.findings, nil
}

type adoption struct {
	version  rack.Version
	stated   rack.Values
	system   []rack.GroupView // by index
	build    *rack.GroupView
	values   rack.Values
	problems []rack.Problem
	findings []rack.Finding
}

func (a *adoption) sortGroups(r rack.Rack, cluster rack.Cluster) error {
	var names []string
	for _, group := range Groups(r, cluster) {
		switch {
		case group.Status == rack.GroupDeleting:
		case group.Kind == rack.RoleSystem:
			a.system, names = append(a.system, group), append(names, group.Name)
		case group.Kind == rack.RoleBuild && a.build != nil:
			return rack.Invalid(rack.Problem{Message: fmt.Sprintf("the cluster has two build node groups, %s and %s: remove one", a.build.Name, group.Name)})
		case group.Kind == rack.RoleBuild:
			a.build = &group
		}
	}
	slices.SortFunc(a.system, func(x, y rack.GroupView) int { return x.Index - y.Index })
	whole := len(a.system) == 1 || len(a.system) == 3
	for i, group := range a.system {
		whole = whole && group.Index == i
	}
	if !whole {
		message := fmt.Sprintf("a rack has one system node group or three, with indexes from 0, named %s-ZONE-INDEX followed by 16 hex digits; cluster %s has %d",
			r.Cluster, r.Cluster, len(names))
		if len(names) > 0 {
			message += ": " + wording.Some(names)
		}
		return rack.Invalid(rack.Problem{Message: message})
	}

	available := len(a.system) == 3
	if _, ok := a.stated[params.HighAvailability.Name]; ok && params.HighAvailability.Of(a.stated) != available {
		return rack.Invalid(rack.Problem{
			Param:   params.HighAvailability.Name,
			Message: fmt.Sprintf("%s must be %t: the cluster has %s", params.HighAvailability.Name, available, wording.Count(len(a.system), "system node group")),
		})
	}
	a.store(params.HighAvailability.Info, strconv.FormatBool(available))
	return nil
}

func (a *adoption) readAttributes() {
	for _, param := range nodegroup.SharedParams() {
		if param.Name == params.NodeCapacityType.Name && a.mixed() {
			a.store(param.Info, params.CapacityMixed)
		} else {
			a.agree(param.Info, param.Read)
		}
	}
	if a.build != nil {
		a.store(params.BuildEnabled.Info, "true")
		if own := a.build.InstanceType(); own != params.NodeType.Of(a.values) {
			a.store(params.BuildType.Info, own)
		}
	}
}

// mixed reports whether the first system group is on demand and the others are on Spot. A rack with a
// single on-demand group fits both readings, so there the request decides.
func (a *adoption) mixed() bool {
	first, rest := a.system[0], a.system[1:]
	if first.CapacityType != rack.OnDemand || slices.ContainsFunc(rest, func(group rack.GroupView) bool { return group.CapacityType != rack.Spot }) {
		return false
	}
	return len(rest) > 0 || params.NodeCapacityType.Of(a.stated) == params.CapacityMixed
}

func (a *adoption) readSizes(karpenterOn bool) {
	if karpenterOn {
		if !a.version.Before(params.PerZoneCountSince) {
			a.agree(params.SystemNodesPerZone.Info, func(group rack.NodeGroup) string { return strconv.Itoa(group.Sizes.Min) })
		}
		return
	}
	if params.NodeCapacityType.Of(a.values) == params.CapacityMixed {
		a.store(params.MaxOnDemand.Info, strconv.Itoa(a.system[0].Sizes.Max))
		a.store(params.MinOnDemand.Info, strconv.Itoa(a.system[0].Sizes.Min))
	}
	if a.build != nil {
		a.store(params.BuildMinCount.Info, strconv.Itoa(a.build.Sizes.Min))
	}
}

// agree stores what all the system groups show. Where they disagree, the request has to decide.
func (a *adoption) agree(param params.Info, read func(rack.NodeGroup) string) {
	first := read(a.system[0].NodeGroup)
	if !slices.ContainsFunc(a.system, func(group rack.GroupView) bool { return read(group.NodeGroup) != first }) {
		a.store(param, first)
		return
	}
	if _, decided := a.stated[param.Name]; decided {
		return
	}
	var each []string
	for _, group := range a.system {
		each = append(each, group.Name+" has "+read(group.NodeGroup))
	}
	a.problems = append(a.problems, rack.Problem{
		Param:   param.Name,
		Message: fmt.Sprintf("the system node groups disagree on %s (%s): give the right value in params", param.Name, strings.Join(each, ", ")),
	})
}

// store keeps a value that is not the default. One that the parameter cannot take is left as drift.
func (a *adoption) store(param params.Info, value string) {
	if value == param.Default {
		return
	}
	parsed, problems := params.Initial(rack.Settings{Version: a.version}, map[string]string{param.Name: value})
	if canonical, ok := parsed[param.Name]; ok {
		a.values[param.Name] = canonical
		return
	}
	message := fmt.Sprintf("the cluster's %s, %q, was not adopted", param.Name, value)
	if len(problems) > 0 {
		message += ": " + problems[0].Message
	}
	a.findings = append(a.findings, rack.Finding{Code: "not_adopted", Message: message})
}
