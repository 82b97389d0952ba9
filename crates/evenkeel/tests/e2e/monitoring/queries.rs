//! Checks what the rules, the dashboard and the manual name against a real `/metrics`.

use std::collections::{BTreeMap, BTreeSet};

use evenkeel_core::report::overview::WorkloadState as State;
use evenkeel_core::report::vitals::Trouble;
use evenkeel_core::rollout::Phase;
use evenkeel_core::work::state::WorkState;
use regex_lite::Regex;
use serde_json::Value;

use super::{read, rules};
use crate::staging::text;

/// Prometheus adds these.
const OF_THE_TARGET: [&str; 2] = ["job", "instance"];
const KEYWORDS: [&str; 6] = ["and", "or", "unless", "offset", "sum", "max"];

pub(super) struct Query {
    pub(super) expression: String,
    /// A legend or a summary, which names labels.
    caption: String,
}

pub(super) fn of_panels() -> Vec<Query> {
    let dashboard = dashboard();
    let panels = dashboard["panels"].as_array().unwrap().iter().filter(|it| it["type"] != "row");
    let query = |target: &Value| Query {
        expression: text(&target["expr"]).into(),
        caption: target["legendFormat"].as_str().unwrap_or_default().into(),
    };
    panels.flat_map(|panel| panel["targets"].as_array().unwrap()).map(query).collect()
}

fn dashboard() -> Value {
    serde_json::from_str(&read("integrations/grafana-dashboard.json")).unwrap()
}

fn of_variables() -> Vec<Query> {
    let dashboard = dashboard();
    let all = dashboard["templating"]["list"].as_array().unwrap().iter();
    let query = |variable: &Value| {
        let arguments = text(&variable["query"]).strip_prefix("label_values(").unwrap();
        let (series, label) = arguments.trim_end_matches(')').rsplit_once(", ").unwrap();
        Query { expression: series.into(), caption: format!("{{{{{label}}}}}") }
    };
    all.filter(|it| it["type"] == "query").map(query).collect()
}

fn of_rules() -> Vec<Query> {
    let query = |rule: &Value| Query {
        expression: text(&rule["expr"]).into(),
        caption: text(&rule["annotations"]["summary"]).into(),
    };
    rules().iter().map(query).collect()
}

/// The first group of each match.
fn found<'a>(pattern: &str, text: &'a str) -> Vec<&'a str> {
    let pattern = Regex::new(pattern).unwrap();
    pattern.captures_iter(text).filter_map(|it| Some(it.get(1)?.as_str())).collect()
}

/// The labels of each series' name.
fn labels_on(page: &str) -> BTreeMap<&str, BTreeSet<&str>> {
    let mut labels = BTreeMap::<_, BTreeSet<_>>::new();
    for line in page.lines().filter(|line| !line.starts_with('#')) {
        let name = line.split(['{', ' ']).next().unwrap();
        labels.entry(name).or_default().extend(found(r#"[{,](\w+)=""#, line));
    }
    labels
}

/// Not every state has a series at once, so these are taken from the types.
fn values_of(metric: &str, label: &str) -> Option<String> {
    use State::{Ready, Unschedulable};
    match (metric, label) {
        ("evenkeel_workloads", "state") => Some(format!("{:?}", [Ready, Unschedulable])),
        ("evenkeel_workloads_in_trouble", "trouble") => Some(format!("{:?}", Trouble::ALL)),
        ("evenkeel_works", "state") => Some(format!("{:?}", WorkState::ALL)),
        ("evenkeel_releases", "phase") => Some(format!("{:?}", Phase::ALL)),
        _ => None,
    }
}

/// What a query names that the page does not have.
fn unknown_in(Query { expression, caption }: &Query, page: &str) -> Vec<String> {
    let (served, mut unknown) = (labels_on(page), Vec::new());
    let grouping = r"\b(?:by|on) \(([^)]*)\)";
    let noise = Regex::new(&format!(r"{grouping}|\[[^\]]*\]|\w+\(|\b\d[\w.]*")).unwrap();
    let selectors = noise.replace_all(expression, " ");
    let mut in_reach = BTreeSet::from(OF_THE_TARGET);
    for selector in found(r"(\w+(?:\{[^}]*\})?)", &selectors) {
        let (metric, matchers) = selector.split_once('{').unwrap_or((selector, ""));
        let Some(labels) = served.get(metric) else {
            unknown.extend((!KEYWORDS.contains(&metric)).then(|| metric.into()));
            continue;
        };
        in_reach.extend(labels);
        for matcher in found(r#"(\w+[=!~]+"[^"]*)""#, matchers) {
            let (label, values) = (found(r"(\w+)", matcher)[0], matcher.split_once('"').unwrap().1);
            let known = values_of(metric, label).unwrap_or_default();
            let is_known = |value| found(r"(\w+)", &known).contains(&value);
            let is_right = OF_THE_TARGET.contains(&label)
                || labels.contains(label)
                    && (values.starts_with('$') || values.split('|').all(is_known));
            unknown.extend((!is_right).then(|| format!("{matcher}\"")));
        }
    }
    let grouped = found(grouping, expression).into_iter().flat_map(|list| list.split(", "));
    let named = grouped.chain(found(r"(?:\{\{|\$labels\.)(\w+)", caption));
    unknown.extend(named.filter(|it| !in_reach.contains(it)).map(String::from));
    unknown
}

#[track_caller]
pub(super) fn assert_all_are_answered_by(page: &str) {
    for query in [of_rules(), of_panels(), of_variables()].iter().flatten() {
        assert_eq!(unknown_in(query, page), [""; 0], "in {}", query.expression);
    }
}

/// The manual has one row for each metric, with its type and labels.
#[track_caller]
pub(super) fn assert_the_manual_lists(page: &str) {
    let (labels, manual) = (labels_on(page), read("docs/reference/metrics.md"));
    let row = |declared: &str| {
        let (name, kind) = declared.split_once(' ').unwrap();
        let own = labels.get(name).or_else(|| labels.get(&*format!("{name}_count")));
        let own = own.unwrap_or_else(|| panic!("{name} has no series"));
        let own = Vec::from_iter(own.iter().map(|label| format!(" `{label}`")));
        format!("| `{name}` | {kind} |{} |", own.join(","))
    };
    let served = BTreeSet::from_iter(found(r"# TYPE (.*)", page).into_iter().map(row));
    let listed = found(r"(?m)^(\| `\w+` \| (?:gauge|counter|histogram) \|[^|]*\|)", &manual);
    let listed = BTreeSet::from_iter(listed.into_iter().map(String::from));
    assert_eq!(Vec::from_iter(served.symmetric_difference(&listed)), [""; 0]);
}

#[test]
fn a_wrong_metric_label_or_state_is_noticed() {
    let page = "evenkeel_works{member_cluster=\"a\",state=\"Applied\"} 1";
    for (expression, caption, unknown) in [
        (r#"max by (job, state) (evenkeel_works{state=~"Refused|Pending"}) > 0"#, "{{state}}", ""),
        ("rate(evenkeel_work[5m])", "", "evenkeel_work"),
        (r#"evenkeel_works{cluster="$member"}"#, "", r#"cluster="$member""#),
        (r#"evenkeel_works{state="Refuse"}"#, "", r#"state="Refuse""#),
        ("sum by (cluster) (evenkeel_works)", "", "cluster"),
        ("evenkeel_works", "{{ $labels.cluster }}", "cluster"),
    ] {
        let query = Query { expression: expression.into(), caption: caption.into() };
        assert_eq!(unknown_in(&query, page).concat(), unknown, "{expression}");
    }
}
