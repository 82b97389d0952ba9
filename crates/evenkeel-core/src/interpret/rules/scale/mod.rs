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
    /// The object is judged by these paths, and is neither counted nor resized by them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    only_judges: bool,
}

/// Why an object goes whole although its kind has the subresource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Undivided<'a> {
    /// The parts of a database would be unrelated databases, and one whose share fell to 0 would
    /// be deleted with its claims.
    HoldsData,
    /// It leaves this field to its controller.
    SetsNo(&'a str),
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
    pub(super) fn scaled(self, object: &Value, scale: Option<Scale>) -> Self {
        let scale = scale.filter(|_| self.built_in.is_plain()).map(|it| {
            Arc::new(Scale { only_judges: it.only_judges || it.size(object).is_none(), ..it })
        });
        Self { scale, ..self }
    }

    pub(super) fn unless_it_holds_data(mut self, template: &Value) -> Self {
        let divisible = Section::Annotations.get(template, annotation::DIVISIBLE);
        if let Some(scale) = &mut self.scale
            && !divisible.is_some_and(|it| it.eq_ignore_ascii_case("true"))
            && has_claims(template)
        {
            Arc::make_mut(scale).only_judges = true;
            self.holds_data = true;
        }
        self
    }

    pub(crate) fn undivided(&self) -> Option<Undivided<'_>> {
        let scale = self.own_scale().filter(|it| it.only_judges)?;
        let unset = Undivided::SetsNo(scale.spec_replicas_path.field());
        Some(if self.holds_data { Undivided::HoldsData } else { unset })
    }

    pub(crate) fn is_whole_for_data(&self) -> bool {
        self.undivided() == Some(Undivided::HoldsData)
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
    fn own_scale(&self) -> Option<&Scale> {
        self.scale.as_deref().filter(|_| self.replacement(Operation::InterpretReplica).is_none())
    }

    /// Present if the object is counted and resized by it.
    pub(super) fn scale(&self) -> Option<&Scale> {
        self.own_scale().filter(|it| !it.only_judges)
    }

    pub(crate) fn is_scaled(&self) -> bool {
        self.scale().is_some()
    }

    /// Such as `spec.instances`.
    pub(crate) fn scaled_field(&self) -> Option<&str> {
        Some(self.scale()?.spec_replicas_path.field())
    }

    /// The spec of its pods, if it has a pod template at the usual place.
    pub(super) fn scaled_pod<'a>(&self, object: &'a Value) -> Option<&'a Value> {
        self.built_in.pod(object).filter(|_| self.is_scaled())?.get("spec")
    }

    /// The same, also if the object is kept whole.
    pub(super) fn pod_with_needs<'a>(&self, object: &'a Value) -> Option<&'a Value> {
        self.own_scale().and(self.built_in.pod(object))?.get("spec")
    }

    /// Present if a copy's health is read by the subresource's paths, whatever counts its replicas.
    pub(super) fn evidence(&self) -> Option<Evidence<'_>> {
        let scale = self.scale.as_deref();
        let scale = scale.filter(|_| self.replacement(Operation::InterpretHealth).is_none())?;
        Some(Evidence { scale, pods: scale.status_replicas_path.as_ref()? })
    }

    /// The same, if its reports have the counts that those paths give.
    pub(super) fn counted_evidence(&self) -> Option<Evidence<'_>> {
        self.own_scale().and(self.evidence())
    }

    pub(crate) fn judges_by_scale(&self) -> bool {
        self.evidence().is_some()
    }

    /// Whether a copy's reports tell the size that the hub divides.
    pub(crate) fn reports_scaled_size(&self) -> bool {
        self.is_scaled() && self.judges_by_scale()
    }

    pub(super) fn sums_by_scale(&self) -> bool {
        self.counted_evidence().is_some() && self.replacement(Operation::InterpretStatus).is_none()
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
        let noted = match self.evidence() {
            Some(it) => Some(Scale { only_judges: !self.is_scaled(), ..it.scale.clone() }),
            None => self.scale().map(for_size_alone),
        };
        match noted.map(|it| json!(it).to_string()) {
            Some(note) => Section::Annotations.set(manifest, annotation::SCALE, &note),
            None => Section::Annotations.remove(manifest, annotation::SCALE),
        }
    }
}

impl Path {
    fn field(&self) -> &str {
        self.0.trim_start_matches('.')
    }

    fn fields(&self) -> Vec<&str> {
        self.field().split('.').take(manifest::MOST_LEVELS).collect()
    }

    fn read<'a>(&self, object: &'a Value) -> &'a Value {
        manifest::at(object, &self.fields())
    }
}

fn count(value: &Value) -> Option<i32> {
    value.as_i64()?.try_into().ok().filter(|it| *it >= 0)
}
