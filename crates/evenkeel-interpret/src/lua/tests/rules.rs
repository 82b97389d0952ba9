//! The core's rules and admission, on real scripts.

use evenkeel_api::{AggregatedStatus, Health};
use evenkeel_core::admission::validate_customization;
use evenkeel_core::interpret::kinds::{Summing, Tally};
use jiff::Timestamp;

use super::*;

const REPLICAS: (&str, &str) = (
    "replicaResource",
    "function GetReplicas(w) return w.spec.size, {resourceRequest = {cpu = 2}} end",
);
const REVISION: (&str, &str) =
    ("replicaRevision", "function ReviseReplica(w, n) w.spec.size = n return w end");
const HEALTH: (&str, &str) =
    ("healthInterpretation", "function InterpretHealth(w) return w.status.up end");

fn needs(name: &str) -> String {
    format!(
        "function GetDependencies() return {{{{apiVersion = 'v1', kind = 'Secret', name = '{name}'}}}} end"
    )
}

#[test]
fn each_script_replaces_its_own_rule() {
    let sum = "function AggregateStatus(w, items)
        w.status = {members = items and items[1].clusterName .. items[1].status.up or 'none'}
        return w
    end";
    let rules = rules(&[
        REPLICAS,
        REVISION,
        ("retention", "function Retain(new, old) new.spec.ip = old.spec.ip return new end"),
        ("statusReflection", "function ReflectStatus(w) return {up = w.spec.size} end"),
        ("statusAggregation", sum),
    ]);
    let demand = rules.demand(&widget()).unwrap();
    assert_eq!(
        json!([demand.replicas, demand.requirements]),
        json!([6, {"resourceRequest": {"cpu": "2"}}])
    );

    let mut copy = widget();
    rules.resize(&mut copy, 2).unwrap();
    rules.retain(&mut copy, &json!({"spec": {"size": 9, "ip": "a"}})).unwrap();
    assert_eq!(copy["spec"], json!({"size": 2, "ip": "a"}));

    let status = rules.reflect(&copy).unwrap();
    let east = [AggregatedStatus { cluster_name: "east".into(), status, ..Default::default() }];
    for (members, expected) in [(&east[..], "east2"), (&[], "none")] {
        let summed = rules.aggregate(
            &widget(),
            members,
            Summing {
                tally: Tally::Sum,
                release: evenkeel_core::interpret::kinds::Release::AsReported,
                now: Timestamp::UNIX_EPOCH,
            },
        );
        assert_eq!(summed, Ok(Some(json!({"members": expected}))));
    }
}

#[test]
fn dependencies_add_up_and_one_failure_gives_no_partial_list() {
    let with = |rules: Rules, name: &str, script: &str| {
        rules.with(Arc::new(customization(name, &[("dependencyInterpretation", script)])), &Sandbox)
    };
    let none = with(Rules::of(&widget()), "a", "function GetDependencies() return {} end");
    assert_eq!(none.dependencies(&widget()), Ok(Vec::new()));

    let all = with(with(with(none, "b", &needs("y")), "c", &needs("x")), "d", &needs("y"));
    let names: Vec<_> =
        all.dependencies(&widget()).unwrap().into_iter().map(|it| it.name).collect();
    assert_eq!(names, ["x", "y"]);
    assert_eq!(
        with(all, "e", &needs("")).dependencies(&widget()).unwrap_err().to_string(),
        "GetDependencies of the customization e failed: dependency 1 needs a name or a labelSelector"
    );
}

#[test]
fn a_wrong_answer_is_a_failure_and_changes_nothing() {
    let demand = |answer| {
        let script = format!("function GetReplicas() return {answer} end");
        rules(&[("replicaResource", &script)]).demand(&widget()).unwrap_err().cause.to_string()
    };
    assert_eq!(demand("nil"), "it returned nil, not a number");
    assert_eq!(demand("-1"), "it returned -1 replicas");
    assert_eq!(demand("2^31"), "it returned 2147483648 replicas");
    assert!(demand("1, {resourceRequest = {cpu = 'x'}}").contains("resourceRequest.cpu"));

    for body in ["w.spec.size = 0", "return w.spec", "w.metadata.name = 'other' return w"] {
        let (script, mut copy) = (format!("function ReviseReplica(w) {body} end"), widget());
        assert!(rules(&[("replicaRevision", &script)]).resize(&mut copy, 1).is_err(), "{body}");
        assert_eq!(copy, widget());
    }
}

#[test]
fn components_are_those_that_a_binding_can_store() {
    let components = |answer: &str| {
        let script = format!("function GetComponents(w) return {answer} end");
        let demand = rules(&[("componentResource", &script)]).demand(&widget());
        demand.map(|it| json!(it.components)).map_err(|error| error.cause.to_string())
    };
    let needs = "replicaRequirements = {resourceRequest = {cpu = '1'}}";
    assert_eq!(
        components(&format!(
            "{{{{name = 'head', replicas = 1}}, {{name = 'worker', replicas = w.spec.size, {needs}}}}}"
        )),
        Ok(json!([
            {"name": "head", "replicas": 1},
            {"name": "worker", "replicas": 6, "replicaRequirements": {"resourceRequest": {"cpu": "1"}}},
        ]))
    );
    assert_eq!([components("nil"), components("{}")], [Ok(json!([])), Ok(json!([]))]);
    for (answer, why) in [
        ("7", "it returned a number, not a list"),
        ("{{name = '', replicas = 1}}", "component 1 needs a name of at most 32 characters"),
        ("{{name = 'a', replicas = 1}, {name = 'a', replicas = 1}}", "two components are named a"),
        ("{{name = 'a', replicas = -1}}", "component a has -1 replicas"),
    ] {
        assert_eq!(components(answer), Err(why.into()));
    }
}

#[test]
fn health_that_predates_the_spec_is_unknown() {
    let condition = |generation| json!({"type": "Ready", "observedGeneration": generation});
    for (status, expected) in [
        (json!({"up": true}), Health::Healthy),
        (json!({"up": true, "observedGeneration": 2}), Health::Healthy),
        (json!({"up": true, "observedGeneration": 1}), Health::Unknown),
        (json!({"up": true, "observedGeneration": "1"}), Health::Unknown),
        (json!({"up": true, "conditions": [condition(1)]}), Health::Unknown),
        (json!({"up": true, "conditions": [condition(1), condition(2)]}), Health::Healthy),
        (json!({"up": false, "observedGeneration": 1}), Health::Unhealthy),
    ] {
        let mut object = widget();
        object["status"] = status;
        assert_eq!(rules(&[HEALTH]).health(&object), Ok(expected), "{object}");
    }
}

#[test]
fn admission_refuses_rivals_and_bad_syntax_and_warns_of_gaps() {
    let dependency = ("dependencyInterpretation", "error('compiled, never run')");
    let mut other_version = customization("v2", &[REPLICAS]);
    other_version.spec.target.api_version = "example.com/v2".into();
    let stored = [customization("first", &[HEALTH, dependency]), other_version];
    let judge = |name, scripts: &[(&str, &str)]| {
        validate_customization(&json!(customization(name, scripts)), None, &stored, &Sandbox)
            .map(|warnings| warnings.into_iter().map(|it| it.path).collect::<Vec<_>>().join(" "))
            .unwrap_or_else(|refusal| refusal.to_string())
    };
    assert_eq!(judge("first", &[HEALTH]), "");
    assert_eq!(judge("second", &[dependency, REPLICAS, REVISION, (HEALTH.0, "")]), "");
    assert_eq!(
        judge("second", &[HEALTH]),
        "conflicting with InterpreterOperation(InterpretHealth) of existing ResourceInterpreterCustomization(first)"
    );
    assert_eq!(
        judge("second", &[("retention", "function Retain(")]),
        "InterpreterOperation(Retain) Lua script error: script:1: <name> or '...' expected near '<eof>'"
    );
    assert_eq!(judge("second", &[REPLICAS]), "spec.customizations.replicaRevision");
    assert_eq!(judge("first", &[REPLICAS, REVISION]), "spec.customizations.healthInterpretation");
    assert_eq!(judge("second", &[("componentResource", "--")]), "");
}
