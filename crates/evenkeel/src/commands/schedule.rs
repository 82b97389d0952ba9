//! `evenkeel schedule`: Karmada's placement for given objects, without a hub.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::PathBuf;

use anyhow::{Context, anyhow, bail, ensure};
use evenkeel_api::{Binding, Cluster};
use evenkeel_core::schedule::{Dialect, Mode, Request, schedule};
use serde::{Deserialize, Serialize};

/// Room for 1,000 clusters that each list every API they serve.
const MAX_LINE_MIB: u64 = 64;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// JSON Lines of {"clusters": [...], "binding": {...}}, up to 64 MiB each [default: stdin]
    file: Option<PathBuf>,
    /// Add the reasons to each answer, as "why"
    #[arg(long)]
    explain: bool,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with clusters and a binding")]
struct Case {
    clusters: Vec<Cluster>,
    binding: Binding,
}

#[derive(Serialize)]
struct Answer {
    #[serde(flatten)]
    outcome: Outcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    why: Option<Vec<String>>,
}

#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
enum Outcome {
    Placed {
        clusters: Vec<Share>,
        #[serde(skip_serializing_if = "Option::is_none")]
        affinity_name: Option<String>,
    },
    Failed {
        error: &'static str,
    },
}

/// Unlike the API's type, this spells out zero replicas.
#[derive(Serialize)]
struct Share {
    name: String,
    replicas: i32,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    match args.file.filter(|path| path.as_os_str() != "-") {
        Some(path) => {
            let source = path.display().to_string();
            let file = File::open(path).with_context(|| format!("cannot read {source}"))?;
            answer_all(BufReader::new(file), &source, args.explain)
        }
        None => answer_all(io::stdin().lock(), "stdin", args.explain),
    }
}

/// Stops at the first bad line, so that every answer is in the same position as its question.
fn answer_all(mut input: impl BufRead, source: &str, explain: bool) -> anyhow::Result<()> {
    let mut output = io::stdout().lock();
    let mut line = Vec::new();
    for number in 1_u64.. {
        line.clear();
        let length = (input.by_ref().take((MAX_LINE_MIB << 20) + 1).read_until(b'\n', &mut line))
            .with_context(|| format!("cannot read {source}"))?;
        if length == 0 {
            break;
        }
        let Some(case) = parse(&line).with_context(|| format!("{source}, line {number}"))? else {
            continue;
        };
        match writeln!(output, "{}", serde_json::to_string(&answer(&case, explain))?) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => break,
            written => written.context("cannot write the answer")?,
        }
    }
    Ok(())
}

/// `None` for a blank line.
fn parse(line: &[u8]) -> anyhow::Result<Option<Case>> {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    ensure!(line.len() as u64 <= MAX_LINE_MIB << 20, "longer than the limit of {MAX_LINE_MIB} MiB");
    let text = str::from_utf8(line).map_err(|_| anyhow!("not UTF-8 text"))?;
    let text = text.trim_start_matches('\u{feff}').trim_end();
    if text.is_empty() {
        return Ok(None);
    }
    let mut json = serde_json::Deserializer::from_str(text);
    let case: Case = serde_path_to_error::deserialize(&mut json).map_err(|error| {
        let is_in_field = error.inner().is_data() && error.path().iter().len() > 0;
        let field = if is_in_field { format!("{}: ", error.path()) } else { String::new() };
        anyhow!("{field}{}", describe(error.inner()))
    })?;
    json.end().map_err(|error| anyhow!(describe(&error)))?;

    let mut names = BTreeSet::new();
    for (index, cluster) in case.clusters.iter().enumerate() {
        match cluster.metadata.name.as_deref().unwrap_or_default() {
            "" => bail!("clusters[{index}]: missing metadata.name"),
            name => {
                ensure!(names.insert(name), "clusters[{index}]: a second cluster named {name:?}")
            }
        }
    }
    Ok(Some(case))
}

/// The parser's own message would call every line "line 1".
fn describe(error: &serde_json::Error) -> String {
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause);
    if error.is_data() {
        cause.into()
    } else {
        format!("expected one whole JSON object per line: {cause} at column {}", error.column())
    }
}

fn answer(
    Case { clusters, binding: Binding { spec, status, .. } }: &Case,
    explain: bool,
) -> Answer {
    let mode = match (&spec.reschedule_triggered_at, &status.last_scheduled_time) {
        (Some(asked), Some(served)) if asked.0.as_second() > served.0.as_second() => Mode::Fresh,
        _ => Mode::Steady,
    };
    let current_term = Some(status.scheduler_observing_affinity_name.as_str());
    let clusters: Vec<&Cluster> = clusters.iter().collect();
    match schedule(&Request { spec, mode, current_term }, &clusters, &Dialect::Karmada) {
        Ok(decision) => {
            let skipped = decision.skipped.iter().map(ToString::to_string);
            let verdicts = decision.verdicts.iter().map(ToString::to_string);
            let why = explain.then(|| skipped.chain(verdicts).collect());
            let clusters = (decision.clusters.into_iter())
                .map(|target| Share { name: target.name, replicas: target.replicas })
                .collect();
            Answer { outcome: Outcome::Placed { clusters, affinity_name: decision.term }, why }
        }
        Err(failure) => {
            let error = match failure.reason() {
                "SchedulerError" => "Other",
                reason => reason,
            };
            let why = explain.then(|| failure.attempts.iter().map(ToString::to_string).collect());
            Answer { outcome: Outcome::Failed { error }, why }
        }
    }
}
