//! The logs of simulated containers: one line that says so and, when followed, one more each second.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use futures::{StreamExt, stream};
use http::{Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::PrivateKeyDer;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use crate::error::Cause;

/// Serves for ever. It tells nothing but the names in a request, and so asks for no login.
pub(super) async fn serve(address: std::net::SocketAddr) -> Result<(), Cause> {
    let crypto = CryptoProvider::get_default().ok_or("no TLS implementation")?.clone();
    let keys = rcgen::generate_simple_self_signed([address.ip().to_string()])?;
    let key = PrivateKeyDer::try_from(keys.signing_key.serialize_der())?;
    let tls = ServerConfig::builder_with_provider(crypto)
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![keys.cert.into()], key)?;
    let (tls, listener) = (TlsAcceptor::from(Arc::new(tls)), TcpListener::bind(address).await?);
    loop {
        let handshake = tls.accept(listener.accept().await?.0);
        tokio::spawn(async move {
            let answer = service_fn(async |request| Ok::<_, Infallible>(answer(&request)));
            http1::Builder::new()
                .serve_connection(TokioIo::new(handshake.await.ok()?), answer)
                .await
                .ok()
        });
    }
}

fn answer(request: &Request<Incoming>) -> Response<Body> {
    let Some(container) = request.uri().path().strip_prefix("/containerLogs/") else {
        let mut refusal = Response::new("the lab's kubelet is simulated: no container runs".into());
        *refusal.status_mut() = StatusCode::NOT_IMPLEMENTED;
        return refusal;
    };
    let follows =
        request.uri().query().unwrap_or_default().split('&').any(|it| it == "follow=true");
    let ticks = stream::iter(1..if follows { u64::MAX } else { 1 }).then(async |second| {
        tokio::time::sleep(Duration::from_secs(1)).await;
        format!("followed for {second} s\n")
    });
    let lines =
        stream::iter([format!("{container} is simulated, and runs nothing\n")]).chain(ticks);
    Response::new(Body::from_stream(lines.map(Ok::<_, Infallible>)))
}
