//! A workload's ready replicas against its budget's floor, since the page opened.

use evenkeel_core::view::floor::{Floor, Spender};
use evenkeel_core::view::text::age;
use jiff::{SignedDuration, Timestamp};
use maud::{Markup, html};

use super::parts::{badge, panel};
use super::view::View;
use crate::live::pulse::Freshness;
use crate::live::trace::{Level, Point};
use crate::live::workload::{Urgency, Workload};

/// The style sheet stretches the width, and has the same height in pixels.
const WIDTH: f64 = 1000.0;
const HEIGHT: f64 = 150.0;
const MARGIN: f64 = 8.0;
/// Of the time axis, which is divided by it.
const SHORTEST: SignedDuration = SignedDuration::from_millis(1);

pub(super) fn of(view: &View, workload: &Workload) -> Markup {
    let (live, key) = (view.live, workload.key());
    let allowance = live.allowance(&workload.row.workload);
    let known = allowance.as_ref().and_then(|it| it.as_ref().ok());
    let current = || live.mirror.workload(&key).filter(|_| view.freshness == Freshness::Current);
    let points =
        live.traces.follow(key.clone(), known.map(|it| it.budgets.clone()), current, view.opened);
    let levels = || points.iter().filter_map(|it| it.level);
    let (scale, latest) = (Scale::of(&points, view.opened, view.now), levels().next_back());
    let fewest = levels().map(|it| it.ready).min();
    let verdict = html! {
        @if let Some(fewest) = fewest { span.dim { "Fewest: " strong { (fewest) } } }
        @if latest.is_some_and(is_below) {
            (badge(Urgency::Problem, "Below the floor"))
        } @else if let Some(at) = last_fall(&points) {
            (badge(Urgency::Held, &format!("Fell below the floor {} ago", age(Some(at), view.now))))
        }
    };
    let floor = latest.and_then(|it| it.floor);
    let body = html! {
        .chart {
            svg.axis aria-hidden="true" {
                @for count in scale.ticks() { text x="100%" y=(scale.y(count)) { (count) } }
            }
            svg.plot viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } preserveAspectRatio="none" role="img"
                aria-label="Ready replicas since the page opened" {
                @for count in scale.ticks() { path.rule d={ "M0 " (scale.y(count)) "H" (WIDTH) } {} }
                path.area d=(scale.steps(&points, |it| Some(it.ready), Fill::Below)) {}
                path.ready d=(scale.steps(&points, |it| Some(it.ready), Fill::None)) {}
                path.floor d=(scale.steps(&points, |it| Some(it.floor?.replicas), Fill::None)) {}
            }
        }
        p.times.dim { span { "Opened " (age(Some(view.opened), view.now)) " ago" } span { "Now" } }
        p.legend {
            span.key.ready { "Ready" @if let Some(level) = latest { " " strong { (level.ready) } } }
            @if let Some(Floor { replicas, spender }) = floor {
                span.key.floor { "Floor " strong { (replicas) } @match spender {
                    Spender::Move => ", by the budget of a move",
                    Spender::Release => ", by the budget of a release",
                } }
            }
            @if points.iter().skip(1).any(|it| it.level.is_none()) { span.dim { "A gap is a time when this page was stale." } }
        }
        @if let Some(Err(why)) = &allowance { p.gap { "Its budget cannot be read: " (why) } }
        @for kind in known.iter().flat_map(|it| &it.unseen) {
            p.dim { "You may not read its " (kind) ", which may set another floor." }
        }
    };
    panel("chart", "Ready replicas", verdict, body)
}

fn is_below(level: Level) -> bool {
    level.floor.is_some_and(|floor| level.ready < floor.replicas)
}

/// A scale-up raises the floor above the ready replicas too, and loses none.
fn last_fall(points: &[Point]) -> Option<Timestamp> {
    let known = Vec::from_iter(points.iter().filter_map(|it| Some((it.at, it.level?))));
    known.array_windows().rev().find_map(|[(_, before), (at, after)]| {
        (after.ready < before.ready && is_below(*after)).then_some(*at)
    })
}

struct Scale {
    start: Timestamp,
    now: Timestamp,
    low: i64,
    high: i64,
}

#[derive(Clone, Copy, PartialEq)]
enum Fill {
    None,
    Below,
}

impl Scale {
    /// A large workload's axis does not start at 0, or the loss of one replica would not show.
    fn of(points: &[Point], start: Timestamp, now: Timestamp) -> Self {
        let levels = points.iter().filter_map(|it| it.level);
        let counts = levels
            .flat_map(|it| [it.ready, it.wanted, it.floor.map_or(it.wanted, |it| it.replicas)]);
        let (least, most) = (counts.clone().min().unwrap_or(0), counts.max().unwrap_or(0));
        let low = if most <= 20 { 0 } else { (least - (most - least).max(4)).max(0) };
        // So that the middle is a whole number.
        let half = (most - low) / 2 + 1;
        Self { start, now, low, high: low + 2 * half }
    }

    fn ticks(&self) -> [i64; 3] {
        [self.low, self.low.midpoint(self.high), self.high]
    }

    fn x(&self, at: Timestamp) -> f64 {
        let span = self.now.duration_since(self.start).max(SHORTEST);
        (WIDTH * at.duration_since(self.start).div_duration_f64(span)).clamp(0.0, WIDTH).round()
    }

    fn y(&self, count: i64) -> f64 {
        let part = (count - self.low) as f64 / (self.high - self.low) as f64;
        (HEIGHT - MARGIN - part * (HEIGHT - 2.0 * MARGIN)).round()
    }

    /// An SVG path that breaks where the count is unknown.
    fn steps(&self, points: &[Point], count: impl Fn(Level) -> Option<i64>, fill: Fill) -> String {
        let ends = points.iter().skip(1).map(|it| it.at).chain([self.now]);
        let (mut path, mut is_drawing) = (String::new(), false);
        for (point, end) in points.iter().zip(ends) {
            let (from, to, y) =
                (self.x(point.at), self.x(end), point.level.and_then(&count).map(|it| self.y(it)));
            path += &match y {
                Some(y) if fill == Fill::Below => {
                    format!("M{from} {y}H{to}V{}H{from}Z", self.y(self.low))
                }
                Some(y) if is_drawing => format!("V{y}H{to}"),
                Some(y) => format!("M{from} {y}H{to}"),
                None => String::new(),
            };
            is_drawing = y.is_some();
        }
        path
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_line_steps_at_each_change_and_breaks_where_nothing_is_known() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let point = |(second, ready): (i64, Option<i64>)| Point {
            at: at(second),
            level: ready.map(|ready| Level { ready, wanted: 3, floor: None }),
        };
        let points = [(0, Some(2)), (10, Some(0)), (20, None), (50, Some(2))].map(point);
        let path =
            Scale::of(&points, at(0), at(100)).steps(&points, |it| Some(it.ready), Fill::None);
        assert_eq!(path, "M0 75H100V142H200M500 75H1000");
    }

    #[test]
    fn only_a_loss_of_replicas_is_a_fall_below_the_floor() {
        let point = |(second, ready, wanted): (i64, i64, i64)| {
            let floor = Some(Floor { replicas: wanted - 1, spender: Spender::Release });
            Point {
                at: Timestamp::from_second(second).unwrap(),
                level: Some(Level { ready, wanted, floor }),
            }
        };
        let points = [(0, 4, 4), (1, 4, 8), (2, 8, 8), (3, 7, 8), (4, 6, 8), (5, 8, 8)].map(point);
        assert_eq!([last_fall(&points[..4]), last_fall(&points)], [None, Some(points[4].at)]);
    }
}
