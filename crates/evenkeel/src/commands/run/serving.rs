//! Where `evenkeel run` listens.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use evenkeel_core::admission::AdmissionSettings;
use evenkeel_runtime::Client;
use evenkeel_server::probes;
use evenkeel_server::webhook::{self, CertificateSource};
use prometheus_client::registry::Registry;

use crate::daemon::Endpoint;

#[derive(clap::Args)]
#[command(next_help_heading = "Serving")]
pub(super) struct Serving {
    /// Where the webhooks and the proxy listen
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    bind_address: IpAddr,
    /// Their port
    #[arg(long, value_name = "PORT", default_value_t = 8443)]
    secure_port: u16,
    /// A folder with the webhook's tls.crt and tls.key, which are read again when they change
    #[arg(long, value_name = "DIR")]
    pub(super) cert_dir: Option<PathBuf>,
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

    pub(super) async fn probes(
        &self,
        hub: Client,
        mut metrics: Registry,
        is_filled: Arc<AtomicBool>,
    ) -> anyhow::Result<()> {
        webhook::register_metrics(&mut metrics);
        let obstacle = move || probes::replicas_obstacle(hub.clone(), is_filled.clone());
        tokio::select! {
            served = self.health_probe_bind_address.serve(async |at| probes::serve_health(at, obstacle).await) => served,
            served = self.metrics_bind_address.serve(async |at| probes::serve_metrics(at, metrics).await) => served,
        }
    }
}
