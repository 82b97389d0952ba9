//! Writes that can be repeated, for commands that may be cut short and run again.

use std::fmt;
use std::time::Duration;

use evenkeel_api::ObjectKey;
use evenkeel_api::keys::label;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::{Error, Part, Remote};

pub const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// What a repeatable write did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ensured {
    Created,
    Configured,
    Unchanged,
}

impl fmt::Display for Ensured {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Created => "created",
            Self::Configured => "configured",
            Self::Unchanged => "unchanged",
        })
    }
}

impl Remote {
    /// Creates an object with these fields and the system label, or merges them into the one there is.
    pub async fn ensure(&self, key: &ObjectKey, fields: Value) -> Result<Ensured, Error> {
        let mut object =
            json!({"metadata": {"name": key.name.as_str(), "labels": {label::SYSTEM: "true"}}});
        json_patch::merge(&mut object, &fields);
        let before = match self.get(key).await? {
            Some(before) => before.version(),
            None => match self.create(&key.namespace, object.clone()).await {
                // Another run got there first.
                Err(error) if error.is_conflict() => 0,
                created => return created.map(|_| Ensured::Created),
            },
        };
        let after = self.patch(key, Part::Main, &object).await?.version();
        Ok(if before == after { Ensured::Unchanged } else { Ensured::Configured })
    }

    pub async fn patch_if_present(&self, key: &ObjectKey, patch: &Value) -> Result<(), Error> {
        match self.patch(key, Part::Main, patch).await {
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }

    /// Takes every finalizer off an object, if it exists.
    pub async fn clear_finalizers(&self, key: &ObjectKey) -> Result<(), Error> {
        self.patch_if_present(key, &json!({"metadata": {"finalizers": null}})).await
    }

    /// Asks for an object's deletion, if it exists.
    pub async fn remove(&self, key: &ObjectKey) -> Result<(), Error> {
        while let Some(object) = self.get(key).await? {
            match self.delete(key, &object.version().to_string()).await {
                Err(error) if error.is_conflict() => {}
                done => return done.map(drop),
            }
        }
        Ok(())
    }

    /// Reads an object, or its absence, until `accept` takes it. `None` means that time ran out.
    pub async fn wait_for<K: DeserializeOwned, T>(
        &self,
        key: &ObjectKey,
        limit: Duration,
        accept: impl Fn(Option<K>) -> Option<T>,
    ) -> Result<Option<T>, Error> {
        let start = Instant::now();
        loop {
            let accepted = accept(self.read(key).await?);
            if accepted.is_some() || start.elapsed() >= limit {
                return Ok(accepted);
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }
}
