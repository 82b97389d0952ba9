//! One binding, reduced to what lists show.

use evenkeel_api::{
    Binding, CopyState, Health, KindName, ObjectKey, TargetCluster, WorkloadReference, condition,
};
use evenkeel_core::binding::conditions::PODS_STARTING;
use evenkeel_core::binding::record::MoveRecord;
use evenkeel_core::quota::runs_pods;
use evenkeel_core::report::overview::{Count, ShareRow, WorkloadRow, WorkloadState};
use evenkeel_core::report::status::STALE;
use evenkeel_core::report::vitals::Vitals;
use evenkeel_core::rollout::{Phase, Steering};
use evenkeel_core::view::release::ReleaseView;
use evenkeel_runtime::{Cached, Packed, Packer, RawObject};

const MOST_CLUSTERS_NAMED: usize = 5;

pub(crate) struct Workload {
    pub(crate) row: WorkloadRow,
    pub(crate) has_replicas: bool,
    /// Its counts are of pods that are meant to stay up. A Job's are not, and a DaemonSet's are of clusters.
    pub(crate) serves_replicas: bool,
    /// Its releases are, also the next.
    pub(crate) is_paused: bool,
    /// It runs pods, or serves them.
    pub(crate) has_pods: bool,
    pub(crate) movement: Option<Box<Movement>>,
    /// While some cluster lacks the latest revision.
    pub(crate) release: Option<Box<ReleaseView>>,
    /// The clusters that are down, or refuse its copy.
    troubled: Vec<String>,
    /// The metrics count it as in trouble.
    is_alarming: bool,
    binding: Packed<Binding>,
}

pub(crate) struct Movement {
    pub(crate) record: MoveRecord,
    pub(crate) to: Vec<TargetCluster>,
}

/// How much something calls for a person. The most urgent is first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Urgency {
    Problem,
    /// It stays as it is until someone acts, and that may be meant.
    Held,
    Busy,
    Fine,
}

pub(crate) fn binding_of(workload: &WorkloadReference) -> ObjectKey {
    ObjectKey::new(&workload.namespace, &workload.name).binding(&workload.kind)
}

impl Workload {
    pub(crate) fn binding(&self) -> Result<Binding, serde_json::Error> {
        self.binding.unpack()
    }

    /// Its binding's.
    pub(crate) fn key(&self) -> ObjectKey {
        binding_of(&self.row.workload)
    }

    /// Replicas that are missing, or cannot start, are a problem whatever else goes on.
    pub(crate) fn urgency(&self) -> Urgency {
        use WorkloadState::*;
        let Count { ready, wanted } = self.row.total;
        match self.row.state {
            NotReady | Stalled | Failed | RolledBack | Unschedulable => Urgency::Problem,
            Ready => Urgency::Fine,
            _ if self.is_alarming || self.failing().next().is_some() => Urgency::Problem,
            _ if self.row.notices.iter().any(|it| it.kind == PODS_STARTING) => Urgency::Problem,
            Moving if ready < wanted && self.has_replicas && self.release.is_none() => {
                Urgency::Problem
            }
            Moving | RollingOut => Urgency::Busy,
            Paused | Staying | Unmanaged | Left | Deleting => Urgency::Held,
        }
    }

    /// A shortfall in one cluster is no problem while a move brings replicas there, or it has its
    /// turn in a release.
    pub(crate) fn urgency_in(&self, share: &ShareRow) -> Urgency {
        let Count { ready, wanted } = share.count;
        let is_updating = share.release == Some(CopyState::Updating);
        let has_turn =
            is_updating && self.release.as_ref().is_some_and(|it| it.phase == Phase::Progressing);
        let is_expected =
            has_turn || self.movement.is_some() || self.row.state == WorkloadState::Deleting;
        if share.release == Some(CopyState::Failing)
            || wanted > 0 && self.troubled.contains(&share.name)
            || ready < wanted && !is_expected
        {
            Urgency::Problem
        } else if is_updating || ready != wanted && self.row.state != WorkloadState::Ready {
            Urgency::Busy
        } else {
            Urgency::Fine
        }
    }

    /// What `get` says of it. That is only what a release waits for, even while replicas are missing.
    pub(crate) fn comment(&self) -> String {
        let is_silent = self.release.is_some()
            && matches!(self.row.state, WorkloadState::RollingOut | WorkloadState::Paused);
        let short = self.failing().filter(|it| is_silent && it.count.ready < it.count.wanted);
        let short = short.map(|ShareRow { name, count, .. }| {
            format!("{name} has {} of {} ready. ", count.ready, count.wanted)
        });
        short.take(MOST_CLUSTERS_NAMED).chain([self.row.comment()]).collect()
    }

    fn failing(&self) -> impl Iterator<Item = &ShareRow> {
        self.row.clusters.iter().filter(|it| self.urgency_in(it) == Urgency::Problem)
    }

    pub(crate) fn is_in_flight(&self) -> bool {
        self.movement.is_some()
            || self.release.as_ref().is_some_and(|it| !it.is_over || it.is_restoring)
    }

    pub(crate) fn is_on(&self, cluster: &str) -> bool {
        self.row.clusters.iter().any(|share| share.name == cluster)
    }
}

impl Cached for Workload {
    type Tag = ();

    fn reduce(raw: &RawObject) -> Result<Self, serde_json::Error> {
        static PACKER: Packer = Packer::new();
        let binding: Binding = raw.decode()?;
        let object = &binding.spec.resource;
        let is_releasing =
            binding.status.release.as_ref().is_some_and(|it| !it.clusters.is_empty());
        let movement = |record| Box::new(Movement { record, to: binding.spec.clusters.clone() });
        let is_stale = condition::find(&binding.status.conditions, STALE).is_some();
        let troubled = binding.status.aggregated_status.iter().filter(|it| {
            !it.applied_message.is_empty()
                || is_stale && it.applied && it.health == Some(Health::Unknown)
        });
        let row = WorkloadRow::of(&binding);
        Ok(Self {
            troubled: troubled.map(|it| it.cluster_name.clone()).collect(),
            has_replicas: binding.spec.replicas > 0,
            serves_replicas: object.kind != "Job"
                && (binding.spec.replicas > 0
                    || ["Deployment", "StatefulSet"].contains(&&*object.kind)),
            is_alarming: Vitals::with_row(&binding, &row).trouble.is_some(),
            is_paused: Steering::is_paused(&binding),
            has_pods: runs_pods(&binding.spec) || KindName::of(object) == KindName::SERVICE,
            movement: MoveRecord::of(&binding).map(movement),
            release: is_releasing.then(|| ReleaseView::of(&binding, None)).flatten().map(Box::new),
            binding: PACKER.pack(raw),
            row,
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// Two replicas each in `a` and `b`, during a release that has reached `a`.
    fn releasing(phase: &str, ready: [i32; 2]) -> Workload {
        let each = |cell: &dyn Fn(&str, usize) -> Value| [cell("a", 0), cell("b", 1)];
        let claim = json!({"clusterpropagationpolicy.karmada.io/name": "all"});
        let condition = json!({
            "type": "RollingOut", "status": "True", "reason": phase, "message": "It waits.",
            "lastTransitionTime": "2026-01-01T00:00:00Z",
        });
        let report = |name: &str, at: usize| {
            let status = json!({"specReplicas": 2, "replicas": 2, "availableReplicas": ready[at]});
            json!({"clusterName": name, "applied": true, "health": "Unhealthy", "status": status})
        };
        let line = |name: &str, at: usize| json!({"name": name, "revision": "1", "state": (["Updating", "Waiting"][at])});
        let binding = json!({
            "metadata": {"name": "web-deployment", "annotations": claim},
            "spec": {
                "resource": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"},
                "replicas": 4,
                "clusters": each(&|name, _| json!({"name": name, "replicas": 2})),
            },
            "status": {
                "conditions": [condition],
                "aggregatedStatus": each(&report),
                "release": {"revision": "2", "policy": "careful", "clusters": each(&line)},
            },
        });
        Workload::reduce(&RawObject::parse(&binding.to_string()).unwrap()).unwrap()
    }

    #[test]
    fn a_release_excuses_only_the_replicas_that_it_is_replacing() {
        for (phase, ready, urgency, comment) in [
            ("Progressing", [1, 2], Urgency::Busy, "It waits."),
            ("Progressing", [1, 0], Urgency::Problem, "b has 0 of 2 ready. It waits."),
            ("AwaitingApproval", [2, 2], Urgency::Busy, "It waits."),
            ("AwaitingApproval", [0, 2], Urgency::Problem, "a has 0 of 2 ready. It waits."),
            ("Paused", [2, 2], Urgency::Held, "It waits."),
            ("Paused", [1, 2], Urgency::Problem, "a has 1 of 2 ready. It waits."),
            ("Paused", [2, 1], Urgency::Problem, "b has 1 of 2 ready. It waits."),
        ] {
            let workload = releasing(phase, ready);
            assert_eq!(
                (workload.urgency(), &*workload.comment()),
                (urgency, comment),
                "{phase} {ready:?}"
            );
        }
    }
}
