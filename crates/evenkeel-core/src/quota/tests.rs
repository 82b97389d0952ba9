use std::sync::Arc;

use evenkeel_api::keys::annotation;
use evenkeel_api::{Binding, FederatedQuota, Resources, condition};
use serde_json::{Value, json};

use super::*;
use crate::interpret::template::Template;
use crate::object::meta;
use crate::testing::{
    at, autoscaled, binding, cluster, deployment, holdings, reported, sent, typed,
};

fn quota(overall: Value) -> Arc<FederatedQuota> {
    typed(json!({"metadata": {"name": "team"}, "spec": {"overall": overall}}))
}

fn cpu(amount: i32) -> Resources {
    typed(json!({"requests.cpu": amount}))
}

fn asking(resources: Value) -> Template {
    let mut object = deployment(4).object;
    object["spec"]["template"] =
        json!({"spec": {"containers": [{"name": "web", "resources": resources}]}});
    Template::new(object).unwrap()
}

fn duplicated(replicas: i32) -> Binding {
    let mut binding = binding(&[("a", replicas), ("b", replicas)]);
    binding.spec.replicas = replicas;
    meta::set_annotation(&mut binding.metadata, annotation::APPLIED_PLACEMENT, Some("{}"));
    binding
}

#[test]
fn keys_are_counted_under_one_name() {
    for (key, name) in [
        ("cpu", Some("requests.cpu")),
        ("requests.cpu", Some("requests.cpu")),
        ("limits.ephemeral-storage", Some("limits.ephemeral-storage")),
        ("hugepages-2Mi", Some("requests.hugepages-2Mi")),
        ("nvidia.com/gpu", Some("requests.nvidia.com/gpu")),
        ("requests.nvidia.com/gpu", Some("requests.nvidia.com/gpu")),
        ("count/pods", Some("pods")),
        ("count/deployments.apps", None),
        ("services.nodeports", None),
        ("requests.storage", None),
        ("gold.storageclass.storage.k8s.io/requests.storage", None),
    ] {
        assert_eq!(keys::counted_as(key).as_deref(), name, "{key}");
    }
}

#[test]
fn a_divided_workload_counts_once_and_a_duplicated_one_for_each_copy() {
    let template =
        asking(json!({"requests": {"cpu": "500m", "memory": "1Gi"}, "limits": {"cpu": 2}}));
    let total =
        |binding: &Binding| json!(Price::of(&template, &binding.spec).unwrap().total(binding, &[]));
    let of = |pods: i32| {
        json!({
            "pods": pods.to_string(), "requests.cpu": (pods / 2).to_string(), "limits.cpu": (pods * 2).to_string(),
            "requests.memory": format!("{pods}Gi"), "limits.memory": format!("{pods}Gi"),
        })
    };
    assert_eq!(total(&binding(&[("a", 3), ("b", 1)])), of(4));
    assert_eq!(total(&duplicated(4)), of(8));
    assert_eq!(total(&binding(&[])), json!({}));
}

#[test]
fn components_count_whole_in_each_cluster() {
    let mut binding = duplicated(0);
    let part = |name, replicas, cpu| json!({"name": name, "replicas": replicas, "replicaRequirements": {"resourceRequest": {"cpu": cpu}}});
    binding.spec.components = typed(json!([part("manager", 1, "1"), part("worker", 3, "2")]));
    let total = Price::of_binding(&binding.spec).total(&binding, &[]);
    assert_eq!(json!(total), json!({"pods": "8", "requests.cpu": "14", "limits.cpu": "14"}));
}

#[test]
fn what_only_the_members_know_is_counted_once_they_report_it() {
    let pods = |binding: &Binding, works: &[_]| {
        Price::of_binding(&binding.spec).total(binding, &holdings(works)).get("pods").units()
    };
    let scaled = [autoscaled("a", 4, 2), autoscaled("b", 4, 9)];
    assert_eq!(pods(&binding(&[("a", 4), ("b", 4)]), &scaled), 11);
    assert_eq!(pods(&duplicated(4), &scaled), 13);

    let reporting = |kind: [&str; 2], status: Value| {
        let mut work = reported(sent("a", 1), 1, json!({}));
        let manifest = &mut work.spec.workload.manifests[0];
        (manifest["apiVersion"], manifest["kind"]) = (json!(kind[0]), json!(kind[1]));
        work.status.manifest_statuses[0].status = Some(status);
        [work]
    };
    let on_nodes = reporting(["apps/v1", "DaemonSet"], json!({"desiredNumberScheduled": 7}));
    assert_eq!(pods(&duplicated(1), &on_nodes), 7 + 1);
    let done = reporting(
        ["batch/v1", "Job"],
        json!({"conditions": [{"type": "Complete", "status": "True"}]}),
    );
    assert_eq!(pods(&binding(&[("a", 4), ("b", 2)]), &done), 2);
}

#[test]
fn overrides_count_in_the_clusters_that_they_change() {
    let (template, binding) = (asking(json!({"requests": {"cpu": 1}})), duplicated(4));
    let rule = |name, path, value: Value| {
        json!({
            "targetCluster": {"clusterNames": [name]},
            "overriders": {"plaintext": [{"path": path, "operator": "replace", "value": value}]},
        })
    };
    let rules = [
        rule("a", "/spec/replicas", json!(10)),
        rule("b", "/spec/template/spec/containers/0/resources/requests/cpu", json!("3")),
    ];
    let policy = typed(json!({"metadata": {"name": "more"}, "spec": {"overrideRules": rules}}));
    let clusters = ["a", "b"].map(|name| Arc::new(cluster(name, 1))).into_iter();
    let price =
        Price::of(&template, &binding.spec).unwrap().overridden_in(clusters, &template, &[policy]);
    assert_eq!(price.total(&binding, &[]).get("requests.cpu").units(), 10 + 4 * 3);
}

#[test]
fn only_what_grows_is_judged() {
    let quotas = [quota(json!({"cpu": 10, "memory": 10}))];
    let budget = Budget::new(&quotas, [Usage { used: cpu(20), ..Usage::default() }], 0);
    let step = |from: Value, to: Value| {
        let (from, to) = (typed(from), typed(to));
        budget.allow(&from, &Budget::increase(&from, &to)).map_err(|it| it.to_string())
    };
    assert_eq!(
        step(json!({"requests.cpu": 5}), json!({"requests.cpu": 4, "requests.memory": 10})),
        Ok(())
    );
    assert_eq!(
        step(json!({"requests.cpu": 5}), json!({"requests.cpu": 6})).unwrap_err(),
        "the FederatedResourceQuota team has too little cpu: it needs 1 more, with 25 of 10 in use"
    );
}

#[test]
fn free_room_is_kept_for_higher_priorities_that_fit_it() {
    let quotas = [quota(json!({"cpu": 10}))];
    let waiting = |priority, amount| Usage { wanted: cpu(amount), priority, ..Usage::default() };
    let most = |priority| {
        let others = [waiting(5, 7), waiting(9, 11), waiting(7, 4), waiting(3, 2)];
        let budget = Budget::new(&quotas, others, priority);
        (0..=20).rfind(|amount| budget.allow(&cpu(0), &cpu(*amount)).is_ok())
    };
    assert_eq!([7, 5, 3, 0].map(most), [10, 6, 6, 4].map(Some));
}

/// Each step is the template's replicas, the CPU of each, and its image. Then come the replicas and
/// the CPU that are admitted, and whether the copies keep their specs.
#[test]
fn a_refused_edit_is_held_whole_and_later_ones_are_judged_by_themselves() {
    let quotas = [quota(json!({"cpu": 10}))];
    let budget = Budget::new(&quotas, [], 0);
    let price =
        |replicas, each| Price { each: cpu(each), replicas: Some(replicas), ..Price::default() };
    let version = |replicas, each: i32, image: &str| Version {
        replicas: Some(replicas),
        spec: format!("{each}{image}"),
        each: None,
    };
    let total = |price: &Price| price.each.scaled(price.replicas.unwrap().into());
    for (story, steps) in [
        ("both grow", vec![((6, 2, "a"), (4, 1, true)), ((5, 2, "a"), (5, 2, false))]),
        ("fewer and larger", vec![((2, 6, "a"), (4, 1, true))]),
        ("a size with an image", vec![((20, 1, "b"), (4, 1, true)), ((19, 1, "b"), (4, 1, true))]),
        (
            "a size, then an image",
            vec![((20, 1, "a"), (4, 1, false)), ((20, 2, "b"), (4, 2, false))],
        ),
        (
            "a size, then too much each",
            vec![((20, 1, "a"), (4, 1, false)), ((20, 3, "a"), (4, 1, true))],
        ),
        ("scaled down meanwhile", vec![((4, 9, "a"), (4, 1, true)), ((2, 9, "a"), (2, 1, true))]),
    ] {
        let mut charge = Charge::new(price(4, 1), version(4, 1, "a"));
        for ((replicas, each, image), (admitted, admitted_each, holds_spec)) in steps {
            // A pass that finds no change must come to the same.
            for _ in 0..2 {
                let pay = |from: &Price, to: &Price| {
                    budget.allow(&total(from), &Budget::increase(&total(from), &total(to)))
                };
                let verdict =
                    charge.judge(price(replicas, each), version(replicas, each, image), pay);
                assert_eq!(verdict.is_ok(), replicas * each <= 10, "{story}");
                assert_eq!(
                    (&charge.admitted, charge.holds_spec),
                    (&price(admitted, admitted_each), holds_spec),
                    "{story}"
                );
            }
        }
    }
}

#[test]
fn the_status_has_the_hubs_count_where_there_is_one_and_else_the_members() {
    let mut quota = FederatedQuota::clone(&quota(json!({"cpu": 10, "memory": 10, "services": 5})));
    quota.spec.static_assignments = typed(json!([{"clusterName": "a", "hard": {"services": 2}}]));
    let assigned = |cluster| {
        let mut work = reported(sent(cluster, 1), 1, json!({}));
        work.status.manifest_statuses[0].status =
            Some(json!({"hard": {"services": 2}, "used": {"cpu": 1, "services": 1}}));
        Assignment { cluster, work: Ok(work) }
    };
    let absent = Assignment { cluster: "c", work: Err("it is not a member".into()) };
    let assignments = [assigned("b"), assigned("a"), absent];

    let shown = status(&quota, Some(&cpu(7)), &assignments, at(0));
    assert_eq!(json!(shown.overall_used), json!({"cpu": "7", "services": "2"}));
    assert_eq!(
        Vec::from_iter(shown.aggregated_status.iter().map(|it| &it.cluster_name)),
        ["a", "b"]
    );
    assert!(condition::is_true(&shown.conditions, "Enforced"));
    let lag = condition::find(&shown.conditions, ASSIGNED).unwrap();
    assert_eq!(lag.message, "c lacks its ResourceQuota: it is not a member");

    let shown = status(&quota, None, &assignments, at(0));
    assert_eq!(json!(shown.overall_used), json!({"cpu": "2", "services": "2"}));
    assert!(!condition::is_true(&shown.conditions, "Enforced"));
}

#[test]
fn a_suspended_copy_is_charged_as_it_was_last_sent() {
    let held = holdings(&["a", "b"].map(|name| crate::testing::running(name, 5, 5)));
    let mut binding = binding(&[("a", 5), ("b", 5)]);
    binding.spec.suspension = typed(json!({"dispatchingOnClusters": {"clusterNames": ["a"]}}));
    let mut price = Price { each: cpu(2), replicas: Some(10), ..Price::default() };
    let charged = |price: &mut Price, binding: &Binding| {
        price.note_suspended(binding, &held);
        price.total(binding, &held).get("requests.cpu").units()
    };
    assert_eq!(charged(&mut price, &binding), 20);
    price.each = cpu(1);
    assert_eq!(charged(&mut price, &binding), 10 + 5);
    (price.replicas, binding.spec.clusters) = (Some(0), Vec::new());
    assert_eq!(charged(&mut price, &binding), 10);
    binding.spec.suspension = None;
    assert_eq!(charged(&mut price, &binding), 0);
}

#[test]
fn a_kind_that_a_script_sizes_shrinks_while_its_spec_is_refused() {
    let quotas = [quota(json!({"cpu": 10}))];
    let budget = Budget::new(&quotas, [], 0);
    let price =
        |replicas, each| Price { each: cpu(each), replicas: Some(replicas), ..Price::default() };
    let version = |replicas: i32, each: i32| Version {
        replicas: Some(replicas),
        spec: format!("{replicas} of {each}"),
        each: Some(cpu(each)),
    };
    let total = |price: &Price| price.each.scaled(price.replicas.unwrap().into());
    let pay = |from: &Price, to: &Price| {
        budget.allow(&total(from), &Budget::increase(&total(from), &total(to)))
    };
    let mut charge = Charge::new(price(4, 1), version(4, 1));
    for (replicas, each, admitted) in [(4, 9, 4), (3, 9, 3), (2, 20, 3)] {
        assert!(charge.judge(price(replicas, each), version(replicas, each), pay).is_err());
        assert_eq!(charge.admitted, price(admitted, 1));
    }
}

#[test]
fn only_less_usage_or_a_changed_wait_leaves_more_room() {
    let usage = |used, wanted: Option<i32>| Usage {
        used: cpu(used),
        wanted: wanted.map(cpu).unwrap_or_default(),
        ..Usage::default()
    };
    for (earlier, later, expected) in [
        (usage(2, None), usage(3, None), false),
        (usage(2, None), usage(2, Some(5)), false),
        (usage(2, None), usage(1, None), true),
        (usage(2, Some(5)), usage(7, None), true),
    ] {
        assert_eq!(later.leaves_more_room_than(&earlier), expected, "{earlier:?} {later:?}");
    }
}

#[test]
fn an_autoscaled_kind_that_a_script_counts_gets_the_size_that_fits() {
    let price = |replicas| Price { each: cpu(1), replicas: Some(replicas), ..Price::default() };
    let version =
        |size: i32| Version { replicas: Some(size), spec: size.to_string(), each: Some(cpu(1)) };
    let quotas = [quota(json!({"cpu": 10}))];
    let pay = |from: &Price, to: &Price| {
        let [from, to] = [from, to].map(|it| cpu(it.replicas.unwrap()));
        Budget::new(&quotas, [], 0).allow(&from, &Budget::increase(&from, &to))
    };
    let mut charge = Charge::new(price(7), version(7));
    assert!(charge.judge(price(12), version(12), pay).is_err() && charge.take_what_fits(pay));
    assert!(charge.judge(price(12), version(12), pay).is_err());
    assert_eq!((charge.admitted.replicas, charge.holds_spec), (Some(10), false));
}
