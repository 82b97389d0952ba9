# One of each kind that has a status, whole in member1 and member2.
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: shop}
spec:
  resourceSelectors:
  - {apiVersion: apps/v1, kind: Deployment}
  - {apiVersion: apps/v1, kind: StatefulSet}
  - {apiVersion: apps/v1, kind: ReplicaSet}
  - {apiVersion: apps/v1, kind: DaemonSet}
  - {apiVersion: batch/v1, kind: Job}
  - {apiVersion: v1, kind: Pod}
  - {apiVersion: v1, kind: Service, name: store}
  - {apiVersion: policy/v1, kind: PodDisruptionBudget}
  - {apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler}
  placement: {clusterAffinity: {clusterNames: [member1, member2]}}
---
# It names no count, and its autoscaler takes each copy to 2.
apiVersion: apps/v1
kind: Deployment
metadata: {name: scaled}
spec:
  selector: {matchLabels: {app: scaled}}
  template:
    metadata:
      labels: {app: scaled}
      annotations: {evenkeel.io/lab-ready-after: "0"}
    spec: {containers: [{name: app, image: "registry.invalid/app:1"}]}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: scaled}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: scaled}
  minReplicas: 2
  maxReplicas: 3
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: store}
spec:
  replicas: 2
  serviceName: store
  selector: {matchLabels: {app: store}}
  template:
    metadata:
      labels: {app: store}
      annotations: {evenkeel.io/lab-ready-after: "0"}
    spec: {containers: [{name: app, image: "registry.invalid/app:1"}]}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: cache}
spec:
  replicas: 1
  selector: {matchLabels: {app: cache}}
  template:
    metadata:
      labels: {app: cache}
      annotations: {evenkeel.io/lab-ready-after: "0"}
    spec: {containers: [{name: app, image: "registry.invalid/app:1"}]}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata:
      labels: {app: agent}
      annotations: {evenkeel.io/lab-ready-after: "0"}
    spec: {containers: [{name: app, image: "registry.invalid/app:1"}]}
---
apiVersion: batch/v1
kind: Job
metadata: {name: seed}
spec:
  template:
    metadata:
      labels: {app: seed}
      annotations: {evenkeel.io/lab-ready-after: "0", evenkeel.io/lab-state: Succeeded}
    spec: {restartPolicy: Never, containers: [{name: app, image: "registry.invalid/app:1"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: probe
  annotations: {evenkeel.io/lab-ready-after: "0"}
spec: {containers: [{name: app, image: "registry.invalid/app:1"}]}
---
apiVersion: v1
kind: Service
metadata: {name: store}
spec: {type: LoadBalancer, allocateLoadBalancerNodePorts: false, selector: {app: store}, ports: [{port: 80}]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: store}
spec: {minAvailable: 1, selector: {matchLabels: {app: store}}}
