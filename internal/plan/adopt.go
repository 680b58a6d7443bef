package plan

import (
	"cmp"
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

// AdoptScope says what AdoptSettings has to see.
var AdoptScope = rack.Scope{Groups: true, Templates: true, Schedules: true, AuthMode: true, Karpenter: true}

// AdoptSettings reads a cluster into the values that describe it, and lays the typed ones over them. It keeps
// only what differs from the defaults. Its findings say what no value could express, and a parameter
// whose default would then harm the cluster is listed as unmanaged. A cluster with no system groups
// needs the rack's NodeRoleARN and SystemZones.
func AdoptSettings(r rack.Rack, typed map[string]string, cluster rack.Cluster) (rack.Settings, []rack.Finding, error) {
	// The typed values are judged further down, on top of what was found. Here they only guide the reading.
	stated, _ := params.Initial(rack.Settings{Version: r.Version}, typed)
	a := adoption{version: r.Version, stated: stated, stored: r.Values, values: rack.Values{}}
	if err := a.sortGroups(r, cluster); err != nil {
		return rack.Settings{}, nil, err
	}
	on := find(cluster.Objects, rack.KindNodePool, karpenter.WorkloadPool) != nil
	a.store(params.KarpenterEnabled.Info, strconv.FormatBool(on))
	a.store(params.AuthMode.Info, strconv.FormatBool(on || cluster.AuthMode.AllowsAccessEntries() && a.labelled()))
	a.store(params.InterruptionQueue.Info, strconv.FormatBool(on && cluster.Queue.Ours))
	if len(a.system) > 0 {
		a.readAttributes()
		a.readSizes(on, cluster)
	}
	a.readBuildGroup(on)
	for _, list := range nodegroup.Lists {
		a.readList(list)
	}
	if len(a.problems) > 0 {
		return rack.Settings{}, nil, rack.Invalid(a.problems...)
	}
	if on {
		var findings []rack.Finding
		a.values, findings = karpenter.Adopt(r.Cluster, a.settings(), cluster.Objects)
		a.findings = append(a.findings, findings...)
	}

	var problems []rack.Problem
	a.values, problems = params.Initial(a.settings(), typed)
	if problems = append(problems, karpenter.Validate(rack.Settings{}, a.settings())...); len(problems) > 0 {
		return rack.Settings{}, nil, rack.Invalid(problems...)
	}
	return a.settings(), a.findings, nil
}

type adoption struct {
	version    rack.Version
	stated     rack.Values      // by the request
	stored     rack.Values      // by a rack that is read again
	system     []rack.GroupView // by index
	build      *rack.GroupView
	additional []rack.GroupView

	values    rack.Values
	unmanaged []string
	problems  []rack.Problem
	findings  []rack.Finding
}

func (a *adoption) settings() rack.Settings {
	return rack.Settings{Version: a.version, Values: a.values, Unmanaged: a.unmanaged}
}

func (a *adoption) sortGroups(r rack.Rack, cluster rack.Cluster) error {
	var names []string
	r.Settings = rack.Settings{Version: r.Version} // so that no list hides its groups
	for _, group := range Groups(r, cluster) {
		switch {
		case group.Status == rack.GroupDeleting:
		case group.Kind == rack.RoleSystem:
			a.system, names = append(a.system, group), append(names, group.Name)
		case group.Kind == rack.RoleBuild && a.build != nil:
			return rack.Invalid(rack.Problem{Message: fmt.Sprintf("the cluster has two build node groups, %s and %s: remove one", a.build.Name, group.Name)})
		case group.Kind == rack.RoleBuild:
			a.build = &group
		case group.Kind == rack.RoleAdditional && !group.Retiring:
			a.additional = append(a.additional, group)
		}
	}
	if len(a.system) == 0 {
		return a.checkFirstGroups(r)
	}
	slices.SortFunc(a.system, func(x, y rack.GroupView) int { return x.Index - y.Index })
	whole := len(a.system) == 1 || len(a.system) == 3
	for i, group := range a.system {
		whole = whole && group.Index == i
	}
	if !whole {
		message := fmt.Sprintf("a rack has one system node group or three, with indexes from 0, named %s-ZONE-INDEX followed by 16 hex digits; cluster %s has %d: %s",
			r.Cluster, r.Cluster, len(names), wording.Some(names))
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

// checkFirstGroups makes sure that a reconcile can create the system groups of a cluster that has none.
func (a *adoption) checkFirstGroups(r rack.Rack) error {
	if r.NodeRoleARN == "" || len(r.SystemZones) == 0 {
		return rack.Invalid(rack.Problem{Message: fmt.Sprintf(
			"cluster %s has no system node groups, which are named %[1]s-ZONE-INDEX followed by 16 hex digits: "+
				"give subnets and node_role_arn, and the first reconcile creates them", r.Cluster)})
	}
	name := nodegroup.NewName(r.Cluster, nodegroup.Key{Role: rack.RoleSystem}, r.SystemZones[0].Zone, rack.NodeGroup{}, rack.NodeGroup{}, func(string) bool { return false })
	if over := len(name) - maxGroupName; over > 0 {
		return rack.Invalid(rack.Problem{Param: "cluster", Message: fmt.Sprintf(
			"the names of system node groups start with the cluster's, and EKS allows them %d characters: in %s, a cluster's name can have at most %d",
			maxGroupName, r.Region, len(r.Cluster)-over)})
	}
	return nil
}

// labelled reports whether the system groups are prepared for Karpenter. The authentication mode alone
// does not show that, since clusters use access entries for reasons of their own.
func (a *adoption) labelled() bool {
	return slices.ContainsFunc(a.system, func(group rack.GroupView) bool { return group.Labels[nodegroup.SystemLabel] == "true" })
}

func (a *adoption) readAttributes() {
	for _, param := range nodegroup.SharedParams() {
		switch {
		case param.Optional:
			a.readOptional(param)
		case param.Name == params.NodeCapacityType.Name && a.mixed():
			a.store(param.Info, params.CapacityMixed)
		default:
			a.agree(param.Info, param.Read)
		}
	}
}

func (a *adoption) readBuildGroup(karpenterOn bool) {
	if a.build == nil {
		return
	}
	a.store(params.BuildEnabled.Info, "true")
	if own := a.build.InstanceType(); own != params.NodeType.Of(a.values) {
		a.store(params.BuildType.Info, own)
	}
	if !karpenterOn {
		a.store(params.BuildMinCount.Info, strconv.Itoa(a.build.Sizes.Min))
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

func (a *adoption) readSizes(karpenterOn bool, cluster rack.Cluster) {
	if karpenterOn {
		if !a.version.Before(params.PerZoneCountSince) {
			a.agree(params.SystemNodesPerZone.Info, func(group rack.NodeGroup) string { return strconv.Itoa(group.Sizes.Min) })
		}
		return
	}
	if params.NodeCapacityType.Of(a.values) != params.CapacityMixed {
		return
	}
	first := a.system[0]
	read := func(param params.Info, size int, scheduled bool) {
		if scheduled || asleep(first) {
			a.keepStored(param)
		} else {
			a.store(param, strconv.Itoa(size))
		}
	}
	minimum, maximum := scheduledSizes(cluster, first)
	read(params.MaxOnDemand.Info, first.Sizes.Max, maximum)
	read(params.MinOnDemand.Info, first.Sizes.Min, minimum)
	if asleep(first) {
		a.findings = append(a.findings, rack.Finding{
			Code: karpenter.CodeNotAdopted, Resource: groupResource(first.Name),
			Message: fmt.Sprintf("node group %s is asleep, so it does not show %s and %s", first.Name, params.MinOnDemand.Name, params.MaxOnDemand.Name),
		})
	}
}

// keepStored is for a value that the cluster does not show. It reports whether the rack has one.
func (a *adoption) keepStored(param params.Info) bool {
	value, stored := a.stored[param.Name]
	if stored {
		a.values[param.Name] = value
	}
	return stored
}

// common is what all the system groups show, or else says what each has.
func (a *adoption) common(read func(rack.NodeGroup) string) (value, disagreement string) {
	first := read(a.system[0].NodeGroup)
	if !slices.ContainsFunc(a.system, func(group rack.GroupView) bool { return read(group.NodeGroup) != first }) {
		return first, ""
	}
	var each []string
	for _, group := range a.system {
		each = append(each, group.Name+" has "+cmp.Or(read(group.NodeGroup), "none"))
	}
	return "", strings.Join(each, ", ")
}

// agree stores what all the system groups show. Where they disagree, the request has to decide.
func (a *adoption) agree(param params.Info, read func(rack.NodeGroup) string) {
	value, disagreement := a.common(read)
	if disagreement == "" {
		a.store(param, value)
		return
	}
	if _, decided := a.stated[param.Name]; decided {
		return
	}
	a.problems = append(a.problems, rack.Problem{
		Param:   param.Name,
		Message: fmt.Sprintf("the system node groups disagree on %s (%s): give the right value in params", param.Name, disagreement),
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
	a.findings = append(a.findings, rack.Finding{Code: karpenter.CodeNotAdopted, Message: message})
}
