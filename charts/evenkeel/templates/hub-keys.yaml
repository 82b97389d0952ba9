{{- if .Values.hub.dedicated.enabled }}
{{- $it := list . "hub" }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "evenkeel.name" $it }}
  labels: {{ include "evenkeel.labels" $it }}
  # Like etcd's volume, it outlives the release.
  annotations: {helm.sh/resource-policy: keep}
data:
  {{- with lookup "v1" "Secret" .Release.Namespace (include "evenkeel.name" $it) }}
  {{- toYaml .data | nindent 2 }}
  {{- else }}
  {{- $host := include "evenkeel.host" $it }}
  {{- $authority := genCA "evenkeel-hub-ca" 3650 }}
  {{- $server := genSignedCert "hub" (list "127.0.0.1") (concat (list $host "localhost") .Values.hub.dedicated.names) 3650 $authority }}
  {{- $etcdAuthority := genCA "evenkeel-etcd-ca" 3650 }}
  {{- $etcd := genSignedCert "etcd" (list "127.0.0.1") (list (include "evenkeel.host" (list . "etcd")) "localhost") 3650 $etcdAuthority }}
  server.crt: {{ b64enc $server.Cert }}
  server.key: {{ b64enc $server.Key }}
  etcd-ca.crt: {{ b64enc $etcdAuthority.Cert }}
  etcd.crt: {{ b64enc $etcd.Cert }}
  etcd.key: {{ b64enc $etcd.Key }}
  service-accounts.key: {{ genPrivateKey "rsa" | b64enc }}
  {{- /* Name, UID and group. Outside its group, the account would get the API server's small default share of requests. */}}
  {{- $users := dict "admin" "admin,admin,system:masters" "controllers" "controllers,controllers,system:masters" "evenkeel" "system:serviceaccount:karmada-system:evenkeel,evenkeel,system:serviceaccounts" }}
  {{- $tokens := "" }}
  {{- range $name, $identity := $users }}
  {{- $token := randAlphaNum 48 }}
  {{- $tokens = printf "%s%s,%s\n" $tokens $token $identity }}
  {{- $cluster := dict "name" "hub" "cluster" (dict "server" (printf "https://%s" $host) "certificate-authority-data" (b64enc $authority.Cert)) }}
  {{- $context := dict "name" "hub" "context" (dict "cluster" "hub" "user" $name) }}
  {{- $user := dict "name" $name "user" (dict "token" $token) }}
  {{ $name }}.kubeconfig: {{ dict "apiVersion" "v1" "kind" "Config" "current-context" "hub" "clusters" (list $cluster) "contexts" (list $context) "users" (list $user) | toYaml | b64enc }}
  {{- end }}
  tokens.csv: {{ b64enc $tokens }}
  {{- end }}
{{- end }}
