//! A rebalancer's progress and results, as people read them.

use evenkeel_api::ObservedWorkload;

use super::text::{Block, name, or_dash, row, workloads};
use crate::binding::shape::Shares;

pub fn results(entries: &[ObservedWorkload]) -> Block {
    let rows = entries.iter().map(|entry| {
        let ObservedWorkload { workload, from, to, .. } = entry;
        let result = match entry.result {
            Some(result) => format!("{result:?}"),
            None if entry.reason.is_empty() => "Queued".into(),
            None => entry.reason.clone(),
        };
        let [from, to] = [from, to]
            .map(|shares| if shares.is_empty() { "-".into() } else { Shares(shares).to_string() });
        row![or_dash(&workload.namespace), name(workload), result, from, to, entry.message]
    });
    Block::table(row!["NAMESPACE", "WORKLOAD", "RESULT", "FROM", "TO", "MESSAGE"], rows)
}

/// Such as `2 of 5 workloads finished`.
pub fn progress(entries: &[ObservedWorkload]) -> String {
    let done = entries.iter().filter(|entry| entry.result.is_some()).count();
    format!("{done} of {} finished", workloads(entries.len()))
}
