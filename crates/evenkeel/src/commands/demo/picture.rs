//! Ready replicas per member: bars that are redrawn on a terminal, and a row per change in a pipe.

use std::time::Instant;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::scene::REPLICAS;
use crate::terminal::output::print;

/// Each member's ready pods, or `None` for a member that is down.
pub(super) type Counts = [Option<usize>];

const BAR: usize = REPLICAS / 2;

/// One act's picture. On a terminal its last frame stays.
pub(super) struct Picture<'a> {
    members: &'a [String],
    start: Instant,
    live: Option<ProgressBar>,
    shown: Vec<Option<usize>>,
    lowest: usize,
}

impl<'a> Picture<'a> {
    pub(super) fn new(members: &'a [String], start: Instant) -> anyhow::Result<Self> {
        let bar = ProgressBar::with_draw_target(None, ProgressDrawTarget::stdout())
            .with_style(ProgressStyle::with_template("{msg}")?);
        let live = (!bar.is_hidden()).then_some(bar);
        if live.is_none() {
            let cell = |member: &String| format!("{:<1$}", member.to_uppercase(), BAR + 7);
            print(format!("   TIME   {}READY", members.iter().map(cell).collect::<String>()))?;
        }
        Ok(Self { members, start, live, shown: Vec::new(), lowest: usize::MAX })
    }

    pub(super) fn show(&mut self, counts: &Counts) -> anyhow::Result<()> {
        self.lowest = self.lowest.min(total(counts));
        let is_new = self.shown != counts;
        self.shown = counts.to_vec();
        let time = format!("{:>6.1}s", self.start.elapsed().as_secs_f64());
        match &self.live {
            Some(live) => live.set_message(self.frame(&time)),
            None if is_new => {
                print(format!("{time}   {}", row(counts)))?;
            }
            None => {}
        }
        Ok(())
    }

    fn frame(&self, time: &str) -> String {
        let line = |(member, count): (&String, &Option<usize>)| match count {
            Some(count) => format!("   {member} {count:>4} {}\n", "██".repeat(*count)),
            None => format!("   {member} down\n"),
        };
        let bars: String = self.members.iter().zip(&self.shown).map(line).collect();
        let (total, lowest, time) = (total(&self.shown), self.lowest, time.trim());
        format!(
            "{bars}   ready   {total:>4} of {REPLICAS} at {time}; fewest in this step: {lowest}"
        )
    }
}

impl Drop for Picture<'_> {
    fn drop(&mut self) {
        if let Some(live) = &self.live {
            live.finish();
            let _nowhere_to_report = print("");
        }
    }
}

fn total(counts: &Counts) -> usize {
    counts.iter().flatten().sum()
}

fn row(counts: &Counts) -> String {
    let cell = |count: &Option<usize>| match count {
        Some(count) => format!("{count:>4} {:<BAR$}  ", "#".repeat(*count)),
        None => format!("down {:BAR$}  ", ""),
    };
    format!("{}{:>5}", counts.iter().map(cell).collect::<String>(), total(counts))
}
