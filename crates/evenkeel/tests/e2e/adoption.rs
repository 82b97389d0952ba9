//! `adopt` and its way back. A member's API server stands in for Karmada's aggregated one.

use std::path::PathBuf;

use evenkeel_api::{Kind, crd};
use evenkeel_lab::{CONTROL_PLANE, CONTROL_PLANE_USER, HUB};
use serde_json::{Value, json};

use crate::commands::assert_says;
use crate::harness::{
    Call, Fault, Fleet, Output, Plan, Proxy, Verb, WEB, deployment, eventually, example, run,
};
use crate::remedies::define_profiles;
use crate::secrets::{await_password, encoded, holders, send_secrets, work};
use crate::staging::{Rebalancer, await_sizes, confine_to_member1, open, run_on, text};

const CLUSTERS: &str = "/apis/cluster.karmada.io/v1alpha1";
const BINDINGS: &str = "customresourcedefinition/resourcebindings.work.karmada.io";
const NOTE: &str = "configmap/evenkeel-handover";
const THEIR_HOOKS: &str = "mutatingwebhookconfiguration/mutating-config";

#[test]
fn a_hub_changes_hands_both_ways_and_no_member_notices() {
    let fleet = Fleet::private(2, &[]);
    confine_to_member1(&fleet, &[deployment("web", 2)]);
    fleet.hub.patch("cluster/member1", json!({"metadata": {"labels": {"tier": "gold"}}}));
    send_secrets(&fleet, &[1]);
    fleet
        .kubectl(&["create", "secret", "generic", "keys", "--from-literal=password=handed-on"])
        .success();
    await_password(&fleet, 1, "handed-on");
    let pods = || {
        let pods = fleet.member(1).list("pods", "");
        pods.iter().map(|pod| pod["metadata"]["uid"].clone()).collect::<Vec<_>>()
    };
    let (running, plan) = (pods(), Plan::calm());
    let (aggregated, hub) = (aggregated_server(&fleet), Proxy::start(&fleet.lab, HUB, &plan));
    let adopt = |args: &[&str]| {
        let paths = [&hub.kubeconfig, fleet.lab.dir()].map(|path| path.to_str().unwrap());
        let folder = if args == ["--check"] { vec![] } else { vec!["--backup-dir", paths[1]] };
        fleet.evenkeel(&[&["adopt", "--kubeconfig", paths[0]], args, &folder].concat())
    };

    let backup = fleet.lab.dir().join("karmada.json");
    std::fs::write(&backup, karmadas_backup(&fleet, &aggregated).to_string()).unwrap();
    let revert = ["--revert", backup.to_str().unwrap()];
    assert!(adopt(&revert).failure().contains("let their leases run out: evenkeel"));
    fleet.stop(CONTROL_PLANE);
    let (space, spare) =
        (fleet.hub.within("karmada-es-member2"), json!({"evenkeel.io/removal": "Spare"}));
    let kept = json!({
        "apiVersion": "work.karmada.io/v1alpha1", "kind": "Work", "spec": {},
        "metadata": {"name": "kept", "annotations": spare},
    });
    let create = ["create", "-n", "karmada-es-member2", "-f", "-", "--as", CONTROL_PLANE_USER];
    run(fleet.kubectl_command(&create), &kept.to_string()).success();
    let system = fleet.hub.within("karmada-system");
    interrupt_until_done(&plan, || {
        let attempt = adopt(&revert);
        if system.has(NOTE) {
            assert_refused(&fleet, &format!("`evenkeel adopt --revert {}` has not", revert[1]));
        }
        attempt
    });
    assert_karmadas(&fleet);
    assert_eq!(space.get("work/kept")["spec"]["preserveResourcesOnDeletion"], true);

    let stored = json!({"status": {"storedVersions": ["v1alpha1", "v1alpha2"]}});
    fleet.hub.patch(&format!("{BINDINGS}/status"), stored);
    what_would_be_lost_or_fought_over_is_refused(&fleet, &plan, adopt);
    let url = format!("--webhook-url=https://{}", fleet.lab.webhook_address());
    interrupt_until_done(&plan, || {
        let attempt = adopt(&[&url]);
        if system.has(NOTE) {
            assert_refused(&fleet, "`evenkeel adopt` has not finished");
        }
        attempt
    });
    assert_eq!(adopt(&[]).success(), "The hub is adopted already.\n");
    assert_eq!(fleet.hub.get(BINDINGS)["status"]["storedVersions"], json!(["v1alpha2"]));
    assert!(!fleet.hub.has(THEIR_HOOKS));
    assert_carried_over(&fleet);

    adopt(&["--revert", newest_backup(&fleet).to_str().unwrap()]).success();
    assert_karmadas(&fleet);
    adopt(&[&url]).success();
    drop(aggregated);
    a_cluster_that_is_added_between_two_attempts_stays(&fleet, || adopt(&[&url]));
    assert_carried_over(&fleet);

    fleet.start(CONTROL_PLANE);
    fleet.hub.apply(deployment("probe", 1));
    await_sizes(&fleet, "deployment/probe", &[1, 0]);
    await_password(&fleet, 1, "handed-on");
    assert!(running.iter().all(|pod| pods().contains(pod)));
    open(&fleet, &[2]);
    let meter = fleet.meter("app=web");
    Rebalancer::start(&fleet, "spread", &["Deployment/web"], json!({}))
        .await_results(&["web Successful"]);
    await_sizes(&fleet, WEB, &[1, 1]);
    meter.assert_never_below(2);
}

fn a_cluster_that_is_added_between_two_attempts_stays(fleet: &Fleet, adopt: impl Fn() -> Output) {
    let metadata = json!({"name": "evenkeel-handover"});
    let data = json!({"backup": newest_backup(fleet), "command": "evenkeel adopt"});
    let note = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data});
    fleet.hub.within("karmada-system").create(note);
    fleet.hub.delete("mutatingwebhookconfiguration/evenkeel");
    fleet.hub.delete("validatingwebhookconfiguration/evenkeel");
    let late = "{apiVersion: cluster.karmada.io/v1alpha1, kind: Cluster, metadata: {name: late}, spec: {syncMode: Push}}";
    let added = eventually("the hub to do without the webhook", || fleet.hub.try_create(late));
    adopt().success();
    assert_eq!(fleet.hub.get("cluster/late")["metadata"]["uid"], added["metadata"]["uid"]);
    fleet.hub.delete("cluster/late");
}

#[track_caller]
fn assert_refused(fleet: &Fleet, words: &str) {
    for command in ["init", "run"] {
        assert_says(&fleet.evenkeel(&[command]).failure(), &[words]);
    }
}

#[track_caller]
fn assert_karmadas(fleet: &Fleet) {
    assert!(fleet.member(2).has("cluster/member1") && fleet.hub.has(THEIR_HOOKS));
    assert!(!fleet.hub.has("mutatingwebhookconfiguration/evenkeel"));
    let manifest = &work(fleet, 1)["spec"]["workload"]["manifests"][0];
    assert_eq!(manifest["data"]["password"], encoded("handed-on"));
    assert!(holders(fleet, 1).is_empty() && !manifest.to_string().contains("evenkeel.io/content"));
    assert_eq!(fleet.hub.get(BINDINGS)["spec"]["versions"][1]["name"], "v1alpha1");
    assert_carried_over(fleet);
    assert_refused(fleet, "`evenkeel adopt` takes it over");
}

fn newest_backup(fleet: &Fleet) -> PathBuf {
    let files = fleet.lab.dir().read_dir().unwrap().map(Result::unwrap);
    let backups =
        files.filter(|it| it.file_name().to_string_lossy().starts_with("evenkeel-backup-"));
    backups.map(|file| file.path()).max().unwrap()
}

fn what_would_be_lost_or_fought_over_is_refused(
    fleet: &Fleet,
    plan: &Plan,
    adopt: impl Fn(&[&str]) -> Output,
) {
    plan.set(|call| if call.verb == Verb::Write { Fault::Refuse(405) } else { Fault::None });
    let now = jiff::Timestamp::now().strftime("%FT%T%.6fZ").to_string();
    let system = fleet.hub.within("karmada-system");
    system.create(json!({
        "apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "karmada-scheduler"},
        "spec": {"holderIdentity": "them", "leaseDurationSeconds": 3600, "renewTime": now},
    }));
    fleet.hub.create(
        "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: resourceregistries.search.karmada.io}
spec:
  group: search.karmada.io
  scope: Cluster
  names: {kind: ResourceRegistry, plural: resourceregistries}
  versions: [{name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
---
{apiVersion: search.karmada.io/v1alpha1, kind: ResourceRegistry, metadata: {name: pods}}
",
    );
    fleet.hub.create(json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "no-gap"},
        "rules": [{"apiGroups": ["cluster.karmada.io"], "resources": ["clusters/proxy"], "verbs": ["*"]}],
    }));
    let check = adopt(&["--check"]);
    check.failure();
    let findings = "Gap: ResourceRegistry pods: nothing will act on this kind\n\
                    Note: karmada-scheduler: is running, and must be stopped\n";
    assert_eq!(check.stdout, findings);
    assert!(adopt(&[]).failure().contains("uses what Evenkeel lacks"));
    assert!(adopt(&["--force"]).failure().contains("leases run out: karmada-scheduler"));
    fleet.hub.delete("resourceregistry/pods");

    system.delete("lease/karmada-scheduler");
    assert_says(
        &adopt(&["--check"]).success(),
        &["No gaps.", "`run` refuses a flag or a feature gate"],
    );
}

#[test]
fn a_hub_that_uses_every_kind_has_no_gap_and_keeps_what_a_later_karmada_stores() {
    let fleet = Fleet::private(2, &[]);
    define_profiles(&fleet);
    fleet.hub.apply(include_str!("every_kind.yaml"));
    fleet.hub.apply(example("concepts/quotas.md", 0));
    fleet.hub.apply(example("reference/remedies-and-profiles.md", 0));
    run_on(&fleet, &[1], &deployment("web", 2));
    eventually("a profile", || fleet.hub.within("karmada-system").has("clusterprofile/member1"));
    for kind in Kind::ALL.into_iter().filter(|it| it.group().ends_with("karmada.io")) {
        eventually(&format!("a {kind}"), || {
            !fleet.kubectl(&["get", &crd::name(kind), "-A", "-o", "name"]).success().is_empty()
        });
    }

    fleet.stop(CONTROL_PLANE);
    let (aggregated, backup) = (aggregated_server(&fleet), fleet.lab.dir().join("karmada.json"));
    std::fs::write(&backup, karmadas_backup(&fleet, &aggregated).to_string()).unwrap();
    let adopt = |args: &[&str]| {
        fleet.evenkeel(
            &[&["adopt", "--backup-dir", fleet.lab.dir().to_str().unwrap()], args].concat(),
        )
    };
    adopt(&["--revert", backup.to_str().unwrap()]).success();
    let clusters = json!([{"name": "member1", "components": [{"name": "manager", "replicas": 1}]}]);
    let job =
        json!({"apiVersion": "flink.apache.org/v1beta1", "kind": "FlinkDeployment", "name": "job"});
    let task = json!({"fromCluster": "member2", "purgeMode": "Graciously", "reason": "Taint", "producer": "them"});
    let stored = fleet.hub.create(json!({
        "apiVersion": "work.karmada.io/v1alpha2", "kind": "ResourceBinding", "metadata": {"name": "job-flinkdeployment"},
        "spec": {"resource": job, "clusters": clusters, "gracefulEvictionTasks": [task]},
    }));
    assert_eq!(stored["spec"]["clusters"], clusters);

    let check = fleet.evenkeel(&["adopt", "--check"]).success();
    assert_says(
        &check,
        &["No gaps.", "Note: FederatedResourceQuota default/team: spec.overall is enforced"],
    );
    adopt(&[&format!("--webhook-url=https://{}", fleet.lab.webhook_address())]).success();
    assert_eq!(fleet.hub.get("resourcebinding/job-flinkdeployment")["spec"], stored["spec"]);
}

/// Each attempt gets a little further before a reply is lost.
fn interrupt_until_done(plan: &Plan, attempt: impl Fn() -> Output) {
    for allowed in (1..).step_by(2) {
        let mut writes = 0;
        plan.set(move |call| {
            writes += usize::from(call.verb == Verb::Write);
            if call.verb == Verb::Write && writes == allowed {
                Fault::LoseReply
            } else {
                Fault::None
            }
        });
        let outcome = attempt();
        if outcome.code == Some(0) {
            assert!(allowed > 1);
            return plan.clear();
        }
        assert!(outcome.failure().contains("cannot reach"), "{outcome:?}");
    }
}

#[track_caller]
fn assert_carried_over(fleet: &Fleet) {
    let route = fleet.hub.get("apiservice/v1alpha1.cluster.karmada.io");
    let is_karmadas = route["spec"]["service"]["name"].as_str().is_some_and(|it| it != "evenkeel");
    let cluster = if is_karmadas { fleet.member(2) } else { &fleet.hub }.get("cluster/member1");
    let secret = fleet.hub.within("karmada-cluster").get("secret/member1");
    assert_eq!(secret["metadata"]["ownerReferences"][0]["uid"], text(&cluster["metadata"]["uid"]));
    assert_eq!(cluster["metadata"]["labels"]["tier"], "gold");
    assert_eq!(cluster["status"]["nodeSummary"]["totalNum"], 2);
}

/// Serves Clusters from member2's storage, and claims the subresource that Karmada has.
fn aggregated_server(fleet: &Fleet) -> Proxy {
    fleet.member(2).create(crd::definition(Kind::Cluster));
    eventually("Clusters", || fleet.member(2).try_get("cluster/none").is_ok());
    let discovery = fleet.kubectl(&["--context=member2", "get", "--raw", CLUSTERS]).success();
    let mut discovery: Value = serde_json::from_str(&discovery).unwrap();
    let proxy = json!({"name": "clusters/proxy", "singularName": "", "namespaced": false, "kind": "Cluster", "verbs": ["get"]});
    discovery["resources"].as_array_mut().unwrap().push(proxy);
    let plan = Plan::new(move |call: &Call| match call.path.strip_prefix(CLUSTERS) {
        Some("") => Fault::Answer(discovery.clone()),
        Some(_) => Fault::None,
        None => Fault::Refuse(404),
    });
    Proxy::start(&fleet.lab, "member2", &plan)
}

/// What the adoption of a Karmada hub would have saved.
fn karmadas_backup(fleet: &Fleet, aggregated: &Proxy) -> Value {
    let mut service =
        json!({"namespace": "karmada-system", "name": "karmada-aggregated-apiserver"});
    let spec = json!({"type": "ExternalName", "externalName": "localhost"});
    fleet
        .hub
        .create(json!({"apiVersion": "v1", "kind": "Service", "metadata": service, "spec": spec}));
    service["port"] = json!(aggregated.address.port());
    let route = json!({
        "apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService",
        "metadata": {"name": "v1alpha1.cluster.karmada.io"},
        "spec": {
            "group": "cluster.karmada.io", "version": "v1alpha1", "service": service,
            "groupPriorityMinimum": 2000, "versionPriority": 10, "insecureSkipTLSVerify": true,
        },
    });
    let hooks = json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": "mutating-config"},
        "webhooks": [{
            "name": "propagationpolicy.karmada.io", "sideEffects": "None",
            "admissionReviewVersions": ["v1"], "clientConfig": {"url": "https://127.0.0.1:1"},
        }],
    });
    let mut bindings = crd::definition(Kind::ResourceBinding);
    let mut old = bindings["spec"]["versions"][0].clone();
    json_patch::merge(&mut old, &json!({"name": "v1alpha1", "storage": false}));
    bindings["spec"]["versions"].as_array_mut().unwrap().push(old);
    json!({"items": [fleet.hub.get("namespace/kube-system"), route, hooks, bindings]})
}
