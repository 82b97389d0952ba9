//! Runs programs as a user would.

use std::io::{Seek, Write};
use std::process::Command;
use std::time::Duration;

use super::block_on;

pub(crate) const EVENKEEL: &str = env!("CARGO_BIN_EXE_evenkeel");
/// Long enough for `lab up` to download its binaries first.
const PATIENCE: Duration = Duration::from_secs(600);

#[derive(Debug)]
#[must_use = "check it with `success` or `failure`"]
pub(crate) struct Output {
    command: String,
    /// `None` if a signal ended the program.
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Output {
    /// The stdout of a command that must have succeeded.
    #[track_caller]
    pub(crate) fn success(&self) -> String {
        assert!(self.code == Some(0), "{}", self.account());
        self.stdout.clone()
    }

    /// The stderr of a command that must have failed, and not by a panic.
    #[track_caller]
    pub(crate) fn failure(&self) -> String {
        assert!(matches!(self.code, Some(1..=100)), "{}", self.account());
        self.stderr.clone()
    }

    fn account(&self) -> String {
        let Self { command, code, stdout, stderr } = self;
        format!("{command} ended with {code:?}\n--- stdout\n{stdout}--- stderr\n{stderr}")
    }
}

/// Runs `evenkeel` with no cluster in reach.
pub(crate) fn evenkeel(args: &[&str]) -> Output {
    let mut command = Command::new(EVENKEEL);
    command.args(args).env("KUBECONFIG", "/nonexistent").env_remove("KUBERNETES_SERVICE_HOST");
    run(command, "")
}

/// Runs a command to its end, with `input` as its stdin.
pub(crate) fn run(command: Command, input: &str) -> Output {
    let mut stdin = tempfile::tempfile().unwrap();
    stdin.write_all(input.as_bytes()).unwrap();
    stdin.rewind().unwrap();

    let shown = format!("{command:?}");
    let mut command = tokio::process::Command::from(command);
    command.stdin(stdin).kill_on_drop(true);
    let output = block_on(async { tokio::time::timeout(PATIENCE, command.output()).await });
    let output = output.unwrap_or_else(|_| panic!("{shown} did not end")).unwrap();
    Output {
        command: shown,
        code: output.status.code(),
        stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
        stderr: without_klog(&String::from_utf8_lossy(&output.stderr)),
    }
}

/// On a busy machine kubectl logs requests that it went on to repeat.
fn without_klog(stderr: &str) -> String {
    let klog = regex_lite::Regex::new(r"(?m)^[EWI]\d{4} \d\d:.*\n").unwrap();
    klog.replace_all(stderr, "").into_owned()
}
