package sandbox

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/rackd/rackd/internal/awsname"
)

// onRole takes every role to exist, unless a fault says that it is Missing.
func onRole(op func(call *rpc, name string) reply) func(*Sandbox, *rpc) (reply, *refusal) {
	return func(s *Sandbox, call *rpc) (reply, *refusal) {
		name := call.form.Get("RoleName")
		if s.faults.holds(call.Call, Missing) {
			return nil, noRole(name)
		}
		return op(call, name), nil
	}
}

func noRole(name string) *refusal {
	return refuse(http.StatusNotFound, "NoSuchEntity", "The role with name %s cannot be found.", name)
}

// readRole is the role that a call asks about. Karpenter's calls on instance profiles name a role too, and are not a rack's.
func (call *rpc) readRole() string {
	if call.form.Has("InstanceProfileName") {
		return ""
	}
	return call.form.Get("RoleName")
}

func getRole(call *rpc, name string) reply {
	return call.result(parent("Role", leaf("RoleName", name), leaf("Path", "/"), leaf("Arn", "arn:aws:iam::"+call.Account+":role/"+name)))
}

func listRolePolicies(call *rpc, _ string) reply { return call.result(parent("AttachedPolicies")) }

// profile is an IAM instance profile.
type profile struct{ name, path, role string }

func (p *profile) element(name string) element {
	roles := parent("Roles")
	if p.role != "" {
		roles.Children = []element{parent("member", leaf("RoleName", p.role))}
	}
	return parent(name, leaf("InstanceProfileName", p.name), leaf("Path", p.path), roles)
}

func (call *rpc) result(fields ...element) reply {
	return []element{parent(call.Op+"Result", fields...)}
}

func (*Sandbox) createProfile(call *rpc) (reply, *refusal) {
	made := &profile{name: call.form.Get("InstanceProfileName"), path: cmp.Or(call.form.Get("Path"), "/")}
	if call.region.profiles[made.name] != nil {
		return nil, refuse(http.StatusConflict, "EntityAlreadyExists", "Instance Profile %s already exists.", made.name)
	}
	if call.region.profiles == nil {
		call.region.profiles = map[string]*profile{}
	}
	call.region.profiles[made.name] = made
	return call.result(made.element("InstanceProfile")), nil
}

func (*Sandbox) listProfiles(call *rpc) (reply, *refusal) {
	list := parent("InstanceProfiles")
	for _, p := range call.region.profiles {
		if strings.HasPrefix(p.path, call.form.Get("PathPrefix")) {
			list.Children = append(list.Children, p.element("member"))
		}
	}
	return call.result(list), nil
}

func onProfile(op func(*Sandbox, *rpc, *profile) (reply, *refusal)) func(*Sandbox, *rpc) (reply, *refusal) {
	return func(s *Sandbox, call *rpc) (reply, *refusal) {
		name := call.form.Get("InstanceProfileName")
		if found := call.region.profiles[name]; found != nil {
			return op(s, call, found)
		}
		return nil, refuse(http.StatusNotFound, "NoSuchEntity", "Instance Profile %s cannot be found.", name)
	}
}

func (*Sandbox) getProfile(call *rpc, p *profile) (reply, *refusal) {
	return call.result(p.element("InstanceProfile")), nil
}

func (*Sandbox) deleteProfile(call *rpc, p *profile) (reply, *refusal) {
	delete(call.region.profiles, p.name)
	return call.result(), nil
}

func (s *Sandbox) addProfileRole(call *rpc, p *profile) (reply, *refusal) {
	role := call.form.Get("RoleName")
	for key := range s.clusters {
		if key.Account == call.Account && role == awsname.KarpenterNodeRole(key.name) {
			p.role = role
			return call.result(), nil
		}
	}
	return nil, noRole(role)
}

func (*Sandbox) removeProfileRole(call *rpc, p *profile) (reply, *refusal) {
	p.role = ""
	return call.result(), nil
}
