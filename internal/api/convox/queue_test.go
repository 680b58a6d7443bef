package convox_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/racktest"
)

func TestASetIsNotBlockedByTheWorkAheadOfIt(t *testing.T) {
	_, r, convox := start(t, racktest.APIOnly)
	for _, disk := range []string{"40", "50", "60"} {
		racktest.Decode[map[string]string](convox.set(map[string]string{"node_disk": disk}), http.StatusAccepted)
	}
	require.Equal(t, client.StatusQueued, r.Applies()[0].Status)
	require.Contains(t, failure(convox.set(map[string]string{"node_type": "t3.colossal"}), http.StatusConflict), "t3.colossal")
}
