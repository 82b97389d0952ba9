//! The `FullyApplied` condition: whether every member has the object as it is on the hub now.

use std::collections::{BTreeMap, BTreeSet};

use evenkeel_api::keys::annotation;
use evenkeel_api::{Binding, BindingStatus, Placement, Work, condition, names};
use jiff::Timestamp;

use super::wanted;
use crate::binding::conditions::{FULLY_APPLIED, QUOTA_EXCEEDED, SCHEDULED};
use crate::binding::{shape, suspension};
use crate::claim::activation;
use crate::interpret::template::Template;
use crate::moves::{self, Pace};
use crate::object::manifest::Section;
use crate::object::meta;
use crate::place::runs;
use crate::work::holding::{Delivery, Holding};
use crate::work::pull;

pub(crate) const NO_POLICY: &str = "no policy is in force for it; see its events";
const FELL_BEHIND: &str = "it was behind when the policy ceased to apply";

/// What one pass has done about sending the template.
pub struct DeliveryState<'a> {
    pub template: &'a Template,
    /// With the status that it had before this pass.
    pub binding: &'a Binding,
    pub works: &'a [Work],
    pub holdings: &'a [Holding],
    /// Whether a policy is in force, or something depends on the object.
    pub is_followed: bool,
    /// What has kept the Works from being written.
    pub halted_by: Option<&'a str>,
    /// The clusters that a release keeps at an earlier revision, and why.
    pub behind: &'a BTreeMap<String, String>,
}

/// Needs the scheduler's, the members' and the move's parts of `status` filled in.
pub fn report_delivery(status: &mut BindingStatus, sending: &DeliveryState, now: Timestamp) {
    let binding = sending.binding;
    let targets = binding.spec.clusters.iter().map(|target| target.name.as_str());
    let expected: BTreeSet<_> =
        targets.chain(moves::required(binding).map(|(name, _)| name)).collect();
    let mut everywhere = expected.clone();
    everywhere.extend(status.aggregated_status.iter().map(|item| item.cluster_name.as_str()));

    let unsent = sending.unsent();
    let lag = everywhere.into_iter().find_map(|cluster| {
        let cause = sending.lag(status, cluster).or_else(|| unsent.clone())?;
        Some(format!("{cluster} lacks the latest version: {cause}"))
    });
    let is_nowhere = expected.is_empty() && runs::retired(binding).is_empty();
    let failure = lag
        .or_else(|| is_nowhere.then(|| "The object is placed on no cluster.".into()))
        .or_else(|| sending.unplaced(status));
    let (reason, message) = match &failure {
        None => ("FullyAppliedSuccess", "Every member has accepted its copy."),
        Some(message) => ("FullyAppliedFailed", message.as_str()),
    };
    condition::set(&mut status.conditions, FULLY_APPLIED, failure.is_none(), reason, message, now);
}

impl DeliveryState<'_> {
    /// Why an edit has been sent to no cluster.
    fn unsent(&self) -> Option<String> {
        if !self.is_followed {
            return self.unsent_without_policy().map(Into::into);
        }
        self.halted_by.map(Into::into)
    }

    /// Why a new placement or size is not in force. The rest of an edit still reaches the copies.
    fn unplaced(&self, status: &BindingStatus) -> Option<String> {
        let Binding { metadata, spec, .. } = self.binding;
        let scheduled = condition::find(&status.conditions, SCHEDULED);
        let cause = match scheduled.filter(|it| it.status == "False") {
            _ if !self.is_followed || spec.placement.is_none() => return None,
            _ if suspension::holds_scheduling(spec) => "its scheduling is suspended",
            Some(refusal) => &refusal.message,
            None => return None,
        };
        let applied = meta::annotation(metadata, annotation::APPLIED_PLACEMENT);
        let applied = applied.and_then(|text| serde_json::from_str::<Placement>(text).ok());
        let placed: i64 = spec.clusters.iter().map(|target| i64::from(target.replicas)).sum();
        let is_miscounted = shape::is_divided(spec)
            && placed != i64::from(spec.replicas)
            && runs::retired(self.binding).is_empty();
        // The binding itself keeps the size and the rules that a quota has admitted.
        let is_over_quota = scheduled.is_some_and(|it| it.reason == QUOTA_EXCEEDED);
        (is_over_quota || is_miscounted || applied.is_some() && applied != spec.placement)
            .then(|| format!("An edit of the size or the policy could not be placed: {cause}"))
    }

    /// Why an object that no policy selects any more is behind in its members, if it is. The
    /// binding's digest is that of the last version that was sent, so any other digest is an edit
    /// that was not.
    fn unsent_without_policy(&self) -> Option<&'static str> {
        let Binding { metadata, status, .. } = self.binding;
        // The last version may have failed to render before the policy went. The Works do not show
        // that, so it is carried over from the previous status.
        let was_behind = status.aggregated_status.iter().any(|it| !it.applied_message.is_empty())
            || condition::find(&status.conditions, FULLY_APPLIED)
                .is_some_and(|it| it.message.ends_with(FELL_BEHIND));
        let noted = meta::annotation(metadata, annotation::TEMPLATE_DIGEST);
        if was_behind {
            Some(FELL_BEHIND)
        } else {
            (noted != Some(&activation::digest(self.template))).then_some(NO_POLICY)
        }
    }

    /// Why one cluster is behind.
    fn lag(&self, status: &BindingStatus, cluster: &str) -> Option<String> {
        let item = status.aggregated_status.iter().find(|item| item.cluster_name == cluster);
        if let Some(item) = item.filter(|item| !item.applied_message.is_empty()) {
            return Some(item.applied_message.clone());
        }
        if let Some(why) = self.behind.get(cluster) {
            return Some(why.clone());
        }
        let spec = &self.binding.spec;
        let held = wanted(self.holdings).find(|held| held.cluster == cluster);
        let Some(held) = held.filter(|held| held.delivery == Delivery::Applied) else {
            let is_suspended = suspension::holds_dispatch(spec, cluster);
            return Some(match held {
                _ if is_suspended => suspension::CAUSE.into(),
                None if !self.is_followed => NO_POLICY.into(),
                _ => "it has not answered yet".into(),
            });
        };
        if self.is_followed && self.halted_by.is_none() && self.has_older_work(cluster) {
            return Some("its Work is of an earlier one".into());
        }
        let share = spec.clusters.iter().find(|target| target.name == cluster)?.replicas;
        if held.retained || !spec.is_workload() {
            None
        } else if matches!(Pace::of(status), Some(Pace::Paused | Pace::Stalled))
            && held.sent != share
        {
            Some(format!("the move has stopped with {} of its {share} replicas sent", held.sent))
        } else {
            (!shape::is_divided(spec) && share != spec.replicas)
                .then(|| format!("it is placed with {share} replicas, not {}", spec.replicas))
        }
    }

    /// Whether the cluster's Work was made from an earlier generation of the template. That cannot
    /// be told for a kind without generations, or for a Pull member, whose Work has a stamp in its
    /// place.
    fn has_older_work(&self, cluster: &str) -> bool {
        let is_there =
            |work: &&Work| names::cluster_of(meta::namespace(&work.metadata)) == Some(cluster);
        let work = self.works.iter().find(is_there).filter(|work| !pull::is_pulled(work));
        let manifest = work.and_then(|work| work.spec.workload.manifests.first());
        let sent =
            manifest.and_then(|it| Section::Annotations.get(it, annotation::TEMPLATE_GENERATION));
        sent.and_then(|text| text.parse().ok())
            .is_some_and(|sent| Some(sent) < self.template.meta.generation)
    }
}
