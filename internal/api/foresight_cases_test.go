package api_test

import (
	"encoding/json"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/racktest"
)

type foresightCase struct {
	ID, Route, Document, Expect, Mentions string
	Params                                client.TypedValues
}

// The cases are inputs from public bug reports and manifests. Their expected results are model-labelled.
func TestValuesThatWouldStopNodesAreForeseen(t *testing.T) {
	t.Parallel()
	env := racktest.New(t)
	require.NoError(t, env.Cloud.AddDevClusters())
	r := env.Register(racktest.Version, env.Cloud.Cluster("my-rack"))
	text, err := os.ReadFile("testdata/foresight.jsonl")
	require.NoError(t, err)
	cases := []foresightCase{{
		ID: "user-data-over-16k", Route: "plan", Expect: "reject", Mentions: "16",
		Params: racktest.Values(`karpenter_config={"ec2NodeClass":{"userData":"#!/bin/bash` + strings.Repeat(`\n# a bundle of certificates`, 640) + `"}}`),
	}}
	for line := range strings.Lines(string(text)) {
		var c foresightCase
		require.NoError(t, json.Unmarshal([]byte(line), &c))
		cases = append(cases, c)
	}
	for _, c := range cases {
		path, request := r.Path("/"+c.Route), any(client.DocumentRequest{Document: c.Document})
		switch c.Route {
		case "plan":
			request = client.PlanRequest{Params: c.Params}
		case "convert":
			path = "/v1/convert"
		}
		body, err := json.Marshal(request)
		require.NoError(t, err)
		verdict, said := verdictOf(c.Route, env.Do(http.MethodPost, path, string(body)))
		if c.Expect == "accept" && verdict == "warn" { // every conversion has notes
			verdict = "accept"
		}
		assert.Equal(t, c.Expect, verdict, "%s: %s", c.ID, said)
		assert.Contains(t, said, c.Mentions, c.ID)
	}
}

func verdictOf(route string, answer racktest.Response) (verdict, said string) {
	findings := func(all []client.Finding) (said string) {
		for _, f := range all {
			if f.Code != "rolls_nodes" && f.Code != "workload_down" {
				said += f.Message + "\n"
			}
		}
		return said
	}
	switch {
	case answer.Status == http.StatusUnprocessableEntity:
		return "reject", answer.Body
	case route == "convert":
		for _, note := range racktest.Decode[client.Conversion](answer, http.StatusOK).Notes {
			said += note.Message + "\n"
		}
		return "warn", said
	case route == "placement":
		pools := racktest.Decode[client.Placement](answer, http.StatusOK).Pools
		if slices.ContainsFunc(pools, func(p client.PoolPlacement) bool { return p.RuledOutBy == nil }) {
			return "placed", ""
		}
		return "unplaced", pools[0].RuledOutBy.Message
	}
	plan := racktest.Decode[client.Plan](answer, http.StatusOK)
	if len(plan.Blockers) > 0 {
		return "reject", findings(plan.Blockers)
	}
	if said = findings(plan.Warnings); said != "" {
		return "warn", said
	}
	return "accept", ""
}
