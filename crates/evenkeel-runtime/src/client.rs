//! Requests to one API server, each with a deadline.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::OptionFuture;
use http::response::Parts;
use http::{Method, StatusCode, header};
use http_body_util::BodyExt;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIResource, APIResourceList, Status};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use crate::error::root_cause;
use crate::remote::version_path;
use crate::throttle::Throttle;
use crate::{Error, Fence, ServedKind, metrics, transport};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(32);
/// An API server allows 100 streams on a connection, and a watch never gives its stream back.
const WATCHES_PER_CONNECTION: usize = 64;
const USER_AGENT: &str = concat!("evenkeel/", env!("CARGO_PKG_VERSION"));

/// A cheap handle to one API server.
#[derive(Clone)]
pub struct Client {
    connections: Arc<Connections>,
    fence: Option<Fence>,
}

struct Connections {
    config: kube::Config,
    requests: kube::Client,
    writes: Throttle,
    watches: Mutex<Vec<Arc<kube::Client>>>,
}

impl Client {
    /// The `fieldManager` of every write made through [`crate::Remote`].
    pub const FIELD_MANAGER: &str = "evenkeel";

    /// Prepares a client; nothing is sent until the first request. Needs a tokio runtime.
    pub fn new(mut config: kube::Config) -> Result<Self, Error> {
        config.headers.push((header::USER_AGENT, header::HeaderValue::from_static(USER_AGENT)));
        let requests = transport::connect(&config)?;
        let (writes, watches) = (Throttle::new(), Mutex::default());
        let connections = Arc::new(Connections { config, requests, writes, watches });
        Ok(Self { connections, fence: None })
    }

    /// The same client, whose writes fail while `fence` is closed.
    #[must_use]
    pub fn behind(self, fence: Option<Fence>) -> Self {
        Self { fence, ..self }
    }

    /// Whether both were made by the same call of [`Self::new`].
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.connections, &other.connections)
    }

    pub fn fence(&self) -> Option<Fence> {
        self.fence.clone()
    }

    /// The same connection, for kube's typed `Api`. Such requests have no deadline of their own.
    pub fn kube(&self) -> kube::Client {
        self.connections.requests.clone()
    }

    pub fn config(&self) -> &kube::Config {
        &self.connections.config
    }

    pub async fn get_bytes(&self, path: &str) -> Result<Bytes, Error> {
        self.send(Method::GET, path, None).await
    }

    pub async fn get_json<T: DeserializeOwned>(&self, path: &str) -> Result<T, Error> {
        Ok(serde_json::from_slice(&self.get_bytes(path).await?)?)
    }

    /// Which status of success the server answers `path` with, if it does so within `timeout`.
    pub async fn probe(&self, path: &str, timeout: Duration) -> Result<StatusCode, Error> {
        Ok(self.exchange(Method::GET, path, None, timeout).await?.0)
    }

    /// The resources of a group and version, without subresources. `None` if it is not served.
    pub async fn resources(&self, api_version: &str) -> Result<Option<Vec<APIResource>>, Error> {
        let mut served: APIResourceList = match self.get_json(&version_path(api_version)?).await {
            Err(error) if error.is_not_found() => return Ok(None),
            reply => reply?,
        };
        served.resources.retain(|resource| !resource.name.contains('/'));
        Ok(Some(served.resources))
    }

    /// Asks the server how it serves a kind. `None` means that it does not, or cannot watch it.
    pub async fn discover(
        &self,
        api_version: &str,
        kind: &str,
    ) -> Result<Option<ServedKind>, Error> {
        let found = self.resources(api_version).await?.into_iter().flatten().find(|resource| {
            resource.kind == kind && resource.verbs.iter().any(|verb| verb == "watch")
        });
        Ok(found.map(|found| ServedKind::new(api_version, kind, &found.name, found.namespaced)))
    }

    /// A connection with a stream to spare, counted as in use until the handle is dropped.
    pub(crate) fn watch_connection(&self) -> Result<Arc<kube::Client>, Error> {
        let mut watches = self.connections.watches.lock();
        if let Some(spare) = watches.iter().find(|c| Arc::strong_count(c) <= WATCHES_PER_CONNECTION)
        {
            return Ok(spare.clone());
        }
        let fresh = Arc::new(transport::connect(&self.connections.config)?);
        watches.push(fresh.clone());
        Ok(fresh)
    }

    pub(crate) async fn send(
        &self,
        method: Method,
        path: &str,
        body: Option<(&str, Vec<u8>)>,
    ) -> Result<Bytes, Error> {
        Ok(self.exchange(method, path, body, REQUEST_TIMEOUT).await?.1)
    }

    async fn exchange(
        &self,
        method: Method,
        path: &str,
        body: Option<(&str, Vec<u8>)>,
        timeout: Duration,
    ) -> Result<(StatusCode, Bytes), Error> {
        let turn = if method.is_safe() { None } else { Some(self.connections.writes.turn().await) };
        let fence = self.fence.as_ref().filter(|_| turn.is_some());
        let _in_flight = fence.map(Fence::pass).transpose()?;
        let request = http::Request::builder().method(&method).uri(path);
        let request = match body {
            Some((media, bytes)) => request.header(header::CONTENT_TYPE, media).body(bytes.into()),
            None => request.body(kube::client::Body::empty()),
        };
        let request = request.map_err(Error::setup)?;
        let exchange = async {
            let (head, body) = self.connections.requests.send(request).await?.into_parts();
            Ok::<_, kube::Error>((head, body.collect().await?.to_bytes()))
        };
        // A write that is still on its way must not land under the next leader.
        let lapse = OptionFuture::from(fence.map(Fence::lapsed));
        let answer = tokio::select! {
            biased;
            Some(()) = lapse => Err("no answer while this replica held the lease".into()),
            answer = exchange => answer.map_err(|error| root_cause(&error)),
            () = tokio::time::sleep(timeout) => Err(format!("no answer in {timeout:?}")),
        };
        let answer = answer.map_err(|cause| self.unreachable(cause));
        let head = answer.as_ref().ok().map(|(head, _)| head);
        if let Some(turn) = turn {
            turn.end(head.and_then(retry_after));
        }
        let host =
            self.connections.config.cluster_url.authority().map(http::uri::Authority::as_str);
        metrics::count_request(host.unwrap_or_default(), &method, head.map(|head| head.status));
        let (Parts { status, .. }, bytes) = answer?;
        if status.is_success() { Ok((status, bytes)) } else { Err(refusal(status, &bytes)) }
    }

    fn unreachable(&self, cause: String) -> Error {
        let server =
            self.connections.config.cluster_url.to_string().trim_end_matches('/').to_owned();
        Error::Unreachable { server, cause }
    }
}

/// How long a server that has too many requests wants to be left alone.
fn retry_after(answer: &Parts) -> Option<Duration> {
    let seconds = || answer.headers.get(header::RETRY_AFTER)?.to_str().ok()?.parse().ok();
    let is_overloaded = answer.status == StatusCode::TOO_MANY_REQUESTS;
    is_overloaded.then(|| Duration::from_secs(seconds().unwrap_or(1)))
}

fn refusal(code: StatusCode, body: &[u8]) -> Error {
    let status: Status = serde_json::from_slice(body).unwrap_or_default();
    Error::Refused {
        code: code.as_u16(),
        reason: status.reason.unwrap_or_default(),
        message: status.message.unwrap_or_else(|| format!("the server answered {code}")),
    }
}
