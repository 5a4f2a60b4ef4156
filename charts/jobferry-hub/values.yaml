image:
  # Required. Where you pushed the result of `make image`.
  repository: ""
  # The default is the chart's appVersion.
  tag: ""
  # If set, it is used instead of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The kubeconfig that `kubectl kcp workload init` wrote. Give exactly one of these.
kubeconfig:
  # The file's text: --set-file kubeconfig.contents=hub.kubeconfig
  contents: ""
  # A Secret in the release's namespace that has it under the key "kubeconfig".
  existingSecret: ""
  # Lets the hub renew a token from `init --token-lifetime`. It saves each new one in the Secret
  # RELEASE-token, which is all that its ServiceAccount may touch. With false the pod has no
  # credential for its cluster, which suits a client certificate or a token that never expires.
  renewToken: true

# Each shard of kcp publishes an address, which the hub must reach and trust.
shards:
  # For a shard whose address does not work from the hub's pod, PUBLISHED=URL, such as
  # https://kcp:6443=https://kcp.kcp.svc:6443
  urls: []
  # Certificate authorities to trust besides the kubeconfig's and kcp's --root-ca-file, as PEM:
  # --set-file shards.ca=ca.crt
  ca: ""

# One replica leads, and the others stand by.
replicas: 1

# The hub serves both endpoints over TLS, with certificates that it issues for these URLs.
# Whatever stands in between must pass TLS through.
webhook:
  # The https://HOST:PORT at which kcp reaches the webhook. The default is the Service's name,
  # which suits a kcp in the same cluster.
  url: ""
  containerPort: 9443
  service:
    type: ClusterIP
    port: 443
    nodePort: null
    annotations: {}
logs:
  # Required. The https://HOST:PORT at which users and every cluster reach the logs endpoint.
  url: ""
  containerPort: 8443
  service:
    type: LoadBalancer
    port: 443
    nodePort: null
    annotations: {}

# The record of past jobs and their usage. By default it is in SQLite, and is lost with the pod.
history:
  enabled: true
  retention: 90d
  # Past about this size, the oldest records are deleted early. Leave a volume a quarter more.
  maxSize: 4Gi
  # Whether the ends of containers' logs are kept too. With null they are, unless the installation is from before they could be.
  keepLogs: null
  # Keeps SQLite on a volume, which serves one replica. An upgrade then stops the old hub before it starts the new.
  persistence:
    enabled: false
    size: 5Gi
    storageClassName: ""
    # A claim of your own, in place of those two.
    existingClaim: ""
  # For several replicas: a Secret in the release's namespace that holds postgres://USER:PASSWORD@HOST/DATABASE.
  postgres:
    existingSecret: ""
    key: url

# Plain HTTP without authentication. No Service leads to these ports.
metrics:
  containerPort: 8080
  # For the Prometheus Operator, whose CRDs must be installed.
  podMonitor:
    enabled: false
    # Those by which your Prometheus selects PodMonitors.
    labels: {}
    # The default is Prometheus's.
    interval: ""
health:
  containerPort: 8081

# The format of the hub's own log: json or text.
logFormat: json
# More flags for the hub, such as --fair-sharing.
extraArgs: []
extraEnv: []

# There is no limit, because the hub's memory grows with the number of jobs.
resources:
  requests:
    cpu: 250m
    memory: 256Mi

podSecurityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
