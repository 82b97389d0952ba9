//! What an operator can choose about the decisions. `evenkeel run` has a flag for each.

use std::str::FromStr;
use std::time::Duration;

use evenkeel_api::MoveStrategy;

use crate::claim::exclusions::Exclusions;
use crate::claim::gates::{Gate, Gates};
use crate::place::eviction::EvictionSettings;
use crate::report::status::DuplicatedStatus;

pub struct Settings {
    pub controllers: Controllers,
    pub duplicated_status: DuplicatedStatus,
    pub events: EventLevel,
    pub eviction: EvictionSettings,
    /// The time in which three evictions by taint may begin. `None` goes by the size of the fleet.
    pub between_evictions: Option<Duration>,
    /// In a fleet of more members, a namespace goes only to those that need it.
    pub namespaces_everywhere_up_to: usize,
    pub descheduling_interval: Duration,
    pub unschedulable_threshold: Duration,
    pub exclusions: Exclusions,
    pub gates: Gates,
    pub move_deadline: Duration,
    pub move_strategy: MoveStrategy,
    pub release_delay: Duration,
    /// How often a member's free room is measured.
    pub survey_interval: Duration,
}

impl Settings {
    pub fn enforces_quotas(&self) -> bool {
        self.gates.has(Gate::FederatedQuotaEnforcement) && self.controllers.quota_enforcement
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventLevel {
    /// Warnings and changes of state.
    Changes,
    /// Every success as well, as in Karmada.
    All,
}

impl FromStr for EventLevel {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.to_ascii_lowercase().as_str() {
            "changes" => Ok(Self::Changes),
            "all" => Ok(Self::All),
            _ => Err("must be changes or all"),
        }
    }
}

/// The controllers that can be switched, under Karmada's names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Controllers {
    pub namespace: bool,
    pub rebalancer: bool,
    /// Gives the retain-replicas label to a workload that an autoscaler on the hub targets.
    pub marker: bool,
    /// Writes the members' total of replicas back to such a workload's template.
    pub syncer: bool,
    pub autoscaler: bool,
    pub cron_autoscaler: bool,
    /// Sends static assignments to their members.
    pub quota_sync: bool,
    pub quota_status: bool,
    pub quota_enforcement: bool,
    pub remedy: bool,
}

const NAMESPACE: &str = "namespace";
const REBALANCER: &str = "workloadRebalancer";
const MARKER: &str = "hpaScaleTargetMarker";
const SYNCER: &str = "deploymentReplicasSyncer";
const QUOTA_SYNC: &str = "federatedResourceQuotaSync";
const QUOTA_STATUS: &str = "federatedResourceQuotaStatus";
const QUOTA_ENFORCEMENT: &str = "federatedResourceQuotaEnforcement";
const REMEDY: &str = "remedy";
const AUTOSCALER: &str = "federatedHorizontalPodAutoscaler";
const CRON_AUTOSCALER: &str = "cronFederatedHorizontalPodAutoscaler";
const SWITCHABLE: [&str; 10] = [
    NAMESPACE,
    REBALANCER,
    MARKER,
    SYNCER,
    AUTOSCALER,
    CRON_AUTOSCALER,
    QUOTA_SYNC,
    QUOTA_STATUS,
    QUOTA_ENFORCEMENT,
    REMEDY,
];
const ESSENTIAL: [&str; 7] = [
    "cluster",
    "clusterStatus",
    "binding",
    "bindingStatus",
    "execution",
    "workStatus",
    "unifiedAuth",
];

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidControllers {
    #[error("there is no controller {0:?}; these can be switched: {names}", names = SWITCHABLE.join(", "))]
    Unknown(String),
    #[error("{0} cannot be switched off; begin the list with *")]
    Essential(&'static str),
}

impl FromStr for Controllers {
    type Err = InvalidControllers;

    /// The first `name` or `-name` decides; failing that, `*` turns it on.
    fn from_str(list: &str) -> Result<Self, InvalidControllers> {
        let items = list.split(',').map(str::trim).filter(|item| !item.is_empty());
        let switches: Vec<_> = items
            .map(|item| item.strip_prefix('-').map_or((item, true), |off| (off, false)))
            .collect();
        let is_known = |switch: &(&str, bool)| {
            *switch == ("*", true)
                || SWITCHABLE.contains(&switch.0)
                || ESSENTIAL.contains(&switch.0)
        };
        if let Some((name, _)) = switches.iter().find(|switch| !is_known(switch)) {
            return Err(InvalidControllers::Unknown((*name).into()));
        }
        let is_on = |name: &str| {
            let named = switches.iter().find(|(named, _)| *named == name);
            named.map_or(switches.contains(&("*", true)), |(_, on)| *on)
        };
        if let Some(name) = ESSENTIAL.into_iter().find(|name| !is_on(name)) {
            return Err(InvalidControllers::Essential(name));
        }
        Ok(Self {
            namespace: is_on(NAMESPACE),
            rebalancer: is_on(REBALANCER),
            marker: is_on(MARKER),
            syncer: is_on(SYNCER),
            autoscaler: is_on(AUTOSCALER),
            cron_autoscaler: is_on(CRON_AUTOSCALER),
            quota_sync: is_on(QUOTA_SYNC),
            quota_status: is_on(QUOTA_STATUS),
            quota_enforcement: is_on(QUOTA_ENFORCEMENT),
            remedy: is_on(REMEDY),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_mention_decides() {
        let default = Controllers {
            namespace: true,
            rebalancer: true,
            marker: true,
            syncer: true,
            autoscaler: true,
            cron_autoscaler: true,
            quota_sync: true,
            quota_status: true,
            quota_enforcement: true,
            remedy: true,
        };
        for (list, controllers) in [
            ("*", Ok(default)),
            (
                "*, -hpaScaleTargetMarker,-deploymentReplicasSyncer",
                Ok(Controllers { marker: false, syncer: false, ..default }),
            ),
            ("-namespace,*,namespace", Ok(Controllers { namespace: false, ..default })),
            ("hpaScaleTargetMarker", Err(InvalidControllers::Essential("cluster"))),
            ("*,-execution", Err(InvalidControllers::Essential("execution"))),
            ("*,serviceExport", Err(InvalidControllers::Unknown("serviceExport".into()))),
        ] {
            assert_eq!(list.parse(), controllers, "{list}");
        }
    }
}
