package sandbox

import (
	"cmp"
	"encoding/json"
	"encoding/xml"
	"net/http"
	"net/url"
	"strings"
)

// rpc is a call to one of the services that take every operation at the root path.
type rpc struct {
	*exchange
	form   url.Values // of EC2, Auto Scaling, IAM and STS
	input  rpcInput   // of the others
	region *regionState
}

// rpcInput has the fields of every JSON request that the sandbox serves.
type rpcInput struct {
	QueueName, QueueURL              string
	Attributes, Tags                 map[string]string
	Name, Rule                       string
	Description, EventPattern, State string
	Targets                          []struct{ ID, ARN string }
	IDs                              []string
	TargetARN, NextToken             string
	ServiceCode, QuotaCode           string
}

// rpcOps run under Sandbox.mu.
var rpcOps = map[string]func(*Sandbox, *rpc) (reply, *refusal){
	"sts:AssumeRole":                     (*Sandbox).assumeRole,
	"sts:GetCallerIdentity":              (*Sandbox).getCallerIdentity,
	"ec2:DescribeAvailabilityZones":      (*Sandbox).describeZones,
	"ec2:DescribeInstanceTypes":          (*Sandbox).describeInstanceTypes,
	"ec2:DescribeInstanceTypeOfferings":  (*Sandbox).describeOfferings,
	"ec2:CreateLaunchTemplate":           (*Sandbox).createTemplate,
	"ec2:DescribeLaunchTemplates":        (*Sandbox).describeTemplate,
	"ec2:DescribeLaunchTemplateVersions": (*Sandbox).describeTemplateVersion,
	"ec2:DeleteLaunchTemplate":           (*Sandbox).deleteTemplate,
	"ec2:DescribeSpotPriceHistory":       (*Sandbox).describeSpotPrices,
	"ec2:DescribeSubnets":                (*Sandbox).describeSubnets,
	"ec2:DescribeSecurityGroups":         (*Sandbox).describeSecurityGroups,
	"ec2:DescribeImages":                 (*Sandbox).describeImages,
	"ec2:CreateFleet":                    (*Sandbox).createFleet,
	"ec2:RunInstances":                   (*Sandbox).runInstances,
	"ec2:DescribeInstances":              (*Sandbox).describeInstances,
	"ec2:CreateTags":                     (*Sandbox).tagInstances,
	"ec2:TerminateInstances":             (*Sandbox).terminateInstances,
	"ssm:GetParameter":                   (*Sandbox).getParameter,
	"iam:GetRole":                        onRole(getRole),
	"iam:ListAttachedRolePolicies":       onRole(listRolePolicies),
	"iam:CreateInstanceProfile":          (*Sandbox).createProfile,
	"iam:ListInstanceProfiles":           (*Sandbox).listProfiles,
	"iam:GetInstanceProfile":             onProfile((*Sandbox).getProfile),
	"iam:DeleteInstanceProfile":          onProfile((*Sandbox).deleteProfile),
	"iam:AddRoleToInstanceProfile":       onProfile((*Sandbox).addProfileRole),
	"iam:RemoveRoleFromInstanceProfile":  onProfile((*Sandbox).removeProfileRole),
	"sqs:CreateQueue":                    (*Sandbox).createQueue,
	"sqs:GetQueueUrl":                    onQueue(getQueueURL),
	"sqs:GetQueueAttributes":             onQueue(getQueueAttributes),
	"sqs:SetQueueAttributes":             onQueue(setQueueAttributes),
	"sqs:ListQueueTags":                  onQueue(listQueueTags),
	"sqs:DeleteQueue":                    onQueue(deleteQueue),
	"events:PutRule":                     (*Sandbox).putRule,
	"events:ListRuleNamesByTarget":       (*Sandbox).listRuleNames,
	"events:DescribeRule":                onRule(describeRule),
	"events:PutTargets":                  onRule(putTargets),
	"events:RemoveTargets":               onRule(removeTargets),
	"events:DeleteRule":                  onRule(deleteRule),
	"servicequotas:GetServiceQuota":      (*Sandbox).getServiceQuota,
}

func (s *Sandbox) serveRPC(w http.ResponseWriter, r *http.Request) {
	call := &rpc{exchange: newExchange(r)}
	var wire protocol = queryProtocol{}
	var malformed error
	if target := r.Header.Get("X-Amz-Target"); target != "" {
		wire = jsonProtocol{}
		_, call.Op, _ = strings.Cut(target, ".")
		malformed = json.Unmarshal(call.body, &call.input)
	} else {
		call.form, malformed = url.ParseQuery(string(call.body))
		call.Op = call.form.Get("Action")
	}
	if !call.identify() {
		wire.fail(w, call.exchange, unsigned)
		return
	}
	op := rpcOps[call.Service+":"+call.Op]
	switch {
	case call.Service == "autoscaling" && scalingOps[call.Op] != nil && malformed == nil:
		s.serveScaling(w, call)
		return
	case op == nil:
		wire.fail(w, call.exchange, refuse(http.StatusBadRequest, "InvalidAction", "The sandbox does not serve %s:%s.", call.Service, call.Op))
		return
	case malformed != nil:
		wire.fail(w, call.exchange, refuse(http.StatusBadRequest, "SerializationException", "%v", malformed))
		return
	}
	s.classify(call)
	s.run(w, call.exchange, wire, func() (reply, *refusal) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if call.dryRun() && !ownDryRuns[call.Op] {
			return nil, s.answerDryRun(call)
		}
		return op(s, call)
	})
}

// classify works out what the call is about.
func (s *Sandbox) classify(call *rpc) {
	for _, verb := range []string{"Create", "Delete", "Put", "Set", "Add", "Remove", "Terminate"} {
		call.Mutates = call.Mutates || strings.HasPrefix(call.Op, verb) && !call.dryRun()
	}
	in, form := call.input, call.form
	call.Token = form.Get("ClientToken")
	call.Target = cmp.Or(in.QueueName, in.QueueURL[strings.LastIndex(in.QueueURL, "/")+1:], in.Name, in.Rule,
		in.TargetARN[strings.LastIndex(in.TargetARN, ":")+1:], form.Get("RoleArn"), call.readRole(), call.discoveredCluster(),
		form.Get("LaunchTemplateName"), form.Get("LaunchTemplateName.1"), form.Get("LaunchTemplateId"))

	s.mu.Lock()
	defer s.mu.Unlock()
	call.region = s.region(call.place)
	if found := call.region.template(call.Target); found != nil {
		call.Target = found.Name
	}
	if call.Target == "" {
		return
	}
	for key := range s.clusters {
		nearby := key.place == call.place || call.Service == "sts"
		if nearby && len(key.name) > len(call.Cluster) && strings.Contains(call.Target, key.name) {
			call.Cluster = key.name
		}
	}
}

// jsonProtocol serves EKS, SQS, SSM, EventBridge and Service Quotas.
type jsonProtocol struct{}

// object is a JSON reply too small to deserve a type.
type object map[string]any

func (jsonProtocol) succeed(w http.ResponseWriter, x *exchange, answer reply) {
	writeJSON(w, replyType(x), http.StatusOK, answer)
}

func (jsonProtocol) fail(w http.ResponseWriter, x *exchange, refused *refusal) {
	w.Header().Set("X-Amzn-ErrorType", refused.code)
	writeJSON(w, replyType(x), refused.status, object{"__type": refused.code, "message": refused.message})
}

func replyType(x *exchange) string {
	if asked := x.request.Header.Get("Content-Type"); strings.HasPrefix(asked, "application/x-amz-json") {
		return asked
	}
	return "application/json"
}

func (jsonProtocol) injected(x *exchange, kind FaultKind) *refusal {
	switch {
	case kind == AccessDenied:
		return refuse(http.StatusForbidden, "AccessDeniedException", "%s", x.deniedMessage())
	case kind == ServerError:
		return refuse(http.StatusServiceUnavailable, "ServiceUnavailableException", "The service is unavailable. Back off and retry the operation.")
	case x.Service == "eks":
		return refuse(http.StatusTooManyRequests, "TooManyRequestsException", "Too Many Requests")
	}
	return refuse(http.StatusBadRequest, "ThrottlingException", "Rate exceeded")
}

// queryProtocol serves EC2, Auto Scaling, IAM and STS.
type queryProtocol struct{}

// element is a piece of XML.
type element struct {
	XMLName  xml.Name
	Text     string `xml:",chardata"`
	Children []element
}

func parent(name string, children ...element) element {
	return element{XMLName: xml.Name{Local: name}, Children: children}
}

func leaf(name, text string) element { return element{XMLName: xml.Name{Local: name}, Text: text} }

func (queryProtocol) succeed(w http.ResponseWriter, x *exchange, answer reply) {
	writeXML(w, http.StatusOK, parent(x.Op+"Response", answer.([]element)...))
}

func (queryProtocol) fail(w http.ResponseWriter, x *exchange, refused *refusal) {
	problem := parent("Error", leaf("Code", refused.code), leaf("Message", refused.message))
	if x.Service == "ec2" {
		writeXML(w, refused.status, parent("Response", parent("Errors", problem)))
	} else {
		writeXML(w, refused.status, parent("ErrorResponse", problem))
	}
}

func (queryProtocol) injected(x *exchange, kind FaultKind) *refusal {
	switch {
	case kind == ServerError:
		return refuse(http.StatusInternalServerError, "InternalError", "An internal error has occurred.")
	case kind == Throttle && x.Service == "ec2":
		return refuse(http.StatusServiceUnavailable, "RequestLimitExceeded", "Request limit exceeded.")
	case kind == Throttle:
		return refuse(http.StatusBadRequest, "Throttling", "Rate exceeded")
	case x.Service == "ec2":
		return refuse(http.StatusForbidden, "UnauthorizedOperation", "%s", x.deniedMessage())
	}
	return refuse(http.StatusForbidden, "AccessDenied", "%s", x.deniedMessage())
}

func writeXML(w http.ResponseWriter, status int, root element) {
	w.Header().Set("Content-Type", "text/xml")
	w.WriteHeader(status)
	_ = xml.NewEncoder(w).Encode(root) // it fails only if the caller has gone
}
