//! A template that is nested more deeply than the JSON parser goes.

use serde_json::json;

use crate::harness::{Fleet, eventually, eventually_eq};
use crate::staging::{define_gadgets, events, gadget, named, policy_for};

const LEVELS: usize = 130;
const POLICY: &str = "propagationpolicy/gadgets";

pub(super) fn a_deep_template_is_told_so_and_lets_its_policy_go(fleet: &Fleet) {
    let group = define_gadgets(fleet, &[1]);
    let selector = json!({"apiVersion": format!("{group}/v1"), "kind": "Gadget"});
    fleet.hub.apply(policy_for("gadgets", selector, json!({"clusterAffinity": named(&[1])})));
    fleet.hub.create(gadget(&group, "deep"));
    let copy = || fleet.member(1).get("gadget/deep")["spec"].take();
    eventually_eq("the copy", json!({"size": 1}), copy);

    // The harness has the same parser, and could not read the reply.
    let deep = (0..LEVELS).fold(json!(1), |inner, _| json!({"in": inner}));
    let patch = json!({"spec": deep}).to_string();
    fleet.kubectl(&["patch", "gadget", "deep", "--type=merge", "--patch", &patch]).success();
    eventually("the event", || {
        events(fleet, "Gadget", "NestedTooDeeply").concat().contains("more than 120 levels")
    });
    let explained = fleet.evenkeel(&["explain", "gadget/deep", "-n", &fleet.namespace]).failure();
    assert!(explained.contains("more than 120 levels"), "{explained}");

    fleet.hub.delete(POLICY);
    eventually("the policy to go", || !fleet.hub.has(POLICY));
    assert_eq!(copy(), json!({"size": 1}));
}
