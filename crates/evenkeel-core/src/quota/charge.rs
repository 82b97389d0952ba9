//! The binding's `evenkeel.io/quota` annotation: what has been admitted of a workload, and what waits.
//!
//! It is stored in the same write as the placement and the size that it pays for.

use std::collections::BTreeSet;

use evenkeel_api::keys::annotation;
use evenkeel_api::{Binding, BindingSpec, Resources, condition};
use serde::{Deserialize, Serialize};

use super::price::{at_size, runs_pods};
use super::{Budget, Price, Shortfall};
use crate::binding::conditions::{QUOTA_EXCEEDED, SCHEDULED};
use crate::binding::shape;
use crate::interpret::template::Template;
use crate::object::digest::Digester;
use crate::object::meta;
use crate::render::Payload;

/// What other workloads of the namespace must know of one.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Usage {
    pub used: Resources,
    /// What it has been refused, on top of that.
    pub wanted: Resources,
    pub priority: i32,
    /// The quota has refused its placement, so it would not take room that came free.
    pub is_unaffordable: bool,
}

impl Usage {
    /// `None` for a binding that has not been charged.
    pub fn of(binding: &Binding) -> Option<Self> {
        let Charge { used, wanted, is_unaffordable, .. } = Charge::of(binding)?;
        let priority = shape::priority(&binding.spec);
        // One that is being deleted will never take what it waited for.
        let is_going = meta::is_terminating(&binding.metadata);
        let wanted = if is_going { Resources::default() } else { wanted };
        Some(Self { used, wanted, priority, is_unaffordable })
    }

    /// Whether another workload may get what it was refused beside the `earlier` usage. Room is kept
    /// for what is wanted only while that fits, so any change to it may free some.
    pub fn leaves_more_room_than(&self, earlier: &Self) -> bool {
        let waits_alike = self.wanted == earlier.wanted && self.priority == earlier.priority;
        let frees_kept_room = !(earlier.wanted.is_empty() || waits_alike);
        frees_kept_room || !Budget::increase(&self.used, &earlier.used).is_empty()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Charge {
    pub(crate) used: Resources,
    #[serde(skip_serializing_if = "Resources::is_empty")]
    pub(crate) wanted: Resources,
    pub(crate) admitted: Price,
    /// The template as it was last judged.
    seen: Version,
    /// The copies keep their specs. Without this, only the size can be held.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) holds_spec: bool,
    /// The refused size and the refused spec came in one edit, and neither goes without the other.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_one_edit: bool,
    /// What has been admitted cannot be placed as the scheduler would.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_unaffordable: bool,
}

/// Tells an edit of a template's size from one of the rest of its spec.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Version {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) replicas: Option<i32>,
    pub(crate) spec: String,
    /// A replica's price, if only a script or a webhook knows where the size is. `spec` then changes
    /// with the size too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) each: Option<Resources>,
}

impl Version {
    pub(crate) fn of(template: &Template, price: &Price) -> Self {
        let manifest = at_size(template, 1);
        let digest = Digester::default().value(&Payload::fields_of(&manifest)).finish();
        let rules = template.rules();
        let hides_size = !rules.is_scaled() && !rules.built_in().has_replicas();
        let each = price.replicas.filter(|_| hides_size).map(|_| price.each.clone());
        Self { replicas: price.replicas, spec: format!("{digest:016x}"), each }
    }

    fn only_shrinks(&self, earlier: &Self) -> bool {
        let has_like_pods =
            self.spec == earlier.spec || self.each.is_some() && self.each == earlier.each;
        has_like_pods && self.replicas < earlier.replicas
    }
}

impl Charge {
    pub(crate) fn new(admitted: Price, seen: Version) -> Self {
        Self { admitted, seen, ..Self::default() }
    }

    pub(crate) fn of(binding: &Binding) -> Option<Self> {
        serde_json::from_str(meta::annotation(&binding.metadata, annotation::QUOTA)?).ok()
    }

    /// What the `drafted` binding has been admitted so far, before `asked` is judged.
    pub(crate) fn resume(
        drafted: &Binding,
        stored: Option<&Binding>,
        asked: &Price,
        version: &Version,
    ) -> Self {
        // A kind that gains or loses its count is charged afresh.
        let is_alike = |it: &Self| it.admitted.replicas.is_some() == asked.replicas.is_some();
        if let Some(charge) = Self::of(drafted).filter(is_alike) {
            return Self { wanted: Resources::default(), is_unaffordable: false, ..charge };
        }
        // What is placed when a quota first applies is admitted, however much that is. An edit that
        // the stored binding has not taken in is not.
        let digest = |it: &Binding| {
            meta::annotation(&it.metadata, annotation::TEMPLATE_DIGEST).map(String::from)
        };
        let Some(Binding { spec: old, status, .. }) =
            stored.filter(|it| digest(it) != digest(drafted))
        else {
            return Self::new(asked.clone(), version.clone());
        };
        let mut admitted =
            if asks_the_same(old, &drafted.spec) { asked.clone() } else { Price::of_binding(old) };
        let shares = drafted.spec.clusters.iter().map(|it| it.replicas);
        let placed = if shape::is_divided(old) {
            shares.fold(0, i32::saturating_add)
        } else {
            shares.max().unwrap_or(0)
        };
        // Karmada's binding has a size that its quota has refused, and only the clusters lack it.
        let scheduled = condition::find(&status.conditions, SCHEDULED);
        let taken_in =
            if scheduled.is_some_and(|it| it.reason == QUOTA_EXCEEDED) { 0 } else { old.replicas };
        admitted.replicas = asked.replicas.map(|asked| taken_in.max(placed.min(asked)));
        let seen = Version { replicas: admitted.replicas, ..Version::default() };
        Self::new(admitted, seen)
    }

    pub(crate) fn store(&self, binding: &mut Binding) {
        meta::set_json_annotation(&mut binding.metadata, annotation::QUOTA, self);
    }

    pub(crate) fn clear(binding: &mut Binding) {
        meta::set_annotation(&mut binding.metadata, annotation::QUOTA, None);
    }

    /// Admits as much of the template as may go. `pay` is asked for each step from one price to
    /// another, and books it unless it fails.
    pub(crate) fn judge(
        &mut self,
        asked: Price,
        version: Version,
        mut pay: impl FnMut(&Price, &Price) -> Result<(), Shortfall>,
    ) -> Result<(), Shortfall> {
        let Err(shortfall) = pay(&self.admitted, &asked) else {
            *self = Self::new(asked, version);
            return Ok(());
        };
        if version.only_shrinks(&self.seen) {
            // Scaling down passes, whatever else waits.
            self.admitted.replicas = self.admitted.replicas.min(version.replicas);
        } else if version.spec != self.seen.spec {
            self.is_one_edit = version.replicas != self.seen.replicas;
        }
        self.seen = version;
        // An autoscaler that asks for too much must not keep a fix from being shipped.
        let at_admitted_size = Price { replicas: self.admitted.replicas, ..asked };
        self.holds_spec = self.is_one_edit || pay(&self.admitted, &at_admitted_size).is_err();
        if !self.holds_spec {
            self.admitted = at_admitted_size;
        }
        Err(shortfall)
    }

    /// Admits the largest size up to the refused one that can be paid for. Returns whether it has grown.
    pub(crate) fn take_what_fits(
        &mut self,
        mut pay: impl FnMut(&Price, &Price) -> Result<(), Shortfall>,
    ) -> bool {
        // Where a script hides the size, each of the autoscaler's writes looks like an edit of both.
        self.is_one_edit &= self.seen.each.as_ref() != Some(&self.admitted.each);
        let sizes = self.admitted.replicas.zip(self.seen.replicas).filter(|_| !self.is_one_edit);
        let Some((before, mut most)) = sizes else { return false };
        let mut fits = before;
        while fits < most {
            // One more is tried first, since a workload that waits mostly finds the quota full.
            let size = if fits == before { fits + 1 } else { most - (most - fits) / 2 };
            let larger = Price { replicas: Some(size), ..self.admitted.clone() };
            match pay(&self.admitted, &larger) {
                Ok(()) => fits = size,
                Err(_) => most = size - 1,
            }
        }
        self.admitted.replicas = Some(fits);
        fits > before
    }
}

/// The clusters that the workload has, and one of the new ones for each that it leaves.
pub(crate) fn one_for_one(before: &Binding, after: &Binding) -> BTreeSet<String> {
    let (before, after) = (&before.spec, &after.spec);
    let leavers = before.clusters.iter().filter(|it| !after.is_placed_on(&it.name)).count();
    let newcomers = after.clusters.iter().filter(|it| !before.is_placed_on(&it.name));
    let allowed = before.clusters.iter().chain(newcomers.take(leavers));
    allowed.map(|it| it.name.clone()).collect()
}

/// Whether two versions of a binding show no edit of their pods' requests. An adopted binding may
/// have been written with other rules, and then shows nothing.
fn asks_the_same(old: &BindingSpec, new: &BindingSpec) -> bool {
    let requests = |spec: &BindingSpec| {
        let of_replicas = spec.replica_requirements.iter().map(|it| &it.resource_request);
        let of_parts = spec.components.iter().flat_map(|it| &it.replica_requirements);
        let counts = Vec::from_iter(spec.components.iter().map(|it| it.replicas));
        let all = of_replicas.chain(of_parts.map(|it| &it.resource_request));
        (counts, Vec::from_iter(all.filter(|it| !it.is_empty()).cloned()))
    };
    !runs_pods(old)
        || old.components.is_empty() != new.components.is_empty()
        || requests(old) == requests(new)
}
