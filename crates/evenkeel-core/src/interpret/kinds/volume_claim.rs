//! PersistentVolumeClaim. Each member binds its copy to a volume of its own.

use evenkeel_api::{AggregatedStatus, Health};
use serde_json::Value;

use super::summary::{Summary, first_phase};
use super::{KindRules, Summing, fill_in, healthy_if};
use crate::object::manifest::{self, Section, at};

const VOLUME: [&str; 2] = ["spec", "volumeName"];

pub(super) struct VolumeClaim;

impl KindRules for VolumeClaim {
    fn prune(&self, manifest: &mut Value) {
        Section::Annotations.remove(manifest, "volume.kubernetes.io/selected-node");
    }

    fn retain(&self, desired: &mut Value, existing: &Value) {
        if at(existing, &VOLUME).is_string() {
            manifest::copy(existing, desired, &VOLUME);
        }
        fill_in(existing, desired, &["spec", "storageClassName"]);
    }

    fn health(&self, object: &Value) -> Health {
        healthy_if(at(object, &["status", "phase"]) == "Bound")
    }

    fn aggregate(
        &self,
        template: &Value,
        members: &[AggregatedStatus],
        _: Summing,
    ) -> Option<Value> {
        let mut summary = Summary::of(template);
        summary.set("phase", first_phase(members, &["Lost", "Pending", "Bound"]));
        Some(summary.finish())
    }
}
