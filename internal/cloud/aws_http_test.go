package cloud_test

import (
	"io"
	"net/http"
	"testing"

	smithyhttp "github.com/aws/smithy-go/transport/http"
	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/sandbox"
)

// net/http may check for the end of a request's body only after a quick reply has arrived. An error
// then closes the connection while the reply is being read.
func TestARequestBodyEndsCleanlyAfterItsReply(t *testing.T) {
	a := newAccount(t, sandbox.Options{}, sandbox.Spec{})
	var body io.Reader
	config := a.sandbox.AWSConfig()
	config.HTTPClient = smithyhttp.ClientDoFunc(func(request *http.Request) (*http.Response, error) {
		body = request.Body
		return http.DefaultClient.Do(request)
	})
	_, err := cloud.NewProvider(config, cloud.Options{}).Connect(a.cluster.Access()).AWS.GroupQuota(t.Context())
	require.NoError(t, err)

	_, err = io.Copy(io.Discard, body)
	require.NoError(t, err)
}
