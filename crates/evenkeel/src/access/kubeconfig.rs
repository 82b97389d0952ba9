//! Reading kubeconfigs the way kubectl does.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use http::Uri;
use kube::config::{AuthInfo, KubeConfigOptions, Kubeconfig, KubeconfigError};

use crate::access::exec_plugin;

const ADVICE: &str = "set KUBECONFIG or pass --kubeconfig";

/// Where one server's address and credentials are. It is settled once, so that a later
/// `kubectl config use-context` cannot turn a running command on another cluster.
pub(crate) enum Source {
    ServiceAccount,
    Files {
        paths: Vec<PathBuf>,
        context: String,
    },
    /// A pipe can be read only once.
    Piped {
        file: Box<Kubeconfig>,
        context: String,
    },
}

pub(crate) struct Loaded {
    pub(crate) config: kube::Config,
    /// The kubeconfig's own. The one in `config` may be from this process's environment.
    pub(crate) named_proxy: Option<Uri>,
}

impl Source {
    pub(crate) fn find(kubeconfig: Option<&Path>, context: Option<&str>) -> anyhow::Result<Self> {
        let paths = paths(kubeconfig)?;
        if paths.is_empty() {
            ensure!(context.is_none(), "there is no ~/.kube/config; {ADVICE}");
            return Ok(Self::ServiceAccount);
        }
        let file = read(&paths)?;
        let Some(context) = context.or(file.current_context.as_deref()).filter(|it| !it.is_empty())
        else {
            bail!("the kubeconfig has no current context; name one of: {}", names(&file));
        };
        let context = context.to_owned();
        Ok(if paths.iter().all(|path| path.is_file()) {
            Self::Files { paths, context }
        } else {
            Self::Piped { file: file.into(), context }
        })
    }

    pub(crate) fn context(&self) -> Option<&str> {
        match self {
            Self::ServiceAccount => None,
            Self::Files { context, .. } | Self::Piped { context, .. } => Some(context),
        }
    }

    /// What it says now.
    pub(crate) async fn load(&self) -> anyhow::Result<Loaded> {
        let (mut file, context) = match self {
            Self::ServiceAccount => {
                let config = kube::Config::incluster().map_err(|_| {
                    anyhow!("there is no ~/.kube/config and no service account; {ADVICE}")
                })?;
                return Ok(Loaded { config, named_proxy: None });
            }
            Self::Files { paths, context } => (read(paths)?, context),
            Self::Piped { file, context } => (Kubeconfig::clone(file), context),
        };
        if file.contexts.iter().all(|named| named.name != *context) {
            bail!("the kubeconfig has no context {context:?}; it has: {}", names(&file));
        }
        // Templates leave such fields empty, and kubectl takes those for absent.
        for cluster in file.clusters.iter_mut().filter_map(|named| named.cluster.as_mut()) {
            cluster.certificate_authority_data.take_if(|data| data.is_empty());
            cluster.tls_server_name.take_if(|name| name.is_empty());
        }
        let named_proxy = proxy_of(&file, context).and_then(|url| url.parse().ok());
        let options = KubeConfigOptions { context: Some(context.clone()), ..Default::default() };
        let config = kube::Config::from_custom_kubeconfig(file, &options).await;
        let mut config = config.with_context(|| format!("cannot use context {context:?}"))?;
        // kube lets NO_PROXY overrule it, and kubectl does not.
        config.proxy_url = named_proxy.clone().or(config.proxy_url);
        ensure!(
            config.root_cert.is_none() || !config.accept_invalid_certs,
            "context {context:?} has both a certificate authority and insecure-skip-tls-verify; remove one"
        );
        // Like kubectl, send no credential in the clear.
        if config.cluster_url.scheme_str() == Some("http") {
            let AuthInfo { impersonate, impersonate_groups, .. } = config.auth_info;
            config.auth_info = AuthInfo { impersonate, impersonate_groups, ..AuthInfo::default() };
        }
        if let Some(plugin) = &mut config.auth_info.exec {
            exec_plugin::interpose(plugin)?;
        }
        Ok(Loaded { config, named_proxy })
    }
}

fn proxy_of<'a>(file: &'a Kubeconfig, context: &str) -> Option<&'a str> {
    let context = file.contexts.iter().find(|named| named.name == context)?.context.as_ref()?;
    let cluster = file.clusters.iter().find(|named| named.name == context.cluster)?;
    cluster.cluster.as_ref()?.proxy_url.as_deref()
}

fn names(file: &Kubeconfig) -> String {
    file.contexts.iter().map(|named| named.name.as_str()).collect::<Vec<_>>().join(", ")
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
