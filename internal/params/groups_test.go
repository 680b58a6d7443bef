package params

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/rack"
)

// groupList writes words of the form [ID:]TYPE[/LABEL[/MIN]] as a list of groups.
func groupList(words string) string {
	var written []string
	for word := range strings.FieldsSeq(words) {
		entry := "{"
		if id, rest, ok := strings.Cut(word, ":"); ok {
			entry, word = `{"id":`+id+",", rest
		}
		for i, part := range strings.Split(word, "/") {
			if part != "" {
				entry += fmt.Sprintf([]string{`"type":"%s.large"`, `,"label":"%s"`, `,"min_size":%s`}[i], part)
			}
		}
		written = append(written, entry+"}")
	}
	return "[" + strings.Join(written, ",") + "]"
}

func TestAnEntryWithoutAnIDKeepsItsIdentity(t *testing.T) {
	t.Parallel()
	const unclear = ""
	for name, c := range map[string]struct{ stored, typed, want string }{
		"the first list":              {"", "m5 c5", "0:m5 1:c5"},
		"restated":                    {"3:m5 7:c5", "m5 c5", "3:m5 7:c5"},
		"the first goes":              {"0:m5 1:c5 2:r5", "c5 r5", "1:c5 2:r5"},
		"one comes first":             {"0:m5 4:c5", "r5 m5 c5", "5:r5 0:m5 4:c5"},
		"reordered":                   {"0:m5 1:c5", "c5 m5", "1:c5 0:m5"},
		"one goes and one grows":      {"0:m5 1:c5", "c5//3", "1:c5//3"},
		"one comes and one retypes":   {"0:m5/a", "r5/b m6i/a", "1:r5/b 0:m6i/a"},
		"one edit in its place":       {"0:m5 1:c5", "m5 r5/b", "0:m5 1:r5/b"},
		"relabelled":                  {"2:m5/a", "m5/b", "2:m5/b"},
		"twins stay":                  {"0:m5 1:m5", "m5 c5 m5", "0:m5 2:c5 1:m5"},
		"ids are taken at their word": {"0:m5 1:c5", "0:c5", "0:c5"},
		"one of two twins goes":       {"0:m5 1:m5", "m5", unclear},
		"one goes and one comes":      {"0:m5/a 1:c5/b", "c5/b m5/c", unclear},
		"retyped or relabelled":       {"0:m5/a 1:c5/b", "c5/a", unclear},
		"labels or types swapped":     {"0:m5/a 1:c5/b", "c5/a m5/b", unclear},
		"one goes and one retypes":    {"0:m5 1:c5", "r5", unclear},
		"two alike are resized":       {"0:m5//1 1:m5//2", "m5//3 m5//4", unclear},
	} {
		before := rack.Values{}
		if c.stored != "" {
			before[AdditionalNodeGroups.Name] = groupList(c.stored)
		}
		after, problems := Set(current(before), typed{AdditionalNodeGroups.Name: groupList(c.typed)})
		if c.want == unclear {
			require.Len(t, problems, 1, name)
			require.Contains(t, problems[0].Message, "give every entry an id. The present ones are 0 (m5.large", name)
			require.Equal(t, before, after, name)
			continue
		}
		require.Empty(t, problems, name)
		require.Equal(t, groupList(c.want), after[AdditionalNodeGroups.Name], name)
	}
}

func TestGroupEntries(t *testing.T) {
	t.Parallel()
	const full = `[{"id":4,"type":"g5.xlarge","disk":100,"capacity_type":"SPOT","min_size":0,"max_size":3,"label":"gpu","dedicated":true,` +
		`"ami_id":"ami-0123456789abcdef0","tags":"a=1,b=2"}]`
	requireStored(t, AdditionalNodeGroups.Name, base64.StdEncoding.EncodeToString([]byte(full)), full)
	require.JSONEq(t, full, EncodeGroups(AdditionalNodeGroups.Of(rack.Values{AdditionalNodeGroups.Name: full}), false))
	require.Equal(t, []AdditionalGroup{{Type: "c5.large", CapacityType: GroupOnDemand, MaxSize: 100, Label: "custom-build"}},
		AdditionalBuildGroups.Of(rack.Values{AdditionalBuildGroups.Name: `[{"id":0,"type":"c5.large","dedicated":true,"disk":null}]`}))

	for fields, want := range map[string]string{
		`"min_sze":1`:            `[0].min_sze is not a field of a node group (did you mean "min_size"?)`,
		`"Disk":50`:              "is not a field",
		`"zones":"a"`:            "has no effect on AWS",
		`"disk":"50"`:            "without quotes",
		`"disk":19`:              "from 20",
		`"disk":5e1`:             "from 20",
		`"dedicated":1`:          "must be spelled true",
		`"dedicated":true`:       "[0].label is required",
		`"capacity_type":"spot"`: "must be spelled SPOT",
		`"min_size":101`:         "greater than max_size (100)",
		`"max_size":0`:           "from 1 to 450",
		`"label":"GPU"`:          "lowercase",
		`"disk":50.0`:            "no decimal point",
		`"label":7`:              "must be a string",
		`"id":-1`:                "must be an integer",
		`"tags":"NAME=x"`:        "reserved",
	} {
		requireRefused(t, AdditionalNodeGroups.Name, `[{"type":"m5.large",`+fields+`}]`, want)
	}
	for list, want := range map[string]string{
		`[{}]`: "[0].type is required", `[null]`: "must be an object", groupList("1:m5 1:c5"): "repeats 1",
		groupList("0:m5 c5"): "[1].id is required", groupList(strings.Repeat("m5 ", 31)): "over the limit of 30",
	} {
		requireRefused(t, AdditionalBuildGroups.Name, list, want)
	}
}

func TestLaunchSettings(t *testing.T) {
	t.Parallel()
	requireStored(t, Tags.Name, " Cost Centre = a=b ,empty=", "Cost Centre=a=b,empty=")
	for _, c := range [][3]string{
		{Tags.Name, "team", "key=value"},
		{Tags.Name, "AWS:x=y", "AWS reserves"},
		{Tags.Name, "a=1,a=2", "twice"},
		{Tags.Name, "a=b\x00c", "cannot be printed"},
		{KeyPair.Name, "a\nb", "ASCII"},
		{NodeVolumeIOPS.Name, "2999", "0 or an integer from 3000 to 80000"},
	} {
		requireRefused(t, c[0], c[1], c[2])
	}

	on := typed{AuthMode.Name: "true", KarpenterEnabled.Name: "true"}
	twenty := groupList(strings.Repeat("m5 ", 20))
	for want, c := range map[string]struct {
		before rack.Values
		set    typed
	}{
		"[0].dedicated must be true": {rack.Values{AdditionalNodeGroups.Name: groupList("0:m5")}, on},
		"have 40 entries together":   {nil, typed{AdditionalNodeGroups.Name: twenty, AdditionalBuildGroups.Name: twenty}},
		`tags has key "a/b"`:         {rack.Values{Tags.Name: "a/b=c"}, typed{IMDSTags.Name: "true"}},
		"set it in a change of its own first": {
			rack.Values{HighAvailability.Name: "false", AuthMode.Name: "true"}, typed{KarpenterEnabled.Name: "true", IMDSTokens.Name: TokensRequired},
		},
	} {
		_, problems := Set(current(c.before), c.set)
		require.Len(t, problems, 1, want)
		require.Contains(t, problems[0].Message, want)
	}
	_, problems := Set(current(rack.Values{AdditionalBuildGroups.Name: groupList("0:m5")}), on)
	require.Empty(t, problems, "a build group has its taint anyway")
}
