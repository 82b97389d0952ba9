//! Carrying a caller's request to one member: straight there, or through its agent.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock, Weak};

use axum::body::{Body, to_bytes};
use evenkeel_api::{Cluster, Kind, MetadataOnly, ObjectKey, names};
use evenkeel_core::cluster::{AUTHENTICATED, Groups, Link};
use evenkeel_core::object::meta;
use evenkeel_member::probe::{Access, AccessError, MemberCredentials};
use evenkeel_runtime::relay::{
    self, IMPERSONATE_GROUP, IMPERSONATE_USER, Refusal, Request, Response,
};
use evenkeel_runtime::{Cached, Client, Remote, describe};
use http::{StatusCode, header};
use hyper::body::Incoming;
use k8s_openapi::api::core::v1::{Secret, ServiceAccount};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use tokio::time::timeout;

use super::caller::{Caller, LISTED_WITHIN};
use super::clusters::redirected;
use super::grants::Grants;
use super::tunnel::{Calls, Tunnel};
use super::turns::Turns;

/// Requests and streams that one replica has open to one member, and those of one user.
const MOST_OPEN: usize = 1000;
const MOST_OPEN_BY_ONE: usize = 250;

const MOST_STATUS_BYTES: usize = 1 << 20;
/// Nobody has this name, or any right.
const NOBODY: &str = "system:evenkeel:nobody";

pub(super) struct Members {
    pub(super) hub: Client,
    pub(super) calls: Calls,
    pub(super) gathering: Turns,
    grants: OnceLock<Grants>,
    ways: Mutex<HashMap<String, Arc<Way>>>,
}

/// How one member is reached.
struct Way {
    /// All that it was made from.
    source: Source,
    carrier: Carrier,
    /// The user of each request that is open.
    open: Mutex<Vec<Weak<str>>>,
    impersonates: OnceCell<()>,
}

#[derive(PartialEq)]
enum Source {
    Access(Box<Access>),
    /// With its account's UID, so that deleting the account revokes the tunnel too.
    Agent(Option<String>),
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
            gathering: Turns::new(),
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
        let turn = way.take_turn(&caller.user).ok_or_else(|| {
            Refusal::new(
                StatusCode::TOO_MANY_REQUESTS,
                format!("too many requests to {name} are open"),
            )
        })?;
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
        let source = self.source(&cluster).await.map_err(unusable)?;
        let mut ways = self.ways.lock();
        if let Some(way) = ways.get(name).filter(|way| way.source == source) {
            return Ok(way.clone());
        }
        let carrier = match &source {
            Source::Access(access) => {
                Carrier::Direct(access.connect().map_err(|error| unusable(error.to_string()))?)
            }
            Source::Agent(_) => Carrier::Agent(Tunnel::new(name)),
        };
        let way = Arc::new(Way {
            source,
            carrier,
            open: Mutex::default(),
            impersonates: OnceCell::new(),
        });
        ways.insert(name.into(), way.clone());
        Ok(way)
    }

    async fn source(&self, cluster: &Cluster) -> Result<Source, String> {
        let secret = match (Link::of(cluster), &cluster.spec.secret_ref) {
            (Link::Agent, _) => {
                let key = ObjectKey::new(
                    names::CLUSTER_NAMESPACE,
                    &names::agent(meta::name(&cluster.metadata)),
                );
                let account = Remote::namespaced::<ServiceAccount>(&self.hub)
                    .read::<MetadataOnly>(&key)
                    .await;
                return Ok(Source::Agent(
                    account.map_err(|error| describe(&error))?.and_then(|it| it.metadata.uid),
                ));
            }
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
        Ok(Source::Access(Access::new(&cluster.spec, credentials.into()).into()))
    }
}

impl Way {
    /// The request counts as open until this is dropped.
    fn take_turn(&self, user: &str) -> Option<Arc<str>> {
        let mut open = self.open.lock();
        open.retain(|it| it.strong_count() > 0);
        let own = open.iter().filter_map(Weak::upgrade).filter(|it| **it == *user).count();
        let turn = (open.len() < MOST_OPEN && own < MOST_OPEN_BY_ONE).then(|| Arc::from(user))?;
        open.push(Arc::downgrade(&turn));
        Some(turn)
    }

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_user_takes_all_of_a_members_turns() {
        let way = Way {
            source: Source::Agent(None),
            carrier: Carrier::Agent(Tunnel::new("east")),
            open: Mutex::default(),
            impersonates: OnceCell::new(),
        };
        let take_all = |user| Vec::from_iter(std::iter::from_fn(|| way.take_turn(user)));
        let mut held = ["a", "b", "c", "d", "e"].map(take_all);
        assert_eq!(held.each_ref().map(Vec::len), [250, 250, 250, 250, 0]);
        held[0].pop();
        assert_eq!(take_all("e").len(), 1);
    }
}
