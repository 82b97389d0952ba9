//! `evenkeel kubeconfig-plugin`, hidden: it stands between kube and a kubeconfig's exec plugin.
//!
//! kube quotes the stdout of a plugin that fails, which may hold a token. Any request can run the
//! plugin again, and its error may end in a log or an event, so kube never gets to see that output.

use std::path::PathBuf;
use std::process::Stdio;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use kube::client::AuthError;
use kube::config::ExecConfig;
use serde::{Deserialize, Serialize};
use tokio::process::Command;

use crate::terminal::output::{one_line, print};

pub(crate) const NAME: &str = "kubeconfig-plugin";
/// Time for a login in a browser. A plugin that hung for longer would keep credentials from being renewed.
const ANSWER_WITHIN: Duration = Duration::from_secs(300);

#[derive(clap::Args)]
pub(crate) struct Args {
    program: String,
    arguments: Vec<String>,
}

/// As much of an ExecCredential as kube uses.
#[derive(Deserialize, Serialize)]
struct Credential {
    status: Status,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    expiration_timestamp: Option<String>,
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
}

impl Args {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let Self { program, arguments } = self;
        let mut plugin = Command::new(&program);
        let running = plugin.args(arguments).stdout(Stdio::piped()).kill_on_drop(true).spawn();
        let running = running.with_context(|| format!("cannot run {program}"))?;
        let output = tokio::time::timeout(ANSWER_WITHIN, running.wait_with_output()).await;
        let output =
            output.map_err(|_| anyhow!("{program} gave no answer in {ANSWER_WITHIN:?}"))??;
        ensure!(output.status.success(), "{program} ended with {}", output.status);
        let credential: Credential = serde_saphyr::from_slice(&output.stdout)
            .map_err(|_| anyhow!("what {program} printed is not an ExecCredential"))?;
        // kube panics on one that is no header value.
        let mut token = credential.status.token.iter().flat_map(|token| token.bytes());
        ensure!(
            token.all(|byte| byte.is_ascii_graphic()),
            "the token that {program} printed is not one word of ASCII"
        );
        print(serde_json::to_string(&credential)?).map(drop)
    }
}

/// Makes kube run the plugin through this command.
pub(crate) fn interpose(plugin: &mut ExecConfig) -> anyhow::Result<()> {
    let Some(program) = plugin.command.take() else { return Ok(()) };
    // Looked up once: the answer changes when an upgrade replaces the file.
    static OURS: LazyLock<Option<PathBuf>> = LazyLock::new(|| std::env::current_exe().ok());
    let ours = OURS.as_ref().context("cannot find this program's own path")?;
    plugin.command = Some(ours.to_str().context("this program's own path is not UTF-8")?.into());
    plugin.args.get_or_insert_default().splice(..0, [NAME.into(), "--".into(), program]);
    Ok(())
}

/// Gives a plugin's failure in its own words, since kube's would blame this program.
pub(crate) fn reword(error: anyhow::Error) -> anyhow::Error {
    let Some(AuthError::AuthExecRun { out, .. }) = error.chain().find_map(|it| it.downcast_ref())
    else {
        return error;
    };
    // An interactive plugin's stderr has been shown already, and is empty here.
    match one_line(String::from_utf8_lossy(&out.stderr).trim()).as_str() {
        "" => anyhow!("the kubeconfig's exec plugin failed"),
        said => anyhow!("the kubeconfig's exec plugin failed: {said}"),
    }
}
