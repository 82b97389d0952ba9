//! One binding, reduced to what lists show.

use evenkeel_api::{
    Binding, CopyState, Health, KindName, ObjectKey, TargetCluster, WorkloadReference, condition,
};
use evenkeel_core::binding::record::MoveRecord;
use evenkeel_core::interpret::kinds::runs_pods;
use evenkeel_core::report::overview::{Count, ShareRow, WorkloadRow, WorkloadState};
use evenkeel_core::report::status::STALE;
use evenkeel_core::view::release::ReleaseView;
use evenkeel_runtime::{Cached, Packed, Packer, RawObject};

pub(crate) struct Workload {
    pub(crate) row: WorkloadRow,
    pub(crate) has_replicas: bool,
    /// It runs pods, or serves them.
    pub(crate) has_pods: bool,
    pub(crate) movement: Option<Box<Movement>>,
    /// While some cluster lacks the latest revision.
    pub(crate) release: Option<Box<ReleaseView>>,
    /// The clusters that are down, or refuse its copy.
    troubled: Vec<String>,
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

    /// Replicas that are missing are a problem, whatever else goes on. Only a release spends some as
    /// a matter of course.
    pub(crate) fn urgency(&self) -> Urgency {
        use WorkloadState::*;
        let Count { ready, wanted } = self.row.total;
        match self.row.state {
            NotReady | Stalled | Failed | RolledBack | Unschedulable => Urgency::Problem,
            Ready => Urgency::Fine,
            _ if self.row.clusters.iter().any(|it| self.is_failing(it)) => Urgency::Problem,
            RollingOut => Urgency::Busy,
            Moving | Paused | Staying | Unmanaged if self.has_replicas && ready < wanted => {
                Urgency::Problem
            }
            Moving => Urgency::Busy,
            Paused | Staying | Unmanaged | Left | Deleting => Urgency::Held,
        }
    }

    /// A shortfall in one cluster is no problem while replicas are on their way there.
    pub(crate) fn urgency_in(&self, share: &ShareRow) -> Urgency {
        let (Count { ready, wanted }, state) = (share.count, self.row.state);
        let is_under_way = matches!(
            state,
            WorkloadState::Moving | WorkloadState::RollingOut | WorkloadState::Paused
        );
        if self.is_failing(share) || ready < wanted && !is_under_way {
            Urgency::Problem
        } else if share.release == Some(CopyState::Updating)
            || ready != wanted && state != WorkloadState::Ready
        {
            Urgency::Busy
        } else {
            Urgency::Fine
        }
    }

    fn is_failing(&self, share: &ShareRow) -> bool {
        share.release == Some(CopyState::Failing)
            || share.count.wanted > 0 && self.troubled.contains(&share.name)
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
        Ok(Self {
            troubled: troubled.map(|it| it.cluster_name.clone()).collect(),
            row: WorkloadRow::of(&binding),
            has_replicas: binding.spec.replicas > 0,
            has_pods: binding.spec.counts_pods()
                || runs_pods(&object.api_version, &object.kind)
                || KindName::of(object) == KindName::SERVICE,
            movement: MoveRecord::of(&binding).map(movement),
            release: is_releasing.then(|| ReleaseView::of(&binding, None)).flatten().map(Box::new),
            binding: PACKER.pack(raw),
        })
    }
}
