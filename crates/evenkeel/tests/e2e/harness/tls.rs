//! A test's own HTTPS server, on loopback.

use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use evenkeel_runtime::Task;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use super::block_on;

pub(super) const PROTOCOLS: &[&str] = &["h2", "http/1.1"];

/// Serves with the certificate of the lab's server whose `keys` these are, until the task is dropped.
pub(super) fn serve(keys: &Path, routes: Router) -> (SocketAddr, Task) {
    serve_speaking(PROTOCOLS, keys, routes)
}

pub(super) fn serve_speaking(
    protocols: &[&str],
    keys: &Path,
    routes: Router,
) -> (SocketAddr, Task) {
    let chain = vec![CertificateDer::from_pem_file(keys.join("server.crt")).unwrap()];
    let key = PrivateKeyDer::from_pem_file(keys.join("server.key")).unwrap();
    let tcp = block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let crypto = rustls::crypto::CryptoProvider::get_default().unwrap().clone();
    let tls =
        rustls::ServerConfig::builder_with_provider(crypto).with_safe_default_protocol_versions();
    let mut tls = tls.unwrap().with_no_client_auth().with_single_cert(chain, key).unwrap();
    tls.alpn_protocols = protocols.iter().map(|name| name.as_bytes().into()).collect();
    let address = tcp.local_addr().unwrap();
    let serve = async { axum::serve(Tls(tcp, Arc::new(tls).into()), routes).await.unwrap() };
    (address, block_on(async { Task::spawn(serve) }))
}

struct Tls(TcpListener, TlsAcceptor);

impl Listener for Tls {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (stream, peer) = Listener::accept(&mut self.0).await;
            let _only_slower_without = stream.set_nodelay(true);
            let handshake = tokio::time::timeout(Duration::from_secs(5), self.1.accept(stream));
            if let Ok(Ok(stream)) = handshake.await {
                return (stream, peer);
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }
}
