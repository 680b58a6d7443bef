package plan

import (
	"fmt"
	"maps"
	"time"

	"github.com/rackd/rackd/internal/karpenter"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

// Resolution is all that is known about a request without reading the cluster.
type Resolution struct {
	After    rack.Settings
	Changes  []rack.Change
	Warnings []rack.Finding
	Notices  []string // logged when the apply starts
	Risks    []rack.Risk
}

// Resolve validates a request on top of the rack's settings. Its error is a *rack.Error that
// lists every problem.
func Resolve(r rack.Rack, req rack.Request) (Resolution, error) {
	res, problems, err := readRequest(r, req)
	if err != nil || !req.Kind.Traits().ChangesValues() {
		return res, err
	}
	if req.Kind.Traits().Imports { // it was validated as it was read, and risks nothing
		res.Changes, res.Warnings = r.Diff(res.After), req.Import.Findings
		return res, nil
	}
	if problems = append(problems, karpenter.Validate(r.With(), res.After)...); len(problems) > 0 {
		return Resolution{}, rack.Invalid(problems...)
	}
	res.Changes = r.Diff(res.After)
	res.Warnings = append(valueWarnings(r, res.After, req), Input{Rack: r, After: res.After, Request: req}.convoxWarnings()...)
	res.Risks = valueRisks(r, res.After)
	return res, nil
}

// settingsAfter is what a request that was accepted earlier makes of the rack's settings now, and
// whether it still holds. It does not validate the Karpenter objects again, which is the slow part.
func settingsAfter(r rack.Rack, req rack.Request) (rack.Settings, bool) {
	res, problems, err := readRequest(r, req)
	return res.After, err == nil && len(problems) == 0
}

// readRequest fills in After and Notices, and checks the parameters' own rules.
func readRequest(r rack.Rack, req rack.Request) (res Resolution, problems []rack.Problem, err error) {
	res.After = r.With()
	switch req.Kind {
	case rack.KindSet:
		res.After.Values, problems = params.Change(r.Settings, req.Params, req.Unset)
	case rack.KindVersion:
		res.After = rack.Settings{Version: req.Version, Values: params.ForVersion(r.Values, req.Version)}
		for _, change := range r.Diff(res.After) {
			if change.New == nil {
				res.Notices = append(res.Notices, fmt.Sprintf("unsetting %s (it was %s): version %s does not have it", change.Param, *change.Old, req.Version))
			}
		}
		problems = params.Check(r.Settings, res.After)
	case rack.KindRevert:
		res.After, res.Notices = reverted(r.Settings, req.Target)
		problems = params.Check(r.Settings, res.After)
	case rack.KindImport:
		res.After = req.Target.With()
	case rack.KindReconcile, rack.KindTrim, rack.KindRoll:
	default:
		return Resolution{}, nil, rack.Errorf(rack.CodeBadRequest, "this release does not know applies of kind %q", req.Kind)
	}
	res.After.Unmanaged = params.ManagedAfter(r.Settings, req, r.Diff(res.After)).Unmanaged
	return res, problems, nil
}

const notManagedThen = "rackd did not manage it at that revision, so it does not know what the cluster had"

// reverted is the target, except for what cannot be reverted, with a notice for each such thing.
func reverted(now, target rack.Settings) (rack.Settings, []string) {
	after := rack.Settings{Version: now.Version, Values: maps.Clone(target.With().Values)}
	available := params.ForVersion(target.Values, now.Version)
	var notices []string
	for _, change := range now.Diff(target) {
		info, _ := params.Lookup(change.Param)
		_, exists := available[change.Param]
		var why string
		switch {
		case change.Param == rack.VersionParam:
			why = fmt.Sprintf("the rack stays at %s; set the version to go to %s", now.Version, target.Version)
		case !target.Manages(change.Param):
			why = notManagedThen
		case info.Fixed:
			why = "it is fixed at registration"
		case info.OneWay:
			why = "it only changes one way"
		case change.New != nil && !exists:
			why = fmt.Sprintf("version %s does not have it", now.Version)
		default:
			continue
		}
		after = after.Without(change)
		notices = append(notices, fmt.Sprintf("not reverting %s: %s", change.Param, why))
	}
	if !target.Manages(params.PoolEntryDefaults) && now.Manages(params.PoolEntryDefaults) {
		notices = append(notices, completePoolEntries(after, now)...)
	}
	return after, notices
}

// Timeout is how long an apply may take under these values, and the setting that says so, in words.
func Timeout(values rack.Values) (timeout time.Duration, setting string) {
	return params.UpdateTimeout.Of(values), params.UpdateTimeout.Name + " is " + params.UpdateTimeout.Text(values)
}
