//! Keeps from the members what the hub's server chose for a Service from its own network, such as
//! node ports. Those values are recognised by having no writer in `managedFields`.

use evenkeel_api::ObjectMeta;
use evenkeel_api::keys::annotation;
use serde_json::{Value, json};

use crate::interpret::kinds::items;
use crate::interpret::template::Template;
use crate::object::manifest::{self, at};
use crate::object::meta;

const BESIDES_NODE_PORTS: [&str; 3] = ["ipFamilies", "ipFamilyPolicy", "healthCheckNodePort"];
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub(super) fn withhold(manifest: &mut Value, template: &Template, work: &mut ObjectMeta) {
    let (Some(writes), Some(spec)) = (template.managed_fields(), manifest.get_mut("spec")) else {
        return;
    };
    let on_hub = |field| at(&template.object, &["spec", field]);
    let owns =
        |write: &Value, path: &[&str]| !at(at(write, &["fieldsV1", "f:spec"]), path).is_null();
    // Applying a value that is already there gives it no writer, but it shows in kubectl's
    // last-applied annotation.
    let applied = meta::annotation(&template.meta, LAST_APPLIED);
    let applied = applied.and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default();
    for field in BESIDES_NODE_PORTS {
        let is_written = items(&writes).any(|write| owns(write, &[&format!("f:{field}")]))
            || !at(&applied, &["spec", field]).is_null();
        if !is_written && at(spec, &[field]) == on_hub(field) {
            manifest::remove(spec, &[field]);
        }
    }

    let earlier = meta::annotation(work, annotation::DRAWN_PORTS);
    let earlier: Vec<Value> =
        earlier.and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default();
    let is_written = |port: &Value| {
        let key = format!("k:{}", json!({"port": port["port"], "protocol": port["protocol"]}));
        // `kubectl edit` sends back the node port that the server drew, and becomes its writer if
        // the port changes. So a number that was drawn earlier counts as the user's only if it was
        // applied.
        let means_it =
            |write: &&Value| write["operation"] == "Apply" || !earlier.contains(&port["nodePort"]);
        items(&writes).filter(means_it).any(|write| owns(write, &["f:ports", &key, "f:nodePort"]))
            || items(at(&applied, &["spec", "ports"])).any(|it| it["nodePort"] == port["nodePort"])
    };
    let drawn = items(on_hub("ports")).filter(|port| !is_written(port));
    let drawn: Vec<_> = drawn.filter_map(|port| port.get("nodePort")).collect();
    for port in spec.get_mut("ports").and_then(Value::as_array_mut).into_iter().flatten() {
        if port.get("nodePort").is_some_and(|number| drawn.contains(&number)) {
            manifest::remove(port, &["nodePort"]);
        }
    }
    let note = (!drawn.is_empty()).then(|| json!(drawn).to_string());
    meta::set_annotation(work, annotation::DRAWN_PORTS, note.as_deref());
}
