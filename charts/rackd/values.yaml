# Required. Build the image from rackd's Dockerfile, and push it to a registry of yours.
image:
  repository: ""
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2

# Each of these names a Secret that exists in the release's namespace, and a key in it.
# Only database is required.
database: {name: "", key: url}
bootstrapToken: {name: "", key: token}
oidcClientSecret: {name: "", key: client-secret}

# The job that migrates the database before each install and upgrade.
migration:
  # The URL of the role that owns the tables, if that is not the role in database.
  database: {name: "", key: url}
  # With that, the name of the role in database, which is granted only what serving needs.
  grant: ""

# The name of a Secret of type kubernetes.io/tls. With it, rackd serves only HTTPS.
tlsSecret: ""

# The contents of the sign-in file: the identity provider, and the rules for people and CI jobs.
signIn: {}

# Further settings that are not secret, such as RACKD_DRIFT_INTERVAL: 5m.
settings: {}

serviceAccount:
  # The IAM role that rackd runs as, through IRSA. Leave it empty for EKS Pod Identity.
  roleArn: ""
  annotations: {}

service:
  type: ClusterIP
  port: 8080
  annotations: {}

resources:
  requests: {cpu: 250m, memory: 1Gi}
  limits: {memory: 1Gi}

podAnnotations: {}
nodeSelector: {}
tolerations: []

# For the server and the job alike, such as the certificate that signs the database's.
volumes: []
volumeMounts: []
