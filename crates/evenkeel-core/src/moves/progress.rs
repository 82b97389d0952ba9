//! The `Moving` condition: what a move waits for, and whether it has stalled.

use std::time::Duration;

use evenkeel_api::{BindingStatus, MoveProgress, Time, condition};
use jiff::Timestamp;

use super::Route;

pub const MOVING: &str = "Moving";
const MOST_WAITS_NAMED: usize = 10;

/// A move under way.
pub struct Moving<'a> {
    pub route: &'a Route,
    /// What keeps every Work as it is, such as a paused rebalancer.
    pub halted_by: Option<String>,
    /// When the destination was last set.
    pub placed_at: Timestamp,
    pub deadline: Duration,
}

/// Whether a move is going on, as the reason of its `Moving` condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    Moving,
    Paused,
    Stalled,
}

impl Pace {
    pub fn of(status: &BindingStatus) -> Option<Self> {
        let moving = condition::find(&status.conditions, MOVING)?;
        [Self::Moving, Self::Paused, Self::Stalled]
            .into_iter()
            .find(|p| p.reason() == moving.reason)
    }

    pub fn reason(self) -> &'static str {
        match self {
            Self::Moving => "Moving",
            Self::Paused => "Paused",
            Self::Stalled => "Stalled",
        }
    }
}

/// Describes the move in `status`, or its end if there is none.
pub fn report(status: &mut BindingStatus, moving: Option<&Moving>, now: Timestamp) {
    let earlier = status.move_progress.take();
    let mut set = |holds, reason, message: &str| {
        condition::set(&mut status.conditions, MOVING, holds, reason, message, now);
    };
    let Some(moving) = moving else {
        if condition::is_true(&status.conditions, MOVING) {
            let message = "The workload is at its destination.";
            condition::set(&mut status.conditions, MOVING, false, "Arrived", message, now);
        }
        return;
    };
    if let Some(cause) = &moving.halted_by {
        return set(true, Pace::Paused.reason(), cause);
    }
    // Only a count of remaining replicas that is lower than ever before is progress. Otherwise pods
    // that come up and crash again would hide a stall.
    let remaining = moving.route.remaining;
    let last_progress_time = Time(crate::whole_seconds(now));
    let progress = earlier
        .filter(|old| old.remaining <= remaining && old.last_progress_time.0 >= moving.placed_at)
        .unwrap_or(MoveProgress { remaining, last_progress_time });
    let idle = Duration::try_from(now.duration_since(progress.last_progress_time.0));
    let waits = describe(moving.route);
    if idle.is_ok_and(|idle| idle >= moving.deadline) {
        let since = progress.last_progress_time.0;
        set(true, Pace::Stalled.reason(), &format!("No progress since {since}: {waits}."));
    } else {
        set(true, Pace::Moving.reason(), &format!("Waiting: {waits}."));
    }
    status.move_progress = Some(progress);
}

fn describe(route: &Route) -> String {
    let mut parts: Vec<_> =
        route.waits.iter().take(MOST_WAITS_NAMED).map(ToString::to_string).collect();
    match route.waits.len().saturating_sub(MOST_WAITS_NAMED) {
        0 if parts.is_empty() => parts.push("the members are being resized".into()),
        0 => {}
        more => parts.push(format!("and {more} more")),
    }
    parts.join("; ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::at;

    #[test]
    fn a_move_stalls_when_nothing_has_improved_for_the_deadline() {
        let mut status = BindingStatus::default();
        for (second, remaining, placed, paused, pace) in [
            (0, 8, 0, false, Pace::Moving),
            (50, 6, 0, false, Pace::Moving),
            (100, 7, 0, false, Pace::Moving),
            (110, 6, 0, false, Pace::Stalled),
            (120, 9, 120, false, Pace::Moving),
            (500, 9, 120, true, Pace::Paused),
            (900, 9, 120, false, Pace::Moving),
            (960, 9, 120, false, Pace::Stalled),
        ] {
            let moving = Moving {
                route: &Route { remaining, ..Route::default() },
                halted_by: paused.then(String::new),
                placed_at: at(placed),
                deadline: Duration::from_secs(60),
            };
            report(&mut status, Some(&moving), at(second));
            assert_eq!(Pace::of(&status), Some(pace), "at {second}");
        }
        report(&mut status, None, at(1000));
        assert!(!condition::is_true(&status.conditions, MOVING));
        assert_eq!((Pace::of(&status), status.move_progress), (None, None));
    }
}
