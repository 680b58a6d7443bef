// Package convoxmade makes the pools and classes that Convox's Terraform gives a rack, for the sandbox
// and for tests. It shares no code with package karpenter, so that adoption is tried against objects
// that do not have rackd's assumptions.
//
// The pools of 3.24.9 and the build and additional classes of 3.25.7 follow Convox's Terraform. What else
// changed after 3.24.9 follows its documentation. karpenter_config and overlays are left out.
package convoxmade

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"strconv"
	"strings"

	"github.com/rackd/rackd/internal/rack"
)

// Rack is a Convox rack with Karpenter on.
type Rack struct {
	Cluster string
	Version rack.Version
	// Params are as `convox rack params set` takes them. Convox's version must have them.
	Params map[string]string
}

type object = map[string]any

// Objects are the rack's classes and then its pools, with no labels and none of the API server's defaults.
func Objects(r Rack) ([]rack.Object, error) {
	entries, err := r.entries()
	if err != nil {
		return nil, err
	}
	var classes, pools []rack.Object
	add := func(name string, class, pool object) {
		classes = append(classes, rack.Object{Kind: rack.KindNodeClass, Name: name, Spec: class})
		pools = append(pools, rack.Object{Kind: rack.KindNodePool, Name: name, Spec: pool})
	}
	add("workload", r.workloadClass(), r.workloadPool())
	if r.Params["build_node_enabled"] == "true" {
		add("build", r.buildClass(), r.buildPool())
	}
	for _, entry := range entries {
		add(entry["name"], r.additionalClass(entry), r.additionalPool(entry))
	}
	return append(classes, pools...), nil
}

// entries are the additional pools, with every field as text, as Terraform gets them.
func (r Rack) entries() ([]map[string]string, error) {
	var decoded []object
	decoder := json.NewDecoder(strings.NewReader(r.param("additional_karpenter_nodepools_config", "[]")))
	decoder.UseNumber()
	if err := decoder.Decode(&decoded); err != nil {
		return nil, fmt.Errorf("read additional_karpenter_nodepools_config: %w", err)
	}
	entries := make([]map[string]string, len(decoded))
	for i, fields := range decoded {
		entries[i] = map[string]string{}
		for key, value := range fields {
			entries[i][key] = fmt.Sprint(value)
		}
	}
	return entries, nil
}

func (r Rack) param(name, byDefault string) string { return cmp.Or(r.Params[name], byDefault) }

func (r Rack) from(minor, patch int) bool {
	return !r.Version.Before(rack.Version{Major: 3, Minor: minor, Patch: patch})
}

// number is the first of the texts that is a number other than zero.
func number(texts ...string) int64 {
	for _, text := range texts {
		if n, _ := strconv.ParseInt(text, 10, 64); n != 0 {
			return n
		}
	}
	return 0
}

func split(list string) (items []any) {
	for item := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' }) {
		items = append(items, item)
	}
	return items
}

// pairs reads key=value items over those that are given.
func pairs(list string, given object) object {
	all := maps.Clone(given)
	for _, item := range split(list) {
		key, value, _ := strings.Cut(fmt.Sprint(item), "=")
		all[key] = value
	}
	return all
}

var graviton = regexp.MustCompile(`^(a1|[a-z]+\d+g)`)

func arch(instanceType string) string {
	if graviton.MatchString(instanceType) {
		return "arm64"
	}
	return "amd64"
}
