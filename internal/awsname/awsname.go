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

// DiscoveryTag marks, with a cluster's name as its value, the subnets and security groups of Karpenter's nodes.
const DiscoveryTag = "karpenter.sh/discovery"

// RoleLimit is the length of the longest name that IAM allows a role.
const RoleLimit = 64

// KarpenterNodeRole is the name of the IAM role of a cluster's Karpenter nodes.
func KarpenterNodeRole(cluster string) string { return cluster + "-karpenter-nodes" }
