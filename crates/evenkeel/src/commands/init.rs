//! `evenkeel init`

use evenkeel_control::install::{Step, WebhookUrl, install, installed_url};

use crate::access::HubAccess;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where the hub's API server reaches `evenkeel run` [default: as installed, or else 127.0.0.1:8443]
    #[arg(long, value_name = "URL")]
    webhook_url: Option<WebhookUrl>,
    #[command(flatten)]
    hub: HubAccess,
}

impl Args {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let hub = self.hub.connect().await?;
        let url = match self.webhook_url {
            Some(url) => url,
            None => installed_url(&hub).await?.unwrap_or_default(),
        };
        let report = |Step { object, outcome }| println!("{object} {outcome}");
        if install(&hub, &url, report).await?.certificate_replaced {
            eprintln!("The webhook has a new certificate: restart `evenkeel run` to serve it.");
        }
        Ok(())
    }
}
