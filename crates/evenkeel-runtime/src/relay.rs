//! Passing someone else's request on to a server, with its streams and its upgrades.

use std::sync::Arc;

use axum::body::Body;
use axum::response::IntoResponse;
use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use http::{StatusCode, Version};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::upgrade::{self, OnUpgrade};
use hyper_util::rt::TokioIo;
use serde_json::json;

pub type Request = http::Request<Body>;
pub type Response = http::Response<Body>;

pub const IMPERSONATE_USER: HeaderName = HeaderName::from_static("impersonate-user");
pub const IMPERSONATE_GROUP: HeaderName = HeaderName::from_static("impersonate-group");

/// They are about one connection, and not about the request.
const HOP_HEADERS: [&str; 7] = [
    "connection",
    "keep-alive",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "transfer-encoding",
    "upgrade",
];

/// A failure that is told to the caller as an API server would tell it.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub status: StatusCode,
    pub message: String,
}

impl Refusal {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, message)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let reason = self.status.canonical_reason().unwrap_or_default().replace(' ', "");
        let status = json!({
            "apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure",
            "code": self.status.as_u16(), "reason": reason, "message": self.message,
        });
        (self.status, axum::Json(status)).into_response()
    }
}

pub fn is_upgrade(headers: &HeaderMap) -> bool {
    headers.contains_key(header::UPGRADE)
}

/// Has `send` make the request, and answers with its response. `held` is dropped when the response,
/// or the connection that it has upgraded, ends.
pub async fn pass_on<E>(
    mut request: Request,
    held: impl Send + Sync + 'static,
    send: impl AsyncFnOnce(Request) -> Result<http::Response<Incoming>, E>,
) -> Result<Response, E> {
    let callers = is_upgrade(request.headers()).then(|| upgrade::on(&mut request));
    // The caller's own Connection header could have a proxy further on drop those that name the caller.
    let protocol = request.headers().get(header::UPGRADE).cloned();
    drop_hop_headers(request.headers_mut());
    if let Some(protocol) = protocol {
        request.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
        request.headers_mut().insert(header::UPGRADE, protocol);
    }
    request.headers_mut().remove(header::HOST);
    request.headers_mut().remove(header::AUTHORIZATION);
    *request.version_mut() = Version::HTTP_11;

    let (mut response, held) = (send(request).await?, Arc::new(held));
    match callers.filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS) {
        Some(callers) => {
            drop(tokio::spawn(splice(callers, upgrade::on(&mut response), held.clone())))
        }
        None => drop_hop_headers(response.headers_mut()),
    }
    let holding = move |frame| {
        let _until_the_body_ends = &held;
        frame
    };
    Ok(response.map(|body| Body::new(body.map_frame(holding))))
}

fn drop_hop_headers(headers: &mut HeaderMap) {
    for name in HOP_HEADERS {
        headers.remove(name);
    }
}

async fn splice(callers: OnUpgrade, servers: OnUpgrade, _held: impl Send) {
    if let Ok((callers, servers)) = tokio::try_join!(callers, servers) {
        let (mut callers, mut servers) = (TokioIo::new(callers), TokioIo::new(servers));
        let _either_side_may_hang_up =
            tokio::io::copy_bidirectional(&mut callers, &mut servers).await;
    }
}
