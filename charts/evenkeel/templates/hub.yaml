{{- if .Values.hub.dedicated.enabled }}
{{- $it := list . "hub" }}
{{- $hub := .Values.hub.dedicated }}
apiVersion: apps/v1
kind: Deployment
metadata: {{ include "evenkeel.metadata" $it }}
spec:
  selector: {matchLabels: {{ include "evenkeel.labels" $it }}}
  template:
    metadata: {labels: {{ include "evenkeel.labels" $it }}}
    spec:
      {{- include "evenkeel.pod" . | nindent 6 }}
      volumes: [{name: keys, secret: {secretName: {{ include "evenkeel.name" $it }}}}]
      containers:
        - name: kube-apiserver
          image: {{ $hub.registry }}/kube-apiserver:{{ $hub.kubernetesVersion }}
          command:
            - kube-apiserver
            - --secure-port=6443
            - --authorization-mode=RBAC
            - --allow-privileged
            - --disable-admission-plugins=StorageObjectInUseProtection,ServiceAccount
            - --endpoint-reconciler-type=none
            - --service-cluster-ip-range=10.96.0.0/12
            - --etcd-servers=https://{{ include "evenkeel.host" (list . "etcd") }}:2379
            - --etcd-cafile=/keys/etcd-ca.crt
            - --etcd-certfile=/keys/etcd.crt
            - --etcd-keyfile=/keys/etcd.key
            - --tls-cert-file=/keys/server.crt
            - --tls-private-key-file=/keys/server.key
            - --token-auth-file=/keys/tokens.csv
            - --service-account-issuer=https://{{ include "evenkeel.host" $it }}
            - --service-account-key-file=/keys/service-accounts.key
            - --service-account-signing-key-file=/keys/service-accounts.key
          readinessProbe: {httpGet: {path: /readyz, port: 6443, scheme: HTTPS}}
          resources: {{ toJson ($hub.resources).apiServer }}
          # The image's binary asks for this capability, and cannot be started without it.
          securityContext: {{ include "evenkeel.confined" "NET_BIND_SERVICE" }}
          volumeMounts: [{name: keys, mountPath: /keys, readOnly: true}]
---
apiVersion: v1
kind: Service
metadata: {{ include "evenkeel.metadata" $it }}
spec:
  type: {{ $hub.serviceType }}
  selector: {{ include "evenkeel.labels" $it }}
  ports: [{name: https, port: 443, targetPort: 6443}]
---
{{- $controllers := list . "hub-controllers" }}
apiVersion: apps/v1
kind: Deployment
metadata: {{ include "evenkeel.metadata" $controllers }}
spec:
  selector: {matchLabels: {{ include "evenkeel.labels" $controllers }}}
  template:
    metadata: {labels: {{ include "evenkeel.labels" $controllers }}}
    spec:
      {{- include "evenkeel.pod" . | nindent 6 }}
      volumes: [{{ include "evenkeel.kubeconfig" (list . "controllers") }}]
      containers:
        - name: kube-controller-manager
          image: {{ $hub.registry }}/kube-controller-manager:{{ $hub.kubernetesVersion }}
          command:
            - kube-controller-manager
            - --kubeconfig=/hub/kubeconfig
            - --secure-port=0
            - --controllers=namespace,garbagecollector,ttl-after-finished,clusterrole-aggregation
          resources: {{ toJson ($hub.resources).controllers }}
          securityContext: {{ include "evenkeel.confined" "" }}
          volumeMounts: [{name: hub, mountPath: /hub, readOnly: true}]
{{- end }}
