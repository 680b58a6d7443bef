package karpenter

import (
	"slices"
	"strconv"
	"strings"
	"time"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/karpenter/document"
	"github.com/rackd/rackd/internal/params"
)

// A reading is a live pool and its class in the syntax of the flat parameters. Its methods return
// "" for what is absent or has no such form.
type reading struct{ pool, class fields }

func (r reading) node(key string) any          { return document.At(r.pool, "template", "spec", key) }
func (r reading) disruption(key string) string { return document.Text(r.pool, "disruption", key) }
func (r reading) cpu() string                  { return inUnits(document.At(r.pool, "limits", "cpu"), 1) }
func (r reading) memory() string               { return inUnits(document.At(r.pool, "limits", "memory"), 1<<30) }
func (r reading) volumeType() string           { return asString(r.volume()["volumeType"]) }
func (r reading) tokens() string               { return document.Text(r.class, "metadataOptions", "httpTokens") }
func (r reading) budgets() []any               { return asList(document.At(r.pool, "disruption", "budgets")) }

func (r reading) hopLimit() int {
	return asInt(document.At(r.class, "metadataOptions", "httpPutResponseHopLimit"))
}

// bottlerocket reports whether the class has that system's image and its data volume.
func (r reading) bottlerocket() bool {
	return amiFamily(r.class) == params.OSBottlerocket && volumeAt(r.class, dataDevice) != nil
}

// volume is the ebs object of the disk that the flat parameters describe.
func (r reading) volume() fields {
	if r.bottlerocket() {
		return volumeAt(r.class, dataDevice)
	}
	return rootVolume(r.class)
}

// image is a field of the class's only AMI selector.
func (r reading) image(key string) string {
	if terms := asList(r.class["amiSelectorTerms"]); len(terms) == 1 {
		return document.Text(terms[0], key)
	}
	return ""
}

// alias is the class's alias, if karpenter_ami_alias can name it.
func (r reading) alias() string {
	alias, _ := params.PoolAlias.Parse(r.image("alias"))
	return alias
}

func (r reading) ami() string {
	if r.class["amiFamily"] != awsv1.AMIFamilyAL2023 {
		return ""
	}
	return r.image("id")
}

func inUnits(value any, unit int64) string {
	quantity, ok := parseQuantity(scalarText(value))
	if n := quantity.Value(); ok && quantity.CmpInt64(n) == 0 && n%unit == 0 {
		return strconv.FormatInt(n/unit, 10)
	}
	return ""
}

// disk is the root disk's size, or "" if that is the size which the pool would inherit.
func (r reading) disk(inherited int) string {
	if gib := inUnits(r.volume()["volumeSize"], 1<<30); gib != strconv.Itoa(inherited) {
		return gib
	}
	return ""
}

func (r reading) allowed(key string) string {
	var values []string
	for _, requirement := range asList(r.node("requirements")) {
		if document.At(requirement, "key") == key && document.At(requirement, "operator") == "In" {
			for _, value := range asList(document.At(requirement, "values")) {
				values = append(values, asString(value))
			}
		}
	}
	return strings.Join(values, ",")
}

// budget is the pool's budget that holds at all times and for every reason.
func (r reading) budget() string {
	for _, budget := range r.budgets() {
		if len(asObject(budget)) == 1 {
			return document.Text(budget, "nodes")
		}
	}
	return ""
}

// emptyBudget is the pool's budget that holds at all times and only for empty nodes.
func (r reading) emptyBudget() string {
	for _, budget := range r.budgets() {
		if document.At(budget, "schedule") == nil && same(document.At(budget, "reasons"), []any{reasonEmpty}, "") {
			return document.Text(budget, "nodes")
		}
	}
	return ""
}

func (r reading) window() window {
	i := slices.IndexFunc(r.budgets(), isWindow)
	if i < 0 {
		return window{}
	}
	budget := r.budgets()[i]
	duration, _ := time.ParseDuration(document.Text(budget, "duration")) // the CRD demands one with a schedule
	return window{document.Text(budget, "schedule"), params.ShortDuration(duration)}
}

func (r reading) labels(except ...string) string {
	labels := asObject(document.At(r.pool, "template", "metadata", "labels"))
	var pairs []string
	for _, key := range sortedKeys(labels) {
		if key != params.LabelPool && !slices.Contains(except, key) && poolLabelProblem(key) == "" {
			pairs = append(pairs, key+"="+asString(labels[key]))
		}
	}
	return strings.Join(pairs, ",")
}

// taints also reports whether the pool has the one taint that is to be left out.
func (r reading) taints(except k8s.Taint) (list string, excepted bool) {
	var written []string
	for _, item := range asList(r.node("taints")) {
		if taint := readTaint(item); taint == except {
			excepted = true
		} else {
			written = append(written, taint.String())
		}
	}
	return strings.Join(written, ","), excepted
}
