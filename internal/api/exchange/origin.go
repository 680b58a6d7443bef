package exchange

import (
	"net/http"
	"strings"
)

// Secure reports whether the client used TLS. The proxy's header needs no trust: a false one harms only its sender.
func Secure(r *http.Request) bool {
	return r.TLS != nil || strings.HasPrefix(strings.ToLower(r.Header.Get("X-Forwarded-Proto")), "https")
}

// Origin is the scheme and host that the client asked for.
func Origin(r *http.Request) string {
	if Secure(r) {
		return "https://" + r.Host
	}
	return "http://" + r.Host
}
