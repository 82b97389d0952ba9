//! The logs of simulated containers: one line that says so and, when followed, one more each second.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use futures::{StreamExt, stream};
use http::{Request, Response, StatusCode};
use hyper::body::Incoming;

pub(super) fn answer(request: &Request<Incoming>) -> Response<Body> {
    let Some(container) = request.uri().path().strip_prefix("/containerLogs/") else {
        let mut refusal = Response::new("the lab's kubelet is simulated: no container runs".into());
        *refusal.status_mut() = StatusCode::NOT_IMPLEMENTED;
        return refusal;
    };
    let follows =
        request.uri().query().unwrap_or_default().split('&').any(|it| it == "follow=true");
    let ticks = stream::iter(1..if follows { u64::MAX } else { 1 }).then(async |second| {
        tokio::time::sleep(Duration::from_secs(1)).await;
        format!("followed for {second} s\n")
    });
    let lines =
        stream::iter([format!("{container} is simulated, and runs nothing\n")]).chain(ticks);
    Response::new(Body::from_stream(lines.map(Ok::<_, Infallible>)))
}
