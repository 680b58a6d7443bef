{{- $scheme := ternary "HTTP" "HTTPS" (empty .Values.tlsSecret) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "rackd.name" . }}
  labels: {{- include "rackd.serverLabels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "rackd.serverLabels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "rackd.serverLabels" . | nindent 8 }}
      {{- /* rackd reads the sign-in file only at start-up, so an edit has to restart it. */}}
      annotations: {{ merge (dict "checksum/sign-in" (toJson .Values.signIn | sha256sum)) .Values.podAnnotations | toJson }}
    spec:
      {{- include "rackd.pod" . | nindent 6 }}
      serviceAccountName: {{ include "rackd.name" . }}
      {{- /* The pause before it stops, and the 30 seconds that rackd may take. */}}
      terminationGracePeriodSeconds: 40
      topologySpreadConstraints:
        {{- range list "topology.kubernetes.io/zone" "kubernetes.io/hostname" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "rackd.serverLabels" $ | nindent 14 }}
        {{- end }}
      containers:
        - name: rackd
          {{- include "rackd.container" . | nindent 10 }}
          args: [serve]
          ports:
            - {name: api, containerPort: 8080}
            - {name: metrics, containerPort: 9090}
          env:
            - {name: RACKD_LISTEN, value: ":8080"}
            - {name: RACKD_METRICS_LISTEN, value: ":9090"}
            - name: DATABASE_URL
              {{- include "rackd.secretKey" .Values.database | nindent 14 }}
            {{- if .Values.bootstrapToken.name }}
            - name: RACKD_BOOTSTRAP_TOKEN
              {{- include "rackd.secretKey" .Values.bootstrapToken | nindent 14 }}
            {{- end }}
            {{- if .Values.oidcClientSecret.name }}
            - name: RACKD_OIDC_CLIENT_SECRET
              {{- include "rackd.secretKey" .Values.oidcClientSecret | nindent 14 }}
            {{- end }}
            {{- if .Values.signIn }}
            - {name: RACKD_SIGN_IN_FILE, value: /etc/rackd/sign-in/sign-in.yaml}
            {{- end }}
            {{- if .Values.tlsSecret }}
            - {name: RACKD_TLS_CERT_FILE, value: /etc/rackd/tls/tls.crt}
            - {name: RACKD_TLS_KEY_FILE, value: /etc/rackd/tls/tls.key}
            {{- end }}
            {{- range $name, $value := .Values.settings }}
            {{- if regexMatch "^(DATABASE_URL|AWS_SECRET_ACCESS_KEY|RACKD_(BOOTSTRAP_TOKEN|OIDC_CLIENT_SECRET|(METRICS_)?LISTEN|SIGN_IN_FILE|TLS_.*))$" $name }}
            {{- fail (printf "settings.%s is a secret, or is set by the chart: see values.yaml for what to use instead" $name) }}
            {{- end }}
            - {name: {{ quote $name }}, value: {{ ternary $value (toJson $value) (kindIs "string" $value) | toJson }}}
            {{- end }}
          startupProbe:
            httpGet: {path: /healthz, port: api, scheme: {{ $scheme }}}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: api, scheme: {{ $scheme }}}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: api, scheme: {{ $scheme }}}
            periodSeconds: 5
            timeoutSeconds: 5
          {{- /* rackd stops listening at once, so the Service has to drop it first. */}}
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          volumeMounts:
            {{- if .Values.signIn }}
            - {name: sign-in, mountPath: /etc/rackd/sign-in, readOnly: true}
            {{- end }}
            {{- if .Values.tlsSecret }}
            - {name: tls, mountPath: /etc/rackd/tls, readOnly: true}
            {{- end }}
            {{- range .Values.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        {{- if .Values.signIn }}
        - {name: sign-in, configMap: {name: {{ include "rackd.name" . }}}}
        {{- end }}
        {{- if .Values.tlsSecret }}
        - {name: tls, secret: {secretName: {{ quote .Values.tlsSecret }}}}
        {{- end }}
        {{- range .Values.volumes }}
        - {{ toJson . }}
        {{- end }}
