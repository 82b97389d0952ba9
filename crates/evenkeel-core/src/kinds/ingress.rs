//! `networking.k8s.io` Ingress.

use serde_json::Value;

use super::{Dependency, KindRules, items, references};
use crate::manifest::at;

pub(super) struct Ingress;

impl KindRules for Ingress {
    fn dependencies(&self, template: &Value) -> Vec<Dependency> {
        let secrets = items(at(template, &["spec", "tls"]))
            .map(|tls| (references::SECRET, &tls["secretName"]));
        references::beside(template, secrets)
    }
}
