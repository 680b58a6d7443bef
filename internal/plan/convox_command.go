package plan

import (
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/nodegroup"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// ConvoxCommand is the shell command that gives Convox the rack's values, with a finding for each part
// of them that Convox cannot hold. It states defaults too, since Convox may still have a value that was unset here.
func ConvoxCommand(r rack.Rack) (command string, cannotHold []rack.Finding) {
	var names []string
	for _, info := range params.Catalogue() {
		_, stored := r.Values[info.Name]
		_, idle := params.UnmetCondition(info.Name, r.Values)
		value, _ := params.ForConvox(r.Settings, info.Name)
		switch {
		case r.Owner == rack.OwnerConvox && info.Name == params.NodeType.Name:
			// Convox may hold a list, of which the cluster shows the first type. Any other text replaces its groups.
		case stored:
			names = append(names, info.Name)
		case idle || info.OneWay || !r.Manages(info.Name):
		case value.NeedsForce && value.Text == "":
			// A CLI that is older than the parameter refuses to clear it, even with --force.
		case r.Owner == rack.OwnerConvox && needsConvox(r.Settings, r.With(rack.Change{Param: info.Name, New: &info.Example})):
			// rackd cannot have unset it, and its default would undo whatever rackd could not adopt.
		default:
			names = append(names, info.Name)
		}
	}
	return convoxCommand(r.Cluster, r.Settings, names)
}

// needsConvox reports whether a change of values creates, replaces or deletes a group, or turns Karpenter on or off.
func needsConvox(before, after rack.Settings) bool {
	return params.KarpenterEnabled.Of(before.Values) != params.KarpenterEnabled.Of(after.Values) ||
		slices.ContainsFunc(nodegroup.Compare(nodegroup.Render(before), nodegroup.Render(after), nil), func(change nodegroup.Change) bool {
			return change.Changed[nodegroup.Exists] || change.Changed.HasLaunchSetting()
		})
}

// convoxCommand sets the named parameters. It is empty if Convox can take none of them.
func convoxCommand(cluster string, s rack.Settings, names []string) (command string, cannotHold []rack.Finding) {
	var words []string
	force := false
	for _, name := range slices.Sorted(slices.Values(names)) {
		value, ok := params.ForConvox(s, name)
		for _, lost := range value.Lost {
			cannotHold = append(cannotHold, rack.Finding{
				Code: codeWillRevert, Resource: "param/" + name,
				Message: "Convox's next apply undoes what it cannot hold: " + lost,
				Remedy:  "set it again after each of Convox's applies, or stop using Convox on this cluster and make rackd the rack's owner",
			})
		}
		if name == params.ExtraPools.Name && value.Text != "" && !s.Manages(params.PoolEntryDefaults) {
			cannotHold = append(cannotHold, rack.Finding{
				Code: codeImportFirst, Resource: "param/" + name,
				Message: "the rack has never been imported, so " + name + " may lack an ami_id, volume_iops or volume_throughput that a pool has. " +
					"Convox's command would take those away: import the rack first, and use the command of its export",
			})
		}
		if ok {
			words, force = append(words, wording.ShellWord(name+"="+value.Text)), force || value.NeedsForce
		}
	}
	if len(words) == 0 {
		return "", cannotHold
	}
	if force {
		words = append(words, "--force")
	}
	// Convox names a rack's cluster after the rack.
	return "convox rack params set " + strings.Join(words, " ") + " -r " + wording.ShellWord(cluster), cannotHold
}
