//! What the index tells the controllers.

use std::sync::{OnceLock, Weak};

use evenkeel_api::{
    Cluster, CronFederatedHpa, FederatedQuota, KindName, ObjectKey, RebalancePolicy, RolloutPolicy,
    WorkloadRebalancer,
};
use evenkeel_core::cluster::{self, Difference};
use evenkeel_member::hub::Asker;
use evenkeel_runtime::Whole;

use super::{
    ContentSecret, RevisionSecret, StoredAutoscaler, StoredBinding, StoredOverride, StoredPolicy,
    StoredTemplate, StoredWork,
};
use crate::links::LinkChange;

pub(crate) enum Change<'a> {
    Template(&'a KindName, Versions<'a, StoredTemplate>),
    /// Every template of the kind is known now.
    Listed(&'a KindName),
    /// The kind's scripts or its definition have changed.
    Customized(&'a KindName),
    /// A webhook has answered, or is to be asked again.
    Answered(&'a Asker),
    Policy(Versions<'a, StoredPolicy>),
    Override(Versions<'a, StoredOverride>),
    Binding(Versions<'a, StoredBinding>),
    Work(Versions<'a, StoredWork>),
    ContentSecret(Versions<'a, ContentSecret>),
    Cluster(Versions<'a, Whole<Cluster>>),
    Link(&'a str, LinkChange),
    Rebalancer(Versions<'a, Whole<WorkloadRebalancer>>),
    RebalancePolicy(Versions<'a, Whole<RebalancePolicy>>),
    RolloutPolicy(Versions<'a, Whole<RolloutPolicy>>),
    Quota(Versions<'a, Whole<FederatedQuota>>),
    Autoscaler(Versions<'a, StoredAutoscaler>),
    CronAutoscaler(Versions<'a, Whole<CronFederatedHpa>>),
    Revision(Versions<'a, RevisionSecret>),
    /// Any change may have been missed: the process has started, begun to lead, or regained the hub.
    Everything,
}

/// One object before and after a change.
pub(crate) struct Versions<'a, T> {
    pub(crate) key: &'a ObjectKey,
    pub(crate) old: Option<&'a T>,
    pub(crate) new: Option<&'a T>,
}

impl<'a, T> Versions<'a, T> {
    pub(crate) fn both(&self) -> impl Iterator<Item = &'a T> + use<'a, T> {
        self.old.into_iter().chain(self.new)
    }

    pub(crate) fn latest(&self) -> Option<&'a T> {
        self.new.or(self.old)
    }

    /// Whether the object has come or gone, or this part of it has changed.
    pub(crate) fn differ_in<P: PartialEq>(&self, part: impl Fn(&'a T) -> P) -> bool {
        self.old.map(&part) != self.new.map(&part)
    }
}

impl Versions<'_, Whole<Cluster>> {
    pub(crate) fn clusters(&self) -> [Option<&Cluster>; 2] {
        [self.old, self.new].map(|it| Some(&*it?.0))
    }

    /// How far the change may bear on where objects go, or on how they are rendered.
    pub(crate) fn difference(&self) -> Difference {
        cluster::difference(self.clusters())
    }
}

impl Versions<'_, StoredBinding> {
    /// Whether it uses or wants more or less of its namespace's quotas.
    pub(crate) fn changes_usage(&self) -> bool {
        let [old, new] = [self.old, self.new].map(|it| it?.summary.usage.as_deref());
        old != new
    }

    /// Whether a workload that waits for a quota of its namespace may fit now.
    pub(crate) fn frees_quota(&self) -> bool {
        let [old, new] = [self.old, self.new].map(|it| it?.summary.usage.as_deref());
        match old.zip(new) {
            Some((old, new)) => new.leaves_more_room_than(old),
            // Until its first charge, a binding counts by an estimate.
            None => self.old.is_some() && old != new,
        }
    }
}

pub(crate) trait Observer: Send + Sync {
    /// It is called from a watch or a write, with no lock held, and should do little but add keys
    /// to a queue.
    fn notice(&self, change: &Change);
}

/// Held weakly: the observers own the index, so strong references would make a cycle.
#[derive(Default)]
pub(super) struct Observers(OnceLock<Vec<Weak<dyn Observer>>>);

impl Observers {
    pub(super) fn set(&self, observers: Vec<Weak<dyn Observer>>) {
        self.0.get_or_init(|| observers);
    }

    pub(super) fn tell(&self, change: &Change) {
        let observers = self.0.get().into_iter().flatten().filter_map(Weak::upgrade);
        observers.for_each(|observer| observer.notice(change));
    }
}
