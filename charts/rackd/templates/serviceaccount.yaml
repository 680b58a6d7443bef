{{- $annotations := deepCopy .Values.serviceAccount.annotations }}
{{- with .Values.serviceAccount.roleArn }}
{{- $_ := set $annotations "eks.amazonaws.com/role-arn" . }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "rackd.name" . }}
  labels: {{- include "rackd.serverLabels" . | nindent 4 }}
  annotations: {{ toJson $annotations }}
