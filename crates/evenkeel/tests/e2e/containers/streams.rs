//! The stand-in node's endpoint for `kubectl logs` and `kubectl exec`, both answered by Docker.

use std::net::SocketAddr;

use axum::Router;
use axum::extract::{Path, Request, State};
use axum::response::IntoResponse;
use axum::routing::{any, get};
use evenkeel_runtime::Task;
use futures::{SinkExt, StreamExt};
use http::{StatusCode, header};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::task::block_in_place;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role};

use super::docker::{Network, docker};
use super::kubernetes::keys;
use super::release::container;
use crate::harness::{block_on, run};
use crate::shared::tls;

/// The first byte of each message.
const STDIN: u8 = 0;
const STDOUT: u8 = 1;
const OUTCOME: u8 = 3;
const CLOSE: u8 = 255;

/// A namespace, a pod and a container.
type Named = Path<[String; 3]>;

pub(super) fn serve(network: &Network, client: kube::Client) -> (SocketAddr, Task) {
    let [_, (_, certificate), (_, key)] = keys("node");
    let keys = network.folder([("server.crt", certificate), ("server.key", key)]);
    let routes = Router::new()
        .route("/containerLogs/{namespace}/{pod}/{container}", get(logs))
        .route("/exec/{namespace}/{pod}/{container}", any(exec))
        .with_state(client);
    block_on(tls::serve_at(network.own_address(), &["http/1.1"], &keys, routes)).unwrap()
}

async fn find(client: &kube::Client, Path([namespace, pod, _]): Named) -> String {
    let request = http::Request::get(format!("/api/v1/namespaces/{namespace}/pods/{pod}"));
    container(&client.request::<Value>(request.body(Vec::new()).unwrap()).await.unwrap()).into()
}

async fn logs(State(client): State<kube::Client>, named: Named) -> String {
    let id = find(&client, named).await;
    block_in_place(|| docker(&["logs", &id]).success())
}

/// Runs the command once its input has ended.
async fn exec(
    State(client): State<kube::Client>,
    named: Named,
    mut request: Request,
) -> impl IntoResponse {
    let mut command = std::process::Command::new("docker");
    command.args(["exec", "--interactive", &find(&client, named).await]);
    let query = request.uri().query().unwrap().split('&');
    command.args(query.filter_map(|pair| pair.strip_prefix("command=")));
    let accept = derive_accept_key(request.headers()[header::SEC_WEBSOCKET_KEY].as_bytes());
    let upgrading = hyper::upgrade::on(&mut request);
    tokio::spawn(async move {
        let stream = TokioIo::new(upgrading.await.unwrap());
        let mut socket = WebSocketStream::from_raw_socket(stream, Role::Server, None).await;
        let mut input = String::new();
        loop {
            match &socket.next().await.unwrap().unwrap().into_data()[..] {
                [STDIN, text @ ..] => input += &String::from_utf8_lossy(text),
                [CLOSE, STDIN] => break,
                _ => {}
            }
        }
        let output = block_in_place(|| run(command, &input).success());
        for (channel, text) in
            [(STDOUT, output), (OUTCOME, json!({"status": "Success"}).to_string())]
        {
            socket.send([&[channel], text.as_bytes()].concat().into()).await.unwrap();
        }
        let frame = CloseFrame { code: 1000.into(), reason: "".into() };
        socket.close(Some(frame)).await
    });
    let headers = [
        (header::CONNECTION, "Upgrade".into()),
        (header::UPGRADE, "websocket".into()),
        (header::SEC_WEBSOCKET_PROTOCOL, "v5.channel.k8s.io".into()),
        (header::SEC_WEBSOCKET_ACCEPT, accept),
    ];
    (StatusCode::SWITCHING_PROTOCOLS, headers)
}
