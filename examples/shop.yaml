# A web shop in three regions. member1 takes half of the replicas, and member3 serves Europe.
apiVersion: v1
kind: Namespace
metadata:
  name: shop
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: storefront
  namespace: shop
data:
  CURRENCY: USD
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: storefront
  namespace: shop
spec:
  replicas: 8
  selector:
    matchLabels: {app: storefront}
  template:
    metadata:
      labels: {app: storefront}
    spec:
      containers:
        - name: web
          image: registry.example.com/shop/storefront:1.4.2
          envFrom:
            - configMapRef: {name: storefront}
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /ready, port: http}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: storefront
  namespace: shop
spec:
  selector: {app: storefront}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: storefront
  namespace: shop
spec:
  rules:
    - host: shop.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: storefront, port: {name: http}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: storefront
  namespace: shop
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: storefront}
---
# Each member runs this autoscaler on its own share. See docs/concepts/autoscaling.md.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: storefront
  namespace: shop
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: storefront}
  minReplicas: 2
  maxReplicas: 20
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
---
# Only the Deployment has replicas to divide. The other objects go whole to each cluster.
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata:
  name: storefront
  namespace: shop
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: storefront}
    - {apiVersion: v1, kind: ConfigMap, name: storefront}
    - {apiVersion: v1, kind: Service, name: storefront}
    - {apiVersion: networking.k8s.io/v1, kind: Ingress, name: storefront}
    - {apiVersion: policy/v1, kind: PodDisruptionBudget, name: storefront}
    - {apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, name: storefront}
  placement:
    clusterAffinity:
      clusterNames: [member1, member2, member3]
    replicaScheduling:
      replicaSchedulingType: Divided
      replicaDivisionPreference: Weighted
      weightPreference:
        staticWeightList:
          - {targetCluster: {clusterNames: [member1]}, weight: 2}
          - {targetCluster: {clusterNames: [member2, member3]}, weight: 1}
---
apiVersion: policy.karmada.io/v1alpha1
kind: OverridePolicy
metadata:
  name: europe-registry
  namespace: shop
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: storefront}
  overrideRules:
    - targetCluster:
        clusterNames: [member3]
      overriders:
        imageOverrider:
          - {component: Registry, operator: replace, value: eu.registry.example.com}
---
apiVersion: policy.karmada.io/v1alpha1
kind: OverridePolicy
metadata:
  name: europe-currency
  namespace: shop
spec:
  resourceSelectors:
    - {apiVersion: v1, kind: ConfigMap, name: storefront}
  overrideRules:
    - targetCluster:
        clusterNames: [member3]
      overriders:
        plaintext:
          - {path: /data/CURRENCY, operator: replace, value: EUR}
---
apiVersion: policy.karmada.io/v1alpha1
kind: OverridePolicy
metadata:
  name: europe-host
  namespace: shop
spec:
  resourceSelectors:
    - {apiVersion: networking.k8s.io/v1, kind: Ingress, name: storefront}
  overrideRules:
    - targetCluster:
        clusterNames: [member3]
      overriders:
        plaintext:
          - {path: /spec/rules/0/host, operator: replace, value: eu.shop.example.com}
