//! Admission webhooks that hang or fail for one namespace.

use evenkeel_lab::HUB;

use super::{Bystander, CROWD, count_config_maps, create_config_maps, new_namespace, send_all};
use crate::harness::{Fleet, block_on, deployment, eventually, eventually_eq};
use crate::shared::broken_webhook::{BrokenWebhook, Defect, Scope};

const WORKERS: usize = 8;

#[test]
fn an_edit_arrives_while_a_hub_webhook_holds_another_namespaces_writes() {
    let (fleet, other) = (Fleet::shared(), Fleet::shared());
    let bystander = Bystander::of(&other);
    (0..CROWD).for_each(|number| _ = fleet.hub.create(deployment(&format!("app{number}"), 0)));
    // A pass begins by marking its template with the policy.
    let namespace = &fleet.namespace;
    let scope = Scope { cluster: HUB, namespace, operation: "UPDATE", resource: "deployments" };
    let webhook = block_on(BrokenWebhook::start(&fleet.lab, scope, Defect::Hangs)).unwrap();
    fleet.hub.apply(send_all("Deployment", &[1]));
    edit_while_held(WORKERS, &webhook, &bystander);

    // Placing them would only cost time.
    (0..CROWD).for_each(|number| fleet.hub.delete(&format!("deployment/app{number}")));
    block_on(webhook.remove()).unwrap();
}

#[test]
fn an_edit_arrives_while_the_members_webhook_holds_another_namespaces_writes() {
    let (fleet, other) = (Fleet::shared(), Fleet::shared());
    let bystander = Bystander::of(&other);
    create_config_maps(&fleet.hub, CROWD);
    let namespace = &fleet.namespace;
    let scope =
        Scope { cluster: "member1", namespace, operation: "CREATE", resource: "configmaps" };
    let webhook = block_on(BrokenWebhook::start(&fleet.lab, scope, Defect::Hangs)).unwrap();
    fleet.hub.apply(send_all("ConfigMap", &[1]));
    edit_while_held(WORKERS, &webhook, &bystander);

    block_on(webhook.remove()).unwrap();
    eventually_eq("the copies", CROWD, || count_config_maps(fleet.member(1)));
}

#[track_caller]
fn edit_while_held(writes: usize, webhook: &BrokenWebhook, bystander: &Bystander) {
    eventually_eq("the writes that hang", writes, || webhook.held().waiting);
    bystander.edit();
    assert_eq!(webhook.held().ended, 0, "the edit has waited for a write that hung");
}

pub(super) fn a_failed_write_is_read_back_once(fleet: &Fleet, bystander: &Bystander) {
    let (namespace, resource) = ("failing", "resourcebindings");
    let hub = new_namespace(fleet, namespace);
    create_config_maps(&hub, CROWD);
    let scope = Scope { cluster: HUB, namespace, operation: "CREATE", resource };
    let webhook = block_on(BrokenWebhook::start(&fleet.lab, scope, Defect::Fails)).unwrap();
    let count_reads = || fleet.requests(HUB, &[r#"verb="GET""#, r#"resource="resourcebindings""#]);
    let before = count_reads();

    hub.apply(send_all("ConfigMap", &[1]));
    eventually("the writes to be retried", || webhook.failures() >= 3 * CROWD);
    bystander.edit();
    // In this order, since each read follows its failure.
    let (reads, failures) = (count_reads() - before, webhook.failures() as u64);
    assert!((1..=failures).contains(&reads), "{failures} failed writes have caused {reads} reads");
    block_on(webhook.remove()).unwrap();
}
