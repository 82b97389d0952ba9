//! One binding, reduced to what lists show.

use evenkeel_api::{Binding, KindName, ObjectKey, TargetCluster, WorkloadReference};
use evenkeel_core::binding::record::MoveRecord;
use evenkeel_core::interpret::kinds::runs_pods;
use evenkeel_core::report::overview::{WorkloadRow, WorkloadState};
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

impl Urgency {
    pub(crate) fn of(state: WorkloadState) -> Self {
        use WorkloadState::*;
        match state {
            NotReady | Stalled | Failed | RolledBack | Unschedulable => Self::Problem,
            Paused | Staying | Unmanaged | Left | Deleting => Self::Held,
            Moving | RollingOut => Self::Busy,
            Ready => Self::Fine,
        }
    }
}

impl Workload {
    pub(crate) fn binding(&self) -> Result<Binding, serde_json::Error> {
        self.binding.unpack()
    }

    /// Its binding's.
    pub(crate) fn key(&self) -> ObjectKey {
        binding_of(&self.row.workload)
    }

    pub(crate) fn urgency(&self) -> Urgency {
        Urgency::of(self.row.state)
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
        Ok(Self {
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
