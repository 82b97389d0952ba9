//! Following a rebalancer to its results.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use evenkeel_api::{Kind, ObservedWorkload, RebalanceResult, WorkloadRebalancer};
use evenkeel_core::object::manifest::set_kind;
use evenkeel_core::object::meta;
use evenkeel_core::rebalance::{self, is_answered, is_finished};
use evenkeel_core::view::rebalancer::{progress, results};
use evenkeel_core::view::text::{arguments, title, workloads};
use evenkeel_ops::reading::{HubReader, in_time};
use evenkeel_runtime::{RawObject, Task, WatchEvent, WatchFilter, watch};
use serde_json::json;
use tokio::sync::watch::{Receiver, channel};
use tokio::time::timeout;

use crate::terminal::output::{Format, block, print};
use crate::terminal::progress::{Patience, Progress};

/// A running control plane answers well within this.
const ANSWER_WITHIN: Duration = Duration::from_secs(10);

pub(super) struct Follower {
    name: String,
    seen: Receiver<Seen>,
    _watch: Task,
}

#[derive(Clone, Default)]
struct Seen {
    is_synced: bool,
    /// Kept after its deletion, which may come at once after its results.
    latest: Option<RawObject>,
    exists: bool,
}

impl Follower {
    pub(super) async fn start(hub: &HubReader, name: &str) -> anyhow::Result<Self> {
        ensure!(!name.contains([',', '=', '\\']), "{name:?} cannot be a rebalancer's name");
        let filter =
            WatchFilter { fields: Some(format!("metadata.name={name}")), ..Default::default() };
        let (sender, mut seen) = channel(Seen::default());
        let observe = move |event| {
            sender.send_modify(|seen| match event {
                WatchEvent::Listing => (seen.is_synced, seen.exists) = (false, false),
                WatchEvent::Synced => seen.is_synced = true,
                WatchEvent::Listed(object) | WatchEvent::Changed(object) => {
                    (seen.latest, seen.exists) = (Some(object), true);
                }
                WatchEvent::Deleted(object) => (seen.latest, seen.exists) = (Some(object), false),
            });
        };
        let task = Task::spawn(watch(hub.remote(Kind::WorkloadRebalancer), filter, observe));
        in_time(seen.wait_for(|seen| seen.is_synced))
            .await
            .context("cannot watch rebalancers")??;
        Ok(Self { name: name.into(), seen, _watch: task })
    }

    pub(super) async fn report(
        mut self,
        patience: &Patience,
        format: Option<Format>,
    ) -> anyhow::Result<()> {
        let next_step = format!("it goes on: see `evenkeel rebalance status {}`", self.name);
        report(&patience.bear(self.finished(), &next_step).await?, format)
    }

    async fn finished(&mut self) -> anyhow::Result<WorkloadRebalancer> {
        let (mut progress, mut is_quiet) = (Progress::new(), false);
        loop {
            let Seen { is_synced, latest, exists } = self.seen.borrow_and_update().clone();
            if let Some(object) = latest.filter(|_| is_synced) {
                let rebalancer = object.decode().context("the rebalancer is unreadable")?;
                if is_finished(&rebalancer) {
                    return Ok(rebalancer);
                }
                ensure!(
                    exists,
                    "{} was deleted; moves that had begun go on: see `evenkeel get -A`",
                    self.name
                );
                if is_answered(&rebalancer) {
                    let entries = rebalancer.status.observed_workloads.iter();
                    progress.show(headline(&rebalancer), entries.filter_map(waiting).collect());
                } else if is_quiet {
                    let hint = "The control plane has not answered. Is `evenkeel run` running?";
                    progress.show(hint.into(), Vec::new());
                }
            }
            is_quiet = timeout(ANSWER_WITHIN, self.seen.changed()).await.is_err();
        }
    }
}

/// Prints the results so far, and fails if any workload has.
pub(super) fn report(
    rebalancer: &WorkloadRebalancer,
    format: Option<Format>,
) -> anyhow::Result<()> {
    let entries = rebalance::entries(rebalancer);
    print(match format {
        Some(format) => {
            let (mut object, kind) = (json!(rebalancer), Kind::WorkloadRebalancer);
            set_kind(&mut object, &kind.api_version(), kind.name());
            format.render(&object)?
        }
        None => block(&results(&entries)),
    })?;
    let failed = entries.iter().filter(|entry| entry.result == Some(RebalanceResult::Failed));
    let (count, all) = (failed.clone().count(), workloads(entries.len()));
    match failed.map(|entry| arguments(&entry.workload)).next() {
        None => Ok(()),
        Some(_) if rebalance::is_aborted(rebalancer) => bail!("aborted: {count} of {all} failed"),
        Some(first) => bail!("{count} of {all} failed; see `evenkeel explain {first}`"),
    }
}

fn headline(rebalancer: &WorkloadRebalancer) -> String {
    let (count, name) =
        (progress(&rebalance::entries(rebalancer)), meta::name(&rebalancer.metadata));
    if rebalance::is_paused(rebalancer) {
        format!("{count}; paused until `evenkeel rebalance resume {name}`")
    } else {
        count
    }
}

fn waiting(entry: &ObservedWorkload) -> Option<String> {
    let is_waiting = entry.result.is_none() && !entry.message.is_empty();
    is_waiting.then(|| format!("{}: {}", title(&entry.workload), entry.message))
}
