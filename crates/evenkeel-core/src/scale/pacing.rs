//! How far a proposal is followed now: the stabilization windows, and the policies that limit a change.
//!
//! Past proposals and changes are kept in memory alone. Whatever is not remembered is taken to speak
//! against a change, so a restart or a takeover can only delay one.

use std::time::{Duration, Instant};

use evenkeel_api::{FederatedHpaSpec, FederatedHpaStatus, ScalingPolicy, ScalingRules};
use jiff::{SignedDuration, Timestamp};

use super::ScaleSettings;
use super::footprint::LastRise;
use crate::facts::Now;

pub(crate) const LONGEST_PERIOD_SECONDS: i32 = 1800;
/// After so many periods without a proposal, the load may have been anything.
const PERIODS_IN_A_GAP: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    Up,
    Down,
}

impl Direction {
    pub(crate) fn default_policies(self) -> Vec<ScalingPolicy> {
        let policy = |r#type: &str, value| ScalingPolicy {
            r#type: r#type.into(),
            value,
            period_seconds: 15,
        };
        match self {
            Self::Up => vec![policy("Pods", 4), policy("Percent", 100)],
            Self::Down => vec![policy("Percent", 100)],
        }
    }
}

/// One direction's rules, with their defaults.
pub(super) struct Pace {
    direction: Direction,
    window: Duration,
    policies: Vec<ScalingPolicy>,
    selection: Selection,
    pub(super) tolerance: f64,
}

#[derive(Clone, Copy)]
enum Selection {
    Boldest,
    Mildest,
    Disabled,
}

impl Pace {
    pub(super) fn of(
        direction: Direction,
        spec: &FederatedHpaSpec,
        settings: &ScaleSettings,
    ) -> Self {
        let behavior = spec.behavior.clone().unwrap_or_default();
        let (rules, window) = match direction {
            Direction::Up => (behavior.scale_up, Duration::ZERO),
            Direction::Down => (behavior.scale_down, settings.downscale_stabilization),
        };
        let ScalingRules { stabilization_window_seconds, select_policy, policies, tolerance } =
            rules.unwrap_or_default();
        Self {
            direction,
            window: stabilization_window_seconds.map_or(window, seconds),
            policies: if policies.is_empty() { direction.default_policies() } else { policies },
            selection: match select_policy.as_deref() {
                Some("Disabled") => Selection::Disabled,
                Some("Min") => Selection::Mildest,
                _ => Selection::Boldest,
            },
            tolerance: tolerance.map_or(settings.tolerance, |it| it.approximate().max(0.0)),
        }
    }
}

/// What is remembered of one autoscaler.
#[derive(Debug, Default)]
pub struct ScaleHistory {
    /// The oldest first.
    proposals: Vec<(Instant, i32)>,
    /// By how much the count rose each time.
    changes: Vec<(Instant, i32)>,
    /// The latest time at which the count may have changed, by an unknown amount, before this began.
    unknown_change: Option<Timestamp>,
    /// The count as it was last seen or set.
    count: Option<i32>,
    pub(super) last_rise: LastRise,
}

impl ScaleHistory {
    /// Takes note of the count that the hub has. Returns the former one, if another writer has changed it.
    pub(super) fn observe(
        &mut self,
        replicas: i32,
        status: &FederatedHpaStatus,
        period: Duration,
        now: Now,
    ) -> Option<i32> {
        let last_seen = self.proposals.last().map(|(time, _)| now.steady.duration_since(*time));
        if last_seen.is_none() {
            // A process may have ended between its write of the count and that of the status.
            let is_unrecorded = ![0, replicas].contains(&status.desired_replicas);
            let recorded = status.last_scale_time.as_ref().map(|time| time.0.min(now.wall));
            self.unknown_change = if is_unrecorded { Some(now.wall) } else { recorded };
        }
        let former = self.count.replace(replicas).filter(|former| *former != replicas);
        let is_raised = former.is_some_and(|former| former < replicas);
        if is_raised || last_seen.is_none_or(|ago| ago > period * PERIODS_IN_A_GAP) {
            self.proposals.push((now.steady, replicas));
        }
        // With this on record, no policy slows the way back from a count that a tool has reset.
        if let Some(former) = former.filter(|_| !is_raised) {
            self.changes.push((now.steady, replicas - former));
        }
        former
    }

    /// Takes note of a write of the count. `is_certain` is false if its reply was lost.
    pub fn record(&mut self, (from, to): (i32, i32), is_certain: bool, now: Now) {
        let longest = seconds(LONGEST_PERIOD_SECONDS);
        self.changes.retain(|(time, _)| now.steady.duration_since(*time) < longest);
        self.changes.push((now.steady, to.saturating_sub(from)));
        self.count = is_certain.then_some(to);
    }

    /// Takes note of a proposal, and returns the count nearest to it on which a whole window agrees.
    pub(super) fn stabilize(
        &mut self,
        replicas: i32,
        proposal: i32,
        [up, down]: &[Pace; 2],
        now: Now,
    ) -> i32 {
        let age = |time: &Instant| now.steady.duration_since(*time);
        self.proposals.retain(|(time, _)| age(time) < up.window.max(down.window));
        let within = |window| {
            self.proposals.iter().filter(move |(time, _)| age(time) < window).map(|(_, it)| *it)
        };
        let least = within(up.window).fold(proposal, i32::min);
        let most = within(down.window).fold(proposal, i32::max);
        self.proposals.push((now.steady, proposal));
        replicas.max(least).min(most)
    }

    /// The furthest that the policies let the count go now.
    pub(super) fn limit(&self, replicas: i32, pace: &Pace, now: Now) -> i32 {
        let sign = if pace.direction == Direction::Up { 1 } else { -1 };
        let allowance = |policy: &ScalingPolicy| {
            let period = seconds(policy.period_seconds);
            // The status has whole seconds.
            let reach = SignedDuration::from_secs(i64::from(policy.period_seconds) + 1);
            if self.unknown_change.is_some_and(|time| now.wall.duration_since(time) < reach) {
                return 0;
            }
            let recent = self.changes.iter().filter(|it| now.steady.duration_since(it.0) < period);
            let risen: i64 = recent.map(|(_, change)| i64::from(*change)).sum();
            let value = i64::from(policy.value);
            let allowed = match policy.r#type.as_str() {
                "Percent" => {
                    (i64::from(replicas) - risen).saturating_mul(value).saturating_add(99) / 100
                }
                _ => value,
            };
            allowed.saturating_sub(sign * risen).max(0)
        };
        let allowances = pace.policies.iter().map(allowance);
        let allowed = match pace.selection {
            Selection::Boldest => allowances.max(),
            Selection::Mildest => allowances.min(),
            Selection::Disabled => None,
        };
        let limit = i64::from(replicas).saturating_add(sign * allowed.unwrap_or(0));
        limit.max(0).try_into().unwrap_or(i32::MAX)
    }
}

fn seconds(count: i32) -> Duration {
    Duration::from_secs(count.try_into().unwrap_or_default())
}
