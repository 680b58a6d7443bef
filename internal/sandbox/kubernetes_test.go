package sandbox_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/sandbox"
	"github.com/rackd/rackd/internal/sandbox/kubetest"
	"github.com/rackd/rackd/internal/sandbox/sandboxtest"
)

func TestBearerTokensAreChecked(t *testing.T) {
	t.Parallel()
	s, _, conn := myRack(t, sandbox.Options{})
	info, err := conn.AWS.Cluster(t.Context())
	require.NoError(t, err)
	roots := x509.NewCertPool()
	require.True(t, roots.AppendCertsFromPEM(info.CA))
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	answer := func(token string) string {
		request, err := http.NewRequest(http.MethodGet, info.Endpoint+"/api/v1/nodes", nil)
		require.NoError(t, err)
		request.Header.Set("Authorization", "Bearer "+token)
		response, err := client.Do(request)
		require.NoError(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		return response.Status + string(body)
	}
	tokenOf := func(conn cloud.Conn) string {
		token, err := conn.AWS.KubeToken(t.Context())
		require.NoError(t, err)
		return token
	}
	good := tokenOf(conn)
	edited := func(old, replacement string) string {
		url, err := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(good, "k8s-aws-v1."))
		require.NoError(t, err)
		return "k8s-aws-v1." + base64.RawURLEncoding.EncodeToString([]byte(strings.Replace(string(url), old, replacement, 1)))
	}

	require.Contains(t, answer(good), "200 OK")
	for reason, token := range map[string]string{
		"unpadded base64url":          "password",
		"X-Amz-Expires":               edited("&X-Amz-Expires=60", ""),
		"unknown parameter":           edited("?", "?amz-sdk-request=1&"),
		"does not sign header":        edited("%3Bx-k8s-aws-id", ""),
		"not signed for this cluster": tokenOf(connect(s, sandboxtest.Cluster(t, s, sandbox.Spec{Name: "other"}))),
		"account has no access":       tokenOf(connect(s, sandboxtest.Cluster(t, s, sandbox.Spec{Name: "my-rack", Account: "210987654321"}))),
	} {
		require.Regexp(t, "^401 .*"+reason, answer(token))
	}

	s.SetTiming(sandbox.Timing{TokenLife: time.Nanosecond})
	require.Contains(t, answer(good), "has expired")
	s.SetTiming(sandbox.Timing{})
	s.ExpireTokens()
	require.Contains(t, answer(good), "has expired")
	require.Contains(t, answer(tokenOf(conn)), "200 OK")
}

func TestKubernetesCallsMeetFaultsHooksAndTheLog(t *testing.T) {
	t.Parallel()
	s, c, conn := myRack(t, sandbox.Options{})
	node := c.Nodes(firstGroup)[0]
	cordoned := func() bool {
		nodes, err := conn.Kube.Nodes(t.Context(), "kubernetes.io/hostname="+node)
		require.NoError(t, err)
		return nodes[0].Cordoned
	}
	for kind, fault := range map[sandbox.FaultKind]cloud.Fault{
		sandbox.Throttle: cloud.Transient, sandbox.ServerError: cloud.Transient, sandbox.AccessDenied: cloud.Denied,
	} {
		c.Inject(sandbox.Fault{Kind: kind, Op: "patch nodes", Times: 1})
		require.True(t, cloud.Is(conn.Kube.Cordon(t.Context(), node, true), fault), kind)
		require.False(t, cordoned())
	}
	require.True(t, cloud.Is(conn.Kube.Cordon(t.Context(), "absent", true), cloud.NotFound))

	logged := make(chan int, 2)
	note := func(call sandbox.Call) {
		if call.Mutates {
			logged <- len(c.Writes())
		}
	}
	remove := s.AddHook(sandbox.Hook{Before: note, After: note})
	c.Inject(sandbox.Fault{Kind: sandbox.LostReply, Op: "patch nodes", Times: 1})
	require.True(t, cloud.Is(conn.Kube.Cordon(t.Context(), node, true), cloud.Transient))
	remove()
	require.Equal(t, []int{4, 5}, []int{<-logged, <-logged})
	require.True(t, cordoned())

	for i, write := range c.Writes("patch nodes") {
		require.Equal(t, i == 4, write.Effective && write.ReplyLost && write.Target == node)
	}
	require.Equal(t, 4, s.Calls()["kubernetes:list nodes"])
}

func TestARealAPIServerCanStandBehindACluster(t *testing.T) {
	t.Parallel()
	server := kubetest.Server(t)
	s := sandboxtest.Start(t, sandbox.Options{})
	c := sandboxtest.Cluster(t, s, sandbox.Spec{Name: "my-rack", Zones: 1, Real: server})
	conn := connect(s, c)
	require.NoError(t, c.Scale(firstGroup, 2))
	require.Eventually(t, func() bool { return len(c.Nodes(firstGroup)) == 2 }, patience, glance)
	require.NoError(t, conn.Kube.Cordon(t.Context(), c.Nodes(firstGroup)[0], true))
	nodes, err := conn.Kube.Nodes(t.Context(), "")
	require.NoError(t, err)
	require.Len(t, nodes, 2)
	require.Equal(t, []bool{false, true}, []bool{nodes[0].Usable(), nodes[1].Usable()})
	require.True(t, c.Writes("patch nodes")[0].Effective)
}
