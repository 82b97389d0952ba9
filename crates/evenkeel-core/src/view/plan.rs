//! A plan, as people read it.

use std::collections::BTreeMap;

use evenkeel_api::{Binding, WorkloadReference};

use super::text::{Block, TAKES_WHOLE_SIGHT, name, or_dash, row, title, workloads};
use crate::binding::shape::{Shares, workload_of};
use crate::rebalance::plan::{Load, Plan, PlannedMove, PlannedRemoval, RemovalOutlook};

pub fn describe(plan: &Plan) -> Vec<Block> {
    let moving: Vec<_> = plan.steps.iter().filter(|step| step.moves()).collect();
    let blocked: Vec<_> = plan.steps.iter().filter(|step| step.obstacle.is_some()).collect();
    let warning = |name| {
        format!(
            "Warning: {name} is not Ready. What is counted there below may not be serving, and a move that needs it waits."
        )
    };
    let warnings = Vec::from_iter(plan.down.iter().map(warning));
    let mut parts = Vec::from_iter((!warnings.is_empty()).then_some(Block::Lines(warnings)));
    let (workloads_moving, others): (Vec<&PlannedMove>, Vec<&PlannedMove>) =
        moving.iter().partition(|step| step.is_workload());
    if !workloads_moving.is_empty() {
        let rows = workloads_moving.iter().map(|PlannedMove { workload, from, to, .. }| {
            row![or_dash(&workload.namespace), name(workload), Shares(from), Shares(to)]
        });
        parts.push(Block::table(row!["NAMESPACE", "WORKLOAD", "FROM", "TO"], rows));
    }
    let loads = plan.loads();
    if moving.iter().any(|step| step.from.iter().chain(&step.to).any(|share| share.replicas > 0)) {
        let rows = loads.iter().map(|(cluster, Load { before, after })| match after - before {
            0 => row![cluster, before, after, 0],
            change => row![cluster, before, after, format!("{change:+}")],
        });
        parts.push(Block::table(row!["CLUSTER", "BEFORE", "AFTER", "CHANGE"], rows));
    }
    parts.extend(
        Some(copies(&others, &plan.removals)).filter(|it| !it.is_empty()).map(Block::Lines),
    );
    if !blocked.is_empty() {
        parts.push(obstacles(blocked.iter().copied()));
    }
    let (moving, blocked, kept) = (moving.len(), blocked.len(), plan.kept());
    let settled = plan.steps.len().saturating_sub(moving + blocked + kept);
    let kept = if kept > 0 { format!(", {kept} kept") } else { String::new() };
    parts.push(Block::line(format!(
        "Plan for {}: {moving} to move, {settled} already in place, {blocked} cannot move{kept}.",
        workloads(plan.steps.len())
    )));
    parts
}

/// One line for all that arrives in a member beside the workloads, and one for each way of leaving it.
fn copies(others: &[&PlannedMove], removals: &[PlannedRemoval]) -> Vec<String> {
    let mut lines = BTreeMap::<_, Vec<_>>::new();
    for step in others {
        for to in step.to.iter().filter(|to| !step.from.contains(to)) {
            lines.entry((None, &to.name)).or_default().push(&step.workload);
        }
    }
    for PlannedRemoval { cluster, outlook, object } in removals {
        lines.entry((Some(outlook), cluster)).or_default().push(object);
    }
    let line = |((outlook, cluster), objects): ((Option<&RemovalOutlook>, _), Vec<_>)| {
        let heading = match outlook {
            None => format!("Added to {cluster}"),
            Some(RemovalOutlook::Removed) => format!("Removed from {cluster}"),
            Some(RemovalOutlook::RemovedIfUnused) => {
                format!(
                    "Removed from {cluster}, unless other pods there need them or they hold others' data"
                )
            }
            Some(RemovalOutlook::RemovedIfEmpty) => {
                format!("Removed from {cluster}, or handed over if they hold anything else")
            }
            Some(RemovalOutlook::RemovedIfNoData) => {
                format!("Removed from {cluster}, unless what they have installed holds data")
            }
            Some(RemovalOutlook::KeptForData) => format!("Kept in {cluster}, as they hold data"),
            Some(RemovalOutlook::KeptForWorkloads) => {
                format!("Kept in {cluster} for the workloads that stay")
            }
            Some(RemovalOutlook::HandedOver) => format!("Handed over to {cluster}"),
        };
        format!("{heading}: {}", by_namespace(objects))
    };
    lines.into_iter().map(line).collect()
}

/// `configmap/a, secret/b in shop; namespace/shop`
fn by_namespace(mut objects: Vec<&WorkloadReference>) -> String {
    objects.sort_by_key(|it| (it.namespace.is_empty(), &it.namespace, &it.kind, &it.name));
    let groups =
        objects.chunk_by(|one, other| one.namespace == other.namespace).filter_map(|group| {
            let (last, rest) = group.split_last()?;
            Some(rest.iter().map(|it| name(it)).chain([title(last)]).collect::<Vec<_>>().join(", "))
        });
    groups.collect::<Vec<_>>().join("; ")
}

pub fn obstacles<'a>(steps: impl Iterator<Item = &'a PlannedMove>) -> Block {
    let rows = steps.filter_map(|PlannedMove { workload, obstacle, .. }| {
        Some(row![or_dash(&workload.namespace), name(workload), obstacle.as_ref()?])
    });
    Block::table(row!["NAMESPACE", "WORKLOAD", "CANNOT MOVE BECAUSE"], rows)
}

/// In place of a plan, for a caller who may not read all that placements depend on.
pub fn unforeseen<'a>(bindings: impl Iterator<Item = &'a Binding>) -> Vec<Block> {
    let rows = Vec::from_iter(bindings.map(|binding| {
        let workload = workload_of(binding);
        row![or_dash(&workload.namespace), name(&workload), Shares(&binding.spec.clusters)]
    }));
    let count = workloads(rows.len());
    vec![
        Block::table(row!["NAMESPACE", "WORKLOAD", "NOW"], rows),
        Block::line(format!(
            "{count} will be placed afresh, as far as they may move. Where to is not shown: that {TAKES_WHOLE_SIGHT}."
        )),
    ]
}
