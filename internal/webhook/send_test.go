package webhook

import (
	"net/http"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/rack"
)

// The guard is only asked: nothing is dialled.
func TestOnlyPublicAndAllowedAddressesPass(t *testing.T) {
	t.Parallel()
	check := guard([]netip.Prefix{netip.MustParsePrefix("10.20.0.0/16"), netip.MustParsePrefix("fd00:1::/32")})
	for address, passes := range map[string]bool{
		"8.8.8.8:443": true, "8.8.8.8:8443": true, "[2606:4700::1]:443": true, "10.20.3.4:80": true, "[fd00:1::5]:80": true,
		"10.21.0.1:80": false, "172.16.0.1:443": false, "192.168.1.1:443": false, "100.64.0.1:443": false, "169.254.169.254:80": false,
		"127.0.0.1:80": false, "0.0.0.0:80": false, "[::1]:80": false, "[fd00:ec2::254]:80": false, "[fe80::1]:80": false, "[::ffff:10.0.0.1]:80": false,
	} {
		network := "tcp4"
		if address[0] == '[' {
			network = "tcp6"
		}
		require.Equal(t, passes, check.Safe(network, address, nil) == nil, address)
	}
}

func TestWhatFollowsFromAnAnswer(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		format rack.WebhookFormat
		status int
		retry  bool
	}{{rack.FormatStandard, 404, true}, {rack.FormatStandard, 410, false}, {rack.FormatSlack, 404, false}, {rack.FormatSlack, 429, true}, {rack.FormatSlack, 500, true}} {
		attempt, retry := judge(test.format, &http.Response{StatusCode: test.status, Header: http.Header{"Retry-After": {"30"}}})
		require.Equal(t, []any{test.retry, test.status == 410, 30 * time.Second}, []any{retry, attempt.Gone, attempt.Pause}, test)
	}
	require.InEpsilon(t, 5*time.Second, backoff(0), 0.2)
	require.InEpsilon(t, 80*time.Second, backoff(2), 0.2)
	require.InEpsilon(t, 6*time.Hour, backoff(100), 0.2)
}
