//! The HTTP/2 stack under kube's client, whose own stack opens a connection per request in flight.

use std::net::IpAddr;
use std::time::Duration;

use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ConfigExt};
use tower::{BoxError, ServiceBuilder};

use crate::Error;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const PING_INTERVAL: Duration = Duration::from_secs(20);
const PING_TIMEOUT: Duration = Duration::from_secs(15);

/// Chooses the TLS implementation for the process. Calling it again does nothing.
pub fn install_crypto() {
    #[expect(deprecated, reason = "ring needs only a C compiler, and is what kube uses")]
    let _already_installed = rustls::crypto::ring::default_provider().install_default();
}

/// A client with a connection of its own.
pub(crate) fn connect(config: &kube::Config) -> Result<kube::Client, Error> {
    install_crypto();
    if needs_proxy(config) {
        let mut config = config.clone();
        // kube's retries would hold a worker for minutes on a sick server; our queues retry instead.
        config.default_retry = false;
        return kube::Client::try_from(config).map_err(Error::setup);
    }

    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));

    let tls = config.rustls_client_config().map_err(Error::setup)?;
    let mut https = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    if let Some(name) = config.tls_server_name.clone() {
        let name = name.try_into().map_err(Error::setup)?;
        https = https.with_server_name_resolver(FixedServerNameResolver::new(name));
    }

    let pool = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .timer(TokioTimer::new())
        .pool_timer(TokioTimer::new())
        .http2_keep_alive_interval(PING_INTERVAL)
        .http2_keep_alive_timeout(PING_TIMEOUT)
        .build::<_, Body>(https.enable_all_versions().wrap_connector(tcp));
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer().map_err(Error::setup)?)
        .layer(config.extra_headers_layer().map_err(Error::setup)?)
        .map_err(BoxError::from)
        .service(pool);
    Ok(kube::Client::new(service, config.default_namespace.clone()))
}

/// Like kubectl, never sends loopback traffic to a proxy that only the environment names.
fn needs_proxy(config: &kube::Config) -> bool {
    let host = config.cluster_url.host().unwrap_or_default().trim_matches(['[', ']']);
    let loopback = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback());
    if loopback { configured_proxy(config).is_some() } else { config.proxy_url.is_some() }
}

/// The proxy of a kubeconfig, but not one that kube took from this process's environment.
pub fn configured_proxy(config: &kube::Config) -> Option<&http::Uri> {
    let mut from_environment = ["HTTPS_PROXY", "https_proxy"]
        .into_iter()
        .filter_map(|name| std::env::var(name).ok()?.parse::<http::Uri>().ok());
    config.proxy_url.as_ref().filter(|proxy| !from_environment.any(|named| named == **proxy))
}
