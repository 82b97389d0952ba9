//! `evenkeel version`

use evenkeel_ops::reading::leader;
use k8s_openapi::apimachinery::pkg::version::Info;
use serde_json::json;

use crate::access::HubAccess;
use crate::terminal::output::{Format, note, one_line, print};

const OWN: &str = env!("CARGO_PKG_VERSION");

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Only this program's, without asking a hub
    #[arg(long)]
    client: bool,
    /// Print data in place of lines
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
    #[command(flatten)]
    hub: HubAccess,
}

impl Args {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let asking = async {
            let hub = self.hub.connect().await?;
            if leader::is_led(&hub).await == Some(false) {
                note("Warning: no control plane is running.");
            }
            anyhow::Ok((
                leader::version(&hub).await,
                hub.get_json::<Info>("/version").await?.git_version,
            ))
        };
        let outcome = if self.client { Ok(None) } else { asking.await.map(Some) };
        let (plane, hub) = outcome.as_ref().ok().cloned().flatten().unzip();
        match self.output {
            Some(format) => {
                print(format.render(&json!({"client": OWN, "controlPlane": plane, "hub": hub}))?)?
            }
            None => {
                let plane = plane.map(|it| {
                    it.unwrap_or("unknown, as none has run or you may not read its Lease".into())
                });
                let lines = [
                    ("Client", Some(OWN.into())),
                    ("Control plane", plane),
                    ("Hub's Kubernetes", hub),
                ];
                let lines = lines
                    .into_iter()
                    .filter_map(|(what, version)| Some(format!("{what}: {}", one_line(&version?))));
                print(Vec::from_iter(lines).join("\n"))?
            }
        };
        outcome.map(drop)
    }
}
