package api_test

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/racktest"
)

func TestBadBodiesAreRefusedAndChangeNothing(t *testing.T) {
	env, r := withRack(t, noWorker())
	good := setBody(perZone, "2")
	for body, text := range map[string]string{
		"{\n  \"params\": {\"a\": 1,}\n}":         "line 2, column 20",
		`{"params": {`:                            "the document ends too early at line 1, column 13",
		`{“params”: {}}`:                          "invalid character '“' at start of value at line 1, column 2",
		perZone + "=2":                            "not valid JSON",
		good + good:                               "more text after the end of the document",
		`[` + good + `]`:                          "must be a JSON object",
		`null`:                                    "must be a JSON object",
		`{"param": {}}`:                           `unknown field "param" (this body takes confirm, override_freeze, overwrite_drift, params, reason`,
		`{"Params": {}}`:                          `unknown field "Params"`,
		`{"confirm": false, "confirm": true}`:     `duplicate field "confirm"`,
		`{"params": {"a": 1, "a": 2}}`:            `duplicate field "params.a"`,
		`{"confirm": "yes"}`:                      `"confirm" has the wrong type: expected true or false, found a JSON string`,
		`{"params": []}`:                          `"params" has the wrong type: expected an object, found a JSON array`,
		"{\"reason\": \"a\x00b\"}":                "NUL",
		`{"reason": "a\u0000b"}`:                  "NUL",
		`{"reason": "a\\\u0000b"}`:                "NUL",
		"{\"reason\": \"caf\xe9\"}":               "not valid UTF-8",
		`{"params":` + strings.Repeat("[", 20000): "depth",
	} {
		refused(t, env.Do(http.MethodPatch, r.Path("/params"), body), http.StatusBadRequest, client.CodeBadRequest, text)
	}
	for body, text := range map[string]string{
		``:               "params must name at least one parameter",
		`{"params": {}}`: "params must name at least one parameter",
		`{"params": {"karpenter_arch": [["a"]]}}`:                                      "array of strings",
		`{"params": {"` + perZone + `": 1.5}}`:                                         perZone + " must be an integer from 1 to 100",
		`{"params": {"` + perZone + `": null}}`:                                        "requires an explicit value",
		`{"params": {"node_disk": 30}, "reason": "` + strings.Repeat("é", 1001) + `"}`: "at most 1000 characters",
	} {
		problem := refused(t, env.Do(http.MethodPatch, r.Path("/params"), body), http.StatusUnprocessableEntity, client.CodeInvalid, text)
		require.Len(t, problem.Errors, 1)
	}
	require.Empty(t, r.Applies())
}

func TestUnknownQueryParametersAreRefused(t *testing.T) {
	env, r := withRack(t, noWorker())
	for path, text := range map[string]string{
		"/v1/history?racks=prod":      `"racks" (did you mean "rack"?)`,
		r.Path("/params?revison=1"):   `"revison" (did you mean "revision"?)`,
		r.Path("/params?View=stored"): `"View" (did you mean "view"?)`,
	} {
		refused(t, env.Get(path), http.StatusBadRequest, client.CodeBadRequest, text)
	}
	refused(t, env.Do(http.MethodPatch, r.Path("/params?dry_run=true"), setBody(perZone, "2")),
		http.StatusBadRequest, client.CodeBadRequest, `"dry_run": this route takes none`)
	require.Empty(t, r.Applies())
	require.Contains(t, env.Get("/v1/audit?outcome=refused").Body, "dry_run")

	for _, path := range []string{r.Path("/manifests?limit=10"), "/healthz?probe=1"} {
		require.Equal(t, http.StatusOK, env.Get(path).Status, path)
	}
}

func TestEveryInvalidValueIsListed(t *testing.T) {
	_, r := withRack(t, noWorker())
	problems := r.Refused(client.CodeInvalid, "node_dsk=30", perZone+"=0", `karpenter_node_overlays_config=[{"name":"a","weight":"x"}]`).Errors
	require.Subset(t, names(problems, func(p client.InvalidValue) string { return p.Param + p.Path }),
		[]string{"node_dsk", perZone, "karpenter_node_overlays_config[0].weight"})
}

func TestOversizedBodies(t *testing.T) {
	env, r := withRack(t, noWorker())
	padded := func(size int) string {
		body := setBody(timeout, "1h")
		return body + strings.Repeat(" ", size-len(body))
	}
	// This reader never ends and declares no length.
	endless, feed := io.Pipe()
	defer feed.Close()
	go func() { _, _ = io.WriteString(feed, padded(1<<20+1)) }()
	// The answer must not wait for the server's read timeout of a minute.
	defer time.AfterFunc(45*time.Second, func() { feed.CloseWithError(errors.New("no answer yet")) }).Stop()
	_, err := env.Client.SetParamsWithBodyWithResponse(t.Context(), r.Name(), nil, "application/json", endless)
	require.Equal(t, http.StatusRequestEntityTooLarge, racktest.Refusal(t, err, client.CodeTooLarge).Status)

	refused(t, env.Do(http.MethodPatch, r.Path("/params"), padded(1<<20+1), "Expect: 100-continue"),
		http.StatusRequestEntityTooLarge, client.CodeTooLarge, "1 MiB")
	refused(t, env.Do(http.MethodPatch, r.Path("/params"), padded(4<<20)), http.StatusRequestEntityTooLarge, client.CodeTooLarge, "1 MiB")
	require.Equal(t, http.StatusAccepted, env.Do(http.MethodPatch, r.Path("/params"), padded(1<<20)).Status)
}

func TestBodiesAsPeopleSaveThem(t *testing.T) {
	env, r := withRack(t, noWorker())
	clean := "{\"params\": {\"" + timeout + "\": \"1h\"},\n\"reason\": \"café ☕\"}\n"
	utf16 := func(order unicode.Endianness) string {
		text, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(clean)
		require.NoError(t, err)
		return text
	}
	// One idempotency key holds for them all only if each is read as the same request.
	for _, body := range []string{clean, "\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), utf16(unicode.LittleEndian), utf16(unicode.BigEndian)} {
		resp := env.Do(http.MethodPatch, r.Path("/params"), body, "Content-Type: application/x-www-form-urlencoded", "Idempotency-Key: k")
		require.Equal(t, "café ☕", racktest.Decode[client.Apply](resp, http.StatusAccepted).Reason)
	}
	require.Len(t, r.Applies(), 1)
}

func TestValuesMayBeAnyJSON(t *testing.T) {
	env, r := withRack(t)
	env.Wait(r.Set("karpenter_instance_sizes=large"))
	env.Expect(racktest.Decode[client.Apply](env.Do(http.MethodPatch, r.Path("/params"), `{"params": {
		"karpenter_cpu_limit": 200, "karpenter_consolidation_enabled": false, "karpenter_instance_families": ["c5", "m5"],
		"karpenter_config": {"nodePool": {"weight": 10}}, "karpenter_instance_sizes": null}}`), http.StatusAccepted), client.StatusSucceeded)
	require.Subset(t, r.Params(), client.Values{
		"karpenter_cpu_limit": "200", "karpenter_consolidation_enabled": "false", "karpenter_instance_families": "c5,m5",
		"karpenter_config": `{"nodePool":{"weight":10}}`,
	})
	require.NotContains(t, r.Params(), "karpenter_instance_sizes")
}

func TestBadQueriesAndHeaders(t *testing.T) {
	env, r := withRack(t, noWorker())
	apply := "/v1/applies/" + r.Set(timeout+"=1h").ID
	for path, text := range map[string]string{
		"/v1/racks?limit=ten":                      "limit must be a whole number",
		"/v1/racks?limit=0":                        "limit must be from 1 to 1000",
		"/v1/history?limit=1001":                   "limit must be from 1 to 1000",
		"/v1/racks?limit=1&limit=2":                "limit is given more than once",
		"/v1/history?rack=a&rack=b":                "rack is given more than once",
		"/v1/racks?cursor=nonsense":                "cursor",
		"/v1/params?cursor=nonsense":               "cursor",
		"/v1/params?group=nonsense":                "karpenter",
		"/v1/params/node_disk/racks?default=maybe": "default must be true or false",
		"/v1/history?rack=%zz":                     "the query is malformed",
		"/v1/history?rack=a%00":                    "NUL",
		"/v1/racks/a%ff":                           "not valid UTF-8",
		"/v1/history?since=01/02/2026":             "since must be a date",
		"/v1/audit?until=soon":                     "until must be a date",
		"/v1/history?kind=edit":                    "kind must be",
		r.Path("/params?view=all"):                 "view must be stored or effective",
		r.Path("/params?at=2026-01-01&revision=1"): "not both",
		r.Path("/diff"):                            "from=REVISION or other=RACK",
		r.Path("/disruption?tz=Mars/Olympus_Mons"): "IANA",
		apply + "?wait=soon":                       "wait must be a duration",
		apply + "?wait=61s":                        "60s",
	} {
		refused(t, env.Get(path), http.StatusBadRequest, client.CodeBadRequest, text)
	}
	refused(t, env.Get(apply+"/events", "Last-Event-ID: x"), http.StatusBadRequest, client.CodeBadRequest, "Last-Event-ID must be a whole number")
	refused(t, env.Get("/v1/applies/nonsense"), http.StatusNotFound, client.CodeNotFound, "no apply")

	resp := env.WithToken("").Get("/v1/racks", "Authorization: "+racktest.AdminToken)
	refused(t, resp, http.StatusUnauthorized, client.CodeUnauthorized, "Authorization: Bearer TOKEN")
	require.Contains(t, resp.Header.Get("WWW-Authenticate"), "Bearer")
	require.Equal(t, http.StatusOK, env.WithToken("").Get("/v1/racks", "Authorization: bearer  "+racktest.AdminToken).Status)
}
