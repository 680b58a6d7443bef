package cloud

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/sts"
)

// tokenReuse is far below a token's 15 minutes. Signing is cheap; a token is reused at all only
// because the API server asks STS about each one that it has not seen.
const tokenReuse = time.Minute

type tokenCache = atomic.Pointer[signedToken]

type signedToken struct {
	text    string
	renewAt time.Time
}

func (a *awsClient) KubeToken(ctx context.Context) (string, error) {
	// The wall clock alone, which unlike the monotonic one runs while the machine sleeps.
	now := time.Now().Round(0)
	if token := a.token.Load(); token != nil && now.Before(token.renewAt) {
		return token.text, nil
	}
	url, err := a.presignIdentity(ctx, now)
	if err != nil {
		return "", a.failed("sign a token for cluster "+a.access.Cluster, err)
	}
	text := "k8s-aws-v1." + base64.RawURLEncoding.EncodeToString([]byte(url))
	a.token.Store(&signedToken{text: text, renewAt: now.Add(tokenReuse)})
	return text, nil
}

// presignIdentity signs by hand, because EKS refuses the extra query parameters that the SDK's
// presigning client may add, and demands an X-Amz-Expires that it does not.
func (a *awsClient) presignIdentity(ctx context.Context, now time.Time) (string, error) {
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
	signed, _, err := v4.NewSigner().PresignHTTP(ctx, credentials, request, emptyBody, "sts", options.Region, now)
	return signed, err
}
