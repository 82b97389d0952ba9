//! Weights in an HTTPRoute and a DNSEndpoint on the hub.
//!
//! Both kinds get a CRD that takes anything. `EVENKEEL_TEST_TRAFFIC_CRDS` may name a file with their
//! projects' own.

use evenkeel_api::keys::annotation;
use serde_json::{Value, json};

use crate::harness::{Cluster, Fleet, WEB, each, eventually_eq};
use crate::staging::{
    await_condition, await_sizes, binding, bring_up, copies, even_policy, gated, named, run_on,
};

pub(crate) const ROUTE: &str = "httproute/web";
const RECORDS: &str = "dnsendpoint/web";

pub(crate) fn define_kinds(hub: &Cluster) {
    if let Ok(file) = std::env::var("EVENKEEL_TEST_TRAFFIC_CRDS") {
        return drop(hub.apply(std::fs::read_to_string(file).unwrap()));
    }
    for (group, version, kind) in [
        ("gateway.networking.k8s.io", "v1", "HTTPRoute"),
        ("externaldns.k8s.io", "v1alpha1", "DNSEndpoint"),
    ] {
        let plural = format!("{}s", kind.to_lowercase());
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let versions =
            json!([{"name": version, "served": true, "storage": true, "schema": schema}]);
        hub.apply(json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.{group}"), "annotations": {"api-approved.kubernetes.io": "unapproved, a test's"}},
            "spec": {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": versions},
        }));
    }
}

/// Has a backend for member1, one for member2, and another workload's.
pub(crate) fn route() -> Value {
    let backend = |name| json!({"name": name, "port": 80, "weight": 7});
    let rules =
        json!([{"backendRefs": (["web-member1", "web-member2", "api-member1"].map(backend))}]);
    let spec = json!({"hostnames": ["shop.example"], "rules": rules});
    json!({"apiVersion": "gateway.networking.k8s.io/v1", "kind": "HTTPRoute", "metadata": {"name": "web"}, "spec": spec})
}

fn records() -> Value {
    let record = |member| {
        let weight = json!([{"name": "aws/weight", "value": "7"}]);
        json!({"dnsName": "shop.example", "recordType": "A", "targets": ["192.0.2.1"], "setIdentifier": member, "providerSpecific": weight})
    };
    let spec = json!({"endpoints": (["member1", "member2"].map(record))});
    json!({"apiVersion": "externaldns.k8s.io/v1alpha1", "kind": "DNSEndpoint", "metadata": {"name": "web"}, "spec": spec})
}

#[test]
fn the_weights_move_before_the_replicas_go_and_nothing_else_is_touched() {
    let fleet = Fleet::shared();
    define_kinds(&fleet.hub);
    let (mut written, _) = (fleet.hub.apply(route())["spec"].take(), fleet.hub.apply(records()));
    let mut workload = gated("web", 2);
    let steering = "HTTPRoute/web, DNSEndpoint/web";
    workload["metadata"]["annotations"] =
        json!({annotation::TRAFFIC: steering, annotation::RELEASE_DELAY: "1h"});
    run_on(&fleet, &[1], &workload);
    let weights = || {
        let records = each(&fleet.hub.get(RECORDS)["spec"]["endpoints"], "providerSpecific");
        let by_dns = Vec::from_iter(records.iter().map(|it| it[0]["value"].clone()));
        json!([each(&fleet.hub.get(ROUTE)["spec"]["rules"][0]["backendRefs"], "weight"), by_dns])
    };
    eventually_eq("the weights", json!([[2, 0, 7], ["2", "0"]]), weights);

    fleet.hub.apply(even_policy(named(&[2])));
    bring_up(fleet.member(2), "web", 1);
    eventually_eq("the weights", json!([[1, 1, 7], ["1", "1"]]), weights);
    bring_up(fleet.member(2), "web", 1);
    eventually_eq("the weights", json!([[0, 2, 7], ["0", "2"]]), weights);
    eventually_eq(
        "the binding's",
        json!([{"name": "member1", "weight": 0}, {"name": "member2", "weight": 2}]),
        || binding(&fleet, WEB)["status"]["weights"].take(),
    );
    assert_eq!(fleet.sizes(WEB), copies(&[2, 2, 0]));

    // As a GitOps tool would.
    fleet.hub.apply(route());
    written["rules"][0]["backendRefs"][0]["weight"] = json!(0);
    written["rules"][0]["backendRefs"][1]["weight"] = json!(2);
    eventually_eq("the route", written, || fleet.hub.get(ROUTE)["spec"].take());

    let annotate = |key: &str, value: &str| {
        fleet.hub.patch(WEB, json!({"metadata": {"annotations": {key: value}}}))
    };
    annotate(annotation::TRAFFIC, "HTTPRoute/default/web");
    await_condition(&fleet, WEB, ["TrafficSteered", "NotSteered", "in the workload's namespace"]);
    annotate(annotation::RELEASE_DELAY, "1s");
    annotate(annotation::TRAFFIC, steering);
    await_sizes(&fleet, WEB, &[0, 2, 0]);
}
