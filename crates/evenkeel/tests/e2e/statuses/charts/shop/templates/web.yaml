# Its pods are unready until the test lets them up.
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata:
      labels: {app: web}
      annotations: {evenkeel.io/lab-ready-after: "0", evenkeel.io/lab-state: Unready}
    spec:
      containers: [{name: app, image: "registry.invalid/app:{{ .Values.version }}"}]
