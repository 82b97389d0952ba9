# Not a hook: a dedicated hub must exist first, and the control plane is not ready until this has run.
apiVersion: batch/v1
kind: Job
metadata: {{ include "evenkeel.metadata" (list . (printf "init-%d" .Release.Revision)) }}
spec:
  backoffLimit: 12
  template:
    metadata: {labels: {{ include "evenkeel.labels" (list . "init") }}}
    spec:
      {{- include "evenkeel.pod" . | nindent 6 }}
      restartPolicy: OnFailure
      volumes: [{{ include "evenkeel.kubeconfig" (list . "admin") }}]
      containers:
        - name: init
          image: {{ include "evenkeel.image" . }}
          {{- $url := .Values.webhook.url | default (printf "https://%s" (include "evenkeel.host" (list . "control-plane"))) }}
          args: [init, --kubeconfig=/hub/kubeconfig, {{ printf "--webhook-url=%s" $url | quote }}]
          securityContext: {{ include "evenkeel.confined" "" }}
          volumeMounts: [{name: hub, mountPath: /hub, readOnly: true}]
