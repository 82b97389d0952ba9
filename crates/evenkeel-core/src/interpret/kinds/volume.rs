//! PersistentVolume.

use evenkeel_api::AggregatedStatus;
use serde_json::Value;

use super::summary::{Summary, first_phase};
use super::{KindRules, Summing};
use crate::object::manifest::{self, at};

const CLAIM: [&str; 2] = ["spec", "claimRef"];

pub(super) struct Volume;

impl KindRules for Volume {
    fn retain(&self, desired: &mut Value, existing: &Value) {
        if at(existing, &CLAIM).is_object() {
            manifest::copy(existing, desired, &CLAIM);
        }
    }

    fn aggregate(
        &self,
        template: &Value,
        members: &[AggregatedStatus],
        _: Summing,
    ) -> Option<Value> {
        let mut summary = Summary::of(template);
        let phases = ["Failed", "Pending", "Available", "Bound", "Released"];
        summary.set("phase", first_phase(members, &phases));
        Some(summary.finish())
    }
}
