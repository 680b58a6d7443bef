package web

import (
	"cmp"
	"context"
	"strings"
	"sync"
	"time"

	"github.com/rackd/rackd/internal/api/exchange"
	"github.com/rackd/rackd/internal/karpenter/foresight"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/service"
)

type disruptionView struct {
	On                bool   // Karpenter is
	From, Nodes, Zone string // as typed
	Blank             *draft // what a fix starts from; nil if the visitor may make none
	Calendar          foresight.Calendar
	Week              []poolWeek
	Earlier, Later    string
	Problem           string // why there is no calendar
	Advice            []finding
	AdviceIsMissing   string // and why
}

func (c *console) disruption(v *visit) error {
	r, err := c.service.Rack(v.Context(), v.caller, v.rackName())
	if err != nil {
		return err
	}
	f := frame{Title: "Disruption of " + r.Name, Rack: &r}
	view := disruptionView{On: params.KarpenterEnabled.Of(r.Values), From: v.fields.Get("from"), Nodes: strings.TrimSpace(v.fields.Get("nodes"))}

	view.Zone = cmp.Or(strings.TrimSpace(v.fields.Get("tz")), v.zone().String())

	var (
		reads     sync.WaitGroup
		advice    []rack.Finding
		adviceErr error
	)
	if view.On {
		reads.Go(func() { advice, adviceErr = readBriefly(v, r, c.service.Advice) })
	}
	view.Calendar, err = c.calendar(v, r, view)
	reads.Wait()

	if err == nil {
		from := view.Calendar.From
		view.Week, view.From = heatMaps(view.Calendar, from.Location()), from.Format(time.DateOnly)
		view.Earlier = v.link("from", from.AddDate(0, 0, -7).Format(time.DateOnly))
		view.Later = v.link("from", from.AddDate(0, 0, 7).Format(time.DateOnly))
	} else {
		refusal, status := exchange.Refusal(v.w, v.Request, err)
		if view.Problem = refusal.Detail; refusal.Code == rack.CodeBadRequest {
			f.status = status
		}
	}
	if v.caller.Can(rack.Operator) {
		view.Blank = &draft{Base: r.Revision, ETag: service.ETag(r), rack: r}
	}
	view.Advice, view.AdviceIsMissing = findingsOf(advice, view.Blank), v.explain(adviceErr)
	return render(v, "disruption", f, view)
}

func (c *console) calendar(v *visit, r rack.Rack, view disruptionView) (foresight.Calendar, error) {
	query := service.DisruptionQuery{TimeZone: view.Zone, From: view.From}
	if view.Nodes != "" {
		nodes, err := v.number("nodes")
		if err != nil {
			return foresight.Calendar{}, err
		}
		query.Nodes = new(int(nodes))
	}
	return readBriefly(v, r, func(ctx context.Context, caller service.Caller, name string) (foresight.Calendar, error) {
		return c.service.Disruption(ctx, caller, name, query)
	})
}
