package service

import (
	"crypto/sha256"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/rack"
)

// A retry may cross an upgrade, and must still find the first release's key.
func TestFingerprintWithoutDigestIsAsReleased(t *testing.T) {
	ch := Change{Request: rack.Request{Kind: rack.KindSet, Params: map[string]string{"node_disk": "40"}, Confirm: true}, Reason: "why", IdempotencyKey: "k"}
	released := sha256.Sum256([]byte(`{"Rack":"prod","Reason":"why","OnBehalfOf":"","Request":{"kind":"set","params":{"node_disk":"40"},"confirm":true}}`))
	key, err := ch.key(Caller{}, "prod")
	require.NoError(t, err)
	require.Equal(t, released[:], key.Fingerprint)

	ch.RiskDigest = rack.DigestOf(nil)
	key, err = ch.key(Caller{}, "prod")
	require.NoError(t, err)
	require.NotEqual(t, released[:], key.Fingerprint)
}
