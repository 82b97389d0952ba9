//! `networking.k8s.io` Ingress.

use evenkeel_api::{AggregatedStatus, Health};
use serde_json::Value;

use super::{Dependency, KindRules, Summing, fill_in, items, load_balancer, references};
use crate::object::manifest::at;

pub(super) struct Ingress;

impl KindRules for Ingress {
    fn dependencies(&self, template: &Value) -> Vec<Dependency> {
        let secrets = items(at(template, &["spec", "tls"]))
            .map(|tls| (references::SECRET, &tls["secretName"]));
        references::beside(template, secrets)
    }

    /// A member gives an Ingress its default class only when it is created.
    fn retain(&self, desired: &mut Value, existing: &Value) {
        fill_in(existing, desired, &["spec", "ingressClassName"]);
    }

    fn health(&self, object: &Value) -> Health {
        load_balancer::health(object)
    }

    fn aggregate(
        &self,
        template: &Value,
        members: &[AggregatedStatus],
        Summing { tally, .. }: Summing,
    ) -> Option<Value> {
        Some(load_balancer::aggregate(template, members, tally))
    }
}
