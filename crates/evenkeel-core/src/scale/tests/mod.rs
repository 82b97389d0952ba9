use std::time::Instant;

use evenkeel_api::keys::annotation;
use evenkeel_api::{Binding, FederatedHpaStatus, Work, condition};
use serde_json::{Value, json};

use super::load::Group;
use super::*;
use crate::event::EventReason;
use crate::facts::{Contact, MemberView, Now};
use crate::testing::{at, binding, cluster, sent, typed};

mod counts;
mod cron;
mod ownership;
mod pacing;
mod pods;

const SETTINGS: ScaleSettings = ScaleSettings {
    period: Duration::from_secs(15),
    tolerance: 0.1,
    downscale_stabilization: Duration::from_secs(300),
    warmup: Warmup {
        cpu_initialization: Duration::from_secs(300),
        initial_readiness: Duration::from_secs(30),
    },
};
/// Of each pod, so that a usage reads as a percentage.
const REQUEST: f64 = 100.0;

type Answer = Result<Load, String>;

/// It keeps `web` at 50% of its CPU, with `spec` merged into that.
fn autoscaler(spec: Value) -> FederatedHpa {
    let cpu = json!({"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 50}});
    let mut object = json!({
        "metadata": {"namespace": "shop", "name": "web", "generation": 1, "creationTimestamp": at(0)},
        "spec": {
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"},
            "maxReplicas": 1000,
            "metrics": [{"type": "Resource", "resource": cpu}],
        },
    });
    json_patch::merge(&mut object, &json!({"spec": spec}));
    typed(object)
}

/// The same, with nothing that delays or limits a change.
fn eager(mut spec: Value) -> FederatedHpa {
    let policy = json!({"type": "Pods", "value": 10_000, "periodSeconds": 1});
    let rules = json!({"stabilizationWindowSeconds": 0, "policies": [policy]});
    spec["behavior"] = json!({"scaleUp": rules, "scaleDown": rules});
    autoscaler(spec)
}

fn group(pods: i32) -> Group {
    Group { pods: pods.into(), requests: f64::from(pods) * REQUEST }
}

/// So many measured pods at this percentage, and so many that are unready and missing.
fn mixed(pods: i32, percent: f64, [unready, missing]: [i32; 2]) -> Answer {
    let (measured, unready, missing) = (group(pods), group(unready), group(missing));
    let tally =
        Tally { measured, usage: measured.pods * percent, unready, missing, unrequested_by: None };
    Ok(Load { ready_pods: pods as usize, readings: vec![Ok(Reading::Pods(tally))] })
}

fn busy(pods: i32, percent: f64) -> Answer {
    mixed(pods, percent, [0, 0])
}

fn silent() -> Answer {
    Err("it has not answered in time".into())
}

fn in_service(name: &str) -> MemberView {
    MemberView {
        cluster: Some(cluster(name, 100).into()),
        is_leaving: false,
        contact: Contact::NONE,
    }
}

/// A Work that notes its size before overrides.
fn work(cluster: &str, share: i32, overridden: i32) -> Work {
    let mut work = sent(cluster, overridden);
    meta::set_annotation(&mut work.metadata, annotation::REPLICAS, Some(&share.to_string()));
    let is_overridden = (share != overridden).then_some("true");
    meta::set_annotation(&mut work.metadata, annotation::SIZE_OVERRIDDEN, is_overridden);
    work
}

fn footprint(binding: &Binding) -> Footprint {
    let targets = binding.spec.clusters.iter();
    let works: Vec<_> = targets.map(|it| work(&it.name, it.replicas, it.replicas)).collect();
    Footprint::of(binding, &works, in_service)
}

fn divided(shares: &[i32]) -> Footprint {
    footprint(&binding(&Vec::from_iter(["a", "b", "c"].into_iter().zip(shares.iter().copied()))))
}

/// One autoscaler over time, as the controller runs it.
struct Scene {
    autoscaler: FederatedHpa,
    replicas: i32,
    history: ScaleHistory,
    events: Vec<EventReason>,
    elder: Option<String>,
    began: Instant,
    second: u32,
}

impl Scene {
    fn new(autoscaler: FederatedHpa, replicas: i32) -> Self {
        let (history, began) = (ScaleHistory::default(), Instant::now());
        Self { autoscaler, replicas, history, events: Vec::new(), elder: None, began, second: 0 }
    }

    /// Runs one period, and returns the count.
    fn review(&mut self, footprint: Footprint, answers: &[Answer]) -> i32 {
        let steady = self.began + Duration::from_secs(self.second.into());
        let now = Now { wall: at(self.second.into()), steady };
        let review = Review {
            autoscaler: &self.autoscaler,
            replicas: self.replicas,
            elder: self.elder.clone(),
            footprint: Ok(footprint),
            settings: &SETTINGS,
        };
        let answers = if review.query().is_some() { answers } else { &[] };
        let (mut report, rescale) = review.decide(answers, &mut self.history, now);
        if let Some(rescale) = rescale {
            self.history.record((self.replicas, rescale.to), true, now);
            report.rescaled(&rescale, Ok(()));
            self.replicas = rescale.to;
        }
        report.settle(&self.autoscaler.status);
        self.events.extend(report.events.iter().map(|event| event.reason));
        self.autoscaler.status = report.status;
        self.second += 15;
        self.replicas
    }

    /// One period in one member, whose pods share a load that `needed` pods would be right for.
    fn serve(&mut self, needed: i32) -> i32 {
        let percent = 50.0 * f64::from(needed) / f64::from(self.replicas);
        self.review(divided(&[self.replicas]), &[busy(self.replicas, percent)])
    }

    fn status(&self) -> &FederatedHpaStatus {
        &self.autoscaler.status
    }

    /// As `STATUS REASON: MESSAGE`.
    fn condition(&self, kind: &str) -> String {
        let found = condition::find(&self.status().conditions, kind);
        found.map(|it| format!("{} {}: {}", it.status, it.reason, it.message)).unwrap_or_default()
    }

    #[track_caller]
    fn assert_says(&self, kind: &str, words: &[&str]) {
        let said = self.condition(kind);
        assert!(words.iter().all(|word| said.contains(word)), "{kind} is {said:?}");
    }
}
