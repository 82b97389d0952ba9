//! An HTTPS server of a test's or a case's own, on loopback or on a network that it has made.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use axum::serve::Listener;
use evenkeel_runtime::Task;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

pub(crate) const PROTOCOLS: &[&str] = &["h2", "http/1.1"];

/// Serves with the certificate of the lab's server whose `keys` these are, until the task is dropped.
pub(crate) async fn serve(
    protocols: &[&str],
    keys: &Path,
    routes: Router,
) -> anyhow::Result<(SocketAddr, Task)> {
    serve_at(Ipv4Addr::LOCALHOST, protocols, keys, routes).await
}

pub(crate) async fn serve_at(
    host: Ipv4Addr,
    protocols: &[&str],
    keys: &Path,
    routes: Router,
) -> anyhow::Result<(SocketAddr, Task)> {
    let chain = vec![CertificateDer::from_pem_file(keys.join("server.crt"))?];
    let key = PrivateKeyDer::from_pem_file(keys.join("server.key"))?;
    let tcp = TcpListener::bind((host, 0)).await?;
    let crypto = rustls::crypto::CryptoProvider::get_default().context("no crypto is installed")?;
    let tls = rustls::ServerConfig::builder_with_provider(crypto.clone())
        .with_safe_default_protocol_versions()?;
    let mut tls = tls.with_no_client_auth().with_single_cert(chain, key)?;
    tls.alpn_protocols = protocols.iter().map(|name| name.as_bytes().into()).collect();
    let address = tcp.local_addr()?;
    let serve = async {
        let _never_returns = axum::serve(Tls(tcp, Arc::new(tls).into()), routes).await;
    };
    Ok((address, Task::spawn(serve)))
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
