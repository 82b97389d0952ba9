//! `evenkeel init`

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Context;
use evenkeel_api::duration;
use evenkeel_ops::install::{InstalledObject, Webhook, install, runs_workloads};
use evenkeel_runtime::Client;
use evenkeel_server::proxy::route;
use evenkeel_server::registration::WebhookUrl;

use crate::access::HubAccess;
use crate::terminal::output::{note, print};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    webhook: WebhookFlags,
    #[command(flatten)]
    hub: StartingHub,
}

#[derive(clap::Args)]
pub(crate) struct StartingHub {
    /// How long to keep trying a hub that cannot be reached yet
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = duration::parse)]
    wait_for_hub: Duration,
    #[command(flatten)]
    access: HubAccess,
}

impl StartingHub {
    pub(super) async fn connect(&self) -> anyhow::Result<Client> {
        let start = Instant::now();
        let may_pass = |error: &anyhow::Error| {
            matches!(error.downcast_ref(), Some(evenkeel_runtime::Error::Unreachable { .. }))
        };
        loop {
            match self.access.connect().await {
                Err(error) if may_pass(&error) && start.elapsed() < self.wait_for_hub => {
                    note(format!("Waiting: {error}"));
                    tokio::time::sleep(Duration::from_secs(2)).await;
                }
                outcome => return outcome,
            }
        }
    }
}

#[derive(clap::Args)]
pub(super) struct WebhookFlags {
    /// Where the hub's API server reaches `evenkeel run` [default: as installed, or else 127.0.0.1:8443]
    #[arg(long, value_name = "URL")]
    webhook_url: Option<WebhookUrl>,
    /// The authority, in PEM, of a certificate that you issue and give to `run --cert-dir`
    #[arg(long, value_name = "FILE")]
    webhook_ca_file: Option<PathBuf>,
    /// Serve clusters/NAME/proxy at the same URL, by which commands reach members [default: as installed; adopt turns it on]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    proxy: Option<bool>,
}

impl WebhookFlags {
    pub(super) fn read(self) -> anyhow::Result<Webhook> {
        let read = |path: PathBuf| {
            let text = std::fs::read_to_string(&path);
            let text = text.with_context(|| format!("cannot read {}", path.display()))?;
            anyhow::Ok(text.trim_start_matches('\u{feff}').into())
        };
        Ok(Webhook {
            url: self.webhook_url,
            proxy: self.proxy,
            authority: self.webhook_ca_file.map(read).transpose()?,
        })
    }
}

/// A line that cannot be written is no reason to leave the hub half changed.
pub(super) fn report(InstalledObject { object, outcome }: InstalledObject) {
    if let Err(error) = print(format!("{object} {outcome}")) {
        note(format!("Warning: {error:#}"));
    }
}

impl Args {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let (webhook, hub) = (self.webhook.read()?, self.hub.connect().await?);
        install(&hub, &webhook, report).await?;
        if webhook.proxy == Some(false) {
            note("The proxy is off.");
        } else if webhook.proxy == Some(true) && !route::has_front_proxy(&hub).await? {
            note(format!("Warning: the proxy stays off while {}.", route::NO_FRONT_PROXY));
        }
        match runs_workloads(&hub).await {
            Ok(false) => {}
            Ok(true) => note(
                "Warning: this hub runs workload controllers, so each workload will start pods \
                 here too. Turn them off with kube-controller-manager's --controllers.",
            ),
            Err(error) => {
                note(format!("Warning: cannot tell whether this hub runs workloads: {error}"))
            }
        }
        Ok(())
    }
}
