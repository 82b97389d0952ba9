//! The control plane's own credentials run out, and are replaced.

use evenkeel_lab::{CONTROL_PLANE, HUB};
use serde_json::{Value, json};

use super::propagate_web;
use crate::harness::{Fleet, Replica, eventually, eventually_eq};

const PLUGIN_API: &str = "client.authentication.k8s.io/v1";

#[test]
fn a_replica_that_the_hub_turns_away_is_unready_until_its_kubeconfig_is_rotated() {
    let fleet = Fleet::private(1, &[]);
    let [first, second] = ["first", "second"].map(|name| fleet.administrator(HUB, name));
    let kubeconfig = |cluster, user: Value| fleet.kubeconfig(cluster, &json!({}), &user);
    fleet.stop(CONTROL_PLANE);
    let replica = Replica::start(&fleet, 1, &kubeconfig(HUB, json!({"token": first})), &[]);
    let await_readiness =
        |code| eventually_eq("readiness", Some(code), || replica.probe("/readyz"));
    let await_log = |words: &str| eventually(words, || replica.log().contains(words));
    await_readiness(200);

    fleet.hub.delete("serviceaccount/first");
    fleet.write_file("kubeconfig", "users: [");
    await_log("keeping the credentials as they were: cannot read");
    kubeconfig("member1", json!({"token": second}));
    await_log("going there takes a restart");
    await_readiness(503);
    assert_eq!(replica.probe("/healthz"), Some(200));

    // A plugin is asked again once its token is refused, though the kubeconfig stays the same.
    let answer_with = |token: &str| {
        let status = json!({"token": token});
        let credential =
            json!({"apiVersion": PLUGIN_API, "kind": "ExecCredential", "status": status});
        fleet.write_file("credential", &credential.to_string())
    };
    let plugin = json!({"apiVersion": PLUGIN_API, "command": "cat", "args": [answer_with(&first)], "interactiveMode": "Never"});
    kubeconfig(HUB, json!({"exec": plugin}));
    await_log("the credentials are renewed");
    answer_with(&second);
    await_readiness(200);
    propagate_web(&fleet, 1);
    let log = fleet.lab.log_tail("replica1", 10_000);
    assert!(!log.contains(&first) && !log.contains(&second));
}
