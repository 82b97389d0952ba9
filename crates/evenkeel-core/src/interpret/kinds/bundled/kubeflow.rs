//! Kubeflow's training jobs and notebooks.

use serde_json::Value;

use super::paths::{amount, each, one};
use super::shapes::Shape;
use super::stage::Stage;
use super::whole::{self, Life, Whole};
use crate::interpret::kinds::{count, holds};
use crate::object::manifest::Section;

const PROJECT: &str = "Kubeflow";

const TRAINING: Whole = Whole {
    stage: |status| {
        let stages = [
            ("Failed", Stage::Failed),
            ("Succeeded", Stage::Succeeded),
            ("Suspended", Stage::Resting),
            ("Restarting", Stage::Restarting),
            ("Running", Stage::Running),
        ];
        stages.into_iter().find(|(kind, _)| holds(status, kind)).map_or(Stage::Starting, |it| it.1)
    },
    is_partly_done: |status| {
        each(status, "replicaStatuses/*").into_iter().any(|role| count(role, "succeeded") > 0)
    },
    counters: &[
        "replicaStatuses/*/active",
        "replicaStatuses/*/succeeded",
        "replicaStatuses/*/failed",
    ],
    ..Whole::of(PROJECT, Life::Job)
};

pub(super) const PYTORCH_JOB: Whole = Whole {
    shapes: |job| in_lower_case(roles(job, "spec/pytorchReplicaSpecs", |_| 1)),
    // An elastic job with metrics gets an autoscaler for its workers.
    retain: |desired, existing| {
        let workers = ["spec", "pytorchReplicaSpecs", "Worker", "replicas"];
        if one(desired, "spec/elasticPolicy/metrics").get(0).is_some() {
            whole::take(existing, desired, &workers);
        }
    },
    ..TRAINING
};

pub(super) const TENSORFLOW_JOB: Whole =
    Whole { shapes: |job| in_lower_case(roles(job, "spec/tfReplicaSpecs", |_| 1)), ..TRAINING };

pub(super) const MPI_JOB: Whole = Whole {
    shapes: |job| roles(job, "spec/mpiReplicaSpecs", |role| (role != "Worker").into()),
    ..TRAINING
};

fn roles<'a>(job: &'a Value, path: &str, default: fn(&str) -> i32) -> Vec<Shape<'a>> {
    let shape = |(role, spec): (&'a String, &'a Value)| {
        Shape::of(role, amount(&spec["replicas"]).unwrap_or(default(role)), spec)
    };
    one(job, path).as_object().into_iter().flatten().map(shape).collect()
}

fn in_lower_case(mut shapes: Vec<Shape>) -> Vec<Shape> {
    shapes.iter_mut().for_each(|shape| shape.name.to_mut().make_ascii_lowercase());
    shapes
}

/// A StatefulSet of one pod.
pub(super) const NOTEBOOK: Whole = Whole {
    stage: |status| Stage::running_if(count(status, "readyReplicas") > 0),
    is_excused: |it| Section::Annotations.get(it, "kubeflow-resource-stopped").is_some(),
    pod: &["spec/template"],
    shapes: |notebook| vec![Shape::of("notebook", 1, &notebook["spec"])],
    counters: &["readyReplicas"],
    is_singleton: |_| true,
    ..Whole::of(PROJECT, Life::Service)
};
