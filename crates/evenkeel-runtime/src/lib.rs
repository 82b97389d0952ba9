//! Evenkeel's Kubernetes plumbing: client, cache, queue and events.
//!
//! Internal to the `evenkeel` binary: not an interface for other programs.
#![doc(hidden)]
