//! No tenant can slow another, and what is too large or unreadable harms only itself.
//!
//! These tests count work and not time, so that a busy machine fails none of them. The benchmark
//! times the same disturbances.

mod bystander;
mod drain;
mod evictions;
mod nesting;
mod reads;
mod scripts;
mod sizes;
mod unreadable;
mod webhooks;

use serde_json::{Value, json};

use self::bystander::Bystander;
use crate::harness::{Cluster, Fleet, eventually_eq};
use crate::staging::{named, policy};

/// As many as there are workers for bindings, and writes to one server at once. So many objects
/// would take them all, if nothing kept tenants apart.
const CROWD: usize = 32;

#[test]
fn a_looping_script_and_a_failing_webhook_cost_no_more_than_their_share() {
    let fleet = Fleet::private(1, &[]);
    let bystander = Bystander::beside(&fleet);
    scripts::a_looping_script_has_one_long_call_at_a_time(&fleet, &bystander);
    webhooks::a_failed_write_is_read_back_once(&fleet, &bystander);
}

#[test]
fn drains_evictions_and_moves_that_wait_hold_up_nothing_else() {
    let fleet = Fleet::private(2, &evictions::FLAGS);
    drain::a_blocked_drain_is_idle(&fleet);
    evictions::cancelled_turns_delay_no_failover(&fleet);
    reads::a_member_that_hangs_on_reads_is_put_few_questions(&fleet, &Bystander::beside(&fleet));
}

#[test]
fn what_cannot_be_read_is_not_taken_for_absent_and_what_has_left_is_freed() {
    let fleet = Fleet::private(2, &[]);
    unreadable::copies_stay_as_they_are_after_a_restart(&fleet);
    nesting::a_deep_template_is_told_so_and_lets_its_policy_go(&fleet);
    a_departed_members_queue_is_freed(&fleet);
}

fn a_departed_members_queue_is_freed(fleet: &Fleet) {
    let queues = || fleet.metric("evenkeel_member_queues");
    assert_eq!(queues(), Some(2.0));
    fleet.hub.delete("cluster/member2");
    eventually_eq("the queues", Some(1.0), queues);
}

/// The hub, as seen from a new namespace. Only for a private lab.
fn new_namespace(fleet: &Fleet, name: &str) -> Cluster {
    fleet.hub.create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
    fleet.hub.within(name)
}

/// A policy that sends every object of a kind to these members.
fn send_all(kind: &str, members: &[usize]) -> Value {
    policy(&kind.to_lowercase(), &[kind], json!({"clusterAffinity": named(members)}))
}

fn config_map(name: &str, text: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "labels": {"ours": "true"}}, "data": {"text": text}})
}

fn create_config_maps(hub: &Cluster, count: usize) {
    (0..count).for_each(|number| _ = hub.create(config_map(&format!("map{number}"), "")));
}

/// Leaves out the one that Kubernetes puts in every namespace.
fn count_config_maps(cluster: &Cluster) -> usize {
    cluster.list("configmaps", "ours").len()
}

fn count_bindings(hub: &Cluster, wanted: impl Fn(&Value) -> bool) -> usize {
    hub.list("resourcebindings", "").iter().filter(|binding| wanted(binding)).count()
}
