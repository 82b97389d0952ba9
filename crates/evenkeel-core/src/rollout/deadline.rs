//! Telling a slow release from one that has stopped.

use std::time::Duration;

use evenkeel_api::{ReleaseProgress, Time};
use jiff::Timestamp;
use serde_json::Value;

use super::site::{Knowledge, Site};

const USUAL: Duration = Duration::from_secs(600);
const WATCH_AT_LEAST: Duration = Duration::from_secs(30);

/// The policy's, else a Deployment's own.
pub(super) fn length(by_policy: Option<i32>, spec: &Value) -> Duration {
    let seconds = by_policy.map(i64::from).or(spec["progressDeadlineSeconds"].as_i64());
    seconds.and_then(|it| it.try_into().ok()).map_or(USUAL, Duration::from_secs)
}

/// Only more than has ever been done is progress, or pods that crash and come back would hide a stall.
pub(super) fn track(
    earlier: Option<&ReleaseProgress>,
    sites: &[Site],
    now: Timestamp,
) -> ReleaseProgress {
    let awaited = || sites.iter().filter(|site| site.is_awaited());
    let done_in = |site: &Site| match site.knowledge {
        Knowledge::Current => {
            1 + site.pods.updated.min(site.pods.desired)
                + site.new_and_available()
                + i64::from(site.is_up())
        }
        Knowledge::Standing | Knowledge::Awaited => 1,
    };
    let done = awaited().filter(|site| site.has_goal).map(done_in).sum();
    // After a shrink, the earlier best may be out of reach.
    let most = awaited().map(|site| 2 + 2 * site.size.max(site.pods.desired)).sum();
    match earlier {
        Some(earlier) if done <= earlier.done => {
            ReleaseProgress { done: earlier.done.min(most), ..earlier.clone() }
        }
        _ => ReleaseProgress { done, last_progress_time: Time(crate::whole_seconds(now)) },
    }
}

/// When the deadline passes. Time in which no control plane ran is not the release's fault, so one
/// that has just started first gives it a while.
pub(super) fn due(
    progress: &ReleaseProgress,
    length: Duration,
    watched_since: Timestamp,
) -> Timestamp {
    let after = |time: Timestamp, span| time.checked_add(span).unwrap_or(Timestamp::MAX);
    // The stored time was rounded down.
    let idle_enough =
        after(progress.last_progress_time.0, length.saturating_add(Duration::from_secs(1)));
    idle_enough.max(after(watched_since, length.min(WATCH_AT_LEAST)))
}
