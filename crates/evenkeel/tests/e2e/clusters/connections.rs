//! Credentials, certificates and proxies.

use std::net::TcpListener;

use serde_json::{Value, json};

use super::tunnels::Tunnel;
use super::{
    EVERY_SECOND, NOT_READY, QUICK, assert_capacity_flows, cluster, propagate_web, ready, summary,
    wait_for_web,
};
use crate::harness::{Fleet, eventually, eventually_eq};

const SECRETS: &str = "karmada-cluster";
const PATIENT: &[&str] = &[EVERY_SECOND, "--cluster-failure-threshold=1h"];

fn log(fleet: &Fleet) -> String {
    fleet.lab.log_tail("control-plane", 10_000)
}

/// Deletes member1's Secret, and returns a manifest that restores it.
fn take_secret(fleet: &Fleet) -> Value {
    let secrets = fleet.hub.within(SECRETS);
    let data = secrets.get("secret/member1")["data"].take();
    secrets.delete("secret/member1");
    let metadata = json!({"namespace": SECRETS, "name": "member1"});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data})
}

#[track_caller]
fn wait_for_failure(fleet: &Fleet, cause: &str) {
    let message = format!("failed to create a ClusterClient: {cause}");
    eventually_eq("the message", message, || ready(fleet, "member1")["message"].take());
    assert_eq!(ready(fleet, "member1")["reason"], "StatusCollectionFailed");
}

#[test]
fn a_rotated_token_and_a_restarted_member_need_no_restart_of_ours() {
    let fleet = Fleet::private(1, PATIENT);
    let before = ready(&fleet, "member1");
    propagate_web(&fleet, 1);
    let create = ["--context", "member1", "-n", SECRETS, "create", "token", "karmada-member1"];
    let token = fleet.kubectl(&create).success();
    fleet.hub.within(SECRETS).patch("secret/member1", json!({"stringData": {"token": token}}));
    fleet.member(1).within(SECRETS).delete("secret/karmada-member1");

    // This ends every connection and empties the member's cache of accepted tokens.
    fleet.kill("member1");
    fleet.start("member1");
    fleet.member(1).patch("deployment/web", json!({"spec": {"replicas": 0}}));
    eventually_eq("the edited copy", [Some(1)], || fleet.sizes("deployment/web"));
    fleet.hub.patch("deployment/web", json!({"spec": {"replicas": 2}}));
    wait_for_web(&fleet, 2);
    eventually("the member's pods to be counted", || {
        let pods = fleet.member(1).list("pods", "").len().to_string();
        summary(&fleet, "member1")["allocated"]["pods"] == pods
    });
    assert_eq!(ready(&fleet, "member1"), before);
    assert!(!log(&fleet).contains(token.trim()));
}

#[test]
fn a_secret_that_is_missing_for_less_than_the_threshold_changes_nothing() {
    let fleet = Fleet::private(1, PATIENT);
    let before = cluster(&fleet, "member1");
    let secret = take_secret(&fleet);
    eventually("the gap to be noticed", || log(&fleet).contains("member1 does not exist"));
    fleet.hub.apply(secret);
    assert_capacity_flows(&fleet, 1, 1);
    assert_eq!(
        cluster(&fleet, "member1")["metadata"]["generation"],
        before["metadata"]["generation"]
    );
    assert_eq!(cluster(&fleet, "member1")["status"]["conditions"], before["status"]["conditions"]);
}

#[test]
fn unusable_credentials_are_named_until_they_are_mended() {
    let fleet = Fleet::private(1, QUICK);
    let secrets = fleet.hub.within(SECRETS);
    let secret = take_secret(&fleet);
    wait_for_failure(&fleet, "the Secret karmada-cluster/member1 does not exist");
    eventually_eq("taints", [NOT_READY], || fleet.taints("member1"));

    let mut wrong = secret.clone();
    wrong["data"]["token"] = secret["data"]["caBundle"].clone();
    fleet.hub.apply(wrong);
    wait_for_failure(&fleet, "the Secret's token must be one word of ASCII");

    secrets.patch("secret/member1", json!({"stringData": {"token": "revoked"}}));
    eventually_eq("the reason", "ClusterNotReachable", || {
        ready(&fleet, "member1")["reason"].take()
    });

    let data = json!({"token": secret["data"]["token"], "caBundle": null});
    secrets.patch("secret/member1", json!({"data": data}));
    wait_for_failure(&fleet, "the Secret has no caBundle");

    fleet.hub.patch("cluster/member1", json!({"spec": {"insecureSkipTLSVerification": true}}));
    eventually("the taint to be lifted", || fleet.taints("member1").is_empty());

    // The system's roots do not include the lab's.
    secrets.patch("secret/member1", json!({"data": {"caBundle": ""}}));
    fleet.hub.patch("cluster/member1", json!({"spec": {"insecureSkipTLSVerification": false}}));
    eventually_eq("taints", [NOT_READY], || fleet.taints("member1"));
}

#[test]
fn members_that_hang_hold_up_no_other() {
    let fleet = Fleet::private(1, QUICK);
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let names: Vec<_> = (1..=8).map(|number| format!("silent{number}")).collect();
    for name in &names {
        fleet.hub.apply(json!({
            "apiVersion": "cluster.karmada.io/v1alpha1",
            "kind": "Cluster",
            "metadata": {"name": name},
            "spec": {
                "syncMode": "Push",
                "apiEndpoint": format!("https://{}", silent.local_addr().unwrap()),
                "secretRef": {"namespace": SECRETS, "name": "member1"},
            },
        }));
    }
    assert_capacity_flows(&fleet, 1, 1);
    for name in &names {
        eventually_eq("the reason", "ClusterNotReachable", || ready(&fleet, name)["reason"].take());
        assert_eq!(fleet.taints(name), [NOT_READY]);
    }
    assert_capacity_flows(&fleet, 1, 2);
    assert!(fleet.taints("member1").is_empty());
}

#[test]
fn a_member_is_reached_through_its_proxy() {
    let fleet = Fleet::private(1, QUICK);
    let proxy = Tunnel::http(&fleet, "member1");
    let url = format!("http://ada:p%40ss@{}", proxy.address);
    fleet.hub.patch("cluster/member1", json!({"spec": {"proxyURL": url}}));
    assert_eq!(proxy.next_login(), "ada:p@ss");
    assert_capacity_flows(&fleet, 1, 1);
    crate::reach::proxy::assert_carries_upgrades(&fleet, 1);
}
