package kubesim

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	quantity "k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/rackd/rackd/internal/k8s"
)

const claimFinalizer = "karpenter.sh/termination"

// claimSpec is the part that a NodeClaim takes from its pool's template.
type claimSpec struct {
	NodeClassRef map[string]string                `json:"nodeClassRef"`
	Requirements []corev1.NodeSelectorRequirement `json:"requirements"`
	Taints       []corev1.Taint                   `json:"taints,omitempty"`
}

// claim is a NodeClaim, or a pool's template for one. Its node has the same name and labels.
type claim struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     claimSpec         `json:"spec"`
}

func (c claim) node() *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: c.Metadata.Name, Labels: c.Metadata.Labels}, Spec: corev1.NodeSpec{Taints: c.Spec.Taints}}
}

// newClaim labels a node so that it meets the pool's requirements, and the selector if it can.
func (p *pass) newClaim(pool *unstructured.Unstructured, selector map[string]string) claim {
	var c claim
	template, _, _ := unstructured.NestedFieldNoCopy(pool.Object, "spec", "template")
	p.fail(recode(template, &c))
	labels := map[string]string{
		corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64", corev1.LabelInstanceTypeStable: "m5.large",
		"karpenter.sh/capacity-type": "on-demand",
	}
	if peers := all[*corev1.Node](p, nodes); len(peers) > 0 {
		if zone := peers[rand.Intn(len(peers))].Labels[corev1.LabelTopologyZone]; zone != "" {
			labels[corev1.LabelTopologyZone] = cmp.Or(selector[corev1.LabelTopologyZone], zone)
		}
	}
	for _, need := range c.Spec.Requirements {
		meet(labels, need, cmp.Or(selector[need.Key], labels[need.Key]))
	}
	maps.Copy(labels, c.Metadata.Labels)
	labels[k8s.LabelNodePool] = pool.GetName()
	c.Metadata = metav1.ObjectMeta{
		Name: pool.GetName() + "-" + rand.String(5), Labels: labels, Finalizers: []string{claimFinalizer},
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(pool, pools.gvk())},
	}
	return c
}

// meet sets the label that a requirement is about, to the preferred value if that is allowed.
func meet(labels map[string]string, need corev1.NodeSelectorRequirement, preferred string) {
	listed := slices.Contains(need.Values, preferred)
	switch offset, isBound := map[corev1.NodeSelectorOperator]int{"Gt": 1, "Gte": 0, "Lte": 0, "Lt": -1}[need.Operator]; {
	case isBound:
		bound, _ := strconv.Atoi(need.Values[0]) // the CRD demands one integer
		labels[need.Key] = strconv.Itoa(bound + offset)
	case need.Operator == corev1.NodeSelectorOpDoesNotExist, need.Operator == corev1.NodeSelectorOpNotIn && listed:
		delete(labels, need.Key)
	case need.Operator == corev1.NodeSelectorOpIn && !listed:
		labels[need.Key] = need.Values[0]
	default:
		labels[need.Key] = cmp.Or(preferred, "any")
	}
}

// launch applies the claim, because a real server holds up creates for a CRD's first seconds.
func (p *pass) launch(c claim) {
	o := claims.empty().(*unstructured.Unstructured)
	var fields map[string]any
	p.fail(recode(c, &fields))
	maps.Copy(o.Object, fields)
	p.apply(claims, o, controllerManager)
}

func mayLaunch(pool *unstructured.Unstructured) bool {
	var limit *quantity.Quantity
	raw, _, _ := unstructured.NestedFieldNoCopy(pool.Object, "spec", "limits", "cpu")
	return objectReady(pool) && recode(raw, &limit) == nil && (limit == nil || !limit.IsZero())
}

func launched(claim *unstructured.Unstructured) bool {
	return meta.IsStatusConditionTrue(conditionsOf(claim), conditionReady)
}

// provision launches a node for each pod that fits none, nor any that is on its way.
func (p *pass) provision() {
	stuck := slices.DeleteFunc(p.unscheduled(), func(pod *corev1.Pod) bool { return len(pod.Status.Conditions) == 0 })
	if len(stuck) == 0 || p.wrote { // after a write, the scheduler has to look again first
		return
	}
	var coming []*corev1.Node
	for _, o := range all[*unstructured.Unstructured](p, claims) {
		if !deleting(o) && !launched(o) {
			coming = append(coming, p.readClaim(o).node())
		}
	}
	open := slices.DeleteFunc(all[*unstructured.Unstructured](p, pools), func(pool *unstructured.Unstructured) bool { return !mayLaunch(pool) })
	slices.SortStableFunc(open, func(a, b *unstructured.Unstructured) int { return cmp.Compare(weight(b), weight(a)) })
	load := map[string]int{}
	for _, pod := range stuck {
		fits := func(node *corev1.Node) bool { return load[node.Name] < p.podsPerNode && misfit(pod, node) == "" }
		if i := slices.IndexFunc(coming, fits); i >= 0 {
			load[coming[i].Name]++
			continue
		}
		for _, pool := range open {
			if c := p.newClaim(pool, pod.Spec.NodeSelector); fits(c.node()) {
				p.launch(c)
				coming, load[c.Metadata.Name] = append(coming, c.node()), 1
				break
			}
		}
	}
}

func weight(pool *unstructured.Unstructured) int64 {
	value, _, _ := unstructured.NestedInt64(pool.Object, "spec", "weight")
	return value
}

func (p *pass) readClaim(o object) (c claim) {
	p.fail(recode(o, &c))
	return c
}

// runClaims gives each claim its node, and takes the node of each that is being deleted.
func (p *pass) runClaims() {
	for _, o := range all[*unstructured.Unstructured](p, claims) {
		_, hasNode := find[object](p, nodes, "", o.GetName())
		switch {
		case deleting(o):
			if p.due("terminate", o) {
				p.removeNamed(nodes, "", o.GetName())
				p.setFinalizers(claims, o)
			}
		case launched(o):
			if !hasNode {
				p.remove(claims, o)
			}
		case p.due("launch", o):
			p.join(o)
		}
	}
}

// join registers a claim's node.
func (p *pass) join(o *unstructured.Unstructured) {
	p.putNode(p.readClaim(o).node(), true)
	p.setClaimStatus(o, conditionReady)
}

// setClaimStatus gives a claim its node's name, and exactly these conditions, all True.
func (p *pass) setClaimStatus(o *unstructured.Unstructured, kinds ...string) {
	var conditions []any
	for _, kind := range kinds {
		conditions = append(conditions, map[string]any{
			"type": kind, "status": string(metav1.ConditionTrue), "reason": kind, "message": "",
			"lastTransitionTime": metav1.Now().ToUnstructured(),
		})
	}
	o = clone(o)
	o.Object["status"] = map[string]any{"nodeName": o.GetName(), "conditions": conditions}
	p.updateStatus(claims, o)
}

// collectClaims is the garbage collector: it deletes the claims of a pool that is gone.
func (p *pass) collectClaims() {
	for _, o := range p.list(claims) {
		owner := o.GetOwnerReferences()[0]
		if pool, ok := find[object](p, pools, "", owner.Name); deleting(o) || ok && pool.GetUID() == owner.UID {
			continue
		}
		deletion := PoolDeletion{Pool: owner.Name, Node: o.GetName(), Pods: p.evictablePods()[o.GetName()]}
		if p.remove(claims, o); p.err == nil {
			p.deletions = append(p.deletions, deletion)
		}
	}
}
