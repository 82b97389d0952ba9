//! A kind with no rules of its own, judged by the conditions that most controllers write.

use evenkeel_api::Health;
use serde_json::Value;

use super::{KindRules, condition};
use crate::rules::is_behind;

pub(super) struct Plain;

impl KindRules for Plain {
    fn is_plain(&self) -> bool {
        true
    }

    fn health(&self, object: &Value) -> Health {
        match readiness(&object["status"]) {
            None => Health::Healthy,
            Some(true) if is_behind(object) => Health::Unknown,
            Some(true) => Health::Healthy,
            Some(false) => Health::Unhealthy,
        }
    }
}

/// What the `Ready` condition says, or else the `Available` one.
pub(crate) fn readiness(status: &Value) -> Option<bool> {
    let verdict = |kind| condition(status, kind)["status"].as_str();
    verdict("Ready").or_else(|| verdict("Available")).map(|verdict| verdict == "True")
}

/// Whether a new copy's controller has yet to say what the old copy's has.
pub(crate) fn lacks_status(new: Option<&Value>, old: &Value) -> bool {
    let is_written = |status: &Value| status.as_object().is_some_and(|fields| !fields.is_empty());
    is_written(old) && !new.is_some_and(is_written)
        || readiness(old).is_some() && new.and_then(readiness).is_none()
}
