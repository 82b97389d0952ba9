//! Which of the selected workloads are worth moving.

use std::collections::BTreeSet;

use evenkeel_api::{TargetCluster, WorkloadReference};

use crate::binding::record::MoveRecord;
use crate::rebalance::plan::{self, PlannedMove, Snapshot};

/// Leaving a workload out changes the room that the others find, so the plan is made again without
/// it, up to this many times in all.
const MOST_PLANS: usize = 3;

/// The workloads that a run would move, and a summary of why the others stay.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Candidates {
    /// Sorted.
    pub movers: Vec<WorkloadReference>,
    pub message: String,
}

pub fn survey(
    snapshot: &Snapshot,
    mut workloads: BTreeSet<WorkloadReference>,
    threshold_percent: i32,
) -> Candidates {
    let selected = workloads.len();
    // A workload that is still in a move by now is paused or stalled. That needs a person's
    // attention, so a policy does not send it elsewhere.
    workloads.retain(|workload| {
        let placed = snapshot.workloads.get(&plan::binding_key(workload));
        placed.is_none_or(|placed| MoveRecord::of(&placed.binding).is_none())
    });
    let held_up = selected - workloads.len();
    let mut in_place = 0;
    let mut too_small = 0;
    let mut obstacles = Vec::new();
    for _ in 0..MOST_PLANS {
        let planned = workloads.len();
        for step in plan::rebalance(snapshot, &workloads).steps {
            let WorkloadReference { kind, namespace, name, .. } = &step.workload;
            match &step.obstacle {
                Some(why) if namespace.is_empty() => {
                    obstacles.push(format!("{kind} {name}: {why}"))
                }
                Some(why) => obstacles.push(format!("{kind} {namespace}/{name}: {why}")),
                None if !step.moves() => in_place += 1,
                None if !reaches(&step, threshold_percent) => too_small += 1,
                None => continue,
            }
            workloads.remove(&step.workload);
        }
        if workloads.len() == planned {
            break;
        }
    }

    let mut message = match selected {
        0 => "no propagated workload matches the selectors".into(),
        _ => format!("{} of {selected} to move", workloads.len()),
    };
    let others = [
        (in_place, "already in place".into()),
        (too_small, format!("below the threshold of {threshold_percent}%")),
        (held_up, "in a paused or stalled move".into()),
        (obstacles.len(), format!("cannot move ({})", obstacles.first().map_or("", |why| why))),
    ];
    for (count, words) in others.iter().filter(|(count, _)| *count > 0) {
        message += &format!(", {count} {words}");
    }
    Candidates { movers: workloads.into_iter().collect(), message }
}

/// Whether so large a share of the replicas would be added or removed, whichever is more.
/// A copy of an object without replicas counts as one.
fn reaches(step: &PlannedMove, percent: i32) -> bool {
    let size = |share: &TargetCluster| i64::from(share.replicas.max(1));
    let stays = |old: &TargetCluster| {
        step.to.iter().find(|new| new.name == old.name).map_or(0, |new| size(new).min(size(old)))
    };
    let [before, after] = [&step.from, &step.to].map(|shares| shares.iter().map(size).sum::<i64>());
    let total = before.max(after);
    let staying = step.from.iter().map(stays).sum::<i64>();
    (total - staying) * 100 >= total * i64::from(percent)
}
