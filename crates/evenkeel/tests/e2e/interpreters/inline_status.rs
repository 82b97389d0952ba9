//! A kind that has no `status` subresource.

use serde_json::json;

use super::{Gadgets, definition};
use crate::harness::{eventually_eq, stays};

/// Each write raises the generation that it names, and the schema drops `unknown`.
const AGGREGATION: &str = "
function AggregateStatus(gadget, items)
  gadget.status = {ready = 0, observedGeneration = gadget.metadata.generation, unknown = true}
  for _, item in ipairs(items or {}) do
    gadget.status.ready = gadget.status.ready + (item.status and item.status.ready or 0)
  end
  return gadget
end";

#[test]
fn its_status_reaches_the_hub_once_and_is_no_edit() {
    let number = json!({"type": "integer"});
    let schema = json!({"type": "object", "properties": {
        "spec": {"type": "object", "properties": {"size": number}},
        "status": {"type": "object", "properties": {"ready": number, "observedGeneration": number}},
    }});
    let gadgets = Gadgets::defined_by(&definition(schema, json!({})).to_string());
    let fleet = &gadgets.fleet;
    fleet.hub.apply(json!({
        "apiVersion": "config.karmada.io/v1alpha1", "kind": "ResourceInterpreterCustomization",
        "metadata": {"name": fleet.namespace},
        "spec": {
            "target": {"apiVersion": gadgets.api_version(), "kind": "Gadget"},
            "customizations": {"statusAggregation": {"luaScript": AGGREGATION}},
        },
    }));
    gadgets.divide_over(&["member1", "member2"]);
    gadgets.apply(json!({"size": 2}));
    eventually_eq("sizes", [2, 2, 0], || gadgets.sizes());
    eventually_eq("the sum", 0, || gadgets.template()["status"]["ready"].clone());

    let report =
        |member| fleet.member(member).patch(&gadgets.path, json!({"status": {"ready": 2}}));
    let mut settled = [1, 2].map(report).to_vec();
    eventually_eq("the sum", 4, || gadgets.template()["status"]["ready"].clone());
    let template = gadgets.template();
    assert_eq!(template["status"]["observedGeneration"], template["metadata"]["generation"]);
    settled.push(template);
    stays("the copies and the template", settled, 2, || {
        vec![
            fleet.member(1).get(&gadgets.path),
            fleet.member(2).get(&gadgets.path),
            gadgets.template(),
        ]
    });

    gadgets.apply(json!({"size": 3}));
    eventually_eq("sizes", [3, 3, 0], || gadgets.sizes());
    assert_eq!(fleet.member(1).get(&gadgets.path)["status"], json!({"ready": 2}));
}
