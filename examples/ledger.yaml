# A three-node store in each of two clusters. Evenkeel places pods; it does not copy their data.
apiVersion: v1
kind: Namespace
metadata:
  name: ledger
---
apiVersion: v1
kind: Service
metadata:
  name: ledger
  namespace: ledger
spec:
  clusterIP: None
  selector: {app: ledger}
  ports:
    - {name: peer, port: 7000}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ledger
  namespace: ledger
spec:
  replicas: 3
  serviceName: ledger
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: ledger}
  template:
    metadata:
      labels: {app: ledger}
    spec:
      containers:
        - name: store
          image: registry.example.com/ledger/store:3.1.0
          volumeMounts:
            - {name: data, mountPath: /var/lib/ledger}
          resources:
            requests: {cpu: 250m, memory: 512Mi}
      # The lab has no storage. On real clusters, use volumeClaimTemplates: each member makes its own claims.
      volumes:
        - {name: data, emptyDir: {}}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata:
  name: ledger
  namespace: ledger
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: StatefulSet, name: ledger}
    - {apiVersion: v1, kind: Service, name: ledger}
  placement:
    clusterAffinity:
      clusterNames: [member1, member2]
    replicaScheduling:
      replicaSchedulingType: Duplicated
