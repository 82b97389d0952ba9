//! The HTTP/2 stack under kube's client, whose own stack opens a connection per request in flight.

mod credentials;
mod crypto;
mod dial;
mod trust;

use std::time::Duration;

use http::header::{HeaderValue, USER_AGENT};
use http::{Request, Response};
use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::middleware::{AuthLayer, ExtraHeadersLayer};
use kube::client::{Body, ConfigExt};
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceBuilder};

use self::credentials::Credentials;
pub use self::credentials::as_typed;
pub use self::crypto::install_crypto;
use self::dial::{Dialer, Versions};
use crate::Error;

const PING_INTERVAL: Duration = Duration::from_secs(20);
const PING_TIMEOUT: Duration = Duration::from_secs(15);
const AGENT: &str = concat!("evenkeel/", env!("CARGO_PKG_VERSION"));

const IDLE_RELAYS: usize = 8;

pub(crate) type Relay =
    BoxCloneSyncService<Request<axum::body::Body>, Response<Incoming>, BoxError>;

/// A configuration, and what was in the files that it names.
pub(crate) struct TransportSettings {
    config: kube::Config,
    credentials: Credentials,
}

/// All that connections to one server are made from.
pub(crate) struct Transport {
    settings: TransportSettings,
    dialer: Dialer,
    /// For others' requests. It has the credentials, and impersonates nobody by itself.
    pub(crate) relay: Relay,
    authorization: Option<AuthLayer>,
    headers: ExtraHeadersLayer,
}

impl TransportSettings {
    pub(crate) fn read(config: kube::Config) -> Result<Self, Error> {
        Ok(Self { credentials: Credentials::read(&config.auth_info)?, config })
    }

    pub(crate) fn has_plugin(&self) -> bool {
        self.config.auth_info.exec.is_some()
    }

    pub(crate) fn is_anonymous(&self) -> bool {
        let user = &self.config.auth_info;
        self.credentials.are_empty()
            && !self.has_plugin()
            && user.auth_provider.is_none()
            && user.username.is_none()
    }
}

impl PartialEq for TransportSettings {
    fn eq(&self, other: &Self) -> bool {
        let user = |config: &kube::Config| serde_json::to_value(&config.auth_info).ok();
        let (ours, theirs) = (&self.config, &other.config);
        self.credentials == other.credentials
            && user(ours) == user(theirs)
            && ours.root_cert == theirs.root_cert
            && ours.accept_invalid_certs == theirs.accept_invalid_certs
            && ours.tls_server_name == theirs.tls_server_name
            && ours.proxy_url == theirs.proxy_url
    }
}

impl Transport {
    /// Blocks while an exec plugin runs.
    pub(crate) fn new(settings: TransportSettings) -> Result<Self, Error> {
        install_crypto();
        let mut config = settings.config.clone();
        config.headers.push((USER_AGENT, HeaderValue::from_static(AGENT)));
        settings.credentials.replace_in(&mut config.auth_info);
        // The authorities are those that were read with the rest.
        config.root_cert_file = None;

        let mut tls = config.rustls_client_config().map_err(credentials::with_remedy)?;
        trust::verify_as_kubectl_does(&mut tls, &config)?;
        settings.credentials.present_in(&mut tls)?;
        let authorization = config.auth_layer().map_err(Error::setup)?;
        let pool = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_max_idle_per_host(IDLE_RELAYS)
            .build(dial::dialer(&config, tls.clone(), Versions::Http1)?);
        let relay = ServiceBuilder::new()
            .layer(config.base_uri_layer())
            .option_layer(authorization.as_ref())
            .map_err(BoxError::from)
            .service(pool);
        Ok(Self {
            dialer: dial::dialer(&config, tls, Versions::All)?,
            relay: Relay::new(relay),
            authorization,
            headers: config.extra_headers_layer().map_err(Error::setup)?,
            settings,
        })
    }

    pub(crate) fn settings(&self) -> &TransportSettings {
        &self.settings
    }

    /// A client with a connection of its own. Needs a tokio runtime.
    pub(crate) fn connect(&self) -> kube::Client {
        let pool = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
            .timer(TokioTimer::new())
            .pool_timer(TokioTimer::new())
            .http2_keep_alive_interval(PING_INTERVAL)
            .http2_keep_alive_timeout(PING_TIMEOUT)
            .build::<_, Body>(self.dialer.clone());
        let service = ServiceBuilder::new()
            .layer(self.settings.config.base_uri_layer())
            .option_layer(self.authorization.as_ref())
            .layer(&self.headers)
            .map_err(BoxError::from)
            .service(pool);
        kube::Client::new(service, self.settings.config.default_namespace.clone())
    }
}
