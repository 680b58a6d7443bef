package params

import (
	"encoding/base64"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/rack"
)

func encode(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func TestDocumentsHaveOneCanonicalForm(t *testing.T) {
	t.Parallel()
	const (
		saved   = "\uFEFF{\r\n  \"z\": \"\\u003ca\\u003e & \\u00e9\",\r\n  \"a\": [1.50, 12345678901234567890]\r\n}\r\n"
		compact = `{"z":"<a> & é","a":[1.50,12345678901234567890]}`
	)
	encoded := encode(saved)
	require.Contains(t, encoded, "=")
	for _, text := range []string{saved, compact, encoded, strings.TrimRight(encoded, "="), encoded[:30] + "\r\n " + encoded[30:] + "\n"} {
		requireStored(t, KarpenterConfig.Name, text, compact)
	}
}

func TestEmptyDocumentsClear(t *testing.T) {
	t.Parallel()
	for name, texts := range map[string][]string{
		KarpenterConfig.Name: {"", "{ }", "e30="}, Overlays.Name: {" ", "[\n]", "W10="}, ExtraPools.Name: {"", "[]", "W10"},
	} {
		for _, text := range texts {
			values, problems := Set(current(rack.Values{name: "stored"}), typed{name: text})
			require.Empty(t, problems)
			require.Empty(t, values)
		}
	}
}

func TestBadDocuments(t *testing.T) {
	t.Parallel()
	padded := func(size int) string { return `{"a":"` + strings.Repeat("x", size-8) + `"}` }
	requireStored(t, KarpenterConfig.Name, strings.Replace(padded(MaxDocumentBytes), ":", " : ", 1), padded(MaxDocumentBytes))
	for text, want := range map[string]string{
		"/home/ops/config.JSON":              "the client must read the file",
		"nodePool:\n  weight: 1":             "must be a JSON object, as UTF-8 text or in base64",
		"null":                               "must be a JSON object",
		"[]":                                 "must be a JSON object",
		"{\"é\":1,\n \"é\":2}":               `at line 2, column 2: duplicate key "é"`,
		`{"a":1} {}`:                         "at line 1, column 9: more text after the end",
		`{"a":"\u0000"}`:                     "at line 1, column 13: a NUL character",
		"{\"a\":\"\x00\"}":                   "at line 1, column 7",
		encode("{\"a\":\"\xff\"}"):           "at line 1, column 7: invalid UTF-8",
		`{"a":"\ud800"}`:                     "surrogate",
		`{"a":[1`:                            "ends too early",
		`{"a":` + strings.Repeat("[", 1<<19): "at line 1, column 37: more than 32 levels",
		padded(MaxDocumentBytes + 1):         "65537 bytes as compact JSON, over the limit of 64 KiB",
		padded(1<<20 + 1):                    "at most 1024 KiB",
	} {
		requireRefused(t, KarpenterConfig.Name, text, want)
	}
	requireRefused(t, Overlays.Name, "[{}"+strings.Repeat(",{}", MaxOverlays)+"]", "101 entries, over the limit of 100")
	requireRefused(t, ExtraPools.Name, "[{}"+strings.Repeat(",{}", MaxExtraPools)+"]", "51 entries, over the limit of 50")
	for _, name := range []string{Overlays.Name, ExtraPools.Name} {
		requireRefused(t, name, "["+padded(MaxDocumentBytes-1)+"]", "65537 bytes as compact JSON, over the limit of 64 KiB")
	}
}

func TestExtraPools(t *testing.T) {
	t.Parallel()
	values, problems := Set(current(nil), typed{ExtraPools.Name: `[{"name":"gpu","instance_families":["g5","g6"],"capacity_types":"spot, on-demand",
		"cpu_limit":"64","disruption_budget_nodes":2,"dedicated":true,"labels":"","disk":null}]`})
	require.Empty(t, problems)
	pools := ExtraPools.Of(values)
	require.Equal(t, []rack.Values{{
		"name": "gpu", "instance_families": "g5,g6", "capacity_types": "spot,on-demand", "cpu_limit": "64",
		"disruption_budget_nodes": "2", "dedicated": "true",
	}}, pools)
	require.Equal(t, pools, ExtraPools.Of(rack.Values{ExtraPools.Name: EncodePools(pools)}))

	_, problems = Set(current(nil), typed{ExtraPools.Name: `[{"name":"a","capacity_types":"on_demand","weight":101,"taints":{"a":"b"}},
		{"name":"a"},{"name":"system"},{},7]`})
	require.Equal(t, []string{
		`additional_karpenter_nodepools_config[0].capacity_types must be spelled "on-demand", not "on_demand"`,
		`additional_karpenter_nodepools_config[0].taints must be a comma-separated string, not {"a":"b"}`,
		`additional_karpenter_nodepools_config[0].weight must be an integer from 0 to 100, not "101"`,
		`additional_karpenter_nodepools_config[1].name repeats "a", the name of entry 0`,
		`additional_karpenter_nodepools_config[2].name cannot be workload, build, default or system, which are reserved`,
		`additional_karpenter_nodepools_config[3].name is required`,
		`additional_karpenter_nodepools_config[4] must be an object such as {"name":"batch"}`,
	}, messages(problems))
	require.Equal(t, "[0].capacity_types", problems[0].Path)
}

// FuzzParse gives the text to every parameter. What one accepts must be storable and stay as it is
// when parsed again; what it refuses must get messages that are storable too.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		"12", "TRUE", "1H30M", "2 weeks", "10%", "spot, On_Demand", "t3.large", "a/b=c, d=", "a=b:noschedule", "x.json",
		`{"a":["\u003c",1e5,null]}`, encode(`[{"name":"a"}]`), `[{"name":"a","arch":["arm64"],"taints":"a:NoExecute","disk":20,"dedicated":true}]`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		storable := func(text string) {
			require.True(t, utf8.ValidString(text), "%q", text)
			require.NotContains(t, text, "\x00")
		}
		storable(Unknown(text).Message)
		for name, d := range catalogue {
			canonical, problems := d.Parse(text)
			storable(canonical)
			for _, problem := range problems {
				storable(problem.Message)
			}
			if problems == nil {
				again, problems := d.Parse(canonical)
				require.Empty(t, problems, name)
				require.Equal(t, canonical, again, name)
			}
		}
	})
}
