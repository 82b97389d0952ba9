{{/* These take a list: the chart's context, and a component's name. */}}
{{- define "evenkeel.name" -}}
{{ (first .).Release.Name }}-{{ last . }}
{{- end }}

{{- define "evenkeel.host" -}}
{{ include "evenkeel.name" . }}.{{ (first .).Release.Namespace }}.svc
{{- end }}

{{- define "evenkeel.labels" -}}
{app.kubernetes.io/name: evenkeel, app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}, app.kubernetes.io/component: {{ last . }}}
{{- end }}

{{- define "evenkeel.metadata" -}}
{name: {{ include "evenkeel.name" . }}, labels: {{ include "evenkeel.labels" . }}}
{{- end }}

{{- define "evenkeel.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
  {{- /* Values that are reused from an earlier release have none. */}}
  {{- $user := dig "userID" 65532 .Values.AsMap }}
  {{- if ne (toString $user) "auto" }}
  runAsUser: {{ int64 $user }}
  runAsGroup: {{ int64 $user }}
  fsGroup: {{ int64 $user }}
  {{- end }}
{{- end }}

{{/* A component's pods go on different nodes where they can. */}}
{{- define "evenkeel.spread" -}}
[{maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {{ include "evenkeel.labels" . }}}}]
{{- end }}

{{- define "evenkeel.budget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{ include "evenkeel.metadata" . }}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {{ include "evenkeel.labels" . }}}
{{- end }}

{{- define "evenkeel.webhookURL" -}}
{{ .Values.webhook.url | default (printf "https://%s" (include "evenkeel.host" (list . "control-plane"))) }}
{{- end }}

{{/* The names of the first N members of the chart's etcd, between spaces. Takes the context and N. */}}
{{- define "evenkeel.etcdHosts" -}}
{{- $it := list (first .) "etcd" }}
{{- range until (last . | int) }}{{ if . }} {{ end }}{{ include "evenkeel.name" $it }}-{{ . }}.{{ include "evenkeel.host" $it }}{{ end }}
{{- end }}

{{- define "evenkeel.etcdMembers" -}}
{{- dig "etcdMembers" 1 .Values.hub.dedicated }}
{{- end }}

{{/* The metadata of a hook. Takes the context, its name, its events and its weight. */}}
{{- define "evenkeel.hook" -}}
name: {{ include "evenkeel.name" (slice . 0 2) }}
labels: {{ include "evenkeel.labels" (slice . 0 2) }}
annotations:
  helm.sh/hook: {{ index . 2 | quote }}
  helm.sh/hook-weight: {{ index . 3 | quote }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}

{{/* The pod of a hook that acts as the hub's administrator. Takes the context, its name and its arguments. */}}
{{- define "evenkeel.hookPod" -}}
metadata: {labels: {{ include "evenkeel.labels" (initial .) }}}
spec:
  {{- include "evenkeel.pod" (first .) | nindent 2 }}
  restartPolicy: Never
  volumes: [{{ include "evenkeel.kubeconfig" (list (first .) "admin") }}]
  containers:
    - name: hook
      image: {{ include "evenkeel.image" (first .) }}
      args: {{ concat (list "chart-hook") (last .) (list "--kubeconfig=/hub/kubeconfig") | toJson }}
      securityContext: {{ include "evenkeel.confined" "" }}
      volumeMounts: [{name: hub, mountPath: /hub, readOnly: true}]
{{- end }}

{{- define "evenkeel.confined" -}}
{allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]{{ with . }}, add: [{{ . }}]{{ end }}}}
{{- end }}

{{/* The volume with one user's kubeconfig. Takes the context, and admin, evenkeel or controllers. */}}
{{- define "evenkeel.kubeconfig" -}}
{{- $hub := (first .).Values.hub }}
{{- if eq (empty $hub.kubeconfigSecret) (not $hub.dedicated.enabled) }}
{{- fail "set either hub.kubeconfigSecret or hub.dedicated.enabled" }}
{{- end }}
{{- $secret := $hub.kubeconfigSecret }}
{{- $key := "kubeconfig" }}
{{- if $hub.dedicated.enabled }}
{{- $secret = include "evenkeel.name" (list (first .) "hub") }}
{{- $key = printf "%s.kubeconfig" (last .) }}
{{- else if eq (last .) "evenkeel" }}
{{- $secret = default $secret $hub.runKubeconfigSecret }}
{{- end -}}
{name: hub, secret: {secretName: {{ quote $secret }}, items: [{key: {{ $key }}, path: kubeconfig}]}}
{{- end }}

{{/* What `init` and `run` mount. */}}
{{- define "evenkeel.mounts" -}}
[{name: hub, mountPath: /hub, readOnly: true}{{ if .Values.webhook.certificateSecret }}, {name: certs, mountPath: /certs, readOnly: true}{{ end }}]
{{- end }}

{{- define "evenkeel.image" -}}
{{ required "set image to one built from the Containerfile" .Values.image | quote }}
{{- end }}
