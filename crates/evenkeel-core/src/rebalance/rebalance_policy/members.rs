//! Which members have recovered or joined, and which cannot be trusted yet.

use std::collections::{BTreeMap, BTreeSet};

use evenkeel_api::keys::taint::{DRAINING, FAILED, NOT_READY, UNREACHABLE, UNSCHEDULABLE};
use evenkeel_api::{Cluster, ObservedCluster, RebalancePolicy, RebalancePolicySpec, Time};
use jiff::Timestamp;

use super::{Activity, later};
use crate::cluster::ready_since;
use crate::object::meta;

/// The members, and which of them do not answer.
pub struct MemberStates<'a> {
    /// Sorted by name.
    pub clusters: &'a [&'a Cluster],
    /// Those whose latest probe, if there has been one, went unanswered.
    pub silent: &'a BTreeSet<String>,
}

#[derive(Clone, Copy)]
enum News {
    Recovered,
    Joined,
}

impl MemberStates<'_> {
    /// A member that is Ready, so that the scheduler would give it replicas, but has not been for
    /// the whole stabilization window, or does not answer. The scheduler cannot be told to pass
    /// over it, so no run may start while there is one.
    pub fn unstable(&self, spec: &RebalancePolicySpec, now: Timestamp) -> Option<Activity> {
        self.clusters.iter().find_map(|cluster| {
            let name = meta::name(&cluster.metadata);
            let until = stable_at(spec, cluster)?;
            if until > now {
                return Some(Activity::Stabilizing { cluster: name.into(), until });
            }
            self.silent.contains(name).then(|| Activity::Silent { cluster: name.into() })
        })
    }

    /// The members as they were when the policy was created.
    pub(super) fn baseline(&self, policy: &RebalancePolicy) -> Vec<ObservedCluster> {
        let created = &policy.metadata.creation_timestamp;
        let older = self.clusters.iter().filter(|it| it.metadata.creation_timestamp <= *created);
        let mut observed: Vec<_> = older.map(|cluster| observe(cluster)).collect();
        for cluster in &mut observed {
            cluster.ready_since.take_if(|since| Some(&*since) > created.as_ref());
        }
        observed
    }

    /// What the policy has a trigger for and has not dealt with, such as `member1 recovered`.
    pub(super) fn triggers(
        &self,
        spec: &RebalancePolicySpec,
        observed: &[ObservedCluster],
        now: Timestamp,
    ) -> Vec<String> {
        let observed = by_uid(observed);
        let describe = |cluster: &&Cluster| {
            let news = news(spec, cluster, &observed, now).filter(|news| news.starts_run(spec))?;
            let verb = match news {
                News::Recovered => "recovered",
                News::Joined => "joined",
            };
            Some(format!("{} {verb}", meta::name(&cluster.metadata)))
        };
        self.clusters.iter().filter_map(describe).collect()
    }

    /// The next list of observed members: without those that have left, and with the recoveries and
    /// joins up to `time`. One that triggers a run is recorded only if `run_began`, so that it is
    /// not lost.
    pub(super) fn caught_up(
        &self,
        spec: &RebalancePolicySpec,
        observed: &[ObservedCluster],
        time: Timestamp,
        run_began: bool,
    ) -> Vec<ObservedCluster> {
        let observed = by_uid(observed);
        let entry = |cluster: &&Cluster| match news(spec, cluster, &observed, time) {
            Some(news) if run_began || !news.starts_run(spec) => Some(observe(cluster)),
            _ => observed.get(meta::uid(&cluster.metadata)).copied().cloned(),
        };
        self.clusters.iter().filter_map(entry).collect()
    }
}

impl News {
    fn starts_run(self, spec: &RebalancePolicySpec) -> bool {
        match self {
            Self::Recovered => spec.triggers.cluster_recovered,
            Self::Joined => spec.triggers.cluster_joined,
        }
    }
}

fn news(
    spec: &RebalancePolicySpec,
    cluster: &Cluster,
    observed: &BTreeMap<&str, &ObservedCluster>,
    time: Timestamp,
) -> Option<News> {
    // A member with one of these taints takes no replicas. Its news waits until the taint is gone,
    // or the run would move nothing and the trigger would be used up.
    let closing = [NOT_READY, UNREACHABLE, FAILED, UNSCHEDULABLE, DRAINING];
    let is_closed = cluster.spec.taints.iter().any(|taint| closing.contains(&taint.key.as_str()));
    if is_closed || stable_at(spec, cluster)? > time {
        return None;
    }
    match observed.get(meta::uid(&cluster.metadata)) {
        None => Some(News::Joined),
        Some(seen) => (**seen != observe(cluster)).then_some(News::Recovered),
    }
}

fn stable_at(spec: &RebalancePolicySpec, cluster: &Cluster) -> Option<Timestamp> {
    let since = ready_since(cluster).filter(|_| !meta::is_terminating(&cluster.metadata))?;
    Some(later(since, spec.stabilization_window_seconds))
}

fn observe(cluster: &Cluster) -> ObservedCluster {
    ObservedCluster {
        name: meta::name(&cluster.metadata).into(),
        uid: meta::uid(&cluster.metadata).into(),
        ready_since: ready_since(cluster).map(Time),
    }
}

fn by_uid(observed: &[ObservedCluster]) -> BTreeMap<&str, &ObservedCluster> {
    observed.iter().map(|cluster| (cluster.uid.as_str(), cluster)).collect()
}
