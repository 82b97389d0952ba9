//! The ready replicas of the workloads that are being looked at, at every change that the hub reports.

use std::collections::BTreeMap;
use std::sync::Arc;

use evenkeel_api::ObjectKey;
use evenkeel_core::view::floor::{Budgets, Floor};
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;

use super::workload::Workload;

const MOST_POINTS: usize = 1000;
/// A browser lets a hidden page ask only once a minute.
const FORGOTTEN_AFTER: SignedDuration = SignedDuration::from_mins(10);

#[derive(Default)]
pub(crate) struct Traces(Mutex<BTreeMap<ObjectKey, Trace>>);

struct Trace {
    points: Vec<Point>,
    budgets: Option<Arc<Budgets>>,
    shown: Timestamp,
}

/// It holds until the next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Point {
    pub(crate) at: Timestamp,
    /// `None` while the page was stale.
    pub(crate) level: Option<Level>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Level {
    pub(crate) ready: i64,
    pub(crate) wanted: i64,
    /// `None` while the budgets are unknown.
    pub(crate) floor: Option<Floor>,
}

impl Traces {
    /// Starts the trace or keeps it alive, and returns it from `since` on. `workload` is read under
    /// the lock, so that a change cannot come between. It is `None` if the page is stale.
    pub(crate) fn follow(
        &self,
        key: ObjectKey,
        budgets: Option<Arc<Budgets>>,
        workload: impl FnOnce() -> Option<Arc<Workload>>,
        since: Timestamp,
    ) -> Vec<Point> {
        let (mut traces, now) = (self.0.lock(), Timestamp::now());
        traces.retain(|_, trace| now.duration_since(trace.shown) < FORGOTTEN_AFTER);
        let trace =
            traces.entry(key).or_insert(Trace { points: Vec::new(), budgets: None, shown: now });
        trace.shown = now;
        trace.budgets = budgets.or(trace.budgets.take());
        trace.note(workload().as_deref(), now);
        from(&trace.points, since)
    }

    /// For a page that is open, but hidden.
    pub(crate) fn keep(&self, key: &ObjectKey) {
        if let Some(trace) = self.0.lock().get_mut(key) {
            trace.shown = Timestamp::now();
        }
    }

    pub(super) fn note(&self, key: &ObjectKey, workload: Option<&Workload>) {
        if let Some(trace) = self.0.lock().get_mut(key) {
            trace.note(workload, Timestamp::now());
        }
    }

    /// Nothing is known from then on, until the next change or look.
    pub(super) fn interrupt(&self, at: Timestamp) {
        self.0.lock().values_mut().for_each(|trace| trace.note(None, at));
    }
}

impl Trace {
    fn note(&mut self, workload: Option<&Workload>, at: Timestamp) {
        let level = workload.map(|workload| {
            let (row, budgets) = (&workload.row, self.budgets.as_ref());
            let floor = budgets.and_then(|it| Some(it.floor(&workload.binding().ok()?, row)));
            Level { ready: row.total.ready, wanted: row.total.wanted, floor }
        });
        // The budgets are read a moment after the trace has begun.
        if let (Some(now), [Point { level: Some(first), .. }]) = (level, &mut self.points[..])
            && first.wanted == now.wanted
        {
            first.floor = first.floor.or(now.floor);
        }
        push(&mut self.points, Point { at, level });
    }
}

fn push(points: &mut Vec<Point>, Point { at, level }: Point) {
    let last = points.last().copied();
    if last.is_none_or(|last| last.level != level) {
        points.push(Point { at: last.map_or(at, |last| last.at.max(at)), level });
    }
    if points.len() > MOST_POINTS {
        let newer = points.split_off(MOST_POINTS / 2);
        let runs = points.chunk_by(|one, other| one.level.is_some() == other.level.is_some());
        *points = runs.flat_map(|run| run.chunks(2)).filter_map(worst).chain(newer).collect();
        points.drain(..points.len().saturating_sub(MOST_POINTS));
    }
}

/// One point for several, which hides no dip.
fn worst(points: &[Point]) -> Option<Point> {
    let margin = |it: &Level| (it.floor.is_none_or(|floor| it.ready >= floor.replicas), it.ready);
    let level = points.iter().filter_map(|it| it.level).min_by_key(margin);
    Some(Point { at: points.first()?.at, level })
}

/// The first is what held at `since`.
fn from(points: &[Point], since: Timestamp) -> Vec<Point> {
    let earlier = points.partition_point(|it| it.at <= since).saturating_sub(1);
    points.iter().skip(earlier).map(|it| Point { at: it.at.max(since), ..*it }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn point(second: i64, ready: i64) -> Point {
        let level = Some(Level { ready, wanted: 12, floor: None });
        Point { at: Timestamp::from_second(second).unwrap(), level }
    }

    #[test]
    fn a_long_trace_is_bounded_and_keeps_its_deepest_dip_and_its_gap() {
        let mut points = Vec::new();
        for second in 0..20_000 {
            if second == 99 {
                push(&mut points, Point { level: None, ..point(second, 0) });
            }
            push(&mut points, point(second, if second == 77 { 3 } else { 12 + second % 2 }));
        }
        assert!(points.len() <= MOST_POINTS && points.is_sorted_by_key(|it| it.at));
        assert_eq!(points.iter().filter_map(|it| Some(it.level?.ready)).min(), Some(3));
        assert!(points.iter().any(|it| it.level.is_none()));
        assert_eq!(points.last(), Some(&point(19_999, 13)));
    }

    #[test]
    fn a_page_that_opens_later_begins_with_what_held_then() {
        let points = [point(0, 3), point(10, 12), point(20, 11)];
        assert_eq!(from(&points, point(15, 0).at), [point(15, 12), point(20, 11)]);
        assert_eq!(from(&points, point(-5, 0).at), points);
    }
}
