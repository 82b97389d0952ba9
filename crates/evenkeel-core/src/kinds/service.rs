//! Service.

use evenkeel_api::{AggregatedStatus, Health};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{KindRules, fill_in, items, load_balancer};
use crate::manifest::{self, at};

const ADDRESSES: [[&str; 2]; 2] = [["spec", "clusterIP"], ["spec", "clusterIPs"]];
const HEALTH_CHECK_PORT: [&str; 2] = ["spec", "healthCheckNodePort"];

pub(super) struct Service;

impl KindRules for Service {
    fn prune(&self, manifest: &mut Value) {
        if at(manifest, &["spec", "clusterIP"]) != "None" {
            ADDRESSES.iter().for_each(|path| manifest::remove(manifest, path));
        }
    }

    /// Only what the Service's new type has a use for: a server refuses the rest.
    fn retain(&self, desired: &mut Value, existing: &Value) {
        if !is(desired, "ExternalName") {
            ADDRESSES.iter().for_each(|path| fill_in(existing, desired, path));
            fill_in(existing, desired, &["spec", "ipFamilies"]);
        }
        if is(desired, "LoadBalancer") {
            fill_in(existing, desired, &["spec", "loadBalancerClass"]);
            let is_local = at(desired, &["spec", "externalTrafficPolicy"]) == "Local";
            if is_local && at(existing, &HEALTH_CHECK_PORT).is_number() {
                manifest::copy(existing, desired, &HEALTH_CHECK_PORT);
            }
        }
        if is(desired, "LoadBalancer") || is(desired, "NodePort") {
            let ports = desired.pointer_mut("/spec/ports").and_then(Value::as_array_mut);
            for port in ports.into_iter().flatten() {
                let mut theirs = items(at(existing, &["spec", "ports"]));
                if let Some(theirs) = theirs.find(|it| it.get("name") == port.get("name")) {
                    fill_in(theirs, port, &["nodePort"]);
                }
            }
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
        _: Timestamp,
    ) -> Option<Value> {
        is(template, "LoadBalancer").then(|| load_balancer::aggregate(template, members))
    }
}

fn is(service: &Value, of_type: &str) -> bool {
    at(service, &["spec", "type"]) == of_type
}
