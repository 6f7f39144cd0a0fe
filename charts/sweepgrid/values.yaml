image:
  # Build it from the Containerfile, and push it where your nodes can pull.
  repository: sweepgrid
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []
# An image with sh, wget and sha256sum, with which the pods of a kubernetes pool fetch the runner. By default they copy it
# from the operator's own image.
helperImage: ""

# The namespaces to serve, which must exist. With none, the whole cluster.
namespaces: []
# One leads, and the others stand by.
replicas: 1
# How long a standby waits for a silent leader.
leaseSeconds: 15

# With either of these, whoever can write a pool can act as the operator.
allowLocal: false
allowAmbientCredentials: false

tls:
  # A Secret with tls.crt, tls.key and ca.crt, for the name NAME.NAMESPACE.svc. Default: the operator's own certificate.
  secretName: ""
# A second port for commands, which private GKE and EKS clusters let the API server dial. On Fargate, set it to null.
fallbackPort: 10250

store:
  volume:
    size: 10Gi
    # Default: the cluster's default class.
    storageClass: ""
    # ReadWriteOnce keeps all replicas on one node.
    accessMode: ReadWriteOnce
    # A claim of your own, in place of the chart's.
    existingClaim: ""
  s3:
    # s3://BUCKET/PREFIX. With it, there is no volume.
    url: ""
    # A Secret with settings for the bucket alone: AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_REGION, AWS_ENDPOINT...
    secretName: ""
  # Where the store has been so far, if it is to move: "volume", or s3://BUCKET/PREFIX.
  moveFrom: ""
  # The ids of earlier namespaces or clusters whose data goes to the namespaces that now have their names.
  restore: []
  # The ids of earlier namespaces, clusters or stores to go on without. Nothing is deleted.
  setAside: []

crds:
  install: true

rbac:
  # Give the cluster's view, edit and admin roles their rights over our kinds.
  aggregate: true
  # Who may reach the operator's port through the API server, as kubectl sweep does. The port checks each caller itself.
  # For example: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: physics}]
  proxySubjects: []

serviceAccount:
  annotations: {}

serviceMonitor:
  # It needs the Prometheus operator's CRDs.
  enabled: false
  interval: 30s
  labels: {}

log:
  format: json
  # As RUST_LOG. sweepgrid=debug adds each submission.
  filter: warn,sweepgrid=info

# Also the group that is given the volume. Null leaves both to the platform, as does the default on OpenShift.
runAsUser: 65532
resources:
  requests: {cpu: 100m, memory: 256Mi}
env: []
podAnnotations: {}
nodeSelector: {}
tolerations: []
priorityClassName: ""
