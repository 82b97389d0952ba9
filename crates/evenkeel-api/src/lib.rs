//! The API: its types and CRDs, its labels and annotations, and the names derived from other names.
//!
//! What belongs here is what a user or a server can see. Nothing here decides anything.
#![doc(hidden)]

mod binding;
mod budget;
mod cluster;
pub mod condition;
pub mod crd;
mod cron_federated_hpa;
mod customization;
pub mod duration;
mod federated_hpa;
mod interpreter_webhook;
pub mod keys;
mod kind;
mod lookup;
mod metric;
pub mod names;
mod node_labels;
mod overrides;
mod placement;
mod policy;
mod quantity;
mod quota;
mod rebalance_policy;
mod rebalancer;
mod release;
mod remedy;
mod resources;
mod rollout_policy;
mod room;
mod schema;
mod selector;
mod taint_policy;
mod work;

pub use binding::*;
pub use budget::*;
pub use cluster::*;
pub use cron_federated_hpa::*;
pub use customization::*;
pub use federated_hpa::*;
pub use interpreter_webhook::*;
pub use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta, Time};
pub use kind::{DIRECT_VERSION, Kind};
pub use lookup::{KindName, Lookup, MetadataOnly, ObjectKey};
pub use metric::*;
pub use node_labels::NodeLabels;
pub use overrides::*;
pub use placement::*;
pub use policy::*;
pub use quantity::{InvalidQuantity, Quantity};
pub use quota::*;
pub use rebalance_policy::*;
pub use rebalancer::*;
pub use release::*;
pub use remedy::*;
pub use resources::Resources;
pub use rollout_policy::*;
pub use room::*;
pub use selector::*;
pub use taint_policy::*;
pub use work::*;
