//! The HTTPS server that the hub asks before it stores one of our kinds. The proxy shares its port.

mod lookups;
mod metrics;
mod review;
mod source;
#[cfg(test)]
mod tests;

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::routing::post;
use axum::serve::Listener;
use axum::{Json, Router, middleware};

use evenkeel_core::admission::AdmissionSettings;
use evenkeel_runtime::Client;

use self::lookups::Lookups;
pub use self::metrics::register_metrics;
pub use self::source::CertificateSource;
use crate::certificate::{Certificate, Unusable, secret_key};
use crate::hook::Hook;
use crate::listener::{Peer, TlsListener};
use crate::proxy;

/// A review holds the object before and after, and an API server takes none above 3 MiB.
const BODY_LIMIT: usize = 8 << 20;

#[derive(Clone, Debug)]
pub struct WebhookOptions {
    pub address: SocketAddr,
    pub source: CertificateSource,
    pub rules: AdmissionSettings,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("this hub has no Secret {}; run `evenkeel init` first", secret_key())]
    NotInstalled,
    #[error("cannot read Secret {}", secret_key())]
    ReadSecret(#[source] evenkeel_runtime::Error),
    #[error("this hub was installed with --webhook-ca-file, so --cert-dir is needed")]
    NeedsFolder,
    #[error("cannot read tls.crt and tls.key in {}", folder.display())]
    ReadFolder { folder: PathBuf, source: io::Error },
    #[error("the webhook's certificate is unusable; mend --cert-dir, or run `evenkeel init` again")]
    Certificate(#[source] Unusable),
    #[error("cannot serve the webhook on {address}")]
    Listen { address: SocketAddr, source: io::Error },
}

/// A webhook server that holds its port. Connections wait until [`Server::serve`] runs.
pub struct Server {
    listener: TlsListener,
    certificate: Certificate,
    hub: Client,
    options: WebhookOptions,
}

impl Server {
    pub async fn bind(hub: &Client, options: WebhookOptions) -> Result<Self, Error> {
        let certificate = options.source.read(hub).await?;
        let tls = certificate.server_config().map_err(Error::Certificate)?;
        let address = options.address;
        let listener = TlsListener::bind(address, tls).await;
        Ok(Self {
            listener: listener.map_err(|source| Error::Listen { address, source })?,
            certificate,
            hub: hub.clone(),
            options,
        })
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Answers reviews until the future is dropped.
    pub async fn serve(self) -> Result<(), Error> {
        let WebhookOptions { address, source, rules } = self.options;
        let lookups = Arc::new(Lookups::new(self.hub.clone()));
        let routes =
            Hook::mutating().chain(Hook::validating()).fold(Router::new(), |routes, hook| {
                let hub = lookups.clone();
                let answer = move |Json(review)| async move {
                    Json(review::answer(&hub, hook, review, rules).await)
                };
                routes.route(&hook.path(), post(answer))
            });
        let routes = routes.route_layer(middleware::from_fn(metrics::measure));
        let routes =
            routes.layer(DefaultBodyLimit::max(BODY_LIMIT)).merge(proxy::routes(self.hub.clone()));
        let routes = routes.into_make_service_with_connect_info::<Peer>();
        let keys = self.listener.keys.clone();
        tokio::select! {
            served = axum::serve(self.listener, routes) => {
                served.map_err(|source| Error::Listen { address, source })
            }
            () = source.follow(&self.hub, self.certificate, &keys) => Ok(()),
        }
    }
}
