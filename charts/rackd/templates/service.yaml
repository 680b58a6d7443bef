apiVersion: v1
kind: Service
metadata:
  name: {{ include "rackd.name" . }}
  labels: {{- include "rackd.serverLabels" . | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "rackd.serverLabels" . | nindent 4 }}
  {{- /* Metrics need no token on their own port, so only the pods offer it. */}}
  ports:
    - {name: api, port: {{ .Values.service.port }}, targetPort: api}
