package api

import (
	"strings"
	"testing"

	"github.com/oapi-codegen/runtime"
	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/api/wire"
	"github.com/rackd/rackd/internal/rack"
)

func readParams(sent []byte) (map[string]string, error) {
	body, err := jsonObject(sent)
	if err != nil {
		return nil, err
	}
	var request wire.SetParamsRequest
	if err := runtime.JSONUnmarshalRead(strings.NewReader(body), &request); err != nil {
		return nil, err
	}
	return typedText(request.Params)
}

func TestValuesAreReadAsTyped(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ param, sent, want string }{
		{"node_disk", `" 50 "`, " 50 "},
		{"node_disk", `1.50`, "1.50"},
		{"node_disk", `12345678901234567890123`, "12345678901234567890123"},
		{"node_disk", `[50]`, "[50]"},
		{"karpenter_enabled", `true`, "true"},
		{"karpenter_arch", `null`, ""},
		{"karpenter_arch", `[]`, ""},
		{"KARPENTER_ARCH", `[ "amd64" , "arm64" ]`, "amd64,arm64"},
		{"karpenter_node_labels", `"a=\\u0000"`, `a=\u0000`},
		{"karpenter_config", `{"a": 1.0, "a": "b <c>"}`, `{"a":1.0,"a":"b <c>"}`},
		{"karpenter_node_overlays_config", `[]`, "[]"},
		{"karpenter_node_overlays_config", `["a"]`, `["a"]`},
	} {
		typed, err := readParams([]byte(`{"params": {"` + c.param + `": ` + c.sent + ` }}`))
		require.NoError(t, err, c.sent)
		require.Equal(t, map[string]string{c.param: c.want}, typed)
	}
}

func FuzzBody(f *testing.F) {
	for _, seed := range []string{``, `{`, "\xff\xfe{\x00}", `{"params":{"karpenter_arch":[null,1,{}]}}`, `{"reason":"\u0000"}`, `{“a”}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, sent []byte) {
		typed, err := readParams(sent)
		if err != nil {
			require.Contains(t, []rack.Code{rack.CodeBadRequest, rack.CodeInvalid}, rack.CodeOf(err), err)
		}
		for name, value := range typed {
			require.NotContains(t, name+value, "\x00")
		}
	})
}
