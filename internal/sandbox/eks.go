package sandbox

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/rackd/rackd/internal/rack"
)

// eksCall is a call to EKS, with the fields of any request that the sandbox serves.
type eksCall struct {
	*exchange
	change   wireChange
	creation wireGroup
	authMode rack.AuthMode
}

func invalidParameter(format string, args ...any) *refusal {
	return refuse(http.StatusBadRequest, "InvalidParameterException", format, args...)
}

func notFound(format string, args ...any) *refusal {
	return refuse(http.StatusNotFound, "ResourceNotFoundException", format, args...)
}

func inUse(format string, args ...any) *refusal {
	return refuse(http.StatusConflict, "ResourceInUseException", format, args...)
}

// eksOp runs under the cluster's lock.
type eksOp func(*Cluster, *eksCall) (reply, *refusal)

func (s *Sandbox) routeEKS(mux *http.ServeMux) {
	route := func(method, path, name string, op eksOp) {
		mux.HandleFunc(method+" /clusters/{cluster}"+path, func(w http.ResponseWriter, r *http.Request) { s.serveEKS(w, r, name, op) })
	}
	route(http.MethodGet, "", "DescribeCluster", (*Cluster).describe)
	route(http.MethodPost, "/update-config", "UpdateClusterConfig", (*Cluster).updateConfig)
	route(http.MethodGet, "/updates/{id}", "DescribeUpdate", (*Cluster).describeUpdate)
	route(http.MethodGet, "/access-entries/{principal}", "DescribeAccessEntry", (*Cluster).describeAccessEntry)
	route(http.MethodGet, "/node-groups", "ListNodegroups", (*Cluster).listGroups)
	route(http.MethodPost, "/node-groups", "CreateNodegroup", (*Cluster).createGroup)
	route(http.MethodGet, "/node-groups/{group}", "DescribeNodegroup", onGroup((*Cluster).describeGroup))
	route(http.MethodDelete, "/node-groups/{group}", "DeleteNodegroup", onGroup((*Cluster).deleteGroup))
	route(http.MethodPost, "/node-groups/{group}/update-config", "UpdateNodegroupConfig", onGroup((*Cluster).updateGroup))
	route(http.MethodPost, "/node-groups/{group}/update-version", "UpdateNodegroupVersion", onGroup((*Cluster).updateVersion))
}

func (s *Sandbox) serveEKS(w http.ResponseWriter, r *http.Request, name string, op eksOp) {
	call := &eksCall{exchange: newExchange(r)}
	call.Call = Call{
		Op: name, Cluster: r.PathValue("cluster"), Mutates: r.Method != http.MethodGet,
		Target: cmp.Or(r.PathValue("group"), r.URL.Query().Get("nodegroupName")),
	}
	if !call.identify() {
		jsonProtocol{}.fail(w, call.exchange, unsigned)
		return
	}
	malformed := call.decode()
	s.run(w, call.exchange, jsonProtocol{}, func() (reply, *refusal) {
		if malformed != nil {
			return nil, invalidParameter("The request is not valid JSON of the right shape: %v", malformed)
		}
		c := s.clusterAt(clusterKey{call.place, call.Cluster})
		if c == nil {
			return nil, notFound("No cluster found for name: %s.", call.Cluster)
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		answer, refused := op(c, call)
		if call.Mutates {
			s.record(call.exchange, refused)
			c.advance()
		}
		return answer, refused
	})
}

func (call *eksCall) decode() error {
	if call.request.Method != http.MethodPost {
		return nil
	}
	var common struct {
		ClientRequestToken string
		AccessConfig       struct{ AuthenticationMode rack.AuthMode }
	}
	err := json.Unmarshal(call.body, &common)
	call.Token, call.authMode = common.ClientRequestToken, common.AccessConfig.AuthenticationMode
	switch call.Op {
	case "UpdateNodegroupConfig":
		err = cmp.Or(err, json.Unmarshal(call.body, &call.change))
		call.Update = new(call.change.change())
	case "UpdateNodegroupVersion":
		var version wireVersion
		err = cmp.Or(err, json.Unmarshal(call.body, &version))
		call.Version = new(rack.GroupVersion(version))
	case "CreateNodegroup":
		err = cmp.Or(err, json.Unmarshal(call.body, &call.creation))
		call.Target, call.Group = call.creation.Name, new(call.creation.group())
	}
	return err
}

// digest is alike for requests that mean the same, whatever the order of their JSON.
func (call *eksCall) digest() string {
	parts := []any{call.Op, call.Target, call.Update, call.Group, call.authMode}
	if call.Version != nil { // saved digests of the other calls must keep matching
		parts = append(parts, call.Version)
	}
	decoded, _ := json.Marshal(parts) // plain data
	return digest(string(decoded))
}

// replay sets call.replayed, and returns the first request, if the token was accepted before.
func (c *Cluster) replay(call *eksCall) (request, *refusal) {
	if call.Token == "" {
		return request{}, nil
	}
	if len(call.Token) < 33 || len(call.Token) > 126 {
		return request{}, invalidParameter("The client request token parameter must be between 33 and 126 characters.")
	}
	first, seen := c.state.Requests[call.Token]
	if seen && first.Digest != call.digest() {
		return request{}, invalidParameter("The client request token was already used with different parameters.")
	}
	call.replayed = seen
	return first, nil
}

// replayUpdate answers a call whose token is malformed or has started an update. For any other it returns nils.
func (c *Cluster) replayUpdate(call *eksCall) (reply, *refusal) {
	first, refused := c.replay(call)
	if !call.replayed {
		return nil, refused
	}
	return c.state.Updates[first.Update].reply(), nil
}

// admitUpdate is replayUpdate for a group, which also refuses while the group is busy.
func (c *Cluster) admitUpdate(call *eksCall, g *group) (reply, *refusal) {
	answer, refused := c.replayUpdate(call)
	if answer == nil && refused == nil && (g.Status != rack.GroupActive || g.Updating != "" || c.sandbox.faults.strike(call.Call, Busy) != nil) {
		refused = groupBusy
	}
	return answer, refused
}

func (c *Cluster) accept(call *eksCall, updateID string) {
	if call.Token != "" {
		c.state.Requests[call.Token] = request{call.digest(), updateID}
	}
}

func (c *Cluster) startUpdate(call *eksCall) *update {
	now := time.Now()
	u := &update{
		Update: rack.Update{ID: uuid.NewString(), Status: rack.UpdateInProgress},
		Group:  call.Target, Created: now, Due: now.Add(c.sandbox.Timing().Update),
	}
	if c.sandbox.faults.strike(call.Call, UpdateFails) != nil {
		u.Failure = &rack.Issue{Code: "Unknown", Message: "The update failed because of an internal error."}
	}
	c.state.Updates[u.ID] = u
	c.accept(call, u.ID)
	return u
}

func (c *Cluster) describe(*eksCall) (reply, *refusal) {
	status := "ACTIVE"
	if c.state.Updating != "" {
		status = "UPDATING"
	}
	front := &c.sandbox.front
	return object{"cluster": object{
		"name": c.key.name, "arn": c.key.arn("eks", "cluster/"+c.key.name), "status": status, "version": kubernetesVersion,
		"endpoint":                "https://" + front.Address + "/clusters/" + c.key.Account + "/" + c.key.Region + "/" + c.key.name,
		"certificateAuthority":    object{"data": base64.StdEncoding.EncodeToString(front.Certificate)},
		"kubernetesNetworkConfig": object{"serviceIpv4Cidr": "172.20.0.0/16"},
		"resourcesVpcConfig":      object{"vpcId": "vpc-0" + digest(c.key.String()), "subnetIds": c.Subnets()},
		"accessConfig":            object{"authenticationMode": c.state.AuthMode},
	}}, nil
}

var nextAuthMode = map[rack.AuthMode]rack.AuthMode{
	rack.AuthConfigMap: rack.AuthAPIAndConfigMap, rack.AuthAPIAndConfigMap: rack.AuthAPI,
}

func (c *Cluster) updateConfig(call *eksCall) (reply, *refusal) {
	if answer, refused := c.replayUpdate(call); answer != nil || refused != nil {
		return answer, refused
	}
	switch {
	case c.state.Updating != "" || c.sandbox.faults.strike(call.Call, Busy) != nil:
		return nil, inUse("Cannot AccessConfigUpdate because cluster %s currently has an update in progress", c.key.name)
	case call.authMode == "" || nextAuthMode[c.state.AuthMode] != call.authMode:
		return nil, invalidParameter("Unsupported authentication mode update from %s to %s", c.state.AuthMode, call.authMode)
	}
	u := c.startUpdate(call)
	u.AuthMode, c.state.Updating = call.authMode, u.ID
	return u.reply(), nil
}

func (c *Cluster) describeUpdate(call *eksCall) (reply, *refusal) {
	id := call.request.PathValue("id")
	if u := c.state.Updates[id]; u != nil && u.Group == call.Target {
		return u.reply(), nil
	}
	return nil, notFound("No update found for ID: %s", id)
}

func (c *Cluster) listGroups(call *eksCall) (reply, *refusal) {
	query := call.request.URL.Query()
	names, next := page(c.sandbox, slices.Sorted(maps.Keys(c.state.Groups)), query.Get("nextToken"), pageLimit(query.Get("maxResults"), 100))
	return struct {
		Names []string `json:"nodegroups"`
		Next  string   `json:"nextToken,omitempty"`
	}{append([]string{}, names...), next}, nil
}
