//! What one member has of one workload: its pods, and their latest lines.

use std::time::Duration;

use anyhow::{Context, anyhow};
use evenkeel_core::object::manifest::{self, Identity};
use evenkeel_core::view::logs::Containers;
use evenkeel_ops::reading::members::{Member, Row, Table};
use evenkeel_ops::reading::pods::{Lineage, pod_kind};
use evenkeel_runtime::{describe, escaped, segment};
use futures::future::join_all;
use jiff::Timestamp;
use serde_json::Value;
use tokio::time::timeout;

pub(crate) const PODS_LOGGED: usize = 2;
const LINES: usize = 20;
/// For one pod, when it has been chosen.
const MORE_LINES: usize = 200;
const MOST_LOG_BYTES: usize = 1 << 20;
const LONGEST_LINE: usize = 2000;
const LOG_WITHIN: Duration = Duration::from_secs(4);

pub(crate) struct Local {
    /// As kubectl has them.
    pub(crate) columns: Vec<String>,
    /// Those that are not ready are first.
    pub(crate) pods: Vec<Pod>,
    pub(crate) logs: Vec<Log>,
}

pub(crate) struct Pod {
    pub(crate) name: String,
    pub(crate) is_ready: bool,
    pub(crate) cells: Vec<String>,
}

pub(crate) struct Log {
    /// `POD/CONTAINER`
    pub(crate) source: String,
    pub(crate) lines: Result<Vec<(Option<Timestamp>, String)>, String>,
}

impl Local {
    /// If `chosen` names a pod, the logs are of all that pod's containers.
    pub(super) async fn read(
        member: &Member,
        lineage: Option<&Lineage>,
        chosen: &str,
    ) -> anyhow::Result<Self> {
        let mut table = match lineage {
            Some(lineage) => lineage.table(member).await?,
            None => Table::default(),
        };
        table.rows.sort_by_key(|row| is_ready(&row.object));
        let pod = |row: &Row| Pod {
            name: Identity::of(&row.object).name.into(),
            is_ready: is_ready(&row.object),
            cells: table.cells(row, false),
        };
        let (containers, lines) = if chosen.is_empty() {
            (Containers::Default, LINES)
        } else {
            (Containers::All, MORE_LINES)
        };
        let mut logs = Vec::new();
        let logged = table
            .rows
            .iter()
            .filter(|row| chosen.is_empty() || Identity::of(&row.object).name == chosen);
        for Row { object, .. } in logged.take(PODS_LOGGED) {
            for log in containers.logs(object, false) {
                logs.push(Log::read(member, Identity::of(object), log.container, log.lack, lines));
            }
        }
        let logs = join_all(logs).await;
        Ok(Self {
            columns: table.header(false).map(Into::into).collect(),
            pods: table.rows.iter().map(pod).collect(),
            logs,
        })
    }
}

fn is_ready(pod: &Value) -> bool {
    let mut conditions =
        manifest::at(pod, &["status", "conditions"]).as_array().into_iter().flatten();
    conditions.any(|it| it["type"] == "Ready" && it["status"] == "True")
        || manifest::at(pod, &["status", "phase"]) == "Succeeded"
}

impl Log {
    async fn read(
        member: &Member,
        pod: Identity<'_>,
        container: &str,
        lack: Option<String>,
        lines: usize,
    ) -> Self {
        let read = async {
            if let Some(lack) = lack {
                return Err(anyhow!(lack));
            }
            let pods = member.remote(&pod_kind()).collection_path(pod.namespace)?;
            let query = format!(
                "container={}&tailLines={lines}&limitBytes={MOST_LOG_BYTES}&timestamps=true",
                escaped(container)
            );
            let path = format!("{pods}/{}/log?{query}", segment(pod.name)?);
            let answer = timeout(LOG_WITHIN, member.client.get_bytes(&path)).await;
            let bytes =
                answer.ok().with_context(|| format!("gives no answer in {LOG_WITHIN:?}"))?;
            let bytes = bytes.map_err(|error| anyhow!("cannot be read: {}", describe(&error)))?;
            Ok(String::from_utf8_lossy(&bytes).lines().take(lines).map(stamped).collect())
        };
        Self {
            source: format!("{}/{container}", pod.name),
            lines: read.await.map_err(|error| error.to_string()),
        }
    }
}

fn stamped(line: &str) -> (Option<Timestamp>, String) {
    let split = line.split_once(' ').and_then(|(stamp, text)| Some((stamp.parse().ok()?, text)));
    let (at, text) = split.map_or((None, line), |(at, text)| (Some(at), text));
    let cut = if text.chars().nth(LONGEST_LINE).is_some() { "…" } else { "" };
    (at, format!("{text:.LONGEST_LINE$}{cut}"))
}
