//! The rule of a safe move, on numbers alone. Receivers grow as far as the surge budget allows.
//! Donors hold as many replicas as the receivers have yet to bring up, and release the rest.

/// What a cluster is known to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum KnownState {
    /// Made for the Work's present generation.
    Current {
        available: i32,
        shrinks_blindly: bool,
    },
    Awaited,
    Unreachable,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Share {
    pub(super) want: i32,
    pub(super) sent: i32,
    pub(super) is_receiver: bool,
    pub(super) may_grow: bool,
    /// How many extra replicas the copy must keep when it shrinks, because a shrink in the middle
    /// of a rollout may end that many available pods too. It does not apply to a copy that goes
    /// altogether.
    pub(super) margin: i32,
    pub(super) report: KnownState,
}

/// Budgets, in replicas.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Limits {
    pub(super) surge: Option<i64>,
    pub(super) unavailable: i64,
}

impl Share {
    pub(super) fn up(&self) -> i32 {
        match self.report {
            KnownState::Current { available, .. } => available.min(self.sent),
            KnownState::Awaited | KnownState::Unreachable => 0,
        }
    }

    /// What a receiver has yet to bring up, not counting what its own shrinking may take.
    pub(super) fn lack(&self) -> i32 {
        let at_risk = if self.shrinks_blindly() { self.surplus() } else { 0 };
        if self.is_receiver { excess(self.want, excess(self.up(), at_risk)) } else { 0 }
    }

    pub(super) fn surplus(&self) -> i32 {
        excess(self.sent, self.want)
    }

    /// The part of the surplus that can go without taking an available replica with it.
    fn idle_surplus(&self) -> i32 {
        if self.shrinks_blindly() { 0 } else { self.surplus().min(excess(self.sent, self.up())) }
    }

    /// The surplus of a receiver whose share was lowered again, beyond the replicas that it has up.
    /// It cannot be shed safely, but it serves nothing, so it must not count among the replicas
    /// being held.
    fn hollow_surplus(&self) -> i32 {
        if self.is_receiver && self.shrinks_blindly() {
            excess(self.surplus(), self.up())
        } else {
            0
        }
    }

    pub(super) fn shrinks_blindly(&self) -> bool {
        matches!(self.report, KnownState::Current { shrinks_blindly: true, .. }) && self.up() > 0
    }
}

/// The next size of each Work, in the order of `shares`.
pub(super) fn step(shares: &[Share], limits: Limits) -> Vec<i32> {
    let mut sizes: Vec<_> = shares.iter().map(|share| share.sent).collect();
    grow(shares, &mut sizes, limits.surge);
    release(shares, &mut sizes, limits.unavailable);
    keep_margins(shares, &mut sizes, limits.unavailable);
    sizes
}

fn grow(shares: &[Share], sizes: &mut [i32], surge: Option<i64>) {
    let running =
        |share: &Share| if share.report == KnownState::Unreachable { 0 } else { share.sent };
    let mut room = surge.map_or(i64::MAX, |surge| {
        total(shares, |share| share.want).saturating_add(surge) - total(shares, running)
    });
    // Smallest first, each with an even part of the room, so that no slow cluster takes it all.
    let mut short: Vec<_> =
        shares.iter().zip(sizes).filter(|(s, _)| s.want > s.sent && s.may_grow).collect();
    short.sort_by_key(|(share, _)| excess(share.want, share.sent));
    let mut waiting =
        short.iter().filter(|(s, _)| s.report != KnownState::Unreachable).count() as u64;
    for (share, size) in short {
        if share.report == KnownState::Unreachable && surge.is_some() {
            continue;
        }
        let mut part = room.max(0).unsigned_abs().div_ceil(waiting.max(1)).cast_signed();
        let added = take(&mut part, excess(share.want, share.sent));
        *size += added;
        room -= i64::from(added);
        waiting = waiting.saturating_sub(1);
    }
}

fn release(shares: &[Share], sizes: &mut [i32], may_be_unavailable: i64) {
    let hold = total(shares, Share::lack).saturating_sub(may_be_unavailable).max(0);
    // While replicas must be held, nothing is released until every donor has reported. A silent
    // donor's replicas may be down, and then the others' are the only ones that serve.
    let in_the_dark = |share: &Share| share.surplus() > 0 && share.report == KnownState::Awaited;
    if hold > 0 && shares.iter().any(in_the_dark) {
        return;
    }
    let hollow = if hold > 0 { total(shares, Share::hollow_surplus) } else { 0 };
    let mut free = total(shares, Share::surplus) - hollow - hold;
    for (share, size) in shares.iter().zip(sizes.iter_mut()) {
        *size -= take(&mut free, share.idle_surplus());
    }
    // Donors without a margin go first. `keep_margins` may take a release back, and the part of the
    // budget that it used would be lost to the others.
    let mut donors: Vec<_> = shares.iter().zip(sizes).collect();
    donors.sort_by_key(|(share, _)| share.margin);
    for (share, size) in donors {
        *size -= take(&mut free, share.surplus() - share.idle_surplus());
    }
}

/// Raises each shrinking copy by its margin, less what is left of the budget for unavailable
/// replicas.
fn keep_margins(shares: &[Share], sizes: &mut [i32], may_be_unavailable: i64) {
    let mut unspent = may_be_unavailable.saturating_sub(total(shares, Share::lack));
    for (share, size) in shares.iter().zip(sizes) {
        if share.shrinks_blindly() && (1..share.sent).contains(size) {
            let margin = share.margin - take(&mut unspent, share.margin);
            *size = size.saturating_add(margin).min(share.sent);
        }
    }
}

/// Takes up to `wanted` out of `budget`.
fn take(budget: &mut i64, wanted: i32) -> i32 {
    let taken = (*budget).clamp(0, wanted.max(0).into());
    *budget -= taken;
    taken.try_into().unwrap_or(wanted)
}

fn excess(this: i32, over: i32) -> i32 {
    this.saturating_sub(over).max(0)
}

fn total(shares: &[Share], part: impl Fn(&Share) -> i32) -> i64 {
    shares.iter().map(|share| i64::from(part(share))).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    const UNLIMITED: Limits = Limits { surge: None, unavailable: 0 };

    fn up(available: i32) -> KnownState {
        KnownState::Current { available, shrinks_blindly: false }
    }

    fn donor(want: i32, sent: i32, report: KnownState) -> Share {
        Share { want, sent, is_receiver: false, may_grow: true, margin: 0, report }
    }

    fn receiver(want: i32, sent: i32, report: KnownState) -> Share {
        Share { want, sent, is_receiver: true, may_grow: true, margin: 0, report }
    }

    #[test]
    fn old_replicas_go_as_new_ones_come_up() {
        for (reports, sizes) in [
            ([up(0), KnownState::Awaited], [12, 4, 4]),
            ([up(3), KnownState::Awaited], [9, 4, 4]),
            ([up(4), KnownState::Unreachable], [8, 4, 4]),
            ([up(4), up(4)], [4, 4, 4]),
            ([up(9), up(0)], [8, 4, 4]),
        ] {
            let shares =
                [donor(4, 12, up(12)), receiver(4, 4, reports[0]), receiver(4, 4, reports[1])];
            assert_eq!(step(&shares, UNLIMITED), sizes, "{reports:?}");
        }
    }

    #[test]
    fn unavailable_replicas_are_released_first() {
        let rolling = KnownState::Current { available: 1, shrinks_blindly: true };
        for (second, sizes) in [
            (up(1), [4, 1, 8]),
            (KnownState::Unreachable, [4, 1, 8]),
            (rolling, [1, 4, 8]),
            (KnownState::Awaited, [4, 4, 8]),
        ] {
            let shares = [donor(0, 4, up(4)), donor(0, 4, second), receiver(8, 8, up(3))];
            assert_eq!(step(&shares, UNLIMITED), sizes, "{second:?}");
        }
    }

    #[test]
    fn a_lowered_receiver_keeps_what_may_be_its_only_available_replicas() {
        for (available, sizes) in [(2, [2, 4]), (3, [2, 3]), (4, [2, 2])] {
            let blind = KnownState::Current { available, shrinks_blindly: true };
            assert_eq!(step(&[donor(2, 2, up(2)), receiver(2, 4, blind)], UNLIMITED), sizes);
        }
    }

    #[test]
    fn an_abandoned_receivers_unready_replicas_stand_in_for_nothing() {
        for (available, sent, sizes) in [(0, 4, [4, 0, 4]), (1, 3, [3, 4, 4])] {
            let blind = KnownState::Current { available, shrinks_blindly: true };
            let shares = [donor(0, sent, up(sent)), receiver(0, 4, blind), receiver(4, 4, up(0))];
            assert_eq!(step(&shares, UNLIMITED), sizes);
        }
    }

    #[test]
    fn a_donor_in_a_stuck_rollout_keeps_a_margin_until_it_keeps_nothing() {
        let blind = KnownState::Current { available: 9, shrinks_blindly: true };
        for (keeps, arrived, unavailable, size) in [
            (0, 1, 0, 9),
            (0, 3, 0, 8),
            (0, 8, 0, 3),
            (0, 9, 0, 0),
            (4, 5, 0, 6),
            (4, 5, 1, 5),
            (4, 0, i64::MAX, 4),
        ] {
            let stuck = Share { margin: 2, ..donor(keeps, 9, blind) };
            let shares = [stuck, receiver(9 - keeps, 9 - keeps, up(arrived))];
            let sizes = step(&shares, Limits { surge: None, unavailable });
            assert_eq!(sizes[0], size, "{keeps} {arrived} {unavailable}");
        }
        let stuck = Share { margin: 2, ..donor(0, 9, blind) };
        let shares = [stuck, donor(0, 3, up(3)), receiver(12, 12, up(2))];
        assert_eq!(step(&shares, UNLIMITED), [9, 1, 12]);
    }

    #[test]
    fn budgets_bound_the_surge_and_the_gap() {
        let start = |first| [donor(4, 12, first), receiver(4, 0, up(0)), receiver(4, 0, up(0))];
        for (first, surge, unavailable, sizes) in [
            (up(12), Some(3), 0, [12, 2, 1]),
            (up(12), Some(0), 2, [10, 0, 0]),
            (up(12), None, 99, [4, 4, 4]),
            (KnownState::Unreachable, Some(1), 0, [12, 4, 4]),
        ] {
            assert_eq!(step(&start(first), Limits { surge, unavailable }), sizes);
        }
    }
}
