//! What an operator can do from the page. Each is a command, and calls what that calls.

pub(crate) mod proposal;

use evenkeel_api::{Kind, ObjectKey, WorkloadReference};
use evenkeel_core::rollout;
use evenkeel_core::view::drain::Maintenance;
use evenkeel_core::view::text::{argument_list, title};
use evenkeel_ops::rebalance;

use crate::address::{Address, Screen};
use crate::live::inquiries::Right;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Action {
    Rebalance(WorkloadReference),
    /// Rebalances all that is on the cluster, or would move to it.
    RebalanceAround(String),
    Maintain(String, Maintenance),
    SteerRebalancer(String, rebalance::Steering),
    SteerRelease(WorkloadReference, rollout::Steering),
    /// What `rollout resume` does to a release that has failed, and is not paused.
    RetryRelease(WorkloadReference),
}

impl Action {
    /// The one whose plan has this address. `workload` is what that names, if it names one.
    pub(crate) fn at(address: &Address, workload: Option<&WorkloadReference>) -> Option<Self> {
        use rollout::Steering::*;
        let name = || address.name.clone();
        let maintenance = [Maintenance::Cordon, Maintenance::Drain, Maintenance::Uncordon];
        let steering =
            [rebalance::Steering::Pause, rebalance::Steering::Resume, rebalance::Steering::Abort];
        let of_workload = workload.into_iter().flat_map(|it| {
            let release = [Pause, Resume, Approve(None), Abort, Undo(None)]
                .map(|how| Self::SteerRelease(it.clone(), how));
            release.into_iter().chain([Self::Rebalance(it.clone()), Self::RetryRelease(it.clone())])
        });
        of_workload
            .chain([Self::RebalanceAround(name())])
            .chain(maintenance.map(|how| Self::Maintain(name(), how)))
            .chain(steering.map(|how| Self::SteerRebalancer(name(), how)))
            .find(|action| action.plan_address().action == address.action)
    }

    pub(crate) fn plan_address(&self) -> Address {
        let (verb, about) = (self.label().to_lowercase(), self.home());
        let action = match self {
            Self::Rebalance(_) | Self::Maintain(..) => verb,
            Self::RebalanceAround(_) => format!("{verb}-cluster"),
            Self::SteerRebalancer(..) => format!("{verb}-rebalancer"),
            Self::SteerRelease(..) | Self::RetryRelease(_) => format!("{verb}-release"),
        };
        Address { screen: Screen::Plan, action, ..about }
    }

    /// The screen of what it is done to.
    pub(crate) fn home(&self) -> Address {
        match self {
            Self::Rebalance(workload)
            | Self::SteerRelease(workload, _)
            | Self::RetryRelease(workload) => Address::workload(workload),
            Self::RebalanceAround(name) | Self::Maintain(name, _) => {
                Address::named(Screen::Cluster, name)
            }
            Self::SteerRebalancer(name, _) => Address::named(Screen::Rebalancer, name),
        }
    }

    /// Its verb, which but for a retry is also its command's.
    fn label(&self) -> &'static str {
        use {rebalance::Steering as Rebalancer, rollout::Steering as Release};
        match self {
            Self::Rebalance(_) | Self::RebalanceAround(_) => "Rebalance",
            Self::Maintain(_, Maintenance::Cordon) => "Cordon",
            Self::Maintain(_, Maintenance::Drain) => "Drain",
            Self::Maintain(_, Maintenance::Uncordon) => "Uncordon",
            Self::SteerRebalancer(_, Rebalancer::Pause) | Self::SteerRelease(_, Release::Pause) => {
                "Pause"
            }
            Self::SteerRebalancer(_, Rebalancer::Resume)
            | Self::SteerRelease(_, Release::Resume) => "Resume",
            Self::SteerRebalancer(_, Rebalancer::Abort) | Self::SteerRelease(_, Release::Abort) => {
                "Abort"
            }
            Self::SteerRelease(_, Release::Approve(_) | Release::IgnoreBudget) => "Approve",
            Self::SteerRelease(_, Release::Undo(_)) => "Undo",
            Self::RetryRelease(_) => "Retry",
        }
    }

    /// A workload may have both a release and a rebalancer to pause.
    pub(crate) fn button(&self) -> String {
        match self {
            Self::SteerRebalancer(..) => format!("{} rebalancer", self.label()),
            Self::SteerRelease(..) | Self::RetryRelease(_) => format!("{} release", self.label()),
            _ => self.label().into(),
        }
    }

    /// Such as `Drain member1`.
    pub(crate) fn title(&self) -> String {
        let object = match self {
            Self::Rebalance(workload) => title(workload),
            Self::RebalanceAround(name) => format!("what is on {name}, or would move there"),
            Self::Maintain(name, _) => name.clone(),
            Self::SteerRebalancer(name, _) => format!("the rebalancer {name}"),
            Self::SteerRelease(workload, _) | Self::RetryRelease(workload) => {
                format!("the release of {}", title(workload))
            }
        };
        format!("{} {object}", self.label())
    }

    /// The words after `evenkeel`.
    pub(crate) fn command(&self) -> Vec<String> {
        let verb = self.label().to_lowercase();
        let with = |words: &[&str], workload: Option<&WorkloadReference>| {
            words
                .iter()
                .map(ToString::to_string)
                .chain(workload.into_iter().flat_map(argument_list))
                .collect()
        };
        match self {
            Self::Rebalance(workload) => with(&[&verb], Some(workload)),
            Self::RebalanceAround(cluster) => with(&[&verb, "-A", "--cluster", cluster], None),
            Self::Maintain(cluster, _) => with(&[&verb, cluster], None),
            Self::SteerRebalancer(rebalancer, _) => with(&["rebalance", &verb, rebalancer], None),
            Self::SteerRelease(workload, _) => with(&["rollout", &verb], Some(workload)),
            Self::RetryRelease(workload) => with(&["rollout", "resume"], Some(workload)),
        }
    }

    /// Any one of these will do.
    pub(crate) fn rights(&self) -> Vec<Right> {
        let create_rebalancer = ("create", Kind::WorkloadRebalancer, ObjectKey::default());
        let patch_binding = || ("patch", Kind::ResourceBinding, self.home().binding());
        match self {
            Self::Rebalance(workload) if !workload.namespace.is_empty() => {
                vec![create_rebalancer, patch_binding()]
            }
            Self::Rebalance(_) | Self::RebalanceAround(_) => vec![create_rebalancer],
            Self::Maintain(name, _) => {
                vec![("patch", Kind::Cluster, ObjectKey::cluster_scoped(name))]
            }
            Self::SteerRebalancer(name, _) => {
                vec![("patch", Kind::WorkloadRebalancer, ObjectKey::cluster_scoped(name))]
            }
            Self::SteerRelease(..) | Self::RetryRelease(_) => vec![patch_binding()],
        }
    }

    /// For a caller who has none of its rights.
    pub(crate) fn denial(&self) -> String {
        let lacked =
            self.rights().into_iter().map(|(verb, kind, object)| match &*object.namespace {
                "" => format!("{verb} {kind}s"),
                namespace => format!("{verb} {kind}s in {namespace}"),
            });
        format!("you may not {}", Vec::from_iter(lacked).join(", nor "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_action_has_its_own_address_and_the_command_that_does_the_same() {
        let [api_version, kind, namespace, name] =
            ["apps/v1", "Deployment", "shop", "web"].map(String::from);
        let web = WorkloadReference { api_version, kind, namespace, name };
        for (action, command) in [
            ("rebalance", "rebalance deployment/web -n shop"),
            ("rebalance-cluster", "rebalance -A --cluster web"),
            ("cordon", "cordon web"),
            ("drain", "drain web"),
            ("uncordon", "uncordon web"),
            ("pause-rebalancer", "rebalance pause web"),
            ("resume-rebalancer", "rebalance resume web"),
            ("abort-rebalancer", "rebalance abort web"),
            ("pause-release", "rollout pause deployment/web -n shop"),
            ("resume-release", "rollout resume deployment/web -n shop"),
            ("retry-release", "rollout resume deployment/web -n shop"),
            ("approve-release", "rollout approve deployment/web -n shop"),
            ("abort-release", "rollout abort deployment/web -n shop"),
            ("undo-release", "rollout undo deployment/web -n shop"),
        ] {
            let address = Address { action: action.into(), ..Address::workload(&web) };
            assert_eq!(Action::at(&address, Some(&web)).unwrap().command().join(" "), command);
        }
        assert_eq!(Action::at(&Address::workload(&web), Some(&web)), None);

        let other = WorkloadReference { api_version: "example.com/v1".into(), ..web };
        assert_eq!(argument_list(&other), ["deployment.example.com/web", "-n", "shop"]);
    }
}
