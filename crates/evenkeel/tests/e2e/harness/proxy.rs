//! A proxy in front of one of the lab's API servers, which spoils the calls that a plan picks.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use axum::serve::Listener;
use axum::{Json, Router};
use evenkeel_lab::Lab;
use evenkeel_runtime::Task;
use futures::{StreamExt, stream};
use http::{StatusCode, header};
use http_body_util::BodyExt;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::sleep;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use super::{block_on, must};

const ASK_AGAIN_AFTER: Duration = Duration::from_millis(50);

#[derive(Clone, Debug)]
pub(crate) struct Call {
    pub(crate) server: String,
    pub(crate) verb: Verb,
    /// Without the query.
    pub(crate) path: String,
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
        self.path.contains("/leases") || self.path.ends_with("/events")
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
        let keys = lab.pki(server);
        let upstream = must(block_on(lab.client(server)));
        let chain = vec![CertificateDer::from_pem_file(keys.join("server.crt")).unwrap()];
        let key = PrivateKeyDer::from_pem_file(keys.join("server.key")).unwrap();
        let crypto = rustls::crypto::CryptoProvider::get_default().unwrap().clone();
        let tls = rustls::ServerConfig::builder_with_provider(crypto)
            .with_safe_default_protocol_versions();
        let mut tls = tls.unwrap().with_no_client_auth().with_single_cert(chain, key).unwrap();
        tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        let tcp = block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = tcp.local_addr().unwrap();

        let kubeconfig = lab.dir().join(format!("proxy-{}.kubeconfig", address.port()));
        let cluster = json!({"server": format!("https://{address}"), "certificate-authority": keys.join("ca.crt")});
        let content = json!({
            "current-context": server,
            "contexts": [{"name": server, "context": {"cluster": server}}],
            "clusters": [{"name": server, "cluster": cluster}],
        });
        std::fs::write(&kubeconfig, content.to_string()).unwrap();

        let (server, plan) = (server.to_owned(), plan.clone());
        let routes = Router::new().fallback(move |request| relay(server, upstream, plan, request));
        let serve = async { axum::serve(Tls(tcp, Arc::new(tls).into()), routes).await.unwrap() };
        Self { address, kubeconfig, _server: block_on(async { Task::spawn(serve) }) }
    }
}

async fn relay(server: String, upstream: kube::Client, plan: Plan, request: Request) -> Response {
    let (mut head, body) = request.into_parts();
    let verb = match head.uri.query() {
        _ if !head.method.is_safe() => Verb::Write,
        Some(query) if query.contains("watch=true") => Verb::Watch,
        _ => Verb::Read,
    };
    let call = Call { server, verb, path: head.uri.path().into() };
    let Ok(body) = body.collect().await else { return broken() };
    let fault = match plan.endure(&call).await {
        Fault::Refuse(code) => {
            return (StatusCode::from_u16(code).unwrap(), Json(status(code))).into_response();
        }
        Fault::Answer(reply) => return Json(reply).into_response(),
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

struct Tls(TcpListener, TlsAcceptor);

impl Listener for Tls {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (stream, peer) = Listener::accept(&mut self.0).await;
            let _only_slower_without = stream.set_nodelay(true);
            let handshake = tokio::time::timeout(Duration::from_secs(5), self.1.accept(stream));
            if let Ok(Ok(stream)) = handshake.await {
                return (stream, peer);
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }
}
