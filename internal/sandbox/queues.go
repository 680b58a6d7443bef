package sandbox

import (
	"maps"
	"net/http"
	"regexp"
	"slices"
)

var (
	queueNamePattern = regexp.MustCompile(`^[\w-]{1,80}$`)
	ruleNamePattern  = regexp.MustCompile(`^[\w.-]{1,64}$`)
)

type queue struct{ Attributes, Tags map[string]string }

type rule struct {
	Description, EventPattern, State string
	Targets                          map[string]string // ARN by id
}

// Queues names the SQS queues in the cluster's account and region.
func (c *Cluster) Queues() []string {
	c.sandbox.mu.Lock()
	defer c.sandbox.mu.Unlock()
	return slices.Sorted(maps.Keys(c.sandbox.region(c.key.place).Queues))
}

// Rules names the EventBridge rules in the cluster's account and region.
func (c *Cluster) Rules() []string {
	c.sandbox.mu.Lock()
	defer c.sandbox.mu.Unlock()
	return slices.Sorted(maps.Keys(c.sandbox.region(c.key.place).Rules))
}

func (s *Sandbox) createQueue(call *rpc) (reply, *refusal) {
	if !queueNamePattern.MatchString(call.Target) {
		return nil, refuse(http.StatusBadRequest, "InvalidParameterValue",
			"Can only include alphanumeric characters, hyphens, or underscores. 1 to 80 in length")
	}
	existing := call.region.Queues[call.Target]
	if existing == nil {
		attributes := map[string]string{"QueueArn": call.arn("sqs", call.Target)}
		maps.Copy(attributes, call.input.Attributes)
		call.region.Queues[call.Target] = &queue{Attributes: attributes, Tags: call.input.Tags}
		return getQueueURL(call, nil), nil
	}
	for name, value := range call.input.Attributes {
		if existing.Attributes[name] != value {
			return nil, refuse(http.StatusBadRequest, "QueueNameExists",
				"A queue already exists with the same name and a different value for attribute %s", name)
		}
	}
	call.replayed = true
	return getQueueURL(call, existing), nil
}

func onQueue(op func(*rpc, *queue) reply) func(*Sandbox, *rpc) (reply, *refusal) {
	return func(_ *Sandbox, call *rpc) (reply, *refusal) {
		if found := call.region.Queues[call.Target]; found != nil {
			return op(call, found), nil
		}
		return nil, refuse(http.StatusBadRequest, "QueueDoesNotExist", "The specified queue does not exist.")
	}
}

func getQueueURL(call *rpc, _ *queue) reply {
	return object{"QueueUrl": "http://" + call.request.Host + "/" + call.Account + "/" + call.Target}
}

func getQueueAttributes(_ *rpc, q *queue) reply {
	return object{"Attributes": maps.Clone(q.Attributes)}
}

func listQueueTags(_ *rpc, q *queue) reply { return object{"Tags": q.Tags} }

func setQueueAttributes(call *rpc, q *queue) reply {
	maps.Copy(q.Attributes, call.input.Attributes)
	return object{}
}

func deleteQueue(call *rpc, _ *queue) reply {
	delete(call.region.Queues, call.Target)
	return object{}
}

func (s *Sandbox) putRule(call *rpc) (reply, *refusal) {
	if !ruleNamePattern.MatchString(call.Target) {
		return nil, refuse(http.StatusBadRequest, "ValidationException",
			"1 validation error detected: Value '%s' at 'name' failed to satisfy constraint", call.Target)
	}
	put := &rule{call.input.Description, call.input.EventPattern, call.input.State, map[string]string{}}
	if old := call.region.Rules[call.Target]; old != nil {
		put.Targets = old.Targets
	}
	call.region.Rules[call.Target] = put
	return object{"RuleArn": call.arn("events", "rule/"+call.Target)}, nil
}

func (s *Sandbox) listRuleNames(call *rpc) (reply, *refusal) {
	names := []string{}
	for name, r := range call.region.Rules {
		if slices.Contains(slices.Collect(maps.Values(r.Targets)), call.input.TargetARN) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	names, next := page(s, names, call.input.NextToken, 100)
	return struct {
		RuleNames []string
		NextToken string `json:",omitempty"`
	}{names, next}, nil
}

func onRule(op func(*rpc, *rule) (reply, *refusal)) func(*Sandbox, *rpc) (reply, *refusal) {
	return func(_ *Sandbox, call *rpc) (reply, *refusal) {
		if found := call.region.Rules[call.Target]; found != nil {
			return op(call, found)
		}
		return nil, refuse(http.StatusBadRequest, "ResourceNotFoundException", "Rule %s does not exist on EventBus default.", call.Target)
	}
}

func describeRule(call *rpc, r *rule) (reply, *refusal) {
	return object{"Name": call.Target, "Description": r.Description, "EventPattern": r.EventPattern, "State": r.State}, nil
}

func putTargets(call *rpc, r *rule) (reply, *refusal) {
	for _, target := range call.input.Targets {
		r.Targets[target.ID] = target.ARN
	}
	return object{"FailedEntryCount": 0}, nil
}

func removeTargets(call *rpc, r *rule) (reply, *refusal) {
	for _, id := range call.input.IDs {
		delete(r.Targets, id)
	}
	return object{"FailedEntryCount": 0}, nil
}

func deleteRule(call *rpc, r *rule) (reply, *refusal) {
	if len(r.Targets) > 0 {
		return nil, refuse(http.StatusBadRequest, "ValidationException", "Rule can't be deleted since it has targets.")
	}
	delete(call.region.Rules, call.Target)
	return object{}, nil
}
