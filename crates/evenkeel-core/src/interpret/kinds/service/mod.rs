//! Service.

mod chosen;

use evenkeel_api::{AggregatedStatus, Health, ObjectMeta};
use serde_json::{Value, json};

use super::{KindRules, Summing, fill_in, items, load_balancer};
use crate::interpret::template::Template;
use crate::object::manifest::{self, at};

const ADDRESSES: [[&str; 2]; 2] = [["spec", "clusterIP"], ["spec", "clusterIPs"]];
const HEALTH_CHECK_PORT: [&str; 2] = ["spec", "healthCheckNodePort"];
/// Argo Rollouts narrows a Service to one revision's pods with it.
const REVISION: [&str; 3] = ["spec", "selector", "rollouts-pod-template-hash"];

pub(super) struct Service;

impl KindRules for Service {
    fn prune(&self, manifest: &mut Value) {
        if at(manifest, &["spec", "clusterIP"]) != "None" {
            ADDRESSES.iter().for_each(|path| manifest::remove(manifest, path));
        }
    }

    fn withhold(&self, manifest: &mut Value, template: &Template, work: &mut ObjectMeta) {
        chosen::withhold(manifest, template, work);
    }

    /// Keeps only the member's values that the Service's new type has a use for. A server refuses
    /// the rest.
    fn retain(&self, desired: &mut Value, existing: &Value) {
        if at(desired, &["spec", "selector"]).as_object().is_some_and(|it| !it.is_empty()) {
            fill_in(existing, desired, &REVISION);
        }
        if !is(desired, "ExternalName") {
            ADDRESSES.iter().for_each(|path| fill_in(existing, desired, path));
            fill_in(existing, desired, &["spec", "ipFamilies"]);
            fill_in(existing, desired, &["spec", "ipFamilyPolicy"]);
        }
        if is(desired, "LoadBalancer") {
            fill_in(existing, desired, &["spec", "loadBalancerClass"]);
            let is_local = at(desired, &["spec", "externalTrafficPolicy"]) == "Local";
            if is_local && at(existing, &HEALTH_CHECK_PORT).is_number() {
                manifest::copy(existing, desired, &HEALTH_CHECK_PORT);
            }
        }
        if is(desired, "LoadBalancer") || is(desired, "NodePort") {
            keep_node_ports(desired, existing);
        }
    }

    fn reflect(&self, object: &Value) -> Option<Value> {
        let addresses =
            object.pointer("/status/loadBalancer").filter(|_| is(object, "LoadBalancer"))?;
        Some(json!({"loadBalancer": addresses}))
    }

    fn health(&self, object: &Value) -> Health {
        if is(object, "LoadBalancer") { load_balancer::health(object) } else { Health::Healthy }
    }

    fn aggregate(
        &self,
        template: &Value,
        members: &[AggregatedStatus],
        Summing { tally, .. }: Summing,
    ) -> Option<Value> {
        is(template, "LoadBalancer").then(|| load_balancer::aggregate(template, members, tally))
    }
}

/// A port is the same one if its name is, or if only its name has changed.
fn keep_node_ports(desired: &mut Value, existing: &Value) {
    let ours = at(desired, &["spec", "ports"]).clone();
    let theirs = || items(at(existing, &["spec", "ports"]));
    let is_renamed = |port: &&Value| items(&ours).all(|it| it["name"] != port["name"]);
    let ports = desired.pointer_mut("/spec/ports").and_then(Value::as_array_mut);
    for port in ports.into_iter().flatten() {
        let agrees = |other: &Value, field| other.get(field) == port.get(field);
        let by_number = |it: &&Value| agrees(it, "port") && agrees(it, "protocol");
        let same = theirs().find(|it| agrees(it, "name"));
        if let Some(same) = same.or_else(|| theirs().filter(is_renamed).find(by_number)) {
            fill_in(same, port, &["nodePort"]);
        }
    }
}

fn is(service: &Value, of_type: &str) -> bool {
    at(service, &["spec", "type"]) == of_type
}
