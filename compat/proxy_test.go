//go:build compat

package compat

import (
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/sandbox"
)

// overHTTP2 starts a proxy in front of the sandbox, and gives the variables that point a process at it.
// Over HTTP/1, v0.1.0 sometimes closes its own connection in the middle of a long reply from AWS,
// because it lacks the plainBodies of package cloud. The HTTP/2 transport has no such race.
func overHTTP2(t *testing.T, cloud *sandbox.Sandbox) []string {
	t.Helper()
	target, err := url.Parse(cloud.URL())
	require.NoError(t, err)
	quiet := log.New(io.Discard, "", 0) // the tests kill the process in the middle of calls
	server := httptest.NewUnstartedServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			assert.Equal(t, 2, r.In.ProtoMajor, "the major HTTP version of a call to AWS")
			r.SetURL(target)
		},
		// A call that the sandbox drops gets no answer here either.
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
		ErrorLog:     quiet,
	})
	server.EnableHTTP2, server.Config.ErrorLog = true, quiet
	server.StartTLS()
	t.Cleanup(server.Close)

	bundle := filepath.Join(t.TempDir(), "ca.pem")
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	require.NoError(t, os.WriteFile(bundle, certificate, 0o600))
	variables := []string{"AWS_CA_BUNDLE=" + bundle}
	for _, variable := range cloud.Env() {
		variables = append(variables, strings.Replace(variable, cloud.URL(), server.URL, 1))
	}
	return variables
}
