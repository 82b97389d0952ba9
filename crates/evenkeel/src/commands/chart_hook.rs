//! `evenkeel chart-hook`, which the Helm chart's Jobs run.

use anyhow::Context;
use evenkeel_api::ObjectKey;
use evenkeel_ops::install::chart::{self, Files, HubKeys};
use evenkeel_server::registration::WebhookUrl;

use super::init::{StartingHub, report};
use crate::access::{self, HubAccess};
use crate::terminal::output::print;

#[derive(clap::Subcommand)]
pub(crate) enum Hook {
    /// Make a dedicated hub's keys in the host cluster, where they are missing
    MakeKeys(Keys),
    /// Have the hub encrypt the Secrets that it stored without its current key
    EncryptSecrets(StartingHub),
    /// Remove the hub's webhooks, if they call this URL
    RemoveWebhooks {
        #[arg(long, value_name = "URL")]
        webhook_url: WebhookUrl,
        #[command(flatten)]
        hub: HubAccess,
    },
}

#[derive(clap::Args)]
pub(crate) struct Keys {
    /// The release whose labels the Secrets get
    #[arg(long, value_name = "NAME")]
    release: String,
    /// The count of the chart's etcd members, or the prefix in your own etcd
    #[arg(long, value_name = "COUNT|PREFIX")]
    etcd: String,
    /// The Secret for the API server's certificate and its users' tokens
    #[arg(long, value_name = "NAME")]
    access_secret: String,
    /// The Secret for etcd's certificate and the key that encrypts Secrets
    #[arg(long, value_name = "NAME")]
    storage_secret: String,
    /// The Secret for the certificate that the API server shows to the proxy
    #[arg(long, value_name = "NAME")]
    front_proxy_secret: String,
    /// The name by which the kubeconfigs call the hub
    #[arg(long, value_name = "HOST")]
    hub_host: String,
    /// Another name for the hub's certificate
    #[arg(long, value_name = "HOST")]
    hub_alias: Vec<String>,
    /// A name for etcd's certificate
    #[arg(long, value_name = "HOST")]
    etcd_host: Vec<String>,
}

impl Hook {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::MakeKeys(keys) => keys.make().await,
            Self::EncryptSecrets(hub) => {
                let count = chart::encrypt_secrets(&hub.connect().await?).await?;
                print(format!("Secrets stored with the current key: {count}")).map(drop)
            }
            Self::RemoveWebhooks { webhook_url, hub } => {
                let count = chart::remove_webhooks(&hub.connect().await?, &webhook_url).await?;
                print(format!("Webhook configurations removed: {count}")).map(drop)
            }
        }
    }
}

impl Keys {
    async fn make(self) -> anyhow::Result<()> {
        let (host, now) = (access::connect(None, None).await?.client, jiff::Timestamp::now());
        let key = |name| ObjectKey::new(&host.config().default_namespace, name);
        let access = Files::for_access(&self.hub_host, &self.hub_alias, now);
        let storage = Files::for_storage(&self.etcd_host, now);
        let keys = HubKeys {
            release: self.release,
            access: (key(&self.access_secret), access.context("cannot make the hub's keys")?),
            storage: (key(&self.storage_secret), storage.context("cannot make etcd's keys")?),
            front_proxy: (
                key(&self.front_proxy_secret),
                Files::for_front_proxy(now).context("cannot make the front proxy's keys")?,
            ),
            etcd: self.etcd,
        };
        Ok(keys.store(&host, report).await?)
    }
}
