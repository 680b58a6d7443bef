package service

import (
	"cmp"
	"context"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
)

// Rack reads a rack. Its ExternalID is a secret, which no front end may show. Its user data is masked
// for a viewer, so code that compares its values with a cluster starts from storedRack.
func (s *Service) Rack(ctx context.Context, c Caller, name string) (rack.Rack, error) {
	r, err := s.storedRack(ctx, c, name)
	return masked(c, r, maskRack), err
}

// RackFilter selects racks. The zero filter selects all.
type RackFilter struct {
	Search   string // part of the name, in any letter case
	Selector string // of labels
	Status   rack.RackStatus

	Param   string  // the parameter that Value and Default refer to
	Value   *string // as typed: it is in force, whether stored or the default
	Default bool    // the parameter is unset
}

// Racks lists the racks within the caller's scope, by name.
func (s *Service) Racks(ctx context.Context, c Caller, f RackFilter, paging Paging) (Page[rack.Rack], error) {
	if err := cmp.Or(c.Require(rack.Viewer), cleanFilter("search", &f.Search), cleanChoice("status", &f.Status, rack.RackStatuses)); err != nil {
		return Page[rack.Rack]{}, err
	}
	keep, err := s.valueFilter(c, f)
	if err != nil {
		return Page[rack.Rack]{}, err
	}
	selector, err := parseSelector(f.Selector)
	if err != nil {
		return Page[rack.Rack]{}, rack.Errorf(rack.CodeBadRequest, "selector %v", err)
	}
	if byValue := keep; !selector.Empty() || f.Status != "" {
		keep = func(r rack.Rack) bool {
			return selector.Matches(labels.Set(r.Labels)) && r.Status == cmp.Or(f.Status, r.Status) && (byValue == nil || byValue(r))
		}
	}
	return listing[rack.Rack]{
		name: "racks",
		read: func(after cursor, limit int) (store.Page[rack.Rack], error) {
			return s.store.RackPage(ctx, c.Racks, fold(f.Search), after.Key, limit)
		},
		mark: func(r rack.Rack) cursor { return cursor{Key: r.Name} },
		mask: maskRack,
		keep: keep,
	}.page(ctx, s, c, paging)
}
