//! What Evenkeel serves: the admission webhooks and the proxy to the members, with their certificate
//! and their registration on the hub, and the health and metrics endpoints.
//!
//! What belongs here is whatever answers a request. It runs on every replica, leading or not, and
//! knows nothing of the controllers.
#![doc(hidden)]

pub mod certificate;
mod hook;
pub mod identity;
mod listener;
pub mod probes;
mod process;
pub mod proxy;
pub mod registration;
pub mod renewal;
pub mod webhook;
