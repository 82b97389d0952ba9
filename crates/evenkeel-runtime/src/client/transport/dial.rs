//! Opening a connection: TCP, any proxy, and then TLS.

use std::error::Error as StdError;
use std::io;
use std::net::IpAddr;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::FutureExt;
use http::Uri;
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::rt::TokioIo;
use percent_encoding::percent_decode_str;
use rustls::ClientConfig;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceExt, service_fn};

use super::trust;
use crate::Error;
use crate::client::error::root_cause;

const TCP_WITHIN: Duration = Duration::from_secs(10);
/// With the handshakes of a proxy and of TLS.
const OPEN_WITHIN: Duration = Duration::from_secs(20);
/// HTTP/1 has no pings. These find a dead peer as soon, and keep a NAT from forgetting a quiet watch.
const KEEP_ALIVE_AFTER: Duration = Duration::from_secs(20);
const KEEP_ALIVE_EVERY: Duration = Duration::from_secs(5);
const KEEP_ALIVE_TRIES: u32 = 3;

/// To the server or its proxy. Only an `https` proxy has TLS of its own.
type Link = MaybeHttpsStream<TokioIo<TcpStream>>;
type Route = BoxCloneSyncService<Uri, Link, BoxError>;
pub(super) type Dialer = BoxCloneSyncService<Uri, MaybeHttpsStream<Link>, BoxError>;

#[derive(Debug, thiserror::Error)]
#[error("the proxy must be an http, https or socks5 URL")]
struct BadProxy;

/// The versions of HTTP that a connection offers.
#[derive(Clone, Copy)]
pub(super) enum Versions {
    All,
    /// Only this one can be upgraded, and it has no limit of streams that watches could use up.
    Http1,
}

pub(super) fn dialer(
    config: &kube::Config,
    tls: ClientConfig,
    versions: Versions,
) -> Result<Dialer, Error> {
    let route = match proxy_for(config) {
        Some(proxy) => through(proxy, tls.clone())?,
        None => Route::new(tcp().map_response(Link::Http).map_err(BoxError::from)),
    };
    let mut https = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    if let Some(name) = config.tls_server_name.clone() {
        let name = name.try_into().map_err(Error::setup)?;
        https = https.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    let https = Dialer::new(match versions {
        Versions::All => https.enable_all_versions().wrap_connector(route),
        Versions::Http1 => https.enable_http1().wrap_connector(route),
    });
    Ok(Dialer::new(service_fn(move |server| {
        timeout(OPEN_WITHIN, https.clone().oneshot(server)).map(|opened| match opened {
            Ok(opened) => opened.map_err(with_remedy),
            Err(_) => Err(format!("no connection in {OPEN_WITHIN:?}").into()),
        })
    })))
}

fn tcp() -> HttpConnector {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(TCP_WITHIN));
    tcp.set_keepalive(Some(KEEP_ALIVE_AFTER));
    tcp.set_keepalive_interval(Some(KEEP_ALIVE_EVERY));
    tcp.set_keepalive_retries(Some(KEEP_ALIVE_TRIES));
    tcp
}

fn through(proxy: &Uri, tls: ClientConfig) -> Result<Route, Error> {
    let (is_socks, scheme, usual_port) = match proxy.scheme_str() {
        Some("http") => (false, "http", 80),
        Some("https") => (false, "https", 443),
        Some("socks5" | "socks5h") => (true, "http", 1080),
        _ => return Err(Error::setup(BadProxy)),
    };
    let (host, port) = (proxy.host().unwrap_or_default(), proxy.port_u16().unwrap_or(usual_port));
    let name = format!("{host}:{port}");
    let address = format!("{scheme}://{name}").parse().map_err(|_| Error::setup(BadProxy))?;
    let hop = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    let hop = hop.enable_http1().wrap_connector(tcp()).map_err(io::Error::other);

    let route = if is_socks {
        let mut socks = SocksV5::new(address, hop);
        if let Some(Login { user, password }) = Login::of(proxy) {
            socks = socks.with_auth(user, password);
        }
        Route::new(socks.map_err(BoxError::from))
    } else {
        let mut tunnel = Tunnel::new(address, hop);
        if let Some(Login { user, password }) = Login::of(proxy) {
            let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")));
            tunnel = tunnel.with_auth(basic.try_into().map_err(Error::setup)?);
        }
        Route::new(tunnel.map_err(BoxError::from))
    };
    let blame =
        move |error: BoxError| format!("at the proxy {name}: {}", root_cause(&*error)).into();
    Ok(Route::new(route.map_err(blame)))
}

struct Login {
    user: String,
    password: String,
}

impl Login {
    fn of(proxy: &Uri) -> Option<Self> {
        let (login, _) = proxy.authority()?.as_str().rsplit_once('@')?;
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        Some(Self { user: decoded(user), password: decoded(password) })
    }
}

fn with_remedy(error: BoxError) -> BoxError {
    let mut cause: &(dyn StdError + 'static) = &*error;
    while let Some(inner) = cause.downcast_ref().and_then(io::Error::get_ref) {
        cause = inner;
    }
    match cause.downcast_ref().and_then(trust::remedy) {
        Some(remedy) => format!("{cause}; {remedy}").into(),
        None => error,
    }
}

/// Like kubectl, never sends loopback traffic to a proxy that only the environment names.
fn proxy_for(config: &kube::Config) -> Option<&Uri> {
    let host = config.cluster_url.host().unwrap_or_default().trim_matches(['[', ']']);
    let loopback = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback());
    let mut from_environment = ["HTTPS_PROXY", "https_proxy"]
        .into_iter()
        .filter_map(|name| std::env::var(name).ok()?.parse::<Uri>().ok());
    config
        .proxy_url
        .as_ref()
        .filter(|proxy| !(loopback && from_environment.any(|it| it == **proxy)))
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;

    use super::*;
    use crate::client::transport::{Transport, TransportSettings};

    async fn dial(server: &str) -> Result<MaybeHttpsStream<Link>, BoxError> {
        let mut config = kube::Config::new(server.parse().unwrap());
        (config.root_cert, config.accept_invalid_certs) = (Some(Vec::new()), true);
        let transport = Transport::new(TransportSettings::read(config).unwrap()).unwrap();
        transport.dialer.oneshot(server.parse().unwrap()).await
    }

    #[tokio::test]
    async fn the_kernel_keeps_an_http_1_connection_alive() {
        let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let opened = dial(&format!("http://{}", server.local_addr().unwrap())).await;
        let Ok(MaybeHttpsStream::Http(Link::Http(stream))) = opened else { panic!() };
        let socket = socket2::SockRef::from(stream.inner());
        assert!(socket.keepalive().unwrap());
        assert_eq!(socket.tcp_keepalive_time().unwrap(), KEEP_ALIVE_AFTER);
    }

    #[tokio::test]
    async fn a_handshake_that_is_never_answered_is_given_up() {
        let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = format!("https://{}", server.local_addr().unwrap());
        let silence = async {
            let (stream, _) = server.accept().await.unwrap();
            stream.readable().await.unwrap();
            tokio::time::pause();
            stream
        };
        let (opened, _still_open) = tokio::join!(dial(&address), silence);
        assert_eq!(opened.err().unwrap().to_string(), "no connection in 20s");
    }
}
