package params

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/wording"
)

// MaxAdditionalGroups is how many additional groups a rack may have, those for builds included.
const MaxAdditionalGroups = 30

// The values of AdditionalGroup.CapacityType, which are EKS's.
const (
	GroupOnDemand = "ON_DEMAND"
	GroupSpot     = "SPOT"
)

// AdditionalGroup is an entry of AdditionalNodeGroups or AdditionalBuildGroups, with its defaults filled in.
type AdditionalGroup struct {
	ID               int // its identity within its list, and part of its group's name
	Type             string
	Disk             int // in GiB; 0 follows NodeDisk
	CapacityType     string
	MinSize, MaxSize int
	Label            string
	Dedicated        bool   // never set for a build group, which always has the build taint
	AMI              string // empty: EKS's own image
	Tags             map[string]string
}

// groupEntry is an entry as it is written. A nil field was left out.
type groupEntry struct {
	ID           *int    `json:"id,omitempty"`
	Type         *string `json:"type,omitempty"`
	Disk         *int    `json:"disk,omitempty"`
	CapacityType *string `json:"capacity_type,omitempty"`
	MinSize      *int    `json:"min_size,omitempty"`
	MaxSize      *int    `json:"max_size,omitempty"`
	Label        *string `json:"label,omitempty"`
	Dedicated    *bool   `json:"dedicated,omitempty"`
	AMI          *string `json:"ami_id,omitempty"`
	Tags         *string `json:"tags,omitempty"`
}

// groupDefaults are what differs between the two lists.
type groupDefaults struct {
	minSize int
	label   string
	build   bool
}

var (
	nodeGroupDefaults  = groupDefaults{minSize: 1, label: "custom"}
	buildGroupDefaults = groupDefaults{minSize: 0, label: "custom-build", build: true}
)

const defaultGroupMax = 100

// groupFields checks each field of an entry.
var groupFields = map[string]declaration{
	"id":            integer(0, math.MaxInt32).param(Info{}).declaration,
	"type":          matching(`^[a-z][a-z0-9-]{0,30}\.[a-z0-9-]{1,30}$`, "one instance type, such as m6i.large"),
	"disk":          integer(minDisk, maxDisk).param(Info{}).declaration,
	"capacity_type": choice(GroupOnDemand, GroupSpot).param(Info{}).declaration,
	"min_size":      integer(0, 450).param(Info{}).declaration,
	"max_size":      integer(1, 450).param(Info{}).declaration,
	"label":         matching(namePattern.String(), NameRule),
	"dedicated":     boolean().param(Info{}).declaration,
	"ami_id":        matching(`^ami-[0-9a-z]{1,64}$`, "an image's id, such as ami-0123456789abcdef0"),
	"tags":          tags(isNameOrRack).param(Info{}).declaration,
}

func isNameOrRack(key string) bool {
	return strings.EqualFold(key, "name") || strings.EqualFold(key, "rack")
}

func matching(pattern, what string) declaration {
	form := regexp.MustCompile(pattern)
	return declaration{Info: Info{Type: TypeString}, parse: func(text string) (string, []problem) {
		if !form.MatchString(text) {
			return refuse("must be %s, not %s", what, wording.Quote(text))
		}
		return text, nil
	}}
}

// declareGroups declares a list of groups. Its stored form has an id in every entry.
func declareGroups(defaults groupDefaults, info Info) Param[[]AdditionalGroup] {
	text := document(listOfAtMost(MaxAdditionalGroups))
	p := declare(syntax[[]AdditionalGroup]{kind: TypeJSON, decode: defaults.decode, parse: func(typed string) (string, []problem) {
		compact, problems := text.parse(typed)
		if problems == nil {
			problems = defaults.check(compact)
		}
		if problems != nil {
			return "", problems
		}
		return compact, nil
	}}, info)
	p.complete = defaults.identify
	catalogue[p.Name] = p.declaration
	return p
}

func (d groupDefaults) check(compact string) (problems []problem) {
	first := map[int]int{}
	var withoutID []int
	for i, raw := range entries(compact) {
		entry, found := d.checkEntry(raw)
		switch {
		case found != nil:
		case entry.ID == nil:
			withoutID = append(withoutID, i)
		default:
			if earlier, taken := first[*entry.ID]; taken {
				found = []problem{{".id", fmt.Sprintf("repeats %d, the id of entry %d", *entry.ID, earlier)}}
			} else {
				first[*entry.ID] = i
			}
		}
		for _, p := range found {
			problems = append(problems, problem{fmt.Sprintf("[%d]%s", i, p.path), p.text})
		}
	}
	if len(first) > 0 {
		for _, i := range withoutID {
			problems = append(problems, problem{fmt.Sprintf("[%d].id", i), "is required, since other entries have one: a new group takes any number that is not in use"})
		}
	}
	return problems
}

func (d groupDefaults) checkEntry(raw json.RawMessage) (entry groupEntry, problems []problem) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(raw, &fields); err != nil || fields == nil {
		return entry, []problem{{text: `must be an object such as {"id":0,"type":"m6i.large"}`}}
	}
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		_, found := checkGroupField(key, fields[key])
		for _, p := range found {
			problems = append(problems, problem{wording.PathStep(key), p.text})
		}
		if len(problems) > MaxProblems {
			break
		}
	}
	if written := fields["type"]; written == nil || string(written) == "null" {
		problems = append(problems, problem{".type", "is required"})
	}
	if problems != nil {
		return entry, problems
	}
	_ = json.Unmarshal(raw, &entry) // each field has its type
	group := d.filled(entry)
	if group.MinSize > group.MaxSize {
		problems = append(problems, problem{".min_size", fmt.Sprintf("(%d) must not be greater than max_size (%d)", group.MinSize, group.MaxSize)})
	}
	if group.Dedicated && entry.Label == nil {
		problems = append(problems, problem{".label", "is required for a dedicated group: it is the value of the group's taint"})
	}
	return entry, problems
}

// checkGroupField demands exact JSON types and spelling, since the entry is stored as written and Convox reads it too.
func checkGroupField(key string, raw json.RawMessage) (string, []problem) {
	field, known := groupFields[key]
	var text string
	switch {
	case key == "zones" || key == "disk_type":
		return refuse("has no effect on AWS: remove it")
	case !known:
		return refuse("is not a field of a node group%s", wording.DidYouMean(key, slices.Sorted(maps.Keys(groupFields))))
	case string(raw) == "null": // as Convox's CLI writes an id that was left out
		return "", nil
	case field.Type == TypeInteger || field.Type == TypeBoolean:
		if raw[0] == '"' {
			return refuse("must be a JSON %s, written without quotes, not %.80s", field.Type, raw)
		}
		if text = string(raw); field.Type == TypeInteger && strings.Contains(text, ".") {
			return refuse("must be a whole number with no decimal point, not %s", wording.Quote(text))
		}
	case json.Unmarshal(raw, &text) != nil:
		return refuse("must be a string, not %.80s", raw)
	}
	canonical, problems := field.parse(text)
	if problems == nil && field.Type != TypeList && canonical != text {
		return refuse("must be spelled %s, not %s", canonical, wording.Quote(text))
	}
	return canonical, problems
}

func (d groupDefaults) filled(entry groupEntry) AdditionalGroup {
	group := AdditionalGroup{
		ID: or(entry.ID, 0), Type: or(entry.Type, ""), Disk: or(entry.Disk, 0), CapacityType: or(entry.CapacityType, GroupOnDemand),
		MinSize: or(entry.MinSize, d.minSize), MaxSize: or(entry.MaxSize, defaultGroupMax),
		Label: or(entry.Label, d.label), Dedicated: or(entry.Dedicated, false) && !d.build, AMI: or(entry.AMI, ""),
	}
	if tags := pairs(or(entry.Tags, "")); len(tags) > 0 {
		group.Tags = tags
	}
	return group
}

func or[T any](written *T, byDefault T) T {
	if written == nil {
		return byDefault
	}
	return *written
}

func groupEntries(compact string) (found []groupEntry) {
	_ = json.Unmarshal([]byte(compact), &found) // an unset parameter has no entries
	return found
}

// decode keeps the order of the entries. One without an id has its position.
func (d groupDefaults) decode(compact string) (groups []AdditionalGroup) {
	for i, entry := range groupEntries(compact) {
		group := d.filled(entry)
		group.ID = or(entry.ID, i)
		groups = append(groups, group)
	}
	return groups
}

// EncodeGroups writes groups as a value of AdditionalNodeGroups or, with build, of AdditionalBuildGroups.
// It orders them by id and leaves out the defaults.
func EncodeGroups(groups []AdditionalGroup, build bool) string {
	if len(groups) == 0 {
		return ""
	}
	d := nodeGroupDefaults
	if build {
		d = buildGroupDefaults
	}
	list := make([]groupEntry, len(groups))
	for i, g := range groups {
		list[i] = groupEntry{
			ID: &g.ID, Type: &g.Type, Disk: unless(g.Disk, 0), CapacityType: unless(g.CapacityType, GroupOnDemand),
			MinSize: unless(g.MinSize, d.minSize), MaxSize: unless(g.MaxSize, defaultGroupMax), Label: unless(g.Label, d.label),
			AMI: unless(g.AMI, ""), Tags: unless(EncodeTags(g.Tags), ""),
		}
		if g.Dedicated && !build {
			list[i].Dedicated, list[i].Label = &g.Dedicated, &g.Label
		}
	}
	slices.SortFunc(list, func(a, b groupEntry) int { return *a.ID - *b.ID })
	encoded, _ := json.Marshal(list) // strings, integers and booleans always marshal
	return string(encoded)
}

func unless[T comparable](value, byDefault T) *T {
	if value == byDefault {
		return nil
	}
	return &value
}
