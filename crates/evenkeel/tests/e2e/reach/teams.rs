//! What the roles for teams and operators allow, and what they do not.

use serde_json::json;

use super::{evenkeel, grant, kubectl, outcome};
use crate::commands::{assert_says, words};
use crate::harness::{Fleet, WEB, deployment, eventually, eventually_eq, run};
use crate::staging::{
    await_condition, await_sizes, copy_to, crowd_member1, deployments_named, named,
    override_policy, plaintext, policy_for, run_on,
};

#[test]
fn a_namespaces_admin_runs_its_workloads_and_reaches_nothing_elsewhere() {
    let (fleet, neighbour) = (Fleet::shared(), Fleet::shared());
    crowd_member1(&fleet, &[deployment("web", 3)]);
    crowd_member1(&neighbour, &[deployment("web", 3)]);
    let team = format!("{}-team", fleet.namespace);
    grant(&fleet.hub, "RoleBinding", "admin", &format!("Group/{team}"));
    let ann = format!("--as ann --as-group {team}");
    let own = |line: &str| evenkeel(&fleet, &format!("{line} {ann}"));

    assert_says(&eventually("the role", || outcome(own("get"))), &["deployment/web 3/3 Ready"]);
    assert_says(&own("explain deploy/web").success(), &["PropagationPolicy", "member1"]);
    own("rebalance deploy/web --yes").success();
    assert_eq!(fleet.sizes(WEB), [Some(1); 3]);
    fleet.hub.apply(policy_for(
        "lost",
        deployments_named("lost"),
        json!({"clusterAffinity": named(&[9])}),
    ));
    fleet.hub.apply(deployment("lost", 1));
    await_condition(&fleet, "deployment/lost", ["Scheduled", "NoClusterFit", ""]);
    let refused = own("rebalance deploy/lost --yes");
    refused.failure();
    assert_says(&refused.stdout, &["Failed", "no cluster fits"]);
    own("rollout pause deploy/web").success();
    kubectl(&fleet, &format!("set image {WEB} app=app:2 {ann}")).success();
    own("rollout resume deploy/web").success();
    own("rollout status deploy/web").success();

    for line in [
        "get",
        "explain deploy/web",
        "rebalance deploy/web -y",
        "rollout pause deploy/web",
        "diff",
        "logs deploy/web",
    ] {
        let refusal = evenkeel(&neighbour, &format!("{line} {ann}")).failure();
        assert!(refusal.contains("ann") && !refusal.contains("member1="), "{line}: {refusal}");
    }
    for line in ["get -A", "rebalance -A --all -y", "drain member1 -y", "cordon member1"] {
        fleet.evenkeel(&words(&format!("{line} {ann}"))).failure();
    }
    assert_eq!(neighbour.sizes(WEB), [Some(3), None, None]);

    let moved = json!({"spec": {"resource": {"namespace": neighbour.namespace}}});
    let forged = kubectl(&fleet, &format!("patch rb web-deployment --type=merge -p {moved} {ann}"));
    assert_says(&forged.failure(), &["you may only rebalance and steer"]);
}

#[test]
fn an_editor_writes_policies_that_lift_none_of_its_bounds_and_a_viewer_only_reads() {
    let fleet = Fleet::private(1, &[]);
    grant(&fleet.hub, "RoleBinding", "edit", "User/editor");
    grant(&fleet.hub, "RoleBinding", "view", "User/viewer");
    let apply = |user: &str, manifest: &serde_json::Value| {
        run(fleet.kubectl_command(&["apply", "-f-", "--as", user]), &manifest.to_string())
    };
    let policy = copy_to(&["Deployment"], &[1]);
    eventually("the role", || outcome(apply("editor", &policy)));
    eventually("the role", || outcome(kubectl(&fleet, "get pp,op,rb --as viewer")));
    assert_says(&apply("viewer", &copy_to(&["Service"], &[1])).failure(), &["Forbidden"]);

    let mut unbound = policy;
    unbound["spec"]["resourceSelectors"] = json!([{"apiVersion": "v1", "kind": "ResourceQuota"}]);
    assert_says(&apply("editor", &unbound).failure(), &["may not select a ResourceQuota"]);
    unbound["metadata"]["name"] = json!("limits");
    fleet.hub.apply(unbound);
    assert_says(&kubectl(&fleet, "delete pp limits --as editor").failure(), &["or delete it"]);
    let overriding = |selectors, path| {
        let rules = json!([{"overriders": plaintext("replace", path, json!("kube-system"))}]);
        let mut policy = override_policy("mine", rules);
        policy["spec"]["resourceSelectors"] = selectors;
        apply("editor", &policy)
    };
    let deployments = json!([{"apiVersion": "apps/v1", "kind": "Deployment"}]);
    assert_says(
        &overriding(json!([]), "/roleRef/name").failure(),
        &["must give resourceSelectors"],
    );
    overriding(deployments, "/spec/template/spec/serviceAccountName").success();

    let mut platforms = override_policy("platforms", json!([]));
    platforms["spec"]["resourceSelectors"] = json!([{"apiVersion": "v1", "kind": "ResourceQuota"}]);
    fleet.hub.apply(platforms);
    assert_says(
        &kubectl(&fleet, "delete op platforms --as editor").failure(),
        &["may touch no override"],
    );

    // A viewer may see no Secret, and so no override while one holds a Secret's value.
    let secrets = overriding(json!([{"apiVersion": "v1", "kind": "Secret"}]), "/data/key");
    assert_says(&secrets.stderr, &["holds a Secret's value"]);
    let reads = |user| outcome(kubectl(&fleet, &format!("get op --as {user}"))).is_ok();
    eventually_eq("who reads overrides", [false, true], || ["viewer", "editor"].map(reads));
    kubectl(&fleet, "delete op mine --as editor").success();
    eventually("the viewer's right", || reads("viewer"));
}

#[test]
fn an_operator_drains_and_rebalances_without_seeing_a_secret() {
    let fleet = Fleet::pulling(2, &[2]);
    run_on(&fleet, &[1, 2], &deployment("web", 2));
    let mut secrets = copy_to(&["Secret"], &[1, 2]);
    secrets["metadata"]["name"] = json!("secrets");
    fleet.hub.apply(secrets);
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {a: hunter2}}";
    run(fleet.kubectl_command(&["apply", "-f-"]), secret).success();
    eventually("the Secret's copies", || fleet.holders("secret/key") == [1, 2]);
    grant(&fleet.hub, "ClusterRoleBinding", "evenkeel-operator", "User/otto");
    let otto = |line: &str| fleet.evenkeel(&words(&format!("{line} --as otto")));

    let readable = "works,rb,crb,pp,cpp,clusters,events -A -o yaml --as otto";
    let seen = eventually("the role", || outcome(kubectl(&fleet, &format!("get {readable}"))));
    assert!(
        seen.contains("key-secret") && !seen.contains("hunter2") && !seen.contains("aHVudGVyMg")
    );
    for hidden in ["secrets", "configmaps", "overridepolicies", "controllerrevisions"] {
        assert_says(
            &kubectl(&fleet, &format!("get {hidden} -A --as otto")).failure(),
            &["Forbidden"],
        );
    }
    let redirect = json!({"spec": {"apiEndpoint": "https://127.0.0.1:1"}});
    let redirected =
        kubectl(&fleet, &format!("patch cluster member1 --type=merge -p {redirect} --as otto"));
    assert_says(&redirected.failure(), &["only their taints"]);

    otto("drain member2 --yes").success();
    await_sizes(&fleet, WEB, &[2, 0]);
    otto("uncordon member2").success();
    otto("rebalance --all -A --yes").success();
    await_sizes(&fleet, WEB, &[1, 1]);
    assert_says(&otto("explain deploy/web").success(), &["member2"]);
}
