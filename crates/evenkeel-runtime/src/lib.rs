//! Evenkeel's Kubernetes plumbing: client, cache, queue, election and events.
//!
//! Internal to the `evenkeel` binary: not an interface for other programs.
#![doc(hidden)]

mod backoff;
mod cache;
mod client;
mod connections;
mod debounce;
mod discovery;
mod election;
mod error;
mod events;
mod fence;
mod listing;
mod lock;
mod metrics;
mod object;
mod packed;
mod patch;
mod queue;
mod remote;
mod reply;
mod store;
mod task;
mod throttle;
mod transport;
mod watch;

pub use backoff::RetryLimits;
pub use cache::{Cache, Cached, Change, Lookup};
pub use client::Client;
pub use debounce::Debounce;
pub use election::{Deposed, Election, LeaseTiming};
pub use error::{Error, describe};
pub use events::{Events, Severity};
pub use fence::Fence;
pub use lock::KeyedLock;
pub use metrics::register_metrics;
pub use object::{ObjectKey, RawObject};
pub use packed::{Packed, Packer};
pub use queue::{Next, Queue};
pub use remote::{Part, Remote, ServedKind};
pub use store::Store;
pub use task::Task;
pub use transport::{as_typed, install_crypto};
pub use watch::{WatchEvent, WatchFilter, watch, watch_for_changes};
