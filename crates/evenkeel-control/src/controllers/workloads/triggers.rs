//! Which change brings on which passes. One that touches many bindings only queues a sweep.

use std::collections::HashSet;

use evenkeel_api::{Cluster, KindName, ObjectKey};
use evenkeel_core::cluster::{self, Difference};
use evenkeel_core::facts::{BindingTag, Facts};
use evenkeel_core::object::meta;
use evenkeel_core::rebalance;
use evenkeel_core::render::overrides;
use evenkeel_member::hub::Asker;
use evenkeel_runtime::Whole;

use super::Workloads;
use super::haste::Haste;
use super::sweeps::Sweep;
use crate::index::{
    Change, ContentSecret, Observer, StoredBinding, StoredOverride, StoredTemplate, StoredWork,
    Versions,
};
use crate::links::LinkChange;

impl Observer for Workloads {
    fn notice(&self, change: &Change) {
        if !self.handles.role.leads() {
            return;
        }
        if let Change::Template(kind, _) | Change::Listed(kind) = change
            && **kind == KindName::PRIORITY_CLASS
        {
            self.sweeps.add(Sweep::Prioritized);
        }
        match change {
            Change::Template(kind, template) => self.on_template(kind, template),
            Change::Listed(kind) | Change::Customized(kind) => {
                self.sweep_tagged(BindingTag::Kind((*kind).clone()))
            }
            Change::Policy(policy) => self.sweeps.add(Sweep::Policy(policy.key.clone())),
            Change::Override(policy) => self.on_override(policy),
            Change::Binding(binding) => self.on_binding(binding),
            Change::Work(work) => self.on_work(work),
            // A content Secret was deleted. If its Work still needs it, the pass makes it again.
            Change::ContentSecret(Versions {
                old: Some(ContentSecret { work: Some(work), .. }),
                new: None,
                ..
            }) => {
                let work = self.handles.index.work_summary(work).found();
                work.and_then(|it| it.binding.clone())
                    .into_iter()
                    .for_each(|binding| self.queue.add(binding));
            }
            Change::Cluster(cluster) => self.on_cluster(cluster),
            Change::Link(cluster, LinkChange::Contact) => {
                self.sweeps.add(Sweep::Member((*cluster).into()))
            }
            Change::Rebalancer(it)
                if it.differ_in(|it| (rebalance::is_paused(&it.0), it.0.metadata.generation)) =>
            {
                self.sweep_tagged(BindingTag::Moving);
            }
            Change::RolloutPolicy(policy) => {
                self.sweep_tagged(BindingTag::RollsOutBy(policy.key.name.to_string()))
            }
            Change::Quota(quota) if quota.differ_in(|it| &it.0.spec.overall) => {
                self.sweeps.add(Sweep::Namespace(quota.key.namespace.to_string()))
            }
            // Its target may now take a part of the size that it waits for.
            Change::Autoscaler(it) if it.differ_in(|it| &it.0.spec.scale_target_ref) => {
                self.sweep_tagged(BindingTag::AwaitsQuota(it.key.namespace.to_string()))
            }
            Change::Revision(revision) => {
                revision
                    .both()
                    .filter_map(|it| it.0.binding())
                    .for_each(|binding| self.queue.add(binding));
            }
            Change::Answered(Asker::Binding(key)) => self.queue.add(key.clone()),
            Change::Everything => self.sweeps.add(Sweep::Everything),
            Change::Answered(_)
            | Change::ContentSecret(_)
            | Change::Link(..)
            | Change::Quota(_)
            | Change::Rebalancer(_)
            | Change::RebalancePolicy(_)
            | Change::Autoscaler(_)
            | Change::CronAutoscaler(_) => {}
        }
    }
}

impl Workloads {
    fn sweep_tagged(&self, tag: BindingTag) {
        self.sweeps.add(Sweep::Tagged(tag));
    }

    /// For a tag that few bindings have, and most often none.
    fn queue_tagged(&self, tag: &BindingTag) {
        self.handles
            .index
            .bindings()
            .tagged(tag)
            .into_iter()
            .for_each(|(key, _)| self.queue.add(key));
    }

    fn on_template(&self, kind: &KindName, template: &Versions<StoredTemplate>) {
        let binding = template.key.binding(&kind.kind);
        self.queue_tagged(&BindingTag::Configures(binding.clone()));
        self.queue_tagged(&BindingTag::Steers(kind.clone(), template.key.clone()));
        self.queue_with(Haste::for_template(template), binding);
        for scales in template.both().filter_map(|autoscaler| autoscaler.scales.as_ref()) {
            self.queue.add(scales.1.clone());
        }
    }

    fn on_cluster(&self, cluster: &Versions<Whole<Cluster>>) {
        let (index, name, difference) =
            (&self.handles.index, &cluster.key.name, cluster.difference());
        // Room may have come free.
        self.sweep_tagged(BindingTag::Unplaced);
        let concerns_holders = difference == Difference::More;
        if concerns_holders || cluster.differ_in(|it| &it.0.status.remedy_actions) {
            self.sweeps.add(Sweep::Member(name.to_string()));
        }
        if difference == Difference::None {
            return;
        }
        // An eviction from one member may be held back while most others are down too.
        let mut affected = if concerns_holders { index.clusters() } else { Vec::new() };
        affected.retain(|it| !cluster::is_ready(it) && !it.spec.taints.is_empty());
        let affected = affected.iter().map(|it| meta::name(&it.metadata));
        let affected =
            HashSet::<&str>::from_iter(affected.chain(concerns_holders.then_some(&**name)));
        index.bindings().visit(|key, StoredBinding { summary, .. }| {
            if summary.clusters.iter().any(|it| affected.contains(&**it))
                || summary.interest.in_cluster(cluster.clusters(), difference)
            {
                self.queue.add(key.clone());
            }
        });
        for (key, stored) in index.override_policies().all() {
            if overrides::tells_apart(&stored.policy, cluster.clusters()) {
                self.sweep_overridden(&key, &stored);
            }
        }
    }

    fn on_override(&self, versions: &Versions<StoredOverride>) {
        versions.both().for_each(|stored| self.sweep_overridden(versions.key, stored));
        self.sweeps.add(Sweep::DependentOn(versions.key.clone()));
    }

    fn sweep_overridden(&self, key: &ObjectKey, stored: &StoredOverride) {
        let (scope, selectors) = (&key.namespace, &stored.policy.spec.resource_selectors);
        if selectors.is_empty() {
            self.sweeps.add(Sweep::Namespace(scope.to_string()));
        }
        selectors.iter().for_each(|selector| self.sweeps.add(Sweep::overridden(scope, selector)));
        self.sweeps.add(Sweep::Revised(scope.to_string()));
    }

    fn on_binding(&self, binding: &Versions<StoredBinding>) {
        if binding.differ_in(|it| &it.summary.parent) {
            for (kind, key) in binding.both().flat_map(|it| it.summary.needs()) {
                self.sweeps.add(Sweep::Selected(kind, key));
            }
        }
        if binding.differ_in(|it| (&it.summary.pods, &it.summary.claimant)) {
            let neighbours =
                |kind| Sweep::Selected(kind, ObjectKey::new(&binding.key.namespace, ""));
            for pods in binding.both().filter_map(|it| it.summary.pods.as_ref()) {
                let followers = [
                    pods.may_stray.then_some(KindName::SERVICE),
                    pods.is_divided.then_some(KindName::DISRUPTION_BUDGET),
                ];
                followers.into_iter().flatten().for_each(|kind| self.sweeps.add(neighbours(kind)));
            }
        }
        if binding.differ_in(|it| &it.summary.grouping) {
            let groups =
                binding.both().flat_map(|it| &it.summary.grouping).flat_map(|it| &it.groups);
            groups.for_each(|group| self.sweep_tagged(BindingTag::In(group.clone())));
        }
        if binding.frees_quota() {
            self.sweep_tagged(BindingTag::AwaitsQuota(binding.key.namespace.to_string()));
        }
        if binding.differ_in(|it| &it.summary.release) {
            binding
                .both()
                .flat_map(|it| it.summary.configuration(binding.key))
                .for_each(|key| self.queue.add(key));
        }
        if binding.differ_in(|it| &it.summary.traffic) {
            for (kind, key) in
                binding.both().flat_map(|it| &it.summary.traffic).flat_map(|it| it.objects())
            {
                self.queue_tagged(&BindingTag::Steers(kind.clone(), key.clone()));
            }
        }
        if binding.differ_in(|it| &it.summary.claimant) {
            self.wake_those_waiting_for(binding.key);
        }
        self.queue_with(Haste::for_binding(binding), binding.key.clone());
    }

    fn on_work(&self, work: &Versions<StoredWork>) {
        let Some(binding) = work.latest().and_then(|it| it.summary.binding.as_ref()) else {
            return;
        };
        let all_are_up = || self.handles.index.works().are_all_tagged(binding, |it| it.is_up);
        self.queue_with(Haste::for_work(work, all_are_up), binding.clone());
        self.queue_tagged(&BindingTag::Configures(binding.clone()));
        // Configuration that workloads share goes with the first of those that are in the cluster.
        if work.old.is_none() || work.new.is_none() {
            let summary = self.handles.index.binding_summary(binding);
            summary
                .iter()
                .flat_map(|it| it.configuration(binding))
                .for_each(|key| self.queue.add(key));
        }
        if work.differ_in(|it| (it.summary.is_unwanted(), it.summary.has_replicas)) {
            self.wake_those_waiting_for(binding);
        }
        if work.new.is_none() {
            self.sweeps.add(Sweep::Dependencies(binding.clone()));
        }
    }
}
