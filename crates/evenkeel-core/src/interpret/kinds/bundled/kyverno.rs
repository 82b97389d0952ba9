//! Kyverno.

use super::stage::Stage;
use super::whole::{Life, Whole};
use crate::interpret::kinds::condition;

pub(super) const POLICY: Whole = Whole {
    // Older releases have only the field. Newer ones leave it out, or false.
    stage: |status| match condition(status, "Ready") {
        serde_json::Value::Null => Stage::running_if(status["ready"] == true),
        _ => Stage::of_readiness(status),
    },
    counters: &["rulecount/*"],
    ..Whole::of("Kyverno", Life::Setting)
};
