//! A kind that a webhook interprets.

use serde_json::{Value, json};

use super::Gadgets;
use super::server::{Server, Trouble};
use crate::harness::{condition, deployment, eventually, eventually_eq, example, stays};
use crate::staging::policy_with;

const SETTINGS: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}";

/// A change of `seconds` is an edit, which voids all earlier answers, as a restart does.
fn configure(gadgets: &Gadgets, server: &Server, seconds: u32) {
    let url = format!("https://127.0.0.1:{}/gadgets", server.port);
    gadgets.fleet.hub.apply(json!({
        "apiVersion": "config.karmada.io/v1alpha1", "kind": "ResourceInterpreterWebhookConfiguration",
        "metadata": {"name": gadgets.fleet.namespace},
        "webhooks": [{
            "name": "gadgets.example.com", "interpreterContextVersions": ["v1alpha1"],
            "clientConfig": {"url": url, "caBundle": server.ca_bundle}, "timeoutSeconds": seconds,
            "rules": [{"operations": ["*"], "apiGroups": [gadgets.group], "apiVersions": ["*"], "kinds": ["Gadget"]}],
        }],
    }));
}

/// Six replicas that are up, in a Push and a Pull member.
fn running() -> (Gadgets, Server) {
    let (gadgets, server) = (Gadgets::new(json!({"status": {}})), Server::start("127.0.0.1"));
    configure(&gadgets, &server, 30);
    assert_eq!(gadgets.warnings(), "");
    gadgets.fleet.hub.apply(SETTINGS);
    gadgets.divide_over(&["member1", "member2"]);
    gadgets.apply(json!({"size": 6, "address": "hub"}));
    eventually_eq("sizes", [3, 3, 0], || gadgets.sizes());
    for member in [1, 2] {
        gadgets.report(member, json!({"up": 3, "noise": 1}));
    }
    eventually_eq("health", json!(["Healthy", "Healthy"]), || gadgets.health());
    (gadgets, server)
}

#[test]
fn a_webhook_answers_every_operation_for_the_hub_and_for_an_agent() {
    let (gadgets, server) = running();
    let fleet = &gadgets.fleet;
    assert_eq!(fleet.holders("configmap/settings"), [1, 2]);
    eventually_eq("the sum", json!({"up": 6}), || gadgets.template()["status"].clone());
    assert_eq!(gadgets.binding()["status"]["aggregatedStatus"][1]["status"], json!({"up": 3}));

    for member in [1, 2] {
        fleet.member(member).patch(&gadgets.path, json!({"spec": {"address": "own"}}));
    }
    gadgets.apply(json!({"size": 8, "address": "hub"}));
    eventually_eq("sizes", [4, 4, 0], || gadgets.sizes());
    for member in [1, 2] {
        assert_eq!(fleet.member(member).get(&gadgets.path)["spec"]["address"], "own");
        gadgets.report(member, json!({"up": 4}));
    }
    gadgets.printed_by("diff");
    let explained = gadgets.printed_by("explain");
    let rules =
        format!("webhook {}/gadgets.example.com Retain, InterpretReplica,", fleet.namespace);
    assert!(explained.contains(&rules), "{explained}");

    gadgets.divide_over(&["member2"]);
    eventually_eq("sizes", [4, 8, 0], || gadgets.sizes());
    gadgets.await_condition("Moving", "member2 has 0 of 8 available");
    gadgets.report(2, json!({"up": 8}));
    eventually_eq("sizes", [0, 8, 0], || gadgets.sizes());
    eventually_eq("the sum", json!({"up": 8}), || gadgets.template()["status"].clone());

    // An answer that was on its way was never shown as a failure, and at rest nothing is asked.
    let events = fleet.hub.list("events.", "");
    let warnings = Vec::from_iter(events.iter().filter(|it| it["type"] == "Warning"));
    assert!(warnings.is_empty(), "{warnings:?}");
    eventually("the calls to end", || {
        let before = server.calls();
        std::thread::sleep(std::time::Duration::from_secs(1));
        server.calls() == before
    });
}

#[test]
fn a_dead_webhook_takes_nothing_away_and_delays_only_its_kinds() {
    let (gadgets, server) = running();
    let fleet = &gadgets.fleet;
    let operations = [
        "InterpretReplica",
        "InterpretComponent",
        "ReviseReplica",
        "Retain",
        "InterpretHealth",
        "InterpretStatus",
        "AggregateStatus",
        "InterpretDependency",
    ];
    server.suffer(&operations.map(|it| (it, Trouble::Hangs)));
    configure(&gadgets, &server, 1);
    gadgets.await_condition("Interpreted", "gadgets.example.com failed: no answer in 1s");
    gadgets.divide_over(&["member1"]);
    gadgets.apply(json!({"size": 2, "address": "hub"}));

    fleet.hub.apply(policy_with(
        "other",
        json!({"placement": {"clusterAffinity": {"clusterNames": ["member1", "member2"]}}}),
    ));
    fleet.hub.apply(deployment("other", 1));
    eventually_eq("another kind's holders", [1, 2], || fleet.holders("deployment/other"));
    eventually_eq("health", json!(["Unknown", "Unknown"]), || gadgets.health());
    stays("the copies", (vec![3, 3, 0], vec![1, 2]), 2, || {
        (gadgets.sizes(), fleet.holders("configmap/settings"))
    });

    server.suffer(&[]);
    eventually_eq("member1's size", 2, || gadgets.sizes()[0]);
    gadgets.report(1, json!({"up": 2}));
    eventually_eq("sizes", [2, 0, 0], || gadgets.sizes());
    eventually_eq("Interpreted", Value::Null, || condition(&gadgets.binding(), "Interpreted"));
}

#[test]
fn operations_fail_apart() {
    let (gadgets, server) = running();
    server.suffer(&[("Retain", Trouble::Refuses), ("InterpretDependency", Trouble::Floods)]);
    gadgets.apply(json!({"size": 8, "address": "hub"}));
    gadgets.await_condition("FullyApplied", "gadgets.example.com failed: not today");
    gadgets.await_condition("Interpreted", "its response is longer than");
    for member in [1, 2] {
        gadgets.report(member, json!({"up": 1}));
    }
    eventually_eq("the sum", json!({"up": 2}), || gadgets.template()["status"].clone());
    assert_eq!(gadgets.sizes(), [3, 3, 0]);
    assert_eq!(gadgets.fleet.holders("configmap/settings"), [1, 2]);
}

/// In Push members only: an agent would look for the Service in its own cluster's DNS.
#[test]
fn the_manuals_example_is_called_through_its_service() {
    let gadgets = Gadgets::new(json!({"status": {}}));
    let (fleet, namespace) = (&gadgets.fleet, &gadgets.fleet.namespace);
    let server = Server::start(&format!("gadget-rules.{namespace}.svc"));
    fleet.hub.apply(
        "{apiVersion: v1, kind: Service, metadata: {name: gadget-rules}, spec: {type: ExternalName, externalName: localhost}}",
    );
    let mut configuration: Value =
        serde_saphyr::from_str(&example("reference/interpreter-webhooks.md", 0)).unwrap();
    let hook = &mut configuration["webhooks"][0];
    hook["rules"][0]["apiGroups"] = json!([gadgets.group]);
    hook["clientConfig"]["caBundle"] = json!(server.ca_bundle);
    hook["clientConfig"]["service"]["namespace"] = json!(namespace);
    hook["clientConfig"]["service"]["port"] = json!(server.port);
    fleet.hub.apply(&configuration);
    gadgets.divide_over(&["member1", "member3"]);
    gadgets.apply(json!({"size": 4}));
    eventually_eq("sizes", [2, 0, 2], || gadgets.sizes());

    configuration["webhooks"][0]["timeoutSeconds"] = json!(31);
    let refusal = fleet.hub.try_apply(&configuration).unwrap_err();
    assert!(refusal.message.contains("between 1 and 30 seconds"), "{refusal:?}");
}

#[test]
fn an_agent_that_joined_before_there_were_webhooks_is_given_the_right_to_read_them() {
    let fleet = crate::harness::Fleet::pulling(1, &[1]);
    let role = "clusterrole/evenkeel-agent-member1";
    let granted = fleet.hub.get(role)["rules"].clone();
    let mut earlier = granted.as_array().unwrap().clone();
    earlier.retain(|rule| rule["resources"] != json!(["resourceinterpreterwebhookconfigurations"]));
    assert_ne!(json!(earlier), granted);
    fleet.kill("control-plane");
    fleet.hub.patch(role, json!({"rules": earlier}));
    fleet.start("control-plane");
    eventually_eq("its rules", granted, || fleet.hub.get(role)["rules"].clone());
}
