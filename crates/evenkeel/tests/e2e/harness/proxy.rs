//! A proxy in front of one of the lab's API servers, which spoils the calls that a plan picks.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use evenkeel_lab::Lab;
use evenkeel_runtime::Task;
use futures::{StreamExt, stream};
use http::{StatusCode, header};
use http_body_util::BodyExt;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{block_on, must};
use crate::shared::tls;

const ASK_AGAIN_AFTER: Duration = Duration::from_millis(50);

#[derive(Clone, Debug)]
pub(crate) struct Call {
    pub(crate) server: String,
    pub(crate) verb: Verb,
    /// Without the query.
    pub(crate) path: String,
    pub(crate) query: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Verb {
    Read,
    Write,
    Watch,
    /// A piece of an open watch's reply.
    Event,
}

pub(crate) enum Fault {
    None,
    /// The server never hears of the call. A watch ends with this error.
    Refuse(u16),
    Answer(Value),
    /// A status and a body, as from a balancer that has lost its route to the server.
    Intercept(u16, &'static str),
    /// The server acts, and the connection breaks.
    LoseReply,
    /// As `LoseReply`, with this run in between.
    Interrupt(Box<dyn FnOnce() + Send>),
    Delay(Duration),
    /// For as long as the plan says so.
    Hang,
}

type Decide = Box<dyn FnMut(&Call) -> Fault + Send>;

/// What happens to each call. Several proxies can share one.
#[derive(Clone)]
pub(crate) struct Plan(Arc<Mutex<Decide>>);

pub(crate) struct Proxy {
    pub(crate) address: SocketAddr,
    /// A kubeconfig for the server behind it.
    pub(crate) kubeconfig: PathBuf,
    _server: Task,
}

impl Call {
    /// A write that takes some object's story further.
    pub(crate) fn is_step(&self) -> bool {
        self.verb == Verb::Write && !self.is_bookkeeping()
    }

    /// About leases or events, which come and go whatever the story.
    pub(crate) fn is_bookkeeping(&self) -> bool {
        self.path.contains("/leases") || self.path.contains("/events")
    }
}

impl Plan {
    pub(crate) fn new(decide: impl FnMut(&Call) -> Fault + Send + 'static) -> Self {
        Self(Arc::new(Mutex::new(Box::new(decide))))
    }

    pub(crate) fn calm() -> Self {
        Self::new(|_| Fault::None)
    }

    pub(crate) fn set(&self, decide: impl FnMut(&Call) -> Fault + Send + 'static) {
        *self.0.lock().unwrap() = Box::new(decide);
    }

    pub(crate) fn clear(&self) {
        self.set(|_| Fault::None);
    }

    pub(crate) fn decide(&self, call: &Call) -> Fault {
        self.0.lock().unwrap()(call)
    }

    /// The fault that is left once any wait is over.
    async fn endure(&self, call: &Call) -> Fault {
        loop {
            match self.decide(call) {
                Fault::Hang => sleep(ASK_AGAIN_AFTER).await,
                Fault::Delay(time) => break sleep(time).await,
                fault => return fault,
            }
        }
        Fault::None
    }
}

impl Proxy {
    /// It shows the server's own certificate, and calls the server as the lab's administrator.
    pub(crate) fn start(lab: &Lab, server: &str, plan: &Plan) -> Self {
        Self::speaking(tls::PROTOCOLS, lab, server, plan)
    }

    pub(crate) fn speaking(protocols: &[&str], lab: &Lab, server: &str, plan: &Plan) -> Self {
        let keys = lab.pki(server);
        let upstream = must(block_on(lab.client(server)));
        let (name, plan) = (server.to_owned(), plan.clone());
        let routes = Router::new().fallback(move |request| relay(name, upstream, plan, request));
        let (address, task) = block_on(tls::serve(protocols, &keys, routes)).unwrap();

        let kubeconfig = lab.dir().join(format!("proxy-{}.kubeconfig", address.port()));
        let cluster = json!({"server": format!("https://{address}"), "certificate-authority": keys.join("ca.crt")});
        let content = json!({
            "current-context": server,
            "contexts": [{"name": server, "context": {"cluster": server}}],
            "clusters": [{"name": server, "cluster": cluster}],
        });
        std::fs::write(&kubeconfig, content.to_string()).unwrap();
        Self { address, kubeconfig, _server: task }
    }
}

async fn relay(server: String, upstream: kube::Client, plan: Plan, request: Request) -> Response {
    let (mut head, body) = request.into_parts();
    let verb = match head.uri.query() {
        _ if !head.method.is_safe() => Verb::Write,
        Some(query) if query.contains("watch=true") => Verb::Watch,
        _ => Verb::Read,
    };
    let query = head.uri.query().unwrap_or_default().into();
    let call = Call { server, verb, path: head.uri.path().into(), query };
    let Ok(body) = body.collect().await else { return broken() };
    let fault = match plan.endure(&call).await {
        Fault::Refuse(code) => {
            return (StatusCode::from_u16(code).unwrap(), Json(status(code))).into_response();
        }
        Fault::Answer(reply) => return Json(reply).into_response(),
        Fault::Intercept(code, body) => {
            return (StatusCode::from_u16(code).unwrap(), body).into_response();
        }
        fault => fault,
    };

    head.uri = head.uri.path_and_query().unwrap().as_str().parse().unwrap();
    head.version = http::Version::default();
    head.headers.remove(header::AUTHORIZATION);
    head.headers.remove(header::HOST);
    let request = http::Request::from_parts(head, body.to_bytes().into());
    if let Fault::Interrupt(action) = fault {
        // In a task, so that it happens even if the caller has stopped waiting.
        let interruption = tokio::spawn(async move {
            let _unheard = upstream.send(request).await;
            tokio::task::block_in_place(action);
        });
        return interruption.await.map(|()| broken()).unwrap();
    }
    match (fault, upstream.send(request).await) {
        (Fault::None, Ok(reply)) if verb == Verb::Watch => {
            reply.map(|events| watch(events, plan, Call { verb: Verb::Event, ..call }))
        }
        (Fault::None, Ok(reply)) => reply.map(Body::new),
        _ => broken(),
    }
}

fn watch(events: kube::client::Body, plan: Plan, call: Call) -> Body {
    let start = (Some(events.into_data_stream()), plan, call);
    Body::from_stream(stream::unfold(start, |(events, plan, call)| async move {
        let mut events = events?;
        let piece = events.next().await?;
        Some(match plan.endure(&call).await {
            Fault::Refuse(code) => {
                let error = json!({"type": "ERROR", "object": status(code)});
                (Ok(format!("{error}\n").into()), (None, plan, call))
            }
            _ => (piece, (Some(events), plan, call)),
        })
    }))
}

fn status(code: u16) -> Value {
    json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": "Injected", "message": "an injected fault"})
}

fn broken() -> Response {
    let reset = stream::iter([Err::<Bytes, _>(io::Error::other("an injected fault"))]);
    Response::new(Body::from_stream(reset))
}
