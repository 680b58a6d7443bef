package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/rackd/rackd/internal/rack"
)

var errMissing = errors.New("not found")

// controlAPI lets a person do with curl what a test does through the Go API.
func (s *Sandbox) controlAPI() http.Handler {
	mux := http.NewServeMux()
	route := func(method, path string, handle func(*http.Request) (reply, error)) {
		mux.HandleFunc(method+" /_sandbox/"+path, func(w http.ResponseWriter, r *http.Request) {
			answer, err := handle(r)
			switch {
			case errors.Is(err, errMissing):
				writeJSON(w, "application/json", http.StatusNotFound, object{"error": err.Error()})
			case err != nil:
				writeJSON(w, "application/json", http.StatusBadRequest, object{"error": err.Error()})
			case answer == nil:
				w.WriteHeader(http.StatusNoContent)
			default:
				writeJSON(w, "application/json", http.StatusOK, answer)
			}
		})
	}
	route(http.MethodGet, "clusters", s.listClusters)
	route(http.MethodPost, "clusters", s.postCluster)
	route(http.MethodPatch, "clusters/{cluster}/groups/{group}", s.patchGroup)
	route(http.MethodPost, "clusters/{cluster}/schedules/{action}", s.runSchedule)
	route(http.MethodGet, "faults", func(*http.Request) (reply, error) { return object{"items": s.faults.list()}, nil })
	route(http.MethodPost, "faults", s.postFault)
	route(http.MethodDelete, "faults", func(*http.Request) (reply, error) { s.ClearFaults(); return nil, nil })
	route(http.MethodDelete, "faults/{id}", s.deleteFault)
	route(http.MethodGet, "timing", func(*http.Request) (reply, error) { return timingJSON(new(s.Timing())), nil })
	route(http.MethodPatch, "timing", s.patchTiming)
	route(http.MethodGet, "writes", s.listWrites)
	route(http.MethodDelete, "writes", func(*http.Request) (reply, error) { s.ResetLog(); return nil, nil })
	route(http.MethodGet, "calls", func(*http.Request) (reply, error) { return s.Calls(), nil })
	return http.NewCrossOriginProtection().Handler(mux)
}

func decodeBody[T any](r *http.Request, into *T) error {
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return fmt.Errorf("the body must be a JSON object with known fields: %w", err)
	}
	return nil
}

func (c *Cluster) summary() object {
	access := c.Access()
	return object{
		"name": c.key.name, "region": c.key.Region, "account": c.key.Account, "role_arn": access.RoleARN,
		"auth_mode": c.AuthMode(), "groups": c.Groups(), "nodes": len(c.Nodes("")), "subnets": c.Subnets(), "node_role_arn": c.NodeRoleARN(),
	}
}

func (s *Sandbox) listClusters(*http.Request) (reply, error) {
	items := []object{}
	for _, c := range s.Clusters() {
		items = append(items, c.summary())
	}
	return object{"items": items}, nil
}

func (s *Sandbox) postCluster(r *http.Request) (reply, error) {
	var spec Spec
	if err := decodeBody(r, &spec); err != nil {
		return nil, err
	}
	c, err := s.AddCluster(spec)
	if err != nil {
		return nil, err
	}
	return c.summary(), nil
}

func (s *Sandbox) pathCluster(r *http.Request) (*Cluster, error) {
	if c := s.Cluster(r.PathValue("cluster")); c != nil {
		return c, nil
	}
	return nil, fmt.Errorf("cluster %q: %w", r.PathValue("cluster"), errMissing)
}

func (s *Sandbox) runSchedule(r *http.Request) (reply, error) {
	c, err := s.pathCluster(r)
	if err != nil {
		return nil, err
	}
	return nil, c.RunSchedule(r.PathValue("action"))
}

func (s *Sandbox) patchGroup(r *http.Request) (reply, error) {
	c, err := s.pathCluster(r)
	if err != nil {
		return nil, err
	}
	name := r.PathValue("group")
	if _, found := c.Group(name); !found {
		return nil, fmt.Errorf("node group %q: %w", name, errMissing)
	}
	var change rack.GroupUpdate
	if err := decodeBody(r, &change); err != nil {
		return nil, err
	}
	err = c.Edit(name, change)
	edited, _ := c.Group(name)
	return edited, err
}

func (s *Sandbox) postFault(r *http.Request) (reply, error) {
	var fault Fault
	if err := decodeBody(r, &fault); err != nil {
		return nil, err
	}
	if err := fault.check(); err != nil {
		return nil, err
	}
	if fault.Cluster != "" && s.Cluster(fault.Cluster) == nil {
		return nil, fmt.Errorf("cluster %q: %w", fault.Cluster, errMissing)
	}
	return s.faults.add(fault), nil
}

func (s *Sandbox) deleteFault(r *http.Request) (reply, error) {
	id := r.PathValue("id")
	if !s.clearFaults(func(fault *activeFault) bool { return strconv.Itoa(fault.ID) == id }) {
		return nil, fmt.Errorf("fault %q: %w", id, errMissing)
	}
	return nil, nil
}

// duration is text such as "1m30s" in JSON.
type duration time.Duration

func (d duration) MarshalText() ([]byte, error) { return []byte(time.Duration(d).String()), nil }

func (d *duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	if err != nil || parsed < 0 {
		return fmt.Errorf("%.40q is not a duration such as 0s, 500ms or 2m", text)
	}
	*d = duration(parsed)
	return nil
}

// wireTiming points into a Timing, so that decoding changes only the fields that are given.
type wireTiming struct {
	Update       *duration `json:"update"`
	Join         *duration `json:"join"`
	Controllers  *duration `json:"controllers"`
	Lag          *duration `json:"lag"`
	Hook         *duration `json:"hook"`
	JoinTimeout  *duration `json:"join_timeout"`
	DrainTimeout *duration `json:"drain_timeout"`
	TokenLife    *duration `json:"token_life"`
	LateSizes    *bool     `json:"late_sizes"`
}

func timingJSON(t *Timing) *wireTiming {
	return &wireTiming{
		(*duration)(&t.Update), (*duration)(&t.Join), (*duration)(&t.Controllers), (*duration)(&t.Lag), (*duration)(&t.Hook),
		(*duration)(&t.JoinTimeout), (*duration)(&t.DrainTimeout), (*duration)(&t.TokenLife), &t.LateSizes,
	}
}

func (s *Sandbox) patchTiming(r *http.Request) (reply, error) {
	timing := s.Timing()
	if err := decodeBody(r, timingJSON(&timing)); err != nil {
		return nil, err
	}
	s.SetTiming(timing)
	return timingJSON(&timing), nil
}

func (s *Sandbox) listWrites(r *http.Request) (reply, error) {
	query := r.URL.Query()
	cluster := query.Get("cluster")
	after, err := strconv.Atoi(query.Get("after"))
	if err != nil && query.Has("after") {
		return nil, fmt.Errorf("after must be the seq of a write, not %.40q", query.Get("after"))
	}
	return object{"items": s.log.matching(func(write Write) bool {
		return write.Seq > after && (cluster == "" || write.Cluster == cluster)
	})}, nil
}
