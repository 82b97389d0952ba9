//! The count that one metric asks for, from the members' sums. With one member and no surge, this is
//! Kubernetes' arithmetic.

use evenkeel_api::{MetricLevel, Quantity};

use super::footprint::LastRise;
use super::load::Group;
use super::metric::Target;
use super::{Aggregation, Footprint, Host, Load, Metric, Reading, Tally};

/// Keeps 1.1 × 10 from being rounded up to 12.
const ROUNDING_ERROR: f64 = 1e-9;
const UNMEASURED: &str = "none of its pods has been measured";

/// How far below and above its target a metric may be with no change, as fractions of the target.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tolerance {
    pub(super) down: f64,
    pub(super) up: f64,
}

#[derive(Debug, PartialEq)]
pub(super) struct Proposal {
    pub(super) replicas: i32,
    pub(super) level: MetricLevel,
}

/// What the members have answered.
pub(super) struct Evidence<'a> {
    pub(super) footprint: &'a Footprint,
    pub(super) loads: &'a [(&'a Host, &'a Load)],
    /// The hub's count, which is above 0.
    pub(super) replicas: i32,
    pub(super) tolerance: Tolerance,
    pub(super) last_rise: &'a LastRise,
}

impl Evidence<'_> {
    /// For the metric at `index` of the query. Each member whose part of it is unknown is added to
    /// `gaps`. The others are then taken to be typical, which only a rise may rely on.
    pub(super) fn propose(
        &self,
        index: usize,
        metric: &Metric,
        gaps: &mut Vec<String>,
    ) -> Result<Proposal, String> {
        let (mut heard, mut tally, mut values) = (Vec::new(), Tally::default(), Vec::new());
        let (mut ready, mut stalled) = (0.0, Vec::new());
        for (host, load) in self.loads {
            let mut lacks = |why: &str| {
                gaps.push(format!("{} has no {}: {why}", host.cluster, metric.source));
            };
            let has_share = self.footprint.pods(self.replicas, [*host].into_iter()) > 0.0;
            match load.readings.get(index) {
                Some(Ok(Reading::Whole(value))) => {
                    values.push(*value);
                    if has_share && load.ready_pods == 0 {
                        gaps.push(format!("{} has no pod that is ready", host.cluster));
                        stalled.push(&host.cluster);
                    }
                }
                Some(Ok(Reading::Pods(part))) if has_share && part.measured.pods == 0.0 => {
                    lacks(UNMEASURED);
                    stalled.push(&host.cluster);
                }
                Some(Ok(Reading::Pods(part))) => {
                    if part.is_blind() {
                        lacks(UNMEASURED);
                    }
                    tally = tally + part;
                }
                unread => {
                    lacks(
                        unread.and_then(|it| it.as_ref().err()).map_or("it was left out", |it| it),
                    );
                    continue;
                }
            }
            heard.push(*host);
            ready += load.ready_pods as f64;
        }
        if heard.is_empty() {
            return Err("no member has reported it".into());
        }
        // A queue that all members share is as long whichever of them are heard, and all work on it.
        let is_shared = metric.aggregation == Aggregation::Max;
        if is_shared && matches!(metric.target, Target::Average(_)) {
            heard = self.footprint.hosts.iter().collect();
        }
        // A stalled member gets its part of a rise, and may serve nothing with it. If all that are to
        // stay have stalled, the copies that are leaving stand in for them. If the stalled ones got
        // all of the last rise, the others have no room, and another would not relieve them either.
        let serving = heard.iter().copied().filter(|it| !stalled.contains(&&it.cluster));
        let serving = self.footprint.pods(self.replicas, serving);
        let expected = if serving > 0.0 && !self.last_rise.went_only_to(&stalled) {
            serving
        } else {
            self.footprint.pods(self.replicas, heard.into_iter())
        };
        if expected <= 0.0 {
            return Err("only members that are to run none of the pods have reported it".into());
        }
        let basis = Basis { replicas: self.replicas, expected, tolerance: self.tolerance };
        let combine = |one: f64, other: f64| if is_shared { one.max(other) } else { one + other };
        match values.into_iter().reduce(combine) {
            Some(value) => basis.by_whole(value, metric.target, ready),
            None => basis.by_pods(&tally, metric.target),
        }
    }
}

struct Basis {
    replicas: i32,
    /// The pods that `replicas` stands for, in the members that have been heard and serve.
    expected: f64,
    tolerance: Tolerance,
}

impl Basis {
    fn by_pods(&self, tally: &Tally, target: Target) -> Result<Proposal, String> {
        let Tally { measured, usage, unready, missing, .. } = *tally;
        if measured.pods == 0.0 {
            return Err("no pod that is ready has been measured".into());
        }
        let average_value = Some(thousandths((usage / measured.pods).floor()));
        let mut level = MetricLevel { average_value, ..MetricLevel::default() };
        let percent = |usage: f64, pods: Group| (usage * 100.0 / pods.requests).floor();
        let ratio_of = |usage: f64, pods: Group| match target {
            Target::Utilization(wanted) => percent(usage, pods) / wanted,
            Target::Average(wanted) | Target::Value(wanted) => (usage / pods.pods).floor() / wanted,
        };
        let usage_if_busy = match target {
            Target::Utilization(wanted) => {
                if let Some(container) = &tally.unrequested_by {
                    return Err(format!("container {container} does not request it"));
                } else if measured.requests <= 0.0 {
                    return Err("the pods request none of it".into());
                }
                level.average_utilization = Some(percent(usage, measured) as i32);
                missing.requests * wanted.max(100.0) / 100.0
            }
            Target::Average(wanted) | Target::Value(wanted) => missing.pods * wanted,
        };

        // Pods of which nothing is known are taken to speak against the change.
        let replicas = if ratio_of(usage, measured) > 1.0 {
            // Those beyond the count are a surge, and will not stay to share the load.
            let pods = measured + (unready + missing).at_most(self.expected - measured.pods);
            self.resized(ratio_of(usage, pods).max(1.0), pods.pods)
        } else {
            let pods = measured + missing;
            self.resized(ratio_of(usage + usage_if_busy, pods).min(1.0), pods.pods)
        };
        Ok(Proposal { replicas, level })
    }

    fn by_whole(&self, value: f64, target: Target, ready: f64) -> Result<Proposal, String> {
        let mut level = MetricLevel::default();
        let replicas = match target {
            Target::Average(wanted) => {
                level.average_value = Some(thousandths((value / self.expected).ceil()));
                self.resized(value / wanted / self.expected, self.expected)
            }
            _ if ready == 0.0 => return Err("no pod is ready".into()),
            Target::Value(wanted) | Target::Utilization(wanted) => {
                level.value = Some(thousandths(value));
                self.resized(value / wanted, ready)
            }
        };
        Ok(Proposal { replicas, level })
    }

    /// The count for `pods` that are at `ratio` times their target.
    ///
    /// In a surge there are more pods than the count. If they share a load, the need is `ratio` times
    /// all of them; if each uses as much however many there are, as with memory, it is `ratio` times
    /// the count. A rise goes by the lower of the two, and a fall by the higher. So pods that do not
    /// start keep their part of a lower count, and the others are not left with too few.
    fn resized(&self, ratio: f64, pods: f64) -> i32 {
        let count_for = |pods: f64| {
            (ratio * pods * f64::from(self.replicas) / self.expected - ROUNDING_ERROR).ceil() as i32
        };
        if ratio > 1.0 + self.tolerance.up {
            count_for(pods.min(self.expected)).max(self.replicas)
        } else if ratio < 1.0 - self.tolerance.down {
            count_for(pods.max(self.expected)).min(self.replicas).max(0)
        } else {
            self.replicas
        }
    }
}

fn thousandths(amount: f64) -> Quantity {
    format!("{amount:.0}m").parse().unwrap_or_default()
}
