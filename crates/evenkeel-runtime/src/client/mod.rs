//! Requests to one API server, each with a deadline.

mod connections;
mod discovery;
pub(crate) mod endpoint;
pub(crate) mod error;
pub(crate) mod fence;
pub(crate) mod landmark;
mod listing;
pub(crate) mod object;
pub(crate) mod patch;
pub(crate) mod remote;
pub(crate) mod repeatable;
pub(crate) mod reply;
pub(crate) mod throttle;
pub(crate) mod transport;
pub(crate) mod watch;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use evenkeel_api::ObjectKey;
use futures::future::OptionFuture;
use http::{Method, Request, StatusCode, header};
use hyper::body::Incoming;
use k8s_openapi::api::authentication::v1::TokenRequest;
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::client::Body;
use serde::de::DeserializeOwned;
use tower::ServiceExt;

use crate::client::connections::{Connections, Session};
use crate::client::reply::{Patience, Reply};
use crate::{Error, Fence, Remote, relay};

/// A cheap handle to one API server.
#[derive(Clone)]
pub struct Client {
    connections: Arc<Connections>,
    fence: Option<Fence>,
    /// Put before every path, for a server that is reached through this one.
    prefix: Option<Arc<str>>,
}

impl Client {
    /// The `fieldManager` of every write made through [`crate::Remote`].
    pub const FIELD_MANAGER: &str = "evenkeel";

    /// Prepares a client; nothing is sent until the first request. Needs a tokio runtime.
    pub fn new(config: kube::Config) -> Result<Self, Error> {
        Ok(Self::with(Session::new(config)?.into()))
    }

    /// An unfenced client with connections of its own, whose credentials are renewed with these.
    #[must_use]
    pub fn sibling(&self) -> Self {
        Self::with(self.connections.access.clone())
    }

    fn with(access: Arc<Session>) -> Self {
        Self { connections: Connections::new(access).into(), fence: None, prefix: None }
    }

    /// The same client, whose writes fail while `fence` is closed.
    #[must_use]
    pub fn behind(self, fence: Option<Fence>) -> Self {
        Self { fence, ..self }
    }

    /// A client for the server whose API this one serves below `path`, over the same connections.
    #[must_use]
    pub fn through(&self, path: &str) -> Self {
        Self { prefix: Some(path.into()), ..self.clone() }
    }

    /// Goes on with `config`, which is for the same server, and says whether anything was new in
    /// it or in its files. One that cannot be used changes nothing. Blocks while a plugin runs.
    pub fn renew(&self, config: kube::Config) -> Result<bool, Error> {
        self.connections.access.renew(config)
    }

    /// Whether a request of this client or a sibling has succeeded so lately.
    pub fn was_served_within(&self, time: Duration) -> bool {
        self.connections.access.was_served_within(time)
    }

    /// Whether both use the same connections.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.connections, &other.connections)
    }

    /// Returns when few enough writes wait for their turn.
    pub(crate) async fn await_short_line(&self) {
        self.connections.writes.await_short_line().await;
    }

    pub fn fence(&self) -> Option<Fence> {
        self.fence.clone()
    }

    /// The same connection, for kube's typed `Api`. Such requests have no deadline of their own,
    /// and take a proxy's status codes for the server's.
    pub fn kube(&self) -> kube::Client {
        let connection = self.connections.for_requests();
        self.prefixed(&connection, ()).unwrap_or(connection)
    }

    /// Like [`Self::kube`], on a connection of its own. A stream that is left unread there holds up
    /// no other, as it would on a shared connection once that has buffered all that it may.
    pub fn kube_apart(&self) -> kube::Client {
        let connection = self.connections.access.transport().connect();
        self.prefixed(&connection, ()).unwrap_or(connection)
    }

    /// Like [`Self::kube`], for one stream that may last: such a connection has room for it.
    pub(crate) fn kube_for_a_stream(&self) -> Arc<kube::Client> {
        let connection = self.connections.for_a_watch();
        self.prefixed(&connection, connection.clone()).map_or(connection, Arc::new)
    }

    /// `held` lives as long as the result does.
    fn prefixed(
        &self,
        connection: &kube::Client,
        held: impl Send + 'static,
    ) -> Option<kube::Client> {
        let (prefix, connection) = (self.prefix.clone()?, connection.clone());
        let send = move |mut request: Request<Body>| {
            let _counted_as_in_use = &held;
            let (uri, connection) =
                (format!("{prefix}{}", request.uri()).parse(), connection.clone());
            async move {
                *request.uri_mut() = uri?;
                Ok::<_, tower::BoxError>(connection.send(request).await?)
            }
        };
        Some(kube::Client::new(tower::service_fn(send), self.config().default_namespace.clone()))
    }

    /// Sends someone else's request with our credentials, so it must say whom it impersonates. It has no
    /// deadline, and any answer is a success.
    pub async fn forward(
        &self,
        request: relay::Request,
    ) -> Result<http::Response<Incoming>, Error> {
        let sending = self.connections.access.transport().relay.clone().oneshot(request);
        sending.await.map_err(|error| Error::Unreachable {
            server: self.server(),
            cause: error::root_cause(&*error),
        })
    }

    /// A GET in a form of the caller's choice, such as a table. It fails once the server has been silent
    /// for `silence`.
    pub async fn get_as<T: DeserializeOwned>(
        &self,
        path: &str,
        media: &str,
        silence: Duration,
    ) -> Result<T, Error> {
        let request = Request::get(path).header(header::ACCEPT, media).body(Body::empty());
        let patience = Patience { silence, ..Patience::USUAL };
        Ok(serde_json::from_slice(
            &self.exchange(None, request.map_err(Error::setup)?, patience).await?.body,
        )?)
    }

    /// A POST whose answer is not a stored object, such as a token.
    pub async fn post<T: DeserializeOwned>(
        &self,
        path: &str,
        body: &serde_json::Value,
    ) -> Result<T, Error> {
        let body = Some(("application/json", serde_json::to_vec(body)?));
        Ok(serde_json::from_slice(&self.send(Method::POST, path, body).await?)?)
    }

    /// A token of a service account, and how long it lasts: the server may give less than `lifetime`.
    pub async fn request_token(
        &self,
        account: &ObjectKey,
        lifetime: Duration,
    ) -> Result<(String, Duration), Error> {
        let path = Remote::namespaced::<ServiceAccount>(self).object_path(account)? + "/token";
        let spec = serde_json::json!({"spec": {"expirationSeconds": lifetime.as_secs()}});
        let TokenRequest { spec, status, .. } = self.post(&path, &spec).await?;
        let granted =
            spec.expiration_seconds.map_or(lifetime, |it| Duration::from_secs(it.unsigned_abs()));
        Ok((status.ok_or_else(|| self.intercepted(StatusCode::CREATED))?.token, granted))
    }

    /// What it was made from, before any renewal.
    pub fn config(&self) -> &kube::Config {
        &self.connections.access.config
    }

    pub async fn get_bytes(&self, path: &str) -> Result<Bytes, Error> {
        Ok(self.get(path, Patience::USUAL).await?.body)
    }

    pub async fn get_json<T: DeserializeOwned>(&self, path: &str) -> Result<T, Error> {
        Ok(serde_json::from_slice(&self.send(Method::GET, path, None).await?)?)
    }

    /// Which status of success a health endpoint answers with, if it does so within `timeout`.
    pub async fn probe(&self, path: &str, timeout: Duration) -> Result<StatusCode, Error> {
        // A plain "ok" could come from a load balancer. With `verbose`, an API server gives an
        // answer that can be recognised.
        let reply = self.get(&format!("{path}?verbose"), Patience::of(timeout)).await?;
        if reply.status == StatusCode::OK && !reply.body.trim_ascii().ends_with(b"check passed") {
            // Something in front of the server has answered, which may or may not reach it.
            self.greet(timeout).await?;
        }
        Ok(reply.status)
    }

    pub(crate) async fn get(&self, path: &str, patience: Patience) -> Result<Reply, Error> {
        let request = Request::get(path).body(Body::empty()).map_err(Error::setup)?;
        self.exchange(None, request, patience).await
    }

    /// A request whose answer is a JSON object.
    pub(crate) async fn send(
        &self,
        method: Method,
        path: &str,
        body: Option<(&str, Vec<u8>)>,
    ) -> Result<Bytes, Error> {
        let request = Request::builder().method(method).uri(path);
        let request = match body {
            Some((media, bytes)) => request.header(header::CONTENT_TYPE, media).body(bytes.into()),
            None => request.body(Body::empty()),
        };
        let reply = self.exchange(None, request.map_err(Error::setup)?, Patience::USUAL).await?;
        if reply.is_object() { Ok(reply.body) } else { Err(self.intercepted(reply.status)) }
    }

    /// Over `connection`, or else over the one for requests. Only a success is returned.
    pub(crate) async fn exchange(
        &self,
        connection: Option<&kube::Client>,
        request: Request<Body>,
        patience: Patience,
    ) -> Result<Reply, Error> {
        let (method, uri) = (request.method().clone(), request.uri().clone());
        let mut turn =
            if method.is_safe() { None } else { Some(self.connections.writes.turn().await) };
        let fence = self.fence.as_ref().filter(|_| turn.is_some());
        let _in_flight = fence.map(Fence::pass).transpose()?;
        let connection = connection.cloned().unwrap_or_else(|| self.kube());
        // A write that is still on its way must not land under the next leader.
        let lapse = OptionFuture::from(fence.map(Fence::lapsed));
        // Every future that wraps this one would hold it again, which overflows a debug build's stack.
        let answer = Box::pin(Reply::to(request, &connection, patience));
        let answer = async {
            match &mut turn {
                Some(turn) => turn.hold(answer).await,
                None => answer.await,
            }
        };
        let reply = tokio::select! {
            biased;
            Some(()) = lapse => Err("no answer while this replica held the lease".into()),
            reply = answer => reply,
        };
        if let Some(turn) = turn {
            turn.end(
                throttle::collection_of(uri.path()),
                reply.as_ref().ok().and_then(|reply| reply.retry_after),
            );
        }
        let status = reply.as_ref().ok().map(|reply| reply.status);
        self.connections.access.requests.count(&method, status);
        let reply = reply.map_err(|cause| Error::Unreachable { server: self.server(), cause })?;
        self.connections.access.note_answer(reply.status);
        if reply.status.is_success() {
            Ok(reply)
        } else {
            Err(reply.refusal(uri.path()).unwrap_or_else(|| self.intercepted(reply.status)))
        }
    }

    pub(crate) fn intercepted(&self, status: StatusCode) -> Error {
        Error::Intercepted { server: self.server(), status }
    }

    fn server(&self) -> String {
        let prefix = self.prefix.as_deref().unwrap_or_default();
        format!("{}{prefix}", self.config().cluster_url.to_string().trim_end_matches('/'))
    }
}
