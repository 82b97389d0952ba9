//! A binding's contents, from its template and policy.

use evenkeel_api::keys::annotation;
use evenkeel_api::{
    Binding, BindingSpec, BindingSuspension, ObjectMeta, Policy, TargetCluster, names,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use crate::binding::record::MoveRecord;
use crate::binding::scope::ScopeKeys;
use crate::binding::suspension;
use crate::claim::{self, activation};
use crate::interpret::rules::{Demand, Operation, ScriptError};
use crate::interpret::template::Template;
use crate::object::meta;
use crate::work::holding::Holding;

/// An empty binding for a template, with the permanent `id`.
pub fn blank(template: &Template, id: &str) -> Binding {
    let identity = template.identity();
    let mut metadata = ObjectMeta {
        name: Some(names::binding(identity.kind, identity.name)),
        namespace: template.meta.namespace.clone(),
        ..Default::default()
    };
    let id_label = ScopeKeys::of(&metadata).id_label;
    meta::set_label(&mut metadata, id_label, Some(id));
    Binding { metadata, ..Default::default() }
}

/// Empties a deleted binding that only waits for its copies to go, so that it claims no cluster,
/// move or policy meanwhile.
pub fn vacate(binding: &mut Binding) {
    binding.spec.clusters.clear();
    binding.spec.graceful_eviction_tasks.clear();
    MoveRecord::clear(binding);
    claim::mark(&mut binding.metadata, None);
}

/// A deleted binding made again, with all that it knew of its copies and its move.
pub fn successor(Binding { metadata, spec, .. }: &Binding) -> Binding {
    let ObjectMeta { name, namespace, labels, annotations, owner_references, .. } =
        metadata.clone();
    let mut metadata =
        ObjectMeta { name, namespace, labels, annotations, owner_references, ..Default::default() };
    let finalizer = ScopeKeys::of(&metadata).finalizer;
    meta::add_finalizer(&mut metadata, finalizer);
    Binding { metadata, spec: spec.clone(), ..Default::default() }
}

/// Starts a binding that was lost from where its copies are.
pub fn resume(binding: &mut Binding, template: &Template, holdings: &[Holding]) {
    follow_template(binding, template);
    let share = |held: &Holding| {
        TargetCluster::new(&held.cluster, if held.is_sized { held.sent } else { 0 })
    };
    let wanted = holdings.iter().filter(|held| !held.leaving && !held.is_spare);
    binding.spec.clusters = wanted.map(share).collect();
}

/// Brings over what the template and the policy decide, and touches nothing else.
///
/// If a script fails to count the replicas, they alone stay as they were.
pub fn refresh(
    binding: &mut Binding,
    template: &Template,
    policy: &Policy,
) -> Result<(), ScriptError> {
    let digest = activation::digest(template);
    let is_deferred = activation::is_deferred(policy, binding, &digest);
    claim::mark(&mut binding.metadata, Some(policy));
    tie(binding, template, &digest);
    let spec = &mut binding.spec;
    if !is_deferred {
        follow(spec, policy);
    }
    let rules = template.rules();
    let Demand { replicas, mut requirements, components } = rules.demand(&template.object)?;
    requirements.iter_mut().for_each(|it| it.namespace = template.identity().namespace.into());
    // What has a count is placed by it, and its components only describe it.
    let has_count = replicas > 0 || rules.source(Operation::InterpretReplica).is_some();
    spec.components = if has_count { Vec::new() } else { components };
    spec.replica_requirements = requirements.filter(|_| spec.components.is_empty());
    spec.replicas = replicas;
    Ok(())
}

/// Brings over the template alone, for a dependency that no policy selects.
pub fn follow_template(binding: &mut Binding, template: &Template) {
    tie(binding, template, &activation::digest(template));
}

fn tie(binding: &mut Binding, template: &Template, digest: &str) {
    let Binding { metadata, spec, .. } = binding;
    let finalizer = ScopeKeys::of(metadata).finalizer;
    meta::add_finalizer(metadata, finalizer);
    // A binding that `--cascade=orphan` has just freed must not be tied to its template again.
    if controller(metadata).is_none() && spec.resource.uid != meta::uid(&template.meta) {
        metadata.owner_references.get_or_insert_default().push(owned_by(template));
    }

    // A template's version also rises with its status, which must not rewrite the binding.
    if meta::annotation(metadata, annotation::TEMPLATE_DIGEST) != Some(digest) {
        meta::set_annotation(metadata, annotation::TEMPLATE_DIGEST, Some(digest));
        spec.resource = template.reference();
    }
}

fn follow(spec: &mut BindingSpec, policy: &Policy) {
    let rules = &policy.spec;
    spec.placement = Some(rules.placement.clone());
    spec.scheduler_name.clone_from(&rules.scheduler_name);
    spec.failover.clone_from(&rules.failover);
    spec.conflict_resolution = rules.conflict_resolution;
    spec.preserve_resources_on_deletion = rules.preserve_resources_on_deletion;
    spec.propagate_deps = rules.propagate_deps;
    let asked = rules.suspension.clone().unwrap_or_default();
    let suspension = BindingSuspension {
        dispatching: asked.dispatching,
        dispatching_on_clusters: asked.dispatching_on_clusters,
        scheduling: spec.suspension.as_ref().and_then(|held| held.scheduling),
    };
    spec.suspension = Some(suspension).filter(|held| *held != BindingSuspension::default());
}

/// The UID of the object that the garbage collector deletes this one with.
pub fn controller(object: &ObjectMeta) -> Option<&str> {
    let mut owners = object.owner_references.iter().flatten();
    owners.find(|owner| owner.controller == Some(true)).map(|owner| owner.uid.as_str())
}

pub(crate) fn owned_by(template: &Template) -> OwnerReference {
    let owner = template.reference();
    OwnerReference {
        api_version: owner.api_version,
        kind: owner.kind,
        name: owner.name,
        uid: owner.uid,
        controller: Some(true),
        block_owner_deletion: Some(true),
    }
}

/// A binding is created already placed, and a queueing system's webhook may suspend its scheduling
/// as it is created. This returns the binding without that placement, if no copy has been sent for
/// it yet.
pub fn withdrawn(binding: &Binding, holdings: &[Holding]) -> Option<Binding> {
    let is_untried = holdings.is_empty()
        && binding.status.last_scheduled_time.is_none()
        && meta::annotation(&binding.metadata, annotation::SCHEDULING).is_some();
    (suspension::holds_scheduling(&binding.spec) && is_untried).then(|| {
        let mut binding = binding.clone();
        binding.spec.clusters.clear();
        for key in [annotation::SCHEDULING, annotation::APPLIED_PLACEMENT] {
            meta::set_annotation(&mut binding.metadata, key, None);
        }
        binding
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{deployment, running, typed};

    #[test]
    fn an_edit_reaches_the_binding_and_a_status_does_not() {
        let policy: Policy =
            typed(json!({"metadata": {"name": "all"}, "spec": {"resourceSelectors": []}}));
        let mut template = deployment(3);
        let mut binding = blank(&template, "id");
        refresh(&mut binding, &template, &policy).unwrap();
        assert_eq!(meta::name(&binding.metadata), "web-deployment");
        assert_eq!((binding.spec.replicas, controller(&binding.metadata)), (3, Some("web-uid")));

        let before = binding.clone();
        template.meta.resource_version = Some("2".into());
        template.object["status"] = json!({"replicas": 3});
        refresh(&mut binding, &template, &policy).unwrap();
        assert_eq!(binding, before);

        template.object["spec"]["paused"] = json!(true);
        refresh(&mut binding, &template, &policy).unwrap();
        assert_eq!(binding.spec.resource.resource_version, "2");
    }

    #[test]
    fn only_a_placement_that_reached_no_member_is_withdrawn() {
        let mut binding = crate::testing::binding(&[("a", 1)]);
        binding.spec.suspension = typed(json!({"scheduling": true}));
        meta::set_annotation(&mut binding.metadata, annotation::SCHEDULING, Some("{}"));
        assert_eq!(withdrawn(&binding, &[Holding::of(&running("a", 1, 1))]), None);
        let unplaced = withdrawn(&binding, &[]).unwrap();
        assert_eq!((unplaced.spec.clusters.len(), withdrawn(&unplaced, &[])), (0, None));
        binding.spec.suspension = None;
        assert_eq!(withdrawn(&binding, &[]), None);
    }
}
