{{- with .Values.signIn }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "rackd.name" $ }}
  labels: {{- include "rackd.serverLabels" $ | nindent 4 }}
data:
  {{- /* As YAML, Helm would write a repository's id as 1.23456789e+08. */}}
  sign-in.yaml: {{ toJson . | quote }}
{{- end }}
