{{- if .Values.hub.dedicated.enabled }}
{{- $it := list . "hub" }}
{{- $hub := .Values.hub.dedicated }}
{{- $storage := include "evenkeel.name" (list . "hub-storage") }}
{{- $servers := ($hub.externalEtcd).servers }}
{{- $etcdKeys := $storage }}
{{- if $servers }}
{{- $etcdKeys = required "set hub.dedicated.externalEtcd.certificateSecret" $hub.externalEtcd.certificateSecret }}
{{- else }}
{{- $servers = list }}
{{- range include "evenkeel.etcdHosts" (list . (include "evenkeel.etcdMembers" .)) | splitList " " }}
{{- $servers = append $servers (printf "https://%s:2379" .) }}
{{- end }}
{{- end }}
{{- /* The Service sends nothing to an older server that has no key, and would store Secrets in the clear. */}}
{{- $serving := merge (include "evenkeel.labels" $it | fromYaml) (dict "evenkeel.io/encrypts-secrets" "true") | toJson }}
apiVersion: apps/v1
kind: Deployment
metadata: {{ include "evenkeel.metadata" $it }}
spec:
  replicas: {{ dig "apiServers" 1 $hub }}
  selector: {matchLabels: {{ include "evenkeel.labels" $it }}}
  template:
    metadata: {labels: {{ $serving }}}
    spec:
      {{- include "evenkeel.pod" . | nindent 6 }}
      topologySpreadConstraints: {{ include "evenkeel.spread" $it }}
      volumes:
        - {name: keys, secret: {secretName: {{ include "evenkeel.name" $it }}}}
        - {name: encryption, secret: {secretName: {{ $storage }}, items: [{key: encryption.json, path: encryption.json}]}}
        - {name: etcd, secret: {secretName: {{ quote $etcdKeys }}}}
        - {name: front, secret: {secretName: {{ include "evenkeel.name" (list . "hub-front") }}}}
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
            - {{ printf "--etcd-servers=%s" (join "," $servers) | quote }}
            {{- if ($hub.externalEtcd).servers }}
            - {{ printf "--etcd-prefix=%s" (required "set hub.dedicated.externalEtcd.prefix" $hub.externalEtcd.prefix) | quote }}
            {{- end }}
            - --etcd-cafile=/etcd/ca.crt
            - --etcd-certfile=/etcd/tls.crt
            - --etcd-keyfile=/etcd/tls.key
            - --encryption-provider-config=/encryption/encryption.json
            # The Service must stop sending requests here first, and open watches must not hold up the end.
            - --shutdown-delay-duration=3s
            - --shutdown-send-retry-after
            - --shutdown-watch-termination-grace-period=5s
            - --tls-cert-file=/keys/server.crt
            - --tls-private-key-file=/keys/server.key
            - --token-auth-file=/keys/tokens.csv
            - --service-account-issuer=https://{{ include "evenkeel.host" $it }}
            - --service-account-key-file=/keys/service-accounts.key
            - --service-account-signing-key-file=/keys/service-accounts.key
            # How it tells the proxy who is calling.
            - --proxy-client-cert-file=/front/tls.crt
            - --proxy-client-key-file=/front/tls.key
            - --requestheader-client-ca-file=/front/ca.crt
            - --requestheader-username-headers=X-Remote-User
            - --requestheader-group-headers=X-Remote-Group
            - --requestheader-extra-headers-prefix=X-Remote-Extra-
          readinessProbe: {httpGet: {path: /readyz, port: 6443, scheme: HTTPS}, periodSeconds: 2, timeoutSeconds: 5}
          resources: {{ toJson ($hub.resources).apiServer }}
          # The image's binary asks for this capability, and cannot be started without it.
          securityContext: {{ include "evenkeel.confined" "NET_BIND_SERVICE" }}
          volumeMounts:
            - {name: keys, mountPath: /keys, readOnly: true}
            - {name: encryption, mountPath: /encryption, readOnly: true}
            - {name: etcd, mountPath: /etcd, readOnly: true}
            - {name: front, mountPath: /front, readOnly: true}
---
{{ include "evenkeel.budget" $it }}
---
apiVersion: v1
kind: Service
metadata: {{ include "evenkeel.metadata" $it }}
spec:
  type: {{ $hub.serviceType }}
  selector: {{ $serving }}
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
