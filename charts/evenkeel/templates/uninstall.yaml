{{- if not .Values.hub.dedicated.enabled }}
# The hub outlives the release, and must not go on asking a webhook that is gone.
apiVersion: batch/v1
kind: Job
metadata: {{ include "evenkeel.hook" (list . "uninstall" "pre-delete" 0) | nindent 2 }}
spec:
  backoffLimit: 3
  {{- $args := list "remove-webhooks" (printf "--webhook-url=%s" (include "evenkeel.webhookURL" .)) }}
  template: {{ include "evenkeel.hookPod" (list . "uninstall" $args) | nindent 4 }}
{{- end }}
