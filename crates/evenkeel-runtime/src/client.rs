//! Requests to one API server, each with a deadline.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Method, StatusCode, header};
use http_body_util::BodyExt;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIResource, APIResourceList, Status};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use crate::error::root_cause;
use crate::remote::version_path;
use crate::{Error, ServedKind, transport};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(32);
/// An API server allows 100 streams on a connection, and a watch never gives its stream back.
const WATCHES_PER_CONNECTION: usize = 64;
const USER_AGENT: &str = concat!("evenkeel/", env!("CARGO_PKG_VERSION"));

/// A cheap handle to one API server.
#[derive(Clone)]
pub struct Client(Arc<Connections>);

struct Connections {
    config: kube::Config,
    requests: kube::Client,
    watches: Mutex<Vec<Arc<kube::Client>>>,
}

impl Client {
    /// The `fieldManager` of every write made through [`crate::Remote`].
    pub const FIELD_MANAGER: &str = "evenkeel";

    /// Prepares a client; nothing is sent until the first request. Needs a tokio runtime.
    pub fn new(mut config: kube::Config) -> Result<Self, Error> {
        config.headers.push((header::USER_AGENT, header::HeaderValue::from_static(USER_AGENT)));
        let requests = transport::connect(&config)?;
        Ok(Self(Arc::new(Connections { config, requests, watches: Mutex::default() })))
    }

    /// The same connection, for kube's typed `Api`. Such requests have no deadline of their own.
    pub fn kube(&self) -> kube::Client {
        self.0.requests.clone()
    }

    pub fn config(&self) -> &kube::Config {
        &self.0.config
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
        let mut watches = self.0.watches.lock();
        if let Some(spare) = watches.iter().find(|c| Arc::strong_count(c) <= WATCHES_PER_CONNECTION)
        {
            return Ok(spare.clone());
        }
        let fresh = Arc::new(transport::connect(&self.0.config)?);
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
        let request = http::Request::builder().method(method).uri(path);
        let request = match body {
            Some((media, bytes)) => request.header(header::CONTENT_TYPE, media).body(bytes.into()),
            None => request.body(kube::client::Body::empty()),
        };
        let request = request.map_err(Error::setup)?;
        let exchange = async {
            let (head, body) = self.0.requests.send(request).await?.into_parts();
            Ok::<_, kube::Error>((head.status, body.collect().await?.to_bytes()))
        };
        match tokio::time::timeout(timeout, exchange).await {
            Ok(Ok((status, bytes))) if status.is_success() => Ok((status, bytes)),
            Ok(Ok((status, bytes))) => Err(refusal(status, &bytes)),
            Ok(Err(error)) => Err(self.unreachable(root_cause(&error))),
            Err(_) => Err(self.unreachable(format!("no answer in {timeout:?}"))),
        }
    }

    fn unreachable(&self, cause: String) -> Error {
        let server = self.0.config.cluster_url.to_string().trim_end_matches('/').to_owned();
        Error::Unreachable { server, cause }
    }
}

fn refusal(code: StatusCode, body: &[u8]) -> Error {
    let status: Status = serde_json::from_slice(body).unwrap_or_default();
    Error::Refused {
        code: code.as_u16(),
        reason: status.reason.unwrap_or_default(),
        message: status.message.unwrap_or_else(|| format!("the server answered {code}")),
    }
}
