package sandbox

import (
	"maps"
	"slices"
	"strconv"
)

// fields are a request's parameters, with the keys of EC2's query protocol.
func (call *rpc) fields() map[string]string {
	flat := map[string]string{}
	for key := range call.form {
		flat[key] = call.form.Get(key)
	}
	return flat
}

// listOf reads KEY.1, KEY.2 and so on.
func listOf(flat map[string]string, key string) (values []string) {
	for i := 1; ; i++ {
		value, ok := flat[key+"."+strconv.Itoa(i)]
		if !ok {
			return values
		}
		values = append(values, value)
	}
}

// itemsOf reads the trees below the keys 1, 2 and so on.
func itemsOf(flat map[string]string) (items []map[string]string) {
	for i := 1; ; i++ {
		item := under(flat, strconv.Itoa(i))
		if len(item) == 0 {
			return items
		}
		items = append(items, item)
	}
}

// tagsOf reads 1.Key, 1.Value and so on.
func tagsOf(flat map[string]string) map[string]string {
	tags := map[string]string{}
	for _, tag := range itemsOf(flat) {
		tags[tag["Key"]] = tag["Value"]
	}
	return tags
}

func tagSet(tags map[string]string) element {
	set := parent("tagSet")
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		set.Children = append(set.Children, parent("item", leaf("key", key), leaf("value", tags[key])))
	}
	return set
}

// selects reports whether a resource passes every filter of the request. Attributes are keyed by
// the filters' names. Values have no wildcards.
func (call *rpc) selects(attributes, tags map[string]string) bool {
	all := map[string]string{}
	maps.Copy(all, attributes)
	for key, value := range tags {
		all["tag:"+key] = value
	}
	for _, filter := range itemsOf(under(call.fields(), "Filter")) {
		passes := slices.ContainsFunc(listOf(filter, "Value"), func(wanted string) bool {
			if filter["Name"] == "tag-key" {
				_, tagged := tags[wanted]
				return tagged
			}
			value, has := all[filter["Name"]]
			return has && value == wanted
		})
		if !passes {
			return false
		}
	}
	return true
}
