//! The ConfigMap that is on the hub from the beginning of a handover to its end.

use std::path::{Path, PathBuf};

use evenkeel_api::{ObjectKey, Time, names};
use evenkeel_runtime::{Client, Error, Remote};
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;

pub(crate) struct Note {
    pub(crate) backup: PathBuf,
    /// What goes on with the handover.
    command: String,
    pub(crate) since: Option<Time>,
}

/// The note of a handover that has begun and not ended.
pub(crate) async fn unfinished(hub: &Client) -> Result<Option<Note>, Error> {
    let stored: Option<ConfigMap> = Remote::namespaced::<ConfigMap>(hub).read(&key()).await?;
    let ConfigMap { metadata, data, .. } = stored.unwrap_or_default();
    let mut data = data.unwrap_or_default();
    let since = metadata.creation_timestamp;
    let noted = data.remove("backup").zip(data.remove("command"));
    Ok(noted.map(|(backup, command)| Note { backup: backup.into(), command, since }))
}

impl Note {
    /// The command that goes on with the handover, for a message.
    pub(crate) fn command(&self) -> String {
        format!("`{}`", self.command)
    }

    pub(crate) async fn write(hub: &Client, backup: &Path, command: &str) -> Result<(), Error> {
        let data = json!({"backup": backup.to_string_lossy(), "command": command});
        let notes = Remote::namespaced::<ConfigMap>(hub);
        notes.ensure(&key(), json!({"data": data})).await.map(drop)
    }

    pub(crate) async fn remove(hub: &Client) -> Result<(), Error> {
        Remote::namespaced::<ConfigMap>(hub).remove(&key()).await
    }
}

fn key() -> ObjectKey {
    ObjectKey::new(names::SYSTEM_NAMESPACE, "evenkeel-handover")
}
