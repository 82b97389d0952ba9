//! The log of `run` and `agent`.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::io;
use std::panic::{self, PanicHookInfo};
use std::sync::atomic::{AtomicBool, Ordering};

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt;
use tracing_subscriber::prelude::*;

use crate::terminal::output::note;

static IS_JSON: AtomicBool = AtomicBool::new(false);

#[derive(clap::Args)]
pub(crate) struct Logging {
    /// error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: Level,
    /// With json, each line on stderr is one object
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    logging_format: Format,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Logging {
    pub(crate) fn start(&self) {
        let lines = fmt::layer().with_writer(io::stderr);
        let lines = match self.logging_format {
            Format::Text => lines.boxed(),
            Format::Json => lines.json().flatten_event(true).with_span_list(false).boxed(),
        };
        // Only our own lines: kube's can quote a whole object, which may be a Secret.
        let ours = Targets::new().with_target("evenkeel", self.log_level);
        tracing_subscriber::registry().with(lines).with(ours).init();
        if self.logging_format == Format::Json {
            IS_JSON.store(true, Ordering::Relaxed);
            panic::set_hook(Box::new(log_panic));
        }
    }
}

/// The last words of any command.
pub(crate) fn report_fatal(error: &anyhow::Error) {
    if IS_JSON.load(Ordering::Relaxed) {
        tracing::error!(fatal = true, "{error:#}");
    } else {
        note(format!("error: {error:#}"));
    }
}

fn log_panic(panic: &PanicHookInfo) {
    let backtrace = Backtrace::capture();
    let is_captured = backtrace.status() == BacktraceStatus::Captured;
    tracing::error!(
        panic = true,
        location = panic.location().map(ToString::to_string),
        backtrace = is_captured.then(|| backtrace.to_string()),
        "{}",
        panic.payload_as_str().unwrap_or("a panic"),
    );
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use serde_json::Value;

    use super::*;

    const IN_CHILD: &str = "EVENKEEL_TEST_LOGGING";

    /// The log and the hook belong to a whole process, so the test runs itself as another.
    #[test]
    fn a_json_log_has_one_object_a_line_for_a_panic_too_and_nothing_of_a_librarys() {
        if std::env::var_os(IN_CHILD).is_some() {
            Logging { log_level: Level::DEBUG, logging_format: Format::Json }.start();
            tracing::debug_span!("reconcile", key = "shop/web")
                .in_scope(|| tracing::warn!("two\n\"lines\""));
            tracing::error!(target: "kube_client", "hunter2");
            std::thread::spawn(|| panic!("it broke")).join().unwrap_err();
            return report_fatal(&anyhow::anyhow!("cause").context("the end"));
        }
        let mut child = Command::new(std::env::current_exe().unwrap());
        child.args(["--nocapture", "a_json_log_has_one_object"]);
        let log = child.env(IN_CHILD, "1").env("RUST_BACKTRACE", "1").output().unwrap().stderr;
        let lines = str::from_utf8(&log).unwrap().lines();
        let lines: Vec<Value> = lines.map(|line| serde_json::from_str(line).unwrap()).collect();

        let messages = Vec::from_iter(lines.iter().map(|it| it["message"].clone()));
        assert_eq!(messages, ["two\n\"lines\"", "it broke", "the end: cause"]);
        assert!(lines[0]["level"] == "WARN" && lines[0]["span"]["key"] == "shop/web");
        assert!(lines[1]["panic"] == true && lines[1]["backtrace"].is_string(), "{}", lines[1]);
        assert!(lines[2]["fatal"] == true && lines[2]["timestamp"].is_string());
    }
}
