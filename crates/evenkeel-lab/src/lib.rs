//! A local fleet of real Kubernetes control planes, with a simulated kubelet.
//!
//! Internal to the `evenkeel` binary: not an interface for other programs.
#![doc(hidden)]
