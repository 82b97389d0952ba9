//! The rate of evictions by taint. Only an eviction that begins uses up a turn.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use evenkeel_api::ObjectKey;

/// Karmada evicts in three lanes, each at `--resource-eviction-rate`.
const LANES: u32 = 3;

#[derive(Default)]
pub(super) struct EvictionTurns {
    /// The bindings that are due, in the order in which they became so.
    line: Vec<ObjectKey>,
    /// These keep their turns until their evictions are stored.
    served: HashSet<ObjectKey>,
    last_turn: Option<Instant>,
}

impl EvictionTurns {
    /// How long the binding has yet to wait, if it is not its turn. Whoever asks when a turn is
    /// free gets it, so a binding that has stopped asking holds up no other.
    pub(super) fn wait(
        &mut self,
        key: &ObjectKey,
        between: Duration,
        now: Instant,
    ) -> Option<Duration> {
        if self.served.contains(key) {
            return None;
        }
        let gap = between / LANES;
        let until_free =
            self.last_turn.map_or(Duration::ZERO, |last| gap.saturating_sub(now - last));
        if until_free.is_zero() {
            self.line.retain(|waiting| waiting != key);
            self.served.insert(key.clone());
            self.last_turn = Some(now);
            return None;
        }
        let ahead = self.line.iter().position(|waiting| waiting == key).unwrap_or_else(|| {
            self.line.push(key.clone());
            self.line.len() - 1
        });
        Some(until_free.saturating_add(gap.saturating_mul(ahead.try_into().unwrap_or(u32::MAX))))
    }

    /// Returns the binding that is now first in line, if its turn may have come nearer.
    pub(super) fn leave(&mut self, key: &ObjectKey) -> Option<ObjectKey> {
        let waiting = self.line.len();
        self.line.retain(|other| other != key);
        let has_left = self.served.remove(key) || self.line.len() < waiting;
        self.line.first().filter(|_| has_left).cloned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BETWEEN: Duration = Duration::from_secs(21);

    fn key(number: u64) -> ObjectKey {
        ObjectKey::cluster_scoped(&number.to_string())
    }

    fn seconds(count: u64) -> Duration {
        Duration::from_secs(count)
    }

    #[test]
    fn turns_come_at_the_rate_and_in_order() {
        let (mut turns, start) = (EvictionTurns::default(), Instant::now());
        let waits = [0, 1, 2, 0, 2].map(|number| turns.wait(&key(number), BETWEEN, start));
        assert_eq!(waits, [None, Some(7), Some(14), None, Some(14)].map(|it| it.map(seconds)));
        assert_eq!(turns.wait(&key(1), BETWEEN, start + seconds(7)), None);
        assert_eq!(turns.wait(&key(2), BETWEEN, start + seconds(8)), Some(seconds(6)));
    }

    #[test]
    fn turns_that_were_given_up_delay_nobody() {
        let (mut turns, start) = (EvictionTurns::default(), Instant::now());
        let waits: Vec<_> =
            (0..13).map(|number| turns.wait(&key(number), BETWEEN, start)).collect();
        assert_eq!(waits[12], Some(seconds(84)));
        let woken: Vec<_> = (0..12).map(|number| turns.leave(&key(number))).collect();
        assert_eq!((&woken[11], turns.leave(&key(0))), (&Some(key(12)), None));
        assert_eq!(turns.wait(&key(12), BETWEEN, start + seconds(2)), Some(seconds(5)));
    }
}
