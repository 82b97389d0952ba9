//! Finding an API server the way kubectl does.

use std::env;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use evenkeel_runtime::Client;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

use crate::commands::exec_plugin;

const FIRST_ANSWER_WITHIN: Duration = Duration::from_secs(15);
const ADVICE: &str = "set KUBECONFIG or pass --kubeconfig";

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
async fn greet(mut config: kube::Config) -> anyhow::Result<Client> {
    if let Some(plugin) = &mut config.auth_info.exec {
        exec_plugin::interpose(plugin)?;
    }
    let client = Client::new(config).map_err(|error| exec_plugin::reword(error.into()))?;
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
    let paths = paths(kubeconfig)?;
    if paths.is_empty() {
        ensure!(context.is_none(), "there is no ~/.kube/config; {ADVICE}");
        return kube::Config::incluster()
            .map_err(|_| anyhow!("there is no ~/.kube/config and no service account; {ADVICE}"));
    }
    let file = read(&paths)?;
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

/// The files to read. Empty only if none is named and there is no default one.
fn paths(kubeconfig: Option<&Path>) -> anyhow::Result<Vec<PathBuf>> {
    if let Some(path) = kubeconfig {
        return Ok(vec![path.into()]);
    }
    let variable = env::var_os("KUBECONFIG").unwrap_or_default();
    let mut named: Vec<_> =
        env::split_paths(&variable).filter(|path| !path.as_os_str().is_empty()).collect();
    if named.is_empty() {
        let default = env::home_dir().map(|home| home.join(".kube/config"));
        return Ok(Vec::from_iter(default.filter(|path| path.exists())));
    }
    // One that cannot be looked for stays, so that reading it says why.
    named.retain(|path| path.try_exists().unwrap_or(true));
    ensure!(!named.is_empty(), "no file of KUBECONFIG={} exists; {ADVICE}", variable.display());
    Ok(named)
}

/// Merges the files. The first to set a value wins.
fn read(paths: &[PathBuf]) -> anyhow::Result<Kubeconfig> {
    let mut merged = Kubeconfig::default();
    for path in paths {
        merged =
            Kubeconfig::read_from(path).and_then(|next| merged.merge(next)).map_err(|error| {
                let cause = match error {
                    KubeconfigError::ReadConfig(cause, _) => cause.to_string(),
                    // A parser's message quotes the file, which holds credentials.
                    error => error.to_string().lines().next().unwrap_or_default().to_owned(),
                };
                anyhow!("cannot read {}: {cause}; {ADVICE}", path.display())
            })?;
    }
    if merged.contexts.is_empty() {
        let shown: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
        bail!("the kubeconfig {} is empty: it has no contexts; {ADVICE}", shown.join(":"));
    }
    Ok(merged)
}
