{{- if .Values.hub.dedicated.enabled }}
{{- /* A Job makes the keys in the cluster, once. So no rendering of the chart holds one, or can change one. */}}
{{- $it := list . "keys" }}
{{- $name := include "evenkeel.name" $it }}
{{- $events := "pre-install,pre-upgrade" }}
{{- $rights := include "evenkeel.hook" (concat $it (list $events -2)) }}
apiVersion: v1
kind: ServiceAccount
metadata: {{ $rights | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{ $rights | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames:
      {{- range list "hub" "hub-storage" "hub-front" }}
      - {{ include "evenkeel.name" (list $ .) }}
      {{- end }}
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{ $rights | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}]
---
apiVersion: batch/v1
kind: Job
metadata: {{ include "evenkeel.hook" (concat $it (list $events -1)) | nindent 2 }}
spec:
  backoffLimit: 3
  template:
    metadata: {labels: {{ include "evenkeel.labels" $it }}}
    spec:
      {{- omit (include "evenkeel.pod" . | fromYaml) "automountServiceAccountToken" | toYaml | nindent 6 }}
      serviceAccountName: {{ $name }}
      restartPolicy: Never
      containers:
        - name: hook
          image: {{ include "evenkeel.image" . }}
          args:
            - chart-hook
            - make-keys
            - --release={{ .Release.Name }}
            {{- $own := .Values.hub.dedicated.externalEtcd | default dict }}
            - {{ printf "--etcd=%s" (ternary (include "evenkeel.etcdMembers" .) (toString $own.prefix) (empty $own.servers)) | quote }}
            - --access-secret={{ include "evenkeel.name" (list . "hub") }}
            - --storage-secret={{ include "evenkeel.name" (list . "hub-storage") }}
            - --front-proxy-secret={{ include "evenkeel.name" (list . "hub-front") }}
            - --hub-host={{ include "evenkeel.host" (list . "hub") }}
            {{- range .Values.hub.dedicated.names }}
            - {{ printf "--hub-alias=%s" . | quote }}
            {{- end }}
            {{- range include "evenkeel.etcdHosts" (list . 3) | splitList " " }}
            - --etcd-host={{ . }}
            {{- end }}
          securityContext: {{ include "evenkeel.confined" "" }}
---
# For the Secrets that were stored before the hub had its key.
apiVersion: batch/v1
kind: Job
metadata: {{ include "evenkeel.hook" (list . "encrypt" "post-upgrade" 0) | nindent 2 }}
spec:
  backoffLimit: 3
  template: {{ include "evenkeel.hookPod" (list . "encrypt" (list "encrypt-secrets" "--wait-for-hub=2m")) | nindent 4 }}
{{- end }}
