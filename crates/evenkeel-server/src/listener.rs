//! Accepting TLS connections, each handshake in a task of its own so that a slow one blocks no other.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::connect_info::Connected;
use axum::serve::{IncomingStream, Listener};
use parking_lot::RwLock;
use rustls::ServerConfig;
use rustls::pki_types::CertificateDer;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

type Connection = (TlsStream<TcpStream>, SocketAddr);

/// The certificates that a client has shown. It has the first one's key, and nothing else is checked yet.
#[derive(Clone)]
pub(crate) struct Peer(pub(crate) Arc<[CertificateDer<'static>]>);

impl Connected<IncomingStream<'_, TlsListener>> for Peer {
    fn connect_info(stream: IncomingStream<'_, TlsListener>) -> Self {
        Self(stream.io().get_ref().1.peer_certificates().unwrap_or_default().into())
    }
}

/// What new connections are answered with.
#[derive(Clone)]
pub(crate) struct Keys(Arc<RwLock<TlsAcceptor>>);

impl Keys {
    pub(crate) fn replace(&self, tls: ServerConfig) {
        *self.0.write() = Arc::new(tls).into();
    }
}

pub(crate) struct TlsListener {
    tcp: TcpListener,
    pub(crate) keys: Keys,
    handshakes: JoinSet<Option<Connection>>,
}

impl TlsListener {
    pub(crate) async fn bind(address: SocketAddr, tls: ServerConfig) -> io::Result<Self> {
        let tcp = TcpListener::bind(address).await?;
        let keys = Keys(Arc::new(RwLock::new(Arc::new(tls).into())));
        Ok(Self { tcp, keys, handshakes: JoinSet::new() })
    }
}

impl Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> Connection {
        loop {
            tokio::select! {
                (stream, peer) = Listener::accept(&mut self.tcp) => {
                    let tls = self.keys.0.read().clone();
                    self.handshakes.spawn(handshake(tls, stream, peer));
                }
                Some(finished) = self.handshakes.join_next() => {
                    if let Ok(Some(connection)) = finished {
                        return connection;
                    }
                }
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.tcp.local_addr()
    }
}

async fn handshake(tls: TlsAcceptor, stream: TcpStream, peer: SocketAddr) -> Option<Connection> {
    stream.set_nodelay(true).ok()?;
    let finished = tokio::time::timeout(HANDSHAKE_TIMEOUT, tls.accept(stream)).await.ok()?;
    let stream =
        finished.inspect_err(|error| tracing::debug!(%peer, %error, "TLS handshake failed"));
    Some((stream.ok()?, peer))
}
