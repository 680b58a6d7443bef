package convert

import (
	"cmp"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/karpenter/document"
	"github.com/rackd/rackd/internal/params"
)

// form is a way of describing a pool or a node class.
type form string

const (
	provisioner  form = "v1alpha5 Provisioner"
	betaPool     form = "v1beta1 NodePool"
	v1Pool       form = "v1 NodePool"
	cdkPool      form = "CDK NodePoolSpec"
	nodeTemplate form = "v1alpha1 AWSNodeTemplate"
	betaClass    form = "v1beta1 EC2NodeClass"
	v1Class      form = "v1 EC2NodeClass"
)

func (f form) isClass() bool { return f == nodeTemplate || f == betaClass || f == v1Class }

// part is one recognised object.
type part struct {
	form form
	spec field
	// whole is false for a fragment of v1, whose omissions are not choices.
	whole bool
}

var (
	kinds = []string{"Provisioner", "NodePool", "AWSNodeTemplate", "EC2NodeClass", "NodeOverlay"}

	// sections hold fields, and have no meaning of their own.
	sections = []string{"template", "spec", "metadata", "disruption", "consolidation", "provider"}

	flatPoolFields = []string{
		"annotations", "consolidation", "kubeletConfiguration", "labels", "limits", "provider", "providerRef", "requirements",
		"startupTaints", "taints", "ttlSecondsAfterEmpty", "ttlSecondsUntilExpired", "weight",
	}
	// classFields have the same name and meaning in every version that has them.
	classFields = []string{
		"associatePublicIPAddress", "blockDeviceMappings", "capacityReservationSelectorTerms", "context", "detailedMonitoring",
		"instanceStorePolicy", "ipPrefixCount", "metadataOptions", "userData",
	}
	otherClassFields = []string{"amiFamily", "amiSelector", "amiSelectorTerms", "kubelet", "tags"}

	fieldNames = slices.Concat(flatPoolFields, classFields, otherClassFields, []string{
		"budgets", "consolidateAfter", "consolidationPolicy", "disruption", "expireAfter", "template", "terminationGracePeriod",
	})
)

func (f field) has(paths ...string) bool {
	return slices.ContainsFunc(paths, func(path string) bool { return f.peek(path).present() })
}

// recognise finds the one pool and the one class, in that order, and notes what else there is.
func (c *converter) recognise(objects []document.Map) ([]part, error) {
	var pools, classes []part
	for _, object := range objects {
		root := field{value: object}
		if root.has("spec.template.spec.containers", "spec.template.spec.nodeSelector", "spec.containers") && len(objects) == 1 {
			return nil, document.Refuse("", "it is a workload, not a pool; placement shows where it would run")
		}
		if err := checkFragment(root); err != nil {
			return nil, err
		}
		parts, err := c.partsOf(root)
		if err != nil {
			return nil, err
		}
		for _, p := range parts {
			if p.form.isClass() {
				classes = append(classes, p)
			} else {
				pools = append(pools, p)
			}
		}
	}
	switch {
	case len(pools) > 1 || len(classes) > 1:
		return nil, document.Refuse("", "it holds %d pools and %d node classes, and does not say which go together; "+
			"give each its kind and its name, and each pool a reference to its class", len(pools), len(classes))
	case len(pools)+len(classes) == 0 && document.Text(objects[0], "kind") != "":
		return nil, document.Refuse("kind", "%+.60q is not one of %s", document.Text(objects[0], "kind"), strings.Join(kinds, ", "))
	case len(pools)+len(classes) == 0:
		return nil, document.Refuse("", "it holds no Provisioner, NodePool, NodePoolSpec or node class, nor any field of one")
	}
	if len(pools) == 1 && pools[0].spec.has("provider") {
		if len(classes) == 1 {
			return nil, document.Refuse(pools[0].spec.peek("provider").path, "an inline provider and a node class are mutually exclusive")
		}
		classes = []part{{nodeTemplate, pools[0].spec.take("provider"), true}}
	}
	return append(pools, classes...), nil
}

// checkFragment refuses a fragment that was cut too short for its form to be recognised, and says what it lacks.
func checkFragment(root field) error {
	if root.has("kind", "spec", "template", "disruption") || root.has(flatPoolFields...) {
		return nil
	}
	for _, key := range []string{"budgets", "consolidateAfter", "consolidationPolicy"} {
		if root.has(key) {
			return document.Refuse(key, "it belongs under `disruption:`; include that line")
		}
	}
	switch {
	case root.has("key") && root.has("operator", "op"):
		return document.Refuse("", "it is a list of requirements, which belongs under `requirements:`; include that line")
	case root.has("metadata.annotations", "metadata.labels") && len(root.keys()) == 1:
		return document.Refuse("metadata", "alone, it could be a pod's or a node's, and karpenter_config holds nothing about pods; "+
			"if it is meant for every node of the pool, put it under `template:`")
	}
	return nil
}

func (c *converter) partsOf(root field) ([]part, error) {
	kind, apiVersion := document.Text(root.value, "kind"), document.Text(root.value, "apiVersion")
	group, version, _ := strings.Cut(apiVersion, "/")
	var p part
	switch meant := slices.IndexFunc(kinds, func(k string) bool { return strings.EqualFold(k, strings.TrimSpace(kind)) }); {
	case meant >= 0 && kinds[meant] != kind:
		return nil, document.Refuse("kind", "%+.60q must be written %s: Kubernetes reads a kind exactly, letter case included", kind, kinds[meant])
	case kind == "" && root.has("nodePool", "nodePoolSpec", "ec2NodeClass", "ec2NodeClassSpec"):
		return c.wrapped(root), nil
	case kind == "" && !root.has("spec"):
		p.spec = root
		p.form = guess(root, cdkPool)
	default:
		p = part{spec: root.take("spec"), whole: kind != ""}
		if p.form = formOf(kind, version, p.spec); p.form != "" {
			if _, ok := p.spec.value.(document.Map); !ok {
				return nil, document.Refuse("spec", "a %s needs a spec of `key: value` entries", cmp.Or(kind, "fragment"))
			}
			c.dropEnvelope(root)
		}
	}
	switch {
	case p.form == "":
		c.drop(cmp.Or(kind, "A document"), "It is neither a pool nor a node class.")
		return nil, nil
	case kind != "" && version != "" && (!strings.HasPrefix(string(p.form), version+" ") || !strings.Contains(group, "karpenter")):
		return nil, document.Refuse("apiVersion", "%.60q has no kind %s that can be converted", apiVersion, kind)
	}
	return []part{p}, nil
}

// wrapped reads a value of karpenter_config, or the properties of the CDK add-on.
func (c *converter) wrapped(root field) (parts []part) {
	for _, key := range []string{"nodePool", "nodePoolSpec", "ec2NodeClass", "ec2NodeClassSpec"} {
		spec := root.take(key)
		if !spec.present() {
			continue
		}
		if _, ok := spec.value.(document.Map); !ok {
			c.Fail(key, "expected an object of `key: value` entries")
		}
		form := map[string]form{"nodePool": poolVersion(spec), "nodePoolSpec": cdkPool, "ec2NodeClass": v1Class, "ec2NodeClassSpec": betaClass}[key]
		parts = append(parts, part{form: form, spec: spec})
	}
	c.dropRest(root)
	return parts
}

// kubeletAnnotation is where Karpenter 1.0 keeps a v1beta1 pool's kubelet settings, which win over those of its class.
const kubeletAnnotation = "compatibility.karpenter.sh/v1beta1-kubelet-conversion"

func (c *converter) dropEnvelope(root field) {
	root.take("kind")
	root.take("apiVersion")
	root.take("status")
	if name := root.take("metadata.name"); name.present() && name.value != c.name {
		c.drop(name.path, "The result configures the pool and the class named "+c.name+", so a pod that selects the old pool by name has to change.")
	}
	annotations, _ := root.peek("metadata.annotations").value.(document.Map)
	if text, annotated := annotations[kubeletAnnotation].(string); annotated {
		delete(annotations, kubeletAnnotation)
		c.annotated.path = document.Join("metadata.annotations", kubeletAnnotation)
		if settings, err := document.Read(text); err == nil {
			c.annotated.value = settings[0]
		} else if text != "null" {
			c.Fail(c.annotated.path, "expected the kubelet's settings, as JSON")
		}
		if len(annotations) == 0 {
			root.take("metadata.annotations")
		}
	}
	c.dropFields(root, "They belong to the object, and not to its nodes.", "metadata.labels", "metadata.annotations")
	root.take("metadata")
	c.dropRest(root)
}

func formOf(kind, version string, spec field) form {
	switch {
	case kind == "":
		return guess(spec, provisioner)
	case kind == "Provisioner":
		return provisioner
	case kind == "AWSNodeTemplate":
		return nodeTemplate
	case kind == "NodePool" && version == "v1beta1":
		return betaPool
	case kind == "NodePool" && version == "":
		return poolVersion(spec)
	case kind == "NodePool":
		return v1Pool
	case kind == "EC2NodeClass" && version == "v1beta1":
		return betaClass
	case kind == "EC2NodeClass":
		return v1Class
	}
	return ""
}

// guess names the form of a fragment by its fields. flat is the form that has a pool's fields at
// the top: a Provisioner under spec, and the CDK's without.
func guess(spec field, flat form) form {
	v1Only := document.Text(spec.value, "disruption", "consolidationPolicy") == params.WhenEmptyOrUnderutilized
	switch {
	case spec.has("template"):
		return poolVersion(spec)
	case spec.has("providerRef", "provider", "kubeletConfiguration", "limits.resources"):
		return provisioner
	case spec.has("disruption") && flat == cdkPool && (poolVersion(spec) == betaPool || spec.has(flatPoolFields...) && !v1Only):
		return cdkPool
	case spec.has("disruption") && !spec.has("consolidation", "ttlSecondsAfterEmpty", "ttlSecondsUntilExpired"):
		return poolVersion(spec)
	case spec.has(flatPoolFields...):
		return flat
	case spec.has("amiSelector", "subnetSelector", "securityGroupSelector"):
		return nodeTemplate
	case spec.has(classFields...), spec.has(otherClassFields...):
		return v1Class
	}
	return ""
}

func poolVersion(spec field) form {
	if spec.has("disruption.expireAfter", "template.spec.kubelet", "template.spec.nodeClassRef.apiVersion") ||
		document.Text(spec.value, "disruption", "consolidationPolicy") == whenUnderutilized {
		return betaPool
	}
	return v1Pool
}
