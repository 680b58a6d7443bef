package rack

import (
	"crypto/sha256"
	"fmt"
)

// QueueName is the name of a cluster's interruption queue: the cluster's own, where SQS allows it.
func QueueName(cluster string) string {
	const sqsLimit = 80
	return FitName(cluster, sqsLimit)
}

// FitName shortens an ASCII name that is over the limit, ending it in a digest of the whole so
// that different names stay different.
func FitName(name string, limit int) string {
	if len(name) <= limit {
		return name
	}
	digest := sha256.Sum256([]byte(name))
	suffix := fmt.Sprintf("-%x", digest[:6])
	return name[:limit-len(suffix)] + suffix
}
