//! One cluster's copy as a release sees it: what it is to run after this step, and what it reports.

use std::sync::Arc;

use evenkeel_api::keys::annotation;
use evenkeel_api::{Binding, Cluster, Health, Work};
use serde_json::Value;

use crate::binding::record::MoveRecord;
use crate::interpret::kinds::{self, PodCounts, PodReport, Rolling};
use crate::moves::{self, Size};
use crate::object::meta;
use crate::render::Payload;
use crate::work::drift;
use crate::work::holding::{Delivery, Holding};

/// Whether a cluster can be given a revision now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Open,
    /// It does not answer, and is not yet known to be down. Its replicas count as unavailable.
    Unreachable,
    /// It is skipped, and its replicas count.
    Suspended,
    /// It is skipped, and left out of the budget, or an outage would stop every release.
    Down,
}

/// How far its report can be believed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Knowledge {
    /// Made for the Work as it is now.
    Current,
    /// The member does not take the Work, so the copy stays as it was reported.
    Standing,
    /// It may have begun to replace its pods.
    Awaited,
}

#[derive(Clone)]
pub(crate) struct Site {
    pub(crate) name: String,
    pub(crate) cluster: Option<Arc<Cluster>>,
    pub(crate) access: Access,
    /// What its Work has. `None` if it has no Work yet.
    pub(crate) sent: Option<Payload>,
    /// The size that its Work is about to have, before overrides.
    pub(crate) replicas: i32,
    /// The member's own words for why its pods do not start, or for refusing the Work.
    pub(crate) trouble: Option<String>,
    /// The placement wants it. Any other copy is on its way out.
    pub(super) is_wanted: bool,
    pub(super) is_receiver: bool,
    /// Its pods at the placement, and after this step.
    pub(super) want: i64,
    pub(super) size: i64,
    pub(super) pods: PodCounts,
    pub(super) knowledge: Knowledge,
    pub(super) has_timed_out: bool,
    /// The most pods that its controller may take down for what it has been given.
    pub(super) dip: i64,
    /// It has been given the revision that every cluster is to end with.
    pub(super) has_goal: bool,
    /// This step gives it something that replaces pods.
    pub(super) is_starting: bool,
    /// Its last published weight is above 0.
    pub(super) has_traffic: bool,
}

impl Site {
    /// `copy` is its Work with the report on it.
    pub(crate) fn new(
        (name, cluster, access): (&str, Option<Arc<Cluster>>, Access),
        copy: Option<(&Work, &Holding)>,
        next: Option<&Size>,
        (rolling, binding, moving): (Rolling, &Binding, Option<&MoveRecord>),
    ) -> Self {
        let share = binding.spec.clusters.iter().find(|it| it.name == name).map(|it| it.replicas);
        let share = share.or_else(|| Some(moves::required(binding).find(|(it, _)| *it == name)?.1));
        let replicas = next.map_or(0, |size| size.replicas);
        let mut site = Self {
            name: name.into(),
            cluster,
            access,
            sent: copy.and_then(|(work, _)| Payload::of_work(work)),
            replicas,
            trouble: None,
            is_wanted: share.is_some(),
            is_receiver: moving.is_some_and(|it| it.receivers.contains(name)),
            want: share.unwrap_or(0).into(),
            size: replicas.into(),
            pods: PodCounts::default(),
            knowledge: Knowledge::Standing,
            has_timed_out: false,
            dip: 0,
            has_goal: false,
            is_starting: false,
            has_traffic: binding.status.weights.iter().any(|it| it.name == name && it.weight > 0),
        };
        if let Some((work, held)) = copy {
            site.read(rolling, held);
            let is_restored = meta::annotation(&work.metadata, annotation::RESTORED).is_some();
            if held.is_pulled
                && is_restored
                && rolling == Rolling::StatefulSet
                && site.pods.outdated > 0
            {
                site.trouble.get_or_insert(
                    "its agent replaces no broken pod; delete any in the member".into(),
                );
            }
            let is_ordered = next.is_some_and(|size| size.resize.is_some());
            let is_sized_elsewhere =
                held.retained || held.autoscaled.is_some() || !drift::is_sized_by_hub(work);
            if is_sized_elsewhere && !is_ordered && held.status.is_some() {
                site.size = site.pods.desired;
                site.want = if site.is_wanted { site.size } else { 0 };
            }
        }
        site.dip = site.sent.as_ref().map_or(0, |sent| site.dip_for(rolling, sent));
        site
    }

    fn read(&mut self, rolling: Rolling, held: &Holding) {
        let report = held.status.as_ref().unwrap_or(&Value::Null);
        let spec = self.sent.as_ref().map_or(&Value::Null, |sent| &sent.fields);
        self.pods = rolling.pods(spec, report);
        let counts = held.known_counts().unwrap_or_default();
        if rolling == Rolling::DaemonSet {
            // A look at its pods says only whether all that it needs are there.
            let is_overstated = held.overstatement().is_some();
            self.pods.available =
                self.pods.available.min(self.pods.desired - i64::from(is_overstated)).max(0);
        } else if PodReport::read(report).spec_replicas.is_present() {
            self.pods.available = counts.available.into();
        } else {
            // A script or an agent has left the size out. A copy is healthy as soon as it has enough
            // new pods, even if the available ones are all old.
            let (desired, available) = (counts.desired.into(), counts.available.into());
            let counted = if PodReport::read(report).updated_replicas.is_present() {
                self.pods.outdated
            } else {
                0
            };
            let outdated = if held.health == Health::Healthy { counted } else { desired };
            self.pods = PodCounts { desired, available, updated: available, outdated, ..self.pods };
        }
        // An agent does not say whether a StatefulSet's controller has seen its spec, but it calls
        // the copy healthy only if so.
        let looks_done = self.pods.updated.min(self.pods.available) >= self.pods.desired;
        let is_unseen = held.is_pulled
            && rolling == Rolling::StatefulSet
            && looks_done
            && held.health != Health::Healthy;
        self.has_timed_out = kinds::has_timed_out(report);
        self.knowledge = match &held.delivery {
            _ if self.access == Access::Unreachable || is_unseen => Knowledge::Awaited,
            _ if held.current_counts().is_some() => Knowledge::Current,
            _ if self.access == Access::Suspended => Knowledge::Standing,
            Delivery::Refused(_) => Knowledge::Standing,
            Delivery::Pending | Delivery::Applied => Knowledge::Awaited,
        };
        if let Delivery::Refused(why) = &held.delivery {
            self.trouble = Some(why.clone());
        }
        if self.access == Access::Unreachable {
            self.pods.available = 0;
        }
    }

    /// The most pods that it may take down on its way to `payload`. A copy that is growing is judged
    /// at its full size.
    pub(super) fn dip_for(&self, rolling: Rolling, payload: &Payload) -> i64 {
        rolling.dip(&payload.fields, self.size.max(self.want))
    }

    /// It has just been given something that its report cannot be about.
    pub(super) fn expect_change(&mut self, dip: i64) {
        self.dip = if self.may_replace_pods() { dip.max(self.dip) } else { dip };
        (self.knowledge, self.has_timed_out) = (Knowledge::Awaited, false);
        self.is_starting |= dip > 0;
    }

    /// Whether all its pods are of its Work's present spec, and available.
    pub(super) fn is_up(&self) -> bool {
        self.knowledge == Knowledge::Current
            && self.pods.outdated == 0
            && self.pods.available >= self.pods.desired
    }

    pub(super) fn may_replace_pods(&self) -> bool {
        self.knowledge == Knowledge::Awaited || self.pods.outdated > 0
    }

    /// Whether a release may leave it with no pod. Any write of its Work makes its report late, a
    /// resize too, so a late report only keeps dark a copy that was dark.
    pub(super) fn is_dark(&self) -> bool {
        let is_replacing = self.is_starting
            || self.pods.is_mid_rollout
            || self.has_goal && self.pods.outdated > 0
            || self.knowledge == Knowledge::Awaited && !self.has_traffic;
        is_replacing && self.dip >= self.size && self.dip > 0
    }

    pub(super) fn is_skipped(&self) -> bool {
        matches!(self.access, Access::Down | Access::Suspended)
    }

    /// Whether a release waits for it.
    pub(super) fn is_awaited(&self) -> bool {
        self.is_wanted && self.sent.is_some() && !self.is_skipped()
    }

    /// The replicas that are sure to stay available after this step.
    pub(super) fn floor(&self) -> i64 {
        self.floor_with(if self.may_replace_pods() { self.dip } else { 0 })
    }

    pub(super) fn floor_with(&self, dip: i64) -> i64 {
        self.pods.available.min(self.size - dip).max(0)
    }

    /// The available pods that are surely of its present spec.
    pub(super) fn new_and_available(&self) -> i64 {
        (self.pods.available - self.pods.outdated).clamp(0, self.pods.desired)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{binding, sent, typed};

    /// Whether a Pull member's copy of one replica counts as up, by its agent's report.
    fn is_up(rolling: Rolling, is_retained: bool, counters: Value, health: &str) -> bool {
        let mut work = sent("a", 1);
        meta::set_annotation(&mut work.metadata, annotation::PULLED, Some("true"));
        let retained = evenkeel_api::keys::label::RETAIN_REPLICAS;
        let marks = json!({"labels": {retained: is_retained.to_string()}, "annotations": {annotation::TEMPLATE_GENERATION: "7"}});
        json_patch::merge(
            &mut work.spec.workload.manifests[0],
            &json!({"kind": format!("{rolling:?}"), "metadata": marks}),
        );
        let mut status = json!({"generation": 2, "resourceTemplateGeneration": 7, "updatedReplicas": 1, "availableReplicas": 1});
        json_patch::merge(&mut status, &counters);
        let identifier =
            json!({"ordinal": 0, "version": "v1", "kind": "", "resource": "", "name": ""});
        work.status = typed(json!({
            "conditions": [{"type": "Applied", "status": "True", "reason": "R", "message": "", "lastTransitionTime": "2025-01-01T00:00:00Z"}],
            "manifestStatuses": [{"identifier": identifier, "status": status, "health": health}],
        }));
        let (held, size) = (Holding::of(&work), Size { replicas: 1, resize: None });
        Site::new(
            ("a", None, Access::Open),
            Some((&work, &held)),
            Some(&size),
            (rolling, &binding(&[("a", 1)]), None),
        )
        .is_up()
    }

    #[test]
    fn an_agents_report_on_old_pods_proves_nothing() {
        let pods = |count| json!({"replicas": count, "observedGeneration": 2});
        assert!(is_up(Rolling::Deployment, true, pods(1), "Healthy"));
        assert!(!is_up(Rolling::Deployment, true, pods(2), "Healthy"));
        assert!(is_up(Rolling::StatefulSet, false, json!({"replicas": 1}), "Healthy"));
        assert!(!is_up(Rolling::StatefulSet, false, json!({"replicas": 1}), "Unhealthy"));
    }
}
