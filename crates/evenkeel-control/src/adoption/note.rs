//! The ConfigMap that is on the hub from the beginning of a handover to its end.

use std::path::PathBuf;

use evenkeel_api::names;
use evenkeel_runtime::{Client, Error, ObjectKey};
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;

use crate::setup;

pub(crate) struct Note {
    pub(super) backup: PathBuf,
    /// What goes on with the handover. Older notes lack it.
    pub(super) command: Option<String>,
}

/// The note of a handover that has begun and not ended.
pub(crate) async fn unfinished(hub: &Client) -> Result<Option<Note>, Error> {
    let stored: Option<ConfigMap> =
        setup::read(&setup::namespaced::<ConfigMap>(hub), &key()).await?;
    let mut data = stored.and_then(|stored| stored.data).unwrap_or_default();
    let command = data.remove("command");
    Ok(data.remove("backup").map(|backup| Note { backup: backup.into(), command }))
}

impl Note {
    pub(super) async fn write(&self, hub: &Client) -> Result<(), Error> {
        let data = json!({"backup": self.backup.to_string_lossy(), "command": self.command});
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
