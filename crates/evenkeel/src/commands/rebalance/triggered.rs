//! A rebalance by someone whose rights end at their namespace. A rebalancer has none, so each binding
//! is asked by itself, and this program does the pacing.

use anyhow::{bail, ensure};
use evenkeel_api::{Binding, Kind, ObservedWorkload, RebalanceResult};
use evenkeel_core::binding::shape::workload_of;
use evenkeel_core::view::rebalancer::results;
use evenkeel_core::view::text::{arguments, name, title, workloads};
use evenkeel_core::view::triggered::Triggered;
use evenkeel_ops::reading::HubReader;
use evenkeel_ops::rebalance::trigger;

use crate::terminal::output::{block, print};
use crate::terminal::progress::{Patience, Progress};

const DEFAULT_AT_ONCE: usize = 50;

pub(super) async fn run(
    hub: &HubReader,
    namespace: &str,
    bindings: Vec<Binding>,
    at_once: Option<i32>,
    patience: &Patience,
) -> anyhow::Result<()> {
    let at_once = at_once.and_then(|count| count.try_into().ok()).unwrap_or(DEFAULT_AT_ONCE);
    if patience.no_wait {
        ensure!(
            bindings.len() <= at_once,
            "with --no-wait nothing would keep the moves to {at_once} at once; raise --max-concurrent"
        );
        for binding in &bindings {
            trigger(hub, binding).await?;
            print(format!("{} rebalancing", name(&workload_of(binding))))?;
        }
        return Ok(());
    }
    let next_step = format!("the moves that have begun go on: see `evenkeel get -n {namespace}`");
    let entries = patience.bear(follow(hub, namespace, bindings, at_once), &next_step).await?;
    print(block(&results(&entries)))?;
    let mut failed = entries.iter().filter(|entry| entry.result == Some(RebalanceResult::Failed));
    match (failed.clone().count(), failed.next()) {
        (count, Some(first)) => bail!(
            "{count} of {} failed; see `evenkeel explain {}`",
            workloads(entries.len()),
            arguments(&first.workload)
        ),
        (_, None) => Ok(()),
    }
}

async fn follow(
    hub: &HubReader,
    namespace: &str,
    bindings: Vec<Binding>,
    at_once: usize,
) -> anyhow::Result<Vec<ObservedWorkload>> {
    let (mirror, mut progress) =
        (hub.mirror::<Binding>(Kind::ResourceBinding, namespace).await?, Progress::new());
    let (count, mut queued, mut underway, mut done) =
        (bindings.len(), bindings.into_iter(), Vec::new(), Vec::new());
    while done.len() < count {
        for binding in queued.by_ref().take(at_once.saturating_sub(underway.len())) {
            underway.push((trigger(hub, &binding).await?, binding.spec.clusters));
        }
        let (stored, mut waits) = (Vec::from_iter(mirror.all()), Vec::new());
        underway.retain(|(asked, from)| {
            let (workload, now) = (
                workload_of(asked),
                stored.iter().find(|it| it.metadata.uid == asked.metadata.uid),
            );
            let standing = match now {
                Some(now) if now.metadata.generation < asked.metadata.generation => {
                    Triggered::Underway(String::new())
                }
                Some(now) => Triggered::of(now),
                None => Triggered::Failed("it was deleted".into()),
            };
            let (result, message) = match standing {
                Triggered::Underway(why) => {
                    waits.extend((!why.is_empty()).then(|| format!("{}: {why}", title(&workload))));
                    return true;
                }
                Triggered::Arrived => (RebalanceResult::Successful, String::new()),
                Triggered::Failed(why) => (RebalanceResult::Failed, why),
            };
            let to = now.map(|it| it.spec.clusters.clone()).unwrap_or_default();
            done.push(ObservedWorkload {
                workload,
                result: Some(result),
                message,
                from: from.clone(),
                to,
                ..ObservedWorkload::default()
            });
            false
        });
        progress.show(format!("{} of {} finished", done.len(), workloads(count)), waits);
        if !underway.is_empty() && (underway.len() >= at_once || queued.len() == 0) {
            hub.changed().await;
        }
    }
    done.sort_by(|one, other| one.workload.cmp(&other.workload));
    Ok(done)
}
