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

	change := service.Change{Request: rack.Request{Kind: rack.KindSet, Params: typed}, Reason: reason, PlanFirst: true}
	apply, err := s.service.Change(ctx, caller, name, change)
	if err != nil {
		refuse(w, r, withWayToConfirm(err, name, typed))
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

// withWayToConfirm rewrites a demand for confirmation, which the CLI has no flag to meet.
func withWayToConfirm(err error, name string, typed map[string]string) error {
	refusal, ok := errors.AsType[*rack.Error](err)
	if !ok || refusal.Code != rack.CodeConfirmationRequired {
		return err
	}
	lines := []string{"this change needs confirmation, which the convox CLI cannot give:"}
	for _, risk := range refusal.Risks {
		lines = append(lines, "  "+risk.Message)
	}
	command := []string{"rackctl params set -r", name}
	for _, param := range slices.Sorted(maps.Keys(typed)) {
		command = append(command, wording.ShellWord(param+"="+typed[param]))
	}
	return rack.Errorf(refusal.Code, "%s\nTo confirm it, run: %s --yes", strings.Join(lines, "\n"), strings.Join(command, " "))
}
