//! `clusters/NAME/proxy`: one login for every member.
//!
//! A CRD cannot have that path, so the hub routes all of `cluster.karmada.io/v1alpha1` here (`route`),
//! and requests for the Clusters themselves go back to the CRD's other version (`clusters`). The hub
//! has authenticated and authorized each caller by then. Every request goes on as that caller.

mod caller;
mod clusters;
mod fleet;
mod grants;
mod members;
pub mod route;
mod tunnel;
mod turns;

use std::sync::Arc;

use axum::extract::{ConnectInfo, State};
use axum::response::IntoResponse;
use axum::routing::{any, get};
use axum::{Json, Router};
use evenkeel_api::Kind;
use evenkeel_member::hub::errand::CALL_BACK_AT;
use evenkeel_runtime::Client;
use evenkeel_runtime::relay::{Refusal, Request, Response};
use http::StatusCode;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use self::caller::FrontProxy;
use self::members::Members;
use crate::listener::Peer;

struct Proxy {
    hub: Client,
    front: FrontProxy,
    members: Members,
}

/// What a path below the group's version asks for.
#[derive(Debug, PartialEq, Eq)]
enum Target<'a> {
    Discovery,
    /// With the path in the member.
    Member(&'a str, &'a str),
    EveryMember(&'a str),
    CallBack(&'a str),
    Clusters,
}

impl<'a> Target<'a> {
    fn of(path: &'a str) -> Result<Self, Refusal> {
        // A member's address may have a path of its own, which a request must not climb out of.
        let decoded = percent_decode_str(path).decode_utf8_lossy();
        if decoded.split(['/', '\\']).any(|segment| segment == "..") {
            return Err(Refusal::new(StatusCode::BAD_REQUEST, "the path must not have a .. in it"));
        }
        let mut segments = path.trim_start_matches('/').splitn(4, '/');
        let [resource, name, part, rest] = [(); 4].map(|()| segments.next().unwrap_or_default());
        Ok(match (resource, name, part) {
            ("", ..) => Self::Discovery,
            ("clusters", "*" | "%2A" | "%2a", "proxy") => Self::EveryMember(rest),
            ("clusters", _, "proxy") => Self::Member(name, rest),
            ("clusters", _, CALL_BACK_AT) => Self::CallBack(name),
            _ => Self::Clusters,
        })
    }
}

fn root() -> String {
    format!("/apis/{}", Kind::Cluster.api_version())
}

/// Nothing is watched until the first request.
pub(crate) fn routes(hub: Client) -> Router {
    let proxy = Proxy { front: FrontProxy::new(&hub), members: Members::new(&hub), hub };
    Router::new()
        // The hub goes on publishing the CRD's schema.
        .route("/openapi/v3", get(Json(json!({"paths": {}}))))
        .route(&root(), any(serve))
        .route(&format!("{}/", root()), any(serve))
        .route(&format!("{}/{{*rest}}", root()), any(serve))
        .with_state(Arc::new(proxy))
}

async fn serve(
    State(proxy): State<Arc<Proxy>>,
    ConnectInfo(peer): ConnectInfo<Peer>,
    mut request: Request,
) -> Result<Response, Refusal> {
    let caller = proxy.front.identify(&peer, request.headers_mut()).await?;
    let path = request.uri().path().strip_prefix(&root()).unwrap_or_default().to_owned();
    match Target::of(&path)? {
        Target::Discovery => Ok(Json(resources()).into_response()),
        Target::Member(name, path) => proxy.members.relay(&caller, name, path, request).await,
        Target::EveryMember(path) => fleet::gather(&proxy.members, &caller, path, request).await,
        Target::CallBack(name) => proxy.members.calls.take(&caller, name, request),
        Target::Clusters => clusters::relay(&proxy.hub, &caller, &path, request).await,
    }
}

fn resources() -> Value {
    let resource = |name: &str, kind: &str, verbs: &[&str]| {
        let singular = if name.contains('/') { "" } else { "cluster" };
        json!({"name": name, "singularName": singular, "namespaced": false, "kind": kind, "verbs": verbs})
    };
    let all = ["create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"];
    json!({
        "apiVersion": "v1",
        "kind": "APIResourceList",
        "groupVersion": Kind::Cluster.api_version(),
        "resources": [
            resource("clusters", "Cluster", &all),
            resource("clusters/proxy", "ClusterProxyOptions", &["create", "delete", "get", "patch", "update"]),
            resource("clusters/status", "Cluster", &["get", "patch", "update"]),
        ],
    })
}

#[cfg(test)]
mod tests {
    use super::Target::*;
    use super::*;

    #[test]
    fn a_path_names_its_member_as_the_hub_read_it_and_cannot_climb() {
        for (path, target) in [
            ("", Some(Discovery)),
            ("/clusters", Some(Clusters)),
            ("/clusters/east/status", Some(Clusters)),
            ("/watch/clusters/east/proxy", Some(Clusters)),
            ("/clusters/east/proxy", Some(Member("east", ""))),
            ("/clusters/east/proxy/api/v1/pods/a..b/", Some(Member("east", "api/v1/pods/a..b/"))),
            ("/clusters/%2A/proxy/api", Some(EveryMember("api"))),
            ("/clusters/east/attach", Some(CallBack("east"))),
            ("/clusters/east/proxy/../../west/proxy", None),
            ("/clusters/east/proxy/%2e%2E%2fv3", None),
        ] {
            assert_eq!(Target::of(path).ok(), target, "{path}");
        }
    }
}
