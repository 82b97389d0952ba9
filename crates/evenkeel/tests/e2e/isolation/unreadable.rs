//! Stored objects that cannot be decoded, as after an upgrade that was rolled back.

use evenkeel_api::{Kind, crd};
use evenkeel_lab::CONTROL_PLANE;
use serde_json::{Value, json};

use super::config_map;
use crate::harness::{Fleet, WEB, condition, deployment, eventually, eventually_eq, stays};
use crate::staging::{
    await_sizes, binding, named, override_policy, plaintext, policy_for, policy_with, text,
    weighted,
};

const CLAIMED: &str = "configmap/claimed";
const OVERRIDDEN: &str = "configmap/overridden";
/// Each object, and a field of its spec that is given the wrong type.
const SPOILED: [(Kind, &str, &str); 3] = [
    (Kind::PropagationPolicy, "propagationpolicy/claimed", "placement"),
    (Kind::OverridePolicy, "overridepolicy/overridden", "overrideRules"),
    (Kind::Cluster, "cluster/member2", "region"),
];

pub(super) fn copies_stay_as_they_are_after_a_restart(fleet: &Fleet) {
    place(fleet);
    let copies = || {
        let essence = |copy: Value| json!([copy["metadata"]["uid"], copy["data"], copy["spec"]]);
        let in_member =
            |number| [CLAIMED, OVERRIDDEN, WEB].map(|it| essence(fleet.member(number).get(it)));
        [1, 2].map(in_member)
    };
    let before = copies();

    // A process that has seen an object's last readable version could go by that.
    fleet.kill(CONTROL_PLANE);
    let repairs = spoil(fleet);
    fleet.start(CONTROL_PLANE);
    let complaints = || {
        [(CLAIMED, "FullyApplied"), (OVERRIDDEN, "FullyApplied"), (WEB, "Scheduled")].map(
            |(it, kind)| {
                text(&condition(&binding(fleet, it), kind)["message"]).contains("cannot be decoded")
            },
        )
    };
    eventually_eq("the bindings that say what cannot be decoded", [true; 3], complaints);
    stays("the copies", before.clone(), 1, copies);

    repairs.into_iter().for_each(|(object, repair)| _ = fleet.hub.patch(object, repair));
    eventually_eq("the bindings that say what cannot be decoded", [false; 3], complaints);
    assert_eq!(copies(), before);
}

/// Each copy would change if one of the spoiled objects were absent.
fn place(fleet: &Fleet) {
    let map = |name: &str| json!({"apiVersion": "v1", "kind": "ConfigMap", "name": name});
    let only = |member| json!({"clusterAffinity": named(&[member])});
    let rules = json!([{"overriders": plaintext("replace", "/data/text", json!("overridden"))}]);
    let mut overrides = override_policy("overridden", rules);
    overrides["spec"]["resourceSelectors"] = json!([map("overridden")]);
    fleet.hub.apply(overrides);
    for name in ["claimed", "overridden"] {
        fleet.hub.apply(policy_for(name, map(name), only(1)));
        fleet.hub.apply(config_map(name, "plain"));
    }
    fleet.hub.apply(policy_with("web", json!({"placement": weighted(&[1, 1])})));
    fleet.hub.apply(deployment("web", 2));
    await_sizes(fleet, WEB, &[1, 1]);
    eventually_eq("the texts", ["plain", "overridden"], || {
        [CLAIMED, OVERRIDDEN].map(|it| fleet.member(1).get(it)["data"]["text"].take())
    });
    fleet.hub.apply(policy_for("rival", map("claimed"), only(2)));
}

/// Only while the control plane is down. Returns the patches that undo it.
fn spoil(fleet: &Fleet) -> [(&'static str, Value); 3] {
    for kind in ["mutating", "validating"] {
        let name = format!("{kind}webhookconfiguration/evenkeel");
        let count = fleet.hub.get(&name)["webhooks"].as_array().unwrap().len();
        let ignore = |at| json!({"op": "add", "path": format!("/webhooks/{at}/failurePolicy"), "value": "Ignore"});
        fleet.hub.patch(&name, (0..count).map(ignore).collect());
    }
    SPOILED.map(|(kind, object, field)| {
        let anything = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let definition = format!("customresourcedefinition/{}", crd::name(kind));
let versions = fleet.hub.get(&definition)["spec"]["versions"].as_array().unwrap().len();
let loosen = |at| json!({"op": "replace", "path": format!("/spec/versions/{at}/schema/openAPIV3Schema"), "value": anything});
fleet.hub.patch(&definition, (0..versions).map(loosen).collect());
let repair = json!({"spec": {field: fleet.hub.get(object)["spec"][field]}});
        eventually("the hub to store it", || fleet.hub.try_patch(object, json!({"spec": {field: 7}})));
        (object, repair)
    })
}
