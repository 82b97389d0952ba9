//! Whether a Pull member's agent is alive, judged by when the hub last heard from it.

use std::time::{Duration, Instant};

/// Times are the hub's own, since an agent's clock may be wrong.
#[derive(Clone, Copy, Debug)]
pub struct Heartbeat {
    /// The last sign of life; before the first, when the hub began to listen.
    pub heard_at: Instant,
    pub was_ready: bool,
    /// How long the agent had left to be heard from at the last review. `None` if it was silent.
    pub left: Option<Duration>,
}

impl Heartbeat {
    /// `is_ready` is what the Cluster's Ready condition says now.
    pub fn review(earlier: Option<Self>, is_ready: bool, grace: Duration, now: Instant) -> Self {
        // A change to Ready counts as a sign of life, since only the agent can have written it.
        let heard_at = earlier.filter(|it| it.was_ready || !is_ready).map_or(now, |it| it.heard_at);
        let left = grace.checked_sub(now.saturating_duration_since(heard_at));
        Self { heard_at, was_ready: is_ready, left }
    }

    pub fn is_reachable(self) -> bool {
        self.was_ready && self.left.is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agent_is_reachable_while_it_is_ready_and_was_heard_within_the_grace_period() {
        let (start, grace) = (Instant::now(), Duration::from_secs(40));
        let mut heartbeat: Option<Heartbeat> = None;
        for (second, renews_lease, is_ready, left, is_reachable) in [
            (0, false, true, Some(40), true),
            (30, false, true, Some(10), true),
            (35, true, true, Some(40), true),
            (76, false, true, None, false),
            (80, false, false, None, false),
            (90, false, true, Some(40), true),
            (95, true, false, Some(40), false),
        ] {
            let now = start + Duration::from_secs(second);
            heartbeat.iter_mut().filter(|_| renews_lease).for_each(|it| it.heard_at = now);
            let next = *heartbeat.insert(Heartbeat::review(heartbeat, is_ready, grace, now));
            assert_eq!(next.left, left.map(Duration::from_secs), "at {second}");
            assert_eq!(next.is_reachable(), is_reachable, "at {second}");
        }
    }
}
