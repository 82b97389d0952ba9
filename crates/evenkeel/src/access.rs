//! Finding an API server the way kubectl does.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use evenkeel_runtime::Client;
use kube::config::{KubeConfigOptions, Kubeconfig};

const FIRST_ANSWER_WITHIN: Duration = Duration::from_secs(15);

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
}

impl HubAccess {
    pub(crate) async fn connect(&self) -> anyhow::Result<Client> {
        let mut config = load(self.kubeconfig.as_deref(), self.context.as_deref()).await?;
        config.auth_info.impersonate = self.user.clone().or(config.auth_info.impersonate);
        greet(config).await
    }
}

pub(crate) async fn connect(
    kubeconfig: Option<&Path>,
    context: Option<&str>,
) -> anyhow::Result<Client> {
    greet(load(kubeconfig, context).await?).await
}

/// A client for a server that has just answered.
async fn greet(config: kube::Config) -> anyhow::Result<Client> {
    let client = Client::new(config)?;
    let server = &client.config().cluster_url;
    match tokio::time::timeout(FIRST_ANSWER_WITHIN, client.get_bytes("/api")).await {
        Ok(Ok(_)) => Ok(client),
        Ok(Err(error @ evenkeel_runtime::Error::Refused { .. })) => {
            bail!("{server} refused us: {error}")
        }
        Ok(Err(error)) => Err(error.into()),
        Err(_) => bail!("cannot reach {server}: no answer in {FIRST_ANSWER_WITHIN:?}"),
    }
}

async fn load(kubeconfig: Option<&Path>, context: Option<&str>) -> anyhow::Result<kube::Config> {
    let file = match kubeconfig {
        Some(path) => Kubeconfig::read_from(path),
        None => Kubeconfig::read(),
    };
    let file = match file {
        Ok(file) => file,
        Err(error) => {
            let in_a_pod = kube::Config::incluster()
                .ok()
                .filter(|_| kubeconfig.is_none() && context.is_none());
            // A parser's message quotes the file, which holds credentials.
            let cause = error.to_string().lines().next().unwrap_or_default().to_owned();
            return in_a_pod.ok_or_else(|| anyhow!("{cause}; set KUBECONFIG or pass --kubeconfig"));
        }
    };
    let known = || file.contexts.iter().map(|named| named.name.as_str()).collect::<Vec<_>>();
    let Some(name) = context.or(file.current_context.as_deref()).filter(|name| !name.is_empty())
    else {
        bail!("the kubeconfig has no current context; name one of: {}", known().join(", "));
    };
    if !known().contains(&name) {
        bail!("the kubeconfig has no context {name:?}; it has: {}", known().join(", "));
    }
    let options = KubeConfigOptions { context: Some(name.to_owned()), ..Default::default() };
    let failure = format!("cannot use context {name:?}");
    kube::Config::from_custom_kubeconfig(file, &options).await.context(failure)
}
