//! Waiting in view of the user: a live picture on a terminal, and a line per change in a pipe.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal};
use std::time::Duration;

use anyhow::bail;
use evenkeel_api::duration;
use indicatif::{ProgressBar, ProgressFinish};

use super::output::{note, one_line};

const MOST_LIVE_LINES: usize = 12;
const TICK: Duration = Duration::from_millis(120);

#[derive(clap::Args)]
#[command(next_help_heading = "Waiting")]
pub(crate) struct Patience {
    /// Return at once; the work goes on
    #[arg(long)]
    pub(crate) no_wait: bool,
    /// Stop waiting and fail after this long; the work goes on [default: never]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse, conflicts_with = "no_wait")]
    timeout: Option<Duration>,
}

impl Patience {
    /// Runs `waiting` until it ends, the time is up or the user interrupts it.
    pub(crate) async fn bear<T>(
        &self,
        waiting: impl Future<Output = anyhow::Result<T>>,
        next_step: &str,
    ) -> anyhow::Result<T> {
        let timeout = self.timeout.filter(|timeout| !timeout.is_zero()).unwrap_or(Duration::MAX);
        tokio::select! {
            outcome = waiting => outcome,
            () = tokio::time::sleep(timeout) => bail!("not finished after {timeout:?}; {next_step}"),
            Ok(()) = tokio::signal::ctrl_c() => bail!("interrupted; {next_step}"),
        }
    }
}

pub(crate) enum Progress {
    Live(ProgressBar),
    /// Holds the lines of the last picture.
    Plain(BTreeSet<String>),
}

impl Progress {
    pub(crate) fn new() -> Self {
        let spinner = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
        if spinner.is_hidden() || !io::stderr().is_terminal() {
            return Self::Plain(BTreeSet::new());
        }
        spinner.enable_steady_tick(TICK);
        Self::Live(spinner)
    }

    pub(crate) fn show(&mut self, headline: String, details: Vec<String>) {
        let left_out = details.len().saturating_sub(MOST_LIVE_LINES);
        let details = details.iter().map(|detail| format!("  {}", one_line(detail)));
        let lines = std::iter::once(headline).chain(details);
        match self {
            Self::Live(spinner) => {
                let rest = (left_out > 0).then(|| format!("  and {left_out} more"));
                let lines: Vec<_> = lines.take(1 + MOST_LIVE_LINES).chain(rest).collect();
                spinner.set_message(lines.join("\n"));
            }
            Self::Plain(shown) => {
                let lines: Vec<_> = lines.collect();
                lines.iter().filter(|line| !shown.contains(*line)).for_each(note);
                *shown = lines.into_iter().collect();
            }
        }
    }
}
