{{- $upgrade := .Release.IsUpgrade }}
{{- $certificate := .Values.webhook.certificateSecret }}
{{- $url := include "evenkeel.webhookURL" . }}
{{- /* A Job cannot be changed, and to a tool that only renders the chart every change is an install. */}}
{{- $init := printf "init-%.8s" (list .Chart.Version .Values | toJson | sha256sum) }}
# On an upgrade this is a hook, so that no new pod meets the old CRDs.
# On an install it cannot be one: a dedicated hub does not exist yet.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "evenkeel.name" (list . (ternary "upgrade" $init $upgrade)) }}
  labels: {{ include "evenkeel.labels" (list . "init") }}
  {{- if $upgrade }}
  annotations: {helm.sh/hook: pre-upgrade, helm.sh/hook-delete-policy: before-hook-creation}
  {{- end }}
spec:
  # An install outwaits the hub's start. An upgrade fails before Helm's timeout.
  backoffLimit: {{ ternary 3 12 $upgrade }}
  template:
    metadata: {labels: {{ include "evenkeel.labels" (list . "init") }}}
    spec:
      {{- include "evenkeel.pod" . | nindent 6 }}
      # A failed pod stays, with its log.
      restartPolicy: Never
      volumes:
        - {{ include "evenkeel.kubeconfig" (list . "admin") }}
        {{- with $certificate }}
        - {name: certs, secret: {secretName: {{ quote . }}, items: [{key: ca.crt, path: ca.crt}]}}
        {{- end }}
      containers:
        - name: init
          image: {{ include "evenkeel.image" . }}
          args:
            - init
            - --kubeconfig=/hub/kubeconfig
            - {{ printf "--webhook-url=%s" $url | quote }}
            {{- /* `helm upgrade --reuse-values` leaves out a value that the last chart lacked. */}}
            - --proxy={{ dig "proxy" true .Values.AsMap }}
            {{- if not $upgrade }}
            # A Job's own delays double, and would go on long after the hub is up.
            - --wait-for-hub=2m
            {{- end }}
            {{- if $certificate }}
            - --webhook-ca-file=/certs/ca.crt
            {{- end }}
          securityContext: {{ include "evenkeel.confined" "" }}
          volumeMounts: {{ include "evenkeel.mounts" . }}
