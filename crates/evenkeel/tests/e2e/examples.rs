//! The applications in `examples/`, applied as its README says.

use serde_json::json;

use crate::harness::{Fleet, eventually, eventually_eq};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples");

#[test]
fn the_examples_run_as_described() {
    let fleet = Fleet::shared();
    // Each file names its own namespace, and kubectl takes the last flag.
    let kubectl = |line: &str| fleet.kubectl(&line.split(' ').collect::<Vec<_>>());
    let applied = fleet.kubectl(&["--namespace=", "apply", "-f", FOLDER]);
    applied.success();
    assert_eq!(applied.stderr, "");
    let each = |namespace: &str, object: &str, field: &str| {
        let copies = fleet.members.iter().map(|member| member.within(namespace).get(object));
        json!(copies.map(|copy| copy.pointer(field).cloned()).collect::<Vec<_>>())
    };

    kubectl("-n shop rollout status deployment/storefront --timeout=90s").success();
    assert_eq!(each("shop", "deployment/storefront", "/status/readyReplicas"), json!([4, 2, 2]));
    let image = each("shop", "deployment/storefront", "/spec/template/spec/containers/0/image");
    assert_eq!(image[2], "eu.registry.example.com/shop/storefront:1.4.2");
    eventually_eq("currencies", json!(["USD", "USD", "EUR"]), || {
        each("shop", "configmap/storefront", "/data/CURRENCY")
    });
    eventually_eq("Europe's host", json!("eu.shop.example.com"), || {
        each("shop", "ingress/storefront", "/spec/rules/0/host")[2].clone()
    });
    kubectl("-n shop wait pdb/storefront --for=jsonpath={.status.currentHealthy}=8 --timeout=90s")
        .success();
    kubectl("-n shop wait hpa/storefront --for=jsonpath={.status.currentReplicas}=8 --timeout=90s")
        .success();

    kubectl("-n ledger rollout status statefulset/ledger --timeout=90s").success();
    assert_eq!(each("ledger", "statefulset/ledger", "/status/readyReplicas"), json!([3, 3, null]));

    kubectl("-n reports wait job/backfill --for=condition=Complete --timeout=90s").success();
    assert_eq!(each("reports", "job/backfill", "/status/succeeded"), json!([9, 3, null]));
    eventually("one cluster to have the CronJob", || {
        fleet.members.iter().filter(|it| it.within("reports").has("cronjob/nightly")).count() == 1
    });

    for namespace in ["shop", "ledger", "reports"] {
        fleet.hub.delete(&format!("namespace/{namespace}"));
    }
}
