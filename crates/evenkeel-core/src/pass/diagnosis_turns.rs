//! How often members are asked why pods do not start. A thousand ailing workloads must cost neither
//! a thousand lists of pods at once, nor a delay for those in other namespaces.

use std::collections::HashMap;
use std::time::{Duration, Instant};

const BETWEEN_TURNS: Duration = Duration::from_millis(200);
/// Turns that lie within this much are given at once.
const BURST: Duration = Duration::from_secs(2);

/// For each namespace, when the turns that it has been given will have been used.
#[derive(Default)]
pub(super) struct DiagnosisTurns(HashMap<String, Instant>);

impl DiagnosisTurns {
    /// Returns the time of the namespace's next turn, and takes it.
    pub(super) fn take(&mut self, namespace: &str, now: Instant) -> Instant {
        if self.0.len() == self.0.capacity() {
            self.0.retain(|_, used_at| *used_at > now);
        }
        let used_at = self.0.entry(namespace.into()).or_insert(now);
        *used_at = now.max(*used_at) + BETWEEN_TURNS;
        now + used_at.duration_since(now).saturating_sub(BURST)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_namespace_gets_ten_turns_at_once_and_then_five_a_second_at_no_cost_to_another() {
        let (mut turns, now) = (DiagnosisTurns::default(), Instant::now());
        let waits: Vec<_> =
            (0..15).map(|_| (turns.take("crowded", now) - now).as_millis()).collect();
        assert_eq!(waits[8..], [0, 0, 200, 400, 600, 800, 1000]);
        assert_eq!(turns.take("quiet", now), now);
    }
}
