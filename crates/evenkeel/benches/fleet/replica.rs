//! An `evenkeel run` that a case starts itself, so that it can time the start.

use std::fs::File;
use std::net::{Ipv4Addr, SocketAddr};
use std::process::Stdio;

use anyhow::Context;
use evenkeel_lab::{CONTROL_PLANE_USER, HUB, Lab, Options, PROCESS_MARK};
use tokio::process::{Child, Command};

use crate::cost::{Metrics, plain_client};

/// Dropping it kills the process.
pub(crate) struct Replica {
    process: Child,
    metrics: SocketAddr,
    health: SocketAddr,
}

impl Replica {
    /// Replica N has the lab's ports at 127.0.0.N, so replica 1 succeeds the lab's own.
    pub(crate) fn start(lab: &Lab, options: &Options, number: u8) -> anyhow::Result<Self> {
        let (host, port) = (Ipv4Addr::new(127, 0, 0, number), lab.metrics_address().port());
        let (metrics, health) = ((host, port).into(), ([127, 0, 1, number], port).into());
        let log = File::create(lab.dir().join(format!("logs/replica{number}.log")))?;
        let mut command = Command::new(&options.program);
        command.arg("run").args(&options.run_flags).args([
            format!("--kubeconfig={}", lab.pki(HUB).join("kubeconfig").display()),
            format!("--as={CONTROL_PLANE_USER}"),
            format!("--bind-address={host}"),
            format!("--secure-port={}", lab.webhook_address().port()),
            format!("--metrics-bind-address={metrics}"),
            format!("--health-probe-bind-address={health}"),
        ]);
        // With this, the lab ends it even if we are killed.
        command.env(PROCESS_MARK, "1").current_dir(lab.dir()).kill_on_drop(true);
        let process = command.stdin(Stdio::null()).stderr(log).spawn()?;
        Ok(Self { process, metrics, health })
    }

    pub(crate) fn pid(&self) -> anyhow::Result<u32> {
        self.process.id().context("the control plane has ended")
    }

    pub(crate) async fn kill(&mut self) -> anyhow::Result<()> {
        Ok(self.process.kill().await?)
    }

    /// Whether its caches of the hub are filled.
    pub(crate) async fn is_ready(&self) -> bool {
        let Ok(client) = plain_client(self.health) else { return false };
        client.get_bytes("/readyz").await.is_ok()
    }

    pub(crate) async fn metrics(&self) -> anyhow::Result<Metrics> {
        Metrics::fetch(self.metrics).await
    }
}
