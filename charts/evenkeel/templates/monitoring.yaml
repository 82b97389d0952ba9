{{- $it := list . "metrics" }}
{{- /* Values that are reused from an earlier release have none. */}}
{{- $monitor := dig "monitoring" "serviceMonitor" false .Values.AsMap }}
{{- $rules := dig "monitoring" "prometheusRule" false .Values.AsMap }}
{{- $labels := merge (include "evenkeel.labels" $it | fromYaml) (dig "monitoring" "labels" dict .Values.AsMap) }}
{{- $job := dig "monitoring" "job" "" .Values.AsMap | default (printf "%s/%s" .Release.Namespace .Release.Name) }}
{{- if $monitor }}
# Apart from the webhook's Service, which may be open to the outside.
apiVersion: v1
kind: Service
metadata: {{ include "evenkeel.metadata" $it }}
spec:
  clusterIP: None
  # A replica that has lost the hub is not ready, and has the most to tell.
  publishNotReadyAddresses: true
  selector: {{ include "evenkeel.labels" (list . "control-plane") }}
  ports: [{name: metrics, port: 8080, targetPort: metrics}]
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {name: {{ include "evenkeel.name" $it }}, labels: {{ toJson $labels }}}
spec:
  selector: {matchLabels: {{ include "evenkeel.labels" $it }}}
  endpoints:
    - port: metrics
      path: /metrics
      # `namespace` is the workload's, not the pod's.
      honorLabels: true
      relabelings: [{action: replace, targetLabel: job, replacement: {{ quote $job }}}]
{{- end }}
{{- if $rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {name: {{ include "evenkeel.name" (list . "alerts") }}, labels: {{ toJson $labels }}}
spec:
  {{- .Files.Get "files/alerts.yaml" | replace "job=\"evenkeel\"" (printf "job=%q" $job) | fromYaml | toYaml | nindent 2 }}
{{- end }}
