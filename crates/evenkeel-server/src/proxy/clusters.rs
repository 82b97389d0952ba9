//! Requests for Clusters themselves, which go back to the hub under the CRD's other version.

use axum::body::{Body, to_bytes};
use bytes::Bytes;
use evenkeel_api::Kind;
use evenkeel_runtime::Client;
use evenkeel_runtime::relay::{self, Refusal, Request, Response};
use futures::TryStreamExt;
use http::{HeaderMap, HeaderValue, StatusCode, Uri, header};
use serde_json::Value;

use super::caller::Caller;

/// An API server takes no more.
const MOST_REQUEST_BYTES: usize = 3 << 20;
const MOST_REPLY_BYTES: usize = 256 << 20;

pub(super) async fn relay(
    hub: &Client,
    caller: &Caller,
    path: &str,
    request: Request,
) -> Result<Response, Refusal> {
    let (public, direct) = (Kind::Cluster.api_version(), Kind::Cluster.direct_api_version());
    let is_watch = is_watch(path, request.uri());
    let (mut head, body) = request.into_parts();
    head.uri = redirected(&head.uri, &format!("/apis/{direct}{path}"))?;
    caller.sign_in_full(&mut head.headers)?;
    ask_for_readable(&mut head.headers);
    let too_large = |_| Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, "the request is too large");
    let body = to_bytes(body, MOST_REQUEST_BYTES).await.map_err(too_large)?;
    let body = renamed(&body, &head.headers, [&public, &direct]).unwrap_or(body);
    head.headers.remove(header::CONTENT_LENGTH);

    let request = Request::from_parts(head, body.into());
    let response = relay::pass_on(request, (), async |it| hub.forward(it).await).await;
    let (mut head, body) =
        response.map_err(|error| Refusal::unavailable(error.to_string()))?.into_parts();
    // Told that a Cluster is not found, the garbage collector would delete its credentials.
    if head.status == StatusCode::NOT_FOUND && media(&head.headers).starts_with("text/") {
        return Err(Refusal::unavailable(format!("the hub does not serve {direct}{path}")));
    }
    if !media(&head.headers).starts_with("application/json") {
        return Ok(Response::from_parts(head, body));
    }

    head.headers.remove(header::CONTENT_LENGTH);
    let headers = head.headers.clone();
    let translate = move |json: Bytes| renamed(&json, &headers, [&direct, &public]).unwrap_or(json);
    let body = if is_watch {
        by_lines(body, translate)
    } else {
        let whole = to_bytes(body, MOST_REPLY_BYTES).await;
        translate(whole.map_err(|error| Refusal::unavailable(error.to_string()))?).into()
    };
    Ok(Response::from_parts(head, body))
}

/// The same query at another path.
pub(super) fn redirected(uri: &Uri, path: &str) -> Result<Uri, Refusal> {
    let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
    format!("{path}{query}")
        .parse()
        .map_err(|_| Refusal::new(StatusCode::BAD_REQUEST, "the path is malformed"))
}

pub(super) fn is_watch(path: &str, uri: &Uri) -> bool {
    let mut query =
        uri.query().unwrap_or_default().split('&').filter_map(|it| it.strip_prefix("watch="));
    path.split('/').take(4).any(|segment| segment == "watch")
        || query.any(|value| !matches!(value.to_ascii_lowercase().as_str(), "0" | "false"))
}

/// Leaves the forms that can be translated, or that name no version of ours.
fn ask_for_readable(headers: &mut HeaderMap) {
    headers.remove(header::ACCEPT_ENCODING);
    let asked = headers.get(header::ACCEPT).and_then(|it| it.to_str().ok()).unwrap_or_default();
    let readable = asked.split(',').filter(|it| it.contains("json") || it.contains("as=Partial"));
    let accept = Vec::from_iter(readable.chain(["application/json"])).join(",");
    headers.insert(
        header::ACCEPT,
        accept.parse().unwrap_or(HeaderValue::from_static("application/json")),
    );
}

fn media(headers: &HeaderMap) -> &str {
    headers.get(header::CONTENT_TYPE).and_then(|it| it.to_str().ok()).unwrap_or_default()
}

/// A body with one `apiVersion` in place of the other. `None` for one that the hub is left to judge.
fn renamed(body: &[u8], headers: &HeaderMap, versions: [&str; 2]) -> Option<Bytes> {
    // JSON is YAML too, so the type of content stays right.
    let mut document: Value = match serde_json::from_slice(body) {
        Err(_) if media(headers).contains("yaml") => serde_saphyr::from_slice(body).ok()?,
        parsed => parsed.ok()?,
    };
    rename(&mut document, versions);
    Some(format!("{document}\n").into())
}

/// In an object, a list, a table or an event of a watch.
fn rename(document: &mut Value, [from, to]: [&str; 2]) {
    for (field, value) in document.as_object_mut().into_iter().flatten() {
        match (field.as_str(), value) {
            ("apiVersion", value) if value == from => *value = to.into(),
            ("object", object) => rename(object, [from, to]),
            ("items" | "rows", Value::Array(all)) => {
                all.iter_mut().for_each(|it| rename(it, [from, to]))
            }
            _ => {}
        }
    }
}

fn by_lines(body: Body, translate: impl Fn(Bytes) -> Bytes + Send + 'static) -> Body {
    let mut pending = Vec::new();
    Body::from_stream(body.into_data_stream().map_ok(move |chunk| {
        pending.extend_from_slice(&chunk);
        let whole = pending.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1);
        let lines = Bytes::from_iter(pending.drain(..whole));
        let lines = lines
            .split_inclusive(|byte| *byte == b'\n')
            .map(|line| translate(lines.slice_ref(line)));
        Vec::from_iter(lines).concat()
    }))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[tokio::test]
    async fn a_watch_is_translated_however_its_lines_are_cut_and_users_text_is_not() {
        let event = |version: &str| {
            let cluster =
                json!({"apiVersion": version, "metadata": {"annotations": {"apiVersion": "old"}}});
            format!("{}\n", json!({"type": "ADDED", "object": {"rows": [{"object": cluster}]}}))
        };
        let stream = event("old").repeat(3).into_bytes();
        for size in [1, 7, stream.len()] {
            let chunks =
                Vec::from_iter(stream.chunks(size).map(|it| Ok::<_, Refusal>(it.to_vec())));
            let translate =
                |line: Bytes| renamed(&line, &HeaderMap::new(), ["old", "new"]).unwrap();
            let body = by_lines(Body::from_stream(futures::stream::iter(chunks)), translate);
            assert_eq!(to_bytes(body, usize::MAX).await.unwrap(), event("new").repeat(3));
        }
    }
}
