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
securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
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
