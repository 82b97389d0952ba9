//! The controllers. Each hears of every change to the index, and owns its queue and its timers.

mod agent_events;
mod agent_rights;
mod autoscalers;
mod clusters;
mod contents;
mod handles;
mod kinds;
mod namespaces;
mod policies;
mod profiles;
mod quotas;
mod rebalance_policies;
mod rebalancers;
mod roles;
mod workloads;
mod works;

use std::sync::Arc;

pub(crate) use self::handles::{Controller, Handles};
pub(crate) use self::kinds::watch_standing_kinds;

/// The one list of controllers. One that needs another is handed it here.
pub(crate) fn all(handles: &Arc<Handles>) -> Vec<Arc<dyn Controller>> {
    let works = works::Works::new(handles);
    let workloads = workloads::Workloads::new(handles, works.clone());
    vec![
        clusters::Clusters::new(handles),
        kinds::Kinds::new(handles),
        policies::Policies::new(handles),
        namespaces::Namespaces::new(handles),
        quotas::Quotas::new(handles),
        profiles::Profiles::new(handles),
        contents::Contents::new(handles),
        agent_events::AgentEvents::new(handles),
        agent_rights::AgentRights::new(handles),
        roles::Roles::new(handles),
        rebalancers::Rebalancers::new(handles, workloads.clone()),
        rebalance_policies::RebalancePolicies::new(handles),
        autoscalers::Autoscalers::new(handles, works.clone()),
        autoscalers::CronAutoscalers::new(handles),
        workloads,
        works,
    ]
}
