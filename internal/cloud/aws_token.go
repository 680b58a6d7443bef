package cloud

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"time"

	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/sts"
)

func (a *awsClient) KubeToken(ctx context.Context) (string, error) {
	url, err := a.presignIdentity(ctx)
	if err != nil {
		return "", a.failed("sign a token for cluster "+a.access.Cluster, err)
	}
	return "k8s-aws-v1." + base64.RawURLEncoding.EncodeToString([]byte(url)), nil
}

// presignIdentity signs by hand, because EKS refuses the extra query parameters that the SDK's
// presigning client may add, and demands an X-Amz-Expires that it does not.
func (a *awsClient) presignIdentity(ctx context.Context) (string, error) {
	credentials, err := a.credentials.Retrieve(ctx)
	if err != nil {
		return "", err
	}
	options := a.sts().Options()
	endpoint, err := options.EndpointResolverV2.ResolveEndpoint(ctx, sts.EndpointParameters{
		Region: &options.Region, Endpoint: options.BaseEndpoint,
	})
	if err != nil {
		return "", err
	}
	url := endpoint.URI
	url.Path, url.RawQuery = "/", "Action=GetCallerIdentity&Version=2011-06-15&X-Amz-Expires=60"
	request := &http.Request{Method: http.MethodGet, URL: &url, Header: http.Header{}}
	request.Header.Set("x-k8s-aws-id", a.access.Cluster)
	emptyBody := fmt.Sprintf("%x", sha256.Sum256(nil))
	signed, _, err := v4.NewSigner().PresignHTTP(ctx, credentials, request, emptyBody, "sts", options.Region, time.Now())
	return signed, err
}
