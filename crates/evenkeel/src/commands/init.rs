//! `evenkeel init`

use evenkeel_control::install::{Step, WebhookUrl, install};

use crate::access::HubAccess;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where the hub's API server reaches `evenkeel run`
    #[arg(long, value_name = "URL", default_value = "https://127.0.0.1:8443")]
    webhook_url: WebhookUrl,
    #[command(flatten)]
    hub: HubAccess,
}

impl Args {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let hub = self.hub.connect().await?;
        let report = |Step { object, outcome }| println!("{object} {outcome}");
        if install(&hub, &self.webhook_url, report).await?.certificate_replaced {
            eprintln!("The webhook has a new certificate: restart `evenkeel run` to serve it.");
        }
        Ok(())
    }
}
