use evenkeel_api::Binding;
use evenkeel_api::keys::label;
use serde_json::json;

use super::*;
use crate::moves::Size;
use crate::render::{self, Renderer};
use crate::testing::{cluster, typed};

fn copy(kind: &str, body: Value, manager: &str) -> Found {
    let api_version = if kind.ends_with("ment") { "apps/v1" } else { "v1" };
    let metadata = json!({"name": "web", "namespace": "shop", "uid": "u", "resourceVersion": "7"});
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata});
    json_patch::merge(&mut object, &body);
    let managed_fields = json!([{"manager": manager, "operation": "Update", "fieldsV1": {"f:spec": {}, "f:data": {}}}]);
    Found { object, managed_fields }
}

fn web(replicas: i32, image: &str) -> Found {
    let pod = json!({"spec": {"containers": [{"name": "app", "image": image}]}});
    copy(
        "Deployment",
        json!({"spec": {"replicas": replicas, "template": pod}, "status": {"replicas": 1, "updatedReplicas": 1}}),
        "helm",
    )
}

fn member(name: &str) -> Cluster {
    let mut member = cluster(name, 1);
    let kinds = ["ConfigMap", "Secret"].map(|kind| json!({"name": "", "kind": kind}));
    member.status.api_enablements.push(typed(json!({"groupVersion": "v1", "resources": kinds})));
    member
}

/// Of objects with a copy in each of the clusters a, b and c, as far as there are copies.
fn survey(objects: Vec<Vec<Found>>) -> Survey {
    let keyed = |copies: Vec<Found>| {
        let workload = Identity::of(&copies[0].object).into();
        (workload, ["a", "b", "c"].map(String::from).into_iter().zip(copies).collect())
    };
    Survey {
        namespace: "shop".into(),
        name: "imported".into(),
        clusters: ["a", "b", "c"].map(member).into(),
        objects: objects.into_iter().map(keyed).collect(),
        autoscalers: Vec::new(),
        refused: BTreeMap::new(),
        policies: Vec::new(),
        overrides: Vec::new(),
    }
}

fn plan(survey: &Survey) -> Import {
    Import::plan(survey, &Rules::of)
}

fn rules(entry: &Entry) -> Value {
    let rules = entry.overrides.iter().flat_map(|it| &it.spec.override_rules);
    rules
        .map(|it| {
            json!([it.target_cluster.as_ref().unwrap().cluster_names, it.overriders.plaintext])
        })
        .collect()
}

#[test]
fn the_commonest_version_is_the_template_and_each_other_is_an_override() {
    let import = plan(&survey(vec![vec![web(7, "app:2"), web(3, "app:1"), web(3, "app:1")]]));
    let [entry] = &import.entries[..] else { panic!("{:?}", import.skipped) };
    assert_eq!(entry.template["spec"]["replicas"], 3);
    assert_eq!(entry.template["metadata"], json!({"name": "web", "namespace": "shop"}));
    let image = json!({"path": "/spec/template/spec/containers/name=app/image", "operator": "replace", "value": "app:2"});
    assert_eq!(
        rules(entry),
        json!([[["a"], [{"path": "/spec/replicas", "operator": "replace", "value": 7}, image]]])
    );
    assert_eq!(import.policies[0].spec.dependent_overrides, ["imported-web-deployment"]);
    assert_eq!(Vec::from_iter(&import.writers), ["helm"]);
}

#[test]
fn no_cluster_gains_a_copy_and_no_other_policy_wins_one() {
    let settings = copy("ConfigMap", json!({"data": {"a": "1"}}), "kubectl");
    let mut survey =
        survey(vec![vec![web(0, "app:1"), web(0, "app:1"), web(2, "app:1")], vec![settings]]);
    let selectors = json!([{"apiVersion": "apps/v1", "kind": "Deployment"}]);
    let metadata = json!({"name": "imported", "namespace": "shop"});
    survey.policies.push(typed(
        json!({"metadata": metadata, "spec": {"resourceSelectors": selectors, "priority": 5}}),
    ));
    let import = plan(&survey);
    let seen = import
        .policies
        .iter()
        .map(|it| json!([it.metadata.name, it.spec.priority, it.spec.placement.cluster_affinity]));
    assert_eq!(
        Value::from_iter(seen),
        json!([["imported-2", 6, {"clusterNames": ["a", "b", "c"]}], ["imported-3", 0, {"clusterNames": ["a"]}]])
    );
    assert_eq!(import.entries[0].template["spec"]["replicas"], 2);
}

#[test]
fn an_autoscalers_count_is_left_to_it() {
    let mut survey = survey(vec![vec![web(4, "app:1"), web(9, "app:1"), web(2, "app:1")]]);
    let target = json!({"spec": {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}}});
    survey.autoscalers = ["a", "b"].map(|cluster| (cluster.into(), target.clone())).into();
    let import = plan(&survey);
    let [entry] = &import.entries[..] else { panic!("{:?}", import.skipped) };
    assert_eq!(Vec::from_iter(entry.sizes.values().copied()), [None, None, Some(2)]);
    assert_eq!(entry.template["metadata"]["labels"], json!({label::RETAIN_REPLICAS: "true"}));
    assert_eq!(rules(entry)[0][0], json!(["c"]));
}

#[test]
fn what_would_change_or_leak_stays_the_members_own() {
    let secret = |value: &str| copy("Secret", json!({"data": {"password": value}}), "kubectl");
    let mut survey = survey(vec![vec![web(1, "app:1")], vec![secret("b25l"), secret("dHdv")]]);
    let overriders =
        json!({"plaintext": [{"path": "/spec/replicas", "operator": "replace", "value": 2}]});
    survey.overrides.push(typed(json!({"metadata": {"name": "all"}, "spec": {"overrideRules": [{"overriders": overriders}]}})));
    let import = plan(&survey);
    assert!(import.entries.is_empty() && import.policies.is_empty());
    assert_eq!(
        import.skipped[0].1,
        "the hub would change /spec/replicas in a, under the override policy all"
    );
    assert!(import.skipped[1].1.starts_with("its content differs"));
}

#[test]
fn what_no_person_made_is_skipped() {
    let owner = json!({"metadata": {"ownerReferences": [{"kind": "Widget", "name": "w"}]}});
    let renewed = json!({"metadata": {"annotations": {"cert-manager.io/certificate-name": "tls"}}});
    for (kind, body, manager, maker) in [
        ("ConfigMap", owner, "kubectl", Some("Widget w")),
        (
            "PersistentVolumeClaim",
            json!({"spec": {}}),
            "kube-controller-manager",
            Some("Kubernetes"),
        ),
        ("ServiceAccount", json!({"metadata": {"name": "default"}}), "kubectl", Some("Kubernetes")),
        ("Secret", json!({"type": "helm.sh/release.v1"}), "Helm", Some("Helm")),
        ("Secret", renewed, "controller", Some("cert-manager")),
        ("PersistentVolumeClaim", json!({"spec": {}}), "kubectl", None),
        ("ServiceAccount", json!({}), "kubectl", None),
        ("Endpoints", json!({}), "kube-controller-manager", Some("Kubernetes")),
    ] {
        assert_eq!(
            origin::maker(&copy(kind, body, manager)).as_deref(),
            maker,
            "{kind} by {manager}"
        );
    }
}

#[test]
fn what_the_hub_would_not_place_or_would_hold_at_one_size_is_left_out() {
    let reason =
        |survey: &Survey| plan(survey).skipped.pop().map(|(_, why)| why).unwrap_or_default();
    assert!(reason(&survey(vec![vec![web(0, "app:1")]])).contains("no replicas"));

    let mut idle = survey(vec![vec![web(2, "app:1"), web(0, "app:1")]]);
    assert_eq!(reason(&idle), "");
    let target = json!({"spec": {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}}});
    idle.autoscalers = vec![("b".into(), target)];
    assert!(reason(&idle).contains("autoscaler in b"));

    let mut cordoned = survey(vec![vec![web(2, "app:1"), web(2, "app:1")]]);
    cordoned.clusters[1].spec.taints = typed(json!([{"key": "closed", "effect": "NoSchedule"}]));
    assert!(reason(&cordoned).starts_with("b takes nothing new"));

    let mut annotated = survey(vec![vec![web(2, "app:1")]]);
    let overriders =
        json!({"annotationsOverrider": [{"operator": "add", "value": {"balancer": "other"}}]});
    annotated.overrides.push(typed(json!({"metadata": {"name": "all"}, "spec": {"overrideRules": [{"overriders": overriders}]}})));
    assert!(reason(&annotated).contains("/metadata/annotations"));
}

#[test]
fn a_secret_that_is_the_same_everywhere_is_imported() {
    let secret = || copy("Secret", json!({"data": {"password": "b25l"}}), "kubectl");
    let import = plan(&survey(vec![vec![secret(), secret()]]));
    assert_eq!((import.entries.len(), import.skipped), (1, Vec::new()));
}

#[test]
fn an_override_hides_no_later_edit_of_what_it_does_not_set() {
    // Containers as NAME:IMAGE, init containers after a bar, and annotations after another.
    let pod = |text: &str| {
        let parts = Vec::from_iter(text.split('|').map(|it| Vec::from_iter(it.split_whitespace())));
        let part = |at: usize| parts.get(at).filter(|it| !it.is_empty());
        let container = |it: &&str| {
            it.split_once(':').map(|(name, image)| json!({"name": name, "image": image}))
        };
        let [containers, init] =
            [0, 1].map(|at| part(at).map(|it| Value::from_iter(it.iter().flat_map(container))));
        let notes = part(2).map(|it| Value::from_iter(it.iter().map(|key| (*key, "x"))));
        let mut pod = json!({
            "metadata": {"labels": {"app": "web"}, "annotations": notes},
            "spec": {"containers": containers, "initContainers": init},
        });
        manifest::drop_nulls(&mut pod);
        pod
    };
    let copy = |text: &str| {
        let mut copy = web(1, "");
        copy.object["spec"]["template"] = pod(text);
        copy
    };
    for (usual, odd, edited, wanted) in [
        ("app:1", "app:1||odd", "app:2||sum", "app:2||odd sum"),
        ("app:1||usual", "app:1", "app:2", "app:2"),
        ("app:1", "app:odd", "new:1 app:2", "new:1 app:odd"),
        ("app:1", "a:1 b:1 app:1 z:1", "new:1 app:2", "new:1 a:1 b:1 app:2 z:1"),
        ("side:1 app:1", "app:1", "app:2 new:1", "app:2 new:1"),
        ("app:1|setup:1", "app:1", "app:1|new:1", "app:1|new:1"),
        ("app:1", "app:1|setup:1", "app:1|new:1", "app:1|new:1 setup:1"),
        ("app:1", "other:1", "app:2||sum", "other:1||sum"),
    ] {
        let survey = survey(vec![[usual, usual, odd].map(copy).into()]);
        let mut import = plan(&survey);
        let Some(mut entry) = import.entries.pop() else { panic!("{:?}", import.skipped) };
        entry.template["spec"]["template"] = pod(edited);
        let template = Template::new(entry.template).unwrap();
        let mut work = render::blank(&template, "c", "");
        let size = Size { replicas: 1, resize: None };
        Renderer::new(&template, &Vec::from_iter(&entry.overrides))
            .bound(&mut work, &Binding::default(), &survey.clusters[2], &size)
            .unwrap();
        assert_eq!(work.spec.workload.manifests[0]["spec"]["template"], pod(wanted), "{odd}");
    }
}

#[test]
fn a_passing_or_a_suspended_state_is_not_made_lasting() {
    let (mut rolling, mut suspended) = (web(2, "app:2"), web(2, "app:1"));
    rolling.object["status"] = json!({"replicas": 2});
    suspended.object["spec"]["suspend"] = json!(true);
    for (other, why) in [(rolling, "under way in b"), (suspended, "suspended in some")] {
        let import = plan(&survey(vec![vec![web(2, "app:1"), other]]));
        assert!(import.skipped[0].1.contains(why), "{:?}", import.skipped);
    }
}
