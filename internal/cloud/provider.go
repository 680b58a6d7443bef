package cloud

import (
	"cmp"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"

	"github.com/rackd/rackd/internal/rack"
)

// DefaultCallsPerSecond is the pace of AWS calls in one account and region.
const DefaultCallsPerSecond = 20

const (
	defaultTimeout = 15 * time.Second
	// A worker retries by snoozing, which holds nothing, so the SDK only covers for a stale socket
	// or a single bad answer.
	sdkAttempts   = 2
	sdkMaxBackoff = 500 * time.Millisecond
	// forgetAfter is how long an unused connection keeps its credentials and clients.
	forgetAfter = 10 * time.Minute
)

// Options tune a Provider. The zero value is ready to use.
type Options struct {
	// CallsPerSecond paces the calls to each AWS account and region. 0 means DefaultCallsPerSecond.
	CallsPerSecond float64
	// Timeout limits each request to AWS, not counting its wait for a turn. 0 means 15 seconds.
	Timeout time.Duration
	// OnCall hears of every request to AWS, retries included, from many goroutines at once.
	OnCall func(service, operation string, throttled bool)
}

type provider struct {
	config  aws.Config
	options Options
	large   largeReads

	mu      sync.Mutex
	conns   map[rack.Access]*keptConn
	regions map[regionKey]*region
	swept   time.Time
}

type keptConn struct {
	Conn
	used time.Time
}

// regionKey's account is empty for the server's own credentials.
type regionKey struct{ account, name string }

// region is what the racks of one account and region share.
type region struct {
	pacer    *pacer
	types    typeCache
	releases sync.Map // cachedRelease by SSM parameter
}

// NewProvider reaches racks with config's credentials and endpoints. The region, and the role
// to assume, come from each rack.
func NewProvider(config aws.Config, options Options) Provider {
	options.CallsPerSecond = cmp.Or(options.CallsPerSecond, DefaultCallsPerSecond)
	if config.HTTPClient == nil {
		config.HTTPClient = awshttp.NewBuildableClient()
	}
	if client, ok := config.HTTPClient.(*awshttp.BuildableClient); ok {
		// Frozen, so that no service client takes a copy with a pool of its own.
		config.HTTPClient = client.WithTimeout(cmp.Or(options.Timeout, defaultTimeout)).
			WithTransportOptions(func(transport *http.Transport) {
				transport.MaxIdleConns, transport.MaxIdleConnsPerHost = 512, 128
				transport.IdleConnTimeout = 45 * time.Second
			}).Freeze()
	}
	config.HTTPClient = plainBodies{config.HTTPClient}
	retryer := retry.NewStandard(func(o *retry.StandardOptions) {
		o.MaxAttempts, o.MaxBackoff = sdkAttempts, sdkMaxBackoff
		o.RateLimiter = ratelimit.None // one account's trouble must not spend the others' retries
	})
	config.Retryer = func() aws.Retryer { return retryer }
	return &provider{
		config: config, options: options, large: make(largeReads, MaxLargeReads),
		conns: map[rack.Access]*keptConn{}, regions: map[regionKey]*region{},
	}
}

// plainBodies hides the WriteTo method of the SDK's request bodies. The SDK closes a body as soon as
// the reply starts, and WriteTo then returns io.EOF as an error. If net/http has yet to check for the
// body's end, it takes that for a failed write, and closes the connection in the middle of the reply.
type plainBodies struct{ aws.HTTPClient }

func (c plainBodies) Do(request *http.Request) (*http.Response, error) {
	if request.Body != nil && request.Body != http.NoBody {
		request.Body = struct{ io.ReadCloser }{request.Body}
	}
	return c.HTTPClient.Do(request)
}

func (p *provider) Connect(access rack.Access) Conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	p.forgetIdle(now)
	kept := p.conns[access]
	if kept == nil {
		a := newAWS(p.config, access, p.region(access), p.options.OnCall)
		kept = &keptConn{Conn: Conn{AWS: a, Kube: newKube(a)}}
		p.conns[access] = kept
	}
	kept.used = now
	return kept.Conn
}

// forgetIdle leaves a forgotten connection working for whoever still holds it.
func (p *provider) forgetIdle(now time.Time) {
	if now.Sub(p.swept) < time.Minute {
		return
	}
	p.swept = now
	for access, kept := range p.conns {
		if now.Sub(kept.used) > forgetAfter {
			delete(p.conns, access)
		}
	}
}

func (p *provider) region(access rack.Access) *region {
	key := regionKey{name: access.Region}
	if role, err := arn.Parse(access.RoleARN); err == nil {
		key.account = role.AccountID
	}
	if p.regions[key] == nil {
		p.regions[key] = &region{pacer: newPacer(p.options.CallsPerSecond, p.large)}
	}
	return p.regions[key]
}
