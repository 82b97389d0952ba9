//! What a workload costs: for each replica, and on a placement.

use std::collections::BTreeMap;
use std::sync::Arc;

use evenkeel_api::keys::annotation;
use evenkeel_api::{
    Binding, BindingSpec, Cluster, Component, OverridePolicy, Placement, Quantity, Resources,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::binding::{shape, suspension};
use crate::cluster::{PODS, summable};
use crate::interpret::kinds::{self, PodReport, Run, cron_job, pod_template};
use crate::interpret::rules::Rules;
use crate::interpret::template::Template;
use crate::object::{manifest, meta};
use crate::place::runs;
use crate::render::overrides;
use crate::schedule::Strategy;
use crate::schedule::apportion::{TieBreak, apportion};
use crate::work::holding::{Holding, staying};

/// No override sets this size, so any other shows that one has set the size.
const UNTOUCHED: i32 = i32::MAX;

/// Amounts are by the names of [`super::keys::counted_as`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Price {
    /// Of one replica, or of a whole copy if there are no `replicas`.
    pub(crate) each: Resources,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) replicas: Option<i32>,
    /// By cluster, where overrides make a difference.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) overridden: BTreeMap<String, Overridden>,
    /// By cluster, the cost of each copy that no edit reaches, since dispatch to it is suspended.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) suspended: BTreeMap<String, Resources>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Overridden {
    each: Resources,
    #[serde(skip_serializing_if = "Option::is_none")]
    size: Option<i32>,
}

/// Whether the binding alone shows that its object runs pods.
pub fn runs_pods(spec: &BindingSpec) -> bool {
    spec.counts_pods() || kinds::runs_pods(&spec.resource.api_version, &spec.resource.kind)
}

/// The policy's rules that the binding was last placed under.
pub(crate) fn applied_placement(binding: &Binding) -> Option<Placement> {
    serde_json::from_str(meta::annotation(&binding.metadata, annotation::APPLIED_PLACEMENT)?).ok()
}

impl Price {
    /// Before overrides. `None` for an object that runs no pods.
    pub(crate) fn of(template: &Template, spec: &BindingSpec) -> Option<Self> {
        let mut price = Self::of_binding(spec);
        // The binding knows what a script has said, and the template knows limits and sidecars.
        match each_of(&template.object, template.rules(), price.replicas.is_some()) {
            Some(each) if price.replicas.is_none() && spec.components.is_empty() => {
                price.each = each
            }
            Some(each) => price.each.max(&each),
            None if !runs_pods(spec) => return None,
            None => {}
        }
        Some(price)
    }

    /// As far as the binding alone tells.
    pub(crate) fn of_binding(spec: &BindingSpec) -> Self {
        let has_replicas =
            kinds::named(&spec.resource.api_version, &spec.resource.kind).has_replicas();
        let is_sized = spec.components.len() < 2 && spec.is_workload()
            || spec.components.is_empty() && has_replicas;
        let each = match (&spec.replica_requirements, spec.components.as_slice()) {
            (_, components @ [_, ..]) if !is_sized => of_components(components),
            (Some(needs), _) => of_requests(&needs.resource_request),
            (None, [only]) => of_components(&[Component { replicas: 1, ..only.clone() }]),
            (None, _) => of_requests(&Resources::default()),
        };
        Self { each, replicas: is_sized.then_some(spec.replicas), ..Self::default() }
    }

    /// Takes in what `policies` make of the copies in `clusters`.
    #[must_use]
    pub(crate) fn overridden_in(
        mut self,
        clusters: impl Iterator<Item = Arc<Cluster>>,
        template: &Template,
        policies: &[Arc<OverridePolicy>],
    ) -> Self {
        self.overridden.clear();
        let policies = policies.iter().map(AsRef::as_ref);
        let policies =
            Vec::from_iter(policies.filter(|it| overrides::selects(it, &template.subject())));
        if policies.is_empty() {
            return self;
        }
        let (rules, plain) = (template.rules(), at_size(template, UNTOUCHED));
        let size_of = |copy: &Value| {
            let scaled = rules.is_scaled().then(|| rules.replicas(copy).ok());
            scaled.unwrap_or_else(|| rules.built_in().replicas(copy))
        };
        let is_sized = self.replicas.is_some();
        let before = (each_of(&plain, rules, is_sized), size_of(&plain));
        for cluster in clusters {
            let mut copy = plain.clone();
            // A copy that cannot be rendered is not sent.
            if overrides::apply(&mut copy, &cluster, &policies).is_err() {
                continue;
            }
            let each = each_of(&copy, rules, is_sized).filter(|it| Some(it) != before.0.as_ref());
            let size = size_of(&copy).filter(|it| Some(*it) != before.1);
            if each.is_some() || size.is_some() {
                let each = each.unwrap_or_else(|| self.each.clone());
                self.overridden
                    .insert(meta::name(&cluster.metadata).into(), Overridden { each, size });
            }
        }
        self
    }

    /// Takes `latest`'s overrides for the clusters that have no copy, and so no earlier ones to keep.
    #[must_use]
    pub(crate) fn with_newcomers_of(mut self, mut latest: Self, holdings: &[Holding]) -> Self {
        latest.overridden.retain(|cluster, _| staying(holdings, cluster).is_none());
        self.overridden.append(&mut latest.overridden);
        self
    }

    /// Takes each copy that has just been suspended at this price, and keeps it at that until it is resumed.
    pub(crate) fn note_suspended(&mut self, binding: &Binding, holdings: &[Holding]) {
        let mut noted = std::mem::take(&mut self.suspended);
        for held in holdings {
            let has_arrived = held.accepted || held.status.is_some();
            if has_arrived
                && held.run() != Some(Run::Finished)
                && suspension::holds_dispatch(&binding.spec, &held.cluster)
            {
                let cost = noted.remove(&held.cluster).unwrap_or_else(|| self.of_copy(held));
                self.suspended.insert(held.cluster.clone(), cost);
            }
        }
    }

    fn of_copy(&self, held: &Holding) -> Resources {
        let reported = held.counts().map_or(0, |it| it.desired);
        let size = match self.replicas {
            Some(_) => held.rendered.unwrap_or(held.sent).max(reported).into(),
            None => nodes(Some(held)).max(1),
        };
        self.each_in(&held.cluster).scaled(size)
    }

    fn each_in(&self, cluster: &str) -> &Resources {
        self.overridden.get(cluster).map_or(&self.each, |it| &it.each)
    }

    /// Whether overrides make it cost more in some clusters than in others.
    pub(crate) fn varies(&self) -> bool {
        !self.overridden.is_empty()
    }

    /// The size that an override sets in a cluster.
    pub(crate) fn size_in(&self, cluster: &str) -> Option<i32> {
        self.overridden.get(cluster)?.size
    }

    /// What the workload is charged on the binding's clusters.
    pub(crate) fn total(&self, binding: &Binding, holdings: &[Holding]) -> Resources {
        let (mut total, mut replicas) = (Resources::default(), 0_i64);
        let (finished, is_divided) = (runs::retired(binding), self.is_divided(binding));
        let (mut is_autoscaled, mut suspended) = (false, self.suspended.clone());
        for (target, share) in binding.spec.clusters.iter().zip(self.shares(binding)) {
            let held = staying(holdings, &target.name);
            if finished.contains_key(&target.name)
                || held.and_then(Holding::run) == Some(Run::Finished)
            {
                continue;
            }
            let size = match held.filter(|it| it.retained).map(|it| it.live_size().into()) {
                Some(live) if is_divided => {
                    is_autoscaled = true;
                    live
                }
                Some(live) => share.max(live),
                None => self.size_in(&target.name).map_or(share, i64::from).max(nodes(held)),
            };
            let mut cost = suspended.remove(&target.name).unwrap_or_default();
            cost.max(&self.each_in(&target.name).scaled(size.max(0)));
            total.add(&cost);
            replicas += size;
        }
        suspended.values().for_each(|unplaced| total.add(unplaced));
        if is_autoscaled {
            total.add(&self.each.scaled((self.asked() - replicas).max(0)));
        }
        total.remove_zeros();
        total
    }

    /// The larger of [`Self::total`] and the charge for the shares that the binding still has.
    pub(crate) fn total_before_shrinking(
        &self,
        binding: &Binding,
        holdings: &[Holding],
    ) -> Resources {
        let mut total = self.total(binding, holdings);
        if self.is_divided(binding) {
            let replicas = shape::total(&binding.spec.clusters).try_into().ok();
            total.max(&Self { replicas, ..self.clone() }.total(binding, holdings));
        }
        total
    }

    /// How many replicas, or whole copies, the binding's clusters are to have together. A move
    /// leaves that as it is.
    pub(crate) fn extent(&self, binding: &Binding) -> i64 {
        let copies = binding.spec.clusters.len();
        let copies = if self.is_divided(binding) { copies.min(1) } else { copies };
        self.asked().saturating_mul(copies.try_into().unwrap_or(i64::MAX))
    }

    /// Each cluster's replicas, once the size that is asked for has been placed.
    fn shares(&self, binding: &Binding) -> Vec<i64> {
        let placed = &binding.spec.clusters;
        if !self.is_divided(binding) {
            return vec![self.asked(); placed.len()];
        }
        if shape::total(placed) == self.asked() || !runs::retired(binding).is_empty() {
            return placed.iter().map(|it| it.replicas.into()).collect();
        }
        let weights =
            Vec::from_iter(placed.iter().map(|it| (it.name.as_str(), it.replicas.max(1).into())));
        apportion(self.asked(), &weights, TieBreak::for_template(&binding.spec.resource.uid))
    }

    fn asked(&self) -> i64 {
        self.replicas.unwrap_or(1).max(0).into()
    }

    fn is_divided(&self, binding: &Binding) -> bool {
        let applied = applied_placement(binding);
        let rules = applied.as_ref().or(binding.spec.placement.as_ref());
        self.replicas.is_some() && rules.is_some_and(|it| Strategy::of(it) != Strategy::Duplicated)
    }
}

/// The template's manifest with this size, if that can be set without a script or a webhook.
pub(super) fn at_size(template: &Template, replicas: i32) -> Value {
    let (rules, mut manifest) = (template.rules(), template.pruned());
    if rules.is_scaled() {
        // Only a script can fail.
        let _ = rules.resize(&mut manifest, replicas);
    } else if rules.built_in().has_replicas() {
        rules.built_in().resize(&mut manifest, replicas);
    }
    manifest
}

/// How many nodes a DaemonSet's copy is meant for. Only its member knows.
fn nodes(held: Option<&Holding>) -> i64 {
    let report = held.and_then(|it| it.status.as_ref());
    report.map_or(0, |it| PodReport::read(it).desired_number_scheduled.count().into())
}

/// Of one replica if the object `is_sized`, and otherwise of all of it.
fn each_of(object: &Value, rules: &Rules, is_sized: bool) -> Option<Resources> {
    let (size, rules) = (rules.undivided_size(object), rules.built_in());
    let components = rules.components(object);
    if !components.is_empty() && !is_sized {
        return Some(of_components(&components));
    }
    let spec = rules.pod(object).and_then(|pod| pod.get("spec")).filter(|it| it.is_object());
    let spec = spec.or(size.map(|_| &Value::Null))?;
    let pod = one_pod(&pod_template::requests(spec), &pod_template::limits_or_requests(spec));
    let count = match object.pointer("/spec/jobTemplate/spec") {
        _ if is_sized => 1,
        Some(_) if cron_job::is_suspended(object) => 0,
        Some(job) => job.get("parallelism").and_then(Value::as_i64).unwrap_or(1),
        None => size.or(manifest::replicas(object)).unwrap_or(1).into(),
    };
    Some(pod.scaled(count.max(0)))
}

fn of_requests(requests: &Resources) -> Resources {
    one_pod(requests, requests)
}

fn of_components(components: &[Component]) -> Resources {
    let (mut total, nothing) = (Resources::default(), Resources::default());
    for Component { replicas, replica_requirements, .. } in components {
        let requests = replica_requirements.as_ref().map_or(&nothing, |it| &it.resource_request);
        total.add(&of_requests(requests).scaled((*replicas).max(0).into()));
    }
    total
}

fn one_pod(requests: &Resources, limits: &Resources) -> Resources {
    let mut price = Resources::from_iter([(PODS, Quantity::from_units(1))]);
    for (side, amounts) in [("requests", requests), ("limits", limits)] {
        for (name, amount) in summable(amounts).iter() {
            price.insert(format!("{side}.{name}"), amount);
        }
    }
    price
}
