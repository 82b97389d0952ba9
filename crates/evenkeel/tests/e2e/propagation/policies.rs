//! Which policy a template follows, as policies come, change and go.

use super::*;

const A: &str = "configmap/a";

fn selecting(name: &str) -> Value {
    json!({"resourceSelectors": [{"apiVersion": "v1", "kind": "ConfigMap", "name": name}]})
}

#[test]
fn a_claim_passes_on_only_when_its_policy_lets_go() {
    let fleet = Fleet::shared();
    fleet.hub.apply(config_map("a", "1"));
    fleet.hub.apply(copy_policy("first", &[1]));
    await_holders(&fleet, A, &[1]);
    let selectors =
        json!([{"apiVersion": "v1", "kind": "ConfigMap", "namespace": fleet.namespace}]);
    fleet.hub.apply(cluster_wide(&fleet, copy_policy("", &[3]), selectors));
    let greedy = with(copy_policy("second", &[2]), json!({"priority": 9, "preemption": "Always"}));
    let mut apply = fleet.kubectl_command(&["apply", "--filename", "-"]);
    apply.arg("--warnings-as-errors");
    let warning = crate::harness::run(apply, &with(greedy, selecting("a")).to_string()).failure();
    assert!(warning.contains("PropagationPolicyPreemption"), "{warning}");

    fleet.hub.apply(copy_policy("first", &[1, 3]));
    await_holders(&fleet, A, &[1, 3]);
    fleet.hub.apply(with(copy_policy("first", &[1, 3]), selecting("other")));
    await_claim(&fleet, A, Some("second"));
    await_holders(&fleet, A, &[2]);

    fleet.kubectl(&["delete", "propagationpolicy/second", "--timeout=60s"]).success();
    await_holders(&fleet, A, &[3]);
    let marks = binding(&fleet, A)["metadata"]["annotations"].take();
    assert_eq!(marks["clusterpropagationpolicy.karmada.io/name"], *fleet.namespace);
    assert_eq!(marks[POLICY_NAME], Value::Null);
}

#[test]
fn a_workload_without_a_policy_keeps_its_last_form_until_another_claims_it() {
    let fleet = Fleet::shared();
    let dormant = json!([{"overriders": plaintext("replace", "/spec/replicas", 0.into())}]);
    fleet.hub.apply(override_policy("dormant", dormant));
    fleet.hub.apply(with(even_policy(named(&[1])), json!({"dependentOverrides": ["dormant"]})));
    fleet.hub.apply(deployment("web", 10));
    await_field(fleet.member(1), WEB, "/spec/replicas", 0);
    fleet.hub.patch("propagationpolicy/web", json!({"spec": {"dependentOverrides": null}}));
    let copy = field(fleet.member(1), WEB, "/metadata/uid");

    let both = ["delete", "propagationpolicy/web", "overridepolicy/dormant", "--timeout=60s"];
    fleet.kubectl(&both).success();
    await_claim(&fleet, WEB, None);
    fleet.hub.patch(WEB, json!({"spec": {"replicas": 2}}));
    stays("the sizes", [Some(0), None, None], 2, || fleet.sizes(WEB));

    fleet.hub.apply(even_policy(named(&[1])));
    await_sizes(&fleet, WEB, &[2, 0, 0]);
    assert_eq!(field(fleet.member(1), WEB, "/metadata/uid"), copy);
}

#[test]
fn waiting_for_a_dependent_override_does_not_keep_the_last_policy_alive() {
    let fleet = Fleet::shared();
    fleet.hub.apply(copy_policy("first", &[1]));
    fleet.hub.apply(config_map("a", "1"));
    await_holders(&fleet, A, &[1]);
    fleet.hub.apply(with(copy_policy("second", &[2]), json!({"dependentOverrides": ["late"]})));
    fleet.kubectl(&["delete", "propagationpolicy/first", "--timeout=60s"]).success();
    await_event(&fleet, ["ConfigMap", "ApplyPolicyFailed", "override policy late"]);
    assert_eq!(fleet.holders(A), [1]);

    let rules = json!([{"overriders": plaintext("add", "/data/more", "x".into())}]);
    fleet.hub.apply(with(override_policy("late", rules), selecting("other")));
    await_holders(&fleet, A, &[2]);
}

#[test]
fn a_lazy_policy_reaches_a_template_with_its_next_edit() {
    let fleet = Fleet::shared();
    let lazy =
        |members| with(copy_policy("lazy", members), json!({"activationPreference": "Lazy"}));
    fleet.hub.apply(config_map("older", "1"));
    fleet.hub.apply(lazy(&[1]));
    fleet.hub.apply(config_map("a", "1"));
    await_holders(&fleet, A, &[1]);
    await_claim(&fleet, "configmap/older", Some("lazy"));

    fleet.hub.apply(lazy(&[2]));
    fleet.hub.patch(A, json!({"metadata": {"labels": {"note.karmada.io/a": "x"}}}));
    let both = || [A, "configmap/older"].map(|object| fleet.holders(object));
    stays("the holders", [vec![1], vec![]], 2, both);
    fleet.hub.apply(config_map("a", "2"));
    fleet.hub.apply(config_map("older", "2"));
    eventually_eq("the holders", [[2], [2]], both);

    fleet.hub.apply(copy_policy("lazy", &[3]));
    eventually_eq("the holders", [[3], [3]], both);
}
