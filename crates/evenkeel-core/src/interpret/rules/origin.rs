//! Which rules answer each operation for an object.
//!
//! Those that depend on the hub are noted on the binding. So `explain` tells what the control plane
//! has really used, also to someone who may read neither customizations nor CRDs.

use std::collections::BTreeMap;
use std::fmt;

use evenkeel_api::ObjectMeta;
use evenkeel_api::keys::annotation;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Operation, Rules};
use crate::interpret::kinds::{self, Source};
use crate::object::meta;

/// In the order of their precedence.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Origin {
    Customization(String),
    /// `CONFIGURATION/WEBHOOK`.
    Webhook(String),
    /// With the project that the kind is from.
    Bundled(String),
    Scale,
    BuiltIn,
    None,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Customization(name) => write!(f, "customization {name}"),
            Self::Webhook(name) => write!(f, "webhook {name}"),
            Self::Bundled(project) => write!(f, "bundled for {project}"),
            Self::Scale => f.write_str("scale subresource"),
            Self::BuiltIn => f.write_str("built in"),
            Self::None => f.write_str("none"),
        }
    }
}

impl Rules {
    pub fn note_origins(&self, object: &Value, binding: &mut ObjectMeta) {
        let named = |it: Operation| Some((it.name(), self.origin_on_hub(it, object)?));
        let origins: BTreeMap<_, _> = Operation::ALL.into_iter().filter_map(named).collect();
        if origins.is_empty() {
            meta::set_annotation(binding, annotation::RULES, None);
        } else {
            meta::set_json_annotation(binding, annotation::RULES, &origins);
        }
    }

    /// `None` where the kind's own rules answer.
    fn origin_on_hub(&self, operation: Operation, object: &Value) -> Option<Origin> {
        let replacements: Vec<_> = self.replacements(operation).collect();
        if operation == Operation::InterpretDependency && replacements.len() > 1 {
            let names: Vec<_> = replacements.iter().map(|it| it.name()).collect();
            return Some(Origin::Customization(names.join(", ")));
        }
        let is_by_scale = || match operation {
            Operation::InterpretReplica | Operation::ReviseReplica => self.scale().is_some(),
            Operation::InterpretDependency => self.pod_with_needs(object).is_some(),
            Operation::InterpretHealth => self.evidence().is_some(),
            Operation::InterpretStatus | Operation::AggregateStatus => self.sums_by_scale(),
            Operation::Retain | Operation::InterpretComponent => false,
        };
        replacements.last().map(|it| it.origin()).or_else(|| is_by_scale().then_some(Origin::Scale))
    }
}

/// Every operation's, as [`Rules::note_origins`] has left them on the object's binding.
pub fn origins(object: &Value, binding: &ObjectMeta) -> Vec<(Operation, Origin)> {
    let noted = meta::annotation(binding, annotation::RULES);
    let mut noted: BTreeMap<String, Origin> =
        noted.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    let origin = |it: Operation| (it, noted.remove(it.name()).unwrap_or_else(|| own(it, object)));
    Operation::ALL.map(origin).into()
}

fn own(operation: Operation, object: &Value) -> Origin {
    let rules = kinds::of(object);
    let has_rule = match operation {
        Operation::InterpretReplica => rules.has_replicas() || rules.replicas(object).is_some(),
        Operation::ReviseReplica => rules.has_replicas(),
        Operation::InterpretComponent => !rules.components(object).is_empty(),
        Operation::Retain | Operation::AggregateStatus | Operation::InterpretDependency => {
            !rules.is_plain()
        }
        Operation::InterpretStatus | Operation::InterpretHealth => true,
    };
    match rules.source() {
        _ if !has_rule => Origin::None,
        Source::Bundled { project } => Origin::Bundled(project.into()),
        Source::BuiltIn | Source::Generic => Origin::BuiltIn,
    }
}
