//! Putting a copy right again and again: how often that is done, and when it counts as a fight.

use std::time::{Duration, Instant};

use evenkeel_api::Work;

use super::drift;
use crate::interpret::kinds;
use crate::work::member::{Receipt, Seen};

/// Bounds the cost of a fight with a controller in the member.
const BETWEEN_REPAIRS: Duration = Duration::from_secs(1);
/// This many repairs of one copy, each within `FIGHT_IS_OVER_AFTER` of the last, are reported as a
/// fight with something in the member.
const REPAIRS_IN_A_FIGHT: u32 = 3;
const FIGHT_IS_OVER_AFTER: Duration = Duration::from_secs(120);

/// A write and what the member made of it, so that its defaults are not taken for drift.
#[derive(Clone)]
pub struct LastWrite {
    pub manifest: u64,
    pub result: Receipt,
    pub at: Instant,
    /// It left the copy at another size than the manifest's.
    pub spared_size: bool,
    /// How often in a row the same manifest had to be put back.
    pub repairs: u32,
    pub fight: Option<String>,
}

impl LastWrite {
    /// How long the same manifest must wait before it is written again.
    pub fn too_soon(&self, now: Instant) -> Option<Duration> {
        BETWEEN_REPAIRS.checked_sub(now - self.at)
    }

    /// Who keeps changing which field, unless that has ceased.
    pub fn fight(&self, now: Instant) -> Option<String> {
        self.fight.clone().filter(|_| self.is_recent(now))
    }

    /// How many repairs in a row there will have been, if the copy is now written again.
    pub fn repairs_with(&self, existing: Option<&Seen>, now: Instant) -> u32 {
        let has_changed = existing.is_some_and(|seen| seen.receipt.digest != self.result.digest);
        if self.is_recent(now) { self.repairs.saturating_add(has_changed.into()) } else { 0 }
    }

    fn is_recent(&self, now: Instant) -> bool {
        now - self.at < FIGHT_IS_OVER_AFTER
    }
}

pub fn is_a_fight(repairs: u32) -> bool {
    repairs >= REPAIRS_IN_A_FIGHT
}

/// Whether the copy is still what the member made of this manifest, and so needs no comparing.
pub fn is_as_written(
    work: &Work,
    ordinal: usize,
    existing: &Seen,
    last: Option<&LastWrite>,
) -> bool {
    let is_retained =
        work.spec.workload.manifests.get(ordinal).is_some_and(kinds::retains_replicas);
    // A write that left the size alone did not make what the manifest asks for.
    let is_result = |it: &LastWrite| it.result.digest == existing.receipt.digest && !it.spared_size;
    (!drift::spares_size(work) || is_retained)
        && (last.is_some_and(is_result) || existing.is_as_accepted(work, ordinal))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{deployment, seen};

    #[test]
    fn repairs_are_paced_and_counted_until_the_copy_is_left_in_peace() {
        let (at, [written, changed]) =
            (Instant::now(), [2, 3].map(|size| seen(&deployment(size).object)));
        let (result, fight) = (written.receipt.clone(), Some("a rival".to_owned()));
        let last = LastWrite { manifest: 0, result, at, spared_size: false, repairs: 2, fight };
        let [soon, later] = [BETWEEN_REPAIRS / 2, FIGHT_IS_OVER_AFTER].map(|delay| at + delay);
        assert_eq!([soon, later].map(|now| last.too_soon(now)), [Some(BETWEEN_REPAIRS / 2), None]);
        assert_eq!([soon, later].map(|now| last.fight(now).is_some()), [true, false]);
        let counts = [(&changed, soon), (&written, soon), (&changed, later)]
            .map(|(it, now)| last.repairs_with(Some(it), now));
        assert_eq!(counts.map(is_a_fight), [true, false, false]);
    }
}
