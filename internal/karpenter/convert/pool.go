package convert

import (
	"fmt"
	"slices"
	"strings"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/rackd/rackd/internal/karpenter"
	"github.com/rackd/rackd/internal/karpenter/document"
	"github.com/rackd/rackd/internal/params"
)

const (
	nodeMetadata = "nodePool.template.metadata."
	nodeSpec     = "nodePool.template.spec."
	kubeletPath  = "ec2NodeClass.kubelet"
)

func (c *converter) pool(p part) {
	c.labels(c.either(p.spec, "template.metadata.labels", "labels"))
	c.annotations(c.either(p.spec, "template.metadata.annotations", "annotations"))
	c.requirements(p, c.either(p.spec, "template.spec.requirements", "requirements"))
	for _, name := range []string{"taints", "startupTaints", "terminationGracePeriod"} {
		c.move(c.either(p.spec, "template.spec."+name, name), nodeSpec+name)
	}
	c.kubelet(c.either(p.spec, "template.spec.kubelet", "kubeletConfiguration"))
	c.limits(p)
	if weight := p.spec.take("weight"); weight.value == "0" {
		c.drop(weight.path, "In v1, no weight means 0.")
	} else {
		c.move(weight, "nodePool.weight")
	}
	c.dropFields(p.spec, "The workload pool scales with its pods, and cannot become a static one.", "replicas")
	c.disruption(p)
	if p.whole && c.name == karpenter.WorkloadPool {
		c.note(defaulted, "", "nodePool.template", "The rack's karpenter_node_labels are added, and its karpenter_node_taints apply unless the source has taints.")
	}
	c.dropFields(p.spec, "The pool always uses the rack's own node class, which takes the settings of a class in the same document.",
		"providerRef", "template.spec.nodeClassRef")
}

// either takes a field that has two places, of which only one may be used.
func (c *converter) either(parent field, first, second string) field {
	a, b := parent.take(first), parent.take(second)
	if a.present() && b.present() {
		c.exclusive(a, b)
	}
	if a.present() {
		return a
	}
	return b
}

func (c *converter) exclusive(a, b field) {
	c.Fail(b.path, "%s and %s are mutually exclusive; keep one", a.path, b.path)
}

// dropKeys drops the entries of a map whose keys are refused.
func (c *converter) dropKeys(f field, why string, refused func(key string) bool) {
	entries, _ := f.value.(document.Map)
	for _, key := range f.keys() {
		if refused(key) {
			delete(entries, key)
			c.drop(document.Join(f.path, key), why)
		}
	}
}

const provisionerName = "karpenter.sh/provisioner-name"

func (c *converter) labels(f field) {
	c.dropKeys(f, "The pool sets this label itself.", func(key string) bool {
		return key == params.LabelPool || key == provisionerName || key == karpv1.NodePoolLabelKey
	})
	c.move(f, nodeMetadata+"labels")
}

func (c *converter) annotations(f field) {
	entries, _ := f.value.(document.Map)
	for _, old := range []string{"karpenter.sh/do-not-consolidate", "karpenter.sh/do-not-evict"} {
		if value, ok := entries[old]; ok {
			delete(entries, old)
			if entries[karpv1.DoNotDisruptAnnotationKey] != "true" {
				entries[karpv1.DoNotDisruptAnnotationKey] = value
			}
			c.note(moved, document.Join(f.path, old), nodeMetadata+"annotations."+karpv1.DoNotDisruptAnnotationKey,
				fmt.Sprintf("%s is now %s, which holds back drift too.", old, karpv1.DoNotDisruptAnnotationKey))
		}
	}
	c.move(f, nodeMetadata+"annotations")
}

func (c *converter) kubelet(f field) {
	c.dropFields(f, "containerd is the only runtime.", "containerRuntime")
	if f.present() && c.at(kubeletPath) != nil {
		c.Fail(f.path, "the pool and its node class both have kubelet settings; keep one")
	}
	c.move(f, kubeletPath)
}

func (c *converter) limits(p part) {
	limits := p.spec.take("limits")
	if nested := limits.take("resources"); nested.present() {
		if len(limits.keys()) > 0 {
			c.exclusive(nested, limits.peek(limits.keys()[0]))
		}
		limits = nested
	}
	c.move(limits, "nodePool.limits")
	if !limits.present() && p.whole {
		c.note(defaulted, "", "nodePool.limits", "The source has no limits; "+c.setting("karpenter_cpu_limit and karpenter_memory_limit_gb", "cpu_limit and memory_limit_gb")+" apply.")
	}
}

const instanceLabel = "karpenter.k8s.aws/instance-"

// goneLabels are those that v1 refuses in a pool's requirements.
var goneLabels = []string{provisionerName, karpv1.NodePoolLabelKey, "karpenter.k8s.aws/instance-pods"}

func (c *converter) requirements(p part, f field) {
	const to = nodeSpec + "requirements"
	var list []any
	if f.present() {
		items, _ := f.value.([]any)
		for _, item := range items {
			// Early releases of the CDK add-on spell two fields short.
			for short, long := range map[string]string{"op": "operator", "vals": "values"} {
				if entry, ok := item.(document.Map); ok && entry[short] != nil && entry[long] == nil {
					entry[long] = entry[short]
					delete(entry, short)
				}
			}
		}
		list, _ = c.shape(f, to).([]any)
	}
	var kept []any
	constrained := map[string]bool{}
	for i, item := range list {
		key, from := document.Text(item, "key"), fmt.Sprintf("%s[%d]", f.path, i)
		if name, autoMode := strings.CutPrefix(key, "eks.amazonaws.com/instance-"); autoMode && karpv1.WellKnownLabels.Has(instanceLabel+name) {
			c.note(moved, from+".key", fmt.Sprintf("%s[%d].key", to, len(kept)), fmt.Sprintf("%s is EKS Auto Mode's label, and is now Karpenter's %s.", key, instanceLabel+name))
			key = instanceLabel + name
			item.(document.Map)["key"] = key // it has a key, so it is a map
		} else if strings.HasPrefix(key, "eks.amazonaws.com/") && !karpv1.WellKnownLabels.Has(key) {
			c.drop(from, "Karpenter has no label like "+key+", so it would narrow nothing.")
			continue
		}
		if slices.Contains(goneLabels, key) {
			c.drop(from, "A v1 pool cannot require "+key+".")
			continue
		}
		if len(kept) != i {
			c.note(moved, from, fmt.Sprintf("%s[%d]", to, len(kept)), fmt.Sprintf("%s is now %s[%d].", from, to, len(kept)))
		}
		kept, constrained[key], constrained[karpv1.NormalizedLabels[key]] = append(kept, item), true, true
	}
	if len(kept) > 0 {
		c.rewrite(f, to, kept, "")
	}
	switch {
	case p.form == provisioner:
		document.Put(c.config, c.provisionerDefaults(kept, constrained), strings.Split(to, ".")...)
	case len(kept) == 0 && (f.present() || p.whole || p.form == cdkPool):
		const narrowing = "architecture, capacity types, families and sizes"
		c.note(defaulted, "", to, "The source admits every instance type, which karpenter_config cannot say; "+
			c.setting(narrowing, narrowing)+" apply.")
	}
}

// provisionerDefaults adds the requirements that v1alpha5 filled in and v1 does not.
func (c *converter) provisionerDefaults(list []any, constrained map[string]bool) []any {
	add := func(key, operator string, values ...string) {
		to := fmt.Sprintf("%srequirements[%d]", nodeSpec, len(list))
		list = append(list, document.Map{"key": key, "operator": operator, "values": values})
		c.note(defaulted, "", to, fmt.Sprintf("%s is set to %s %s %s. A Provisioner implied it, and v1 implies nothing.", to, key, operator, values))
	}
	for _, implied := range [][2]string{
		{corev1.LabelOSStable, "linux"}, {corev1.LabelArchStable, "amd64"}, {karpv1.CapacityTypeLabelKey, karpv1.CapacityTypeOnDemand},
	} {
		if !constrained[implied[0]] {
			add(implied[0], "In", implied[1])
		}
	}
	if !constrained[corev1.LabelInstanceTypeStable] && !constrained[awsv1.LabelInstanceFamily] &&
		!constrained[awsv1.LabelInstanceCategory] && !constrained[awsv1.LabelInstanceGeneration] {
		add(awsv1.LabelInstanceCategory, "In", "c", "m", "r")
		add(awsv1.LabelInstanceGeneration, "Gt", "2")
	}
	return list
}
