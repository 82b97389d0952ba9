//! A front for a member that passes probes, watches and writes, and can hang on reads of objects.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;
use evenkeel_api::{Kind, ObjectKey};
use evenkeel_lab::{HUB, Lab};
use evenkeel_runtime::{Part, Remote, Task};
use http::{StatusCode, header};
use http_body_util::BodyExt;
use serde_json::json;

use super::holds::{Holds, Tally};
use super::tls;

pub(crate) struct HangingReads {
    state: Arc<State>,
    _server: Task,
}

#[derive(Default)]
struct State {
    is_called: AtomicBool,
    hangs: AtomicBool,
    holds: Holds,
}

impl HangingReads {
    /// Points the member's Cluster at the front, which passes everything on until [`Self::begin`].
    pub(crate) async fn install(lab: &Lab, member: &str) -> anyhow::Result<Self> {
        let (state, upstream) = (Arc::<State>::default(), lab.client(member).await?);
        let shared = state.clone();
        let serve = async move |request: Request| {
            shared.is_called.store(true, Ordering::SeqCst);
            if shared.hangs.load(Ordering::SeqCst) && reads_objects(&request) {
                shared.holds.hold().await;
            }
            pass_on(&upstream, request).await.map_err(|_| StatusCode::BAD_GATEWAY)
        };
        let (address, server) =
            tls::serve(tls::PROTOCOLS, &lab.pki(member), Router::new().fallback(serve)).await?;
        let endpoint = json!({"spec": {"apiEndpoint": format!("https://{address}")}});
        let clusters = Remote::ours(&lab.connect(HUB).await?, Kind::Cluster);
        clusters.patch(&ObjectKey::cluster_scoped(member), Part::Main, &endpoint).await?;
        Ok(Self { state, _server: server })
    }

    pub(crate) fn is_in_use(&self) -> bool {
        self.state.is_called.load(Ordering::SeqCst)
    }

    pub(crate) fn begin(&self) {
        self.state.hangs.store(true, Ordering::SeqCst);
    }

    pub(crate) fn held(&self) -> Tally {
        self.state.holds.tally()
    }

    pub(crate) fn end(&self) {
        self.state.holds.release();
    }
}

fn reads_objects(request: &Request) -> bool {
    let is_watch = request.uri().query().is_some_and(|query| query.contains("watch=true"));
    request.method().is_safe() && !is_watch && request.uri().path().contains("/namespaces/")
}

/// As the lab's administrator.
async fn pass_on(upstream: &kube::Client, request: Request) -> anyhow::Result<Response> {
    let (mut head, body) = request.into_parts();
    head.uri = head.uri.path_and_query().map_or("/", |it| it.as_str()).parse()?;
    head.version = http::Version::default();
    head.headers.remove(header::AUTHORIZATION);
    head.headers.remove(header::HOST);
    let request = http::Request::from_parts(head, body.collect().await?.to_bytes().into());
    Ok(upstream.send(request).await?.map(Body::new))
}
