// Package awsname gives the names of what rackd makes in AWS.
package awsname

import (
	"crypto/sha256"
	"fmt"
)

// Queue is the name of a cluster's interruption queue: the cluster's own, where SQS allows it.
func Queue(cluster string) string {
	const sqsLimit = 80
	return Fit(cluster, sqsLimit)
}

// Fit shortens an ASCII name that is over the limit, ending it in a digest of the whole so
// that different names stay different.
func Fit(name string, limit int) string {
	if len(name) <= limit {
		return name
	}
	digest := sha256.Sum256([]byte(name))
	suffix := fmt.Sprintf("-%x", digest[:6])
	return name[:limit-len(suffix)] + suffix
}
