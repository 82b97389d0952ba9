//! What `run` and `agent` share: a log, endpoints for probes, and the signals that end them.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::str::FromStr;

use anyhow::Context;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

pub(crate) fn start_log(level: Level) {
    // Only our own lines: kube's can quote a whole object, which may be a Secret.
    let ours = Targets::new().with_target("evenkeel", level);
    tracing_subscriber::registry()
        .with(tracing_subscriber::fmt::layer().with_writer(io::stderr))
        .with(ours)
        .init();
}

/// Comes with SIGTERM or SIGINT.
pub(crate) fn ending() -> io::Result<impl Future<Output = ()>> {
    let (mut terminated, mut interrupted) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminated.recv() => {}
            _ = interrupted.recv() => {}
        }
    })
}

#[derive(Clone, Copy)]
pub(crate) struct Endpoint(pub(crate) Option<SocketAddr>);

impl FromStr for Endpoint {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let address = match text.strip_prefix(':') {
            _ if text == "0" => return Ok(Self(None)),
            Some(port) => port.parse().ok().map(|port: u16| (Ipv4Addr::UNSPECIFIED, port).into()),
            None => text.parse().ok(),
        };
        address.map(|address| Self(Some(address))).ok_or("must be IP:PORT, :PORT or 0")
    }
}

impl Endpoint {
    pub(crate) async fn serve(
        self,
        serve: impl AsyncFnOnce(TcpListener) -> io::Result<()>,
    ) -> anyhow::Result<()> {
        let Some(address) = self.0 else { return std::future::pending().await };
        let served = async { serve(TcpListener::bind(address).await?).await };
        served.await.with_context(|| format!("cannot serve on {address}"))
    }
}
