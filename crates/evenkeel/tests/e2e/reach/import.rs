//! `evenkeel import`: what runs in the members comes under the hub, and nothing there changes.

use serde_json::{Value, json};

use super::{evenkeel, pods};
use crate::commands::assert_says;
use crate::harness::{Fleet, WEB, deployment, each, eventually, eventually_eq, run, stays};
use crate::staging::{await_sizes, binding, deployments_named, policy_for, weighted};

const OBJECTS: [&str; 4] = [WEB, "deployment/scaled", "service/web", "configmap/web"];

/// An application that has been set up by hand in two members, and not quite alike.
fn set_up(fleet: &Fleet, node_port: u16) {
    for (number, replicas) in [(1, 3), (2, 2)] {
        let (member, mut web) = (fleet.member(number), deployment("web", replicas));
        web["spec"]["template"]["spec"]["containers"][0]["image"] = json!(format!("app:{number}"));
        member.create(web);
        member.create(deployment("scaled", replicas - 1));
        member.create(format!(
            "
{{apiVersion: v1, kind: Service, metadata: {{name: web}}, spec: {{type: NodePort, selector: {{app: web}}, ports: [{{name: a, port: 80}}, {{name: b, port: 81, nodePort: {node_port}}}]}}}}
---
{{apiVersion: v1, kind: ConfigMap, metadata: {{name: web}}, data: {{shared: same, only{number}: here}}}}
---
{{apiVersion: v1, kind: Secret, metadata: {{name: same}}, stringData: {{key: hunter2}}}}
---
{{apiVersion: v1, kind: Secret, metadata: {{name: local}}, stringData: {{key: key{number}}}}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{name: scaled}}
spec: {{scaleTargetRef: {{apiVersion: apps/v1, kind: Deployment, name: scaled}}, maxReplicas: 9}}
"
        ));
    }
    fleet.member(1).create(deployment("lone", 1));
    eventually_eq("pods", [6, 3, 0], || Vec::from_iter(pods(fleet).iter().map(Vec::len)));
}

/// All that must not change.
fn state(fleet: &Fleet) -> Value {
    let copies = fleet.members.iter().flat_map(|member| OBJECTS.map(|object| member.get(object)));
    let copies = copies.map(|it| json!([it["metadata"]["uid"], it["spec"], it["data"]]));
    json!([Vec::from_iter(copies), pods(fleet)])
}

fn await_taken_over(fleet: &Fleet, copies: usize) {
    eventually("every copy to be the hub's", || {
        let said = evenkeel(fleet, "diff").stderr;
        if said.contains(&format!("as wanted: {copies} compared")) { Ok(()) } else { Err(said) }
    });
}

#[test]
fn an_import_changes_nothing_that_runs_and_can_be_given_back() {
    let fleet = Fleet::shared();
    set_up(&fleet, 30071);
    let before = state(&fleet);

    let plan = evenkeel(&fleet, "import --all --dry-run").success();
    let rows = ["deployment/web member1=3 member2=2", "deployment/lone member1=1 -"];
    assert_says(&plan, &rows);
    assert_says(&plan, &["secret/local its content differs", "Pod", "ReplicaSet"]);

    assert!(fleet.hub.list("propagationpolicies", "").is_empty() && !fleet.hub.has(WEB));

    assert_says(&evenkeel(&fleet, "import --all --yes").success(), &["service/web imported"]);
    await_taken_over(&fleet, 13);
    stays("the members", before.clone(), 2, || state(&fleet));
    assert!(fleet.hub.list("replicasets", "").is_empty() && !fleet.hub.has("secret/local"));
    assert_says(&evenkeel(&fleet, "get deploy/web").success(), &["5/5 Ready"]);
    assert_says(&evenkeel(&fleet, "import --all --yes").failure(), &["nothing to import"]);

    // The members' autoscalers still size their own, and the hub's edits arrive.
    fleet.member(2).patch("deployment/scaled", json!({"spec": {"replicas": 4}}));
    fleet.hub.patch("deployment/scaled", json!({"spec": {"minReadySeconds": 1}}));
    eventually_eq("the edit", 1, || {
        fleet.member(2).get("deployment/scaled")["spec"]["minReadySeconds"].take()
    });
    assert_eq!(fleet.sizes("deployment/scaled"), [Some(2), Some(4), None]);

    let running = [1, 2].map(|number| fleet.member(number).get(WEB)["spec"].take());
    fleet.hub.delete(WEB);
    for (member, spec) in fleet.members.iter().zip(running) {
        eventually("the copy to be the member's own", || {
            member.get(WEB)["metadata"]["labels"]["karmada.io/managed"].is_null()
        });
        assert_eq!(member.get(WEB)["spec"], spec);
    }
}

#[test]
fn the_printed_manifests_do_the_same_in_any_order_and_hold_no_secret_unasked() {
    let fleet = Fleet::shared();
    set_up(&fleet, 30072);
    let before = state(&fleet);

    let secret = "aHVudGVyMg==";
    assert!(evenkeel(&fleet, "import --all -o yaml --show-secrets").success().contains(secret));
    let printed = evenkeel(&fleet, "import --all -o yaml").success();
    assert!(!printed.contains(secret) && !fleet.hub.has(WEB), "{printed}");

    // The worst order: the templates first, and their overrides last.
    for manifest in serde_saphyr::from_multiple::<Value>(&printed).unwrap().iter().rev() {
        run(fleet.kubectl_command(&["apply", "-f", "-"]), &manifest.to_string()).success();
    }
    await_taken_over(&fleet, 11);
    stays("the members", before, 2, || state(&fleet));
}

#[test]
fn an_imported_workload_shows_its_true_sizes_and_is_divided_as_the_manual_says() {
    let fleet = Fleet::private(3, &[]);
    for (member, replicas) in fleet.members.iter().zip([1, 1, 4]) {
        member.create("{apiVersion: v1, kind: Namespace, metadata: {name: shop}}");
        member.create(deployment("web", replicas));
    }
    let meter = fleet.meter("app=web");
    eventually_eq("ready pods", [1, 1, 4], || meter.ready());
    let (before, meter) = (pods(&fleet), fleet.meter("app=web"));
    evenkeel(&fleet, "import --all --yes").success();
    let plan = fleet.evenkeel(&["drain", "member3", "--dry-run"]).success();
    assert_says(&plan, &["member1=1 member2=1 member3=4 member1=1 member2=1\n", "member3 4 0 -4"]);

    let mut own = policy_for("web", deployments_named("web"), json!({}));
    json_patch::merge(
        &mut own["spec"],
        &json!({"conflictResolution": "Overwrite", "suspension": {"dispatching": true}}),
    );
    fleet.hub.apply(own);
    fleet.hub.delete("propagationpolicy/imported");
    eventually("the suspension", || {
        binding(&fleet, WEB)["spec"]["suspension"]["dispatching"] == true
    });
    fleet.hub.patch(WEB, json!({"spec": {"replicas": 6}}));
    fleet.hub.delete("overridepolicy/imported-web-deployment");
    eventually_eq("the whole copies", [6, 6, 6], || {
        each(&binding(&fleet, WEB)["spec"]["clusters"], "replicas")
    });
    fleet.hub.patch("propagationpolicy/web", json!({"spec": {"placement": weighted(&[1, 1, 4])}}));
    eventually("the sizes that the members have", || {
        let shares = each(&binding(&fleet, WEB)["spec"]["clusters"], "replicas");
        shares == [1, 1, 4] && !evenkeel(&fleet, "diff").stdout.contains("/spec/replicas")
    });
    fleet.hub.patch("propagationpolicy/web", json!({"spec": {"suspension": null}}));
    stays("the pods", before, 2, || pods(&fleet));

    fleet.hub.patch("propagationpolicy/web", json!({"spec": {"placement": weighted(&[1, 1, 1])}}));
    await_sizes(&fleet, WEB, &[2, 2, 2]);
    meter.assert_never_below(6);

    // That the members have a namespace already is no failure.
    fleet.hub.create("{apiVersion: v1, kind: Namespace, metadata: {name: shop}}");
    eventually("the namespace", || evenkeel(&fleet, "explain ns/shop").stdout.contains("3 of 3"));
    let space = fleet.hub.within("karmada-es-member1");
    stays("its warnings", 0, 1, || {
        space.list("events.", "").iter().filter(|it| it["reason"] == "SyncFailed").count()
    });
}

#[test]
fn what_the_hub_refuses_is_left_out_and_a_restart_on_the_hub_reaches_every_member() {
    let fleet = Fleet::shared();
    let service = |name: &str| {
        let spec = json!({"type": "NodePort", "ports": [{"port": 80, "nodePort": 30073}]});
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec})
    };
    let restart = |day: u8| {
        let time = format!("2020-01-0{day}T00:00:00Z");
        json!({"spec": {"template": {"metadata": {"annotations": {"kubectl.kubernetes.io/restartedAt": time}}}}})
    };
    fleet.hub.create(service("other"));
    fleet.member(1).create(service("web"));
    fleet.members[..2].iter().for_each(|member| drop(member.create(deployment("web", 1))));
    let patch = restart(1).to_string();
    let by_hand =
        ["--context=member2", "patch", WEB, "--field-manager=kubectl-rollout", "-p", &patch];
    run(fleet.kubectl_command(&by_hand), "").success();
    eventually("a plan", || {
        let plan = evenkeel(&fleet, "import --all --dry-run").success();
        plan.contains("Plan: 1 to import, 0 of them with an override")
    });
    let pod_of = |number| fleet.member(number).get(WEB)["spec"]["template"].take();
    let before = [1, 2].map(pod_of);

    let imported = evenkeel(&fleet, "import --all --yes");
    assert_says(&imported.stderr, &["service/web the hub refuses it", "already allocated"]);
    imported.success();
    assert_eq!([1, 2].map(pod_of), before);
    let restarted = fleet.hub.patch(WEB, restart(2))["spec"]["template"].take();
    eventually_eq("the restart", [restarted.clone(), restarted], || [1, 2].map(pod_of));
}

#[test]
fn an_import_that_the_hub_cuts_short_keeps_no_claim_on_the_rest() {
    let fleet = Fleet::shared();
    for (number, name) in [(1, "a"), (1, "b"), (2, "a"), (2, "b")] {
        fleet.member(number).create(format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, data: {{own: m{number}}}}}"
        ));
    }
    fleet.hub.create("{apiVersion: v1, kind: ResourceQuota, metadata: {name: one}, spec: {hard: {configmaps: 1}}}");
    // The lab's hub runs no quota controller.
    let status =
        json!({"status": {"hard": {"configmaps": "1"}, "used": {"configmaps": "0"}}}).to_string();
    let patch = ["patch", "quota/one", "--subresource=status", "--type=merge", "-p", &status];
    run(fleet.kubectl_command(&patch), "").success();

    let said = evenkeel(&fleet, "import cm/a cm/b --yes").failure();
    assert_says(&said, &["the hub has refused ConfigMap b", "All else is imported"]);
    let spec = fleet.hub.get("propagationpolicy/imported")["spec"].take();
    assert_eq!(each(&spec["resourceSelectors"], "name"), ["a"]);
    assert_eq!(spec["dependentOverrides"], json!(["imported-a-configmap"]));
    assert_eq!(fleet.hub.list("overridepolicies", "").len(), 1);
}
