apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "rackd.name" . }}
  labels: {{- include "rackd.serverLabels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  {{- /* No replica is ready while the database is away, and that must not hold up a drain. */}}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "rackd.serverLabels" . | nindent 6 }}
