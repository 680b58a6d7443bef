{{- define "rackd.name" -}}
{{- if contains "rackd" .Release.Name }}{{ .Release.Name }}{{ else }}{{ .Release.Name | trunc 47 | trimSuffix "-" }}-rackd{{ end }}
{{- end }}

{{- define "rackd.labels" -}}
app.kubernetes.io/name: rackd
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* The job's pod must match neither the Service nor the disruption budget. */}}
{{- define "rackd.serverLabels" -}}
{{ include "rackd.labels" . }}
app.kubernetes.io/component: server
{{- end }}

{{- define "rackd.secretKey" -}}
valueFrom:
  secretKeyRef: {name: {{ required "database.name must name the Secret that holds the database's URL" .name | quote }}, key: {{ .key | quote }}}
{{- end }}

{{/* rackd reaches clusters with its IAM role, so it needs no token for this one. */}}
{{- define "rackd.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
{{- end }}

{{- define "rackd.container" -}}
image: {{ printf "%s:%s" (required "image.repository must name your build of rackd" .Values.image.repository) (required "image.tag is required" .Values.image.tag) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
resources: {{ toJson .Values.resources }}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}
