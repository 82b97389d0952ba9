//! Where `evenkeel run` listens.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::Context;
use evenkeel_core::admission::AdmissionSettings;
use evenkeel_server::Probes;
use evenkeel_server::webhook::{self, CertificateSource};
use tokio::net::TcpListener;

#[derive(clap::Args)]
#[command(next_help_heading = "Serving")]
pub(super) struct Serving {
    /// Where the webhook server listens
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    bind_address: IpAddr,
    /// The webhook server's port
    #[arg(long, value_name = "PORT", default_value_t = 8443)]
    secure_port: u16,
    /// A folder with the webhook's tls.crt and tls.key, which are read again when they change
    #[arg(long, value_name = "DIR")]
    cert_dir: Option<PathBuf>,
    /// Where /healthz and /readyz are served; 0 for nowhere
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:10357")]
    health_probe_bind_address: Endpoint,
    /// Where /metrics is served; 0 for nowhere
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:8080")]
    metrics_bind_address: Endpoint,
}

impl Serving {
    pub(super) fn webhook(&self, rules: AdmissionSettings) -> webhook::WebhookOptions {
        let address = SocketAddr::new(self.bind_address, self.secure_port);
        let source =
            self.cert_dir.clone().map_or(CertificateSource::Secret, CertificateSource::Folder);
        webhook::WebhookOptions { address, source, rules }
    }

    pub(super) async fn probes(&self, probes: &Probes) -> anyhow::Result<()> {
        tokio::select! {
            served = self.health_probe_bind_address.serve(async |at| probes.serve_health(at).await) => served,
            served = self.metrics_bind_address.serve(async |at| probes.serve_metrics(at).await) => served,
        }
    }
}

#[derive(Clone, Copy)]
struct Endpoint(Option<SocketAddr>);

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
    async fn serve(
        self,
        serve: impl AsyncFnOnce(TcpListener) -> io::Result<()>,
    ) -> anyhow::Result<()> {
        let Some(address) = self.0 else { return std::future::pending().await };
        let served = async { serve(TcpListener::bind(address).await?).await };
        served.await.with_context(|| format!("cannot serve on {address}"))
    }
}
