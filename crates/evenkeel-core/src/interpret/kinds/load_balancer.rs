//! The addresses in the status of a Service or an Ingress.

use std::collections::BTreeMap;

use evenkeel_api::{AggregatedStatus, Health};
use serde_json::{Value, json};

use super::summary::{Summary, report};
use super::{Tally, healthy_if, items, number};
use crate::object::manifest::{self, at};

pub(super) fn health(object: &Value) -> Health {
    let is_named = |it| !text(it, "ip").is_empty() || !text(it, "hostname").is_empty();
    healthy_if(addresses(&object["status"]).any(is_named))
}

/// Every member's addresses, each once with all its ports. Host names come first.
///
/// Argo CD calls the object ready as soon as it has an address, so for whole copies none is shown
/// until every member has one. Once some are shown, others may rely on them, and a member that
/// lacks its own takes none away.
pub(super) fn aggregate(template: &Value, members: &[AggregatedStatus], tally: Tally) -> Value {
    let has_none = |status| addresses(status).next().is_none();
    let waits = tally != Tally::Sum
        && has_none(&template["status"])
        && members.iter().map(report).any(has_none);
    let mut merged = BTreeMap::new();
    for address in members.iter().filter(|_| !waits).map(report).flat_map(addresses) {
        let [host, ip, mode] = ["hostname", "ip", "ipMode"].map(|field| text(address, field));
        // An older member leaves `ipMode` out. The hub's server would fill it in, and the stored
        // status would then never equal ours.
        let lacks_mode = template["kind"] == "Service" && !ip.is_empty() && mode.is_empty();
        let mode = if lacks_mode { "VIP" } else { mode };
        let (_, ports) =
            merged.entry((host.is_empty(), host, ip, mode)).or_insert((address, BTreeMap::new()));
        let keyed =
            |port| ((number(port, "port"), text(port, "protocol"), text(port, "error")), port);
        ports.extend(items(&address["ports"]).map(keyed));
    }
    let mut all = Vec::new();
    for ((.., mode), (address, ports)) in merged {
        let mut address = address.clone();
        if !mode.is_empty() {
            manifest::set(&mut address, &["ipMode"], mode.into());
        }
        if !ports.is_empty() {
            manifest::set(&mut address, &["ports"], ports.into_values().cloned().collect());
        }
        all.push(address);
    }
    let mut summary = Summary::of(template);
    summary.set("loadBalancer", if all.is_empty() { json!({}) } else { json!({"ingress": all}) });
    summary.finish()
}

fn addresses(status: &Value) -> impl Iterator<Item = &Value> {
    items(at(status, &["loadBalancer", "ingress"]))
}

fn text<'a>(object: &'a Value, field: &str) -> &'a str {
    object[field].as_str().unwrap_or_default()
}
