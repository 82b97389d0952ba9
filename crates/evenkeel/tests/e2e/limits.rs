//! Input past each limit, against a control plane that has a cap on its memory and CPU time.

use std::process::Command;

use evenkeel_lab::CONTROL_PLANE;
use serde_json::json;

use crate::harness::{EVENKEEL, Fleet, Replica, deployment, run};
use crate::staging::{Rebalancer, await_condition, policy, run_on};

const REVIEW_LIMIT: usize = 8 << 20;

#[test]
fn each_excess_is_refused_by_name_and_the_control_plane_carries_on() {
    let fleet = Fleet::private(1, &[]);
    fleet.stop(CONTROL_PLANE);
    let replica = Replica::start(&fleet, 1, &fleet.lab.kubeconfig(), &[]);
    replica.await_leading(true);

    let padded = |bytes| replica.review(&fleet, &json!({"padding": "x".repeat(bytes)}).to_string());
    assert_eq!(padded(REVIEW_LIMIT - 1024).unwrap(), true);
    let refusal = padded(REVIEW_LIMIT).unwrap_err();
    assert_eq!(refusal.code, 413, "{refusal:?}");
    assert!(refusal.message.contains("length limit exceeded"), "{refusal:?}");
    let deep = format!("{}{}", "[".repeat(1_000_000), "]".repeat(1_000_000));
    assert_eq!(replica.review(&fleet, &deep).unwrap(), false);

    let names: Vec<_> = (0..5001).map(|number| format!("Deployment/app-{number}")).collect();
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    let refusal = fleet.hub.try_create(Rebalancer::new(&fleet, "all").manifest(&names, json!({})));
    assert!(refusal.unwrap_err().message.contains("at most 5000"));

    fleet.hub.apply(policy("maps", &["ConfigMap"], json!({})));
    fleet.hub.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: bomb}}");
    for (body, words) in [
        ("local s = 'x' while true do s = s .. s end", "memory"),
        ("while true do end", "ran for more than"),
    ] {
        let script = json!({"luaScript": format!("function GetReplicas(it) {body} end")});
        fleet.hub.apply(json!({
            "apiVersion": "config.karmada.io/v1alpha1", "kind": "ResourceInterpreterCustomization",
            "metadata": {"name": "bomb"},
            "spec": {"target": {"apiVersion": "v1", "kind": "ConfigMap"}, "customizations": {"replicaResource": script}},
        }));
        await_condition(&fleet, "configmap/bomb", ["Interpreted", "ScriptFailed", words]);
    }
    run_on(&fleet, &[1], &deployment("web", 1));
}

#[test]
fn an_endless_line_is_refused_under_a_cap() {
    let mut command = Command::new("sh");
    command.args([
        "-c",
        r#"ulimit -d 500000; ulimit -t 20; exec "$0" schedule /dev/zero"#,
        EVENKEEL,
    ]);
    assert!(run(command, "").failure().contains("longer than the limit of 64 MiB"));
}
