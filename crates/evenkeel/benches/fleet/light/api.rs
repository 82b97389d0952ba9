//! The requests that a light member answers.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use http::{Method, StatusCode, Uri};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::objects::{Address, DEPLOYMENTS, Objects, number, part};
use super::workloads;

const STATUS_AFTER: Duration = Duration::from_secs(1);

pub(super) struct Server {
    fixed_pages: Arc<HashMap<String, Bytes>>,
    pub(super) objects: Mutex<Objects>,
    pub(super) hangs: AtomicBool,
    pub(super) writes: AtomicU64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Query {
    watch: bool,
    resource_version: u64,
    timeout_seconds: u64,
    label_selector: String,
    dry_run: Option<String>,
}

type Answer = Result<Bytes, StatusCode>;

pub(super) async fn answer(
    State(server): State<Arc<Server>>,
    method: Method,
    uri: Uri,
    body: Bytes,
) -> Response {
    if server.hangs.load(Ordering::Relaxed) {
        return std::future::pending().await;
    }
    let query: Query =
        serde_urlencoded::from_str(uri.query().unwrap_or_default()).unwrap_or_default();
    let address = address(uri.path());
    let sent = || serde_json::from_slice(&body).map_err(|_| StatusCode::BAD_REQUEST);
    server.writes.fetch_add((method != Method::GET).into(), Ordering::Relaxed);
    let answer = match method {
        _ if query.watch => return server.watch(&address, &query),
        _ if uri.path() == "/readyz" => Ok("readyz check passed".into()),
        Method::GET => server.read(uri.path(), &address, &query),
        Method::POST if query.dry_run.is_some() => Ok(body.clone()),
        Method::POST => sent().and_then(|object| server.create(address, object)),
        Method::PUT => sent().and_then(|object| server.replace(address, object)),
        Method::PATCH if uri.path().ends_with("/scale") => {
            sent().and_then(|scale| server.scale(address, &scale))
        }
        Method::DELETE => server.delete(&address),
        _ => Err(StatusCode::METHOD_NOT_ALLOWED),
    };
    answer.map_err(|code| (code, failure(code))).into_response()
}

impl Server {
    pub(super) fn new(fixed_pages: Arc<HashMap<String, Bytes>>) -> Self {
        Self { fixed_pages, objects: Mutex::default(), hangs: false.into(), writes: 0.into() }
    }

    fn watch(&self, address: &Address, query: &Query) -> Response {
        let lines = self.objects.lock().watch(&address.plural, query.resource_version);
        let lines = lines.take_until(sleep(Duration::from_secs(query.timeout_seconds)));
        Body::from_stream(lines.map(Ok::<_, Infallible>)).into_response()
    }

    fn read(&self, path: &str, address: &Address, query: &Query) -> Answer {
        if let Some(page) = self.fixed_pages.get(path) {
            return Ok(page.clone());
        }
        let objects = self.objects.lock();
        if !address.name.is_empty() || address.plural.is_empty() {
            return objects.get(address).ok_or(StatusCode::NOT_FOUND);
        }
        let owner = || {
            let name = query.label_selector.strip_prefix("app=")?.into();
            objects.decoded(&Address { plural: DEPLOYMENTS.into(), name, ..address.clone() })
        };
        let spelled = |all: Vec<Value>| all.iter().map(|it| it.to_string().into()).collect();
        let items: Vec<Bytes> = match address.plural.as_str() {
            "replicasets" => spelled(owner().iter().map(workloads::replica_set).collect()),
            "pods" => spelled(owner().iter().flat_map(workloads::pods).collect()),
            _ => objects.list(address),
        };
        let version = objects.version();
        let head =
            format!(r#"{{"kind":"List","metadata":{{"resourceVersion":"{version}"}},"items":["#);
        Ok([head.as_bytes(), &items.join(&b','), b"]}"].concat().into())
    }

    fn create(self: &Arc<Self>, collection: Address, mut object: Value) -> Answer {
        let name = part(&object, "/metadata/name").as_str().unwrap_or_default().into();
        let (address, mut objects) = (Address { name, ..collection }, self.objects.lock());
        let namespace = Address {
            plural: "namespaces".into(),
            name: address.namespace.clone(),
            ..Address::default()
        };
        if !matches!(namespace.name.as_str(), "" | "default") && objects.get(&namespace).is_none() {
            return Err(StatusCode::NOT_FOUND);
        }
        if objects.get(&address).is_some() {
            return Err(StatusCode::CONFLICT);
        }
        let metadata = json!({"uid": uuid::Uuid::new_v4().to_string(), "generation": 1});
        json_patch::merge(&mut object, &json!({"metadata": metadata, "status": {}}));
        self.report_later(address.clone());
        Ok(objects.put(&address, object))
    }

    fn replace(self: &Arc<Self>, address: Address, mut object: Value) -> Answer {
        let mut objects = self.objects.lock();
        let old = objects.decoded(&address).ok_or(StatusCode::NOT_FOUND)?;
        if part(&old, "/metadata/resourceVersion") != part(&object, "/metadata/resourceVersion") {
            return Err(StatusCode::CONFLICT);
        }
        let generation = number(&old, "/metadata/generation") + 1;
        let metadata = json!({"uid": part(&old, "/metadata/uid"), "generation": generation});
        json_patch::merge(
            &mut object,
            &json!({"metadata": metadata, "status": part(&old, "/status")}),
        );
        self.report_later(address.clone());
        Ok(objects.put(&address, object))
    }

    fn scale(self: &Arc<Self>, address: Address, scale: &Value) -> Answer {
        let mut object = self.objects.lock().decoded(&address).ok_or(StatusCode::NOT_FOUND)?;
        json_patch::merge(&mut object, scale);
        self.replace(address, object)
    }

    fn delete(&self, address: &Address) -> Answer {
        let mut objects = self.objects.lock();
        let object = objects.decoded(address).ok_or(StatusCode::NOT_FOUND)?;
        Ok(objects.delete(address, object))
    }

    fn report_later(self: &Arc<Self>, address: Address) {
        if address.plural != DEPLOYMENTS {
            return;
        }
        let server = self.clone();
        tokio::spawn(async move {
            sleep(STATUS_AFTER).await;
            let mut objects = server.objects.lock();
            let Some(mut deployment) = objects.decoded(&address) else { return };
            let status = workloads::status(&deployment);
            json_patch::merge(&mut deployment, &json!({"status": status}));
            objects.put(&address, deployment);
        });
    }
}

fn address(path: &str) -> Address {
    let segments = path.split('/').skip(if path.starts_with("/apis/") { 4 } else { 3 });
    let (namespace, plural, name) = match segments.collect::<Vec<_>>()[..] {
        ["namespaces", namespace, plural] => (namespace, plural, ""),
        ["namespaces", namespace, plural, name, ..] => (namespace, plural, name),
        [plural, name] => ("", plural, name),
        [plural] => ("", plural, ""),
        _ => ("", "", ""),
    };
    Address { plural: plural.into(), namespace: namespace.into(), name: name.into() }
}

fn failure(code: StatusCode) -> String {
    let reason = code.canonical_reason().unwrap_or_default();
    json!({"kind": "Status", "code": code.as_u16(), "reason": reason.replace(' ', ""), "message": reason})
        .to_string()
}
