//! `evenkeel agent`: serves the member that it runs in, over a connection to the hub.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use evenkeel_agent::{Options, Readiness};
use evenkeel_server::probes;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;

use super::membership::token_lifetime;
use crate::access;
use crate::daemon::{self, Endpoint};
use crate::logging::Logging;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The name that `evenkeel join --pull` gave the member
    #[arg(long, value_name = "NAME")]
    cluster_name: String,
    /// The member's kubeconfig [default: $KUBECONFIG, then ~/.kube/config, then the pod's account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The member's context [default: the current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// How long its token for the hub lasts, and so how long it may be cut off and still return by itself
    #[arg(long, value_name = "DURATION", default_value = "720h", value_parser = token_lifetime)]
    token_lifetime: Duration,
    /// Where /healthz and /readyz are served
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:10357")]
    health_probe_bind_address: Endpoint,
    /// Where /metrics is served; 0 for nowhere
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:8080")]
    metrics_bind_address: Endpoint,
    #[command(flatten)]
    logging: Logging,
}

impl Args {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        self.logging.start();
        let address = self.health_probe_bind_address.0;
        let address = address.context(
            "--health-probe-bind-address cannot be 0: its port tells one agent from another",
        )?;
        let health = TcpListener::bind(address)
            .await
            .with_context(|| format!("cannot serve on {address}"))?;
        let address = health.local_addr()?;
        let member = access::follow(self.kubeconfig.as_deref(), self.context.as_deref()).await?;

        let (readiness, metrics) = (Readiness::default(), Registry::default());
        let asked = readiness.clone();
        let obstacle = move || std::future::ready(asked.obstacle().map(String::from));
        let options =
            Options { cluster: self.cluster_name, token_lifetime: self.token_lifetime, address };
        tokio::select! {
            ended = evenkeel_agent::run(member, options, readiness, daemon::ending()?) => Ok(ended?),
            // Spawned, so that the port stays bound until the process ends.
            served = tokio::spawn(probes::serve_health(health, obstacle)) => Ok(served??),
            served = self.metrics_bind_address.serve(async |at| probes::serve_metrics(at, metrics).await) => served,
        }
    }
}
