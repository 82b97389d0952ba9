{{- if and .Values.hub.dedicated.enabled (not (.Values.hub.dedicated.externalEtcd).servers) }}
{{- $it := list . "etcd" }}
{{- $hub := .Values.hub.dedicated }}
{{- $members := include "evenkeel.etcdMembers" . }}
{{- $clustered := ne $members "1" }}
{{- /* New members would start an empty cluster of their own, and one of three would never have a quorum. */}}
{{- with lookup "v1" "PersistentVolumeClaim" .Release.Namespace (printf "data-%s-0" (include "evenkeel.name" $it)) }}
{{- $before := dig "annotations" "evenkeel.io/etcd-members" "1" .metadata }}
{{- if ne $before $members }}
{{- fail (printf "hub.dedicated.etcdMembers must stay %s, as it was when the volume %s was made" $before .metadata.name) }}
{{- end }}
{{- end }}
apiVersion: apps/v1
kind: StatefulSet
metadata: {{ include "evenkeel.metadata" $it }}
spec:
  serviceName: {{ include "evenkeel.name" $it }}
  replicas: {{ $members }}
  {{- if $clustered }}
  # None is ready until two have started. Kubernetes refuses to change this, which stops a resize where Helm cannot look.
  podManagementPolicy: Parallel
  {{- end }}
  selector: {matchLabels: {{ include "evenkeel.labels" $it }}}
  volumeClaimTemplates:
    - metadata:
        name: data
        {{- if $clustered }}
        annotations: {evenkeel.io/etcd-members: {{ quote $members }}}
        {{- end }}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ $hub.storage }}}}
        {{- with $hub.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
  template:
    metadata: {labels: {{ include "evenkeel.labels" $it }}}
    spec:
      {{- include "evenkeel.pod" . | nindent 6 }}
      topologySpreadConstraints: {{ include "evenkeel.spread" $it }}
      volumes:
        - name: keys
          secret:
            secretName: {{ include "evenkeel.name" (list . "hub-storage") }}
            items: [{key: ca.crt, path: ca.crt}, {key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]
      containers:
        - name: etcd
          image: {{ $hub.registry }}/etcd:{{ $hub.etcdVersion }}
          command:
            - etcd
            - --data-dir=/data/etcd
            {{- with $hub.etcdQuotaBytes }}
            - --quota-backend-bytes={{ int64 . }}
            {{- end }}
            - --listen-client-urls=https://0.0.0.0:2379
            - --advertise-client-urls=https://$(POD).{{ include "evenkeel.host" $it }}:2379
            - --listen-metrics-urls=http://0.0.0.0:2381
            {{- range ternary (list "" "peer-") (list "") $clustered }}
            - --{{ . }}client-cert-auth
            - --{{ . }}trusted-ca-file=/keys/ca.crt
            - --{{ . }}cert-file=/keys/tls.crt
            - --{{ . }}key-file=/keys/tls.key
            {{- end }}
            {{- if $clustered }}
            {{- $peers := list }}
            {{- range include "evenkeel.etcdHosts" (list . $members) | splitList " " }}
            {{- $peers = append $peers (printf "%s=https://%s:2380" (splitList "." . | first) .) }}
            {{- end }}
            - --name=$(POD)
            - --listen-peer-urls=https://0.0.0.0:2380
            - --initial-advertise-peer-urls=https://$(POD).{{ include "evenkeel.host" $it }}:2380
            - --initial-cluster={{ join "," $peers }}
            {{- end }}
          env: [{name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
          {{- if $clustered }}
          # For replacing a member. A value of the chart would restart the two that hold the quorum.
          envFrom: [{configMapRef: {name: {{ include "evenkeel.name" $it }}, optional: true}}]
          {{- end }}
          # At its quota etcd can still be read, and an unready pod would hold up the rollout of a larger one.
          readinessProbe: {httpGet: {path: "/health?exclude=NOSPACE", port: 2381}, periodSeconds: 2, timeoutSeconds: 5}
          resources: {{ toJson ($hub.resources).etcd }}
          securityContext: {{ include "evenkeel.confined" "" }}
          volumeMounts: [{name: keys, mountPath: /keys, readOnly: true}, {name: data, mountPath: /data}]
---
apiVersion: v1
kind: Service
metadata: {{ include "evenkeel.metadata" $it }}
spec:
  clusterIP: None
  # The members must find each other before any is ready.
  publishNotReadyAddresses: true
  selector: {{ include "evenkeel.labels" $it }}
  ports: [{name: clients, port: 2379}]
{{- if $clustered }}
---
{{ include "evenkeel.budget" $it }}
{{- end }}
{{- end }}
