//! What tests set their scenes with: policies, workloads, rebalancers and denials.

use evenkeel_lab::kubelet::{ENDS_AFTER, READY_AFTER, STATE};
use serde_json::{Value, json};

use crate::harness::{Cluster, Fleet, condition, deployment, eventually, eventually_eq};

/// A policy with this spec. Without selectors, it selects the Deployment of its own name.
pub(crate) fn policy_with(name: &str, mut spec: Value) -> Value {
    if spec["resourceSelectors"].is_null() {
        spec["resourceSelectors"] = json!([deployments_named(name)]);
    }
    json!({
        "apiVersion": "policy.karmada.io/v1alpha1",
        "kind": "PropagationPolicy",
        "metadata": {"name": name},
        "spec": spec,
    })
}

pub(crate) fn policy_for(name: &str, selector: Value, placement: Value) -> Value {
    policy_with(name, json!({"resourceSelectors": [selector], "placement": placement}))
}

/// A policy for every object of these kinds in the namespace.
pub(crate) fn policy(name: &str, kinds: &[&str], placement: Value) -> Value {
    let selector = |kind: &&str| json!({"apiVersion": api_version(kind), "kind": kind});
    let selectors: Vec<_> = kinds.iter().map(selector).collect();
    policy_with(name, json!({"resourceSelectors": selectors, "placement": placement}))
}

/// The policy `web`, which divides workloads evenly and copies ConfigMaps.
pub(crate) fn even_policy(affinity: Value) -> Value {
    let evenly =
        json!({"replicaSchedulingType": "Divided", "replicaDivisionPreference": "Weighted"});
    let placement = json!({"clusterAffinity": affinity, "replicaScheduling": evenly});
    policy("web", &["Deployment", "StatefulSet", "ConfigMap"], placement)
}

pub(crate) fn deployments_named(name: &str) -> Value {
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": name})
}

/// A placement with weights for member1, member2 and so on.
pub(crate) fn weighted(weights: &[u32]) -> Value {
    let entry = |(weight, n)| json!({"targetCluster": {"clusterNames": [format!("member{n}")]}, "weight": weight});
    json!({"replicaScheduling": {
        "replicaSchedulingType": "Divided",
        "replicaDivisionPreference": "Weighted",
        "weightPreference": {"staticWeightList": Vec::from_iter(weights.iter().zip(1..).map(entry))},
    }})
}

/// The policy `web`, which copies these kinds and their dependencies to these members.
pub(crate) fn copy_to(kinds: &[&str], members: &[usize]) -> Value {
    let mut policy = policy("web", kinds, json!({"clusterAffinity": named(members)}));
    policy["spec"]["propagateDeps"] = json!(true);
    policy
}

/// An object's UID, or null if it is gone or going.
pub(crate) fn uid(cluster: &Cluster, object: &str) -> Value {
    let metadata = &cluster.get(object)["metadata"];
    if metadata["deletionTimestamp"].is_null() { metadata["uid"].clone() } else { Value::Null }
}

/// Waits until a cluster has the object, and returns its UID.
#[track_caller]
pub(crate) fn await_uid(cluster: &Cluster, object: &str) -> Value {
    eventually(object, || Some(uid(cluster, object)).filter(|uid| !uid.is_null()))
}

/// The Work that carries `KIND/NAME` to a member, and the hub as seen from its namespace.
pub(crate) fn work_for(fleet: &Fleet, member: usize, object: &str) -> (Cluster, String) {
    let copy =
        eventually("the copy", || Some(fleet.member(member).get(object)).filter(Value::is_object));
    let name = text(&copy["metadata"]["annotations"]["work.karmada.io/name"]);
    (fleet.hub.within(&format!("karmada-es-member{member}")), format!("work/{name}"))
}

/// Serves the kind Gadget, in a group of the test's own, on the hub and these members.
/// Returns the group, which also names the CRD's policy.
pub(crate) fn define_gadgets(fleet: &Fleet, members: &[usize]) -> String {
    let group = format!("{}.gadgets.example", fleet.namespace);
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}});
    let names = json!({"kind": "Gadget", "plural": "gadgets"});
    let mut crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "name": format!("gadgets.{group}")});
    let mut policy = policy_for(&group, crd.clone(), json!({"clusterAffinity": named(members)}));
    policy["kind"] = json!("ClusterPropagationPolicy");
    fleet.hub.apply(policy);
    crd["metadata"] = json!({"name": crd.as_object_mut().unwrap().remove("name")});
    crd["spec"] =
        json!({"group": group, "scope": "Namespaced", "names": names, "versions": [version]});
    fleet.hub.apply(crd);
    for number in members {
        let apis = || {
            fleet.hub.get(&format!("cluster/member{number}"))["status"]["apiEnablements"]
                .to_string()
        };
        eventually("the member to serve gadgets", || apis().contains(&group));
    }
    group
}

pub(crate) fn gadget(group: &str, name: &str) -> Value {
    json!({"apiVersion": format!("{group}/v1"), "kind": "Gadget", "metadata": {"name": name}, "spec": {"size": 1}})
}

/// An affinity for these members.
pub(crate) fn named(members: &[usize]) -> Value {
    let names: Vec<_> = members.iter().map(|number| format!("member{number}")).collect();
    json!({"clusterNames": names})
}

/// An affinity for the members that this test has opened.
pub(crate) fn opened(fleet: &Fleet) -> Value {
    json!({"labelSelector": {"matchLabels": {&fleet.namespace: "open"}}})
}

/// Opening a member moves nothing that is divided: that takes a rebalancer.
pub(crate) fn open(fleet: &Fleet, members: &[usize]) {
    for number in members {
        let labels = json!({"metadata": {"labels": {&fleet.namespace: "open"}}});
        fleet.hub.patch(&format!("clusters/member{number}"), labels);
    }
}

/// Runs workloads on member1 alone, then opens every other member.
pub(crate) fn crowd_member1(fleet: &Fleet, workloads: &[Value]) {
    confine_to_member1(fleet, workloads);
    open(fleet, &Vec::from_iter(2..=fleet.members.len()));
}

/// Runs workloads while member1 is the only open member.
pub(crate) fn confine_to_member1(fleet: &Fleet, workloads: &[Value]) {
    open(fleet, &[1]);
    fleet.hub.apply(even_policy(opened(fleet)));
    for workload in workloads {
        fleet.hub.apply(workload);
    }
    workloads.iter().for_each(|workload| await_ready(fleet, workload));
}

/// Applies a workload, divided evenly over these members, and waits until it is ready.
pub(crate) fn run_on(fleet: &Fleet, members: &[usize], workload: &Value) {
    fleet.hub.apply(even_policy(named(members)));
    fleet.hub.apply(workload);
    await_ready(fleet, workload);
}

fn await_ready(fleet: &Fleet, workload: &Value) {
    let name = text(&workload["metadata"]["name"]);
    let object = format!("{}/{name}", text(&workload["kind"]));
    eventually_eq("available replicas", workload["spec"]["replicas"].clone(), || {
        fleet.members.iter().for_each(|member| _ = let_up(member, name, usize::MAX));
        fleet.hub.get(&object)["status"]["availableReplicas"].clone()
    });
}

/// A Deployment whose pods are unready until [`let_up`] says otherwise.
pub(crate) fn gated(name: &str, replicas: u32) -> Value {
    let mut workload = deployment(name, replicas);
    workload["spec"]["template"]["metadata"]["annotations"] =
        json!({READY_AFTER: "0", STATE: "Unready"});
    workload
}

/// The same pods as a StatefulSet.
pub(crate) fn stateful(mut workload: Value) -> Value {
    workload["kind"] = json!("StatefulSet");
    workload["spec"]["podManagementPolicy"] = json!("Parallel");
    workload
}

/// A workload whose deleted pods run on until [`end_pod`].
pub(crate) fn slow_to_end(mut workload: Value) -> Value {
    let pod = &mut workload["spec"]["template"];
    pod["metadata"]["annotations"][ENDS_AFTER] = json!("600");
    pod["spec"]["terminationGracePeriodSeconds"] = json!(600);
    workload
}

pub(crate) fn end_pod(member: &Cluster, pod: &Value) {
    let at_once = json!({"metadata": {"annotations": {ENDS_AFTER: "0"}}});
    member.patch(&format!("pod/{}", text(&pod["metadata"]["name"])), at_once);
}

/// Waits until so many pods are terminating, and ends them.
#[track_caller]
pub(crate) fn end_pods(member: &Cluster, count: usize) {
    let terminating = eventually("terminating pods", || {
        let mut pods = member.list("pods", "");
        pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_string());
        (pods.len() == count).then_some(pods)
    });
    terminating.iter().for_each(|pod| end_pod(member, pod));
}

/// Makes at most `most` gated pods ready, and returns how many.
pub(crate) fn let_up(member: &Cluster, app: &str, most: usize) -> usize {
    let pods = member.list("pods", &format!("app={app}"));
    let held = pods.iter().filter(|pod| pod["metadata"]["annotations"][STATE] == "Unready");
    let lift = |pod: &&Value| {
        let ready = json!({"metadata": {"annotations": {STATE: "Ready"}}});
        member.try_patch(&format!("pod/{}", text(&pod["metadata"]["name"])), ready).is_ok()
    };
    held.filter(lift).take(most).count()
}

/// Makes exactly `count` more gated pods ready, waiting for them to be created.
pub(crate) fn bring_up(member: &Cluster, app: &str, mut count: usize) {
    eventually("pods to make ready", || {
        count -= let_up(member, app, count);
        count == 0
    });
}

/// Waits for a workload's size in each member. 0 means that it has no copy there.
#[track_caller]
pub(crate) fn await_sizes(fleet: &Fleet, workload: &str, wanted: &[u64]) {
    eventually_eq(&format!("the sizes of {workload}"), copies(wanted), || fleet.sizes(workload));
}

pub(crate) fn copies(sizes: &[u64]) -> Vec<Option<u64>> {
    sizes.iter().map(|size| Some(*size).filter(|size| *size > 0)).collect()
}

/// The binding of `KIND/NAME`.
pub(crate) fn binding(fleet: &Fleet, workload: &str) -> Value {
    let (kind, name) = workload.split_once('/').unwrap();
    fleet.hub.get(&format!("resourcebinding/{name}-{kind}"))
}

/// Waits until a binding's condition has this reason, and these words in its message.
#[track_caller]
pub(crate) fn await_condition(fleet: &Fleet, workload: &str, [kind, reason, words]: [&str; 3]) {
    eventually(&format!("{kind} to be {reason} with {words:?}"), || {
        let seen = condition(&binding(fleet, workload), kind);
        let matches = seen["reason"] == reason && text(&seen["message"]).contains(words);
        if matches { Ok(()) } else { Err(seen.to_string()) }
    });
}

/// The messages of the events with this reason about objects of this kind.
pub(crate) fn events(fleet: &Fleet, kind: &str, reason: &str) -> Vec<String> {
    let all = fleet.hub.list("events.", "");
    let about =
        all.iter().filter(|it| it["reason"] == reason && it["involvedObject"]["kind"] == kind);
    about.map(|event| format!("{}: {}", text(&event["type"]), text(&event["message"]))).collect()
}

/// A rebalancer of the test's own, by a name that no other test has.
pub(crate) struct Rebalancer<'a> {
    fleet: &'a Fleet,
    pub(crate) name: String,
}

impl<'a> Rebalancer<'a> {
    pub(crate) fn new(fleet: &'a Fleet, name: &str) -> Self {
        Self { fleet, name: format!("{}-{name}", fleet.namespace) }
    }

    /// Creates one for workloads that are named `Kind/NAME`, with `spec` as its other fields.
    pub(crate) fn start(fleet: &'a Fleet, name: &str, workloads: &[&str], spec: Value) -> Self {
        let rebalancer = Self::new(fleet, name);
        fleet.hub.create(rebalancer.manifest(workloads, spec));
        rebalancer
    }

    pub(crate) fn manifest(&self, workloads: &[&str], mut spec: Value) -> Value {
        spec["workloads"] = self.references(workloads);
        json!({
            "apiVersion": "apps.karmada.io/v1alpha1",
            "kind": "WorkloadRebalancer",
            "metadata": {"name": self.name},
            "spec": spec,
        })
    }

    pub(crate) fn references(&self, workloads: &[&str]) -> Value {
        let reference = |workload: &&str| {
            let (kind, name) = workload.split_once('/').unwrap();
            let (version, namespace) = (api_version(kind), &self.fleet.namespace);
            json!({"apiVersion": version, "kind": kind, "namespace": namespace, "name": name})
        };
        workloads.iter().map(reference).collect()
    }

    pub(crate) fn get(&self) -> Value {
        self.fleet.hub.get(&format!("workloadrebalancer/{}", self.name))
    }

    pub(crate) fn patch(&self, patch: Value) {
        self.fleet.hub.patch(&format!("workloadrebalancer/{}", self.name), patch);
    }

    pub(crate) fn entries(&self) -> Vec<Value> {
        self.get()["status"]["observedWorkloads"].as_array().cloned().unwrap_or_default()
    }

    /// Each entry as `NAME RESULT REASON`, without the parts that it lacks.
    pub(crate) fn results(&self) -> Vec<String> {
        let line = |entry: &Value| {
            let parts = [&entry["workload"]["name"], &entry["result"], &entry["reason"]];
            Vec::from_iter(parts.into_iter().filter_map(Value::as_str)).join(" ")
        };
        self.entries().iter().map(line).collect()
    }

    #[track_caller]
    pub(crate) fn await_results(&self, wanted: &[&str]) {
        eventually_eq("the results", wanted, || self.results());
    }

    #[track_caller]
    pub(crate) fn await_complete(&self) {
        eventually_eq("Complete", "True", || condition(&self.get(), "Complete")["status"].clone());
    }
}

/// Refused with whatever is denied, so it shows whether a denial is in force.
const CANARY: &str = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: canary}}";

/// Makes a cluster refuse writes to the object `name` of `group`'s `resource`, until [`allow`].
pub(crate) fn deny(fleet: &Fleet, cluster: &Cluster, [group, resource, name]: [&str; 3]) {
    let namespace = &fleet.namespace;
    cluster.apply(format!(
        "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{name: {namespace}}}
spec:
  matchConstraints:
    namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: {namespace}}}}}
    resourceRules:
    - {{apiGroups: [{group}], apiVersions: ['*'], resources: [{resource}], resourceNames: [{name}], operations: [CREATE, UPDATE]}}
    - {{apiGroups: [''], apiVersions: [v1], resources: [serviceaccounts], resourceNames: [canary], operations: [CREATE, UPDATE]}}
  validations: [{{expression: 'false', message: change freeze}}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{name: {namespace}}}
spec: {{policyName: {namespace}, validationActions: [Deny]}}
"
    ));
    eventually("the denial to be in force", || {
        cluster.try_apply(CANARY).is_err_and(|refusal| refusal.message.contains("change freeze"))
    });
}

/// A controller that was refused backs off for minutes, so what wakes it must find the denial gone.
pub(crate) fn allow(fleet: &Fleet, cluster: &Cluster) {
    cluster.delete(&format!("validatingadmissionpolicybinding/{}", fleet.namespace));
    eventually("the denial to end", || cluster.try_apply(CANARY).is_ok());
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn api_version(kind: &str) -> &'static str {
    match kind {
        "ConfigMap" | "Secret" | "PersistentVolumeClaim" | "Pod" | "Service" => "v1",
        "CronJob" | "Job" => "batch/v1",
        "PodDisruptionBudget" => "policy/v1",
        "HorizontalPodAutoscaler" => "autoscaling/v2",
        _ => "apps/v1",
    }
}

pub(crate) fn override_policy(name: &str, rules: Value) -> Value {
    json!({
        "apiVersion": "policy.karmada.io/v1alpha1",
        "kind": "OverridePolicy",
        "metadata": {"name": name},
        "spec": {"overrideRules": rules},
    })
}

pub(crate) fn plaintext(operator: &str, path: &str, value: Value) -> Value {
    json!({"plaintext": [{"operator": operator, "path": path, "value": value}]})
}

/// An override that gives the selected copies another name.
pub(crate) fn renaming(fleet: &Fleet, mut selector: Value, name: &str) -> Value {
    selector["namespace"] = json!(fleet.namespace);
    let rules = json!([{"overriders": plaintext("replace", "/metadata/name", name.into())}]);
    let mut policy = override_policy(&fleet.namespace, rules);
    policy["kind"] = json!("ClusterOverridePolicy");
    policy["spec"]["resourceSelectors"] = json!([selector]);
    policy
}
