# Batch work: a backlog shared by two clusters, and a nightly run that must happen only once.
apiVersion: v1
kind: Namespace
metadata:
  name: reports
---
apiVersion: batch/v1
kind: Job
metadata:
  name: backfill
  namespace: reports
spec:
  parallelism: 4
  completions: 12
  template:
    metadata:
      annotations:
        evenkeel.io/lab-state: Succeeded
        evenkeel.io/lab-ready-after: "1"
    spec:
      restartPolicy: Never
      containers:
        - name: render
          image: registry.example.com/reports/render:2.0.1
          args: [--take-one-from, backlog]
          resources:
            requests: {cpu: 500m, memory: 256Mi}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata:
  name: backfill
  namespace: reports
spec:
  resourceSelectors:
    - {apiVersion: batch/v1, kind: Job, name: backfill}
  placement:
    clusterAffinity:
      clusterNames: [member1, member2]
    replicaScheduling:
      replicaSchedulingType: Divided
      replicaDivisionPreference: Weighted
      weightPreference:
        staticWeightList:
          - {targetCluster: {clusterNames: [member1]}, weight: 3}
          - {targetCluster: {clusterNames: [member2]}, weight: 1}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: nightly
  namespace: reports
spec:
  schedule: "30 2 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      template:
        metadata:
          annotations:
            evenkeel.io/lab-state: Succeeded
        spec:
          restartPolicy: Never
          containers:
            - name: render
              image: registry.example.com/reports/render:2.0.1
              args: [--yesterday]
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata:
  name: nightly
  namespace: reports
spec:
  resourceSelectors:
    - {apiVersion: batch/v1, kind: CronJob, name: nightly}
  placement:
    spreadConstraints:
      - {spreadByField: cluster, minGroups: 1, maxGroups: 1}
