//! `evenkeel init`

use std::path::PathBuf;

use anyhow::Context;
use evenkeel_control::install::{Step, Webhook, WebhookUrl, install, runs_workloads};

use crate::access::HubAccess;
use crate::operator::output::{note, print};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    webhook: WebhookFlags,
    #[command(flatten)]
    hub: HubAccess,
}

#[derive(clap::Args)]
pub(super) struct WebhookFlags {
    /// Where the hub's API server reaches `evenkeel run` [default: as installed, or else 127.0.0.1:8443]
    #[arg(long, value_name = "URL")]
    webhook_url: Option<WebhookUrl>,
    /// The authority, in PEM, of a certificate that you issue and give to `run --cert-dir`
    #[arg(long, value_name = "FILE")]
    webhook_ca_file: Option<PathBuf>,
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
            authority: self.webhook_ca_file.map(read).transpose()?,
        })
    }
}

/// A line that cannot be written is no reason to leave the hub half changed.
pub(super) fn report(Step { object, outcome }: Step) {
    if let Err(error) = print(format!("{object} {outcome}")) {
        note(format!("Warning: {error:#}"));
    }
}

impl Args {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let (webhook, hub) = (self.webhook.read()?, self.hub.connect().await?);
        install(&hub, &webhook, report).await?;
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
