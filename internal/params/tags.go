package params

import (
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// EC2's limits. Of an instance's 50 tags, ten are left for those that rackd, EKS and Karpenter add.
const maxTags, MaxTagKey, MaxTagValue = 40, 128, 256

// tags are AWS tags, written as key=value.
func tags(reserved func(key string) bool) syntax[map[string]string] {
	parse := func(text string) (string, []problem) {
		seen := map[string]bool{}
		return eachItem(text, maxTags, func(item string) (string, []problem) {
			key, value, ok := cutPair(item)
			switch {
			case !ok || key == "":
				return refuse("takes tags as key=value, not %s", wording.Quote(item))
			case !utf8.ValidString(item) || strings.ContainsFunc(item, unicode.IsControl):
				return refuse("has tag %s, with a character that cannot be printed", wording.Quote(item))
			case utf8.RuneCountInString(key) > MaxTagKey || utf8.RuneCountInString(value) > MaxTagValue:
				return refuse("has tag %s, but a key has at most %d characters and a value %d", wording.Quote(item), MaxTagKey, MaxTagValue)
			case reserved(key):
				return refuse("cannot set tag %s, which is reserved for the rack's name", key)
			case strings.HasPrefix(strings.ToLower(key), "aws:"):
				return refuse("cannot set tag %s: AWS reserves the keys that start with aws:", wording.Quote(key))
			case seen[key]:
				return refuse("sets tag %s twice", wording.Quote(key))
			}
			seen[key] = true
			return key + "=" + value, nil
		})
	}
	return syntax[map[string]string]{kind: TypeList, parse: parse, decode: pairs}
}

// namingTags name the rack on its instances. Convox takes them in its tags, and then overrides them on every node group.
var namingTags = []string{"Name", "Rack"}

// rackTags are tags that may be written with the namingTags, and read without them.
func rackTags() syntax[map[string]string] {
	s := tags(func(string) bool { return false })
	s.decode = func(canonical string) map[string]string {
		decoded := pairs(canonical)
		maps.DeleteFunc(decoded, func(key, _ string) bool { return slices.Contains(namingTags, key) })
		return decoded
	}
	return s
}

// IgnoredTags lists the keys in the value of Tags that rackd stores and puts on nothing.
func IgnoredTags(values rack.Values) []string {
	written := pairs(Tags.Text(values))
	return slices.DeleteFunc(slices.Clone(namingTags), func(key string) bool { _, has := written[key]; return !has })
}

// EncodeTags writes tags as a value of Tags, in the order of their keys.
func EncodeTags(tags map[string]string) string {
	var written []string
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		written = append(written, key+"="+tags[key])
	}
	return strings.Join(written, ",")
}
