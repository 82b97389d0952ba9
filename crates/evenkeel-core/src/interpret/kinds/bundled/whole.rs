//! Kinds that have no count to divide. A cluster gets all of such an object, or none of it.

use evenkeel_api::{AggregatedStatus, Component, Health};
use serde_json::{Value, json};

use super::paths::{self, Reference};
use super::shapes::{self, Shape};
use super::stage::Stage;
use super::status;
use crate::interpret::kinds::cron_job::CronJob;
use crate::interpret::kinds::daemon_set::DaemonSet;
use crate::interpret::kinds::replicated::{GENERATION, pod_report};
use crate::interpret::kinds::summary::report;
use crate::interpret::kinds::{
    Counts, Dependency, KindRules, Run, Source, Summing, Tally, condition, number, references,
};
use crate::interpret::rules::is_behind;
use crate::object::manifest;

/// What an object does in a cluster.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Life {
    /// It runs no pods of its own, and is of use in every cluster that it is sent to.
    Setting,
    /// It has a pod on every node.
    Daemon,
    Service,
    /// It starts jobs at set times.
    Schedule,
    /// Its work comes to an end, and must not be done twice.
    Job,
    /// A job that is done once on every node, and so is no repeat in another cluster.
    NodeJob,
}

impl Life {
    fn ends(self) -> bool {
        matches!(self, Self::Job | Self::NodeJob)
    }
}

pub(super) struct Whole {
    pub(super) project: &'static str,
    pub(super) life: Life,
    /// Reads a status, or a report.
    pub(super) stage: fn(&Value) -> Stage,
    /// Whether an object is as it should be, whatever its status says.
    pub(super) is_excused: fn(&Value) -> bool,
    /// Whether a job's status shows work that a new copy would repeat.
    pub(super) is_partly_done: fn(&Value) -> bool,
    /// Whether its controller keeps `observedGeneration` current.
    pub(super) observes: bool,
    /// The path to its pod template, if it has only one.
    pub(super) pod: &'static [&'static str],
    pub(super) shapes: fn(&Value) -> Vec<Shape<'_>>,
    pub(super) references: &'static [Reference],
    /// What it needs that neither its pods nor `references` name.
    pub(super) other_needs: fn(&Value) -> Vec<Dependency>,
    /// The paths of the status's numbers that can be added up.
    pub(super) counters: &'static [&'static str],
    /// The status's fields that grow without bound, and stay in the member.
    pub(super) bulky: &'static [&'static str],
    /// The path of the status's own words for a failure.
    pub(super) cause: &'static str,
    pub(super) is_singleton: fn(&Value) -> bool,
    /// Whether a job is started again whenever it ends.
    pub(super) restarts: fn(&Value) -> bool,
    pub(super) retain: fn(&mut Value, &Value),
}

impl Whole {
    /// An object that is up once its `Ready` condition holds.
    pub(super) const fn of(project: &'static str, life: Life) -> Self {
        Self {
            project,
            life,
            stage: Stage::of_readiness,
            is_excused: |_| false,
            is_partly_done: |_| false,
            observes: false,
            pod: &[],
            shapes: |_| Vec::new(),
            references: &[],
            other_needs: |_| Vec::new(),
            counters: &[],
            bulky: &[],
            cause: "message",
            is_singleton: |_| false,
            restarts: |_| false,
            retain: |_, _| {},
        }
    }

    fn is_caught_up(&self, member: &AggregatedStatus, template: &Value) -> bool {
        let told = pod_report(member);
        // Karmada's agent names no generation for some kinds, and would be waited for for ever.
        let is_bare = member.status.is_some() && !told.generation.is_present();
        is_bare
            || (told.is_observed() || !self.observes)
                && told.template_generation.or_zero() >= number(&template["metadata"], GENERATION)
    }

    fn add_up(&self, shown: &mut Value, members: &[AggregatedStatus]) {
        for path in self.counters.iter().map(|path| Vec::from_iter(path.split('/'))) {
            let mut total = Value::Null;
            members.iter().for_each(|member| status::add(&mut total, report(member), &path));
            if !total.is_null() {
                json_patch::merge(shown, &total);
            }
        }
    }
}

impl KindRules for Whole {
    fn source(&self) -> Source {
        Source::Bundled { project: self.project }
    }

    fn runs_pods(&self) -> bool {
        self.life != Life::Setting
    }

    fn is_indivisible(&self, _: &Value) -> bool {
        matches!(self.life, Life::Service | Life::Schedule | Life::Job)
    }

    fn is_singleton(&self, object: &Value) -> bool {
        (self.is_singleton)(object)
    }

    fn restarts(&self, object: &Value) -> bool {
        (self.restarts)(object)
    }

    fn pod<'a>(&self, object: &'a Value) -> Option<&'a Value> {
        self.pod.iter().map(|path| paths::one(object, path)).find(|pod| pod.is_object())
    }

    fn components(&self, object: &Value) -> Vec<Component> {
        shapes::components(&(self.shapes)(object))
    }

    fn dependencies(&self, template: &Value) -> Vec<Dependency> {
        let shapes = (self.shapes)(template);
        let pods = shapes.iter().map(|shape| &*shape.pod_spec);
        let pods = pods.chain(self.pod(template).map(|pod| &pod["spec"]));
        let of_pods = pods.flat_map(|pod| references::of_pod(template, pod));
        let named = paths::follow(template, self.references);
        paths::sorted(of_pods.chain(named).chain((self.other_needs)(template)).collect())
    }

    fn retain(&self, desired: &mut Value, existing: &Value) {
        (self.retain)(desired, existing);
    }

    fn reflect(&self, object: &Value) -> Option<Value> {
        Some(status::reflect(object, self.bulky))
    }

    fn health(&self, object: &Value) -> Health {
        if (self.is_excused)(object) {
            Health::Healthy
        } else if !(self.stage)(&object["status"]).is_healthy() {
            Health::Unhealthy
        } else if self.observes && is_behind(object) {
            Health::Unknown
        } else {
            Health::Healthy
        }
    }

    fn counts(&self, reflected: &Value) -> Option<Counts> {
        DaemonSet.counts(reflected).filter(|_| self.life == Life::Daemon)
    }

    fn run(&self, reflected: &Value) -> Option<Run> {
        self.life.ends().then(|| match (self.stage)(reflected).run() {
            Run::NothingDone | Run::Begun if (self.is_partly_done)(reflected) => Run::PartlyDone,
            run => run,
        })
    }

    fn failure<'a>(&self, reflected: &'a Value) -> Option<&'a str> {
        let own = paths::one(reflected, self.cause).as_str();
        let cause = own.or(condition(reflected, "Failed")["reason"].as_str());
        let has_failed = self.life.ends() && (self.stage)(reflected) == Stage::Failed;
        has_failed.then(|| cause.unwrap_or_default())
    }

    fn aggregate(
        &self,
        template: &Value,
        members: &[AggregatedStatus],
        summing @ Summing { tally, .. }: Summing,
    ) -> Option<Value> {
        let unheard = status::unheard(members);
        let mut shown = match status::furthest_behind(members, self.stage) {
            // A job that looked finished would never be sent to the member that still lacks it.
            Some((Stage::Succeeded, _)) if unheard.is_some() => return None,
            Some((_, shown)) => shown,
            None => Some(&template["status"]).filter(|stored| stored.is_object())?.clone(),
        };
        if self.life == Life::Schedule {
            return CronJob.aggregate(&json!({"status": shown}), members, summing);
        }
        // A daemon's pods are compared with the sum of the nodes, so no member hides behind another.
        if tally == Tally::Sum || self.life == Life::Daemon {
            self.add_up(&mut shown, members);
        }
        let generation = number(&template["metadata"], GENERATION);
        let is_current = members.iter().all(|member| self.is_caught_up(member, template));
        let earlier = status::observed(template).min(generation.saturating_sub(1)).max(0);
        status::observe(&mut shown, if is_current { generation } else { earlier });
        unheard.inspect(|names| status::doubt(&mut shown, names));
        Some(shown)
    }
}

/// Takes the member's value of a field, if it has one.
pub(super) fn take(existing: &Value, desired: &mut Value, path: &[&str]) {
    if !manifest::at(existing, path).is_null() {
        manifest::copy(existing, desired, path);
    }
}
