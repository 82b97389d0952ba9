//! Carrying a caller's request to one member: straight there, or through its agent.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use axum::body::{Body, to_bytes};
use evenkeel_api::{Cluster, Kind, ObjectKey};
use evenkeel_core::cluster::{AUTHENTICATED, Groups, Link};
use evenkeel_core::object::meta;
use evenkeel_member::probe::{Access, AccessError, MemberCredentials};
use evenkeel_runtime::relay::{
    self, IMPERSONATE_GROUP, IMPERSONATE_USER, Refusal, Request, Response,
};
use evenkeel_runtime::{Cached, Client, Remote, describe};
use http::{StatusCode, header};
use hyper::body::Incoming;
use k8s_openapi::api::core::v1::Secret;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{OnceCell, Semaphore};
use tokio::time::timeout;

use super::caller::{Caller, LISTED_WITHIN};
use super::clusters::redirected;
use super::grants::Grants;
use super::tunnel::{Calls, Tunnel};

/// Requests and streams that one replica has open to one member.
const MOST_OPEN: usize = 1000;
const MOST_STATUS_BYTES: usize = 1 << 20;
/// Nobody has this name, or any right.
const NOBODY: &str = "system:evenkeel:nobody";

pub(super) struct Members {
    pub(super) hub: Client,
    pub(super) calls: Calls,
    grants: OnceLock<Grants>,
    ways: Mutex<HashMap<String, Arc<Way>>>,
}

/// How one member is reached.
struct Way {
    /// All that it was made from. Only a Push member has an [`Access`].
    source: (Option<String>, Option<Access>),
    carrier: Carrier,
    open: Arc<Semaphore>,
    impersonates: OnceCell<()>,
}

enum Carrier {
    Direct(Client),
    Agent(Tunnel),
}

impl Members {
    pub(super) fn new(hub: &Client) -> Self {
        Self {
            hub: hub.clone(),
            calls: Calls::new(hub),
            grants: OnceLock::new(),
            ways: Mutex::default(),
        }
    }

    pub(super) async fn relay(
        &self,
        caller: &Caller,
        name: &str,
        path: &str,
        mut request: Request,
    ) -> Result<Response, Refusal> {
        if !caller.groups.iter().any(|group| group == AUTHENTICATED) {
            return Err(Refusal::new(
                StatusCode::FORBIDDEN,
                "a member is reached only with a login",
            ));
        }
        let grants = self.grants.get_or_init(|| Grants::watch(&self.hub));
        let groups = timeout(LISTED_WITHIN, grants.groups(&caller.groups, name)).await;
        let groups = groups.map_err(|_| Refusal::unavailable("the hub's roles cannot be read"))?;
        caller.sign(&groups.told, request.headers_mut())?;
        *request.uri_mut() = redirected(request.uri(), &format!("/{path}"))?;

        let way = self.way_to(name).await?;
        let crowded = |_| {
            Refusal::new(
                StatusCode::TOO_MANY_REQUESTS,
                format!("{MOST_OPEN} requests to {name} are open already"),
            )
        };
        let turn = way.open.clone().try_acquire_owned().map_err(crowded)?;
        let sending = async {
            way.impersonates.get_or_try_init(|| way.try_impersonation(&self.calls)).await?;
            relay::pass_on(request, turn, async |it| way.send(&self.calls, it).await).await
        };
        let response = sending
            .await
            .map_err(|why| Refusal::unavailable(format!("cannot reach {name}: {why}")))?;
        match response.status() {
            // The caller would take this to be about their own login.
            StatusCode::UNAUTHORIZED => {
                Err(Refusal::unavailable(format!("{name} refuses the hub's credentials")))
            }
            StatusCode::FORBIDDEN => Ok(with_advice(response, &groups, name).await),
            _ => Ok(response),
        }
    }

    /// The Cluster and its Secret are read each time, so a member that has left is out of reach at once.
    async fn way_to(&self, name: &str) -> Result<Arc<Way>, Refusal> {
        let read = Remote::ours(&self.hub, Kind::Cluster)
            .read::<Cluster>(&ObjectKey::cluster_scoped(name))
            .await;
        let Some(cluster) = read.map_err(|error| Refusal::unavailable(describe(&error)))? else {
            self.ways.lock().remove(name);
            // Not 404, which kubectl would report as the absence of what it asked the member for.
            return Err(Refusal::new(
                StatusCode::BAD_REQUEST,
                format!("the hub has no cluster {name:?}"),
            ));
        };
        let unusable = |why: String| Refusal::unavailable(format!("cannot reach {name}: {why}"));
        let source = (cluster.metadata.uid.clone(), self.access(&cluster).await.map_err(unusable)?);
        let mut ways = self.ways.lock();
        if let Some(way) = ways.get(name).filter(|way| way.source == source) {
            return Ok(way.clone());
        }
        let carrier = match &source.1 {
            Some(access) => {
                Carrier::Direct(access.connect().map_err(|error| unusable(error.to_string()))?)
            }
            None => Carrier::Agent(Tunnel::new(meta::name(&cluster.metadata))),
        };
        let way = Arc::new(Way {
            source,
            carrier,
            open: Semaphore::new(MOST_OPEN).into(),
            impersonates: OnceCell::new(),
        });
        ways.insert(name.into(), way.clone());
        Ok(way)
    }

    async fn access(&self, cluster: &Cluster) -> Result<Option<Access>, String> {
        let secret = match (Link::of(cluster), &cluster.spec.secret_ref) {
            (Link::Agent, _) => return Ok(None),
            // Karmada's agent may have given the hub an address and a token, as for a Push member.
            (_, Some(secret)) => ObjectKey::new(&secret.namespace, &secret.name),
            (Link::Push, None) => return Err(AccessError::NoSecretRef.to_string()),
            (Link::KarmadaAgent, None) => {
                return Err(
                    "Karmada's agent carries no requests; `evenkeel join --pull` replaces it"
                        .into(),
                );
            }
        };
        let stored = Remote::namespaced::<Secret>(&self.hub)
            .get(&secret)
            .await
            .map_err(|error| describe(&error))?;
        let credentials = stored.and_then(|it| MemberCredentials::reduce(&it).ok());
        let credentials = credentials.ok_or_else(|| AccessError::NoSecret(secret).to_string())?;
        Ok(Some(Access::new(&cluster.spec, credentials.into())))
    }
}

impl Way {
    async fn send(
        &self,
        calls: &Calls,
        request: Request,
    ) -> Result<http::Response<Incoming>, String> {
        match &self.carrier {
            Carrier::Direct(client) => client.forward(request).await.map_err(|error| match error {
                // The member's address is not every caller's business.
                evenkeel_runtime::Error::Unreachable { cause, .. } => cause,
                error => describe(&error),
            }),
            Carrier::Agent(tunnel) => tunnel.send(calls, request).await,
        }
    }

    /// Something before the member's API server may drop the headers that name the caller, and every
    /// caller would then have the hub's own rights.
    async fn try_impersonation(&self, calls: &Calls) -> Result<(), String> {
        let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"});
        let request = http::Request::post("/apis/authentication.k8s.io/v1/selfsubjectreviews")
            .header(IMPERSONATE_USER, NOBODY)
            .header(IMPERSONATE_GROUP, AUTHENTICATED)
            .header(header::CONTENT_TYPE, "application/json")
            .body(review.to_string().into());
        let (head, body) =
            self.send(calls, request.map_err(|error| error.to_string())?).await?.into_parts();
        let body = to_bytes(Body::new(body), MOST_STATUS_BYTES)
            .await
            .map_err(|error| error.to_string())?;
        let reply: Value = serde_json::from_slice(&body).unwrap_or_default();
        let text = |pointer| reply.pointer(pointer).and_then(Value::as_str);
        match text("/status/userInfo/username").or(text("/message")) {
            Some(NOBODY) => Ok(()),
            // A member that lets nobody ask who they are still names whom it refuses.
            Some(refusal) if refusal.contains(&format!("User \"{NOBODY}\" cannot")) => Ok(()),
            Some(message) if !head.status.is_success() => Err(message.into()),
            _ if head.status.is_success() => {
                Err("something before its API server drops impersonation".into())
            }
            _ => Err(format!("it answered {}", head.status)),
        }
    }
}

/// Adds to a refusal by the member's RBAC what the caller cannot see: who decided, and on what.
async fn with_advice(response: Response, groups: &Groups, cluster: &str) -> Response {
    let (mut head, body) = response.into_parts();
    let body = to_bytes(body, MOST_STATUS_BYTES).await.unwrap_or_default();
    head.headers.remove(header::CONTENT_LENGTH);
    let mut status: Value = serde_json::from_slice(&body).unwrap_or_default();
    match status.get_mut("message") {
        Some(Value::String(message)) if message.contains("User \"") => {
            message.push_str(&groups.advice(cluster));
            Response::from_parts(head, status.to_string().into())
        }
        _ => Response::from_parts(head, body.into()),
    }
}
