apiVersion: apps.karmada.io/v1alpha1
kind: WorkloadRebalancer
metadata:
  name: {{ .Release.Namespace }}-{{ .Values.rebalance }}
spec:
  workloads:
  - apiVersion: apps/v1
    kind: Deployment
    namespace: {{ .Release.Namespace }}
    name: {{ .Values.rebalance }}
