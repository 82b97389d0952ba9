//! What to write to a member's copy. What the template sets is repaired, what it has stopped
//! setting goes, and all else is the member's.
//!
//! Server-side apply would refuse what real workloads hold, such as a variable that is named twice
//! or a field that an older member lacks. It would also send an image's tag with every resize, and
//! so undo a webhook's digest. So the merge is made here, and written under the copy's version.

mod adjustments;
mod fields;
mod inheritance;
mod merge;
mod parts;

use evenkeel_api::keys::annotation;
use jiff::Timestamp;
use serde_json::Value;

pub use self::adjustments::Adjustments;
use self::adjustments::Difference;
pub use self::fields::Fields;
pub(crate) use self::fields::body;
use self::merge::{Force, merge};
use crate::interpret::kinds;
use crate::interpret::rules::Rules;
use crate::object::manifest::{self, Identity, Section, at};
use crate::work::drift;
use crate::work::member::{self, UpdateError};

const SIZE: [&str; 2] = ["spec", "replicas"];
const PODS: [&str; 2] = ["spec", "template"];
pub(crate) const RESTARTED_AT: [&str; 5] =
    ["spec", "template", "metadata", "annotations", "kubectl.kubernetes.io/restartedAt"];

/// The request that brings a copy in line with its manifest.
#[derive(Debug, PartialEq)]
pub enum CopyWrite {
    /// Through the `scale` subresource, where no webhook can touch the pods.
    Size(i32),
    Object {
        object: Value,
        /// Other versions to try in turn if the server finds `object` invalid. A field that
        /// admission changed may be immutable, and the member's changes may not mix with ours, as a
        /// probe's `exec` does not with `httpGet`.
        or_else: Vec<Value>,
    },
    /// To create once the copy, which is immutable, has been deleted.
    Successor(Value),
}

/// Why a copy may differ from its manifest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Divergence {
    /// The member has yet to accept this manifest.
    Edit,
    Drift,
}

/// A manifest beside the member's copy of it.
pub struct Update<'a> {
    manifest: &'a Value,
    existing: &'a Value,
    rules: &'a Rules,
    /// The manifest, with the values that the member may keep although the template sets them.
    desired: Value,
}

/// The object to create, which notes the fields that are the hub's.
pub fn creation(manifest: &Value) -> Value {
    let mut object = manifest.clone();
    Fields::of(manifest).note_on(&mut object);
    object
}

impl<'a> Update<'a> {
    pub fn new(
        manifest: &'a Value,
        existing: &'a Value,
        rules: &'a Rules,
    ) -> Result<Self, UpdateError> {
        let was_ours = Section::Annotations.get(existing, annotation::HANDED_OVER).is_some();
        if !member::is_managed(existing) && !was_ours && !member::overwrites(manifest) {
            return Err(UpdateError::NotOurs);
        }
        let mut desired = manifest.clone();
        keep_foreign_keys(&mut desired, existing);
        rules.retain(&mut desired, existing)?;
        if is_restarted_since(existing, &desired) {
            manifest::copy(existing, &mut desired, &RESTARTED_AT);
        }
        if keeps_its_size(manifest, existing, rules) {
            manifest::copy(existing, &mut desired, &rules.size_path());
        }
        Ok(Self { manifest, existing, rules, desired })
    }

    /// The size that would be sent, and the copy's.
    pub fn sizes(&self) -> Result<Option<(i32, i32)>, UpdateError> {
        let [sent, found] = [&self.desired, self.existing].map(|it| drift::size(it, self.rules));
        Ok(sent?.zip(found?))
    }

    pub fn spare_size(&mut self) -> Result<(), UpdateError> {
        self.desired = self.at_existing_size(self.desired.clone())?;
        Ok(())
    }

    /// How the copy differs from the manifest, given that the member itself made it so.
    pub fn adjustments(&self, ours: &Fields) -> Adjustments {
        self.differences(ours, |_| true)
    }

    /// `None` if the copy is right. `ours` is what the hub set before, and `adjusted` what the member
    /// made of that, if anyone saw.
    pub fn write(
        &self,
        ours: &Fields,
        adjusted: Option<&Adjustments>,
        cause: Divergence,
    ) -> Result<Option<CopyWrite>, UpdateError> {
        let Some(adjusted) = adjusted else {
            // Nobody saw what the member made of the last write, so its adjustments look like
            // drift. Only an image that was pinned to a digest can still be recognised, and is
            // kept.
            let generation = |it| Section::Annotations.get(it, annotation::TEMPLATE_GENERATION);
            let is_unedited = generation(self.manifest) == generation(self.existing);
            let pins = self.differences(ours, |it| it.is_pinned_image(is_unedited));
            return self.write(
                ours,
                Some(&pins),
                if is_unedited { Divergence::Drift } else { cause },
            );
        };
        let least = self.merged(ours, adjusted, Force::Gentle);
        let sent = Fields::of(self.manifest);
        // A copy that has no note yet gets one with the first write that it needs anyway.
        if Fields::noted_on(self.existing).is_none_or(|noted| noted == sent) {
            if least == *self.existing {
                return Ok(None);
            }
            if let Some(size) = self.size_alone(&least) {
                return Ok(Some(CopyWrite::Size(size)));
            }
        }
        let afresh = if cause == Divergence::Edit { self.afresh(ours, &least)? } else { None };
        let firm = self.merged(ours, adjusted, Force::Firm);
        let mut tries: Vec<_> = afresh.into_iter().chain([least, firm]).collect();
        tries.dedup();
        tries.iter_mut().for_each(|object| sent.note_on(object));
        let mut object = tries.remove(0);
        if cause == Divergence::Edit && self.needs_successor(&object) {
            kinds::prune(&mut object);
            return Ok(Some(CopyWrite::Successor(object)));
        }
        Ok(Some(CopyWrite::Object { object, or_else: tries }))
    }

    /// Whether the hub has made a ConfigMap or Secret immutable, and has since replaced it or rolled it
    /// back. A copy that the member itself has frozen, or holds on to, is never deleted for an edit.
    fn needs_successor(&self, next: &Value) -> bool {
        let Identity { api_version, kind, .. } = Identity::of(self.existing);
        let is_frozen = |object: &Value| object["immutable"] == true;
        let is_held =
            |field| kinds::items(at(self.existing, &["metadata", field])).next().is_some();
        matches!((api_version, kind), ("v1", "ConfigMap" | "Secret"))
            && is_frozen(self.existing)
            && (is_frozen(self.manifest) || !is_frozen(next))
            && member::is_managed(self.existing)
            && !["finalizers", "ownerReferences"].into_iter().any(is_held)
            && ["data", "binaryData", "immutable"].iter().any(|it| next[it] != self.existing[it])
    }

    /// The object to write for an edit of more than the size and the metadata. It sends all the
    /// template's values again, so that the member's admission resolves an image's tag anew. If the
    /// smallest possible write, `least`, leaves the pod template alone, so does this, to restart no
    /// pod.
    fn afresh(&self, ours: &Fields, least: &Value) -> Result<Option<Value>, UpdateError> {
        let but_for_size = self.at_existing_size(least.clone())?;
        let has_same_body = fields::body(&but_for_size).eq(fields::body(self.existing));
        if has_same_body || Identity::of(least).kind == "Pod" {
            return Ok(None);
        }
        let mut object = self.merged(ours, &Adjustments::default(), Force::Gentle);
        if at(least, &PODS) == at(self.existing, &PODS) {
            manifest::copy(self.existing, &mut object, &PODS);
        }
        Ok(Some(object))
    }

    fn merged(&self, ours: &Fields, adjusted: &Adjustments, force: Force) -> Value {
        merge(&self.desired, self.existing, ours, force, &mut |it| adjusted.has(it))
    }

    fn differences(&self, ours: &Fields, counts: impl Fn(&Difference) -> bool) -> Adjustments {
        let mut found = Adjustments::default();
        merge(&self.desired, self.existing, ours, Force::Gentle, &mut |difference| {
            if counts(difference) {
                found.add(difference);
            }
            true
        });
        found
    }

    /// The new size, if the kind has `scale` and nothing else differs.
    fn size_alone(&self, merged: &Value) -> Option<i32> {
        let size = manifest::replicas(merged).filter(|_| self.rules.built_in().is_scalable())?;
        (resized(self.existing, size) == *merged).then_some(size)
    }

    fn at_existing_size(&self, mut object: Value) -> Result<Value, UpdateError> {
        let [size, existing] = [&object, self.existing].map(|it| drift::size(it, self.rules));
        let (size, existing) = (size?, existing?);
        if let Some(existing) = existing.filter(|_| size != existing) {
            self.rules.resize(&mut object, existing)?;
        }
        Ok(object)
    }
}

/// What [`CopyWrite::Size`] makes of an object.
pub fn resized(object: &Value, size: i32) -> Value {
    let mut resized = object.clone();
    manifest::set(&mut resized, &SIZE, size.into());
    resized
}

/// Keeps the labels and annotations that others have put on the copy. The hub's own are known from
/// two lists on the copy, which Karmada's agent reads too.
fn keep_foreign_keys(desired: &mut Value, existing: &Value) {
    Section::Annotations.remove(desired, annotation::MANAGED_FIELDS);
    for section in Section::BOTH {
        let ours = Section::Annotations.get(existing, section.managed_list()).unwrap_or_default();
        for (key, value) in section.entries(existing) {
            let was_sent = key != annotation::MANAGED_FIELDS && ours.split(',').any(|it| it == key);
            if section.get(desired, key).is_none() && !was_sent {
                section.set(desired, key, value);
            }
        }
    }
    Section::Annotations.remove(desired, annotation::HANDED_OVER);
}

/// Whether `kubectl rollout restart` was last run in the member, and not on the hub.
fn is_restarted_since(existing: &Value, desired: &Value) -> bool {
    let time = |object| at(object, &RESTARTED_AT).as_str()?.parse::<Timestamp>().ok();
    time(existing).zip(time(desired)).is_some_and(|(in_member, on_hub)| in_member > on_hub)
}

/// Whether an autoscaler sets the size, and the hub has no new order about it.
fn keeps_its_size(manifest: &Value, existing: &Value, rules: &Rules) -> bool {
    let order = |object| Section::Annotations.get(object, annotation::RESIZE);
    let is_ordered = order(manifest).is_some() && order(manifest) != order(existing);
    // Only KEDA raises a copy from zero, so any other that the hub has scaled to zero needs the
    // hub's size.
    let is_parked = *at(existing, &rules.size_path()) == 0
        && !kinds::retains_replicas(existing)
        && !drift::is_left_to_keda(manifest);
    kinds::retains_replicas(manifest) && !is_ordered && !is_parked
}

#[cfg(test)]
mod tests;
