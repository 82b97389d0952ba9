//! The Remedies, from which a Cluster's `status.remedyActions` follow.

use evenkeel_api::{ClusterStatus, Kind, Remedy};
use evenkeel_core::cluster::remedy_actions;
use evenkeel_runtime::{Client, Remote, Store, WatchFilter, Whole};

/// Empty while the controller is switched off.
pub(super) struct Remedies(Option<Store<Whole<Remedy>>>);

impl Remedies {
    pub(super) fn watch(
        hub: &Client,
        is_on: bool,
        on_change: impl Fn() + Send + Sync + 'static,
    ) -> Self {
        let remote = Remote::ours(hub, Kind::Remedy);
        Self(is_on.then(|| Store::watch(remote, WatchFilter::default(), move |_| on_change())))
    }

    /// Brings a status's actions in line with its conditions. They stay as they are until every
    /// Remedy is known.
    pub(super) fn apply(&self, cluster: &str, status: &mut ClusterStatus) {
        if let Some(actions) = self.actions(cluster, status) {
            status.remedy_actions = actions;
        }
    }

    /// The status with other actions, if it has the wrong ones.
    pub(super) fn correct(&self, cluster: &str, status: &ClusterStatus) -> Option<ClusterStatus> {
        let remedy_actions =
            self.actions(cluster, status).filter(|it| *it != status.remedy_actions)?;
        Some(ClusterStatus { remedy_actions, ..status.clone() })
    }

    fn actions(&self, cluster: &str, status: &ClusterStatus) -> Option<Vec<String>> {
        let all = self.0.as_ref().filter(|it| it.is_synced())?.all();
        Some(remedy_actions(cluster, &status.conditions, all.iter().map(|(_, it)| &*it.0)))
    }
}
