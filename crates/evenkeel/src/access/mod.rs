//! Connecting to an API server, and keeping up with the hub's credentials.

pub(crate) mod exec_plugin;
pub(crate) mod kubeconfig;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{bail, ensure};
use evenkeel_ops::membership::Connection;
use evenkeel_ops::reading::HubReader;
use evenkeel_runtime::{Client, Error};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use crate::access::kubeconfig::{Loaded, Source};

const FIRST_ANSWER_WITHIN: Duration = Duration::from_secs(15);
const READ_AGAIN_EVERY: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[command(next_help_heading = "Hub access")]
pub(crate) struct HubAccess {
    /// The hub's kubeconfig [default: $KUBECONFIG, then ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    pub(crate) kubeconfig: Option<PathBuf>,
    /// The hub's context [default: the current one]
    #[arg(long, value_name = "NAME", alias = "karmada-context")]
    context: Option<String>,
    /// The user to act as on the hub
    #[arg(long = "as", value_name = "USER")]
    user: Option<String>,
    /// A group to act in, with --as; can be repeated
    #[arg(long = "as-group", value_name = "GROUP", requires = "user")]
    groups: Vec<String>,
}

struct Login {
    source: Source,
    /// A user and their groups.
    acts_as: Option<(String, Vec<String>)>,
}

impl HubAccess {
    /// The client follows its kubeconfig for as long as the process runs.
    pub(crate) async fn connect(&self) -> anyhow::Result<Client> {
        self.login()?.connect().await
    }

    fn login(&self) -> anyhow::Result<Login> {
        let source = Source::find(self.kubeconfig.as_deref(), self.context.as_deref())?;
        Ok(Login { source, acts_as: self.user.clone().map(|user| (user, self.groups.clone())) })
    }

    /// With the flags that choose the same hub and user, even once another context is the current one.
    pub(crate) async fn reader_with_flags(&self) -> anyhow::Result<(HubReader, Vec<String>)> {
        // A watch retries by itself, and says so in the log.
        let log = tracing_subscriber::fmt::layer().without_time().with_target(false);
        let warnings = Targets::new().with_target("evenkeel", LevelFilter::WARN);
        tracing_subscriber::registry().with(log.with_writer(std::io::stderr)).with(warnings).init();

        let login = self.login()?;
        let flags = self.flags(login.source.context());
        Ok((HubReader::new(login.connect().await?).await?, flags))
    }

    fn flags(&self, context: Option<&str>) -> Vec<String> {
        let kubeconfig = self.kubeconfig.as_ref().map(|it| it.to_string_lossy().into_owned());
        let given = [
            ("kubeconfig", kubeconfig),
            ("context", context.map(String::from)),
            ("as", self.user.clone()),
        ];
        let groups = self.groups.iter().map(|group| ("as-group", Some(group.clone())));
        given
            .into_iter()
            .chain(groups)
            .filter_map(|(flag, value)| Some([format!("--{flag}"), value?]))
            .flatten()
            .collect()
    }

    /// For a command that reads or follows the hub.
    pub(crate) async fn reader(&self) -> anyhow::Result<HubReader> {
        Ok(self.reader_with_flags().await?.0)
    }
}

impl Login {
    async fn connect(self) -> anyhow::Result<Client> {
        let client = greet(self.load().await?).await?;
        tokio::spawn(self.follow(client.clone()));
        Ok(client)
    }

    async fn load(&self) -> anyhow::Result<kube::Config> {
        let mut config = self.source.load().await?.config;
        if let Some((user, groups)) = self.acts_as.clone() {
            config.auth_info.impersonate = Some(user);
            if !groups.is_empty() {
                config.auth_info.impersonate_groups = Some(groups);
            }
        }
        Ok(config)
    }

    async fn follow(self, hub: Client) {
        let mut last_complaint = None;
        loop {
            tokio::time::sleep(READ_AGAIN_EVERY).await;
            let complaint = self.renew(&hub).await.err().map(|error| format!("{error:#}"));
            if let Some(cause) = complaint.as_ref().filter(|_| complaint != last_complaint) {
                tracing::warn!("keeping the credentials as they were: {cause}");
            }
            last_complaint = complaint;
        }
    }

    async fn renew(&self, hub: &Client) -> anyhow::Result<()> {
        let config = self.load().await?;
        // All that is cached, and the lease, would be another server's.
        ensure!(
            config.cluster_url == hub.config().cluster_url,
            "the kubeconfig now names the server {}, and going there takes a restart",
            config.cluster_url
        );
        let hub = hub.clone();
        let renewal = tokio::task::spawn_blocking(move || hub.renew(config)).await?;
        if renewal.map_err(|error| exec_plugin::reword(error.into()))? {
            tracing::info!("the credentials are renewed");
        }
        Ok(())
    }
}

/// A client that follows its kubeconfig, or its pod's token, for as long as the process runs.
pub(crate) async fn follow(
    kubeconfig: Option<&Path>,
    context: Option<&str>,
) -> anyhow::Result<Client> {
    Login { source: Source::find(kubeconfig, context)?, acts_as: None }.connect().await
}

pub(crate) async fn connect(
    kubeconfig: Option<&Path>,
    context: Option<&str>,
) -> anyhow::Result<Connection> {
    let Loaded { config, named_proxy } = Source::find(kubeconfig, context)?.load().await?;
    Ok(Connection { client: greet(config).await?, proxy: named_proxy })
}

/// A client for a server that has just answered.
async fn greet(config: kube::Config) -> anyhow::Result<Client> {
    let client = Client::new(config).map_err(|error| exec_plugin::reword(error.into()))?;
    match client.greet(FIRST_ANSWER_WITHIN).await {
        Ok(()) => Ok(client),
        Err(error @ Error::Refused { .. }) => {
            bail!("{} refused us: {error}", client.config().cluster_url)
        }
        Err(error) => Err(error.into()),
    }
}
