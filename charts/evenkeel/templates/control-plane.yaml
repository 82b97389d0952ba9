{{- $it := list . "control-plane" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "evenkeel.name" $it }}
  labels: {{ include "evenkeel.labels" $it }}
  # To Argo CD every upgrade is an install, and this keeps new pods behind `init` there too.
  annotations: {argocd.argoproj.io/sync-wave: "1"}
spec:
  replicas: {{ .Values.replicas }}
  strategy: {rollingUpdate: {maxUnavailable: 0, maxSurge: 1}}
  selector: {matchLabels: {{ include "evenkeel.labels" $it }}}
  template:
    metadata: {labels: {{ include "evenkeel.labels" $it }}}
    spec:
      {{- include "evenkeel.pod" . | nindent 6 }}
      topologySpreadConstraints: {{ include "evenkeel.spread" $it }}
      volumes:
        - {{ include "evenkeel.kubeconfig" (list . "evenkeel") }}
        {{- with .Values.webhook.certificateSecret }}
        - {name: certs, secret: {secretName: {{ quote . }}, items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]}}
        {{- end }}
      containers:
        - name: evenkeel
          image: {{ include "evenkeel.image" . }}
          args:
            - run
            - --kubeconfig=/hub/kubeconfig
            - --bind-address=0.0.0.0
            - --health-probe-bind-address=:10357
            - --metrics-bind-address=:8080
            {{- if not (or .Values.hub.dedicated.enabled .Values.hub.runKubeconfigSecret) }}
            - --as=system:serviceaccount:karmada-system:evenkeel
            {{- end }}
            {{- if .Values.webhook.certificateSecret }}
            - --cert-dir=/certs
            {{- end }}
            {{- if eq (dig "loggingFormat" "text" .Values.AsMap) "json" }}
            - --logging-format=json
            {{- end }}
            {{- range .Values.args }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: webhook, containerPort: 8443}
            - {name: health, containerPort: 10357}
            - {name: metrics, containerPort: 8080}
          readinessProbe: {httpGet: {path: /readyz, port: health}, periodSeconds: 2, timeoutSeconds: 5}
          livenessProbe: {httpGet: {path: /healthz, port: health}, timeoutSeconds: 5, failureThreshold: 6}
          # The Service must stop sending reviews here first.
          lifecycle: {preStop: {sleep: {seconds: 3}}}
          resources: {{ toJson .Values.resources }}
          securityContext: {{ include "evenkeel.confined" "" }}
          volumeMounts: {{ include "evenkeel.mounts" . }}
---
apiVersion: v1
kind: Service
metadata: {{ include "evenkeel.metadata" $it }}
spec:
  type: {{ .Values.webhook.serviceType }}
  selector: {{ include "evenkeel.labels" $it }}
  ports: [{name: webhook, port: 443, targetPort: webhook}]
---
{{ include "evenkeel.budget" $it }}
