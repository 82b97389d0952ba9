//! Serving the proxy's requests on a connection that the agent has opened to the hub.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::response::IntoResponse;
use evenkeel_api::Kind;
use evenkeel_member::hub::errand::{CALL_BACK_AT, TUNNEL_PROTOCOL};
use evenkeel_runtime::relay::{self, IMPERSONATE_USER, Refusal, Request, Response};
use evenkeel_runtime::{Client, describe, escaped};
use http::{StatusCode, header};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper::upgrade::{self, Upgraded};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use hyper_util::server::conn::auto;

use crate::view::View;

/// The hub hands each call to any replica, and only the one that has asked for it takes it.
const MOST_CALLS: usize = 50;
/// The hub closes a connection on which an upgrade was refused, perhaps just as it is used again.
const MOST_FAILURES_IN_A_ROW: usize = 5;
const PING_EVERY: Duration = Duration::from_secs(30);

/// Returns when the connection has ended.
pub(crate) async fn call_back(view: &View, errand: &str) -> Result<(), String> {
    let (connection, member) = (call(view, errand).await?, view.member.clone());
    let serve = move |request: http::Request<Incoming>| {
        let member = member.clone();
        async move {
            Ok::<_, Infallible>(forward(&member, request.map(Body::new)).await.into_response())
        }
    };
    let mut server = auto::Builder::new(TokioExecutor::new());
    // The proxy has a limit of its own.
    server
        .http2()
        .timer(TokioTimer::new())
        .keep_alive_interval(PING_EVERY)
        .max_concurrent_streams(None);
    server
        .serve_connection_with_upgrades(connection, service_fn(serve))
        .await
        .map_err(|error| error.to_string())
}

async fn call(view: &View, errand: &str) -> Result<Upgraded, String> {
    let (clusters, name, errand) = (Kind::Cluster.api_version(), &view.name, escaped(errand));
    let path = format!("/apis/{clusters}/clusters/{name}/{CALL_BACK_AT}?errand={errand}");
    let mut failures = 0;
    for _ in 0..MOST_CALLS {
        let request = http::Request::get(&path)
            .header(header::CONNECTION, "Upgrade")
            .header(header::UPGRADE, TUNNEL_PROTOCOL)
            .body(Body::empty());
        let response = view.hub.forward(request.map_err(|error| describe(&error))?).await;
        failures = if response.is_ok() { 0 } else { failures + 1 };
        let response = match response {
            Err(_) if failures < MOST_FAILURES_IN_A_ROW => continue,
            response => response.map_err(|error| describe(&error))?,
        };
        match response.status() {
            StatusCode::SWITCHING_PROTOCOLS => {
                return upgrade::on(response).await.map_err(|error| describe(&error));
            }
            StatusCode::CONFLICT => {}
            status => return Err(format!("the hub answered {status}")),
        }
    }
    Err("the hub has handed the call to no replica that waits for it".into())
}

async fn forward(member: &Client, mut request: Request) -> Result<Response, Refusal> {
    // Without a caller's name, it would run with the agent's own rights.
    if request.headers().get(IMPERSONATE_USER).is_none_or(|user| user.is_empty()) {
        return Err(Refusal::new(StatusCode::FORBIDDEN, "the agent acts only as a named caller"));
    }
    *request.uri_mut() =
        request.uri().path_and_query().cloned().map(Into::into).unwrap_or_default();
    let response = relay::pass_on(request, (), async |it| member.forward(it).await).await;
    response.map_err(|error| Refusal::unavailable(format!("the agent {error}")))
}
