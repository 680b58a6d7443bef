package service

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rackd/rackd/internal/dates"
	"github.com/rackd/rackd/internal/formats"
	"github.com/rackd/rackd/internal/freeze"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
)

const longestFreeze = 366 * 24 * time.Hour // of one that recurs

// FreezeSpec describes a freeze to create, as typed. It has Until, or else Schedule, Duration and TimeZone.
type FreezeSpec struct {
	Name, Selector, Reason string
	From, Until            string
	Schedule, Duration     string
	TimeZone               string
}

// CreateFreeze adds a freeze. A replay returns the first one.
func (s *Service) CreateFreeze(ctx context.Context, c Caller, spec FreezeSpec, idempotencyKey string) (f rack.Freeze, err error) {
	write := Write{Action: rack.ActionFreezeCreate, Target: fold(spec.Name), Reason: spec.Reason}
	defer func() { s.RecordRefusal(ctx, c, write, err) }()
	f, invalid := spec.freeze(time.Now())
	if err := cmp.Or(c.requireFleetAdmin("create a freeze"), checkKey(idempotencyKey), invalid); err != nil {
		return rack.Freeze{}, err
	}
	key, err := keyOf(c, idempotencyKey, spec)
	if err != nil {
		return rack.Freeze{}, err
	}
	f.CreatedBy = c.signer().String()
	return s.store.CreateFreeze(ctx, f, key, write.accepted(c, describeFreeze(f)))
}

func (spec FreezeSpec) freeze(now time.Time) (rack.Freeze, error) {
	var wrong problems
	f := rack.Freeze{Name: fold(spec.Name), Reason: strings.TrimSpace(spec.Reason), Schedule: strings.Join(strings.Fields(spec.Schedule), " ")}
	if !rackName.MatchString(f.Name) {
		wrong.add("name", "must be 1 to 63 lower-case letters, digits and inner hyphens, such as year-end, not %.70q", spec.Name)
	}
	if selector, err := parseSelector(spec.Selector); err != nil {
		wrong.add("selector", "%v", err)
	} else {
		f.Selector = selector.String()
	}
	wrong.addReason(spec.Reason)
	wrong.needReason(spec.Reason, "for a freeze: whoever it stops will read it")
	before := len(wrong)
	zone := wrong.readZone(spec.TimeZone)
	if zone != nil {
		f.TimeZone = zone.String()
	}
	switch recurs := f.Recurs() || strings.TrimSpace(spec.Duration) != ""; {
	case len(wrong) > before:
	case recurs && strings.TrimSpace(spec.From+spec.Until) != "":
		wrong.add("schedule", "and duration make a freeze recur, so they do not go with from and until")
	case recurs:
		f.Duration = wrong.readRecurrence(f, spec.Duration, now)
	default:
		f.From, f.Until = wrong.readPeriod(spec, zone, now)
	}
	return f, wrong.err()
}

func (p *problems) readRecurrence(f rack.Freeze, typedDuration string, now time.Time) time.Duration {
	const longestSchedule = 200
	if len(f.Schedule) > longestSchedule {
		p.add("schedule", "may have at most %d characters", longestSchedule)
	} else if err := freeze.CheckSchedule(f.Schedule, now); err != nil {
		p.add("schedule", "%v", err)
	}
	duration, ok := dates.Span(typedDuration)
	if !ok || duration < time.Minute || duration > longestFreeze {
		p.add("duration", "must be from 1m to 366d, such as 63h or 2d15h, not %.40q", typedDuration)
	}
	if f.TimeZone == "" {
		p.add("time_zone", "is required with a schedule: name one such as Europe/Berlin or UTC")
	}
	return duration
}

func (p *problems) readPeriod(spec FreezeSpec, zone *time.Location, now time.Time) (from, until time.Time) {
	before := len(*p)
	from, until = cmp.Or(p.readTime("from", spec.From, zone, false), now), p.readTime("until", spec.Until, zone, true)
	switch {
	case len(*p) > before:
	case until.IsZero():
		p.add("until", "is required, unless the freeze has a schedule, a duration and a time_zone")
	case !until.After(from) || !until.After(now):
		p.add("until", "must be in the future, and later than from")
	}
	return from.UTC().Truncate(time.Microsecond), until.UTC().Truncate(time.Microsecond)
}

func describeFreeze(f rack.Freeze) string {
	racks := "every rack"
	if f.Selector != "" {
		racks = "racks with " + f.Selector
	}
	if f.Recurs() {
		return fmt.Sprintf("%s, for %s from %q in %s", racks, params.ShortDuration(f.Duration), f.Schedule, f.TimeZone)
	}
	return fmt.Sprintf("%s, from %s until %s", racks, f.From.Format(time.RFC3339), f.Until.Format(time.RFC3339))
}

// DeleteFreeze ends a freeze for good.
func (s *Service) DeleteFreeze(ctx context.Context, c Caller, name, reason string) (err error) {
	write := Write{Action: rack.ActionFreezeDelete, Target: fold(name), Reason: reason}
	defer func() { s.RecordRefusal(ctx, c, write, err) }()
	if err := cmp.Or(c.requireFleetAdmin("delete a freeze"), requireReason(reason, "to delete a freeze")); err != nil {
		return err
	}
	if !formats.IsText(name) {
		return store.NoFreeze(name)
	}
	return s.store.DeleteFreeze(ctx, fold(name), func(f rack.Freeze) []rack.AuditEntry {
		return []rack.AuditEntry{write.accepted(c, describeFreeze(f)), write.loosening(c, "deleted the freeze of "+describeFreeze(f))}
	})
}

// Freezes lists by name the freezes that are not over: those that select the named rack or, if that is empty,
// all. A caller with rack patterns gets only those that select one of its racks.
func (s *Service) Freezes(ctx context.Context, c Caller, rackName string) ([]rack.Freeze, error) {
	if err := cmp.Or(c.Require(rack.Viewer), cleanFilter("rack", &rackName)); err != nil {
		return nil, err
	}
	all, err := s.store.Freezes(ctx)
	switch {
	case err != nil, rackName == "" && c.Racks.All():
		return all, err
	case rackName != "":
		r, err := s.storedRack(ctx, c, rackName)
		if err != nil {
			return nil, err
		}
		return freeze.Selecting(all, r.Labels), nil
	}
	labelSets, err := s.store.LabelSets(ctx, c.Racks)
	return slices.DeleteFunc(all, func(f rack.Freeze) bool { return !slices.ContainsFunc(labelSets, freeze.Selector(f)) }), err
}
