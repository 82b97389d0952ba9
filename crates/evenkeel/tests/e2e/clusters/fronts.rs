//! Balancers and proxies that swallow requests, or answer in a server's place.

use std::sync::mpsc::channel;
use std::time::Duration;

use evenkeel_api::ObjectKey;
use evenkeel_lab::HUB;
use evenkeel_runtime::{Client, Error, Remote, ServedKind, Task, WatchEvent, WatchFilter, watch};
use kube::config::Kubeconfig;
use serde_json::json;

use super::{NOT_READY, QUICK, propagate_web, ready};
use crate::harness::{Fault, Fleet, Plan, Proxy, Verb, WEB, block_on, eventually, eventually_eq};
use crate::staging::work_for;

const NO_ROUTE: Fault = Fault::Intercept(404, "default backend - 404");
const FOR_EVER: Duration = Duration::from_secs(3600);

fn client_of(proxy: &Proxy) -> Client {
    let file = Kubeconfig::read_from(&proxy.kubeconfig).unwrap();
    block_on(async {
        let config = kube::Config::from_custom_kubeconfig(file, &Default::default()).await;
        Client::new(config.unwrap()).unwrap()
    })
}

fn config_maps(proxy: &Proxy) -> Remote {
    Remote::new(client_of(proxy), ServedKind::new("v1", "ConfigMap", "configmaps", true))
}

#[test]
fn behind_an_http_1_front_no_drift_is_missed_and_no_copy_is_orphaned() {
    let (fleet, plan) = (Fleet::private(1, QUICK), Plan::calm());
    let front = Proxy::speaking(&["http/1.1"], &fleet.lab, "member1", &plan);
    let (reached, calls) = channel();
    let mut is_first = true;
    plan.set(move |call| {
        let _unless_the_test_is_over = reached.send(());
        let is_list = call.verb == Verb::Read && call.path == "/apis/apps/v1/deployments";
        if is_list && std::mem::take(&mut is_first) { Fault::Delay(FOR_EVER) } else { Fault::None }
    });
    let endpoint = format!("https://{}", front.address);
    fleet.hub.patch("cluster/member1", json!({"spec": {"apiEndpoint": endpoint}}));
    eventually("the front to be used", || calls.try_recv());
    propagate_web(&fleet, 1);
    fleet.member(1).patch(WEB, json!({"spec": {"replicas": 0}}));
    eventually_eq("the edited copy", [Some(1)], || fleet.sizes(WEB));

    let (space, work) = work_for(&fleet, 1, WEB);
    plan.set(|call| if call.path.starts_with("/apis/apps") { NO_ROUTE } else { Fault::None });
    fleet.hub.delete(WEB);
    eventually("the Work to say why it stays", || {
        space.get(&work)["status"].to_string().contains("404 Not Found, but not as an API server")
    });
    plan.clear();
    eventually("the copy and its Work to go", || !fleet.member(1).has(WEB) && !space.has(&work));

    plan.set(|call| if call.path == "/healthz" { Fault::Intercept(200, "ok") } else { NO_ROUTE });
    eventually_eq("taints", [NOT_READY], || fleet.taints("member1"));
    plan.set(|call| if call.path == "/readyz" { NO_ROUTE } else { Fault::None });
    eventually_eq("Ready", "True", || ready(&fleet, "member1")["status"].take());
}

#[test]
fn only_an_api_server_can_say_that_something_is_absent_or_exists_or_is_healthy() {
    let (fleet, plan) = (Fleet::shared(), Plan::calm());
    let front = Proxy::start(&fleet.lab, HUB, &plan);
    let (maps, key) = (config_maps(&front), ObjectKey::new(&fleet.namespace, "absent"));
    let client = maps.client();
    for (code, body) in [
        (404, "404 page not found\n"),
        (404, r#"{"message": "no Route matched with those values"}"#),
        (404, r#"{"kind": "Status", "details": {"kind": "clusters", "name": "east"}}"#),
        (409, ""),
        (302, ""),
        (200, "<html>Sign in</html>"),
        (200, "{}"),
        (200, "ok"),
    ] {
        // With and without a way to the server's index.
        for prefix in ["/", "/api/v1", "/api/v1/namespaces"] {
            plan.set(move |call| {
                if call.path.starts_with(prefix) {
                    Fault::Intercept(code, body)
                } else {
                    Fault::None
                }
            });
            let outcomes = block_on(async {
                let (read, listed, deleted) =
                    tokio::join!(maps.get(&key), maps.list(&key.namespace), maps.delete(&key, "1"));
                [read.map(drop), listed.map(drop), deleted.map(drop)]
            });
            for outcome in outcomes {
                let is_believed = |error: &Error| error.is_not_found() || error.is_conflict();
                assert!(
                    outcome.as_ref().is_err_and(|it| !is_believed(it)),
                    "{code} {body}: {outcome:?}"
                );
            }
        }
        plan.set(move |_| Fault::Intercept(code, body));
        assert!(block_on(client.discover("apps/v1", "Deployment")).is_err(), "{code} {body}");
        assert!(block_on(client.probe("/readyz", FOR_EVER)).is_err(), "{code} {body}");
    }

    plan.set(|call| if call.path == "/readyz" { Fault::Intercept(200, "OK") } else { Fault::None });
    assert_eq!(block_on(client.probe("/readyz", FOR_EVER)).unwrap(), 200);

    // For these two, the server itself sends no `Status`.
    plan.clear();
    assert!(block_on(maps.get(&key)).unwrap().is_none());
    for api_version in ["nowhere.example/v1", "work.karmada.io/v1alpha1"] {
        let unserved = Remote::new(client.clone(), ServedKind::new(api_version, "No", "nos", true));
        assert!(block_on(unserved.get(&key)).unwrap().is_none());
        assert!(block_on(unserved.list("")).unwrap_err().is_not_found());
        assert_eq!(block_on(client.discover(api_version, "No")).unwrap(), None);
    }
}

#[test]
fn a_list_ends_though_every_continue_token_expires() {
    const MORE_THAN_A_PAGE: usize = 251;
    let (fleet, plan) = (Fleet::shared(), Plan::calm());
    let front = Proxy::start(&fleet.lab, HUB, &plan);
    let maps = config_maps(&front);
    let create = |number| {
        let metadata = json!({"name": format!("map-{number}"), "labels": {"paged": "true"}});
        maps.create(&fleet.namespace, json!({"metadata": metadata}))
    };
    block_on(futures::future::try_join_all((0..MORE_THAN_A_PAGE).map(create))).unwrap();
    let (namespace, labels) = (Some(fleet.namespace.clone()), Some("paged".into()));
    let filter = WatchFilter { namespace, labels, fields: None };
    let count = || block_on(maps.list_matching(&fleet.namespace, &filter)).unwrap().len();
    assert_eq!(count(), MORE_THAN_A_PAGE);

    plan.set(
        |call| if call.query.contains("continue=") { Fault::Refuse(410) } else { Fault::None },
    );
    assert_eq!(count(), MORE_THAN_A_PAGE);
    let ((synced, listings), mut listed) = (channel(), 0);
    let observe = move |event| match event {
        WatchEvent::Listing => listed = 0,
        WatchEvent::Listed(_) => listed += 1,
        _ => synced.send(listed).unwrap_or_default(),
    };
    let _watch = block_on(async { Task::spawn(watch(maps.clone(), filter.clone(), observe)) });
    assert_eq!(eventually("the watch to sync", || listings.try_recv()), MORE_THAN_A_PAGE);
}
