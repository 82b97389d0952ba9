# One object of each of Karmada's kinds that the test does not get in another way.
apiVersion: policy.karmada.io/v1alpha1
kind: ClusterPropagationPolicy
metadata: {name: roles}
spec:
  resourceSelectors: [{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, name: reader}]
  placement: {clusterAffinity: {clusterNames: [member1]}}
  failover: {application: {decisionConditions: {}, purgeMode: Immediately}}
  propagateDeps: true
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: reader}}
---
apiVersion: policy.karmada.io/v1alpha1
kind: OverridePolicy
metadata: {name: team}
spec:
  resourceSelectors: [{apiVersion: apps/v1, kind: Deployment}]
  overrideRules: [{overriders: {labelsOverrider: [{operator: add, value: {team: shop}}]}}]
---
apiVersion: policy.karmada.io/v1alpha1
kind: ClusterOverridePolicy
metadata: {name: fleet}
spec:
  resourceSelectors: [{apiVersion: apps/v1, kind: Deployment}]
  overrideRules: [{overriders: {labelsOverrider: [{operator: add, value: {fleet: one}}]}}]
---
apiVersion: policy.karmada.io/v1alpha1
kind: ClusterTaintPolicy
metadata: {name: dns}
spec:
  addOnConditions: [{conditionType: DNS, operator: In, statusValues: ["False"]}]
  taints: [{key: dns, effect: NoSchedule}]
---
apiVersion: apps.karmada.io/v1alpha1
kind: WorkloadRebalancer
metadata: {name: once}
spec:
  workloads: [{apiVersion: apps/v1, kind: Deployment, namespace: default, name: other}]
---
apiVersion: config.karmada.io/v1alpha1
kind: ResourceInterpreterCustomization
metadata: {name: widgets}
spec:
  target: {apiVersion: example.com/v1, kind: Widget}
  customizations: {healthInterpretation: {luaScript: "function InterpretHealth(object) return true end"}}
---
apiVersion: config.karmada.io/v1alpha1
kind: ResourceInterpreterWebhookConfiguration
metadata: {name: gadgets}
webhooks:
- name: gadgets.example.com
  rules: [{operations: [InterpretHealth], apiGroups: [example.com], apiVersions: [v1], kinds: [Gadget]}]
  clientConfig: {url: "https://127.0.0.1:1/gadgets"}
  interpreterContextVersions: [v1alpha1]
---
apiVersion: autoscaling.karmada.io/v1alpha1
kind: FederatedHPA
metadata: {name: other}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: other}
  maxReplicas: 9
---
apiVersion: autoscaling.karmada.io/v1alpha1
kind: CronFederatedHPA
metadata: {name: other}
spec:
  scaleTargetRef: {apiVersion: autoscaling.karmada.io/v1alpha1, kind: FederatedHPA, name: other}
  rules: [{name: morning, schedule: "30 7 * * *", targetMinReplicas: 2}]
