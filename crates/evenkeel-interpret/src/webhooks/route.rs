//! The way to one webhook's server.

use std::time::Duration;

use evenkeel_api::ObjectKey;
use evenkeel_core::interpret::rules::{Address, Call, Fault, Hook};
use evenkeel_runtime::{Client, Endpoint, Remote, describe};
use futures::future::BoxFuture;
use k8s_openapi::api::core::v1::Service;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::answers::Outcome;

/// A patch that replaces the largest object that a hub stores, in base64.
const MOST_RESPONSE_BYTES: usize = 2 << 20;
const RESOLVE_AGAIN_AFTER: Duration = Duration::from_secs(10);

/// What makes one call. The caller gives it a deadline.
pub(super) trait Server: Send + Sync {
    fn call<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Outcome>;
}

pub(super) struct Route {
    hook: Hook,
    /// Without one, a Service is called by its DNS name.
    hub: Option<Client>,
    resolved: Mutex<Option<Resolved>>,
}

struct Resolved {
    address: Address,
    endpoint: Endpoint,
    at: Instant,
}

impl Route {
    pub(super) fn new(hook: Hook, hub: Option<Client>) -> Self {
        Self { hook, hub, resolved: Mutex::default() }
    }

    async fn endpoint(&self) -> Result<Endpoint, String> {
        let mut resolved = self.resolved.lock().await;
        if let Some(recent) = resolved.as_ref().filter(|it| it.at.elapsed() < RESOLVE_AGAIN_AFTER) {
            return Ok(recent.endpoint.clone());
        }
        let address = self.hook.address(self.service().await?.as_ref())?;
        let endpoint = match resolved.take().filter(|it| it.address == address) {
            Some(unchanged) => unchanged.endpoint,
            None => {
                let authorities = self.hook.spec.client_config.ca_bundle.as_ref();
                let authorities = authorities.map_or(&[][..], |it| &it.0);
                Endpoint::new(&address.url, address.server_name.clone(), authorities)?
            }
        };
        *resolved = Some(Resolved { address, endpoint: endpoint.clone(), at: Instant::now() });
        Ok(endpoint)
    }

    async fn service(&self) -> Result<Option<Value>, String> {
        let named = self.hook.spec.client_config.service.as_ref();
        let Some((hub, named)) = self.hub.as_ref().zip(named) else { return Ok(None) };
        let key = ObjectKey::new(&named.namespace, &named.name);
        let found = Remote::namespaced::<Service>(hub).read(&key).await;
        found.map_err(|error| format!("cannot read the Service {key}: {}", describe(&error)))
    }
}

impl Server for Route {
    fn call<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Outcome> {
        Box::pin(async move {
            let endpoint = self.endpoint().await.map_err(Fault::Unanswered)?;
            let uid = uuid::Uuid::new_v4().to_string();
            let query = format!("timeout={}s", self.hook.timeout().as_secs());
            let response = endpoint.post(&query, call.body(&uid), MOST_RESPONSE_BYTES).await;
            call.receive(&uid, &response.map_err(Fault::Unanswered)?)
        })
    }
}
