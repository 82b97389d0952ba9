//! Kubernetes plumbing that knows nothing of placements: a client, a cache, a queue, an election
//! and an event writer.
//!
//! What belongs here is what any controller would need. `client` is the lowest folder.
#![doc(hidden)]

mod cache;
mod client;
mod descriptors;
mod events;
mod leader;
pub mod metrics;
mod queue;
pub mod relay;
mod task;
#[cfg(test)]
mod testing;

pub use cache::packed::{Packed, Packer};
pub use cache::store::Store;
pub use cache::{Cache, CacheChange, Cached, Whole};
pub use client::Client;
pub use client::endpoint::Endpoint;
pub use client::error::{Error, describe};
pub use client::fence::Fence;
pub use client::landmark::{LANDMARK, cluster_id};
pub use client::object::RawObject;
pub use client::remote::{Part, Remote, ServedKind, escaped, segment};
pub use client::repeatable::{Ensured, POLL_INTERVAL};
pub use client::throttle::urgently;
pub use client::transport::{as_typed, install_crypto};
pub use client::watch::{WatchEvent, WatchFailure, WatchFilter, watch, watch_for_changes};
pub use descriptors::allow_many_connections;
pub use events::{EventWriter, Repeat, Severity};
pub use leader::{Deposed, Election, LeaseTiming, identity};
pub use queue::backoff::RetryLimits;
pub use queue::debounce::Debounce;
pub use queue::lock::KeyedLock;
pub use queue::turnstile::Turnstile;
pub use queue::{Crew, Next, Queue, Tenant};
pub use task::Task;
