//! Priority, affinity groups, and jobs with several shapes of pod.

use serde_json::{Value, json};

use super::{await_published, await_running, by_room};
use crate::harness::{Fleet, deployment, eventually, eventually_eq, example, stays};
use crate::staging::{
    await_condition, await_sizes, binding, deployments_named, events, named, policy, policy_for,
    policy_with,
};

const PAGE: &str = "concepts/priority.md";

fn allow_pods(fleet: &Fleet, pods: u32) {
    let spec = json!({"hard": {"pods": pods}});
    fleet.member(1).apply(json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "cap"}, "spec": spec}));
    await_published(
        fleet,
        1,
        "quotas",
        &format!(r#"{{"pods":"{pods}"}},"name":"cap","namespace":"{}""#, fleet.namespace),
    );
}

#[test]
fn room_that_comes_free_goes_to_the_highest_priority() {
    let fleet = Fleet::shared();
    allow_pods(&fleet, 0);
    let mut in_member1 = by_room();
    in_member1["clusterAffinity"] = named(&[1]);
    fleet.hub.apply(example(PAGE, 0));
    fleet.hub.patch("propagationpolicy/checkout", json!({"spec": {"placement": in_member1}}));
    let unknown =
        json!({"priorityClassSource": "KubePriorityClass", "priorityClassName": "misspelt"});
    let selectors = json!([{"apiVersion": "apps/v1", "kind": "Deployment"}]);
    fleet.hub.apply(policy_with("rest", json!({"resourceSelectors": selectors, "schedulePriority": unknown, "placement": in_member1})));

    let names = ["analytics", "batch", "checkout", "digest"];
    for name in names {
        fleet.hub.apply(deployment(name, 2));
        await_condition(
            &fleet,
            &format!("deployment/{name}"),
            ["Scheduled", "Unschedulable", "quota cap"],
        );
    }
    eventually_eq("its priority", 1000, || {
        binding(&fleet, "deployment/checkout")["spec"]["schedulePriority"]["priority"].take()
    });
    eventually("a warning", || !events(&fleet, "Deployment", "PriorityClassMissing").is_empty());

    allow_pods(&fleet, 3);
    await_running(&fleet, "checkout", 2);
    let placed = names.map(|name| fleet.holders(&format!("deployment/{name}")).len());
    assert_eq!(placed, [0, 0, 1, 0]);
}

#[test]
fn failovers_go_by_priority_and_by_group_and_jobs_go_whole() {
    // One turn in an hour, for each line.
    let flags =
        ["--failover", "--resource-eviction-rate=0.0001", "--cluster-status-update-frequency=1s"];
    let fleet = Fleet::private(2, &flags);
    a_job_goes_where_all_its_pods_fit(&fleet);
    the_only_turn_goes_to_the_urgent_workload_and_its_group_comes_along(&fleet);
}

fn a_job_goes_where_all_its_pods_fit(fleet: &Fleet) {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version = json!({"name": "v1alpha1", "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}});
    let spec = json!({"group": "batch.volcano.sh", "scope": "Namespaced", "names": {"kind": "Job", "plural": "jobs"}, "versions": [version]});
    let crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "jobs.batch.volcano.sh"}, "spec": spec});
    fleet.members.iter().chain([&fleet.hub]).for_each(|cluster| drop(cluster.apply(&crd)));
    // Member1 has enough in all, but only one of its nodes takes anything, and not all of it.
    for (node, cpu) in [(1, "51"), (2, "7")] {
        let size = json!({"status": {"allocatable": {"cpu": cpu}}});
        fleet.member(1).patch(&format!("node/member1-node{node}/status"), size);
    }
    await_published(fleet, 1, "nodeClasses", "[7000,");
    [1, 2]
        .into_iter()
        .for_each(|member| await_published(fleet, member, "apiEnablements", "volcano"));
    eventually("the hub to serve it", || fleet.hub.try_apply(example(PAGE, 2)).is_ok());

    let job = "jobs.batch.volcano.sh/training";
    eventually_eq("its holders", vec![2], || fleet.holders(job));
    let shares = json!([{"name": "master", "replicas": 1}, {"name": "worker", "replicas": 4}]);
    assert_eq!(
        binding(fleet, "job/training")["spec"]["clusters"],
        json!([{"name": "member2", "components": shares}])
    );

    let resize = |workers: u32| {
        let patch = json!([{"op": "replace", "path": "/spec/tasks/1/replicas", "value": workers}]);
        fleet.kubectl(&["patch", job, "--type=json", "--patch", &patch.to_string()]).success();
    };
    let workers = || fleet.member(2).get(job)["spec"]["tasks"][1]["replicas"].take();
    resize(40);
    await_condition(fleet, "job/training", ["Scheduled", "Outgrown", "member2 has no room"]);
    stays("its workers", 4, 1, workers);
    resize(3);
    eventually_eq("its workers", 3, workers);
    fleet.hub.delete(job);
}

fn the_only_turn_goes_to_the_urgent_workload_and_its_group_comes_along(fleet: &Fleet) {
    let groups = json!([{"affinityName": "primary", "clusterNames": ["member1"]}, {"affinityName": "backup", "clusterNames": ["member2"]}]);
    let failing_over = json!({"clusterAffinities": groups});
    fleet.hub.apply(example(PAGE, 0));
    fleet.hub.apply(example(PAGE, 1));
    let together =
        fleet.hub.patch("propagationpolicy/together", json!({"spec": {"placement": failing_over}}));
    fleet.hub.patch(
        "propagationpolicy/checkout",
        json!({"spec": {"placement": together["spec"]["placement"]}}),
    );
    fleet.hub.apply(policy("settings", &["ConfigMap"], failing_over.clone()));
    for name in ["a", "b", "c"] {
        fleet
            .hub
            .apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}));
    }
    fleet.hub.apply(policy_for("analytics", deployments_named("analytics"), failing_over));
    for (name, part_of) in [("analytics", "reports"), ("cart", "shop"), ("checkout", "shop")] {
        let mut workload: Value = deployment(name, 2);
        workload["metadata"]["labels"]["part-of"] = json!(part_of);
        fleet.hub.apply(workload);
        await_running(fleet, name, 2);
    }
    let plan = fleet.evenkeel(&["drain", "member1", "--dry-run"]);
    assert!(plan.success().contains("cart"), "{}", plan.stdout);

    let meter = fleet.meter("app in (cart,checkout)");
    let taint = json!({"spec": {"taints": [{"key": "outage", "effect": "NoExecute"}]}});
    fleet.hub.patch("cluster/member1", taint);
    ["deployment/checkout", "deployment/cart"]
        .iter()
        .for_each(|it| await_sizes(fleet, it, &[0, 2]));
    assert_eq!(fleet.holders("deployment/analytics"), [1]);
    meter.assert_no_app_below(2);
}
