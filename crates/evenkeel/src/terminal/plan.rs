//! Asking for a plan, and printing it.

use evenkeel_core::rebalance::plan::Plan;
use evenkeel_core::view::plan;

use super::output::paragraphs;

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
    paragraphs(&plan::describe(plan))
}

#[cfg(test)]
mod tests {
    use evenkeel_api::{TargetCluster, WorkloadReference};
    use evenkeel_core::rebalance::plan::PlannedMove;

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
Warning: west is not Ready. What is counted there below may not be serving, and a move that needs it waits.

NAMESPACE   WORKLOAD         FROM      TO
shop        deployment/web   east=12   east=6 west=6

CLUSTER   BEFORE   AFTER   CHANGE
east      16       10      -6
west      1        7       +6

NAMESPACE   WORKLOAD        CANNOT MOVE BECAUSE
shop        deployment/db   no cluster fits

Plan for 3 workloads: 1 to move, 1 already in place, 1 cannot move.";
        assert_eq!(
            describe(&Plan { steps, removals: Vec::new(), down: vec!["west".into()] }),
            expected
        );
    }
}
