//! A running program that has printed where it serves.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use anyhow::Context;

pub(crate) struct Serving {
    pub(crate) process: Child,
    pub(crate) address: String,
}

impl Serving {
    /// `address` finds it in a line of the program's stdout.
    pub(crate) fn start(
        mut command: Command,
        address: impl Fn(&str) -> Option<String>,
    ) -> anyhow::Result<Self> {
        let process = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn();
        let process =
            process.with_context(|| format!("cannot start {}", command.get_program().display()))?;
        let mut serving = Self { process, address: String::new() };
        let mut lines =
            BufReader::new(serving.process.stdout.take().context("it has no stdout")?).lines();
        let found = lines.by_ref().map_while(Result::ok).find_map(|line| address(&line));
        serving.address = found.with_context(|| format!("{command:?} has printed no address"))?;
        std::thread::spawn(move || lines.map_while(Result::ok).count());
        Ok(serving)
    }

    /// `evenkeel ui`, whose first line is its address.
    pub(crate) fn page(command: Command) -> anyhow::Result<Self> {
        Self::start(command, |line| Some(line.into()))
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        let _unless_it_has_ended = self.process.kill().and_then(|()| self.process.wait());
    }
}

/// For loopback: it uses no proxy, follows no redirect and takes any status.
pub(crate) fn client() -> ureq::Agent {
    ureq::Agent::config_builder()
        .proxy(None)
        .max_redirects(0)
        .http_status_as_error(false)
        .build()
        .into()
}
