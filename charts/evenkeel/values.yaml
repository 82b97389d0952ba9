# Required: an image built from the Containerfile.
image: ""
imagePullSecrets: []
replicas: 2
# The user and group of every pod. `auto` leaves them to a platform that assigns its own, such as OpenShift.
userID: 65532
# More flags for `evenkeel run`, such as --failover.
args: []
# text, or json for one object a line.
loggingFormat: text
resources:
  requests: {cpu: 100m, memory: 128Mi}
# Serve clusters/NAME/proxy, by which commands and kubectl reach the members through the hub.
proxy: true

# The first two need the Prometheus Operator's CRDs.
monitoring:
  serviceMonitor: false
  prometheusRule: false
  # For both, such as the label by which your Prometheus selects them.
  labels: {}
  # The job that the first sets and the second asks for. The default is NAMESPACE/RELEASE.
  job: ""

webhook:
  # Where the hub reaches the webhook. The default is the chart's Service, which suits a hub in the same cluster:
  # https://RELEASE-control-plane.NAMESPACE.svc. The Service's port is 443, not the pods' 8443.
  url: ""
  serviceType: ClusterIP
  # A Secret with tls.crt, tls.key and ca.crt for the URL's host, which someone else renews. Without it, Evenkeel issues its own.
  certificateSecret: ""

# Set either kubeconfigSecret or dedicated.enabled.
hub:
  # A Secret whose key `kubeconfig` is an administrator's for the hub. `init` uses it.
  kubeconfigSecret: ""
  # The same for the hub's account karmada-system/evenkeel. Without it, `run` acts as that account through the administrator's.
  runKubeconfigSecret: ""

  dedicated:
    enabled: false
    registry: registry.k8s.io
    kubernetesVersion: v1.34.3
    etcdVersion: 3.6.5-0
    apiServers: 1
    # 1 or 3. It cannot change once etcd has a volume.
    etcdMembers: 1
    # Your own etcd, in place of the chart's.
    externalEtcd:
      # Such as https://etcd-0.example.com:2379.
      servers: []
      # A Secret with the servers' authority in ca.crt, and the hub's client certificate in tls.crt and tls.key.
      certificateSecret: ""
      # No other API server may keep its objects under it.
      prefix: /evenkeel
    storage: 8Gi
    storageClass: ""
    # etcd refuses writes once its database has this size. Keep it under half of `storage`: defragmenting makes a copy.
    etcdQuotaBytes: 2147483648
    resources:
      apiServer: {requests: {cpu: 250m, memory: 512Mi}}
      etcd: {requests: {cpu: 100m, memory: 256Mi}}
      controllers: {requests: {cpu: 50m, memory: 128Mi}}
    # The Service's port is 443.
    serviceType: ClusterIP
    # More DNS names for the hub's certificate. They count only at the first install.
    names: []
