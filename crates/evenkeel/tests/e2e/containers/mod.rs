//! The image, the chart and real traffic, in Docker containers on a private network.
//!
//! No kubelet runs here. [`node`] stands in for one: it runs each pod as an unprivileged container.

mod docker;
mod installs;
mod kubernetes;
mod node;
mod partition;
mod pod;
mod private;
mod release;
mod streams;
mod traffic;
mod weights;
