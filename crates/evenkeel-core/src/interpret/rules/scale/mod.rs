//! Rules for a custom kind that has none but its CRD's `scale` subresource.
//!
//! The hub reads the paths from its CRD, and notes them on each manifest. So whoever has a Work or
//! a copy has its rules too, and neither an agent nor a command needs to read a CRD.

mod evidence;
mod summing;

use std::sync::Arc;

use evenkeel_api::keys::annotation;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::evidence::Evidence;
pub use self::evidence::note_pods;
pub(crate) use self::evidence::{counts, last_resize};
use super::{Operation, Rules};
use crate::interpret::claims::has_claims;
use crate::object::manifest::{self, Section};

/// As a CRD spells it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Scale {
    spec_replicas_path: Path,
    /// Left out of a manifest's note if a script or a webhook judges health.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    status_replicas_path: Option<Path>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    label_selector_path: Option<Path>,
}

/// Such as `.spec.replicas`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Path(String);

impl Scale {
    pub(super) fn noted_on(object: &Value) -> Option<Self> {
        serde_json::from_str(Section::Annotations.get(object, annotation::SCALE)?).ok()
    }

    /// `None` if the object leaves its size to its controller.
    pub(super) fn size(&self, object: &Value) -> Option<i32> {
        count(self.spec_replicas_path.read(object))
    }

    pub(super) fn resize(&self, manifest: &mut Value, replicas: i32) {
        manifest::set(manifest, &self.spec_replicas_path.fields(), replicas.into());
    }
}

impl Rules {
    /// An object that sets no size cannot be divided, and goes whole.
    pub(super) fn scaled(self, object: &Value, scale: Option<Scale>) -> Self {
        let scale = scale.filter(|it| self.built_in.is_plain() && it.size(object).is_some());
        Self { scale: scale.map(Arc::new), ..self }
    }

    /// The parts of a database would be unrelated databases, and one whose share fell to 0 would be
    /// deleted with its claims.
    pub(super) fn unless_it_holds_data(self, template: &Value) -> Self {
        let divisible = Section::Annotations.get(template, annotation::DIVISIBLE);
        let is_whole_for_data = self.scale.is_some()
            && !divisible.is_some_and(|it| it.eq_ignore_ascii_case("true"))
            && has_claims(template);
        Self { is_whole_for_data, ..self }
    }

    pub(crate) fn is_whole_for_data(&self) -> bool {
        self.is_whole_for_data && self.replacement(Operation::InterpretReplica).is_none()
    }

    /// The pods of each copy of an object that is kept whole for its data.
    pub(crate) fn undivided_size(&self, object: &Value) -> Option<i32> {
        self.scale.as_ref().filter(|_| self.is_whole_for_data())?.size(object)
    }

    /// The path of the count that an autoscaler sets.
    pub(crate) fn size_path(&self) -> Vec<&str> {
        self.scale().map_or_else(|| vec!["spec", "replicas"], |it| it.spec_replicas_path.fields())
    }

    /// A script or a webhook that counts the replicas may mean other ones than the CRD does.
    pub(super) fn scale(&self) -> Option<&Scale> {
        let is_replaced = self.replacement(Operation::InterpretReplica).is_some();
        self.scale.as_deref().filter(|_| !is_replaced && !self.is_whole_for_data)
    }

    pub(crate) fn is_scaled(&self) -> bool {
        self.scale().is_some()
    }

    /// Such as `spec.instances`.
    pub(crate) fn scaled_field(&self) -> Option<&str> {
        Some(self.scale()?.spec_replicas_path.0.trim_start_matches('.'))
    }

    /// The spec of its pods, if it has a pod template at the usual place.
    pub(super) fn scaled_pod<'a>(&self, object: &'a Value) -> Option<&'a Value> {
        self.built_in.pod(object).filter(|_| self.is_scaled())?.get("spec")
    }

    /// The same, also if the object is kept whole.
    pub(super) fn pod_with_needs<'a>(&self, object: &'a Value) -> Option<&'a Value> {
        let has_pods = self.is_scaled() || self.is_whole_for_data();
        self.built_in.pod(object).filter(|_| has_pods)?.get("spec")
    }

    /// Present if a copy's health and its counts are read by the subresource's paths.
    pub(super) fn evidence(&self) -> Option<Evidence<'_>> {
        let scale =
            self.scale().filter(|_| self.replacement(Operation::InterpretHealth).is_none())?;
        Some(Evidence { scale, pods: scale.status_replicas_path.as_ref()? })
    }

    pub(crate) fn judges_by_scale(&self) -> bool {
        self.evidence().is_some()
    }

    pub(super) fn sums_by_scale(&self) -> bool {
        self.judges_by_scale() && self.replacement(Operation::InterpretStatus).is_none()
    }

    /// The selector of a copy whose status counts no ready replicas, so that its pods must tell.
    pub fn pods_to_count<'a>(&self, copy: &'a Value) -> Option<&'a str> {
        self.evidence()?.pods_to_count(copy)
    }

    pub(crate) fn note_scale(&self, manifest: &mut Value) {
        let for_size_alone = |it: &Scale| Scale {
            status_replicas_path: None,
            label_selector_path: None,
            ..it.clone()
        };
        let noted = self.scale().map(|it| {
            if self.judges_by_scale() { json!(it) } else { json!(for_size_alone(it)) }.to_string()
        });
        match noted {
            Some(note) => Section::Annotations.set(manifest, annotation::SCALE, &note),
            None => Section::Annotations.remove(manifest, annotation::SCALE),
        }
    }
}

impl Path {
    fn fields(&self) -> Vec<&str> {
        self.0.trim_start_matches('.').split('.').take(manifest::MOST_LEVELS).collect()
    }

    fn read<'a>(&self, object: &'a Value) -> &'a Value {
        manifest::at(object, &self.fields())
    }
}

fn count(value: &Value) -> Option<i32> {
    value.as_i64()?.try_into().ok().filter(|it| *it >= 0)
}
