//! One period of one FederatedHPA: whether it may act, what the members are asked, and what follows.

use evenkeel_api::FederatedHpa;

use super::footprint::{Ceiling, LastRise};
use super::pacing::Pace;
use super::proposal::{Evidence, Tolerance};
use super::report::{ABLE_TO_SCALE, METRICS_COMPLETE, SCALING_ACTIVE, SCALING_LIMITED};
use super::{
    Direction, Footprint, Load, LoadQuery, Metric, Report, Rescale, ScaleHistory, ScaleSettings,
};
use crate::binding::conditions::QUOTA_EXCEEDED;
use crate::event::EventReason;
use crate::facts::Now;
use crate::schedule::abridge;

const MOST_GAPS_NAMED: usize = 5;

pub struct Review<'a> {
    pub autoscaler: &'a FederatedHpa,
    /// The target's count on the hub.
    pub replicas: i32,
    /// The name of an older autoscaler with the same target.
    pub elder: Option<String>,
    pub footprint: Result<Footprint, String>,
    pub settings: &'a ScaleSettings,
}

/// Why the autoscaler does nothing: a condition's reason and message.
type Obstacle = (&'static str, String);

impl Review<'_> {
    /// What to ask each host of the footprint. `None` if no answer could matter.
    pub fn query(&self) -> Option<LoadQuery> {
        let is_measured = self.yields().is_none() && self.out_of_bounds().is_none();
        let metrics = Metric::all(self.autoscaler).ok().filter(|_| is_measured)?;
        let sources = metrics.into_iter().map(|metric| metric.source).collect();
        Some(LoadQuery { sources, warmup: self.settings.warmup })
    }

    /// `answers` has one for each host, in their order, if there was a query.
    pub fn decide(
        &self,
        answers: &[Result<Load, String>],
        history: &mut ScaleHistory,
        now: Now,
    ) -> (Report, Option<Rescale>) {
        let (replicas, spec) = (self.replicas, &self.autoscaler.spec);
        let mut report = Report::begin(self.autoscaler, now.wall);
        (report.status.current_replicas, report.status.desired_replicas) = (replicas, replicas);
        report.set(ABLE_TO_SCALE, true, "ReadyForNewScale", "The target's count can be read.");
        if let Some((reason, message)) = self.yields() {
            *history = ScaleHistory::default();
            report.forget_metrics();
            report.set(SCALING_ACTIVE, false, reason, &message);
            return (report, None);
        }
        let former = history.observe(replicas, &self.autoscaler.status, self.settings.period, now);
        if let Some(former) = former {
            let message = format!(
                "Another writer has changed the count from {former} to {replicas}. If that is a \
                 GitOps tool, leave the count out of the target's manifest."
            );
            report.tell(EventReason::ReplicasOverwritten, message);
        }
        if let Some(rescale) = self.out_of_bounds() {
            report.forget_metrics();
            report.unset(SCALING_ACTIVE);
            return (report, Some(rescale));
        }

        let paces = [Direction::Up, Direction::Down].map(|it| Pace::of(it, spec, self.settings));
        let [up, down] = &paces;
        let tolerance = Tolerance { up: up.tolerance, down: down.tolerance };
        self.footprint.iter().for_each(|it| history.last_rise.observe(it));
        let proposed = self.propose(answers, tolerance, &history.last_rise, &mut report);
        // A period without a proposal is on record too, or the first one after it would stand alone.
        let proposal = proposed.as_ref().map_or(replicas, |it| it.to);
        let stable = history.stabilize(replicas, proposal, &paces, now);
        let Some(Rescale { why, .. }) = proposed else {
            report.unset(SCALING_LIMITED);
            return (report, None);
        };
        if stable != proposal {
            let reason =
                if proposal > stable { "ScaleUpStabilized" } else { "ScaleDownStabilized" };
            let message = format!("The metrics have not asked for {proposal} for a whole window.");
            report.set(ABLE_TO_SCALE, true, reason, &message);
        }
        let rates = [down, up].map(|pace| history.limit(replicas, pace, now));
        let to = self.limited(stable, rates, &mut report);
        if let Ok(Footprint { ceiling: Some(Ceiling { admitted, why }), .. }) = &self.footprint
            && to.min(replicas) > *admitted
        {
            let message = format!("Only {admitted} of {replicas} replicas are placed: {why}.");
            report.set(SCALING_LIMITED, true, QUOTA_EXCEEDED, &message);
        }
        (report, (to != replicas).then_some(Rescale { to, why }))
    }

    fn bounds(&self) -> (i32, i32) {
        let spec = &self.autoscaler.spec;
        let least = spec.min_replicas.unwrap_or(1).max(1);
        (least, spec.max_replicas.max(least))
    }

    /// Whose the count is, if it is not this autoscaler's.
    fn yields(&self) -> Option<Obstacle> {
        if let Some(elder) = &self.elder {
            let message =
                format!("The older FederatedHPA {elder} has the same target. Delete one.");
            Some(("AmbiguousSelector", message))
        } else if self.replicas <= 0 {
            Some((
                "ScalingDisabled",
                "The target is at 0, and stays there until it is raised.".into(),
            ))
        } else if self.footprint.as_ref().is_ok_and(Footprint::sizes_itself) {
            let message = "The copies' sizes are left to autoscalers in the members. Remove those, \
                           and any retain-replicas label, or delete this FederatedHPA.";
            Some(("MemberAutoscaler", message.into()))
        } else {
            None
        }
    }

    /// The bounds are the user's order, and hold whatever is known of the load.
    fn out_of_bounds(&self) -> Option<Rescale> {
        let (least, most) = self.bounds();
        let to = self.replicas.clamp(least, most);
        let why = if to > self.replicas { "below minReplicas" } else { "above maxReplicas" };
        (to != self.replicas).then(|| Rescale { to, why: format!("the count was {why}") })
    }

    /// The highest of the metrics' proposals. With anything unknown, that is no less than the count.
    fn propose(
        &self,
        answers: &[Result<Load, String>],
        tolerance: Tolerance,
        last_rise: &LastRise,
        report: &mut Report,
    ) -> Option<Rescale> {
        let (metrics, footprint) = match (Metric::all(self.autoscaler), &self.footprint) {
            (Ok(metrics), Ok(footprint)) => (metrics, footprint),
            (Err(why), _) => {
                report.blocked("InvalidMetricSourceType", &why);
                return None;
            }
            (_, Err(why)) => {
                report.blocked("FailedGetBinding", why);
                return None;
            }
        };
        let (mut loads, mut gaps) = (Vec::new(), Vec::new());
        for (index, host) in footprint.hosts.iter().enumerate() {
            let cluster = &host.cluster;
            match answers.get(index) {
                Some(Ok(load)) => loads.push((host, load)),
                Some(Err(why)) => gaps.push(format!("{cluster} has given no metrics: {why}")),
                None => gaps.push(format!("{cluster} has not been asked")),
            }
            if host.sizes_itself {
                gaps.push(format!("{cluster} leaves its copy's size to an autoscaler of its own"));
            }
        }
        let evidence =
            Evidence { footprint, loads: &loads, replicas: self.replicas, tolerance, last_rise };
        let (mut proposals, mut failure) = (Vec::new(), None);
        report.status.current_metrics.clear();
        for (index, metric) in metrics.iter().enumerate() {
            let source = &metric.source;
            match evidence.propose(index, metric, &mut gaps) {
                Ok(proposal) => {
                    report.status.current_metrics.push(source.status(proposal.level));
                    proposals.push((proposal.replicas, source));
                }
                Err(why) => {
                    gaps.push(format!("{source} is unknown: {why}"));
                    failure.get_or_insert(source.failure());
                }
            }
        }

        let unknown = abridge(&gaps, MOST_GAPS_NAMED, "; ");
        if gaps.is_empty() {
            report.set(
                METRICS_COMPLETE,
                true,
                "AllReported",
                "Every member has given every metric.",
            );
        } else {
            let message = format!("The count is not lowered while {unknown}.");
            report.set(METRICS_COMPLETE, false, "PartialData", &message);
        }
        let Some((highest, source)) = proposals.into_iter().max_by_key(|(count, _)| *count) else {
            report.inactive(failure.unwrap_or("FailedGetResourceMetric"), &unknown);
            return None;
        };
        report.set(
            SCALING_ACTIVE,
            true,
            "ValidMetricFound",
            &format!("The count follows {source}."),
        );
        let to = if gaps.is_empty() { highest } else { highest.max(self.replicas) };
        let why = if to > self.replicas {
            format!("{source} is above its target")
        } else {
            "every metric is below its target".into()
        };
        Some(Rescale { to, why })
    }

    /// `wanted`, within the bounds and within the lowest and highest counts that the policies allow.
    fn limited(&self, wanted: i32, [lowest, highest]: [i32; 2], report: &mut Report) -> i32 {
        let (least, most) = self.bounds();
        let to = wanted.min(most.min(highest)).max(least.max(lowest));
        let (reason, limit) = match to {
            _ if to == wanted => {
                let message = "No bound or policy holds the count back.";
                report.set(SCALING_LIMITED, false, "DesiredWithinRange", message);
                return to;
            }
            _ if to < wanted && to == most => ("TooManyReplicas", "maxReplicas"),
            _ if to < wanted => ("ScaleUpLimit", "behavior.scaleUp"),
            _ if to == least => ("TooFewReplicas", "minReplicas"),
            _ => ("ScaleDownLimit", "behavior.scaleDown"),
        };
        let message = format!("The metrics ask for {wanted}, and {limit} allows {to}.");
        report.set(SCALING_LIMITED, true, reason, &message);
        to
    }
}
