//! The count of a workload on the hub, through its `scale` subresource.

use evenkeel_api::{KindName, NamespacedReference, ObjectKey};
use evenkeel_runtime::{Error, Part, Remote};
use serde_json::{Value, json};

use crate::index::Stores;

/// A template's status is written often while its pods start, and each such write is a conflict.
const ATTEMPTS: usize = 5;
const NO_COUNT: &str = "the spec replicas field";

pub(super) struct Target {
    remote: Remote,
    key: ObjectKey,
}

impl Target {
    pub(super) async fn find(
        stores: &Stores,
        namespace: &str,
        workload: &NamespacedReference,
    ) -> Result<Self, Error> {
        let kind = KindName::new(workload.api_version(), &workload.kind);
        let remote = match stores.template_store(&kind) {
            Some(store) => Some(store.remote().clone()),
            None => (stores.client.discover(&kind.api_version, &kind.kind).await?)
                .map(|served| Remote::new(stores.client.clone(), served)),
        };
        // Whoever may write an autoscaler has rights in its namespace, and perhaps nowhere else.
        let remote = remote.filter(|it| it.kind().namespaced);
        let remote =
            remote.ok_or_else(|| not_found(format!("the hub has no {kind} in namespaces")))?;
        Ok(Self { remote, key: ObjectKey::new(namespace, &workload.name) })
    }

    pub(super) async fn replicas(&self) -> Result<i32, Error> {
        Ok(self.read().await?.0)
    }

    /// Sets the count, whatever it is now.
    pub(super) async fn set(&self, replicas: i32) -> Result<(), Error> {
        let patch = json!({"spec": {"replicas": replicas}});
        match self.remote.patch(&self.key, Part::Scale, &patch).await {
            Ok(_) => Ok(()),
            Err(error) => Err(self.explained(error).await),
        }
    }

    /// Sets the count if it is still `from`, and says whether it was.
    pub(super) async fn change(&self, from: i32, to: i32) -> Result<bool, Error> {
        let mut attempts = 1..ATTEMPTS;
        loop {
            let (replicas, version) = self.read().await?;
            if replicas != from {
                return Ok(false);
            }
            let guard = Value::from_iter(version.map(|it| ("resourceVersion", it)));
            let patch = json!({"metadata": guard, "spec": {"replicas": to}});
            match self.remote.patch(&self.key, Part::Scale, &patch).await {
                Err(error) if error.is_conflict() && attempts.next().is_some() => {}
                written => return written.map(|_| true),
            }
        }
    }

    /// The count, and the object's version if it has a count.
    async fn read(&self) -> Result<(i32, Option<String>), Error> {
        match self.remote.scale(&self.key).await {
            Ok(it) => {
                Ok((it.spec.and_then(|it| it.replicas).unwrap_or(0), it.metadata.resource_version))
            }
            // A custom resource that leaves its count out has no scale to read, but one can be
            // written. Like Kubernetes' own kinds, it is taken to run one replica.
            Err(Error::Refused { code: 500, message, .. }) if message.contains(NO_COUNT) => {
                Ok((1, None))
            }
            Err(error) => Err(self.explained(error).await),
        }
    }

    /// A server says "not found" of an object that is there, if its kind has no such subresource.
    async fn explained(&self, error: Error) -> Error {
        let is_unserved = (error.is_not_found() || error.is_bare_not_found())
            && self.remote.get(&self.key).await.is_ok_and(|object| object.is_some());
        let kind = &self.remote.kind().resource.kind;
        if is_unserved { not_found(format!("{kind} has no scale subresource")) } else { error }
    }
}

fn not_found(message: String) -> Error {
    Error::Refused { code: 404, reason: "NotFound".into(), message }
}
