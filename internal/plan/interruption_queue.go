package plan

import (
	"fmt"

	"github.com/rackd/rackd/internal/awsname"
	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

func wantsQueue(values rack.Values) bool {
	return params.KarpenterEnabled.Of(values) && params.InterruptionQueue.Of(values)
}

// planQueue creates or deletes the interruption queue, and returns the name that the controller
// should have. A queue that someone else gave the controller is left alone.
func (p *planner) planQueue(controller k8s.Container) string {
	current, name, live := controller.Env[k8s.EnvInterruptionQueue], awsname.Queue(p.Rack.Cluster), p.cluster.Queue
	concerned := p.scope.Queue || (p.reconciling() || p.namesQueue()) && live.Ours
	if !concerned || !p.mayEdit(controller, k8s.EnvInterruptionQueue) {
		return current
	}
	want := wantsQueue(p.After.Values)
	if current != "" && (current != name || live.Exists && !live.Ours) {
		if !p.reconciling() {
			message := fmt.Sprintf("the controller already has interruption queue %s, which rackd did not make and leaves alone", current)
			if current == p.Rack.Cluster+"-karpenter" {
				message += ": it is Convox's, so Karpenter handles interruptions whatever " + params.InterruptionQueue.Name + " says"
			}
			p.warn(rack.Finding{Code: "queue_left_alone", Resource: controllerResource, Message: message})
		}
		return current
	}
	switch {
	case want && live.Exists && !live.Ours:
		p.block(rack.Finding{
			Code:    "queue_name_taken",
			Message: fmt.Sprintf("SQS queue %s exists and rackd did not make it; Karpenter would delete every message in it", name),
			Remedy:  "if it is meant for Karpenter, set the chart's settings.interruptionQueue to it yourself",
		})
	case want && !live.Complete:
		p.differ("queue/"+name, "complete", true, false)
		p.add(stageCreateQueue, &steps.CreateQueue{}, rack.Step{Target: name, UndoRemoves: true, Summary: "create SQS queue " + name + " and its EventBridge rules"})
		p.warn(rack.Finding{
			Code:    "queue_permissions",
			Message: "the controller's IAM role needs sqs:GetQueueUrl, sqs:ReceiveMessage and sqs:DeleteMessage on queue " + name,
		})
	case !want && live.Ours:
		p.add(stageDeleteQueue, &steps.DeleteQueue{}, rack.Step{Target: name, Summary: "delete SQS queue " + name + " and its EventBridge rules"})
	}
	if want {
		return name
	}
	return ""
}

// namesQueue reports whether the request says if the interruption queue should exist.
func (in Input) namesQueue() bool {
	if params.KarpenterEnabled.Of(in.After.Values) {
		return in.names(params.InterruptionQueue.Name)
	}
	return in.names(params.KarpenterEnabled.Name)
}
