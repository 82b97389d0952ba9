//! Traffic follows the replicas: a weight for each cluster, and the objects that are kept at them.

mod backends;
mod log;
mod request;
mod weights;

pub(crate) use self::backends::Backends;
pub(crate) use self::log::WeightLog;
pub use self::request::Request;
pub(crate) use self::request::Target;
pub(crate) use self::weights::{Serving, Weights, serves};

/// A binding's condition, while its workload asks for traffic to be steered.
pub const TRAFFIC_STEERED: &str = "TrafficSteered";
