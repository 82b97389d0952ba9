//! The cluster name `*`: one read, put to every member.

use std::time::Duration;

use axum::Json;
use axum::body::{Body, to_bytes};
use axum::response::IntoResponse;
use evenkeel_api::Kind;
use evenkeel_runtime::relay::{self, Refusal, Request, Response};
use evenkeel_runtime::{Remote, describe};
use futures::{StreamExt, stream};
use http::{HeaderValue, Method, StatusCode, Uri, header};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::caller::Caller;
use super::clusters::is_watch;
use super::members::Members;

const ANSWER_WITHIN: Duration = Duration::from_secs(10);
const MEMBERS_AT_ONCE: usize = 32;
/// Of all the answers together.
const MOST_BYTES: usize = 64 << 20;
/// Karmada's name for it.
const FROM: &str = "resource.karmada.io/cached-from-cluster";

/// A list is merged, and an object is that of the one member which has it. A member that gives no
/// answer is named in a warning.
pub(super) async fn gather(
    members: &Members,
    caller: &Caller,
    path: &str,
    request: Request,
) -> Result<Response, Refusal> {
    if request.method() != Method::GET
        || relay::is_upgrade(request.headers())
        || is_watch(path, request.uri())
    {
        let rule = "all members at once can only be read; to write or watch, name one";
        return Err(Refusal::new(StatusCode::METHOD_NOT_ALLOWED, rule));
    }
    let _turn = members.gathering.take(&caller.user).await.ok_or_else(|| {
        Refusal::new(StatusCode::TOO_MANY_REQUESTS, "too many reads of all members are under way")
    })?;
    let clusters = Remote::ours(&members.hub, Kind::Cluster).list("").await;
    let clusters = clusters.map_err(|error| Refusal::unavailable(describe(&error)))?;
    let (uri, most_bytes) =
        (&unpaged(request.uri()), MOST_BYTES / clusters.len().clamp(1, MEMBERS_AT_ONCE));
    let ask = |name: String| async move {
        let answer =
            timeout(ANSWER_WITHIN, read(members, caller, (&name, path), uri, most_bytes)).await;
        (answer.unwrap_or_else(|_| Err(format!("no answer in {ANSWER_WITHIN:?}"))), name)
    };
    let names = Vec::from_iter(clusters.iter().map(|it| it.key().name.to_string()));
    let mut answers = stream::iter(names).map(ask).buffered(MEMBERS_AT_ONCE);
    let (mut found, mut missing, mut bytes) = (Vec::new(), Vec::new(), 0);
    while let Some((answer, name)) = answers.next().await {
        match answer {
            Ok(Some((document, size))) if bytes + size <= MOST_BYTES => {
                bytes += size;
                found.push((name, document));
            }
            Ok(Some(_)) => missing.push(format!("{name} is left out: the answer is too large")),
            Ok(None) => {}
            Err(why) => missing.push(format!("{name} is left out: {why}")),
        }
    }
    let mut response = Json(merged(found, &missing)?).into_response();
    for warning in missing {
        let text: String =
            warning.chars().filter(|it| it.is_ascii() && !it.is_control()).take(500).collect();
        response.headers_mut().extend(
            HeaderValue::try_from(format!("299 - {text:?}")).map(|it| (header::WARNING, it)),
        );
    }
    Ok(response)
}

/// No member could go on from another's page.
fn unpaged(uri: &Uri) -> Uri {
    let is_paging = |pair: &&str| {
        ["limit=", "continue=", "resourceVersion"].iter().any(|it| pair.starts_with(it))
    };
    let query =
        Vec::from_iter(uri.query().unwrap_or_default().split('&').filter(|it| !is_paging(it)));
    format!("/?{}", query.join("&")).parse().unwrap_or_default()
}

/// A member's answer with its size, or `None` if it has no such thing.
async fn read(
    members: &Members,
    caller: &Caller,
    (name, path): (&str, &str),
    uri: &Uri,
    most_bytes: usize,
) -> Result<Option<(Value, usize)>, String> {
    let request =
        http::Request::get(uri).header(header::ACCEPT, "application/json").body(Body::empty());
    let response = members.relay(caller, name, path, request.map_err(|it| it.to_string())?).await;
    let (head, body) = response.map_err(|refusal| refusal.message)?.into_parts();
    let body = to_bytes(body, most_bytes).await.map_err(|error| error.to_string())?;
    let document: Value = serde_json::from_slice(&body).unwrap_or_default();
    match head.status {
        StatusCode::NOT_FOUND => Ok(None),
        StatusCode::OK if document.is_object() => Ok(Some((document, body.len()))),
        status => Err(document
            .get("message")
            .and_then(Value::as_str)
            .map_or(status.to_string(), Into::into)),
    }
}

fn merged(mut found: Vec<(String, Value)>, missing: &[String]) -> Result<Value, Refusal> {
    let from = |cluster: &str, mut object: Value| {
        json_patch::merge(&mut object, &json!({"metadata": {"annotations": {FROM: cluster}}}));
        object
    };
    match &mut found[..] {
        [] if missing.is_empty() => Err(Refusal::new(StatusCode::NOT_FOUND, "no member has it")),
        [] => Err(Refusal::unavailable(missing.join("; "))),
        [(_, first), ..] if first.get("items").is_some() => {
            let (api_version, kind) =
                (first.get("apiVersion").cloned(), first.get("kind").cloned());
            let mut items = Vec::new();
            for (cluster, list) in &mut found {
                let own = list.get_mut("items").and_then(Value::as_array_mut).into_iter().flatten();
                items.extend(own.map(|item| from(cluster, item.take())));
            }
            Ok(json!({"apiVersion": api_version, "kind": kind, "metadata": {}, "items": items}))
        }
        [(cluster, object)] => Ok(from(cluster, object.take())),
        // Discovery, which clients read before anything else.
        [(_, first), ..] if first.pointer("/metadata/name").is_none() => Ok(first.take()),
        several => {
            let names = Vec::from_iter(several.iter().map(|(name, _)| name.as_str())).join(", ");
            Err(Refusal::new(StatusCode::CONFLICT, format!("several members have it: {names}")))
        }
    }
}
