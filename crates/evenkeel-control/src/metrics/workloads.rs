//! Workloads by state and by trouble, releases by phase, and moves.

use std::collections::BTreeMap;
use std::fmt;

use evenkeel_api::ObjectKey;
use evenkeel_runtime::metrics::{Page, gauge};
use jiff::Timestamp;
use prometheus_client::metrics::histogram::Histogram;

use crate::index::{Index, StoredBinding, Versions};

const MOVE_BUCKETS: [f64; 11] =
    [1.0, 5.0, 15.0, 30.0, 60.0, 120.0, 300.0, 600.0, 1800.0, 3600.0, 14400.0];

pub(super) fn write(page: &mut Page, index: &Index) -> fmt::Result {
    let (mut states, mut phases) = (ByNamespace::default(), ByNamespace::default());
    let mut troubles = ByNamespace::default();
    let (mut moving, mut stalled) = (0_usize, 0_usize);
    index.bindings().visit(|key, binding| {
        states.count(key, binding.vitals.state);
        binding.vitals.phase.inspect(|phase| phases.count(key, *phase));
        binding.vitals.trouble.inspect(|trouble| troubles.count(key, *trouble));
        moving += usize::from(binding.summary.is_moving);
        stalled += usize::from(binding.summary.is_moving && binding.summary.is_stalled);
    });
    states.write(page, "evenkeel_workloads", "state", "Bindings, by what `evenkeel get` says")?;
    phases.write(page, "evenkeel_releases", "phase", "Workloads, by their latest release")?;
    let help = "Bindings in trouble, whatever their state";
    troubles.write(page, "evenkeel_workloads_in_trouble", "trouble", help)?;
    let help = "Workloads on their way to a new placement";
    page.single("evenkeel_moves_in_flight", help, gauge(moving))?;
    let help = "Moves with no progress for the move deadline";
    page.single("evenkeel_moves_stalled", help, gauge(stalled))
}

/// How often each value occurs in each namespace. Keys must come namespace by namespace, which
/// spares a search for each.
struct ByNamespace<T>(Vec<(String, Vec<(T, usize)>)>);

impl<T> Default for ByNamespace<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: PartialEq + fmt::Debug> ByNamespace<T> {
    fn count(&mut self, key: &ObjectKey, value: T) {
        match self.0.last_mut().filter(|(namespace, _)| key.namespace == *namespace) {
            None => self.0.push((key.namespace.to_string(), vec![(value, 1)])),
            Some((_, counts)) => match counts.iter_mut().find(|(it, _)| *it == value) {
                Some((_, count)) => *count += 1,
                None => counts.push((value, 1)),
            },
        }
    }

    fn write(&self, page: &mut Page, name: &str, label: &str, help: &str) -> fmt::Result {
        let named = self.0.iter().flat_map(|(namespace, counts)| {
            counts.iter().map(move |(value, count)| ((namespace, format!("{value:?}")), *count))
        });
        let named: BTreeMap<_, _> = named.collect();
        let series = named.iter().map(|((namespace, value), count)| {
            ([("namespace", namespace.as_str()), (label, value.as_str())], gauge(*count))
        });
        page.family(name, help, series)
    }
}

/// A move's start is on its binding, so one that began under another leader is timed too.
pub(super) struct Moves(Histogram);

impl Default for Moves {
    fn default() -> Self {
        Self(Histogram::new(MOVE_BUCKETS))
    }
}

impl Moves {
    pub(super) fn notice(&self, Versions { old, new, .. }: &Versions<StoredBinding>) {
        let has_ended = new.is_some_and(|it| !it.summary.is_moving);
        if let Some(began) = old.filter(|_| has_ended).and_then(StoredBinding::moving_since) {
            self.0.observe(Timestamp::now().duration_since(began).as_secs_f64().max(0.0));
        }
    }

    pub(super) fn write(&self, page: &mut Page) -> fmt::Result {
        let help = "Time from the start of a move to its end";
        page.single("evenkeel_move_duration_seconds", help, self.0.clone())
    }
}
