package api

import (
	"context"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/api/wire"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// knownQuery refuses a query parameter that the route does not take. If it were ignored, a misspelled
// filter would return the wrong rows, and dry_run=true would make the change.
func (s *server) knownQuery(next wire.StrictHandlerFunc, _ string) wire.StrictHandlerFunc {
	return func(ctx context.Context, w http.ResponseWriter, r *http.Request, request any) (any, error) {
		if r.URL.RawQuery == "" || open[r.URL.Path] {
			return next(ctx, w, r, request)
		}
		known := queryNames(request)
		for _, name := range slices.Sorted(maps.Keys(r.URL.Query())) {
			// Clients page every list alike, even those that always come whole.
			paging := r.Method == http.MethodGet && (name == "limit" || name == "cursor")
			if !paging && !slices.Contains(known, name) {
				return nil, s.audited(ctx, unknownQuery(name, known))
			}
		}
		return next(ctx, w, r, request)
	}
}

func unknownQuery(name string, known []string) error {
	takes := "none"
	if len(known) > 0 {
		takes = strings.Join(known, ", ")
	}
	return rack.Errorf(rack.CodeBadRequest, "unknown query parameter %.40q%s: this route takes %s", name, wording.DidYouMean(name, known), takes)
}

// queryNames reads a route's query parameters from its generated request object.
func queryNames(request any) (names []string) {
	if declared, ok := reflect.TypeOf(request).FieldByName("Params"); ok {
		for field := range declared.Type.Fields() {
			if name, _, _ := strings.Cut(field.Tag.Get("form"), ","); name != "" {
				names = append(names, name)
			}
		}
	}
	return names
}
