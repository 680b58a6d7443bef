package convox

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/go-chi/chi/v5"

	"github.com/rackd/rackd/internal/api/exchange"
	"github.com/rackd/rackd/internal/formats"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/service"
	"github.com/rackd/rackd/internal/wording"
)

// reason stands in history for the reason that the CLI cannot send.
const reason = "convox rack params set"

// putRack serves `rack params set`, and refuses `rack update`, which shares its route.
func (s *server) putRack(w http.ResponseWriter, r *http.Request) {
	ctx, name := r.Context(), chi.URLParam(r, "rack")
	write := service.Write{Action: rack.ActionParamsSet, Rack: name}
	var typed map[string]string
	caller, err := s.authenticate(r)
	if err == nil {
		_, err = s.rackAt(r, caller, chi.URLParam(r, "org"), name)
	}
	if err == nil {
		typed, err = typedParams(w, r)
	}
	if err == nil && typed == nil {
		write.Action = rack.ActionVersionSet
		err = cmp.Or[error](caller.Require(rack.Operator), rack.Errorf(rack.CodeBadRequest,
			"rackd installs no Convox software, so it cannot update a rack. Update it with Convox, "+
				"and tell rackd the new version with: rackctl racks set-version VERSION -r %s", name))
	}
	if err != nil {
		s.service.RecordRefusal(ctx, caller, write, err)
		refuse(w, r, err)
		return
	}

	change := service.Change{Request: rack.Request{Kind: rack.KindSet, Params: typed, Unexplained: true}, Reason: reason, PlanFirst: true}
	apply, err := s.service.Change(ctx, caller, name, change)
	if err != nil {
		refuse(w, r, withWayOnward(err, name, typed))
		return
	}
	exchange.Note(ctx, "apply_id", apply.ID)
	reply(w, http.StatusAccepted, map[string]string{"id": apply.ID})
}

// typedParams reads the values of a set, or nil for an update. A set also echoes the version that
// the CLI has just read; obeying that would undo an upgrade that landed in between.
func typedParams(w http.ResponseWriter, r *http.Request) (typed map[string]string, err error) {
	body, err := exchange.ReadBody(w, r)
	if err != nil {
		return nil, err
	}
	form, err := exchange.ParseFields("the form", string(body))
	if err != nil {
		return nil, err
	}
	if err := formats.CheckJSON(form.Get("params")); err != nil && err.TooLarge {
		return nil, rack.Errorf(rack.CodeTooLarge, "the form's params field has %s", err.Cause)
	}
	if json.Unmarshal([]byte(form.Get("params")), &typed) != nil {
		return nil, rack.Errorf(rack.CodeBadRequest, "the form's params field must be a JSON object of strings")
	}
	return typed, nil
}

// withWayOnward rewrites a demand for a confirmation, an approval or a reason, which the CLI has no flag to meet.
func withWayOnward(err error, name string, typed map[string]string) error {
	refusal, ok := errors.AsType[*rack.Error](err)
	if !ok {
		return err
	}
	words := []string{"rackctl params set -r", name}
	for _, param := range slices.Sorted(maps.Keys(typed)) {
		words = append(words, wording.ShellWord(param+"="+typed[param]))
	}
	switch command := strings.Join(words, " "); {
	case refusal.Code == rack.CodeConfirmationRequired:
		lines := []string{"this change needs confirmation, which the convox CLI cannot give:"}
		for _, risk := range refusal.Risks {
			lines = append(lines, "  "+risk.Message)
		}
		return rack.Errorf(refusal.Code, "%s\nTo confirm it, run: %s --yes", strings.Join(lines, "\n"), command)
	case refusal.Code == rack.CodeApprovalRequired:
		return rack.Errorf(refusal.Code, "a second person must approve each change of this rack, which the convox CLI cannot ask for.\nTo propose it, run: %s", command)
	case len(refusal.Problems) == 1 && refusal.Problems[0].Param == "reason":
		return rack.Errorf(refusal.Code, "%s, and the convox CLI cannot give one.\nRun: %s --reason REASON", refusal.Detail, command)
	}
	return err
}
