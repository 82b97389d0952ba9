//! Volcano.

use serde_json::Value;

use super::paths::{amount, each, text};
use super::shapes::Shape;
use super::stage::Stage;
use super::whole::{Life, Whole};
use crate::interpret::kinds::{count, references};

pub(super) const JOB: Whole = Whole {
    stage: |status| match text(status, "state/phase") {
        "Running" | "Completing" => Stage::Running,
        "Restarting" | "Terminating" => Stage::Restarting,
        "Aborting" | "Aborted" => Stage::Resting,
        "Completed" => Stage::Succeeded,
        "Failed" | "Terminated" => Stage::Failed,
        _ => Stage::Starting,
    },
    is_partly_done: |status| count(status, "succeeded") > 0,
    shapes: tasks,
    references: &[("v1", references::CLAIM, &["spec/volumes/*/volumeClaimName"])],
    counters: &[
        "pending",
        "running",
        "succeeded",
        "failed",
        "terminating",
        "unknown",
        "minAvailable",
        "taskStatusCount/*/phase/*",
    ],
    cause: "state/reason",
    ..Whole::of("Volcano", Life::Job)
};

/// The job starts once each task's `minAvailable` pods fit, so that is the room that it needs.
fn tasks(job: &Value) -> Vec<Shape<'_>> {
    let all = each(job, "spec/tasks/*").into_iter().enumerate();
    all.map(|(position, task)| {
        let size = amount(&task["minAvailable"]).or(amount(&task["replicas"])).unwrap_or(0);
        match text(task, "name") {
            "" => Shape::of(format!("task-{position}"), size, task),
            name => Shape::of(name, size, task),
        }
    })
    .collect()
}
