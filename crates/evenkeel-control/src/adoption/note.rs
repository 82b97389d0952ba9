//! The ConfigMap that is on the hub from the beginning of a handover to its end.

use std::path::{Path, PathBuf};

use evenkeel_api::{Time, names};
use evenkeel_runtime::{Client, Error, ObjectKey};
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;

use crate::setup;

pub(crate) struct Note {
    pub(super) backup: PathBuf,
    /// What goes on with the handover. Older notes lack it.
    command: Option<String>,
    pub(super) since: Option<Time>,
}

/// The note of a handover that has begun and not ended.
pub(crate) async fn unfinished(hub: &Client) -> Result<Option<Note>, Error> {
    let stored: Option<ConfigMap> =
        setup::read(&setup::namespaced::<ConfigMap>(hub), &key()).await?;
    let ConfigMap { metadata, data, .. } = stored.unwrap_or_default();
    let mut data = data.unwrap_or_default();
    let (command, since) = (data.remove("command"), metadata.creation_timestamp);
    Ok(data.remove("backup").map(|backup| Note { backup: backup.into(), command, since }))
}

impl Note {
    /// The command that goes on with the handover, for a message.
    pub(crate) fn command(&self) -> String {
        let either = || "`evenkeel adopt`, with or without --revert,".into();
        self.command.as_ref().map_or_else(either, |command| format!("`{command}`"))
    }

    pub(super) async fn write(hub: &Client, backup: &Path, command: &str) -> Result<(), Error> {
        let data = json!({"backup": backup.to_string_lossy(), "command": command});
        let notes = setup::namespaced::<ConfigMap>(hub);
        setup::ensure(&notes, &key(), json!({"data": data})).await.map(drop)
    }

    pub(super) async fn remove(hub: &Client) -> Result<(), Error> {
        setup::remove(&setup::namespaced::<ConfigMap>(hub), &key()).await
    }
}

fn key() -> ObjectKey {
    ObjectKey::new(names::SYSTEM_NAMESPACE, "evenkeel-handover")
}
