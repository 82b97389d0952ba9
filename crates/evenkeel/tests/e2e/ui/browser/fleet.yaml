# Beside `examples/`: what the pictures' fleet runs.
apiVersion: v1
kind: Namespace
metadata: {name: payments}
---
apiVersion: evenkeel.io/v1alpha1
kind: RolloutPolicy
metadata: {name: careful}
spec:
  stages:
    - {name: canary, clusters: {clusterNames: [member1]}}
    - {name: europe, clusters: {clusterNames: [member3]}, approval: true}
    - {name: rest}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: spread, namespace: payments}
spec:
  resourceSelectors: [{apiVersion: apps/v1, kind: Deployment}]
  placement:
    replicaScheduling:
      replicaSchedulingType: Divided
      replicaDivisionPreference: Weighted
      weightPreference:
        staticWeightList: [{targetCluster: {clusterNames: [member1, member2, member3]}, weight: 1}]
