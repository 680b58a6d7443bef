package ctl_test

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/sandbox"
)

func TestARiskThatGrowsWhileTheQuestionWaitsIsNotConfirmed(t *testing.T) {
	_, r, sh := setUp(t, withKarpenter)
	p := sh.startOnTerminal("params", "set", perZone+"=2", "karpenter_arch=arm64")
	p.shows(`(?s)architecture of NodePool.*Apply this`)
	cautious(sh)
	p.types("y\n")
	p.shows(`(?s)planning again.*from 3 to 6 nodes.*Apply this`)
	require.Empty(t, r.Applies())
	p.types("y\n")
	p.exits(0)
	require.Equal(t, 6, r.Applies()[0].Risks[0].To)
}

func TestConfirmingWorksAgainstAServerWithoutDigests(t *testing.T) {
	env, r, sh := setUp(t, sandbox.Spec{Karpenter: true, Build: true})
	sh = sh.with(front(t, env, func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		if r.Method != http.MethodPost {
			pass.ServeHTTP(w, r)
			return
		}
		sent, _ := io.ReadAll(r.Body)
		assert.NotContains(t, string(sent), "risk_digest")
		r.Body = io.NopCloser(bytes.NewReader(sent))
		r.Header.Del("Accept-Encoding")
		answer, fields := httptest.NewRecorder(), map[string]json.RawMessage{}
		pass.ServeHTTP(answer, r)
		assert.NoError(t, json.Unmarshal(answer.Body.Bytes(), &fields))
		delete(fields, "risk_digest")
		w.Header().Set("Content-Type", answer.Header().Get("Content-Type"))
		w.WriteHeader(answer.Code)
		assert.NoError(t, json.NewEncoder(w).Encode(fields))
	}))

	editPool(t, r, "workload")
	p := sh.startOnTerminal("reconcile")
	p.shows("Apply this")
	editPool(t, r, "build")
	p.types("y\n")
	p.shows(`(?s)planning again.*hand edit: NodePool/build.*Apply this`)
	p.types("y\n")
	p.exits(0)
	require.Empty(t, r.Drift().Differences)
}
