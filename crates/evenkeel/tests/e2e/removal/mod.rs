//! The gate: what leaves a member, what stays there, and what becomes the member's own.

mod endings;

use serde_json::{Value, json};

use crate::harness::{
    Cluster, Fleet, WEB, condition, deployment, eventually, eventually_eq, stays,
};
use crate::staging::*;

const DATA: &str = "persistentvolumeclaim/data";
const HOLD: &str = "example.com/teardown";

fn claim(name: &str) -> Value {
    let spec =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec})
}

/// Plays the provisioner that the lab lacks, and returns the claim's UID.
fn bind(fleet: &Fleet, member: &Cluster, name: &str) -> Value {
    let object = format!("persistentvolumeclaim/{name}");
    let id = await_uid(member, &object);
    let volume = format!("disk-{}", text(&id));
    member.create(json!({
        "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": volume},
        "spec": {
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": "1Gi"},
            "csi": {"driver": "disk.invalid", "volumeHandle": volume},
            "claimRef": {"namespace": fleet.namespace, "name": name, "uid": id},
        },
    }));
    let done = json!({"annotations": {"pv.kubernetes.io/bind-completed": "yes"}});
    member.patch(&object, json!({"metadata": done, "spec": {"volumeName": volume}}));
    member.patch(&format!("{object}/status"), json!({"status": {"phase": "Bound"}}));
    id
}

fn mounting(mut workload: Value, mut volume: Value) -> Value {
    volume["name"] = json!("it");
    workload["spec"]["template"]["spec"]["volumes"] = json!([volume]);
    workload
}

fn on_disk() -> Value {
    mounting(deployment("web", 1), json!({"persistentVolumeClaim": {"claimName": "data"}}))
}

fn settings(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}})
}

#[track_caller]
fn await_kept(fleet: &Fleet, member: usize, object: &str, reason: &str) {
    let (hub, work) = work_for(fleet, member, object);
    eventually_eq("why it is kept", reason, || {
        condition(&hub.get(&work), "Kept")["reason"].clone()
    });
}

#[test]
fn a_bound_claim_goes_only_with_its_own_hub_object() {
    let fleet = Fleet::shared();
    for object in [claim("data"), on_disk(), copy_to(&["Deployment"], &[1])] {
        fleet.hub.apply(object);
    }
    let disk = bind(&fleet, fleet.member(1), "data");
    let is_kept = || {
        await_kept(&fleet, 1, DATA, "HoldsData");
        assert_eq!(uid(fleet.member(1), DATA), disk);
    };

    fleet.hub.apply(copy_to(&["Deployment"], &[2]));
    bind(&fleet, fleet.member(2), "data");
    await_sizes(&fleet, WEB, &[0, 1, 0]);
    is_kept();
    eventually("get to show it", || {
        fleet.evenkeel(&["get", DATA, "-n", &fleet.namespace]).success().contains("left in member1")
    });

    fleet.hub.apply(copy_to(&["Deployment"], &[1]));
    await_sizes(&fleet, WEB, &[1, 0, 0]);
    await_kept(&fleet, 2, DATA, "HoldsData");
    let (hub, work) = work_for(&fleet, 2, DATA);
    fleet.member(2).delete(DATA);
    eventually("a claim that is deleted on purpose to lose its Work", || !hub.has(&work));
    assert_eq!(fleet.holders(DATA), [1]);

    fleet.hub.delete(WEB);
    is_kept();
    fleet.hub.delete(DATA);
    eventually("the claim to go", || fleet.holders(DATA).is_empty());
}

#[test]
fn a_workload_with_a_claim_is_first_placed_where_it_runs_or_has_left_its_data() {
    let fleet = Fleet::shared();
    let mut policy = policy("web", &["Deployment"], weighted(&[1, 9]));
    policy["spec"]["propagateDeps"] = json!(true);
    policy["spec"]["conflictResolution"] = json!("Overwrite");
    for object in [claim("data"), on_disk()] {
        fleet.member(1).create(object);
    }
    bind(&fleet, fleet.member(1), "data");
    for object in [policy, claim("data"), on_disk()] {
        fleet.hub.apply(object);
    }
    let is_at_home = || {
        await_condition(&fleet, WEB, ["FullyApplied", "FullyAppliedSuccess", ""]);
        assert_eq!(fleet.holders(WEB), [1]);
    };
    is_at_home();

    fleet.hub.delete(WEB);
    await_kept(&fleet, 1, DATA, "HoldsData");
    eventually("its binding to go", || binding(&fleet, WEB).is_null());
    fleet.hub.apply(on_disk());
    is_at_home();
}

#[test]
fn a_stateful_set_that_is_made_again_finds_its_claims() {
    let fleet = Fleet::shared();
    fleet.member(1).create(claim("data-web-0"));
    bind(&fleet, fleet.member(1), "data-web-0");
    let mut database = stateful(deployment("web", 2));
    database["spec"]["volumeClaimTemplates"] = json!([claim("data")]);
    fleet.hub.apply(policy("web", &["StatefulSet"], weighted(&[1, 9])));
    fleet.hub.apply(database);
    eventually_eq("its holders", [1], || fleet.holders("statefulset/web"));
}

#[test]
fn a_move_waits_while_its_receiver_refuses_a_dependency() {
    let fleet = Fleet::shared();
    fleet.member(2).create(settings("it"));
    for object in [
        settings("it"),
        mounting(deployment("web", 1), json!({"configMap": {"name": "it"}})),
        copy_to(&["Deployment"], &[1]),
    ] {
        fleet.hub.apply(object);
    }
    await_condition(&fleet, WEB, ["FullyApplied", "FullyAppliedSuccess", ""]);
    fleet.hub.apply(copy_to(&["Deployment"], &[2]));
    await_condition(&fleet, WEB, ["Moving", "Moving", "its ConfigMap it is refused"]);
    stays("the old copy", true, 2, || fleet.member(1).has(WEB));
    fleet.member(2).delete("configmap/it");
    await_sizes(&fleet, WEB, &[0, 1, 0]);
}

#[test]
fn a_moved_stateful_set_leaves_its_claims_whatever_its_retention_policy() {
    let fleet = Fleet::shared();
    let mut database = stateful(deployment("web", 1));
    database["spec"]["volumeClaimTemplates"] = json!([claim("data")]);
    database["spec"]["persistentVolumeClaimRetentionPolicy"] =
        json!({"whenDeleted": "Delete", "whenScaled": "Delete"});
    fleet.hub.apply(copy_to(&["StatefulSet"], &[1]));
    fleet.hub.apply(database);
    let (first, own) = (fleet.member(1), "persistentvolumeclaim/data-web-0");
    let disk = bind(&fleet, first, "data-web-0");
    eventually("its owner", || first.get(own)["metadata"]["ownerReferences"].is_array());

    fleet.hub.apply(copy_to(&["StatefulSet"], &[2]));
    await_sizes(&fleet, "statefulset/web", &[0, 1, 0]);
    stays("the claim", disk, 3, || uid(first, own));
}

#[test]
fn a_moved_custom_resource_leaves_the_claims_that_its_children_own() {
    let fleet = Fleet::shared();
    let (group, first) = (define_gadgets(&fleet, &[1, 2, 3]), fleet.member(1));
    let selector = json!({"apiVersion": format!("{group}/v1"), "kind": "Gadget"});
    let to =
        |member| policy_for("it", selector.clone(), json!({"clusterAffinity": named(&[member])}));
    fleet.hub.apply(to(1));
    fleet.hub.apply(gadget(&group, "it"));
    let object = format!("gadget.{group}/it");
    await_uid(first, &object);
    let owned = |mut child: Value, owner: Value| {
        let metadata = &owner["metadata"];
        child["metadata"]["ownerReferences"] = json!([{
            "apiVersion": owner["apiVersion"], "kind": owner["kind"],
            "name": metadata["name"], "uid": metadata["uid"],
        }]);
        first.create(child)
    };
    owned(claim("data"), owned(settings("between"), first.get(&object)));
    let disk = bind(&fleet, first, "data");

    fleet.hub.apply(to(2));
    eventually_eq("its holders", [2], || fleet.holders(&object));
    assert_eq!(first.get(DATA)["metadata"]["ownerReferences"], Value::Null);
    assert_eq!(uid(first, DATA), disk);
}

#[test]
fn what_a_workloads_next_pod_will_need_stays() {
    let fleet = Fleet::shared();
    let to = |members| policy("it", &["ConfigMap"], json!({"clusterAffinity": named(members)}));
    let workload = mounting(deployment("web", 1), json!({"configMap": {"name": "it"}}));
    let web = policy("web", &["Deployment"], json!({"clusterAffinity": named(&[1])}));
    for object in [settings("it"), to(&[1]), workload, web] {
        fleet.hub.apply(object);
    }
    for object in [WEB, "configmap/it"] {
        await_uid(fleet.member(1), object);
    }
    fleet.hub.patch(WEB, json!({"spec": {"replicas": 0}}));
    eventually_eq("sizes", [Some(0), None, None], || fleet.sizes(WEB));
    eventually("its pods to end", || fleet.member(1).list("pods", "").is_empty());
    fleet.hub.apply(to(&[2]));
    await_kept(&fleet, 1, "configmap/it", "InUse");
    fleet.hub.delete(WEB);
    eventually_eq("its holders", [2], || fleet.holders("configmap/it"));
}

#[test]
fn a_dependency_keeps_an_override_that_is_deleted_with_its_parents_policy() {
    let fleet = Fleet::shared();
    let mut it = settings("it");
    it["data"] = json!({"password": "the hub's"});
    let rules = json!([{"overriders": plaintext("replace", "/data/password", "its own".into())}]);
    let mut own_password = override_policy("it", rules);
    own_password["spec"]["resourceSelectors"] =
        json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "it"}]);
    for object in [
        own_password,
        it,
        mounting(deployment("web", 1), json!({"configMap": {"name": "it"}})),
        copy_to(&["Deployment"], &[1]),
    ] {
        fleet.hub.apply(object);
    }
    let password = || fleet.member(1).get("configmap/it")["data"]["password"].clone();
    eventually_eq("the override", "its own", password);
    fleet.hub.delete("propagationpolicy/web");
    fleet.hub.delete("overridepolicy/it");
    await_condition(&fleet, "configmap/it", ["FullyApplied", "FullyAppliedFailed", "override"]);
    assert_eq!(password(), "its own");
}

#[test]
fn a_workload_at_zero_keeps_its_copy_and_its_dependencies() {
    let fleet = Fleet::shared();
    let mut policy = even_policy(named(&[2]));
    policy["spec"]["resourceSelectors"] = json!([deployments_named("web")]);
    policy["spec"]["propagateDeps"] = json!(true);
    for object in [
        settings("it"),
        mounting(deployment("web", 2), json!({"configMap": {"name": "it"}})),
        policy,
    ] {
        fleet.hub.apply(object);
    }
    let uids = || [WEB, "configmap/it"].map(|object| await_uid(fleet.member(2), object));
    let before = uids();
    fleet.hub.patch(WEB, json!({"spec": {"replicas": 0}}));
    eventually_eq("sizes", [None, Some(0), None], || fleet.sizes(WEB));
    eventually("its pods to end", || fleet.member(2).list("pods", "").is_empty());
    stays("the copies", before.clone(), 2, uids);
    fleet.hub.patch(WEB, json!({"spec": {"replicas": 1}}));
    await_sizes(&fleet, WEB, &[0, 1, 0]);
}

#[test]
fn what_pods_need_stays_until_the_last_of_them_has_ended() {
    let fleet = Fleet::shared();
    let release = |name: &str| mounting(gated("web", 1), json!({"configMap": {"name": name}}));
    let services =
        |members| policy("services", &["Service"], json!({"clusterAffinity": named(members)}));
    let spec = json!({"selector": {"app": "web"}, "ports": [{"port": 80}]});
    let service =
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": spec});
    for object in [
        settings("one"),
        settings("two"),
        release("one"),
        service,
        services(&[1]),
        copy_to(&["Deployment"], &[1]),
    ] {
        fleet.hub.apply(object);
    }
    bring_up(fleet.member(1), "web", 1);

    fleet.hub.apply(release("two"));
    await_kept(&fleet, 1, "configmap/one", "InUse");
    bring_up(fleet.member(1), "web", 1);
    eventually("the old revision's ConfigMap to go", || fleet.holders("configmap/one").is_empty());

    fleet.hub.apply(services(&[2]));
    fleet.hub.apply(copy_to(&["Deployment"], &[2]));
    await_kept(&fleet, 1, "service/web", "InUse");
    bring_up(fleet.member(2), "web", 1);
    for object in ["service/web", "configmap/two"] {
        eventually_eq(object, [2], || fleet.holders(object));
    }
}

#[test]
fn a_namespace_is_handed_over_if_it_holds_anything_of_the_members() {
    let fleet = Fleet::shared();
    let namespace = format!("namespace/{}", fleet.namespace);
    fleet.hub.apply(copy_to(&["Deployment"], &[1, 2]));
    fleet.hub.apply(deployment("web", 1));
    let theirs = fleet.member(2).create(claim("data"))["metadata"]["uid"].clone();
    await_sizes(&fleet, WEB, &[1, 1, 0]);

    fleet.hub.delete(&namespace);
    eventually_eq("its holders", [2], || fleet.holders(&namespace));
    let is_managed =
        || fleet.member(2).get(&namespace)["metadata"]["labels"]["karmada.io/managed"] == "true";
    eventually("the handover", || !is_managed() && !fleet.member(2).has(WEB));
    assert_eq!(uid(fleet.member(2), DATA), theirs);

    eventually("the hub's to go", || !fleet.hub.has(&namespace));
    fleet.hub.create(
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": fleet.namespace}}),
    );
    eventually("the hub to take it back", is_managed);
}

#[test]
fn a_crd_is_handed_over_if_the_member_has_objects_of_its_kind() {
    let fleet = Fleet::shared();
    let group = define_gadgets(&fleet, &[1, 2, 3]);
    let crd = format!("customresourcedefinition/gadgets.{group}");
    let theirs = fleet.member(2).create(gadget(&group, "theirs"))["metadata"]["uid"].clone();
    let placement = json!({"spec": {"placement": {"clusterAffinity": named(&[1])}}});
    fleet.hub.patch(&format!("clusterpropagationpolicy/{group}"), placement);
    eventually_eq("its holders", [1, 2], || fleet.holders(&crd));
    eventually("the handover", || {
        fleet.member(2).get(&crd)["metadata"]["labels"]["karmada.io/managed"].is_null()
    });
    assert_eq!(uid(fleet.member(2), &format!("gadget.{group}/theirs")), theirs);
    fleet.member(2).delete(&crd);
}

#[test]
fn deleted_bookkeeping_is_made_again_and_finds_its_copies() {
    let fleet = Fleet::shared();
    let namespace = format!("namespace/{}", fleet.namespace);
    for object in [
        settings("it"),
        mounting(deployment("web", 0), json!({"configMap": {"name": "it"}})),
        copy_to(&["Deployment"], &[1]),
    ] {
        fleet.hub.apply(object);
    }
    fleet.hub.patch(WEB, json!({"spec": {"replicas": 1}}));
    let copies =
        || [WEB, "configmap/it", &namespace].map(|object| await_uid(fleet.member(1), object));
    let before = copies();
    let remake = |hub: &Cluster, object: &str| {
        let old = await_uid(hub, object);
        hub.delete(object);
        eventually("it to be made again", || {
            ![Value::Null, old.clone()].contains(&uid(hub, object))
        });
    };
    for object in [WEB, "configmap/it", &namespace] {
        let (hub, work) = work_for(&fleet, 1, object);
        remake(&hub, &work);
    }
    remake(&fleet.hub, "resourcebinding/it-configmap");
    remake(&fleet.hub, "resourcebinding/web-deployment");
    fleet.hub.delete("propagationpolicy/web");
    eventually("the policy to go", || !fleet.hub.has("propagationpolicy/web"));
    remake(&fleet.hub, "resourcebinding/web-deployment");
    stays("the copies", before.clone(), 2, copies);

    fleet.hub.delete(WEB);
    eventually("the copies to go with the template", || {
        [WEB, "configmap/it"].iter().all(|it| fleet.holders(it).is_empty())
    });
}

#[test]
fn preserving_is_about_deletion_and_a_move_still_moves() {
    let fleet = Fleet::shared();
    let preserving = |member| {
        let mut policy = copy_to(&["Deployment"], &[member]);
        policy["spec"]["preserveResourcesOnDeletion"] = json!(true);
        policy
    };
    for object in [
        settings("it"),
        mounting(deployment("web", 1), json!({"configMap": {"name": "it"}})),
        preserving(1),
    ] {
        fleet.hub.apply(object);
    }
    await_sizes(&fleet, WEB, &[1, 0, 0]);
    fleet.hub.apply(preserving(2));
    for object in [WEB, "configmap/it"] {
        eventually_eq(object, [2], || fleet.holders(object));
    }
    fleet.hub.delete(WEB);
    for object in [WEB, "configmap/it"] {
        eventually("the handover", || {
            fleet.member(2).get(object)["metadata"]["labels"]["karmada.io/managed"].is_null()
        });
        assert_eq!(fleet.holders(object), [2]);
    }
}

#[test]
fn a_copy_that_is_renamed_away_goes_once_its_successor_is_up() {
    let fleet = Fleet::shared();
    run_on(&fleet, &[1], &gated("web", 2));
    let meter = fleet.meter("app=web");
    fleet.hub.patch(WEB, json!({"metadata": {"annotations": {"evenkeel.io/release-delay": "1h"}}}));
    fleet.hub.apply(renaming(&fleet, deployments_named("web"), "web-east"));
    await_sizes(&fleet, "deployment/web-east", &[2, 0, 0]);
    stays("the old copy", true, 2, || fleet.member(1).has(WEB));
    bring_up(fleet.member(1), "web", 2);
    await_kept(&fleet, 1, WEB, "Renamed");
    fleet.hub.patch(WEB, json!({"metadata": {"annotations": {"evenkeel.io/release-delay": "1s"}}}));
    await_sizes(&fleet, WEB, &[0, 0, 0]);
    meter.assert_never_below(2);
    fleet.hub.delete(WEB);
    await_sizes(&fleet, "deployment/web-east", &[0, 0, 0]);
}

#[test]
fn a_finalizer_that_holds_a_copy_in_its_member_is_named() {
    let fleet = Fleet::shared();
    fleet.hub.apply(copy_to(&["ConfigMap"], &[1]));
    fleet.hub.apply(settings("it"));
    let (hub, work) = work_for(&fleet, 1, "configmap/it");
    fleet.member(1).patch("configmap/it", json!({"metadata": {"finalizers": [HOLD]}}));
    fleet.hub.delete("configmap/it");
    eventually("the event", || events(&fleet, "ConfigMap", "RemovalHeld").concat().contains(HOLD));
    fleet.member(1).patch("configmap/it", json!({"metadata": {"finalizers": null}}));
    eventually("the Work to go", || !hub.has(&work));
}

#[test]
fn a_drain_and_an_unjoin_keep_the_data_and_say_so() {
    let fleet = Fleet::private(2, &[]);
    let mut policy = even_policy(named(&[1, 2]));
    policy["spec"]["propagateDeps"] = json!(true);
    for object in [claim("data"), on_disk(), copy_to(&["Deployment"], &[1])] {
        fleet.hub.apply(object);
    }
    let disk = bind(&fleet, fleet.member(1), "data");
    policy["spec"]["placement"]["replicaScheduling"]["replicaDivisionPreference"] =
        json!("Aggregated");
    fleet.hub.apply(policy);
    await_condition(&fleet, WEB, ["Scheduled", "Success", ""]);
    let refused = fleet.evenkeel(&["drain", "member1"]);
    refused.failure();
    assert!(refused.stdout.contains("persistent claims"), "{refused:?}");
    assert_eq!(fleet.sizes(WEB), [Some(1), None]);

    // The control plane must have seen the drain end, or the workload leaves once it may.
    await_condition(&fleet, WEB, ["Scheduled", "Pinned", ""]);
    fleet.evenkeel(&["uncordon", "member1"]).success();
    await_condition(&fleet, WEB, ["Scheduled", "Success", ""]);
    fleet.hub.patch(WEB, json!({"metadata": {"annotations": {"evenkeel.io/movable": "true"}}}));
    let kept = "Kept in member1, as they hold data: persistentvolumeclaim/data in default";
    eventually_eq("the plan", kept, || {
        let plan = fleet.evenkeel(&["drain", "member1", "--dry-run"]).success();
        if plan.contains(kept) { kept.into() } else { plan }
    });
    fleet.evenkeel(&["drain", "member1", "--no-wait"]).success();
    bind(&fleet, fleet.member(2), "data");
    let drained = fleet.evenkeel(&["drain", "member1"]);
    drained.success();
    assert!(
        drained.stderr.contains("data in default is left in member1: it holds data"),
        "{drained:?}"
    );

    let plan = fleet.evenkeel(&["unjoin", "member1", "--delete", "--dry-run"]).success();
    assert!(
        plan.contains("Handed over to member1: persistentvolumeclaim/data")
            && fleet.hub.has("cluster/member1")
    );
    let unjoined = fleet.evenkeel(&["unjoin", "member1", "--delete"]);
    unjoined.success();
    assert!(unjoined.stderr.contains("data in member1 is left to the member"), "{unjoined:?}");
    assert_eq!(uid(fleet.member(1), DATA), disk);

    let copies = || [WEB, DATA].map(|object| uid(fleet.member(2), object));
    let before = copies();
    fleet.evenkeel(&["unjoin", "member2"]).success();
    assert_eq!(copies(), before);
    assert_eq!(fleet.member(2).get(WEB)["metadata"]["labels"]["karmada.io/managed"], Value::Null);
}
