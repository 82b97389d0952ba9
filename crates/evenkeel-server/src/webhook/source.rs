//! Where the server's certificate comes from. A new one is served without a restart.

use std::path::PathBuf;
use std::time::Duration;

use evenkeel_runtime::{Client, Remote, WatchEvent, WatchFilter, watch};
use k8s_openapi::api::core::v1::Secret;

use super::Error;
use crate::certificate::{Certificate, secret_key};
use crate::listener::Keys;

const REREAD_EVERY: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub enum CertificateSource {
    /// The hub's Secret, which the leader renews.
    Secret,
    /// `tls.crt` and `tls.key`, which someone else renews.
    Folder(PathBuf),
}

impl CertificateSource {
    pub(super) async fn read(&self, hub: &Client) -> Result<Certificate, Error> {
        match self {
            Self::Secret => match Certificate::read(hub).await.map_err(Error::ReadSecret)? {
                Some(stored) if stored.is_external() => Err(Error::NeedsFolder),
                stored => stored.ok_or(Error::NotInstalled),
            },
            Self::Folder(folder) => Certificate::in_folder(folder)
                .map_err(|source| Error::ReadFolder { folder: folder.clone(), source }),
        }
    }

    /// Keeps the last good certificate while the present one is unusable, as when half is written.
    pub(super) async fn follow(&self, hub: &Client, mut latest: Certificate, keys: &Keys) {
        let mut offer = |found: Certificate| {
            if found != latest {
                match found.server_config() {
                    Ok(config) => {
                        keys.replace(config);
                        tracing::info!("the webhook serves a new certificate");
                    }
                    Err(error) => tracing::warn!("the webhook keeps its certificate: {error}"),
                }
                latest = found;
            }
        };
        if let Self::Folder(folder) = self {
            loop {
                tokio::time::sleep(REREAD_EVERY).await;
                offer(Certificate::in_folder(folder).unwrap_or_default());
            }
        }
        let observe = |event| {
            if let WatchEvent::Listed(secret) | WatchEvent::Changed(secret) = event {
                offer(secret.decode().map(Certificate::of).unwrap_or_default());
            }
        };
        watch(Remote::namespaced::<Secret>(hub), WatchFilter::named(&secret_key()), observe).await;
    }
}
