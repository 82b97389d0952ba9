//! `evenkeel adopt`

use std::path::PathBuf;

use anyhow::ensure;
use evenkeel_ops::adoption::{self, Finding, Handover, Weight};
use evenkeel_runtime::Client;

use super::init::{self, WebhookFlags};
use crate::access::HubAccess;
use crate::terminal::output::{note, print};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Change nothing, and list what the hub uses that Evenkeel lacks. Fails if there is a gap
    #[arg(long, conflicts_with_all = ["revert", "force", "backup_dir", "WebhookFlags"])]
    check: bool,
    /// Give the hub back to Karmada, from the backup that its adoption saved
    #[arg(long, value_name = "FILE", conflicts_with = "WebhookFlags")]
    revert: Option<PathBuf>,
    /// Adopt in spite of gaps, or revert in spite of moves
    #[arg(long)]
    force: bool,
    /// Where to save the backup, which holds the members' credentials
    #[arg(long, value_name = "DIR", default_value = ".")]
    backup_dir: PathBuf,
    #[command(flatten)]
    webhook: WebhookFlags,
    #[command(flatten)]
    hub: HubAccess,
}

impl Args {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let (webhook, hub) = (self.webhook.read()?, self.hub.connect().await?);
        if self.check {
            return check(&hub).await;
        }
        let (hub, backup_folder) =
            (&evenkeel_server::identity::as_installer(&hub)?, self.backup_dir.as_path());
        let handover = Handover { hub, backup_folder, force: self.force, report: init::report };
        if let Some(adoption) = &self.revert {
            let backup = handover.revert(adoption).await?;
            print(format!("The hub is Karmada's again. The backup is {}", backup.display()))?;
            note("Start Karmada's webhook, controller manager and scheduler.");
        } else if let Some(backup) = handover.adopt(&webhook).await? {
            print(format!("The hub is adopted. The backup is {}", backup.display()))?;
            note("Start `evenkeel run`, and stop Karmada's webhook and aggregated API server.");
        } else {
            print("The hub is adopted already.")?;
        }
        Ok(())
    }
}

async fn check(hub: &Client) -> anyhow::Result<()> {
    let findings = adoption::check(hub).await?;
    for Finding { weight, subject, detail } in &findings {
        print(format!("{weight:?}: {subject}: {detail}"))?;
    }
    let gaps = findings.iter().filter(|finding| finding.weight == Weight::Gap).count();
    ensure!(gaps == 0, "the hub uses what Evenkeel lacks: close each gap, or adopt with --force");
    print(
        "No gaps. Karmada's flags cannot be seen from here: compare them with \
         `evenkeel run --help`, since `run` refuses a flag or a feature gate that it lacks.",
    )
    .map(drop)
}
