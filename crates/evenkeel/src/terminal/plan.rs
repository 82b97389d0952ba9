//! A plan, as people read it.

use std::collections::BTreeMap;

use evenkeel_api::{Binding, WorkloadReference};
use evenkeel_core::binding::shape::{Shares, workload_of};
use evenkeel_core::rebalance::plan::{Load, Plan, PlannedMove, PlannedRemoval, RemovalOutlook};

use super::output::{name, one_line, or_dash, row, table, title, workloads};

#[derive(clap::Args)]
pub(crate) struct DryRun {
    /// Show the plan, and change nothing
    // kubectl's users type `--dry-run=client`.
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "client")]
    #[arg(value_name = "client", value_parser = ["client"], hide_possible_values = true)]
    dry_run: Option<String>,
}

impl DryRun {
    pub(crate) fn is_asked(&self) -> bool {
        self.dry_run.is_some()
    }
}

pub(crate) fn describe(plan: &Plan) -> String {
    let moving: Vec<_> = plan.steps.iter().filter(|step| step.moves()).collect();
    let blocked: Vec<_> = plan.steps.iter().filter(|step| step.obstacle.is_some()).collect();
    let mut parts = Vec::new();
    let (workloads_moving, others): (Vec<&PlannedMove>, Vec<&PlannedMove>) =
        moving.iter().partition(|step| step.is_workload());
    if !workloads_moving.is_empty() {
        let rows = workloads_moving.iter().map(|PlannedMove { workload, from, to, .. }| {
            row![or_dash(&workload.namespace), name(workload), Shares(from), Shares(to)]
        });
        parts.push(table([row!["NAMESPACE", "WORKLOAD", "FROM", "TO"]].into_iter().chain(rows)));
    }
    let loads = plan.loads();
    if moving.iter().any(|step| step.from.iter().chain(&step.to).any(|share| share.replicas > 0)) {
        let rows = loads.iter().map(|(cluster, Load { before, after })| match after - before {
            0 => row![cluster, before, after, 0],
            change => row![cluster, before, after, format!("{change:+}")],
        });
        parts.push(table([row!["CLUSTER", "BEFORE", "AFTER", "CHANGE"]].into_iter().chain(rows)));
    }
    parts.extend(Some(copies(&others, &plan.removals)).filter(|lines| !lines.is_empty()));
    if !blocked.is_empty() {
        parts.push(obstacles(blocked.iter().copied()));
    }
    let (moving, blocked) = (moving.len(), blocked.len());
    let settled = plan.steps.len().saturating_sub(moving + blocked);
    parts.push(format!(
        "Plan for {}: {moving} to move, {settled} already in place, {blocked} cannot move.",
        workloads(plan.steps.len())
    ));
    parts.join("\n\n")
}

/// One line for all that arrives in a member beside the workloads, and one for each way of leaving it.
fn copies(others: &[&PlannedMove], removals: &[PlannedRemoval]) -> String {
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
        one_line(&format!("{heading}: {}", by_namespace(objects)))
    };
    lines.into_iter().map(line).collect::<Vec<_>>().join("\n")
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

pub(crate) fn obstacles<'a>(steps: impl Iterator<Item = &'a PlannedMove>) -> String {
    let rows = steps.filter_map(|PlannedMove { workload, obstacle, .. }| {
        Some(row![or_dash(&workload.namespace), name(workload), obstacle.as_ref()?])
    });
    table([row!["NAMESPACE", "WORKLOAD", "CANNOT MOVE BECAUSE"]].into_iter().chain(rows))
}

pub(crate) const TAKES_WHOLE_SIGHT: &str =
    "takes the right to list Clusters, Works and all bindings";

/// In place of a plan, for a caller who may not read all that placements depend on.
pub(crate) fn unforeseen<'a>(bindings: impl Iterator<Item = &'a Binding>) -> String {
    let rows = Vec::from_iter(bindings.map(|binding| {
        let workload = workload_of(binding);
        row![or_dash(&workload.namespace), name(&workload), Shares(&binding.spec.clusters)]
    }));
    let count = workloads(rows.len());
    format!(
        "{}\n\n{count} will be placed afresh, as far as they may move. Where to is not shown: that {TAKES_WHOLE_SIGHT}.",
        table([row!["NAMESPACE", "WORKLOAD", "NOW"]].into_iter().chain(rows))
    )
}

#[cfg(test)]
mod tests {
    use evenkeel_api::{TargetCluster, WorkloadReference};

    use super::*;

    fn step(name: &str, from: [i32; 2], to: [i32; 2], obstacle: Option<&str>) -> PlannedMove {
        let shares = |sizes: [i32; 2]| {
            let shares = ["east", "west"].into_iter().zip(sizes).filter(|(_, size)| *size > 0);
            shares.map(|(name, replicas)| TargetCluster::new(name, replicas)).collect()
        };
        let (kind, namespace) = ("Deployment".into(), "shop".into());
        let workload =
            WorkloadReference { kind, namespace, name: name.into(), ..Default::default() };
        PlannedMove {
            workload,
            from: shares(from),
            to: shares(to),
            obstacle: obstacle.map(Into::into),
        }
    }

    #[test]
    fn a_plan_shows_moves_loads_and_obstacles() {
        let steps = vec![
            step("api", [1, 1], [1, 1], None),
            step("db", [3, 0], [3, 0], Some("no cluster fits")),
            step("web", [12, 0], [6, 6], None),
        ];
        let expected = "\
NAMESPACE   WORKLOAD         FROM      TO
shop        deployment/web   east=12   east=6 west=6

CLUSTER   BEFORE   AFTER   CHANGE
east      16       10      -6
west      1        7       +6

NAMESPACE   WORKLOAD        CANNOT MOVE BECAUSE
shop        deployment/db   no cluster fits

Plan for 3 workloads: 1 to move, 1 already in place, 1 cannot move.";
        assert_eq!(describe(&Plan { steps, removals: Vec::new() }), expected);
    }
}
