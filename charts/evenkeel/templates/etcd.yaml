{{- if .Values.hub.dedicated.enabled }}
{{- $it := list . "etcd" }}
{{- $hub := .Values.hub.dedicated }}
apiVersion: apps/v1
kind: StatefulSet
metadata: {{ include "evenkeel.metadata" $it }}
spec:
  serviceName: {{ include "evenkeel.name" $it }}
  selector: {matchLabels: {{ include "evenkeel.labels" $it }}}
  volumeClaimTemplates:
    - metadata: {name: data}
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
      volumes:
        - name: keys
          secret:
            secretName: {{ include "evenkeel.name" (list . "hub") }}
            items: [{key: etcd-ca.crt, path: etcd-ca.crt}, {key: etcd.crt, path: etcd.crt}, {key: etcd.key, path: etcd.key}]
      containers:
        - name: etcd
          image: {{ $hub.registry }}/etcd:{{ $hub.etcdVersion }}
          command:
            - etcd
            - --data-dir=/data/etcd
            {{- with $hub.etcdQuotaBytes }}
            {{- if le (int64 .) 0 }}
            {{- fail "hub.dedicated.etcdQuotaBytes must be a plain number of bytes" }}
            {{- end }}
            - --quota-backend-bytes={{ int64 . }}
            {{- end }}
            - --listen-client-urls=https://0.0.0.0:2379
            - --advertise-client-urls=https://{{ include "evenkeel.host" $it }}:2379
            - --listen-metrics-urls=http://0.0.0.0:2381
            - --client-cert-auth
            - --trusted-ca-file=/keys/etcd-ca.crt
            - --cert-file=/keys/etcd.crt
            - --key-file=/keys/etcd.key
          readinessProbe: {httpGet: {path: /health, port: 2381}}
          resources: {{ toJson ($hub.resources).etcd }}
          securityContext: {{ include "evenkeel.confined" "" }}
          volumeMounts: [{name: keys, mountPath: /keys, readOnly: true}, {name: data, mountPath: /data}]
---
apiVersion: v1
kind: Service
metadata: {{ include "evenkeel.metadata" $it }}
spec:
  clusterIP: None
  selector: {{ include "evenkeel.labels" $it }}
  ports: [{name: clients, port: 2379}]
{{- end }}
