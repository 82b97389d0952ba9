//! What a Cluster object should say about its member: health, APIs, capacity and taints.
//!
//! What belongs here is about a member as a whole, and knows no workload.

mod apis;
mod capacity;
mod failover;
mod grants;
mod health;
mod heartbeat;
mod link;
mod profile;
mod remedies;
mod requests;
mod taint_policies;
mod taints;

use evenkeel_api::{Cluster, Kind, ObjectMeta};
use serde_json::{Value, json};

pub use apis::ApiList;
pub use capacity::{Capacity, Declared, MemberQuota, NodeTally, Offer, PodTally, QuotaTally};
pub use failover::{FailoverState, most_are_down};
pub use grants::{AUTHENTICATED, Groups, ProxyGrant};
pub use health::{
    ProbeResult, READY, SteadyHealth, Thresholds, is_ready, ready_since, record_silence,
};
pub use heartbeat::Heartbeat;
pub use link::{
    AgentNote, AgentSettings, Impostor, Link, admit_agent, agents_patience, is_held_by_karmada,
};
pub use profile::Profile;
pub use remedies::{is_traffic_controlled, remedy_actions};
pub(crate) use requests::{PODS, count, summable};
pub use taints::{describe_taints, is_draining, taint};

/// The owner reference of what is to go when the Cluster does.
pub fn as_owner(cluster: &ObjectMeta) -> Value {
    json!({
        "apiVersion": Kind::Cluster.api_version(),
        "kind": Kind::Cluster.name(),
        "name": cluster.name,
        "uid": cluster.uid,
        "controller": true,
    })
}

/// What a filter of the scheduler, or an override, could tell of a change to a Cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Difference {
    None,
    /// Only selectors read those.
    Labels,
    /// Or it has come or gone.
    More,
}

pub fn difference(versions: [Option<&Cluster>; 2]) -> Difference {
    match versions {
        [Some(old), Some(new)] if are_alike_but_for_labels(old, new) => {
            if old.metadata.labels == new.metadata.labels {
                Difference::None
            } else {
                Difference::Labels
            }
        }
        _ => Difference::More,
    }
}

fn are_alike_but_for_labels(old: &Cluster, new: &Cluster) -> bool {
    old.spec == new.spec
        && Link::of(old) == Link::of(new)
        && old.metadata.deletion_timestamp == new.metadata.deletion_timestamp
        && old.status.api_enablements == new.status.api_enablements
        && is_ready(old) == is_ready(new)
}
