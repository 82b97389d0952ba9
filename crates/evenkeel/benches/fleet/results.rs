//! The figures of every run, and their table.

use std::collections::{BTreeMap, BTreeSet};

use comfy_table::{Table, presets};
use serde::Serialize;

use crate::cases::Case;
use crate::fleet::{OURS, System};

/// Seconds since a move was asked for, and the ready replicas in all members from then on.
pub(crate) type Timeline = Vec<(f64, usize)>;

#[derive(Default, Serialize)]
pub(crate) struct Results {
    figures: Vec<Figure>,
    /// By system, from its latest run.
    pub(crate) timelines: BTreeMap<String, Timeline>,
}

#[derive(Serialize)]
struct Figure {
    case: Case,
    name: String,
    /// By system, one value for each run.
    runs: BTreeMap<String, Vec<f64>>,
}

/// Takes down one run of one case.
pub(crate) struct Sheet<'a> {
    results: &'a mut Results,
    case: Case,
    system: String,
}

impl Results {
    pub(crate) fn of(&mut self, case: Case, system: System) -> Sheet<'_> {
        Sheet { results: self, case, system: system.to_string() }
    }

    /// Medians with their ranges. Each of Karmada's is followed by its ratio to Evenkeel's.
    pub(crate) fn table(&self) -> Table {
        let ours = OURS.to_owned();
        let systems: BTreeSet<_> = self.figures.iter().flat_map(|it| it.runs.keys()).collect();
        let mut table = Table::new();
        table.load_style(presets::ASCII_MARKDOWN);
        table
            .set_header(["Case", "Figure"].into_iter().chain(systems.iter().map(|it| it.as_str())));
        for Figure { case, name, runs } in &self.figures {
            let base = runs.get(&ours).map(|values| median(values)).filter(|base| *base > 0.0);
            let cells = systems.iter().map(|&system| {
                let cell = |values: &Vec<f64>| summary(values, base.filter(|_| *system != ours));
                runs.get(system).map(cell).unwrap_or_default()
            });
            table.add_row([format!("{case:?}"), name.clone()].into_iter().chain(cells));
        }
        table
    }
}

impl Sheet<'_> {
    pub(crate) fn note(&mut self, name: &str, value: f64) {
        eprintln!("  {name}: {}", rounded(value));
        let (case, figures) = (self.case, &mut self.results.figures);
        let is_it = |figure: &Figure| figure.case == case && figure.name == name;
        if !figures.iter().any(is_it) {
            figures.push(Figure { case, name: name.into(), runs: BTreeMap::new() });
        }
        for figure in figures.iter_mut().filter(|figure| is_it(figure)) {
            figure.runs.entry(self.system.clone()).or_default().push(value);
        }
    }

    pub(crate) fn trace(&mut self, timeline: Timeline) {
        self.results.timelines.insert(self.system.clone(), timeline);
    }
}

pub(crate) fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let middle = |index: usize| sorted.get(index).copied().unwrap_or(f64::NAN);
    middle(sorted.len().saturating_sub(1) / 2).midpoint(middle(sorted.len() / 2))
}

fn summary(values: &[f64], base: Option<f64>) -> String {
    let [least, most] = [f64::min, f64::max]
        .map(|pick| rounded(values.iter().copied().reduce(pick).unwrap_or(f64::NAN)));
    let range = if least == most { String::new() } else { format!(" ({least}–{most})") };
    let ratio = base.map(|base| format!(", {}×", rounded(median(values) / base)));
    format!("{}{range}{}", rounded(median(values)), ratio.unwrap_or_default())
}

/// To three digits, or to a whole number if that has more.
fn rounded(value: f64) -> String {
    let decimals = if value.fract() == 0.0 { 0.0 } else { 2.0 - value.abs().log10().floor() };
    format!("{value:.*}", decimals.max(0.0) as usize)
}
