//! The members' autoscalers own the counts, and the hub's total follows them.

use serde_json::{Value, json};

use crate::harness::{
    Cluster, Fleet, WEB, condition, deployment, eventually, eventually_eq, example, stays,
};
use crate::staging::{
    Rebalancer, allow, await_condition, await_sizes, binding, bring_up, confine_to_member1, copies,
    deny, even_policy, events, gated, named, open, policy, run_on, stateful, text,
};

const HPA: &str = "HorizontalPodAutoscaler";
const RETAIN: &str = "resourcetemplate.karmada.io/retain-replicas";

/// These pods have no metrics, so an autoscaler does nothing but keep its target within its bounds.
fn autoscaler(name: &str, target: &str, [min, max]: [u32; 2]) -> Value {
    let (kind, target) = target.split_once('/').unwrap();
    json!({
        "apiVersion": "autoscaling/v2",
        "kind": HPA,
        "metadata": {"name": name},
        "spec": {
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": kind, "name": target},
            "minReplicas": min,
            "maxReplicas": max,
        },
    })
}

fn propagate_autoscaler(fleet: &Fleet, name: &str, target: &str, bounds: [u32; 2]) {
    fleet.hub.apply(policy("autoscalers", &[HPA], json!({})));
    fleet.hub.apply(autoscaler(name, target, bounds));
}

fn retained(mut workload: Value) -> Value {
    workload["metadata"]["labels"] = json!({RETAIN: "true"});
    workload
}

fn is_retained(cluster: &Cluster, workload: &str) -> bool {
    cluster.get(workload)["metadata"]["labels"][RETAIN] == "true"
}

fn scale(cluster: &Cluster, workload: &str, replicas: u32) {
    cluster.patch(workload, json!({"spec": {"replicas": replicas}}));
}

fn total(fleet: &Fleet, workload: &str) -> Value {
    fleet.hub.get(workload)["spec"]["replicas"].clone()
}

/// It rises with every write of the count, so it shows even one that was taken back.
fn generation(cluster: &Cluster, workload: &str) -> Value {
    cluster.get(workload)["metadata"]["generation"].clone()
}

/// Waits until the hub has this total and has heard back from every member, then sees writes stop.
#[track_caller]
fn settles(fleet: &Fleet, workload: &str, sizes: &[u64]) {
    await_sizes(fleet, workload, sizes);
    let sum: u64 = sizes.iter().sum();
    eventually("the hub's total", || {
        let template = fleet.hub.get(workload);
        let status = &template["status"];
        let counts =
            [&template["spec"]["replicas"], &status["replicas"], &status["availableReplicas"]];
        counts == [sum; 3] && status["observedGeneration"] == template["metadata"]["generation"]
    });
    let versions = || {
        let members = fleet.members.iter().map(|member| generation(member, workload));
        let hub = [generation(&fleet.hub, workload), binding(fleet, workload)["spec"].clone()];
        members.chain(hub).collect::<Vec<_>>()
    };
    stays("the generations", versions(), 1, versions);
    assert_eq!(fleet.sizes(workload), copies(sizes));
}

#[test]
fn real_autoscalers_scale_up_and_down_around_a_rebalance() {
    let fleet = Fleet::shared();
    confine_to_member1(&fleet, &[deployment("web", 2)]);
    let bound = |bounds: [u32; 2]| {
        propagate_autoscaler(&fleet, "web", "Deployment/web", bounds);
        let minimum = |member: &Cluster| {
            member.get(&format!("{HPA}/web"))["spec"]["minReplicas"] == bounds[0]
        };
        eventually("the autoscalers", || fleet.members.iter().all(minimum));
    };
    bound([6, 20]);
    settles(&fleet, WEB, &[6, 0, 0]);

    bound([1, 20]);
    let meter = fleet.meter("app=web");
    open(&fleet, &[2, 3]);
    Rebalancer::start(&fleet, "spread", &["Deployment/web"], json!({})).await_complete();
    settles(&fleet, WEB, &[2, 2, 2]);
    bound([3, 20]);
    settles(&fleet, WEB, &[3, 3, 3]);
    meter.assert_never_below(6);
    bound([1, 1]);
    settles(&fleet, WEB, &[1, 1, 1]);

    let versions = || {
        [fleet.hub.get(WEB), binding(&fleet, WEB)]
            .map(|it| it["metadata"]["resourceVersion"].clone())
    };
    stays("the hub's objects", versions(), 2, versions);
    assert_eq!(events(&fleet, "Deployment", "ReplicasRetained"), [""; 0]);
}

#[test]
fn a_rollouts_surge_never_enters_the_total() {
    let fleet = Fleet::shared();
    run_on(&fleet, &[1, 2], &retained(gated("web", 4)));
    let image = "/spec/template/spec/containers/0/image";
    let edit = json!([{"op": "replace", "path": image, "value": "registry.invalid/app:2"}]);
    let edited = fleet.hub.patch(WEB, edit)["metadata"]["generation"].clone();
    eventually_eq("pods", 6, || fleet.hub.get(WEB)["status"]["replicas"].clone());
    stays("the generation", edited, 2, || generation(&fleet.hub, WEB));

    // Nor does a rollout keep a real change out.
    scale(fleet.member(1), WEB, 3);
    eventually_eq("the total", 5, || total(&fleet, WEB));
}

#[test]
fn a_rebalance_and_a_drain_move_the_live_total_and_keep_it() {
    let fleet = Fleet::shared();
    confine_to_member1(&fleet, &[retained(deployment("web", 3))]);
    scale(fleet.member(1), WEB, 6);
    settles(&fleet, WEB, &[6, 0, 0]);
    let (meter, synced) = (fleet.meter("app=web"), generation(&fleet.hub, WEB));

    open(&fleet, &[2, 3]);
    Rebalancer::start(&fleet, "spread", &["Deployment/web"], json!({})).await_complete();
    settles(&fleet, WEB, &[2, 2, 2]);
    fleet.hub.apply(even_policy(named(&[1, 2])));
    settles(&fleet, WEB, &[3, 3, 0]);
    assert_eq!(generation(&fleet.hub, WEB), synced);
    meter.assert_never_below(6);

    // The members own the counts again.
    scale(fleet.member(2), WEB, 1);
    settles(&fleet, WEB, &[3, 1, 0]);
}

#[test]
fn a_member_at_zero_blocks_nothing_and_zero_is_never_written() {
    let fleet = Fleet::shared();
    run_on(&fleet, &[1, 2], &retained(deployment("web", 4)));
    scale(fleet.member(2), WEB, 0);
    eventually_eq("the total", 2, || total(&fleet, WEB));
    await_condition(&fleet, WEB, ["ReplicasSynced", "MemberAtZero", "member2"]);
    scale(fleet.member(1), WEB, 3);
    eventually_eq("the total", 3, || total(&fleet, WEB));

    scale(fleet.member(1), WEB, 0);
    await_condition(&fleet, WEB, ["ReplicasSynced", "Waiting", "every member is at 0"]);
    assert_eq!(total(&fleet, WEB), 3);
    scale(fleet.member(1), WEB, 1);
    scale(fleet.member(2), WEB, 1);
    settles(&fleet, WEB, &[1, 1, 0]);
    assert_eq!(condition(&binding(&fleet, WEB), "ReplicasSynced"), Value::Null);
}

#[test]
fn an_autoscaler_that_cannot_work_does_not_take_the_total_to_zero() {
    let fleet = Fleet::shared();
    propagate_autoscaler(&fleet, "web", "Deployment/web", [1, 5]);
    run_on(&fleet, &[1], &deployment("web", 1));
    let hpa = eventually("an inactive autoscaler", || {
        let hpa = fleet.member(1).get(&format!("{HPA}/web"));
        (condition(&hpa, "ScalingActive")["status"] == "False").then_some(hpa)
    });
    assert_eq!(hpa["status"]["desiredReplicas"], 0);
    assert!(is_retained(&fleet.hub, WEB));
    settles(&fleet, WEB, &[1, 0, 0]);
}

#[test]
fn a_half_collected_status_is_not_written() {
    let fleet = Fleet::shared();
    deny(&fleet, fleet.member(2), ["apps", "deployments/status", "web"]);
    propagate_autoscaler(&fleet, "web", "Deployment/web", [1, 9]);
    fleet.hub.apply(even_policy(named(&[1, 2])));
    fleet.hub.apply(deployment("web", 2));
    await_condition(&fleet, WEB, ["ReplicasSynced", "Waiting", "member2 has not been collected"]);
    assert_eq!(fleet.member(2).get(WEB)["status"], json!({}));
    eventually("member1's pod", || fleet.hub.get(WEB)["status"]["replicas"] == 1);
    assert_eq!((total(&fleet, WEB), fleet.sizes(WEB)), (json!(2), copies(&[1, 1, 0])));

    allow(&fleet, fleet.member(2));
    settles(&fleet, WEB, &[1, 1, 0]);
}

#[test]
fn a_member_that_scales_before_the_label_arrives_is_caught_up_with() {
    let fleet = Fleet::shared();
    run_on(&fleet, &[1, 2], &deployment("web", 2));
    fleet.member(2).apply(autoscaler("own", "Deployment/web", [3, 3]));
    eventually("a fight", || generation(fleet.member(2), WEB).as_u64() > Some(2));
    propagate_autoscaler(&fleet, "web", "Deployment/web", [1, 9]);
    settles(&fleet, WEB, &[1, 3, 0]);
}

#[test]
fn the_hub_does_not_fight_an_autoscaler_wherever_the_label_comes_from() {
    let fleet = Fleet::shared();
    fleet.hub.apply(json!({
        "apiVersion": "policy.karmada.io/v1alpha1",
        "kind": "OverridePolicy",
        "metadata": {"name": "retain"},
        "spec": {
            "resourceSelectors": [{"apiVersion": "apps/v1", "kind": "Deployment", "name": "overridden"}],
            "overrideRules": [{"overriders": {"plaintext": [
                {"operator": "add", "path": format!("/metadata/labels/{}", RETAIN.replace('/', "~1")), "value": "true"},
            ]}}],
        },
    }));
    fleet.hub.apply(policy(
        "web",
        &["Deployment", "StatefulSet"],
        json!({"clusterAffinity": named(&[1])}),
    ));
    let labelled = retained(deployment("labelled", 2));
    for workload in [deployment("overridden", 2), labelled, retained(stateful(deployment("db", 2)))]
    {
        fleet.hub.apply(workload);
    }
    let (member, all) =
        (fleet.member(1), ["Deployment/overridden", "Deployment/labelled", "StatefulSet/db"]);
    for (number, workload) in all.into_iter().enumerate() {
        member.apply(autoscaler(&format!("own{number}"), workload, [5, 5]));
    }
    let image = "/spec/template/spec/containers/0/image";
    for workload in all {
        await_sizes(&fleet, workload, &[5, 0, 0]);
        fleet.hub.patch(workload, json!([{"op": "replace", "path": image, "value": "app:2"}]));
        eventually("the new image", || {
            member.get(workload).pointer(image) == Some(&json!("app:2"))
        });
        assert_eq!(fleet.sizes(workload), copies(&[5, 0, 0]));
    }
    eventually("the rollouts", || {
        all.iter().all(|it| member.get(it)["status"]["updatedReplicas"] == 5)
    });
    let generations = || all.map(|workload| generation(member, workload));
    stays("the generations", generations(), 3, generations);
    // They are Duplicated, so no total is written.
    assert_eq!(all.map(|workload| total(&fleet, workload)), [2; 3]);
}

#[test]
fn the_label_follows_the_autoscalers_that_exist() {
    let (fleet, db) = (Fleet::shared(), "statefulset/db");
    let labels = || [WEB, "deployment/manual", db].map(|it| is_retained(&fleet.hub, it));
    let remove = |name: &str| {
        fleet.hub.delete(&format!("{HPA}/{name}"));
        eventually("the copy to go", || !fleet.member(1).has(&format!("{HPA}/{name}")));
    };
    for (name, target) in [("one", "web"), ("two", "web"), ("manual", "manual")] {
        propagate_autoscaler(&fleet, name, &format!("Deployment/{target}"), [1, 9]);
        eventually("the copy", || fleet.member(1).has(&format!("{HPA}/{name}")));
    }
    // The targets come later.
    for workload in
        [deployment("web", 1), retained(deployment("manual", 1)), stateful(deployment("db", 1))]
    {
        run_on(&fleet, &[1], &workload);
    }
    assert_eq!(labels(), [true, true, false]);

    remove("one");
    remove("manual");
    stays("the labels", [true, true, false], 1, labels);
    propagate_autoscaler(&fleet, "two", "StatefulSet/db", [1, 9]);
    eventually_eq("the labels", [false, true, true], labels);

    eventually("the member's label", || is_retained(fleet.member(1), db));
    scale(fleet.member(1), db, 3);
    settles(&fleet, db, &[3, 0, 0]);
}

#[test]
fn scaling_on_the_hub_is_overruled_and_an_event_says_so() {
    let fleet = Fleet::shared();
    run_on(&fleet, &[1, 2], &retained(deployment("web", 4)));
    let warnings = || events(&fleet, "Deployment", "ReplicasRetained");
    fleet.kubectl(&["scale", WEB, "--replicas=10"]).success();
    let warning = eventually("a warning", || warnings().pop());
    for words in ["Warning", "changed to 10", "member1=2 member2=2", "minReplicas"] {
        assert!(warning.contains(words), "{warning}");
    }
    settles(&fleet, WEB, &[2, 2, 0]);
    assert_eq!(warnings().len(), 1);
}

#[test]
fn removing_the_autoscaler_costs_no_ready_replica() {
    let fleet = Fleet::shared();
    propagate_autoscaler(&fleet, "web", "Deployment/web", [1, 9]);
    run_on(&fleet, &[1, 2], &gated("web", 2));
    eventually("the member's label", || is_retained(fleet.member(1), WEB));
    scale(fleet.member(1), WEB, 5);
    bring_up(fleet.member(1), "web", 4);
    settles(&fleet, WEB, &[5, 1, 0]);
    let meter = fleet.meter("app=web");

    fleet.hub.delete(&format!("{HPA}/web"));
    await_condition(&fleet, WEB, ["Moving", "Moving", "member2 has 1 of 3 available"]);
    await_sizes(&fleet, WEB, &[5, 3, 0]);
    bring_up(fleet.member(2), "web", 2);
    settles(&fleet, WEB, &[3, 3, 0]);
    assert!(!is_retained(fleet.member(1), WEB));
    meter.assert_never_below(6);
}

#[test]
fn the_manuals_example_works() {
    let fleet = Fleet::shared();
    fleet.hub.apply(example("concepts/autoscaling.md", 0));
    settles(&fleet, WEB, &[2, 2, 0]);
    assert!(is_retained(&fleet.hub, WEB));
}

#[test]
fn a_wait_survives_a_restart_and_a_deletion_during_downtime_is_noticed() {
    let fleet = Fleet::private(1, &[]);
    let other = "deployment/other";
    for name in ["web", "other"] {
        propagate_autoscaler(&fleet, name, &format!("Deployment/{name}"), [1, 9]);
        run_on(&fleet, &[1], &deployment(name, 2));
        eventually("the label", || is_retained(fleet.member(1), &format!("deployment/{name}")));
    }
    fleet.kill("member1-controllers");
    scale(fleet.member(1), WEB, 4);
    await_condition(&fleet, WEB, ["ReplicasSynced", "Waiting", "member1 has not been collected"]);
    let version = || text(&binding(&fleet, WEB)["metadata"]["resourceVersion"]).to_owned();
    let waiting = version();

    fleet.kill("control-plane");
    fleet.hub.delete(&format!("{HPA}/other"));
    fleet.start("control-plane");
    eventually("the label to go", || !is_retained(&fleet.hub, other));
    stays("the binding", waiting, 2, version);
    assert!(is_retained(&fleet.hub, WEB));
    assert_eq!(total(&fleet, WEB), 2);

    fleet.start("member1-controllers");
    settles(&fleet, WEB, &[4]);
    assert_eq!(condition(&binding(&fleet, WEB), "ReplicasSynced"), Value::Null);
}
