//! An HTTP/1 front that a test answers by hand, for what proxies and slow links do to a watch.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::time::timeout;

use crate::{Client, Remote, ServedKind};

pub(crate) const EMPTY: &str =
    r#"{"kind": "PodList", "metadata": {"resourceVersion": "1"}, "items": []}"#;
pub(crate) const ADDED: &str =
    r#"{"type": "ADDED", "object": {"metadata": {"name": "a", "resourceVersion": "2"}}}"#;

/// Each request's first line, and its caller.
pub(crate) struct Front(UnboundedReceiver<(String, TcpStream)>);

impl Front {
    pub(crate) fn start() -> (Remote, Self) {
        let (listener, (came, requests)) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), unbounded_channel());
        let address = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for caller in listener.incoming().flatten() {
                let head = BufReader::new(&caller).lines().map_while(Result::ok);
                let head: Vec<_> = head.take_while(|line| !line.is_empty()).collect();
                let _unless_the_test_is_over = came.send((head[0].clone(), caller));
            }
        });
        let mut config = kube::Config::new(address.parse().unwrap());
        (config.root_cert, config.accept_invalid_certs) = (Some(Vec::new()), true);
        let pods = ServedKind::new("v1", "Pod", "pods", true);
        (Remote::new(Client::new(config).unwrap(), pods), Self(requests))
    }

    /// The next request, which must have this in its query.
    pub(crate) async fn next(&mut self, query: &str) -> TcpStream {
        let request = timeout(Duration::from_secs(10), self.0.recv()).await;
        let (line, caller) = request.expect(query).unwrap();
        assert!(line.contains(query), "{line}");
        caller
    }
}

/// The reply ends only when the stream is dropped.
pub(crate) fn answer(caller: &mut TcpStream, line: &str) {
    writeln!(caller, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{line}").unwrap();
}

pub(crate) async fn skip(time: Duration) {
    tokio::time::pause();
    tokio::time::advance(time).await;
    tokio::time::resume();
}
