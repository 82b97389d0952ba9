//! The HTTPS server that the hub asks before it stores one of our kinds.

pub(crate) mod certificate;
mod listener;
mod review;
#[cfg(test)]
mod tests;

use std::io;
use std::net::SocketAddr;

use axum::extract::DefaultBodyLimit;
use axum::routing::post;
use axum::{Json, Router};
use evenkeel_api::Kind;
use evenkeel_core::admission::Rules;
use evenkeel_runtime::Client;

use self::certificate::{Certificate, secret_key};
use self::listener::TlsListener;

/// A review holds the object before and after, and an API server takes none above 3 MiB.
const BODY_LIMIT: usize = 8 << 20;

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub address: SocketAddr,
    pub rules: Rules,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("this hub has no Secret {}; run `evenkeel init` first", secret_key())]
    NotInstalled,
    #[error("cannot read Secret {}", secret_key())]
    ReadSecret(#[source] evenkeel_runtime::Error),
    #[error("Secret {} holds no usable certificate; run `evenkeel init` again", secret_key())]
    Certificate(#[source] Box<dyn std::error::Error + Send + Sync>),
    #[error("cannot serve the webhook on {address}")]
    Listen { address: SocketAddr, source: io::Error },
}

/// A webhook server that holds its port. Connections wait until [`Server::serve`] runs.
pub struct Server {
    listener: TlsListener,
    hub: Client,
    options: Options,
}

impl Server {
    pub async fn bind(hub: &Client, options: Options) -> Result<Self, Error> {
        let certificate = Certificate::read(hub).await.map_err(Error::ReadSecret)?;
        Self::bind_with(hub, &certificate.ok_or(Error::NotInstalled)?, options).await
    }

    async fn bind_with(
        hub: &Client,
        certificate: &Certificate,
        options: Options,
    ) -> Result<Self, Error> {
        let tls = certificate.server_config().map_err(Error::Certificate)?;
        let address = options.address;
        let listener = TlsListener::bind(address, tls).await;
        Ok(Self {
            listener: listener.map_err(|source| Error::Listen { address, source })?,
            hub: hub.clone(),
            options,
        })
    }

    /// Answers reviews until the future is dropped.
    pub async fn serve(self) -> Result<(), Error> {
        let Options { address, rules } = self.options;
        let routes =
            Hook::mutating().chain(Hook::validating()).fold(Router::new(), |routes, hook| {
                let hub = self.hub.clone();
                let answer = move |Json(review)| async move {
                    Json(review::answer(&hub, hook, review, rules).await)
                };
                routes.route(&hook.path(), post(answer))
            });
        let routes = routes.layer(DefaultBodyLimit::max(BODY_LIMIT));
        axum::serve(self.listener, routes).await.map_err(|source| Error::Listen { address, source })
    }
}

/// One question that the hub can ask. `init` registers exactly those that the server answers.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Hook {
    Mutate(Kind),
    Validate(Kind),
    ProtectDeletion,
}

impl Hook {
    pub(crate) fn mutating() -> impl Iterator<Item = Self> {
        let has_defaults = |kind: &Kind| {
            !matches!(
                kind,
                Kind::ClusterOverridePolicy
                    | Kind::ClusterTaintPolicy
                    | Kind::WorkloadRebalancer
                    | Kind::RebalancePolicy
                    | Kind::ResourceInterpreterCustomization
            )
        };
        Kind::ALL.into_iter().filter(has_defaults).map(Self::Mutate)
    }

    pub(crate) fn validating() -> impl Iterator<Item = Self> {
        let has_rules = |kind: &Kind| *kind != Kind::Work;
        Kind::ALL.into_iter().filter(has_rules).map(Self::Validate).chain([Self::ProtectDeletion])
    }

    /// The word that the hook's name and path are made from.
    pub(crate) fn subject(self) -> String {
        match self {
            Self::Mutate(kind) | Self::Validate(kind) => kind.singular(),
            Self::ProtectDeletion => "resourcedeletionprotection".into(),
        }
    }

    pub(crate) fn path(self) -> String {
        let verb = if matches!(self, Self::Mutate(_)) { "mutate" } else { "validate" };
        format!("/{verb}-{}", self.subject())
    }
}
