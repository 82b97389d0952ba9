//! Works that Karmada's agent applies, and how far its reports can be believed.
//!
//! The agent does not say which generation of a Work it reports on. But for kinds that count pods it
//! echoes one number from the member's object, the template's generation. So each version of such a
//! manifest gets a stamp of its own there, and a report counts only if it echoes the present one.

use evenkeel_api::keys::annotation;
use evenkeel_api::{Cluster, Health, Work};
use serde_json::Value;

use crate::cluster::is_ready;
use crate::interpret::kinds::{self, Number, PodReport, Rolling};
use crate::interpret::rules::{Operation, Rules};
use crate::object::manifest::{self, Identity, Section};
use crate::object::meta;

/// A stamp is the template's generation times this, plus the Work's.
const STAMPS_PER_GENERATION: i64 = 1_000_000;

pub(crate) fn is_pulled(work: &Work) -> bool {
    meta::annotation(&work.metadata, annotation::PULLED).is_some()
}

/// Stamps a Work that has just been rendered. It keeps its `earlier` stamp if nothing else changed.
pub(crate) fn stamp(work: &mut Work, earlier: Option<&Value>) {
    let Some(manifest) = work.spec.workload.manifests.first_mut().filter(|it| is_stamped(it))
    else {
        return;
    };
    let base = stamp_of(manifest).saturating_mul(STAMPS_PER_GENERATION);
    let mut write = |serial: i64| {
        let stamp = base.saturating_add(serial % STAMPS_PER_GENERATION).to_string();
        Section::Annotations.set(manifest, annotation::TEMPLATE_GENERATION, &stamp);
        earlier == Some(manifest)
    };
    if !write(earlier.map_or(0, stamp_of)) {
        write(work.metadata.generation.unwrap_or(0).saturating_add(1));
    }
}

/// Whether the agent is known not to have applied the Work as it is now.
pub(crate) fn is_behind(work: &Work) -> bool {
    let stamp = work.spec.workload.manifests.first().filter(|it| is_stamped(it)).map(stamp_of);
    let echo = || PodReport::read(status(work)?).template_generation.get();
    stamp.is_some() && stamp != echo()
        || meta::annotation(&work.metadata, annotation::UNDELIVERED).is_some()
}

/// Marks a Work that is edited while its agent cannot act, because the cluster is not Ready or
/// dispatch is suspended. For a kind whose reports echo no stamp, that is the only way to know that
/// the agent is behind. The mark is removed once the agent can act again.
pub(crate) fn note_delivery(work: &mut Work, earlier: Option<&Value>, cluster: &Cluster) {
    let can_arrive = is_ready(cluster) && work.spec.suspend_dispatching != Some(true);
    if can_arrive || earlier != work.spec.workload.manifests.first() {
        let mark = (!can_arrive).then_some("true");
        meta::set_annotation(&mut work.metadata, annotation::UNDELIVERED, mark);
    }
}

/// Whether the agent's report may describe an earlier size of the copy. That cannot be ruled out
/// once the Work has changed, if the kind's reports echo no stamp.
pub(crate) fn is_untraceable(work: &Work) -> bool {
    meta::annotation(&work.metadata, annotation::REPLICAS).is_some()
        && work.metadata.generation > Some(1)
        && !work.spec.workload.manifests.first().is_some_and(is_stamped)
}

/// The agent's report, with what the hub's own reports have besides.
pub(crate) fn report(work: &Work) -> Option<Value> {
    if let Some((copy, rules)) = scaled_copy(work) {
        return rules.reflect(&copy).ok()?;
    }
    let stored = status(work)?;
    let manifest = work.spec.workload.manifests.first()?;
    let mut report = stored.clone();
    if stored.is_object() && is_stamped(manifest) {
        additions(stored, manifest).write_onto(&mut report);
    } else if kinds::of(manifest).is_scalable() && !is_stamped(manifest) {
        return report_on_bare_status(stored, manifest);
    }
    Some(report)
}

/// For a kind that the agent has no rules for. Nothing tells which generation the status is about.
fn report_on_bare_status(stored: &Value, manifest: &Value) -> Option<Value> {
    let mut copy = manifest.clone();
    manifest::set(&mut copy, &["status"], stored.clone());
    kinds::of(manifest).reflect(&copy)
}

/// The agent calls every copy healthy whose kind it has no rules for. `None` leaves it at its word.
pub(crate) fn health(work: &Work) -> Option<Health> {
    let rules = Rules::of(work.spec.workload.manifests.first()?);
    if rules.judges_by_scale()
        && meta::annotation(&work.metadata, annotation::CUSTOM_HEALTH).is_none()
    {
        return rules.health(&pieced_together(work)?).ok();
    }
    let manifest = work.spec.workload.manifests.first().filter(|it| kinds::is_new_to_agent(it))?;
    // Any other verdict comes from a customization, also on a Work that Karmada has written.
    let is_default = work.status.manifest_statuses.first()?.health == Some(Health::Healthy)
        && meta::annotation(&work.metadata, annotation::CUSTOM_HEALTH).is_none();
    let copy = pieced_together(work).filter(|_| is_default)?;
    Some(kinds::of(manifest).health(&copy))
}

/// Whether [`health`] must leave the agent at its word, since a script judges the copy there.
pub(crate) fn has_custom_health(manifest: &Value, rules: &Rules) -> bool {
    let is_judged_on_hub = kinds::is_new_to_agent(manifest) || rules.judges_by_scale();
    is_judged_on_hub && rules.source(Operation::InterpretHealth).is_some()
}

/// A copy that is counted and judged by its `scale` subresource.
fn scaled_copy(work: &Work) -> Option<(Value, Rules)> {
    let manifest = work.spec.workload.manifests.first()?;
    let rules = Some(Rules::of(manifest)).filter(Rules::reports_scaled_size)?;
    Some((pieced_together(work)?, rules))
}

/// The copy, as far as its manifest and its bare status tell.
fn pieced_together(work: &Work) -> Option<Value> {
    let mut copy = work.spec.workload.manifests.first()?.clone();
    let reported = work.status.manifest_statuses.first()?.status.clone();
    manifest::set(&mut copy, &["status"], reported.unwrap_or_default());
    Some(copy)
}

/// The fields that an agent's report lacks, inferred from those it has and from the manifest.
fn additions(stored: &Value, manifest: &Value) -> PodReport<'static> {
    let rules = kinds::of(manifest);
    let told = PodReport::read(stored);
    let pods = told.replicas.or_zero();
    let size = if kinds::retains_replicas(manifest) {
        // The agent does not report the size that the autoscaler has set. The number of pods is
        // that size, except during a rollout, which adds pods of its own.
        (!rules.may_surge(stored)).then_some(pods)
    } else {
        manifest::replicas(manifest).map(i64::from)
    };
    // Where the agent leaves `observedGeneration` out, the only sign that the member's controller
    // has acted on the spec is that the copy has as many pods as its size.
    let seems_observed = rules.agent_omits_observed_generation() && size == Some(pods);
    PodReport {
        template_generation: Number::Is(told.template_generation.or_zero() / STAMPS_PER_GENERATION),
        observed_generation: seems_observed.then_some(told.generation.or_zero()).into(),
        spec_replicas: size.into(),
        fully_labeled_replicas: (manifest["kind"] == "ReplicaSet").then_some(pods).into(),
        minimum_available: Some(size.is_some_and(|size| told.available_replicas.or_zero() >= size)),
        ..PodReport::default()
    }
}

fn status(work: &Work) -> Option<&Value> {
    work.status.manifest_statuses.first()?.status.as_ref()
}

fn is_stamped(manifest: &Value) -> bool {
    let Identity { api_version, kind, .. } = Identity::of(manifest);
    kinds::of(manifest).is_scalable() && !kinds::is_new_to_agent(manifest)
        || Rolling::named(api_version, kind).is_some()
}

fn stamp_of(manifest: &Value) -> i64 {
    let text = Section::Annotations.get(manifest, annotation::TEMPLATE_GENERATION);
    text.and_then(|text| text.parse().ok()).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use evenkeel_api::SyncMode;
    use evenkeel_api::keys::label;
    use serde_json::json;

    use super::*;
    use crate::binding::record::MoveRecord;
    use crate::interpret::template::Template;
    use crate::moves::Size;
    use crate::render::{self, Renderer};
    use crate::testing::{binding, cluster, deployment, typed};
    use crate::work::holding::Holding;

    /// Renders the next step of a move, and counts generations as the hub does.
    fn send(work: &mut Work, template: &Template, replicas: i32) {
        let (mut cluster, mut moving) = (cluster("a", 9), binding(&[("a", replicas)]));
        cluster.spec.sync_mode = SyncMode::Pull;
        MoveRecord::default().store(&mut moving);
        let before = work.spec.clone();
        let size = Size { replicas, resize: Some(MoveRecord::default().resize_order(replicas)) };
        Renderer::new(template, &[]).bound(work, &moving, &cluster, &size).unwrap();
        *work.metadata.generation.get_or_insert(0) += i64::from(work.spec != before);
    }

    /// What the agent writes once the Work as it is now has this many available pods.
    fn answer(work: &mut Work, available: i32) {
        let stamp = stamp_of(&work.spec.workload.manifests[0]);
        work.status = typed(json!({
            "conditions": [{"type": "Applied", "status": "True", "reason": "R", "message": "", "lastTransitionTime": "2025-01-01T00:00:00Z"}],
            "manifestStatuses": [{
                "identifier": {"ordinal": 0, "version": "v1", "kind": "", "resource": "", "name": ""},
                "status": {"generation": 5, "observedGeneration": 5, "resourceTemplateGeneration": stamp, "availableReplicas": available},
            }],
        }));
    }

    #[test]
    fn a_report_counts_only_for_the_step_that_it_echoes() {
        let mut template = deployment(4);
        template.meta.generation = Some(7);
        let mut work = render::blank(&template, "a", "id");
        let up = |work: &Work| Holding::of(work).current_counts().map(|counts| counts.available);
        send(&mut work, &template, 4);
        assert_eq!(up(&work), None);
        answer(&mut work, 4);
        send(&mut work, &template, 4);
        assert_eq!((up(&work), work.metadata.generation), (Some(4), Some(1)));
        let completed = json!({
            "generation": 5, "observedGeneration": 5, "resourceTemplateGeneration": 7,
            "availableReplicas": 4, "specReplicas": 4, "minimumAvailable": true,
        });
        assert_eq!(Holding::of(&work).status, Some(completed));

        // The agent may be about to apply the 2.
        send(&mut work, &template, 2);
        send(&mut work, &template, 4);
        assert_eq!(up(&work), None);
        answer(&mut work, 3);
        assert_eq!(up(&work), Some(3));
    }

    #[test]
    fn a_move_takes_the_count_from_the_autoscaler_since_the_agent_knows_no_orders() {
        let mut template = deployment(4);
        Section::Labels.set(&mut template.object, label::RETAIN_REPLICAS, "true");
        let mut work = render::blank(&template, "a", "id");
        send(&mut work, &template, 2);
        let held = Holding::of(&work);
        assert_eq!((held.retained, held.resize, held.rendered), (false, None, Some(2)));
    }

    #[test]
    fn an_edit_is_undelivered_until_the_agent_is_back() {
        let (up, down) = (cluster("a", 9), Cluster::default());
        let (mut work, [old, new]) = (Work::default(), [1, 2].map(|it| json!({"data": it})));
        work.spec.workload.manifests = vec![new.clone()];
        for (earlier, cluster, wanted) in
            [(&new, &down, false), (&old, &down, true), (&new, &down, true), (&new, &up, false)]
        {
            note_delivery(&mut work, Some(earlier), cluster);
            assert_eq!(is_behind(&work), wanted);
        }
    }

    #[test]
    fn the_agent_is_believed_only_about_kinds_that_it_has_rules_for() {
        use Health::{Healthy, Unhealthy};
        let up = json!({"observedGeneration": "1", "phase": "Healthy", "availableReplicas": 3});
        let ready = |status| json!({"conditions": [{"type": "Ready", "status": status}]});
        for (api_version, kind, status, wanted) in [
            ("argoproj.io/v1alpha1", "Rollout", Value::Null, Unhealthy),
            ("argoproj.io/v1alpha1", "Rollout", up, Healthy),
            ("keda.sh/v1alpha1", "ScaledObject", ready("False"), Unhealthy),
            ("helm.toolkit.fluxcd.io/v2", "HelmRelease", ready("False"), Unhealthy),
            ("helm.toolkit.fluxcd.io/v2", "HelmRelease", ready("True"), Healthy),
            ("helm.toolkit.fluxcd.io/v2beta1", "HelmRelease", json!({}), Healthy),
        ] {
            let manifest =
                json!({"apiVersion": api_version, "kind": kind, "spec": {"replicas": 3}});
            let identifier =
                json!({"ordinal": 0, "version": "v1", "kind": "", "resource": "", "name": ""});
            let held = Holding::of(&typed(json!({
                "metadata": {"annotations": {annotation::PULLED: "true"}},
                "spec": {"workload": {"manifests": [manifest]}},
                "status": {"manifestStatuses": [{"identifier": identifier, "health": "Healthy", "status": status}]},
            })));
            assert_eq!(held.health, wanted, "{api_version} {kind} {status}");
        }
    }
}
