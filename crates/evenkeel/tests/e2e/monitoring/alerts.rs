//! The alert rules, their runbook, and the chart's objects for Prometheus.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::{RULES, in_repository, queries, read, rules, with_bad_image};
use crate::chart::{DEDICATED, render};
use crate::harness::{Fleet, Output, WEB, condition, eventually, run};
use crate::staging::{binding, even_policy, named, text};

const CASES: &str = "crates/evenkeel/tests/e2e/monitoring/alert_cases.yaml";

fn promtool(args: &[&str], file: Option<&Path>, input: &str) -> Output {
    let mut promtool = Command::new("promtool");
    promtool.args(args).args(file);
    run(promtool, input)
}

fn promtool_on(args: &[&str], content: &Value) -> Output {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, content.to_string()).unwrap();
    promtool(args, Some(file.path()), "")
}

#[test]
fn every_alert_has_a_runbook_entry_and_cases_that_fire_and_stay_quiet() {
    let (rules, runbook) = (rules(), read("docs/tasks/alerts.md"));
    let entries = runbook.lines().filter_map(|line| line.strip_prefix("### "));
    assert_eq!(Vec::from_iter(entries), Vec::from_iter(rules.iter().map(|it| text(&it["alert"]))));

    let cases: Value = serde_saphyr::from_str(&read(CASES)).unwrap();
    let cases = cases["tests"].as_array().unwrap().iter();
    let cases = Vec::from_iter(cases.flat_map(|it| it["alert_rule_test"].as_array().unwrap()));
    for rule in &rules {
        let name = text(&rule["alert"]);
        let link = format!("docs/tasks/alerts.md#{}", name.to_lowercase());
        assert_eq!(rule["annotations"]["runbook"], link);
        let own = cases.iter().filter(|it| it["alertname"] == name);
        let outcomes = BTreeSet::from_iter(own.map(|it| it["exp_alerts"][0].is_null()));
        assert_eq!(outcomes.len(), 2, "{name}");
    }
}

#[test]
#[ignore = "needs promtool on the PATH"]
fn the_rules_pass_their_cases_and_the_dashboards_queries_are_valid() {
    promtool(&["check", "rules", "--lint-fatal"], Some(&in_repository(RULES)), "").success();
    promtool(&["test", "rules"], Some(&in_repository(CASES)), "").success();

    let recorded = queries::of_panels().into_iter().enumerate().map(|(number, query)| {
        let expression = query.expression.replace("$__rate_interval", "5m");
        json!({"record": format!("panel{number}"), "expr": expression})
    });
    let panels = json!({"groups": [{"name": "panels", "rules": Value::from_iter(recorded)}]});
    promtool_on(&["check", "rules"], &panels).success();
}

#[test]
#[ignore = "needs promtool on the PATH"]
fn the_real_page_is_well_formed_and_fires_an_alert_for_a_bad_image() {
    let fleet = Fleet::shared();
    fleet.hub.apply(even_policy(named(&[1, 2])));
    fleet.hub.apply(with_bad_image("web"));
    eventually("word of the image", || {
        condition(&binding(&fleet, WEB), "PodsStarting")["status"] == "False"
    });
    let namespace = format!("namespace=\"{}\"", fleet.namespace);
    let page = eventually("its series", || {
        Some(fleet.metrics_page()).filter(|it| it.contains(&namespace))
    });
    promtool(&["check", "metrics"], None, &page).success();

    let unchanging = |line: &str| {
        let (series, value) = line.rsplit_once(' ').unwrap();
        let (name, labels) = series.split_once('{').unwrap_or((series, "}"));
        json!({"series": format!("{name}{{job=\"evenkeel\",{labels}"), "values": format!("{value}+0x20")})
    };
    let series = page.lines().filter(|line| !line.starts_with('#')).map(unchanging);
    let firing = json!({
        "expr": format!("count by (alertname) (ALERTS{{alertstate=\"firing\",{namespace}}})"),
        "eval_time": "20m",
        "exp_samples": [{"labels": "{alertname=\"EvenkeelWorkloadsDegraded\"}", "value": 1}],
    });
    let case = json!({"interval": "1m", "input_series": Value::from_iter(series), "promql_expr_test": [firing]});
    let cases = json!({"rule_files": [in_repository(RULES)], "tests": [case]});
    promtool_on(&["test", "rules"], &cases).success();
}

fn selects(selector: &Value, labels: &Value) -> bool {
    selector.as_object().unwrap().iter().all(|(key, value)| labels[key] == *value)
}

#[test]
#[ignore = "needs helm and promtool on the PATH"]
fn the_charts_monitor_reaches_the_metrics_port_and_its_rules_ask_for_that_job() {
    assert!(!render(DEDICATED).success().contains("monitoring.coreos.com"));
    let values =
        "monitoring.serviceMonitor=true,monitoring.prometheusRule=true,monitoring.labels.team=sre";
    let chart = render(&format!("{DEDICATED},{values}")).success();
    let objects: Vec<Value> = serde_saphyr::from_multiple(&chart).unwrap();
    let the = |kind: &str, is_it: &dyn Fn(&Value) -> bool| {
        let found = Vec::from_iter(objects.iter().filter(|it| it["kind"] == kind && is_it(it)));
        assert_eq!(found.len(), 1, "{kind}");
        found[0]["spec"].clone()
    };
    let with_name = |list: &Value, name: &Value| {
        list.as_array().unwrap().iter().find(|it| it["name"] == *name).unwrap().clone()
    };
    let is_labelled = |it: &Value| it["metadata"]["labels"]["team"] == "sre";

    let monitor = the("ServiceMonitor", &is_labelled);
    let (selector, endpoint) = (&monitor["selector"]["matchLabels"], &monitor["endpoints"][0]);
    let service = the("Service", &|it| selects(selector, &it["metadata"]["labels"]));
    let pods = the("Deployment", &|it| {
        selects(&service["selector"], &it["spec"]["template"]["metadata"]["labels"])
    });
    let container = &pods["template"]["spec"]["containers"][0];
    let target = &with_name(&service["ports"], &endpoint["port"])["targetPort"];
    let port = &with_name(&container["ports"], target)["containerPort"];
    let flag = json!(format!("--metrics-bind-address=:{port}"));
    assert!(container["args"].as_array().unwrap().contains(&flag), "{container}");
    assert_eq!(endpoint["honorLabels"], true);

    let job = format!("job={}", endpoint["relabelings"][0]["replacement"]);
    let rendered = the("PrometheusRule", &is_labelled);
    let file = read(RULES).replace("job=\"evenkeel\"", &job);
    assert!(file.contains("job=\"default/a\""));
    assert_eq!(rendered, serde_saphyr::from_str::<Value>(&file).unwrap());
    promtool_on(&["check", "rules"], &rendered).success();
}
