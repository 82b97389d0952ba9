//! Kinds whose `spec.replicas` is a number of like pods, as a Deployment's is.

use evenkeel_api::keys::label;
use evenkeel_api::{AggregatedStatus, Health, ReplicaRequirements};
use serde_json::{Value, json};

use super::paths;
use super::stage::Stage;
use super::status;
use crate::interpret::kinds::replicated::{self, OBSERVED_GENERATION, is_caught_up, pod_report};
use crate::interpret::kinds::summary::{naming, report};
use crate::interpret::kinds::tally::{self, TIMED_OUT};
use crate::interpret::kinds::{
    Counts, Dependency, KindRules, Number, PodReport, Source, Summing, condition, healthy_if,
    pod_template, references,
};
use crate::object::manifest::{self, Section};

pub(super) struct Scaled {
    pub(super) project: &'static str,
    /// The paths at which it may have its `template` and `volumeClaimTemplates`.
    pub(super) specs: &'static [&'static str],
    pub(super) counters: &'static [&'static str],
    /// The counter of the pods that serve.
    pub(super) available: &'static str,
    /// Reads a report on a copy that has all its replicas available.
    pub(super) stage: fn(&Value) -> Stage,
    /// Whether a report says that the copy will not come up by waiting.
    pub(super) has_failed: fn(&Value) -> bool,
    pub(super) shrinking: Shrinking,
    /// The generation of an object that its controller has acted on.
    pub(super) observed: fn(&Value) -> i64,
    pub(super) is_indivisible: fn(&Value) -> bool,
    pub(super) is_singleton: fn(&Value) -> bool,
    /// Whether a report shows a release whose steps a new copy would skip.
    pub(super) is_mid_release: fn(&Value) -> bool,
    pub(super) pod_source: fn(&Value) -> Option<Dependency>,
    /// What it needs that its pods do not name.
    pub(super) other_needs: fn(&Value) -> Vec<Dependency>,
    /// The annotations that its controller writes.
    pub(super) notes: &'static [&'static str],
    /// Completes the template's status. It is given what that still waits for, if anything.
    pub(super) finish: fn(&mut Value, Option<String>),
}

/// Which pods go first when a copy shrinks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shrinking {
    /// Those that are not ready, unless it has pods of several revisions.
    UnreadyFirst,
    /// Those of the highest ordinal, or of some subset, ready or not.
    ByPosition,
}

impl Scaled {
    pub(super) const fn of(project: &'static str) -> Self {
        Self {
            project,
            specs: &["spec"],
            counters: &[],
            available: "availableReplicas",
            stage: |_| Stage::Running,
            has_failed: |_| false,
            shrinking: Shrinking::UnreadyFirst,
            observed: status::observed,
            is_indivisible: |_| false,
            is_singleton: |_| false,
            is_mid_release: |_| false,
            pod_source: |_| None,
            other_needs: |_| Vec::new(),
            notes: &[],
            finish: |_, _| {},
        }
    }

    fn spec<'a>(&self, object: &'a Value) -> &'a Value {
        let mut specs = self.specs.iter().map(|path| paths::one(object, path));
        specs.find(|spec| spec.is_object()).unwrap_or(&Value::Null)
    }

    fn stage(&self, reflected: &Value) -> Stage {
        let told = PodReport::read(reflected);
        if (self.has_failed)(reflected) {
            Stage::Failed
        } else if !told.is_observed()
            || told.available_replicas.count() < told.spec_replicas.count()
        {
            Stage::Starting
        } else {
            (self.stage)(reflected)
        }
    }
}

impl KindRules for Scaled {
    fn source(&self) -> Source {
        Source::Bundled { project: self.project }
    }

    fn has_replicas(&self) -> bool {
        true
    }

    fn is_indivisible(&self, object: &Value) -> bool {
        (self.is_indivisible)(object)
    }

    fn is_singleton(&self, object: &Value) -> bool {
        self.replicas(object) == Some(1) && (self.is_singleton)(object)
    }

    fn pod<'a>(&self, object: &'a Value) -> Option<&'a Value> {
        self.spec(object)
            .get("template")
            .filter(|pod| paths::one(pod, "spec/containers").get(0).is_some())
    }

    fn pod_source(&self, object: &Value) -> Option<Dependency> {
        (self.pod_source)(object)
    }

    /// The default is the controller's, and so the hub does not fill it in.
    fn replicas(&self, object: &Value) -> Option<i32> {
        Some(manifest::replicas(object).unwrap_or(1).max(0))
    }

    /// A count that the user has left to the member stays the member's, as far as it can.
    fn resize(&self, manifest: &mut Value, replicas: i32) {
        let is_left_open = manifest::replicas(manifest).is_none()
            && Section::Labels.get(manifest, label::RETAIN_REPLICAS) != Some("true");
        if !is_left_open || replicas != 1 {
            manifest::set(manifest, &["spec", "replicas"], replicas.into());
        }
    }

    fn requirements(&self, template: &Value) -> Option<ReplicaRequirements> {
        pod_template::requirements(&self.pod(template)?["spec"])
    }

    fn dependencies(&self, template: &Value) -> Vec<Dependency> {
        let spec = self.spec(template);
        let mut needs = references::of_pod(template, paths::one(spec, "template/spec"));
        // A claim template replaces the volume of its name, and each member makes its own claims.
        let own = paths::each(spec, "volumeClaimTemplates/*/metadata/name");
        needs.retain(|it| it.kind != references::CLAIM || own.iter().all(|name| **name != it.name));
        needs.extend(self.pod_source(template).into_iter().chain((self.other_needs)(template)));
        paths::sorted(needs)
    }

    fn prune(&self, manifest: &mut Value) {
        self.notes.iter().for_each(|key| Section::Annotations.remove(manifest, key));
    }

    fn reflect(&self, object: &Value) -> Option<Value> {
        let status = &object["status"];
        let ours = PodReport {
            observed_generation: Number::unless_zero((self.observed)(object)),
            spec_replicas: self.replicas(object).map(i64::from).into(),
            available_replicas: status[self.available].as_i64().into(),
            deadline_exceeded: (condition(status, "Progressing")["reason"] == TIMED_OUT)
                .then_some(true),
            ..PodReport::default()
        };
        let mut reflected = status::reflect(object, &[]);
        ours.write_onto(&mut reflected);
        Some(reflected)
    }

    fn health(&self, object: &Value) -> Health {
        healthy_if(self.reflect(object).is_some_and(|told| self.stage(&told).is_healthy()))
    }

    fn counts(&self, reflected: &Value) -> Option<Counts> {
        let told = PodReport::read(reflected);
        replicated::counts(&told, self.shrinking == Shrinking::ByPosition || told.has_old_pods())
    }

    fn may_surge(&self, reflected: &Value) -> bool {
        self.shrinking == Shrinking::UnreadyFirst && PodReport::read(reflected).has_old_pods()
    }

    fn is_mid_release(&self, reflected: &Value) -> bool {
        (self.is_mid_release)(reflected)
    }

    fn aggregate(
        &self,
        template: &Value,
        members: &[AggregatedStatus],
        Summing { tally, .. }: Summing,
    ) -> Option<Value> {
        // The template as a built-in kind would have it: its count filled in, its generation a number.
        let conventional = json!({
            "metadata": {"generation": paths::one(template, "metadata/generation")},
            "spec": {"replicas": self.replicas(template)},
            "status": {OBSERVED_GENERATION: status::observed(template)},
        });
        let (stage, mut shown) = status::furthest_behind(members, |told| self.stage(told))
            .unwrap_or((Stage::Running, json!({})));
        let may_advance =
            stage != Stage::Starting || !tally::may_mislead(&conventional, members, tally);
        let summary = tally::summarize(&conventional, members, self.counters, tally, may_advance);

        if !self.counters.contains(&"availableReplicas") {
            manifest::remove(&mut shown, &["availableReplicas"]);
        }
        for name in self.counters {
            manifest::set(&mut shown, &[name], summary.get(name).as_i64().unwrap_or(0).into());
        }
        let observed = summary.get(OBSERVED_GENERATION).as_i64().unwrap_or(0);
        manifest::set(&mut shown, &[OBSERVED_GENERATION], observed.into());
        status::observe(&mut shown, observed);

        let unheard = status::unheard(members);
        unheard.iter().for_each(|names| status::doubt(&mut shown, names));
        let lags = |member: &AggregatedStatus| {
            !is_caught_up(&pod_report(member), template)
                || self.stage(report(member)) == Stage::Starting
        };
        let lagging = || naming(members, lags);
        let wait = unheard.as_deref().map(status::waiting);
        (self.finish)(&mut shown, wait.or_else(|| Some(format!("Waiting for {}.", lagging()?))));
        Some(shown)
    }
}
