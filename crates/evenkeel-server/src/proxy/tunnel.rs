//! Connections to a member that only its agent can open.
//!
//! A replica that needs one leaves the agent an errand. The agent calls the hub with that errand's
//! name until the hub hands it to this replica, and the call is then turned round: the agent serves
//! HTTP on it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use evenkeel_api::{ObjectKey, names};
use evenkeel_member::hub::errand::{Errand, TUNNEL_PROTOCOL};
use evenkeel_runtime::relay::{self, Refusal, Request, Response};
use evenkeel_runtime::{Client, Remote, describe};
use http::{HeaderValue, StatusCode, header};
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper::upgrade::{self, OnUpgrade, Upgraded};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use k8s_openapi::api::core::v1::Secret;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::caller::Caller;

const CALLS_BACK_WITHIN: Duration = Duration::from_secs(10);
const PING_EVERY: Duration = Duration::from_secs(15);
/// A reader that has stopped holds this much, and none of the other streams' room.
const STREAM_WINDOW: u32 = 256 << 10;
const CONNECTION_WINDOW: u32 = 1 << 30;

/// The calls that this replica waits for, by their errands.
pub(super) struct Calls {
    errands: Remote,
    awaited: Arc<Mutex<HashMap<ObjectKey, oneshot::Sender<OnUpgrade>>>>,
}

impl Calls {
    pub(super) fn new(hub: &Client) -> Self {
        Self { errands: Remote::namespaced::<Secret>(hub), awaited: Arc::default() }
    }

    async fn ask_for_one(&self, cluster: &str) -> Result<Upgraded, String> {
        let (key, errands, awaited) =
            (Errand::key(cluster), self.errands.clone(), self.awaited.clone());
        let ((caller, call), (answer, answered)) = (oneshot::channel(), oneshot::channel());
        awaited.lock().insert(key.clone(), caller);
        // A task of its own takes the errand away again, even if the request is given up.
        tokio::spawn(async move {
            let waiting = async {
                let errand = Errand::CallBack.to_secret(&key).unwrap_or_default();
                errands.create(&key.namespace, errand).await.map_err(|error| describe(&error))?;
                let upgrading: OnUpgrade = call.await.map_err(|error| describe(&error))?;
                upgrading.await.map_err(|error| describe(&error))
            };
            let silent = || Err(format!("its agent has not called back in {CALLS_BACK_WITHIN:?}"));
            let _unless_given_up =
                answer.send(timeout(CALLS_BACK_WITHIN, waiting).await.unwrap_or_else(|_| silent()));
            awaited.lock().remove(&key);
            let _or_the_leader_sweeps_it = errands.remove(&key).await;
        });
        answered.await.map_err(|error| describe(&error))?
    }

    /// Takes an agent's call, if it is for this replica.
    pub(super) fn take(
        &self,
        caller: &Caller,
        cluster: &str,
        mut request: Request,
    ) -> Result<Response, Refusal> {
        if caller.user != names::cluster_account(&names::agent(cluster))
            || !relay::is_upgrade(request.headers())
        {
            return Err(Refusal::new(
                StatusCode::FORBIDDEN,
                format!("only the agent of {cluster} may call here"),
            ));
        }
        let errand = request.uri().query().and_then(|query| query.strip_prefix("errand="));
        let key = ObjectKey::new(&names::execution_namespace(cluster), errand.unwrap_or_default());
        let elsewhere =
            || Refusal::new(StatusCode::CONFLICT, "this replica waits for no such call");
        let waiter = self.awaited.lock().remove(&key).ok_or_else(elsewhere)?;
        waiter.send(upgrade::on(&mut request)).map_err(|_| elsewhere())?;

        let mut response = Response::default();
        *response.status_mut() = StatusCode::SWITCHING_PROTOCOLS;
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
        response.headers_mut().insert(header::UPGRADE, HeaderValue::from_static(TUNNEL_PROTOCOL));
        Ok(response)
    }
}

/// Requests share one connection, and each upgrade has its own.
pub(super) struct Tunnel {
    cluster: String,
    shared: tokio::sync::Mutex<Option<http2::SendRequest<Body>>>,
}

impl Tunnel {
    pub(super) fn new(cluster: &str) -> Self {
        Self { cluster: cluster.into(), shared: None.into() }
    }

    pub(super) async fn send(
        &self,
        calls: &Calls,
        mut request: Request,
    ) -> Result<http::Response<Incoming>, String> {
        let broken = |error: hyper::Error| describe(&error);
        if relay::is_upgrade(request.headers()) {
            let (mut sender, connection) =
                http1::handshake(calls.ask_for_one(&self.cluster).await?).await.map_err(broken)?;
            tokio::spawn(connection.with_upgrades());
            return sender.send_request(request).await.map_err(broken);
        }
        *request.uri_mut() =
            format!("http://member{}", request.uri()).parse().map_err(|error| describe(&error))?;
        // Those in line for a silent agent must not wait for each other's turns.
        let sender =
            timeout(CALLS_BACK_WITHIN + Duration::from_secs(1), self.connection(calls)).await;
        let mut sender = sender.map_err(|_| "its agent does not call back")??;
        sender.send_request(request).await.map_err(broken)
    }

    async fn connection(&self, calls: &Calls) -> Result<http2::SendRequest<Body>, String> {
        let mut shared = self.shared.lock().await;
        if let Some(open) = shared.as_ref().filter(|sender| !sender.is_closed()) {
            return Ok(open.clone());
        }
        let mut builder = http2::Builder::new(TokioExecutor::new());
        builder
            .timer(TokioTimer::new())
            .keep_alive_interval(PING_EVERY)
            .keep_alive_while_idle(true)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW);
        let opened = builder.handshake(calls.ask_for_one(&self.cluster).await?).await;
        let (sender, connection) = opened.map_err(|error| describe(&error))?;
        tokio::spawn(connection);
        Ok(shared.insert(sender).clone())
    }
}
