package cloud_test

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/rack"
)

var roleAccess = rack.Access{Region: "us-east-2", Cluster: "my-rack", RoleARN: "arn:aws:iam::210987654321:role/rackd"}

// cannedAWS answers without a socket, which lets a test run for hours on a fake clock.
type cannedAWS struct {
	eksError string // the body of a 403; empty means success

	mu      sync.Mutex
	actions map[string]int
}

func (c *cannedAWS) provider() cloud.Provider {
	c.actions = map[string]int{}
	return cloud.NewProvider(aws.Config{
		HTTPClient: c, BaseEndpoint: new("http://127.0.0.1"), Credentials: credentials.NewStaticCredentialsProvider("key", "secret", ""),
	}, cloud.Options{})
}

func (c *cannedAWS) Do(request *http.Request) (*http.Response, error) {
	answer := func(status int, body string) *http.Response {
		return &http.Response{StatusCode: status, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(body))}
	}
	if request.Method == http.MethodGet && c.eksError != "" {
		return answer(http.StatusForbidden, c.eksError), nil
	} else if request.Method == http.MethodGet {
		return answer(http.StatusOK, "{}"), nil
	}
	body, _ := io.ReadAll(request.Body)
	form, _ := url.ParseQuery(string(body))
	c.mu.Lock()
	defer c.mu.Unlock()
	c.actions[form.Get("Action")]++
	return answer(http.StatusOK, fmt.Sprintf("<Response><AssumeRoleResult><Credentials><AccessKeyId>a</AccessKeyId>"+
		"<SecretAccessKey>b</SecretAccessKey><SessionToken>session-secret</SessionToken><Expiration>%s</Expiration>"+
		"</Credentials></AssumeRoleResult></Response>", time.Now().Add(time.Hour).UTC().Format(time.RFC3339))), nil
}

func TestRolesAndInstanceTypesAreRefreshedWithinTheHour(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		canned := &cannedAWS{}
		conn := canned.provider().Connect(roleAccess)
		after := func(wait time.Duration) []int {
			time.Sleep(wait)
			_, err := conn.AWS.KubeToken(t.Context())
			require.NoError(t, err)
			_, err = conn.AWS.InstanceTypes(t.Context())
			require.NoError(t, err)
			return []int{canned.actions["AssumeRole"], canned.actions["DescribeInstanceTypes"]}
		}
		require.Equal(t, []int{1, 1}, after(0))
		require.Equal(t, []int{1, 1}, after(50*time.Minute))
		require.Equal(t, []int{2, 1}, after(7*time.Minute))
		require.Equal(t, []int{2, 2}, after(7*time.Minute))
	})
}

func TestOnlyIdleConnectionsAreForgotten(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		provider := new(cannedAWS).provider()
		first := provider.Connect(roleAccess)
		for range 10 {
			time.Sleep(5 * time.Minute)
			require.Same(t, first.AWS, provider.Connect(roleAccess).AWS)
		}
		time.Sleep(time.Hour)
		require.NotSame(t, first.AWS, provider.Connect(roleAccess).AWS)
		_, err := first.AWS.Cluster(t.Context())
		require.NoError(t, err)
	})
}

func TestTheDefaultPaceIsTwentyCallsASecond(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		conn, start := new(cannedAWS).provider().Connect(rack.Access{Region: "us-east-2", Cluster: "my-rack"}), time.Now()
		for range 220 {
			_, err := conn.AWS.Cluster(t.Context())
			require.NoError(t, err)
		}
		require.InDelta(t, 10, time.Since(start).Seconds(), 0.01, "after a burst of 20")
	})
}

func TestBacklogIsTheWaitForATurn(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		provider := new(cannedAWS).provider()
		crowded := provider.Connect(rack.Access{Region: "us-east-2", Cluster: "my-rack"}).AWS
		require.Zero(t, crowded.Backlog())
		for range 80 {
			go func() { _, _ = crowded.Cluster(t.Context()) }()
		}
		synctest.Wait()
		require.Equal(t, 3*time.Second, provider.Connect(rack.Access{Region: "us-east-2", Cluster: "neighbour"}).AWS.Backlog())
		require.Zero(t, provider.Connect(rack.Access{Region: "eu-west-1", Cluster: "abroad"}).AWS.Backlog())
		time.Sleep(4 * time.Second)
		require.Zero(t, crowded.Backlog())
	})
}

func TestRefusedCredentialsAreReplacedAndNeverShown(t *testing.T) {
	t.Parallel()
	canned := &cannedAWS{eksError: `{"__type":"ExpiredTokenException","message":"The security token has expired"}`}
	conn := canned.provider().Connect(roleAccess)
	_, err := conn.AWS.Cluster(t.Context())
	requireAWSFault(t, err, cloud.Transient, "ExpiredTokenException")

	canned.eksError = `{"__type":"InvalidSignatureException","message":"The signature does not match.\n\nx-amz-security-token:session-secret"}`
	_, err = conn.AWS.Cluster(t.Context())
	requireAWSFault(t, err, cloud.Denied, "The signature does not match.")
	require.NotContains(t, err.Error(), "session-secret")
	require.Equal(t, 2, canned.actions["AssumeRole"])
}
