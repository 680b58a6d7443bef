package kubetest

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// memberGroup is the group that docs/permissions.md puts rackd in.
const memberGroup = "rackd"

// Private is an API server that one test has to itself. It enforces RBAC.
type Private struct {
	// Admin may do anything. Member is in group rackd, and may do only what is granted to that.
	Admin, Member *rest.Config
	// Kubeconfig is a file with Admin's access.
	Kubeconfig string

	server *server
}

// Start runs an API server until the test ends.
func Start(t testing.TB) *Private {
	t.Helper()
	SkipIfShort(t)
	s, err := start("RBAC")
	require.NoError(t, err)
	t.Cleanup(func() {
		s.lifeline.Close()
		<-s.stopped
	})
	p := &Private{Admin: rest.CopyConfig(s.config), Member: rest.CopyConfig(s.config), Kubeconfig: filepath.Join(s.dir, "kubeconfig"), server: s}
	p.Member.BearerToken = s.memberToken
	const name = "test"
	require.NoError(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: s.config.Host, CertificateAuthorityData: s.config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: s.config.BearerToken}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}, p.Kubeconfig))
	return p
}

// Spawn runs a program beside the server, with only the given variables.
func (p *Private) Spawn(program string, env []string, args ...string) (*Process, error) {
	return p.server.spawn(program, env, args...)
}
