//! Light members: stand-ins for API servers, a thousand of which fit in the benchmark's process.
//!
//! Each has its own port, with TLS and HTTP/2. It has the discovery and the nodes of a real member,
//! stores what it is sent, and gives a Deployment a status after a delay. It validates nothing.

mod api;
mod objects;
mod workloads;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use axum::Router;
use axum::body::Bytes;
use base64::prelude::{BASE64_STANDARD, Engine};
use evenkeel_api::names::SYSTEM_NAMESPACE;
use evenkeel_lab::{HUB, Lab};
use evenkeel_runtime::{Client, Task};
use serde_json::{Value, json};

use self::api::Server;
pub(crate) use self::objects::CopyState;
use crate::shared::tls;

/// What a real member has answered to requests that never change, by path.
pub(crate) struct Likeness(Arc<HashMap<String, Bytes>>);

pub(crate) struct LightMember {
    name: String,
    endpoint: String,
    authority: String,
    server: Arc<Server>,
    _serving: Task,
}

impl Likeness {
    pub(crate) async fn of(member: &Client) -> anyhow::Result<Self> {
        let groups = member.api_versions().await?.into_iter().map(|version| {
            format!("/{}/{version}", if version.contains('/') { "apis" } else { "api" })
        });
        let mut pages = HashMap::new();
        for path in groups.chain(["/api", "/apis", "/version", "/api/v1/nodes"].map(String::from)) {
            pages.insert(path.clone(), member.get_bytes(&path).await?);
        }
        Ok(Self(pages.into()))
    }
}

impl LightMember {
    pub(crate) async fn start(lab: &Lab, name: String, like: &Likeness) -> anyhow::Result<Self> {
        let (server, keys) = (Arc::new(Server::new(like.0.clone())), lab.pki(HUB));
        let routes = Router::new().fallback(api::answer).with_state(server.clone());
        let (address, serving) = tls::serve(tls::PROTOCOLS, &keys, routes).await?;
        let authority = BASE64_STANDARD.encode(std::fs::read(keys.join("ca.crt"))?);
        Ok(Self {
            name,
            endpoint: format!("https://{address}"),
            authority,
            server,
            _serving: serving,
        })
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn secret(&self) -> Value {
        json!({
            "apiVersion": "v1", "kind": "Secret",
            "metadata": {"name": self.name, "namespace": SYSTEM_NAMESPACE},
            "data": {"token": BASE64_STANDARD.encode(&self.name), "caBundle": self.authority},
        })
    }

    pub(crate) fn cluster(&self, labels: Value) -> Value {
        let secret = json!({"name": self.name, "namespace": SYSTEM_NAMESPACE});
        let mut cluster = crate::manifests::cluster(json!({"name": self.name, "labels": labels}));
        let spec = json!({"syncMode": "Push", "apiEndpoint": self.endpoint, "secretRef": secret});
        json_patch::merge(&mut cluster, &json!({"spec": spec}));
        cluster
    }

    /// From now on it takes connections and never answers, which is worse than being dead.
    pub(crate) fn hang(&self) {
        self.server.hangs.store(true, Ordering::Relaxed);
    }

    /// The sum of what `count` makes of each Deployment, given its name.
    pub(crate) fn sum(&self, count: impl Fn(&str, CopyState) -> i64) -> i64 {
        self.server.objects.lock().copies().map(|(name, copy)| count(name, copy)).sum()
    }

    pub(crate) fn writes(&self) -> u64 {
        self.server.writes.load(Ordering::Relaxed)
    }
}
