//! The kubelet's port, at which the members' API servers ask for logs and for metrics.

use std::convert::Infallible;
use std::sync::Arc;

use axum::Json;
use axum::response::IntoResponse;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::PrivateKeyDer;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use super::logs;
use super::metrics::Metrics;
use crate::error::Cause;

/// Serves for ever. It tells nothing but the names, labels and figures of pods that ask for metrics,
/// and so asks for no login.
pub(super) async fn serve(
    address: std::net::SocketAddr,
    metrics: Arc<Metrics>,
) -> Result<(), Cause> {
    let crypto = CryptoProvider::get_default().ok_or("no TLS implementation")?.clone();
    let keys = rcgen::generate_simple_self_signed([address.ip().to_string()])?;
    let key = PrivateKeyDer::try_from(keys.signing_key.serialize_der())?;
    let tls = ServerConfig::builder_with_provider(crypto)
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![keys.cert.into()], key)?;
    let (tls, listener) = (TlsAcceptor::from(Arc::new(tls)), TcpListener::bind(address).await?);
    loop {
        let (handshake, metrics) = (tls.accept(listener.accept().await?.0), metrics.clone());
        tokio::spawn(async move {
            let stream = handshake.await.ok()?;
            let server = stream.get_ref().1.server_name().map(str::to_owned);
            let answer = service_fn(move |request: http::Request<Incoming>| {
                let (server, metrics) = (server.clone(), metrics.clone());
                async move {
                    let uri = request.uri();
                    if !["/apis", "/openapi"].iter().any(|root| uri.path().starts_with(root)) {
                        return Ok::<_, Infallible>(logs::answer(&request));
                    }
                    let (code, reply) = metrics.answer(server.as_deref(), uri).await;
                    Ok((code, Json(reply)).into_response())
                }
            });
            http1::Builder::new().serve_connection(TokioIo::new(stream), answer).await.ok()
        });
    }
}
