package plan

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/jsondiff"
	"github.com/rackd/rackd/internal/karpenter"
	"github.com/rackd/rackd/internal/nodegroup"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// What Import and OwnerAdvice have to see.
var (
	ImportScope      = AdoptScope.Union(rack.Scope{Convox: true})
	OwnerAdviceScope = ImportScope
)

const codeImportFirst = "import_first"

// Import reads the cluster into the rack's settings again. A stored value stays if the cluster does not
// contradict it, as with a timeout, a value that is not in force, or another way to write the same thing.
// A rack that Convox owns also takes Convox's version. The findings say what no value could express, and a
// launch setting or a list that cannot be read, and has no stored value, is left unmanaged.
func Import(r rack.Rack, cluster rack.Cluster) (rack.Settings, []rack.Finding, error) {
	version := r.Version
	if running, err := rack.ParseVersion(cluster.ConvoxVersion); err == nil && r.Owner == rack.OwnerConvox {
		version = running
	}
	return readCluster(r, version, cluster)
}

func readCluster(r rack.Rack, version rack.Version, cluster rack.Cluster) (rack.Settings, []rack.Finding, error) {
	system := slices.DeleteFunc(groupsInUse(r, cluster), func(group rack.GroupView) bool { return group.Kind != rack.RoleSystem })
	if want := map[bool]int{true: 3, false: 1}[params.HighAvailability.Of(r.Values)]; len(system) != want {
		return rack.Settings{}, nil, rack.Invalid(rack.Problem{Message: fmt.Sprintf(
			"the rack has %s and the cluster has %d, so its values cannot be read: reconcile the rack first",
			wording.Count(want, "system node group"), len(system))})
	}
	r.Version, r.Values = version, params.ForVersion(r.Values, version)

	typed := map[string]string{}
	on := find(cluster.Objects, rack.KindNodePool, karpenter.WorkloadPool) != nil
	if params.NodeCapacityType.Of(r.Values) == params.CapacityMixed && len(system) == 1 && system[0].CapacityType == rack.OnDemand && !on {
		typed[params.NodeCapacityType.Name] = params.CapacityMixed // a single group fits both readings
	}
	if params.AuthMode.Of(r.Values) { // it goes one way
		typed[params.AuthMode.Name] = "true"
	}
	found, findings, err := AdoptSettings(r, typed, cluster)
	if kept := keepDisputed(err, r.Values, typed); len(kept) > 0 {
		found, findings, err = AdoptSettings(r, typed, cluster)
		findings = append(findings, kept...)
	}
	if err != nil {
		return rack.Settings{}, nil, err
	}
	return keepUnshown(r, found), findings, nil
}

// keepDisputed adds to typed the rack's value of each parameter for which adoption was refused because the groups disagree.
func keepDisputed(err error, stored rack.Values, typed map[string]string) (findings []rack.Finding) {
	refusal, refused := errors.AsType[*rack.Error](err)
	if !refused {
		return nil
	}
	for _, problem := range refusal.Problems {
		if cause, disputed := strings.CutSuffix(problem.Message, ": give the right value in params"); disputed {
			typed[problem.Param] = params.Effective(stored)[problem.Param]
			findings = append(findings, rack.Finding{Code: karpenter.CodeNotAdopted, Message: cause + ", so the rack keeps its value"})
		}
	}
	return findings
}

// keepUnshown puts the rack's stored values back into those that were found, wherever that asks for the same cluster.
func keepUnshown(r rack.Rack, found rack.Settings) rack.Settings {
	same := sameClusterAs(r, found)
	for kept := true; kept; { // keeping an override can make it possible to keep the value that it hides
		kept = false
		all := found.Diff(r.Settings)
		// Some values are valid, or mean the same, only together.
		candidates := [][]rack.Change{
			all,
			slices.DeleteFunc(slices.Clone(all), func(change rack.Change) bool {
				_, idle := params.UnmetCondition(change.Param, found.Values)
				return !idle
			}),
			slices.DeleteFunc(slices.Clone(all), func(change rack.Change) bool { return !strings.Contains(change.Param, "karpenter") }),
		}
		for _, change := range all {
			candidates = append(candidates, []rack.Change{change})
		}
		for _, changes := range candidates {
			if tried := found.With(changes...); len(found.Diff(tried)) > 0 && same(tried) {
				found, kept = tried, true
			}
		}
	}
	// A document that differs only in the order of its keys stays as it was written.
	found = found.With()
	for name, stored := range r.Values {
		if jsondiff.Same(found.Values[name], stored) {
			found.Values[name] = stored
		}
	}
	return found
}

// sameClusterAs returns a test of whether other settings are valid, and ask for the groups and objects that s does.
func sameClusterAs(r rack.Rack, s rack.Settings) func(rack.Settings) bool {
	groups := nodegroup.Render(s)
	objects, _ := render(r.Cluster, s) // Adopt validated them
	return func(other rack.Settings) bool {
		if _, problems := params.Initial(other, nil); len(problems) > 0 || wantsQueue(other.Values) != wantsQueue(s.Values) ||
			params.AuthMode.Of(other.Values) != params.AuthMode.Of(s.Values) {
			return false
		}
		if slices.ContainsFunc(nodegroup.Compare(groups, nodegroup.Render(other), nil), func(change nodegroup.Change) bool { return len(change.Changed) > 0 }) {
			return false
		}
		others, err := render(r.Cluster, other)
		return err == nil && len(others) == len(objects) && !slices.ContainsFunc(others, func(object rack.Object) bool {
			same := find(objects, object.Kind, object.Name)
			return same == nil || len(karpenter.Diff(karpenter.Defaulted(*same), object)) > 0
		})
	}
}

// OwnerAdvice says when Convox runs on a cluster that rackd owns, and when an import would find more.
func OwnerAdvice(r rack.Rack, cluster rack.Cluster) (advice []rack.Finding) {
	if cluster.Convox && r.Owner != rack.OwnerConvox {
		advice = append(advice, rack.Finding{
			Code: "convox_found",
			Message: "Convox runs on this cluster, but the rack's owner is rackd. Convox's next apply undoes rackd's changes, " +
				"and brings back each node group that rackd has replaced",
			Remedy: "unless nobody will update the rack through Convox again, run: rackctl racks update " + r.Name + " --owner convox",
		})
	}
	if len(r.Unmanaged) == 0 && r.Owner != rack.OwnerConvox {
		return advice
	}
	shown, _, err := Import(r, cluster)
	if err != nil { // the drift check reports such a cluster
		return advice
	}
	var more []string
	for _, change := range r.Diff(shown) {
		switch {
		case change.Param == rack.VersionParam:
			more = append(more, "version "+shown.Version.String())
		case !r.Manages(change.Param):
			more = append(more, change.Param)
		}
	}
	if len(more) > 0 {
		advice = append(advice, rack.Finding{
			Code:    "import_finds_more",
			Message: "the cluster has settings that the rack does not hold yet: " + wording.Some(more),
			Remedy:  "to read them into the rack, which changes nothing in the cluster, run: " + importCommand(r),
		})
	}
	return advice
}

// checkFirstGroupList blocks a list of additional groups with no ids that would change groups which the rack does
// not manage yet. No stored list says which entry is which group, and a position is only a guess.
func (p *planner) checkFirstGroupList() {
	for _, spelling := range slices.Sorted(maps.Keys(p.Request.Params)) {
		info, _ := params.Lookup(spelling)
		list, build := params.AdditionalNodeGroups, info.Name == params.AdditionalBuildGroups.Name
		if build {
			list = params.AdditionalBuildGroups
		}
		if info.Name != list.Name || p.Rack.Manages(info.Name) {
			continue
		}
		// A list that has its ids is stored as it parses.
		if parsed, _ := list.Parse(p.Request.Params[spelling]); parsed == p.After.Values[info.Name] {
			continue
		}
		var touched []string
		for _, group := range p.liveGroups() {
			if group.Kind == rack.RoleAdditional && group.AdditionalBuild == build &&
				slices.ContainsFunc(p.steps, func(s step) bool { return s.Target == group.Name }) {
				touched = append(touched, group.Name)
			}
		}
		if len(touched) > 0 {
			p.block(rack.Finding{
				Code:    codeImportFirst,
				Message: fmt.Sprintf("%s has no ids, and would change node groups that the rack does not manage yet: %s", info.Name, wording.Some(touched)),
				Remedy:  "run " + importCommand(p.Rack) + " and edit the list that it reads, or give each entry the id in its group's name",
			})
		}
	}
}
