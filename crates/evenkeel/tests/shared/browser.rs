//! Headless Chromium, through `chromedriver` on the PATH. It can reach loopback alone.

use std::os::unix::fs::MetadataExt;
use std::process::Command;

use anyhow::{Context, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::page::{Serving, client};

pub(crate) struct Browser {
    session: String,
    _driver: Serving,
    _profile: TempDir,
}

impl Browser {
    pub(crate) fn start() -> anyhow::Result<Self> {
        let (mut command, profile) = (Command::new("chromedriver"), tempfile::tempdir()?);
        command.arg("--port=0").env("TMPDIR", profile.path());
        let driver = Serving::start(command, |line| {
            let port = line.split_once("successfully on port ")?.1.trim_end_matches('.');
            Some(format!("http://127.0.0.1:{port}/session"))
        })?;
        let mut flags = vec![
            "--headless",
            "--window-size=1440,1000",
            "--hide-scrollbars",
            "--disable-dev-shm-usage",
            "--disable-background-networking",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ];
        // Chromium refuses to run as root with its sandbox.
        flags.extend((profile.path().metadata()?.uid() == 0).then_some("--no-sandbox"));
        let wanted = json!({"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "SEVERE"}});
        let session = post(&driver.address, &json!({"capabilities": {"alwaysMatch": wanted}}))?;
        let id =
            session.get("sessionId").and_then(Value::as_str).context("no session has begun")?;
        Ok(Self { session: format!("{}/{id}", driver.address), _driver: driver, _profile: profile })
    }

    /// A command of the WebDriver protocol.
    pub(crate) fn command(&self, path: &str, body: &Value) -> anyhow::Result<Value> {
        post(&format!("{}/{path}", self.session), body)
    }

    pub(crate) fn open(&self, address: &str) -> anyhow::Result<()> {
        self.command("url", &json!({"url": address})).map(drop)
    }

    /// Runs a function's body in the page. A promise is waited for.
    pub(crate) fn run(&self, script: &str, arguments: Value) -> anyhow::Result<Value> {
        self.command("execute/sync", &json!({"script": script, "args": arguments}))
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _unless_it_has_ended = client().delete(&self.session).call();
    }
}

fn post(address: &str, body: &Value) -> anyhow::Result<Value> {
    let mut reply =
        client().post(address).content_type("application/json").send(body.to_string())?;
    let answer: Value = serde_json::from_reader(reply.body_mut().as_reader())?;
    let value = answer.get("value").cloned().unwrap_or_default();
    ensure!(reply.status().is_success(), "{}", value.get("message").unwrap_or(&value));
    Ok(value)
}
