//! Rendering: computing the Work that one cluster gets for one template.
//!
//! What belongs here turns a template into a manifest: its size, its overrides, and the labels and
//! annotations that tie the copy to the hub. The size is given, and is decided in `moves`.

pub mod content;
pub mod overrides;
mod payload;
mod pod_notes;
pub mod retention;
mod size;

use std::collections::BTreeMap;

use evenkeel_api::keys::{annotation, finalizer, label};
use evenkeel_api::{Binding, Cluster, ConflictResolution, OverridePolicy, Work, names};
use serde_json::Value;

pub use self::payload::Payload;
pub use self::pod_notes::pod_notes;
use crate::binding::record::MoveRecord;
use crate::binding::scope::ScopeKeys;
use crate::binding::suspension;
use crate::claim::marker::Scaler;
use crate::cluster::Link;
use crate::event::EventReason;
use crate::interpret::kinds::{self, cron_job, job, service_account};
use crate::interpret::rules::ScriptError;
use crate::interpret::template::Template;
use crate::moves::{self, Size};
use crate::object::manifest::{self, Section};
use crate::object::meta;
use crate::place::{bind, companions, eviction, runs};
use crate::work::member::OVERWRITE;
use crate::work::owner::work_name;
use crate::work::removal::{self, Nature, RemovalOrder};
use crate::work::{drift, pull};

const ABORT: &str = "abort";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Override(#[from] overrides::Error),
    #[error(transparent)]
    Script(#[from] ScriptError),
    #[error("it is nested more than {} levels deep", manifest::MOST_LEVELS)]
    TooDeep,
    #[error(transparent)]
    TooLarge(#[from] size::TooLarge),
    #[error("the override policy {0} may apply to it, and cannot be decoded")]
    UnreadableOverride(String),
}

impl Error {
    /// The reason of the event about it.
    pub fn reason(&self) -> EventReason {
        match self {
            Self::Override(_) => EventReason::ApplyOverridePolicyFailed,
            Self::Script(_) => EventReason::ScriptFailed,
            Self::TooDeep => EventReason::NestedTooDeeply,
            Self::TooLarge(_) => EventReason::TooLarge,
            Self::UnreadableOverride(_) => EventReason::Unreadable,
        }
    }
}

pub struct Renderer<'a> {
    template: &'a Template,
    pruned: Value,
    overrides: Vec<&'a OverridePolicy>,
    /// The name of an override policy that selects the template and cannot be decoded.
    unreadable_override: Option<String>,
    completions: BTreeMap<String, i32>,
    /// Each cluster's part of a disruption budget's `minAvailable`, if that is divided.
    minimums: Option<BTreeMap<String, i32>>,
    /// What a release gives some clusters in place of the template's own.
    payloads: Option<&'a BTreeMap<String, Payload>>,
}

/// An empty Work with the permanent `id`.
pub fn blank(template: &Template, cluster: &str, id: &str) -> Work {
    let mut work = Work::default();
    work.metadata.name = Some(work_name(template.identity()));
    work.metadata.namespace = Some(names::execution_namespace(cluster));
    meta::set_label(&mut work.metadata, label::WORK_ID, Some(id));
    work
}

/// Sets the Work's `suspendDispatching` and `preserveResourcesOnDeletion` from the binding. These
/// apply even to a copy that cannot be rendered.
pub fn copy_policy_flags(work: &mut Work, binding: &Binding) {
    let cluster = names::cluster_of(meta::namespace(&work.metadata)).unwrap_or_default();
    work.spec.suspend_dispatching = Some(suspension::holds_dispatch(&binding.spec, cluster));
    work.spec.preserve_resources_on_deletion = Some(is_preserved(work, binding));
}

/// Sets only `preserveResourcesOnDeletion`, for a Work that has just been given a removal order.
pub fn copy_preserve_flag(work: &mut Work, binding: &Binding) {
    work.spec.preserve_resources_on_deletion = Some(is_preserved(work, binding));
}

fn is_preserved(work: &Work, Binding { spec, .. }: &Binding) -> bool {
    // Preservation applies when the template is deleted, or the last workload that depends on it
    // is. It does not apply to a copy that a move leaves behind.
    let is_move = matches!(
        RemovalOrder::on(&work.metadata),
        Some(RemovalOrder::Unplaced | RemovalOrder::Spare)
    ) && (spec.placement.is_some() || !spec.required_by.is_empty());
    // The hub cannot see what a Pull member's Namespace or CRD holds, and the agent would delete
    // all of that with it. So such a copy is always preserved.
    let is_unseen = pull::is_pulled(work)
        && Nature::named(&spec.resource.api_version, &spec.resource.kind).holds_objects();
    spec.preserve_resources_on_deletion == Some(true) && !is_move || is_unseen
}

/// The names of the override policies that went into a Work.
pub fn overridden_by(work: &Work) -> Vec<String> {
    let notes = [annotation::APPLIED_CLUSTER_OVERRIDES, annotation::APPLIED_OVERRIDES].into_iter();
    let rules = notes.filter_map(|key| {
        serde_json::from_str::<Vec<Value>>(meta::annotation(&work.metadata, key)?).ok()
    });
    rules.flatten().filter_map(|rule| Some(rule.get("policyName")?.as_str()?.into())).collect()
}

impl<'a> Renderer<'a> {
    pub fn new(template: &'a Template, overrides: &[&'a OverridePolicy]) -> Self {
        Self {
            template,
            pruned: template.pruned(),
            overrides: overrides.to_vec(),
            unreadable_override: None,
            completions: BTreeMap::new(),
            minimums: None,
            payloads: None,
        }
    }

    /// Renders nothing if given the name of an override that selects the template, and cannot be decoded.
    #[must_use]
    pub fn doubting(self, unreadable: Option<&str>) -> Self {
        Self { unreadable_override: unreadable.map(Into::into), ..self }
    }

    /// Takes account of the copies that exist, whose parts of a Job's completions are fixed.
    #[must_use]
    pub fn beside(self, binding: &Binding, works: &[Work]) -> Self {
        Self { completions: runs::parts(&self.pruned, binding, works), ..self }
    }

    #[must_use]
    pub fn with_minimums(self, minimums: Option<BTreeMap<String, i32>>) -> Self {
        Self { minimums, ..self }
    }

    #[must_use]
    pub fn with_payloads(self, payloads: &'a BTreeMap<String, Payload>) -> Self {
        Self { payloads: Some(payloads), ..self }
    }

    /// The template's own payload for a copy in `cluster`, which has a size if the kind has one.
    pub(crate) fn payload(&self, cluster: &Cluster, replicas: i32) -> Result<Payload, Error> {
        let (mut manifest, mut work, rules) =
            (self.pruned.clone(), Work::default(), self.template.rules());
        if rules.built_in().has_replicas() {
            rules.resize(&mut manifest, replicas)?;
        }
        self.apply_overrides(&mut work, &mut manifest, cluster)?;
        kinds::prune(&mut manifest);
        Ok(Payload::of(&manifest, &work.metadata))
    }

    /// Whether the copy in `cluster` is to leave its count to the member's autoscaler.
    pub fn retains_replicas(&self, cluster: &Cluster) -> bool {
        let mut manifest = self.pruned.clone();
        self.template.rules().note_scale(&mut manifest);
        // A copy that cannot be rendered stays as it is.
        self.unreadable_override.is_some()
            || overrides::apply(&mut manifest, cluster, &self.overrides).is_err()
            || kinds::retains_replicas(&manifest)
    }

    /// Makes `work` the binding's copy in `cluster`.
    pub fn bound(
        &self,
        work: &mut Work,
        binding: &Binding,
        cluster: &Cluster,
        size: &Size,
    ) -> Result<(), Error> {
        let (mut manifest, rules) = (self.pruned.clone(), self.template.rules());
        let is_sized = rules.built_in().has_replicas() || moves::has_replicas(binding);
        // What is sent only because another needs it is one whole copy, but for one that asks for no
        // pod: a Deployment that only holds a Rollout's pod template must not start any.
        let is_idle = !binding.spec.is_placed_on(meta::name(&cluster.metadata))
            && !binding.spec.required_by.is_empty()
            && (rules.built_in().replicas(&manifest) == Some(0)
                || rules.is_scaled() && self.template.replicas() == 0);
        let replicas = is_sized.then_some(if is_idle { 0 } else { size.replicas });
        if let Some(replicas) = replicas {
            rules.resize(&mut manifest, replicas)?;
            rules.check_resized(&manifest, replicas)?;
        }
        if let Some(part) = self.completions.get(meta::name(&cluster.metadata)) {
            job::deal(&mut manifest, *part);
        }
        if let Some(minimums) = &self.minimums {
            let part = minimums.get(meta::name(&cluster.metadata)).copied().unwrap_or(0);
            manifest::set(&mut manifest, &companions::MIN_AVAILABLE, part.into());
        }
        self.apply_overrides(work, &mut manifest, cluster)?;
        if let Some(payload) = self.payloads.and_then(|all| all.get(meta::name(&cluster.metadata)))
        {
            payload.put_into(&mut manifest, &mut work.metadata);
        }
        let is_overridden = match replicas {
            Some(sent) => drift::size(&manifest, rules)?.is_some_and(|it| it != sent),
            None => false,
        };
        meta::set_annotation(
            &mut work.metadata,
            annotation::SIZE_OVERRIDDEN,
            is_overridden.then_some("true"),
        );
        rules.note_scale(&mut manifest);
        safeguard(&mut manifest, work, binding, replicas);
        retention::guard(&mut manifest, work, binding, (cluster, replicas));
        for (key, value) in
            eviction::injected_labels(binding, meta::name(&cluster.metadata)).into_iter().flatten()
        {
            Section::Labels.set(&mut manifest, key, value);
        }

        let earlier = work.spec.workload.manifests.first();
        let standing = earlier.and_then(|old| Section::Annotations.get(old, annotation::RESIZE));
        let is_pulled = Link::of(cluster) == Link::KarmadaAgent;
        if is_pulled {
            // Karmada's agent ignores the resize annotation. So to resize a copy in a move, its
            // retain-replicas label is left off until the move has ended.
            let was_retained = earlier.is_some_and(kinds::retains_replicas);
            if MoveRecord::resizing(binding).is_some() && (size.resize.is_some() || !was_retained) {
                Section::Labels.remove(&mut manifest, label::RETAIN_REPLICAS);
            }
        } else if let Some(order) =
            size.resize.as_ref().map(ToString::to_string).as_deref().or(standing)
            && kinds::retains_replicas(&manifest)
        {
            Section::Annotations.set(&mut manifest, annotation::RESIZE, order);
        }
        if let Some(generation) = self.template.edition() {
            let text = generation.to_string();
            Section::Annotations.set(&mut manifest, annotation::TEMPLATE_GENERATION, &text);
        }

        let (owner, keys) = (&binding.metadata, ScopeKeys::of(&binding.metadata));
        let id = meta::label(owner, keys.id_label).unwrap_or(meta::uid(owner));
        Section::Labels.set(&mut manifest, keys.id_label, id);
        meta::set_label(&mut work.metadata, keys.id_label, Some(id));
        let marks = [
            (keys.name_annotation, meta::name(owner)),
            (annotation::BINDING_NAMESPACE, meta::namespace(owner)),
            (annotation::CONFLICT_RESOLUTION, conflict_resolution(&manifest, binding)),
        ];
        for (key, value) in marks.into_iter().filter(|(_, value)| !value.is_empty()) {
            Section::Annotations.set(&mut manifest, key, value);
            meta::set_annotation(&mut work.metadata, key, Some(value));
        }
        let size = replicas.map(|replicas| replicas.to_string());
        meta::set_annotation(&mut work.metadata, annotation::REPLICAS, size.as_deref());
        meta::set_annotation(&mut work.metadata, annotation::PULLED, is_pulled.then_some("true"));
        let is_custom = is_pulled && pull::has_custom_health(&manifest, rules);
        meta::set_annotation(
            &mut work.metadata,
            annotation::CUSTOM_HEALTH,
            is_custom.then_some("true"),
        );
        copy_policy_flags(work, binding);
        let earlier = self.fill(work, manifest);
        if is_pulled {
            pull::stamp(work, earlier.as_ref());
            pull::note_delivery(work, earlier.as_ref(), cluster);
        }
        Ok(size::check(work, Link::of(cluster))?)
    }

    /// Makes `work` a copy that needs no binding and goes with its template, as a namespace's does.
    pub fn unbound(&self, work: &mut Work, cluster: &Cluster) -> Result<(), Error> {
        let mut manifest = self.pruned.clone();
        self.apply_overrides(work, &mut manifest, cluster)?;
        work.metadata.owner_references = Some(vec![bind::owned_by(self.template)]);
        // The hub's garbage collector deletes this Work with its template. Karmada's agent would then
        // delete the copy without asking the removal gate.
        work.spec.preserve_resources_on_deletion =
            (Link::of(cluster) == Link::KarmadaAgent).then_some(true);
        self.fill(work, manifest);
        Ok(size::check(work, Link::of(cluster))?)
    }

    fn apply_overrides(
        &self,
        work: &mut Work,
        manifest: &mut Value,
        cluster: &Cluster,
    ) -> Result<(), Error> {
        if let Some(name) = &self.unreadable_override {
            return Err(Error::UnreadableOverride(name.clone()));
        }
        let applied = overrides::apply(manifest, cluster, &self.overrides)?.annotations();
        self.template.rules().built_in().withhold(manifest, self.template, &mut work.metadata);
        if manifest::is_too_deep(manifest) {
            return Err(Error::TooDeep);
        }
        for key in payload::OVERRIDE_RECORDS {
            let rules = applied.iter().find(|(named, _)| *named == key);
            meta::set_annotation(&mut work.metadata, key, rules.map(|(_, json)| json.as_str()));
        }
        Ok(())
    }

    /// Returns the manifest that the Work had.
    fn fill(&self, work: &mut Work, mut manifest: Value) -> Option<Value> {
        Section::Labels.set(&mut manifest, label::MANAGED, "true");
        if let Some(id) = meta::label(&work.metadata, label::WORK_ID) {
            Section::Labels.set(&mut manifest, label::WORK_ID, id);
        }
        for (key, value) in [
            (annotation::WORK_NAME, meta::name(&work.metadata)),
            (annotation::WORK_NAMESPACE, meta::namespace(&work.metadata)),
            (annotation::TEMPLATE_UID, meta::uid(&self.template.meta)),
        ] {
            Section::Annotations.set(&mut manifest, key, value);
        }
        kinds::prune(&mut manifest);
        service_account::note_entries(&mut manifest);
        manifest::record_managed_keys(&mut manifest);
        meta::add_finalizer(&mut work.metadata, finalizer::WORK);
        let earlier = std::mem::replace(&mut work.spec.workload.manifests, vec![manifest]).pop();
        removal::note_renaming(work, earlier.as_ref());
        earlier
    }
}

/// What a copy needs so that a move, a stop or its member's autoscaler does no harm.
fn safeguard(manifest: &mut Value, work: &Work, binding: &Binding, replicas: Option<i32>) {
    let bound = &binding.spec.resource;
    if replicas == Some(0) {
        Section::Labels.remove(manifest, label::RETAIN_REPLICAS);
    } else if drift::is_autoscaled(work) {
        Section::Labels.set(manifest, label::RETAIN_REPLICAS, "true");
        if drift::may_idle(work, manifest) {
            let note = Scaler::ScaledObject.note();
            Section::Annotations.set(manifest, annotation::RETAINED_FOR_AUTOSCALER, note);
        }
    }
    if cron_job::is_one(&bound.api_version, &bound.kind)
        && RemovalOrder::on(&work.metadata).is_some()
    {
        cron_job::suspend(manifest);
    }
}

/// The template's own annotation wins over its policy.
fn conflict_resolution(manifest: &Value, binding: &Binding) -> &'static str {
    match Section::Annotations.get(manifest, annotation::CONFLICT_RESOLUTION) {
        Some(OVERWRITE) => OVERWRITE,
        Some(ABORT) => ABORT,
        _ if binding.spec.conflict_resolution == ConflictResolution::Overwrite => OVERWRITE,
        _ => ABORT,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::interpret::kinds;
    use crate::testing::{cluster, deployment};

    fn nested(levels: usize) -> Value {
        (0..levels).fold(json!(1), |inner, _| json!({"a": inner}))
    }

    #[test]
    fn the_deepest_object_that_is_sent_can_be_read_back_from_a_list_of_works() {
        let rendered = |levels: usize| {
            let mut object = deployment(1).object;
            object["spec"] = nested(levels - 1);
            let (template, mut work) = (Template::new(object).unwrap(), Work::default());
            Renderer::new(&template, &[]).unbound(&mut work, &cluster("a", 1)).map(|()| work)
        };
        let list = json!({"items": [rendered(120).unwrap()]});
        assert_eq!(serde_json::from_str::<Value>(&list.to_string()).unwrap(), list);
        assert_eq!(
            rendered(121).unwrap_err().to_string(),
            "it is nested more than 120 levels deep"
        );
    }

    #[test]
    fn a_status_that_a_work_could_not_hold_is_not_reported() {
        let plain = kinds::named("example.com/v1", "Widget");
        assert_eq!(plain.reflect(&json!({"status": nested(120)})), Some(nested(120)));
        assert_eq!(plain.reflect(&json!({"status": nested(121)})), None);
    }
}
