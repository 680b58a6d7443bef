package service

import (
	"slices"
	"strings"
	"time"

	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

// valueFilter runs here and not in SQL, because some defaults derive from other values.
func (s *Service) valueFilter(c Caller, f RackFilter) (keep func(rack.Rack) bool, err error) {
	if f.Param == "" && f.Value == nil && !f.Default {
		return nil, nil
	}
	if f.Param == "" {
		return nil, rack.Errorf(rack.CodeBadRequest, "value and default need a param to apply to")
	}
	info, err := s.Describe(c, f.Param)
	if err != nil {
		return nil, err
	}
	var want string
	if f.Value != nil {
		if want, err = canonical(info.Name, *f.Value); err != nil {
			return nil, err
		}
	}
	return func(r rack.Rack) bool {
		value, stored := ValueOf(r.Settings, info.Name)
		return (!f.Default || !stored) && (f.Value == nil || r.Manages(info.Name) && sameValue(info, value, want))
	}, nil
}

// sameValue compares canonical values. Those keep a duration's units and a list's order as typed,
// and order matters only among instance types, where the first is used.
func sameValue(info params.Info, a, b string) bool {
	if info.Type == params.TypeList && info.Name != params.NodeType.Name && info.Name != params.BuildType.Name {
		return slices.Equal(slices.Sorted(strings.SplitSeq(a, ",")), slices.Sorted(strings.SplitSeq(b, ",")))
	}
	if info.Type == params.TypeDuration {
		first, errA := time.ParseDuration(a)
		second, errB := time.ParseDuration(b)
		if errA == nil && errB == nil {
			return first == second
		}
	}
	return a == b
}

// canonical spells one typed value as it would be stored, whatever other values it would need.
func canonical(name, typed string) (string, error) {
	if err := cleanFilter("value", &typed); err != nil {
		return "", err
	}
	values, wrong := params.Initial(rack.Settings{}, map[string]string{name: typed})
	if value, parsed := values[name]; parsed {
		return value, nil
	}
	return "", problems(wrong).err()
}
