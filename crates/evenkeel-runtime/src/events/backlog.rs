//! Which event is written when, and with what count.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::hash::{BuildHasher, Hash};
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

/// Of new events, and again of repeats.
const MOST_WAITING: usize = 1024;
const REMIND_AFTER: Duration = Duration::from_secs(600);
/// The pause between two writes of one event doubles from a second up to this.
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
/// Past this many tallies, those that are older than [`REMIND_AFTER`] go. The rate of writes
/// bounds the others.
const KEPT_ANYWAY: usize = 4096;

/// What it means when an event is published again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repeat {
    /// It has happened so many more times.
    Counted(u32),
    /// It still holds, and is published at every look. That counts once in ten minutes.
    Reminder,
}

/// What is known of one event and its repeats.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tally {
    identity: u64,
    /// Names its object.
    pub(super) serial: u64,
    pub(super) count: i32,
    pub(super) first: Timestamp,
    pub(super) last: Timestamp,
    /// How many there were before this one.
    pub(super) writes: u32,
    /// The count at the last write that succeeded.
    stored: i32,
    /// The part of the count that its object leaves out.
    left_out: i32,
    written_at: Instant,
    is_waiting: bool,
}

impl Tally {
    /// The count on its object.
    pub(super) fn shown(&self) -> i32 {
        self.count.saturating_sub(self.left_out).max(1)
    }

    /// For a new object that leaves out what the last one has shown.
    pub(super) fn afresh(self) -> Self {
        Self { left_out: self.stored, ..self }
    }

    fn pause(&self) -> Duration {
        Duration::from_secs(2_u64.saturating_pow(self.writes.saturating_sub(1))).min(LONGEST_PAUSE)
    }
}

/// An event waits once, however often it is repeated meanwhile. Repeats have their own room and
/// go last, so that they hold up no new event.
pub(super) struct Backlog<E> {
    /// By the event's identity.
    tallies: HashMap<u64, Tally>,
    new: VecDeque<(u64, E)>,
    /// By when each is due, and its identity.
    repeats: BTreeMap<(Instant, u64), E>,
    prune_at: usize,
}

impl<E> Default for Backlog<E> {
    fn default() -> Self {
        let (tallies, new, repeats) = Default::default();
        Self { tallies, new, repeats, prune_at: KEPT_ANYWAY }
    }
}

impl<E> Backlog<E> {
    /// The hash has a random key, so no two processes give an event the same name.
    pub(super) fn identity(&self, parts: impl Hash) -> u64 {
        self.tallies.hasher().hash_one(parts)
    }

    /// Returns whether one more event now waits.
    pub(super) fn offer(
        &mut self,
        identity: u64,
        event: E,
        repeat: Repeat,
        (now, wall): (Instant, Timestamp),
    ) -> bool {
        let times = match repeat {
            Repeat::Counted(times) => i32::try_from(times).unwrap_or(i32::MAX),
            Repeat::Reminder => 1,
        };
        let Some(tally) = self.tallies.get_mut(&identity) else {
            if self.new.len() >= MOST_WAITING {
                return false;
            }
            self.prune(now);
            let tally = Tally {
                identity,
                serial: self.identity((identity, wall)),
                count: times,
                first: wall,
                last: wall,
                writes: 0,
                stored: 0,
                left_out: 0,
                written_at: now,
                is_waiting: true,
            };
            self.tallies.insert(identity, tally);
            self.new.push_back((identity, event));
            return true;
        };
        let has_room = self.repeats.len() < MOST_WAITING;
        let is_reminder_due =
            has_room && !tally.is_waiting && now >= tally.written_at + REMIND_AFTER;
        if repeat == Repeat::Reminder && !is_reminder_due {
            return false;
        }
        (tally.count, tally.last) = (tally.count.saturating_add(times), wall);
        // Without room, the count goes out with the next repeat.
        if tally.is_waiting || !has_room {
            return false;
        }
        tally.is_waiting = true;
        self.repeats.insert((now.max(tally.written_at + tally.pause()), identity), event);
        true
    }

    /// The next event to write, or else when one will be due.
    pub(super) fn take(&mut self, now: Instant) -> Result<(E, Tally), Option<Instant>> {
        let (identity, event) = match self.new.pop_front() {
            Some(new) => new,
            None => {
                let repeat = self.repeats.first_entry().ok_or(None)?;
                let (due, identity) = *repeat.key();
                if due > now {
                    return Err(Some(due));
                }
                (identity, repeat.remove())
            }
        };
        let tally = self.tallies.get_mut(&identity).ok_or(Some(now))?;
        let to_write = *tally;
        (tally.writes, tally.written_at) = (tally.writes.saturating_add(1), now);
        tally.is_waiting = false;
        Ok((event, to_write))
    }

    pub(super) fn note_stored(&mut self, written: &Tally) {
        if let Some(tally) = self.tallies.get_mut(&written.identity) {
            (tally.stored, tally.left_out) = (written.count, written.left_out);
        }
    }

    fn prune(&mut self, now: Instant) {
        if self.tallies.len() >= self.prune_at {
            self.tallies.retain(|_, it| it.is_waiting || now < it.written_at + REMIND_AFTER);
            self.prune_at = KEPT_ANYWAY.max(self.tallies.len() + MOST_WAITING);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ONCE: Repeat = Repeat::Counted(1);

    /// A backlog whose events are their own identities, on a clock that counts seconds.
    struct Bench(Backlog<u64>, Instant);

    impl Bench {
        fn new() -> Self {
            Self(Backlog::default(), Instant::now())
        }

        fn offer(&mut self, second: u32, event: u64, repeat: Repeat) {
            let wall = Timestamp::from_second(second.into()).unwrap();
            self.0.offer(event, event, repeat, (self.1 + Duration::from_secs(second.into()), wall));
        }

        fn write(&mut self, second: u32) -> Vec<(u64, Tally)> {
            let now = self.1 + Duration::from_secs(second.into());
            std::iter::from_fn(|| self.0.take(now).ok()).collect()
        }

        /// Each write in an hour, as its second, its count and its `lastTimestamp`.
        fn play(offers: &[(u32, Repeat)]) -> Vec<(u32, i32, i64)> {
            let (mut bench, mut writes) = (Self::new(), Vec::new());
            for second in 0..3600 {
                let due = offers.iter().filter(|(at, _)| *at == second);
                due.for_each(|(_, repeat)| bench.offer(second, 7, *repeat));
                let written = bench.write(second).into_iter();
                writes.extend(written.map(|(_, it)| (second, it.count, it.last.as_second())));
            }
            writes
        }
    }

    #[test]
    fn what_happens_again_is_counted_and_what_lasts_is_recalled_every_ten_minutes() {
        let looks = |seconds: &[u32]| seconds.iter().map(|at| (*at, Repeat::Reminder)).collect();
        for (offers, writes) in [
            (vec![(0, ONCE), (90, ONCE)], vec![(0, 1, 0), (90, 2, 90)]),
            (vec![(0, ONCE), (0, Repeat::Counted(3))], vec![(0, 4, 0)]),
            (
                vec![(0, ONCE), (1, ONCE), (2, ONCE), (4, ONCE), (5, ONCE)],
                vec![(0, 1, 0), (1, 2, 1), (3, 3, 2), (7, 5, 5)],
            ),
            (looks(&[0, 0, 1, 599]), vec![(0, 1, 0)]),
            (looks(&[0, 599, 600, 600, 601]), vec![(0, 1, 0), (600, 2, 600)]),
            (vec![(0, Repeat::Reminder), (30, ONCE)], vec![(0, 1, 0), (30, 2, 30)]),
            (vec![(0, Repeat::Counted(u32::MAX)), (0, ONCE)], vec![(0, i32::MAX, 0)]),
        ] {
            assert_eq!(Bench::play(&offers), writes, "{offers:?}");
        }
    }

    #[test]
    fn a_fresh_object_shows_only_what_no_earlier_one_has() {
        let mut bench = Bench::new();
        for (minute, (is_gone, succeeds, shown)) in (0..).zip([
            (false, false, 1),
            (true, true, 2),
            (true, true, 1),
            (false, true, 2),
            (true, false, 1),
            (true, true, 2),
        ]) {
            bench.offer(minute * 60, 7, ONCE);
            let due = bench.write(minute * 60)[0].1;
            let written = if is_gone { due.afresh() } else { due };
            assert_eq!(written.shown(), shown, "{minute}");
            if succeeds {
                bench.0.note_stored(&written);
            }
        }
    }

    #[test]
    fn an_event_that_flaps_is_written_ever_less_often_and_no_repeat_is_lost() {
        let writes = Bench::play(&Vec::from_iter((0..3000).map(|second| (second, ONCE))));
        assert_eq!((writes.len(), writes.last()), (19, Some(&(3211, 3000, 2999))));
    }

    #[test]
    fn repeats_take_no_room_from_a_new_event_and_go_after_it() {
        let (mut bench, most) = (Bench::new(), MOST_WAITING as u64);
        for event in 0..=most {
            bench.offer(0, event, ONCE);
            bench.write(0);
        }
        (0..=most).for_each(|event| bench.offer(5, event, ONCE));
        bench.offer(5, 9999, ONCE);
        let written = bench.write(5);
        assert_eq!((written[0].0, written.len()), (9999, MOST_WAITING + 1));

        bench.offer(9, most, ONCE);
        assert_eq!(bench.write(9)[0].1.count, 3, "the repeat that found no room counts");
    }

    #[test]
    fn an_event_that_found_no_room_is_no_repeat() {
        let (mut bench, most) = (Bench::new(), MOST_WAITING as u64);
        (0..=most).for_each(|event| bench.offer(0, event, Repeat::Reminder));
        assert_eq!(bench.write(0).len(), MOST_WAITING);

        bench.offer(1, most, Repeat::Reminder);
        assert_eq!(bench.write(1)[0].1.writes, 0);
    }

    #[test]
    fn old_tallies_make_way_and_a_forgotten_event_gets_a_new_object() {
        let mut bench = Bench::new();
        bench.offer(0, 0, ONCE);
        let first = bench.write(0)[0].1;
        for event in 1..100_000 {
            bench.offer(event / 10, event.into(), ONCE);
            bench.write(event / 10);
            assert!(bench.0.tallies.len() <= 6001 + MOST_WAITING);
        }
        bench.offer(10_000, 0, ONCE);
        let again = bench.write(10_000)[0].1;
        assert!(again.count == 1 && again.serial != first.serial, "{again:?}");
    }
}
