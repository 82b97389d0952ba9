//! The weights that balancers may still be using. One that was lowered counts for the release delay.
//!
//! It is kept in memory alone. What it does not know counts as the highest weight, so a restart makes
//! replicas wait longer and never shorter.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

const UNKNOWN: i32 = i32::MAX;

#[derive(Default)]
pub(crate) struct WeightLog(BTreeMap<String, Entry>);

struct Entry {
    present: i32,
    /// Each earlier weight that still counts, and until when.
    fading: Vec<(i32, Instant)>,
}

impl WeightLog {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Notes the weights that have just been written. Those of `stuck` clusters could not be.
    pub(crate) fn note(
        &mut self,
        weights: &BTreeMap<String, i32>,
        stuck: &BTreeSet<String>,
        delay: Duration,
        now: Instant,
    ) {
        let mut earlier = std::mem::take(&mut self.0);
        for (cluster, weight) in weights.iter().filter(|(cluster, _)| !stuck.contains(*cluster)) {
            let mut entry =
                earlier.remove(cluster).unwrap_or(Entry { present: UNKNOWN, fading: Vec::new() });
            if *weight < entry.present {
                entry.fading.push((entry.present, now.checked_add(delay).unwrap_or(now)));
            }
            entry.present = *weight;
            entry.fading.retain(|(_, until)| *until > now);
            self.0.insert(cluster.clone(), entry);
        }
    }

    pub(crate) fn highest(&self, cluster: &str, now: Instant) -> i32 {
        let Some(entry) = self.0.get(cluster) else { return UNKNOWN };
        entry
            .fading
            .iter()
            .filter(|(_, until)| *until > now)
            .map(|(weight, _)| *weight)
            .fold(entry.present, i32::max)
    }

    /// The clusters that get no traffic.
    pub(crate) fn drained(&self, now: Instant) -> BTreeSet<String> {
        self.0.keys().filter(|cluster| self.highest(cluster, now) == 0).cloned().collect()
    }

    /// How long until the next weight stops counting.
    pub(crate) fn next_change(&self, now: Instant) -> Option<Duration> {
        let ends = self.0.values().flat_map(|entry| &entry.fading).map(|(_, until)| *until);
        ends.filter(|until| *until > now).min().map(|until| until - now)
    }
}
