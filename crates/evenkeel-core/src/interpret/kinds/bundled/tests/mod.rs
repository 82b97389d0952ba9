mod pods;
mod statuses;

use evenkeel_api::{AggregatedStatus, Health};
use serde_json::{Value, json};

use crate::binding::traits::Traits;
use crate::interpret::kinds::{self, Release, Run, Source, Summing, Tally};
use crate::interpret::template::Template;

const ROLLOUT: &str = "argoproj.io/v1alpha1 Rollout";
const WORKFLOW: &str = "argoproj.io/v1alpha1 Workflow";
const CLONE_SET: &str = "apps.kruise.io/v1beta1 CloneSet";
const UNITED: &str = "apps.kruise.io/v1alpha1 UnitedDeployment";
const FLINK: &str = "flink.apache.org/v1beta1 FlinkDeployment";
const RELEASE: &str = "helm.toolkit.fluxcd.io/v2 HelmRelease";
const PYTORCH: &str = "kubeflow.org/v1 PyTorchJob";
const RAY_CLUSTER: &str = "ray.io/v1 RayCluster";
const RAY_JOB: &str = "ray.io/v1 RayJob";
const SPARK: &str = "sparkoperator.k8s.io/v1beta2 SparkApplication";
const VOLCANO: &str = "batch.volcano.sh/v1alpha1 Job";

/// At generation 2, as a template and as a copy of that template.
fn object(kind: &str, spec: Value, status: Value) -> Value {
    let (api_version, kind) = kind.split_once(' ').unwrap();
    let annotations = json!({"resourcetemplate.karmada.io/generation": "2"});
    let metadata =
        json!({"namespace": "shop", "name": "web", "generation": 2, "annotations": annotations});
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec, "status": status})
}

fn holding(kind: &str) -> Value {
    json!({"conditions": [{"type": kind, "status": "True"}]})
}

/// Members named a, b and so on, with these copies. Null stands for one that has not reported.
fn members(copies: &[Value]) -> Vec<AggregatedStatus> {
    let member = |(name, copy): (char, &Value)| AggregatedStatus {
        cluster_name: name.into(),
        status: kinds::of(copy).reflect(copy),
        ..Default::default()
    };
    ('a'..).zip(copies).map(member).collect()
}

/// The template's next status, which a later pass over the same reports must not change.
fn shown(template: &Value, copies: &[Value], tally: Tally) -> Option<Value> {
    let (rules, members) = (kinds::of(template), members(copies));
    let at =
        |second| Summing { tally, release: Release::AsReported, now: crate::testing::at(second) };
    let status = rules.aggregate(template, &members, at(0))?;
    let mut stored = template.clone();
    stored["status"] = status.clone();
    assert_eq!(rules.aggregate(&stored, &members, at(9)).as_ref(), Some(&status));
    Some(status)
}

/// The names in the manual's table, each with its project.
fn documented() -> Vec<(&'static str, &'static str)> {
    let page = include_str!("../../../../../../../docs/reference/third-party-kinds.md");
    let table = page.split("## The kinds").nth(1).unwrap().lines().skip(4);
    let mut project = "";
    let rows = table.take_while(|row| !row.is_empty()).flat_map(|row| {
        let cells = Vec::from_iter(row.split('|').map(str::trim));
        project = if cells[1].is_empty() { project } else { cells[1] };
        let names = cells[2].split(", ").filter(|it| it.starts_with(char::is_uppercase));
        Vec::from_iter(names.map(|name| (project, name)))
    });
    rows.collect()
}

/// The `apiVersion` and `kind` of everything that the manual lists.
fn every_kind() -> Vec<String> {
    const GROUPS: [&str; 12] = [
        "apps.kruise.io",
        "argoproj.io",
        "batch.volcano.sh",
        "flink.apache.org",
        "helm.toolkit.fluxcd.io",
        "keda.sh",
        "kubeflow.org",
        "kustomize.toolkit.fluxcd.io",
        "kyverno.io",
        "ray.io",
        "source.toolkit.fluxcd.io",
        "sparkoperator.k8s.io",
    ];
    let find = |(project, kind)| {
        let mut versions = GROUPS.iter().map(|group| format!("{group}/v9"));
        let found =
            versions.find(|it| kinds::named(it, kind).source() == Source::Bundled { project });
        format!("{} {kind}", found.unwrap_or_else(|| panic!("{project} has no {kind}")))
    };
    documented().into_iter().map(find).collect()
}

#[test]
fn every_kind_in_the_manual_has_rules_in_any_version() {
    assert_eq!(every_kind().len(), 30);
    assert_eq!(kinds::named("argoproj.io/v1alpha1", "Application").source(), Source::Generic);
}

#[test]
fn nothing_that_runs_pods_is_healthy_or_done_before_its_controller_has_spoken() {
    for kind in every_kind().iter().filter(|it| !it.ends_with("CronJob")) {
        let new = object(kind, json!({}), Value::Null);
        let rules = kinds::of(&new);
        assert!(!rules.runs_pods() || rules.health(&new) == Health::Unhealthy, "{kind}");
        assert!(rules.run(&Value::Null).is_none_or(|run| run == Run::NothingDone), "{kind}");
    }
}

/// Every field that some rule reads, with a value of the wrong type or size.
#[test]
fn no_field_of_a_wrong_type_is_fatal() {
    let fields = "replicas template conditions workerGroupSpecs headGroupSpec tasks driver executor \
        jobManager taskManager job resource resources memory podTemplate spec observedGeneration \
        parallelism numOfHosts replicaStatuses pytorchReplicaSpecs message rulecount workloadRef";
    let nest = |inner: &Value| fields.split(' ').map(|it| (it, inner.clone())).collect::<Value>();
    let odd = [json!(i64::MAX), json!(i64::MIN), json!("9e99é"), json!([[1], "x", null])];
    for wrong in odd.iter().flat_map(|it| [it.clone(), nest(it), nest(&nest(it))]) {
        for kind in every_kind() {
            let mut copy = object(&kind, wrong.clone(), wrong.clone());
            let rules = kinds::of(&copy);
            let report = rules.reflect(&copy).unwrap();
            assert!(report.is_object());
            _ = (rules.health(&copy), rules.counts(&report), rules.run(&report));
            _ = (rules.components(&copy), rules.dependencies(&copy), rules.requirements(&copy));
            let summing = Summing {
                tally: Tally::Sum,
                release: Release::AsReported,
                now: crate::testing::at(0),
            };
            rules.aggregate(&copy, &members(&[copy.clone(), copy.clone()]), summing);
            let existing = copy.clone();
            rules.retain(&mut copy, &existing);
        }
    }
}

#[test]
fn what_cannot_be_divided_or_run_twice_is_known() {
    let subsets = |size| json!({"replicas": 4, "topology": {"subsets": [{"replicas": size}]}});
    let claims = json!({"volumes": [{"volumeClaimName": "data"}]});
    for (kind, spec, wanted) in [
        (ROLLOUT, json!({"replicas": 1}), json!({})),
        (RELEASE, json!({}), json!({})),
        (UNITED, subsets(json!("50%")), json!({})),
        (UNITED, subsets(json!(2)), json!({"indivisible": true})),
        ("apps.kruise.io/v1beta1 StatefulSet", json!({}), json!({"singleton": true})),
        ("apps.kruise.io/v1beta1 AdvancedCronJob", json!({}), json!({"indivisible": true})),
        ("apps.kruise.io/v1beta1 BroadcastJob", json!({"parallelism": 2}), json!({})),
        (WORKFLOW, json!({"parallelism": 4}), json!({"indivisible": true})),
        (VOLCANO, claims, json!({"indivisible": true, "hasClaims": true})),
        (FLINK, json!({}), json!({"indivisible": true})),
        (FLINK, json!({"job": {}}), json!({"indivisible": true, "singleton": true})),
        (
            SPARK,
            json!({"restartPolicy": {"type": "Always"}}),
            json!({"indivisible": true, "singleton": true, "restarts": true}),
        ),
    ] {
        let template = Template::new(object(kind, spec, Value::Null)).unwrap();
        assert_eq!(json!(Traits::find(&template, &Default::default(), &[])), wanted, "{kind}");
    }
}

#[test]
fn a_count_that_the_user_left_open_stays_open_at_its_default() {
    for (spec, share, wanted) in [
        (json!({}), 1, Value::Null),
        (json!({}), 3, json!(3)),
        (json!({"replicas": 5}), 1, json!(1)),
    ] {
        let mut rollout = object(ROLLOUT, spec, Value::Null);
        kinds::of(&rollout).resize(&mut rollout, share);
        assert_eq!(rollout["spec"]["replicas"], wanted);
    }
}

#[test]
fn rays_autoscaler_keeps_its_sizes_and_nobody_else_does() {
    let group = |name, replicas| json!({"groupName": name, "replicas": replicas});
    for (is_autoscaled, wanted) in [(true, 7), (false, 1)] {
        let spec =
            |groups| json!({"enableInTreeAutoscaling": is_autoscaled, "workerGroupSpecs": groups});
        let mut desired =
            object(RAY_CLUSTER, spec([group("new", 2), group("gpu", 1)]), Value::Null);
        let existing = object(RAY_CLUSTER, spec([group("gpu", 7), group("old", 3)]), Value::Null);
        kinds::of(&existing).retain(&mut desired, &existing);
        assert_eq!(desired["spec"], spec([group("new", 2), group("gpu", wanted)]));
    }
}
