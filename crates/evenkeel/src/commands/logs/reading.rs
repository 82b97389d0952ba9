//! Opening one container's log, and printing its lines.

use std::fmt;
use std::io::{self, IsTerminal};
use std::pin::Pin;
use std::time::Duration;

use anyhow::anyhow;
use evenkeel_core::object::manifest::Identity;
use evenkeel_core::view::logs::Containers;
use evenkeel_ops::reading::members::Member;
use futures::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{Api, LogParams};
use serde_json::Value;
use tokio::time::timeout;

use crate::terminal::output::{Reader, one_line, print};

/// A longer line is printed in pieces.
const LONGEST_LINE: u64 = 1 << 20;

/// One run of one container.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Source {
    cluster: String,
    pod: String,
    container: String,
    /// The pod's UID, and how often the container has restarted.
    run: (String, i64),
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&one_line(&format!("[{}/{}/{}]", self.cluster, self.pod, self.container)))
    }
}

pub(super) struct Log {
    pub(super) source: Source,
    pub(super) is_running: bool,
    /// Why there is nothing to read.
    pub(super) lack: Option<String>,
    member: Member,
}

type Lines = Pin<Box<dyn AsyncBufRead + Send>>;

#[derive(Debug, thiserror::Error)]
#[error("status {0}")]
pub(super) struct Refused(pub(super) u16);

/// Which containers' logs are read, and how.
#[derive(Clone)]
pub(super) struct Reading {
    pub(super) namespace: String,
    pub(super) params: LogParams,
    pub(super) containers: Containers,
    pub(super) patience: Duration,
}

impl Reading {
    pub(super) fn logs(&self, pods: &[(Member, Vec<Value>)]) -> Vec<Log> {
        let mut logs = Vec::new();
        for (member, pod) in
            pods.iter().flat_map(|(member, pods)| pods.iter().map(move |pod| (member, pod)))
        {
            let uid = pod.pointer("/metadata/uid").map(Value::to_string).unwrap_or_default();
            for log in self.containers.logs(pod, self.params.previous) {
                let source = Source {
                    cluster: member.name.clone(),
                    pod: Identity::of(pod).name.into(),
                    container: log.container.into(),
                    run: (uid.clone(), log.restarts),
                };
                logs.push(Log {
                    source,
                    is_running: log.is_running,
                    lack: log.lack,
                    member: member.clone(),
                });
            }
        }
        logs
    }

    /// With `since`, a log that was read up to then.
    pub(super) async fn open(&self, log: &Log, since: Option<Timestamp>) -> anyhow::Result<Lines> {
        let Source { pod, container, .. } = &log.source;
        let mut params = LogParams { container: Some(container.clone()), ..self.params.clone() };
        if since.is_some() {
            (params.since_time, params.since_seconds, params.tail_lines) = (since, None, None);
        }
        let pods = Api::<Pod>::namespaced(log.member.client.kube_apart(), &self.namespace);
        match timeout(self.patience, pods.log_stream(pod, &params))
            .await
            .map_err(|_| self.silence())?
        {
            Err(kube::Error::Api(status)) => {
                Err(anyhow!(Refused(status.code)).context(status.message))
            }
            opened => Ok(Box::pin(opened?)),
        }
    }

    pub(super) async fn print(&self, source: &Source, mut lines: Lines) -> anyhow::Result<Reader> {
        let (mut line, is_terminal) = (Vec::new(), io::stdout().is_terminal());
        let patience = if self.params.follow { Duration::MAX } else { self.patience };
        loop {
            let mut bounded = (&mut lines).take(LONGEST_LINE);
            if timeout(patience, bounded.read_until(b'\n', &mut line))
                .await
                .map_err(|_| self.silence())??
                == 0
            {
                return Ok(Reader::Listening);
            }
            let text = String::from_utf8_lossy(&line);
            let text = text.trim_end_matches(['\r', '\n']);
            // A pod must not steer the terminal.
            let text = if is_terminal {
                text.replace(|it: char| it.is_control() && it != '\t', " ")
            } else {
                text.into()
            };
            if print(format_args!("{source} {text}"))? == Reader::Gone {
                return Ok(Reader::Gone);
            }
            line.clear();
        }
    }

    fn silence(&self) -> anyhow::Error {
        anyhow!("no answer in {:?}", self.patience)
    }
}
