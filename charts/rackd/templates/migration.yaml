{{- $twoRoles := not (empty .Values.migration.database.name) }}
{{- if eq $twoRoles (empty .Values.migration.grant) }}
{{- fail "migration.database.name and migration.grant go together: give both or neither" }}
{{- end }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "rackd.name" . }}-migrate
  labels: {{- include "rackd.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  template:
    metadata:
      labels: {{- include "rackd.labels" . | nindent 8 }}
    spec:
      {{- include "rackd.pod" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: migrate
          {{- include "rackd.container" . | nindent 10 }}
          args: [migrate{{ if $twoRoles }}, {{ printf "--grant=%s" .Values.migration.grant | quote }}{{ end }}]
          env:
            - name: DATABASE_URL
              {{- include "rackd.secretKey" (ternary .Values.migration.database .Values.database $twoRoles) | nindent 14 }}
          volumeMounts: {{ toJson .Values.volumeMounts }}
      volumes: {{ toJson .Values.volumes }}
