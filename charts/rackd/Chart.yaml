apiVersion: v2
name: rackd
description: Manages the node capacity of EKS clusters
type: application
version: 0.1.0
kubeVersion: ">=1.30.0-0"
