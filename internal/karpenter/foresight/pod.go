package foresight

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	podresources "k8s.io/component-helpers/resource"
	"sigs.k8s.io/karpenter/pkg/scheduling"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/rackd/rackd/internal/karpenter/document"
	"github.com/rackd/rackd/internal/rack"
)

// workload is what a document asks of a node.
type workload struct {
	name        string
	terms       []term // any one will do
	tolerations []corev1.Toleration
	requests    corev1.ResourceList
	claims      bool // it asks for devices through dynamic resource allocation
	warnings    []rack.Finding
}

// term is the node selector together with one term of the required node affinity.
type term struct {
	requirements []written
	parsed       []*scheduling.Requirement // one for each of requirements
	impossible   string                    // why no new node meets it, whatever its labels
}

// podSpecPaths are where kinds and fragments keep a pod's spec, the deepest first.
var podSpecPaths = []string{
	"spec.jobTemplate.spec.template.spec", "jobTemplate.spec.template.spec",
	"spec.template.spec", "template.spec", "spec", "",
}

func readWorkload(text string) (workload, error) {
	objects, err := document.Read(text)
	if err != nil {
		return workload{}, err
	}
	var found []foundPod
	for _, object := range objects {
		found = append(found, findPodSpecs(object)...)
	}
	if len(found) == 0 {
		return workload{}, document.Refuse("", "it holds no pod: give a Pod, a Deployment or the like, "+
			"or a pod spec with containers, nodeSelector, affinity or tolerations")
	}
	w, err := readPod(found[0])
	if err == nil && len(found) > 1 {
		var others []string
		for _, other := range found[1:] {
			others = append(others, other.name)
		}
		w.warn("other_workloads", "Send each workload on its own.", "Only %s is placed; the document also holds %s.", w.name, list(others, "and"))
	}
	return w, err
}

// foundPod is the spec of a pod, and where it was found.
type foundPod struct {
	name, path   string
	spec, object document.Map
}

func findPodSpecs(object document.Map) []foundPod {
	kind, name := document.Text(object, "kind"), workloadName(object)
	// A custom resource may have fields of the same names for purposes of its own, so its templates come first.
	if nested := nestedPodSpecs(object, object, ""); len(nested) > 1 {
		for i := range nested {
			nested[i].name += " (" + nested[i].path + ")"
		}
		return nested
	} else if len(nested) == 1 {
		return nested
	}
	for _, path := range podSpecPaths {
		spec, _ := document.At(object, strings.FieldsFunc(path, func(r rune) bool { return r == '.' })...).(document.Map)
		// Other kinds, such as PersistentVolumeClaim, have fields of these names too.
		fragment := kind == "" || strings.EqualFold(kind, "Pod") || strings.Contains(path, "template")
		for _, key := range []string{"containers", "initContainers", "nodeSelector", "affinity", "tolerations", "resources"} {
			if spec[key] != nil && (fragment || key == "containers") {
				return []foundPod{{name, path, spec, object}}
			}
		}
	}
	return nil
}

// nestedPodSpecs finds every spec that lists containers, however deep it lies.
func nestedPodSpecs(object document.Map, value any, path string) (found []foundPod) {
	switch value := value.(type) {
	case []any:
		for i, item := range value {
			found = append(found, nestedPodSpecs(object, item, fmt.Sprintf("%s[%d]", path, i))...)
		}
	case document.Map:
		if _, listed := value["containers"].([]any); listed && strings.HasSuffix(strings.ToLower(path), "spec") {
			return []foundPod{{workloadName(object), path, value, object}}
		}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if key != "status" && key != "metadata" {
				found = append(found, nestedPodSpecs(object, value[key], document.Join(path, key))...)
			}
		}
	}
	return found
}

func workloadName(object document.Map) string {
	kind := cmp.Or(document.Text(object, "kind"), "Pod")
	if name := document.Text(object, "metadata", "name"); name != "" {
		return kind + "/" + name
	}
	return kind
}

func readPod(found foundPod) (workload, error) {
	w, raw, path, object := workload{name: found.name}, found.spec, found.path, found.object
	volumes, _ := raw["volumes"].([]any)
	claims := document.At(object, "spec", "volumeClaimTemplates") != nil ||
		slices.ContainsFunc(volumes, func(volume any) bool { return document.At(volume, "persistentVolumeClaim") != nil })
	delete(raw, "volumes") // they hold file modes, the one place where 0644 is meant as octal

	var shaper document.Shaper
	shaped := shaper.Shape(raw, reflect.TypeFor[corev1.PodSpec](), path)
	if err := shaper.Err(); err != nil {
		return w, err
	}
	var spec corev1.PodSpec
	if err := document.Recode(shaped, &spec); err != nil {
		return w, document.Refuse(path, "%v", err)
	}
	w.terms = readTerms(spec, path, &shaper)
	w.tolerations = readTolerations(spec, path, &shaper)
	w.requests = readRequests(spec, path, &shaper)
	w.claims = podutils.HasDRARequirements(&corev1.Pod{Spec: spec})

	if unknown := append(misplaced(object, path), shaper.Unknown...); len(unknown) > 0 {
		w.warn("unknown_field", "Check the spelling and the indentation.", "Kubernetes has no field %s, so it is ignored.", list(unknown, "or"))
	}
	for _, name := range []corev1.ResourceName{corev1.ResourceMemory, corev1.ResourceEphemeralStorage} {
		if request := w.requests[name]; request.Sign() > 0 && request.CmpInt64(1e6) < 0 {
			w.warn("request_without_unit", "Write Mi or Gi: a bare number is bytes, and m is thousandths of one.",
				"The pod asks for %s of %s, which is less than a megabyte.", request.String(), name)
		}
	}
	if unjudged := notJudged(object, spec, claims); len(unjudged) > 0 {
		w.warn("not_evaluated", "", "The answer does not account for %s.", list(unjudged, "or"))
	}
	return w, shaper.Err()
}

// misplaced finds scheduling fields that are indented too little to be in the pod's spec.
func misplaced(object document.Map, path string) (paths []string) {
	parent, at := object, ""
	for step := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '.' }) {
		for _, key := range []string{"nodeSelector", "affinity", "tolerations"} {
			if parent[key] != nil {
				paths = append(paths, document.Join(at, key))
			}
		}
		parent, _ = parent[step].(document.Map)
		at = document.Join(at, step)
	}
	return paths
}

func notJudged(object document.Map, spec corev1.PodSpec, claims bool) (parts []string) {
	add := func(present bool, part string) {
		if present {
			parts = append(parts, part)
		}
	}
	add(document.Text(object, "kind") == "DaemonSet", "its being a DaemonSet, for which Karpenter launches no node")
	add(spec.NodeName != "", "nodeName, which bypasses the scheduler")
	add(spec.Affinity != nil && (spec.Affinity.PodAffinity != nil || spec.Affinity.PodAntiAffinity != nil), "affinity to other pods")
	add(len(spec.TopologySpreadConstraints) > 0, "topology spread")
	add(len(spec.ResourceClaims) > 0 && !podutils.HasDRARequirements(&corev1.Pod{Spec: spec}), "resource claims that no container uses")
	add(claims, "the zones of persistent volumes")
	return parts
}

func (w *workload) warn(code, remedy, format string, args ...any) {
	w.warnings = append(w.warnings, rack.Finding{Code: code, Message: fmt.Sprintf(format, args...), Resource: w.name, Remedy: remedy})
}

// maxConstraints bounds the work of one request: each is judged for every pool.
const maxConstraints = 200

func readTerms(spec corev1.PodSpec, path string, shaper *document.Shaper) []term {
	var selector []written
	for _, key := range slices.Sorted(maps.Keys(spec.NodeSelector)) {
		selector = append(selector, written{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{spec.NodeSelector[key]}})
		checkRequirement(selector[len(selector)-1], document.Join(path, "nodeSelector."+key), shaper)
	}
	required := []corev1.NodeSelectorTerm{{}}
	affinity := spec.Affinity != nil && spec.Affinity.NodeAffinity != nil && spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil
	termsPath := document.Join(path, "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms")
	if affinity {
		if required = spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms; len(required) == 0 {
			shaper.Fail(termsPath, "needs at least one term")
		}
	}
	var terms []term
	count := 0
	for i, source := range required {
		if count += len(selector) + max(len(source.MatchExpressions), 1); count > maxConstraints {
			shaper.Fail(path, "the node selector and affinity come to more than %d requirements", maxConstraints)
			break
		}
		t := term{requirements: slices.Clone(selector)}
		for j, e := range source.MatchExpressions {
			t.requirements = append(t.requirements, written{Key: e.Key, Operator: e.Operator, Values: e.Values})
			checkRequirement(t.requirements[len(t.requirements)-1], fmt.Sprintf("%s[%d].matchExpressions[%d]", termsPath, i, j), shaper)
		}
		switch {
		case len(source.MatchFields) > 0:
			t.impossible = "The pod's affinity uses matchFields, for which Karpenter launches no node."
		case affinity && len(source.MatchExpressions) == 0:
			t.impossible = "The pod's affinity term is empty, and an empty term matches no node."
		default:
			if clash := contradiction(t.requirements); clash != nil {
				t.impossible = fmt.Sprintf("The pod asks for both %s, which no node can meet.", describeRequirements(clash))
			}
		}
		for _, r := range t.requirements {
			t.parsed = append(t.parsed, newRequirement(r))
		}
		terms = append(terms, t)
	}
	return terms
}

func checkRequirement(r written, path string, shaper *document.Shaper) {
	if len(validation.IsQualifiedName(r.Key)) > 0 {
		shaper.Fail(path, "%.80q is not a label key", r.Key)
	}
	switch r.Operator {
	case corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn:
		if len(r.Values) == 0 {
			shaper.Fail(path, "operator %s needs values", r.Operator)
		}
		for _, value := range r.Values {
			if len(validation.IsValidLabelValue(value)) > 0 {
				shaper.Fail(path, "%.80q is not a label value", value)
			}
		}
	case corev1.NodeSelectorOpExists, corev1.NodeSelectorOpDoesNotExist:
		if len(r.Values) > 0 {
			shaper.Fail(path, "operator %s takes no values", r.Operator)
		}
	case corev1.NodeSelectorOpGt, corev1.NodeSelectorOpLt:
		if !oneInteger(r.Values) {
			shaper.Fail(path, "operator %s takes exactly one whole number", r.Operator)
		}
	default:
		shaper.Fail(path, "operator %.40q is not one of In, NotIn, Exists, DoesNotExist, Gt and Lt", r.Operator)
	}
}

func readTolerations(spec corev1.PodSpec, path string, shaper *document.Shaper) []corev1.Toleration {
	for i, t := range spec.Tolerations {
		at := fmt.Sprintf("%s[%d]", document.Join(path, "tolerations"), i)
		switch {
		case !slices.Contains([]corev1.TolerationOperator{"", "Equal", "Exists", "Gt", "Lt"}, t.Operator):
			shaper.Fail(at, "operator %.40q is not one of Equal, Exists, Gt and Lt", t.Operator)
		case !slices.Contains([]corev1.TaintEffect{"", "NoSchedule", "PreferNoSchedule", "NoExecute"}, t.Effect):
			shaper.Fail(at, "effect %.40q is not one of NoSchedule, PreferNoSchedule and NoExecute", t.Effect)
		case t.Key == "" && t.Operator != corev1.TolerationOpExists:
			shaper.Fail(at, "a toleration with no key needs operator Exists")
		}
	}
	return spec.Tolerations
}

// readRequests totals the pod's requests as the scheduler does. A limit stands in for a missing request.
func readRequests(spec corev1.PodSpec, path string, shaper *document.Shaper) corev1.ResourceList {
	names := map[corev1.ResourceName]bool{}
	fill := func(r *corev1.ResourceRequirements, at string) {
		requests := corev1.ResourceList{}
		maps.Copy(requests, r.Limits)
		maps.Copy(requests, r.Requests)
		for _, name := range slices.Sorted(maps.Keys(requests)) {
			names[name] = true
			request := requests[name]
			if limit, limited := r.Limits[name]; request.Sign() < 0 || limited && request.Cmp(limit) > 0 {
				shaper.Fail(document.Join(path, at), "the request for %s must be between 0 and its limit", name)
			} else if strings.Contains(string(name), "/") && request.MilliValue()%1000 != 0 {
				shaper.Fail(document.Join(path, at), "Kubernetes takes only whole numbers of %s, even for a fractional GPU", name)
			}
		}
		r.Requests = requests
	}
	for i := range spec.InitContainers {
		fill(&spec.InitContainers[i].Resources, fmt.Sprintf("initContainers[%d].resources", i))
	}
	for i := range spec.Containers {
		fill(&spec.Containers[i].Resources, fmt.Sprintf("containers[%d].resources", i))
	}
	// A bare resources block is a container's, pasted without its container.
	if spec.Resources != nil && len(spec.Containers) == 0 {
		fill(spec.Resources, "resources")
		spec.Containers, spec.Resources = []corev1.Container{{Resources: *spec.Resources}}, nil
	}
	if len(names)+len(spec.Overhead)+len(spec.InitContainers) > maxConstraints {
		shaper.Fail(path, "the pod has more than %d resources and init containers", maxConstraints)
		return nil
	}
	requests := podresources.PodRequests(&corev1.Pod{Spec: spec}, podresources.PodResourcesOptions{})
	if spec.Resources != nil {
		for name, limit := range spec.Resources.Limits {
			if _, requested := requests[name]; !requested && podresources.IsSupportedPodLevelResource(name) {
				requests[name] = limit
			}
		}
	}
	return requests
}
