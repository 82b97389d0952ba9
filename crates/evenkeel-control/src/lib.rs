//! The control plane: what watches the hub, calls core's decisions and carries them out.
//!
//! What belongs here is queues, triggers and requests, and no decision. `index` caches the hub's
//! objects, and is read-only. `writer` makes the writes. `links` keeps the connection to each
//! member. Each of the `controllers` is told of every change to the index, and has its own queue.
//! `plane` starts them all, and is the place to begin reading.
#![doc(hidden)]

mod controllers;
mod index;
mod leadership;
mod links;
mod metrics;
mod options;
mod plane;
mod writer;

pub use leadership::election;
pub use options::Options;
pub use plane::ControlPlane;
