//! From single probes to the Ready condition.

use std::time::Duration;

use evenkeel_api::{Cluster, ClusterStatus, condition};
use jiff::Timestamp;

use crate::event::EventReason;

pub const READY: &str = "Ready";

pub fn is_ready(cluster: &Cluster) -> bool {
    condition::is_true(&cluster.status.conditions, READY)
}

/// When the cluster last became Ready, if it still is.
pub fn ready_since(cluster: &Cluster) -> Option<Timestamp> {
    let ready = condition::find(&cluster.status.conditions, READY);
    ready.filter(|_| is_ready(cluster)).map(|ready| ready.last_transition_time.0)
}

pub(super) const NEVER_HEARD: &str = "ClusterStatusNeverUpdated";

/// Says that a Pull member's agent has stopped reporting, unless the status says so already.
pub fn record_silence(status: &mut ClusterStatus, now: Timestamp) {
    let (reason, message) = match condition::find(&status.conditions, READY) {
        Some(ready) if ready.status == "Unknown" => return,
        Some(_) => {
            ("ClusterStatusUnknown", "Cluster status controller stopped posting cluster status.")
        }
        None => (NEVER_HEARD, "Cluster status controller never posted cluster status."),
    };
    condition::set(&mut status.conditions, READY, false, reason, message, now);
    for ready in status.conditions.iter_mut().filter(|condition| condition.type_ == READY) {
        ready.status = "Unknown".into();
    }
}

/// The outcome of one probe.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ProbeResult {
    Ready,
    /// The member answered with a success other than 200.
    NotReady,
    /// The member gave no answer, or an error.
    NotReachable {
        cause: String,
    },
    /// The Cluster and its Secret do not describe a usable connection.
    NoClient {
        cause: String,
    },
}

impl ProbeResult {
    pub fn is_ready(&self) -> bool {
        *self == Self::Ready
    }

    pub fn is_reachable(&self) -> bool {
        matches!(self, Self::Ready | Self::NotReady)
    }

    pub fn reason(&self) -> EventReason {
        match self {
            Self::Ready => EventReason::ClusterReady,
            Self::NotReady => EventReason::ClusterNotReady,
            Self::NotReachable { .. } => EventReason::ClusterNotReachable,
            Self::NoClient { .. } => EventReason::StatusCollectionFailed,
        }
    }

    /// The condition's message. A network error varies between probes, so it is left out.
    fn message(&self) -> String {
        match self {
            Self::Ready => "cluster is healthy and ready to accept workloads".into(),
            Self::NotReady => {
                "cluster is reachable but health endpoint responded without ok".into()
            }
            Self::NotReachable { .. } => "cluster is not reachable".into(),
            Self::NoClient { cause } => format!("failed to create a ClusterClient: {cause}"),
        }
    }

    /// All that is known, for an event or a log line.
    pub fn explanation(&self) -> String {
        match self {
            Self::NotReachable { cause } => format!("{}: {cause}", self.message()),
            _ => self.message(),
        }
    }

    pub fn is_recorded(&self, status: &ClusterStatus) -> bool {
        condition::find(&status.conditions, READY)
            .is_some_and(|ready| ready.reason == self.reason().as_str())
    }

    pub fn record(&self, status: &mut ClusterStatus, now: Timestamp) {
        let reason = self.reason().as_str();
        let message = self.message();
        condition::set(&mut status.conditions, READY, self.is_ready(), reason, &message, now);
    }
}

/// How long a change of readiness must last before it is published.
#[derive(Clone, Copy, Debug)]
pub struct Thresholds {
    pub success: Duration,
    pub failure: Duration,
}

/// The health to publish, which follows the probes once they agree for long enough.
#[derive(Clone, Debug, Default)]
pub struct SteadyHealth {
    published: Option<ProbeResult>,
    contradicted_since: Option<Duration>,
}

impl SteadyHealth {
    /// Takes in a probe made at `now` on a monotonic clock. The first one is believed at once.
    pub fn observe(
        &mut self,
        probe: ProbeResult,
        now: Duration,
        thresholds: Thresholds,
    ) -> &ProbeResult {
        let threshold = if probe.is_ready() { thresholds.success } else { thresholds.failure };
        let standing = self.published.take().filter(|published| {
            published.is_ready() != probe.is_ready()
                && now.saturating_sub(*self.contradicted_since.get_or_insert(now)) < threshold
        });
        if standing.is_none() {
            self.contradicted_since = None;
        }
        self.published.insert(standing.unwrap_or(probe))
    }

    /// Whether the member is not ready, and its latest probe agrees.
    pub fn is_failing(&self) -> bool {
        self.published.as_ref().is_some_and(|health| !health.is_ready())
            && self.contradicted_since.is_none()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn health(sign: char) -> ProbeResult {
        match sign {
            '+' => ProbeResult::Ready,
            '-' => ProbeResult::NotReachable { cause: "refused".into() },
            _ => ProbeResult::NoClient { cause: "no Secret".into() },
        }
    }

    #[test]
    fn readiness_changes_only_after_an_unbroken_run() {
        let thresholds =
            Thresholds { success: Duration::from_secs(20), failure: Duration::from_secs(30) };
        // One probe every 10 s: + is ready, - is unreachable, ? has no client.
        for (probes, expected) in [
            ("+----", "++++-"),
            ("-+++", "---+"),
            ("+---+---+", "+++++++++"),
            ("-++-++-", "-------"),
            ("+-?-?", "++++?"),
            ("-?-", "-?-"),
            ("+----+++----", "++++---++++-"),
        ] {
            let mut verdict = SteadyHealth::default();
            let published: Vec<_> = (probes.chars().zip(0..))
                .map(|(sign, step)| {
                    let now = Duration::from_secs(10 * step);
                    verdict.observe(health(sign), now, thresholds).clone()
                })
                .collect();
            assert_eq!(published, expected.chars().map(health).collect::<Vec<_>>(), "{probes}");
        }
    }

    #[test]
    fn a_threshold_of_zero_follows_every_probe() {
        let thresholds = Thresholds { success: Duration::ZERO, failure: Duration::ZERO };
        let mut verdict = SteadyHealth::default();
        for probe in "+-+".chars().map(health) {
            assert_eq!(verdict.observe(probe.clone(), Duration::ZERO, thresholds), &probe);
        }
    }

    #[test]
    fn another_network_error_is_not_another_status() {
        let [first, second] = ["refused", "timed out"].map(|cause| {
            let mut status = ClusterStatus::default();
            ProbeResult::NotReachable { cause: cause.into() }
                .record(&mut status, Timestamp::UNIX_EPOCH);
            status
        });
        assert_eq!(first, second);
        assert_eq!(first.conditions[0].reason, "ClusterNotReachable");
    }
}
