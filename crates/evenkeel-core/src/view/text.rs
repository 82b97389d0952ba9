//! Text for people, before a terminal or a browser lays it out.

use evenkeel_api::WorkloadReference;
use jiff::Timestamp;

use crate::object::manifest::group;
use crate::report::overview::Count;

pub const TAKES_WHOLE_SIGHT: &str = "takes the right to list Clusters, Works and all bindings";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Block {
    Lines(Vec<String>),
    /// The header may be empty.
    Table {
        header: Vec<String>,
        rows: Vec<Vec<String>>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Section {
    pub heading: String,
    pub blocks: Vec<Block>,
}

impl Block {
    pub fn line(text: impl Into<String>) -> Self {
        Self::Lines(vec![text.into()])
    }

    pub fn table(header: Vec<String>, rows: impl IntoIterator<Item = Vec<String>>) -> Self {
        Self::Table { header, rows: rows.into_iter().collect() }
    }
}

/// A table's row, from anything that can be shown.
#[macro_export]
macro_rules! row {
    ($($cell:expr),* $(,)?) => { vec![$($cell.to_string()),*] };
}
pub use row;

/// `deployment/web`
pub fn name(workload: &WorkloadReference) -> String {
    format!("{}/{}", workload.kind.to_lowercase(), workload.name)
}

/// `deployment/web in shop`
pub fn title(workload: &WorkloadReference) -> String {
    match workload.namespace.as_str() {
        "" => name(workload),
        namespace => format!("{} in {namespace}", name(workload)),
    }
}

/// `deployment/web -n shop`, for a command to be copied.
pub fn arguments(workload: &WorkloadReference) -> String {
    argument_list(workload).join(" ")
}

/// The same, word by word.
pub fn argument_list(workload: &WorkloadReference) -> Vec<String> {
    match workload.namespace.as_str() {
        "" => row![full_name(workload)],
        namespace => row![full_name(workload), "-n", namespace],
    }
}

/// A name that a command cannot mistake. Another project's kind may have a namesake, so it has its group.
pub fn full_name(workload: &WorkloadReference) -> String {
    match group(&workload.api_version) {
        group if group.contains('.') => {
            format!("{}.{group}/{}", workload.kind.to_lowercase(), workload.name)
        }
        _ => name(workload),
    }
}

/// A cell is never empty, so that columns can be cut by their position.
pub fn or_dash(text: &str) -> &str {
    if text.is_empty() { "-" } else { text }
}

/// Ready over wanted, such as `2/3`.
pub fn fraction(Count { ready, wanted }: Count) -> String {
    format!("{ready}/{wanted}")
}

pub fn workloads(count: usize) -> String {
    format!("{count} workload{}", if count == 1 { "" } else { "s" })
}

/// The time since `then`, as briefly as kubectl tells it.
pub fn age(then: Option<Timestamp>, now: Timestamp) -> String {
    let Some(then) = then else { return "-".into() };
    match now.duration_since(then).as_secs().max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..10_800 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}
