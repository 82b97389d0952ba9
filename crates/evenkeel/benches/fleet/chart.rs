//! Ready replicas during one move, as SVG.

use std::collections::BTreeMap;

use crate::results::Timeline;

const LEFT: f64 = 40.0;
const RIGHT: f64 = 620.0;
const TOP: f64 = 50.0;
const BOTTOM: f64 = 250.0;
/// Colour and dashes, so that the lines differ without colour too.
const PENS: [(&str, &str); 2] = [("#0969da", "none"), ("#cf222e", "7 3")];
const REPLICAS_PER_RULE: usize = 4;

pub(crate) fn draw(timelines: &BTreeMap<String, Timeline>) -> String {
    let points = || timelines.values().flatten();
    let seconds = points().map(|(at, _)| at.ceil() as usize).max().unwrap_or(0) + 1;
    let most = points().map(|(_, ready)| *ready).max().unwrap_or(0).max(1);
    // The axis begins a second before the move.
    let x = |at: f64| (LEFT + (at + 1.0) / (seconds + 1) as f64 * (RIGHT - LEFT)).round();
    let y = |ready: usize| (BOTTOM - ready as f64 / most as f64 * (BOTTOM - TOP)).round();
    let text = |x: f64, y: f64, anchor: &str, words: &str| {
        format!(r#"<text x="{x}" y="{y}" text-anchor="{anchor}">{words}</text>"#)
    };

    let mut svg = vec![
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 640 300" width="640" font-family="sans-serif" font-size="13">"#.into(),
        r#"<rect width="640" height="300" fill="white"/>"#.into(),
        text(LEFT, 24.0, "start", "Ready replicas, from 12/0/0 to 4/4/4"),
        text(LEFT.midpoint(RIGHT), 290.0, "middle", "seconds since the rebalancer was created"),
    ];
    for ready in (0..=most).step_by(REPLICAS_PER_RULE) {
        svg.push(format!(r##"<path d="M{LEFT} {} H{RIGHT}" stroke="#d0d7de"/>"##, y(ready)));
        svg.push(text(LEFT - 8.0, y(ready) + 4.0, "end", &ready.to_string()));
    }
    svg.extend((0..=seconds).map(|at| text(x(at as f64), 268.0, "middle", &at.to_string())));
    for (((system, timeline), (colour, dashes)), key) in
        timelines.iter().zip(PENS).zip([350.0, 470.0])
    {
        let start = timeline.first().map_or(BOTTOM, |(_, ready)| y(*ready));
        let steps = timeline.iter().map(|(at, ready)| format!(" H{} V{}", x(*at), y(*ready)));
        let line = format!("M{key} 20 h24 M{LEFT} {start}{} H{RIGHT}", String::from_iter(steps));
        svg.push(format!(
            r#"<path d="{line}" fill="none" stroke="{colour}" stroke-width="2.5" stroke-dasharray="{dashes}"/>"#
        ));
        svg.push(text(key + 30.0, 24.0, "start", system));
    }
    svg.join("\n") + "\n</svg>\n"
}
