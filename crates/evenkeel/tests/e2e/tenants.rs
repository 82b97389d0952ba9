//! One tenant's writes harm no other, and the hub's bookkeeping cannot be deleted by mistake.

use evenkeel_api::keys::annotation;
use evenkeel_api::{Kind, crd};
use evenkeel_lab::CONTROL_PLANE_USER;
use serde_json::{Value, json};

use crate::commands::{assert_says, words};
use crate::harness::{Fleet, WEB, deployment, each, eventually, run, stays};
use crate::staging::{binding, run_on};

fn work(name: &str, metadata: Value, manifest: Value) -> Value {
    let mut work = json!({
        "apiVersion": "work.karmada.io/v1alpha1", "kind": "Work", "metadata": metadata,
        "spec": {"workload": {"manifests": [manifest]}},
    });
    work["metadata"]["name"] = json!(name);
    work
}

#[test]
fn a_work_outside_an_execution_namespace_counts_for_nothing() {
    let (owner, tenant) = (Fleet::shared(), Fleet::shared());
    run_on(&owner, &[1], &deployment("web", 2));
    let namespace = format!("namespace/{}", owner.namespace);
    let uid = &owner.hub.get(&namespace)["metadata"]["uid"];
    let parent =
        json!({"apiVersion": "v1", "kind": "Namespace", "name": owner.namespace, "uid": uid});
    let claims = json!({
        annotation::BINDING_NAMESPACE: owner.namespace,
        annotation::BINDING_NAME: "web-deployment",
        annotation::REPLICAS: "9",
    });
    let mut larger = deployment("web", 9);
    larger["metadata"]["namespace"] = json!(owner.namespace);
    let theirs =
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": owner.namespace}});
    tenant.hub.create(work("bound", json!({"annotations": claims}), larger));
    tenant.hub.create(work("owned", json!({"ownerReferences": [parent]}), theirs));
    let identifier =
        json!({"ordinal": 0, "version": "v1", "kind": "Deployment", "resource": "", "name": "web"});
    let report = json!({"identifier": identifier, "status": {"availableReplicas": 9}});
    tenant.hub.patch("work/bound/status", json!({"status": {"manifestStatuses": [report]}}));

    let seen = || {
        let reporters = each(&binding(&owner, WEB)["status"]["aggregatedStatus"], "clusterName");
        let available = owner.hub.get(WEB)["status"]["availableReplicas"].clone();
        let ending = owner.member(1).get(&namespace)["metadata"]["deletionTimestamp"].clone();
        json!([owner.sizes(WEB), reporters, available, ending])
    };
    let (wanted, stored) =
        (json!([[2, null, null], ["member1"], 2, null]), tenant.hub.list("works", ""));
    stays("the workload", wanted.clone(), 2, seen);
    assert_eq!(tenant.hub.list("works", ""), stored);
    tenant.kubectl(&["delete", "works", "--all"]).success();
    stays("the workload", wanted, 2, seen);
}

#[test]
fn no_field_manager_skips_admission() {
    let fleet = Fleet::shared();
    let cluster = json!({
        "apiVersion": "cluster.karmada.io/v1alpha1", "kind": "Cluster",
        "metadata": {"name": fleet.namespace}, "spec": {"syncMode": "Push", "zone": "not valid"},
    });
    let create = fleet.kubectl_command(&words("create --field-manager=evenkeel -f -"));
    assert_says(&run(create, &cluster.to_string()).failure(), &["denied the request"]);
}

#[test]
fn the_control_plane_makes_and_deletes_no_secret_of_a_tenants() {
    let fleet = Fleet::shared();
    fleet.kubectl(&words("create secret generic theirs")).success();
    for line in ["create secret generic mine", "delete secret theirs"] {
        let tried = fleet.kubectl(&words(&format!("{line} --as={CONTROL_PLANE_USER}")));
        assert_says(&tried.failure(), &["only for Works and revisions"]);
    }
}

#[test]
fn bookkeeping_that_cannot_be_made_again_cannot_be_deleted() {
    let fleet = Fleet::private(1, &[]);
    let delete = |what: &str| fleet.kubectl(&words(&format!("delete {what}")));
    let definitions = "--raw /apis/apiextensions.k8s.io/v1/customresourcedefinitions";
    let each_definition = Kind::ALL.map(|kind| format!("crd {}", crd::name(kind)));
    for what in each_definition.iter().map(String::as_str).chain([definitions]) {
        assert_says(&delete(what).failure(), &["`evenkeel unjoin` every member first"]);
    }
    assert_says(&delete("namespace karmada-es-member1").failure(), &["`evenkeel unjoin member1`"]);

    // No Cluster has this namespace, so only the Work's own rule stands in the way.
    fleet.kubectl(&words("create namespace karmada-es-far")).success();
    let (space, pulled) = (fleet.hub.within("karmada-es-far"), json!({annotation::PULLED: "true"}));
    space.create(work("web", json!({"annotations": pulled}), deployment("web", 1)));
    let works = "--raw /apis/work.karmada.io/v1alpha1/namespaces/karmada-es-far/works";
    for what in ["work web -n karmada-es-far", works] {
        assert_says(&delete(what).failure(), &["agent would delete the copy"]);
    }
    space
        .patch("work/web", json!({"metadata": {"annotations": {annotation::REMOVAL: "Unplaced"}}}));
    delete(works).success();
    delete("namespace karmada-es-far --wait=false").success();

    // What is not ours never waits for the webhook.
    fleet.kubectl(&words("create namespace shop")).success();
    let mut foreign = crd::definition(Kind::Work);
    foreign["metadata"]["name"] = json!("works.example.com");
    foreign["spec"]["group"] = json!("example.com");
    fleet.hub.create(foreign);
    fleet.stop(evenkeel_lab::CONTROL_PLANE);
    delete("namespace shop --wait=false").success();
    delete("crd works.example.com").success();
    assert_says(&delete("crd works.work.karmada.io").failure(), &["failed calling webhook"]);

    fleet.start(evenkeel_lab::CONTROL_PLANE);
    fleet.hub.delete("cluster/member1");
    eventually("the member to leave", || !fleet.hub.has("cluster/member1"));
    for name in ["clusters.cluster.karmada.io", "works.work.karmada.io"] {
        delete(&format!("crd {name}")).success();
    }
}
