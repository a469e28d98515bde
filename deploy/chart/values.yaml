# Keeps the token. Before you turn it off in a running release, read "Removal" in docs/install.md.
keeper:
  enabled: true
# Says why nodes do not come, and has no right to a Secret. Its pod takes the same settings as the keeper's.
diagnosis:
  enabled: true
  # As the keeper's serviceAccount below. The two must differ.
  serviceAccount:
    create: true
    name: ""
    annotations: {}

# deployment: the keeper runs as its own Deployment.
# sidecar: it runs in Karpenter's pod, and this chart gives it only rights, policy and monitoring.
mode: deployment

image:
  # No image is published; build and push your own. In sidecar mode, the diagnosis and the uninstall run it.
  repository: joinkeeper
  # Defaults to the chart's appVersion.
  tag: ""
  # Such as sha256:0123...; it outranks the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

karpenter:
  # The reports are written here too. With managed Karpenter, any namespace that exists will do.
  namespace: kube-system
  # The name of Karpenter's Deployment. The admission policy lets joinkeeper evict or delete its pods only.
  name: karpenter
  # For a deletion, the policy also requires each `key=value` in this.
  selector: app.kubernetes.io/name=karpenter
  # Gets the keeper's rights in sidecar mode.
  serviceAccount: karpenter-sa

# The Secret that Karpenter reads. joinkeeper makes it, and it outlives an uninstall.
secret:
  name: karpenter-bootstrap-token
  # The admission policy allows no other key, so a sidecar's --secret-key must be the same.
  key: token

# Each of these is the flag of the same name; see `joinkeeper --help`.
# source, tokenGroups, restart and dryRun also decide which rights are granted.
source: auto
tokenTtl: 30d
# Empty means three times tokenTtl. The admission policy enforces it, so a sidecar's --max-token-age must be no more.
maxTokenAge: ""
tokenGroups: []
overlap: 1h
rotateOn: [node-image-upgrade, cluster-start]
recheckInterval: 1m
restart: evict
maxRestartsPerHour: 6
maxRestartDelay: 1h
joinTimeout: 5m
dryRun: false
logLevel: info

azure:
  # The cluster's resource id. Setting it turns on polling of Azure Resource Manager.
  clusterId: ""
  # The client id of a workload identity that may read the cluster.
  clientId: ""
  credential: auto
  endpoint: https://management.azure.com
  apiVersion: "2025-10-01"
  pollInterval: 1m

# The keeper's. Not used in sidecar mode; see karpenter.serviceAccount.
serviceAccount:
  # Set to false to bring your own. It gets the same rights and policy, so share it with nothing.
  create: true
  # Defaults to the Deployment's name.
  name: ""
  annotations: {}

# Limits the pods' traffic to these rules. For Azure's managed identity, the keeper also gets the metadata address.
networkPolicy:
  enabled: false
  # Metrics. Add a `from` to admit only your Prometheus.
  ingress:
    - ports: [{port: joinkeeper, protocol: TCP}]
  # DNS; then the API server, Entra and ARM. Add a rule for a proxy.
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - ports: [{port: 443, protocol: TCP}]

# Confines the keeper's writes. Needs Kubernetes 1.30, and is left out on an older cluster.
admissionPolicy:
  enabled: true

monitoring:
  # PodMonitors and a PrometheusRule for prometheus-operator.
  prometheusOperator: false
  # PodMonitors for Azure's managed Prometheus. Its alerts are an ARM template, in deploy/prometheus.
  azureMonitor: false
  # For the monitors and the rule, such as `release: kube-prometheus-stack`.
  labels: {}
  # What alerts call this cluster, if Prometheus gives it neither a label nor an external label `cluster`.
  clusterName: ""
  # Where your copy of docs/runbook.md can be read. Once it is set, alerts link to its sections.
  runbookUrl: ""
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
    # Defaults to the release's.
    namespace: ""
    # Defaults to `grafana_dashboard: "1"`.
    labels: {}
    annotations: {}

# The rest applies to each of the two Deployments.
replicas: 1
# docs/limits.md has the measured peaks. The limit leaves room for the largest replies.
resources:
  requests:
    cpu: 5m
    memory: 24Mi
  limits:
    memory: 96Mi
priorityClassName: system-cluster-critical
nodeSelector: {}
tolerations:
  - key: CriticalAddonsOnly
    operator: Exists
# The pod also always keeps to Linux nodes that are not Karpenter's.
affinity: {}
topologySpreadConstraints: []
# For every object, and the pod.
commonLabels: {}
podLabels: {}
# Added to kubernetes.azure.com/set-kube-service-host-fqdn, which the chart sets for layer-7 firewalls.
podAnnotations: {}
# Variables such as HTTPS_PROXY.
env: []
# For flags that have no value above.
extraArgs: []
# Such as a proxy's CA; see docs/install.md.
extraVolumes: []
extraVolumeMounts: []
