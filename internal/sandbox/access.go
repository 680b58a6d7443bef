package sandbox

import (
	"encoding/json"
	"net/http"
	"path"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/rackd/rackd/internal/rack"
)

// Missing hides what a read looks for: an IAM role, an access entry, or the discovery tags of subnets or security groups.
const Missing FaultKind = "missing"

// holds reports whether a fault of that kind covers the call. It does not use the fault up.
func (f *faults) holds(call Call, kind FaultKind) bool {
	return slices.ContainsFunc(f.list(), func(fault activeFault) bool { return fault.Kind == kind && fault.matches(call) })
}

// denyReview answers an access review of a call that a fault denies. Any other review is a read for the cluster to answer.
func (s *Sandbox) denyReview(w http.ResponseWriter, x *exchange) (answered bool) {
	if x.Op != "create selfsubjectaccessreviews" {
		return false
	}
	x.Mutates = false
	var review authorizationv1.SelfSubjectAccessReview
	if json.Unmarshal(x.body, &review) != nil || review.Spec.ResourceAttributes == nil {
		return false
	}
	asked := review.Spec.ResourceAttributes
	call := Call{Service: Kubernetes, Cluster: x.Cluster, Op: asked.Verb + " " + path.Join(asked.Resource, asked.Subresource)}
	if asked.Name != "" {
		call.Target = path.Join(asked.Namespace, asked.Name)
	}
	if !s.faults.holds(call, AccessDenied) {
		return false
	}
	s.log.begin(x.Call)()
	writeJSON(w, "application/json", http.StatusCreated, review)
	return true
}

// describeAccessEntry takes every role to have a node's entry, unless a fault says that it is Missing.
func (c *Cluster) describeAccessEntry(call *eksCall) (reply, *refusal) {
	switch {
	case !c.state.AuthMode.AllowsAccessEntries():
		return nil, refuse(http.StatusBadRequest, "InvalidRequestException",
			"The cluster's authentication mode must be %s or %s for this operation.", rack.AuthAPI, rack.AuthAPIAndConfigMap)
	case c.sandbox.faults.holds(call.Call, Missing):
		return nil, notFound("No access entry was found for that principal.")
	}
	return object{"accessEntry": object{"principalArn": call.request.PathValue("principal"), "type": "EC2_LINUX"}}, nil
}
