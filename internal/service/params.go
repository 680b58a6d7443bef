package service

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

// Catalogue lists the parameters of a group, or all if it is empty.
func (s *Service) Catalogue(c Caller, group string) ([]params.Info, error) {
	if err := cmp.Or(c.Require(rack.Viewer), cleanGroup(&group)); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(params.Catalogue(), func(info params.Info) bool { return !inGroup(info.Name, group) }), nil
}

// Describe finds one parameter of the catalogue.
func (s *Service) Describe(c Caller, name string) (params.Info, error) {
	if err := cmp.Or(c.Require(rack.Viewer), cleanFilter("param", &name)); err != nil {
		return params.Info{}, err
	}
	info, known := params.Lookup(name)
	if !known {
		return info, rack.Errorf(rack.CodeNotFound, "%s", params.Unknown(name).Message)
	}
	return info, nil
}

func cleanGroup(group *string) error {
	if *group == "" {
		return nil
	}
	return cleanChoice("group", group, params.Groups())
}

func inGroup(name, group string) bool {
	if group == "" {
		return true
	}
	info, _ := params.Lookup(name)
	return slices.Contains(info.Groups, group)
}

// ParamsQuery says which of a rack's values to read. The zero query reads what is stored now.
type ParamsQuery struct {
	Group     string
	Effective bool      // add the defaults
	At        time.Time // read the past at a time,
	Revision  *int64    // or at a revision
}

// Params are a rack's values at one revision. Unmanaged lists only what the query and the version cover.
type Params struct {
	Rack     string
	Revision int64
	rack.Settings
	ETag string // quoted, for Change.IfMatch; empty for the past
}

// Params reads a rack's values.
func (s *Service) Params(ctx context.Context, c Caller, name string, q ParamsQuery) (Params, error) {
	p, err := s.storedParams(ctx, c, name, q)
	p.Values = masked(c, p.Values, maskValues)
	return p, err
}

// storedParams does not mask what it returns.
func (s *Service) storedParams(ctx context.Context, c Caller, name string, q ParamsQuery) (Params, error) {
	if err := cmp.Or(c.requireOnRack(name, rack.Viewer), cleanGroup(&q.Group)); err != nil {
		return Params{}, err
	}
	read := s.currentParams
	if q.Revision != nil || !q.At.IsZero() {
		read = func(ctx context.Context, name string) (Params, error) { return s.pastParams(ctx, name, q) }
	}
	p, err := read(ctx, name)
	if err != nil {
		return Params{}, err
	}
	if q.Effective {
		values := effective(p.Settings)
		maps.DeleteFunc(values, func(name, _ string) bool { return !p.Manages(name) }) // their defaults are not in force
		p.Values = values
	}
	p.Unmanaged = slices.DeleteFunc(p.Unmanaged, func(name string) bool {
		info, known := params.Lookup(name)
		_, stored := p.Values[name]
		return !known || stored || !inGroup(name, q.Group) || info.MinVersion != nil && p.Version.Before(*info.MinVersion)
	})
	if q.Group != "" {
		maps.DeleteFunc(p.Values, func(name, _ string) bool { return !inGroup(name, q.Group) })
	}
	return p, nil
}

// ValueOf is the value that is in force for a parameter, and whether it is stored. It is empty
// where there is no default, or the version lacks the parameter.
func ValueOf(settings rack.Settings, name string) (value string, stored bool) {
	if value, stored = settings.Values[name]; stored {
		return value, true
	}
	return effective(settings)[name], false
}

func effective(settings rack.Settings) rack.Values {
	return params.ForVersion(params.Effective(settings.Values), settings.Version)
}

func (s *Service) currentParams(ctx context.Context, name string) (Params, error) {
	p, err := s.store.Params(ctx, name)
	return Params{Rack: name, Revision: p.Revision, Settings: p.Settings, ETag: entityTag(p.RackID, p.Revision, p.QueueEdits)}, err
}

func (s *Service) pastParams(ctx context.Context, name string, q ParamsQuery) (Params, error) {
	if q.Revision != nil && !q.At.IsZero() {
		return Params{}, rack.Errorf(rack.CodeBadRequest, "give either at or revision, not both")
	}
	r, err := s.store.Rack(ctx, name)
	if err != nil {
		return Params{}, err
	}
	p := Params{Rack: name}
	switch {
	case q.Revision != nil && !hasRevision(r, *q.Revision):
		return p, rack.Errorf(rack.CodeNotFound, "revision %s", noRevision(r, *q.Revision))
	case q.Revision != nil:
		p.Revision = *q.Revision
	case q.At.Before(r.CreatedAt):
		return p, rack.Errorf(rack.CodeNotFound, "rack %q had no values at %s: it was registered at %s",
			name, q.At.Format(time.RFC3339Nano), r.CreatedAt.Format(time.RFC3339Nano))
	default:
		if p.Revision, err = s.store.RevisionAt(ctx, r, q.At); err != nil {
			return p, err
		}
	}
	p.Settings, err = s.store.SettingsAt(ctx, r.ID, p.Revision)
	return p, err
}

func hasRevision(r rack.Rack, revision int64) bool {
	return rack.FirstRevision <= revision && revision <= r.Revision
}

func noRevision(r rack.Rack, revision int64) string {
	return fmt.Sprintf("%d does not exist: rack %q has revisions %d to %d", revision, r.Name, rack.FirstRevision, r.Revision)
}

// ETag is the tag that Params gives while the rack's values and queue are as they are in r.
func ETag(r rack.Rack) string { return entityTag(r.ID, r.Revision, r.QueueEdits) }

func entityTag(rackID, revision, queueEdits int64) string {
	return fmt.Sprintf(`"%d.%d.%d"`, rackID, revision, queueEdits)
}

var tagShape = regexp.MustCompile(`\d+\.\d+\.\d+`)

// checkMatch applies an If-Match header. It accepts a tag without its quotes, which shells drop, and with the
// weak prefix that compressing proxies add.
func checkMatch(ifMatch string, r rack.Rack) error {
	if strings.TrimSpace(ifMatch) == "" {
		return nil
	}
	for tag := range strings.SplitSeq(ifMatch, ",") {
		tag = strings.Trim(strings.TrimPrefix(strings.TrimSpace(tag), "W/"), `"`)
		if tag == "*" || `"`+tag+`"` == ETag(r) {
			return nil
		}
	}
	if !tagShape.MatchString(ifMatch) {
		return rack.Errorf(rack.CodePreconditionFailed,
			"If-Match must hold the ETag header that comes with the rack's values, not a revision or other text such as %.40q: read them again", ifMatch)
	}
	return rack.Errorf(rack.CodePreconditionFailed,
		"the values or the queue of rack %q have changed since they were read (it is at revision %d, with %d queued): read them again",
		r.Name, r.Revision, r.Queued)
}
