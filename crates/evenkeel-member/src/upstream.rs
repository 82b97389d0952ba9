//! The hub, as the code for one member sees it.

use evenkeel_api::{ObjectKey, ObjectMeta, Work, WorkStatus};
use evenkeel_core::event::Event;
use evenkeel_core::facts::Surroundings;
use evenkeel_runtime::{Client, Error, Tenant};
use futures::future::BoxFuture;

/// Each write is guarded by the version of the Work that it is given.
pub trait Upstream: Send + Sync + 'static {
    /// False on a standby, which only keeps its watches warm.
    fn leads(&self) -> bool;

    fn connection(&self) -> Option<Client>;

    fn surroundings(&self) -> Surroundings<'_>;

    fn work(&self, key: &ObjectKey) -> Result<Option<Work>, Error>;

    /// Works of one tenant take turns with those of others.
    fn tenant_of(&self, work: &ObjectKey) -> Tenant;

    fn tell(&self, event: Event);

    /// The Work with its manifests as the member is to get them. It fails if any content is missing.
    fn with_content(&self, work: Work) -> BoxFuture<'_, Result<Work, Error>>;

    /// Whether the Work propagates a namespace that the hub still has. No cache is asked.
    fn has_its_namespace<'a>(&'a self, work: &'a Work) -> BoxFuture<'a, Result<bool, Error>>;

    /// Returns whether the status was new.
    fn store_status<'a>(
        &'a self,
        work: &'a Work,
        status: &'a WorkStatus,
    ) -> BoxFuture<'a, Result<bool, Error>>;

    /// Returns the Work's metadata as it is stored, unless nothing differed.
    fn store_metadata<'a>(
        &'a self,
        old: &'a ObjectMeta,
        new: &'a ObjectMeta,
    ) -> BoxFuture<'a, Result<Option<ObjectMeta>, Error>>;

    /// Deletes a spare Work whose copy the removal gate has let go.
    fn retire<'a>(&'a self, work: &'a Work) -> BoxFuture<'a, Result<(), Error>>;

    /// Takes a finalizer off a Work.
    fn release<'a>(
        &'a self,
        work: &'a ObjectMeta,
        finalizer: &'a str,
    ) -> BoxFuture<'a, Result<(), Error>>;
}
