package sandbox

import (
	"bytes"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
)

var kubeVerbs = map[string]string{
	http.MethodGet: "get", http.MethodPost: "create", http.MethodPut: "update", http.MethodPatch: "patch", http.MethodDelete: "delete",
}

func (s *Sandbox) kubeAPI() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/clusters/{account}/{region}/{cluster}/{path...}", s.serveKube)
	return mux
}

func (s *Sandbox) serveKube(w http.ResponseWriter, r *http.Request) {
	x := newExchange(r)
	c := s.clusterAt(clusterKey{place{r.PathValue("account"), r.PathValue("region")}, r.PathValue("cluster")})
	if c == nil {
		kubeProtocol{}.fail(w, x, refuse(http.StatusBadGateway, "ServiceUnavailable", "the sandbox has no such cluster"))
		return
	}
	if err := c.checkToken(r); err != nil {
		kubeProtocol{}.fail(w, x, refuse(http.StatusUnauthorized, "Unauthorized", "Unauthorized: %v", err))
		return
	}
	inner := r.Clone(r.Context())
	inner.URL.Path, inner.URL.RawPath = "/"+r.PathValue("path"), ""
	inner.Header.Del("Authorization")
	inner.Header.Del("Accept-Encoding")
	inner.Body = io.NopCloser(bytes.NewReader(x.body))
	x.Call = kubeCall(inner)
	x.Cluster = c.key.name
	if s.denyReview(w, x) {
		return
	}

	// The answer is held back, since a hook or a lost reply comes between the effect and it.
	held := httptest.NewRecorder()
	s.run(w, x, kubeProtocol{held}, func() (reply, *refusal) {
		c.backend.ServeHTTP(held, inner)
		c.kubeBytes.Add(int64(held.Body.Len()))
		if held.Code >= http.StatusBadRequest {
			return nil, refuse(held.Code, http.StatusText(held.Code), "%s", bytes.TrimSpace(held.Body.Bytes()))
		}
		return nil, nil
	})
}

// KubeBytes is the size of all the reply bodies that the cluster's Kubernetes API has sent.
func (c *Cluster) KubeBytes() int64 { return c.kubeBytes.Load() }

// kubeCall reads /api/v1/ or /apis/GROUP/VERSION/, then [namespaces/NS/]RESOURCE[/NAME[/SUB]].
func kubeCall(r *http.Request) Call {
	verb := kubeVerbs[r.Method]
	call := Call{Service: Kubernetes, Op: verb + " " + r.URL.Path, Mutates: r.Method != http.MethodGet && !r.URL.Query().Has("dryRun")}
	parts := strings.Split(strings.Trim(r.URL.Path, "/"), "/")
	root := 3
	if parts[0] == "api" {
		root = 2
	}
	if len(parts) <= root {
		return call
	}
	parts = parts[root:]
	namespace := ""
	if len(parts) > 2 && parts[0] == "namespaces" {
		namespace, parts = parts[1]+"/", parts[2:]
	}
	resource := parts[0]
	if len(parts) > 2 {
		resource += "/" + parts[2]
	}
	if len(parts) > 1 {
		call.Target = namespace + parts[1]
	} else if r.Method == http.MethodGet {
		verb = "list"
	}
	call.Op = verb + " " + resource
	return call
}

// kubeProtocol passes on the cluster's own answer, where the call got as far as the cluster.
type kubeProtocol struct{ held *httptest.ResponseRecorder }

func (p kubeProtocol) succeed(w http.ResponseWriter, _ *exchange, _ reply) {
	maps.Copy(w.Header(), p.held.Header())
	w.WriteHeader(p.held.Code)
	_, _ = p.held.Body.WriteTo(w) // it fails only if the caller has gone
}

func (p kubeProtocol) fail(w http.ResponseWriter, x *exchange, refused *refusal) {
	if p.held != nil && p.held.Code == refused.status {
		p.succeed(w, x, nil)
		return
	}
	writeJSON(w, "application/json", refused.status, object{
		"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": refused.status, "reason": refused.code, "message": refused.message,
	})
}

func (kubeProtocol) injected(x *exchange, kind FaultKind) *refusal {
	switch kind {
	case Throttle:
		return refuse(http.StatusTooManyRequests, "TooManyRequests", "Too many requests, please try again later.")
	case AccessDenied:
		return refuse(http.StatusForbidden, "Forbidden", "forbidden: User \"rackd\" cannot %s", x.Op)
	default:
		return refuse(http.StatusServiceUnavailable, "ServiceUnavailable", "the server is currently unable to handle the request")
	}
}
