//! What `run` and `agent` share: endpoints for probes, and the signals that end them.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::str::FromStr;

use anyhow::Context;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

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
