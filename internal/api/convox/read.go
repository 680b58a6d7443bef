package convox

import (
	"net/http"
	"strings"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/service"
)

// provider must be aws, or the CLI refuses every karpenter parameter before it sends it.
const provider = "aws"

type user struct {
	ID string `json:"id"`
}

type organization struct {
	Name string `json:"name"`
}

// summary is a rack in the list.
type summary struct {
	Name         string       `json:"name"`
	Organization organization `json:"organization"`
	Provider     string       `json:"provider"`
	Region       string       `json:"region"`
	Status       string       `json:"status"`
	Version      string       `json:"version"`
}

// detail is a rack as a Console describes it, and as it describes itself under /system.
type detail struct {
	summary
	// State is where a Console keeps Terraform's state. Unless it is present, the CLI writes in another encoding.
	State      string      `json:"state"`
	Parameters rack.Values `json:"parameters"`
}

type release struct {
	ID      string    `json:"id"`
	Created time.Time `json:"created"`
}

func (s *server) login(_ *http.Request, caller service.Caller) (user, error) {
	return user{ID: caller.Name}, nil
}

// listRacks reads every page, since the CLI finds a rack only in this list.
func (s *server) listRacks(r *http.Request, caller service.Caller) ([]summary, error) {
	list := []summary{}
	for paging := (service.Paging{Limit: service.MaxPageSize}); ; {
		page, err := s.service.Racks(r.Context(), caller, service.RackFilter{}, paging)
		if err != nil {
			return nil, err
		}
		for _, found := range page.Items {
			list = append(list, s.summaryOf(found))
		}
		if paging.Cursor = page.NextCursor; paging.Cursor == "" {
			return list, nil
		}
	}
}

func (s *server) getRack(r *http.Request, caller service.Caller) (detail, error) {
	found, err := s.rackAt(r, caller, chi.URLParam(r, "org"), chi.URLParam(r, "rack"))
	return s.detailOf(found), err
}

func (s *server) getSystem(r *http.Request, caller service.Caller) (detail, error) {
	found, err := s.chosenRack(r, caller)
	return s.detailOf(found), err
}

// listReleases gives the latest versions that the rack has had, newest first.
func (s *server) listReleases(r *http.Request, caller service.Caller) ([]release, error) {
	found, err := s.chosenRack(r, caller)
	if err != nil {
		return nil, err
	}
	page, err := s.service.History(r.Context(), caller, rack.HistoryFilter{Rack: found.Name, Param: rack.VersionParam}, service.Paging{})
	if err != nil {
		return nil, err
	}
	var releases []release
	for _, row := range page.Items {
		if row.RackID == found.ID && row.New != nil {
			releases = append(releases, release{ID: *row.New, Created: row.Time.UTC()})
		}
	}
	if page.NextCursor != "" {
		return releases, nil
	}
	// The version at registration was no change, so history has no row for it.
	first, err := s.service.Params(r.Context(), caller, found.Name, service.ParamsQuery{Revision: new(int64(rack.FirstRevision))})
	return append(releases, release{ID: first.Version.String(), Created: found.CreatedAt.UTC()}), err
}

// chosenRack is the rack that a /system route refers to.
func (s *server) chosenRack(r *http.Request, caller service.Caller) (rack.Rack, error) {
	org, name, chosen := strings.Cut(r.Header.Get("Rack"), "/")
	if !chosen {
		return rack.Rack{}, rack.Errorf(rack.CodeBadRequest,
			"rackd serves many racks, so RACK_URL does not work: unset it, set CONVOX_HOST and CONVOX_PASSWORD, and choose a rack with -r")
	}
	return s.rackAt(r, caller, org, name)
}

func (s *server) rackAt(r *http.Request, caller service.Caller, org, name string) (rack.Rack, error) {
	if org != s.org {
		return rack.Rack{}, rack.Errorf(rack.CodeNotFound, "no organization is named %.64q: this server's racks are in %q", org, s.org)
	}
	return s.service.Rack(r.Context(), caller, name)
}

func (s *server) summaryOf(r rack.Rack) summary {
	return summary{
		Name: r.Name, Organization: organization{s.org}, Provider: provider,
		Region: r.Region, Status: string(r.Status), Version: r.Version.String(),
	}
}

func (s *server) detailOf(r rack.Rack) detail {
	return detail{summary: s.summaryOf(r), Parameters: r.Values}
}
