use evenkeel_api::keys::{annotation, label};
use k8s_openapi::ByteString;
use parking_lot::Mutex;

use super::*;
use crate::interpret::kinds::{Counts, Release, Tally};
use crate::object::manifest;
use crate::testing::typed;
use crate::work::holding::Holding;

fn definition(subresources: &Value) -> Definition {
    let versions = json!([{"name": "v2"}, {"name": "v1", "subresources": subresources}]);
    typed::<Definitions>(json!({"spec": {"versions": versions}})).of("example.com/v1").unwrap()
}

fn scaled(object: &Value) -> Rules {
    let scale = json!({
        "specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size",
        "labelSelectorPath": ".status.selector",
    });
    Rules::of(object).defined_by(object, definition(&json!({"status": {}, "scale": scale})))
}

fn widget(status: Value) -> Value {
    json!({
        "apiVersion": "example.com/v1", "kind": "Widget",
        "metadata": {"namespace": "shop", "name": "web", "generation": 2},
        "spec": {"size": 3}, "status": status,
    })
}

fn ready(status: &str) -> Value {
    json!([{"type": "Ready", "status": status, "reason": "Mine", "observedGeneration": 2}])
}

#[test]
fn the_scale_subresource_counts_and_resizes_and_a_manifest_carries_its_paths() {
    let mut template = widget(Value::Null);
    template["spec"]["template"] = json!({"spec": {"containers": [{
        "resources": {"requests": {"cpu": "2"}}, "envFrom": [{"configMapRef": {"name": "settings"}}],
    }]}});
    let (rules, mut copy) = (scaled(&template), template.clone());
    let Demand { replicas, requirements, .. } = rules.demand(&template).unwrap();
    assert_eq!((replicas, requirements.unwrap().resource_request.get("cpu").units()), (3, 2));
    assert_eq!(rules.dependencies(&template).unwrap()[0].name, "settings");

    rules.resize(&mut copy, 1).unwrap();
    rules.note_scale(&mut copy);
    assert_eq!(Rules::of(&copy).replicas(&copy), Ok(1));

    // A note on a template is not believed, and is not passed on.
    let unscaled = Rules::of(&copy).defined_by(&copy, Definition::default());
    unscaled.note_scale(&mut copy);
    assert!(!unscaled.is_scaled() && !Rules::of(&copy).is_scaled());

    // With no size of its own, it would be given 0.
    manifest::remove(&mut template, &["spec", "size"]);
    assert_eq!(scaled(&template).demand(&template), Ok(Demand::default()));
}

#[test]
fn replicas_are_ready_only_on_evidence() {
    use Health::{Healthy, Unhealthy, Unknown};
    for (status, ready_pods, wanted) in [
        (json!(null), None, (Unhealthy, 0)),
        (json!({"size": 3}), None, (Unknown, 0)),
        (json!({"size": 3, "readyReplicas": 2}), None, (Unhealthy, 2)),
        (json!({"size": 3, "readyReplicas": 3}), None, (Healthy, 3)),
        (json!({"size": 3, "readyReplicas": 3, "availableReplicas": 1}), None, (Unhealthy, 1)),
        (
            json!({"size": 3, "readyReplicas": 3, "conditions": ready("False")}),
            None,
            (Unhealthy, 0),
        ),
        (json!({"size": 3, "readyReplicas": 3, "observedGeneration": 1}), None, (Unknown, 3)),
        (json!({"size": 3, "conditions": ready("True")}), None, (Healthy, 3)),
        (json!({"size": 2, "conditions": ready("True")}), None, (Unhealthy, 2)),
        (json!({"size": 3, "conditions": ready("True")}), Some(1), (Unhealthy, 1)),
        (json!({"size": 3}), Some(3), (Healthy, 3)),
        (json!({"size": 1}), Some(9), (Unhealthy, 1)),
    ] {
        let mut copy = widget(status);
        let pod = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}});
        note_pods(&mut copy, &vec![typed(pod); ready_pods.unwrap_or(0)]);
        let rules = scaled(&copy);
        let report = rules.reflect(&copy).unwrap().unwrap();
        let Counts { available, desired, .. } = kinds::of(&copy).counts(&report).unwrap();
        assert_eq!(((rules.health(&copy).unwrap(), available), desired), (wanted, 3), "{copy}");
    }
    for (status, wanted) in [
        (json!({"selector": "app=web"}), Some("app=web")),
        (json!({"selector": "app=web", "readyReplicas": 0}), None),
        (json!({"selector": ""}), None),
    ] {
        let copy = widget(status);
        assert_eq!(scaled(&copy).pods_to_count(&copy), wanted);
    }
}

#[test]
fn a_templates_status_is_the_worst_copys_with_the_counters_of_all() {
    let member = |status: Value| {
        let copy = widget(status);
        let (status, health) = (scaled(&copy).reflect(&copy).unwrap(), scaled(&copy).health(&copy));
        AggregatedStatus { status, health: health.ok(), ..AggregatedStatus::default() }
    };
    let up = member(json!({
        "size": 3, "readyReplicas": 3, "phase": "Up", "observedGeneration": 2, "conditions": ready("True"),
    }));
    let starting = member(json!({"size": 3, "phase": "Starting", "observedGeneration": 1}));
    let least = Tally::LeastAdvanced { sizes_are_final: true };
    let template = widget(json!({"observedGeneration": 1}));
    let sum = |members: &[&AggregatedStatus], tally| {
        let summing = Summing { tally, release: Release::AsReported, now: Timestamp::UNIX_EPOCH };
        let members = Vec::from_iter(members.iter().copied().cloned());
        scaled(&template).aggregate(&template, &members, summing).unwrap().unwrap()
    };
    assert_eq!(
        sum(&[&up, &up], Tally::Sum),
        json!({
            "size": 6, "readyReplicas": 6, "phase": "Up", "observedGeneration": 2,
            "conditions": [{"type": "Ready", "status": "True", "reason": "Mine"}],
        })
    );
    assert_eq!(
        sum(&[&up, &starting], least),
        json!({"size": 3, "readyReplicas": 0, "phase": "Starting", "observedGeneration": 1})
    );
    let partial = sum(&[&up, &AggregatedStatus::default()], Tally::Sum);
    assert_eq!(
        json!([partial["size"], partial["conditions"][0]["status"], partial["observedGeneration"]]),
        json!([3, "False", 1])
    );
}

#[test]
fn karmadas_agent_is_not_believed_that_a_copy_is_healthy() {
    let mut manifest = widget(Value::Null);
    scaled(&manifest).note_scale(&mut manifest);
    for (status, wanted) in [
        (json!(null), (Health::Unhealthy, 0)),
        (json!({"size": 3, "readyReplicas": 3}), (Health::Healthy, 3)),
    ] {
        let identifier =
            json!({"ordinal": 0, "version": "v1", "kind": "Widget", "resource": "", "name": "web"});
        let held = Holding::of(&typed(json!({
            "metadata": {"annotations": {annotation::PULLED: "true", annotation::REPLICAS: "3"}},
            "spec": {"workload": {"manifests": [manifest]}},
            "status": {"manifestStatuses": [{"identifier": identifier, "health": "Healthy", "status": status}]},
        })));
        assert_eq!((held.health, held.counts().unwrap().available), wanted);
    }
}

#[test]
fn karmadas_agent_is_believed_where_a_script_judges_a_bundled_kind() {
    let rollout =
        json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout", "spec": {"replicas": 3}});
    let identifier = json!({"ordinal": 0, "version": "v1alpha1", "kind": "Rollout", "resource": "", "name": "web"});
    for (mark, is_healthy) in [(annotation::REPLICAS, false), (annotation::CUSTOM_HEALTH, true)] {
        let held = Holding::of(&typed(json!({
            "metadata": {"annotations": {annotation::PULLED: "true", mark: "3"}},
            "spec": {"workload": {"manifests": [rollout]}},
            "status": {"manifestStatuses": [{"identifier": identifier, "health": "Healthy", "status": {"up": 3}}]},
        })));
        assert_eq!(held.health == Health::Healthy, is_healthy, "{mark}");
    }
}

/// Answers every call with the same response, and keeps the last request.
struct Canned {
    response: Value,
    request: Mutex<Value>,
}

impl Caller for Canned {
    fn answer(&self, _: &Hook, call: Call) -> Result<Reply, Fault> {
        *self.request.lock() = serde_json::from_str(&call.body("7")).unwrap();
        let mut response = json!({"uid": "7", "successful": true});
        json_patch::merge(&mut response, &self.response);
        call.receive("7", json!({"response": response}).to_string().as_bytes())
    }
}

fn hooks(name: &str, operations: &[&str], client: Value) -> Vec<Arc<Hook>> {
    let rule = json!({"operations": operations, "apiGroups": ["*"], "apiVersions": ["v1"], "kinds": ["Widget"]});
    Hook::all_of(typed(json!({"metadata": {"name": name}, "webhooks": [{
        "name": "example.com", "clientConfig": client, "rules": [rule], "interpreterContextVersions": [],
    }]})))
}

fn hooked(operations: &[&str], response: Value) -> (Rules, Arc<Canned>) {
    let (object, caller) =
        (widget(Value::Null), Arc::new(Canned { response, request: Mutex::default() }));
    let hooks = hooks("a", operations, json!({}));
    (Rules::of(&object).with_hooks(&object, hooks, || caller.clone()), caller)
}

fn patch(steps: &Value) -> Value {
    json!({"patchType": "JSONPatch", "patch": ByteString(steps.to_string().into())})
}

#[test]
fn a_request_is_a_context_and_a_patch_edits_the_object() {
    let steps = json!([
        {"op": "replace", "path": "/spec/size", "value": 1},
        {"op": "add", "path": "/metadata/creationTimestamp", "value": null},
    ]);
    let (rules, caller) = hooked(&["ReviseReplica"], patch(&steps));
    let (given, mut copy) = (widget(json!({})), widget(json!({})));
    rules.resize(&mut copy, 1).unwrap();
    assert_eq!((&copy["spec"], &copy["metadata"]), (&json!({"size": 1}), &given["metadata"]));
    assert_eq!(
        *caller.request.lock(),
        json!({"apiVersion": "config.karmada.io/v1alpha1", "kind": "ResourceInterpreterContext", "request": {
            "uid": "7", "kind": {"group": "example.com", "version": "v1", "kind": "Widget"},
            "namespace": "shop", "name": "web", "operation": "ReviseReplica", "object": given, "replicas": 1,
        }})
    );
}

#[test]
fn a_wrong_response_is_a_failure_and_changes_nothing() {
    let doubling = Vec::from_iter(
        (0..40).map(|it| json!({"op": "copy", "from": "/spec", "path": format!("/spec/{it}")})),
    );
    for (response, words) in [
        (json!({"successful": false, "status": {"message": "no\nmore"}}), "failed: no"),
        (json!({"uid": "8"}), "the uid of another request"),
        (json!({"patch": "e30=", "patchType": "Merge"}), "not JSONPatch"),
        (json!({"patch": "?", "patchType": "JSONPatch"}), "in base64"),
        (
            patch(&json!([{"op": "remove", "path": "/a/b"}])),
            "does not apply at /a/b: path is invalid",
        ),
        (patch(&json!([{"op": "add", "path": "/metadata/name", "value": "b"}])), "or name"),
        (patch(&json!(doubling)), "too large"),
    ] {
        let mut copy = widget(Value::Null);
        let error = hooked(&["*"], response).0.resize(&mut copy, 1).unwrap_err().to_string();
        assert!(
            error.starts_with("ReviseReplica of the webhook a/example.com failed: "),
            "{error}"
        );
        assert!(error.ends_with(words), "{error}");
        assert_eq!(copy, widget(Value::Null));
    }
    let (object, (rules, _)) = (widget(Value::Null), hooked(&["*"], json!({})));
    assert!(rules.replicas(&object).is_err() && rules.health(&object).is_err());
    assert!(rules.reflect(&object).is_err());
    assert_eq!(rules.dependencies(&object), Ok(Vec::new()));
}

#[test]
fn a_revised_manifest_must_have_the_replicas_that_were_asked_for() {
    for (counted, is_right) in [(2, true), (0, false), (3, false)] {
        let (rules, _) =
            hooked(&["InterpretReplica", "ReviseReplica"], json!({"replicas": counted}));
        assert_eq!(rules.check_resized(&widget(Value::Null), 2).is_ok(), is_right, "{counted}");
    }
}

#[test]
fn a_webhook_that_only_counts_leaves_health_to_the_subresource() {
    let copy = widget(json!({"size": 3, "readyReplicas": 1}));
    let caller = Arc::new(Canned { response: json!({"replicas": 9}), request: Mutex::default() });
    let hooks = hooks("a", &["InterpretReplica"], json!({}));
    let rules = scaled(&copy).with_hooks(&copy, hooks, || caller);
    assert_eq!((rules.replicas(&copy), rules.health(&copy)), (Ok(9), Ok(Health::Unhealthy)));
    assert_eq!(counts_by_scale(&rules.reflect(&copy).unwrap().unwrap()), None);
}

#[test]
fn only_a_webhook_that_names_components_must_know_of_them() {
    let refusal = json!({"successful": false, "status": {"message": "wrong operation"}});
    let components = |operations| {
        let (rules, _) = hooked(operations, refusal.clone());
        let asked = rules.replacement(Operation::InterpretComponent).unwrap();
        asked.ask(&[&widget(Value::Null)], |[list, _]| answers::components(list)).is_ok()
    };
    assert_eq!([components(&["*"]), components(&["InterpretComponent"])], [true, false]);
}

#[test]
fn a_script_comes_before_a_webhook_and_that_before_the_subresource() {
    struct Unused;
    impl Engine for Unused {
        fn check(&self, _: &str) -> Result<(), String> {
            Ok(())
        }
        fn run(&self, _: Operation, _: &str, _: &[&Value]) -> Result<[Value; 2], String> {
            Err("unused".into())
        }
    }
    let object = widget(Value::Null);
    let script = typed(json!({"metadata": {"name": "mine"}, "spec": {
        "target": {"apiVersion": "example.com/v1", "kind": "Widget"},
        "customizations": {"retention": {"luaScript": "--"}},
    }}));
    let all = [
        hooks("b", &["Retain", "InterpretDependency", "InterpretComponent"], json!({})),
        hooks("a", &["InterpretDependency"], json!({})),
    ];
    let caller = || hooked(&[], Value::Null).1 as Arc<dyn Caller>;
    let rules = scaled(&object).with(script, &Unused).with_hooks(&object, all.concat(), caller);
    let mut binding = evenkeel_api::ObjectMeta::default();
    rules.note_origins(&object, &mut binding);
    let shown = origins(&object, &binding).into_iter().map(|(_, origin)| origin.to_string());
    let scale = "scale subresource";
    assert_eq!(
        Vec::from_iter(shown),
        [
            "customization mine",
            scale,
            "webhook b/example.com",
            scale,
            scale,
            scale,
            scale,
            "webhook a/example.com",
        ]
    );
    let counting = hooks("a", &["InterpretReplica"], json!({}));
    assert!(!scaled(&object).with_hooks(&object, counting, caller).resizes());
}

#[test]
fn a_service_is_called_at_its_address_on_the_hub_or_else_by_its_name() {
    let named = json!({"service": {"namespace": "hooks", "name": "widgets", "path": "/ask"}});
    let hook = hooks("a", &[], named).remove(0);
    let with_ip = |ip, port| Some(json!({"spec": {"clusterIP": ip, "ports": [{"port": port}]}}));
    let external = json!({"spec": {"type": "ExternalName", "externalName": "hooks.example.com"}});
    for (service, wanted) in [
        (None, Ok("https://widgets.hooks.svc:443/ask")),
        (with_ip("192.0.2.7", 443), Ok("https://192.0.2.7:443/ask")),
        (with_ip("2001:db8::7", 443), Ok("https://[2001:db8::7]:443/ask")),
        (Some(external), Ok("https://hooks.example.com:443/ask")),
        (with_ip("192.0.2.7", 80), Err("the Service hooks/widgets has no port 443")),
        (with_ip("None", 443), Err("the Service hooks/widgets has no cluster IP")),
    ] {
        let server_name = Some("widgets.hooks.svc".into());
        let wanted = wanted.map(|url| Address { url: url.into(), server_name });
        assert_eq!(hook.address(service.as_ref()), wanted.map_err(String::from));
    }
}

#[test]
fn what_holds_data_is_divided_only_if_it_is_marked_divisible() {
    let mut database = widget(Value::Null);
    database["spec"]["storage"] = json!({"size": "1Gi"});
    let rules = scaled(&database);
    assert!(rules.is_whole_for_data() && !rules.resizes());
    assert_eq!(rules.demand(&database), Ok(Demand::default()));
    assert_eq!(rules.undivided_size(&database), Some(3));
    manifest::Section::Annotations.set(&mut database, annotation::MOVABLE, "true");
    assert!(scaled(&database).is_whole_for_data());
    manifest::Section::Annotations.set(&mut database, annotation::DIVISIBLE, "true");
    assert_eq!(scaled(&database).replicas(&database), Ok(3));
}

#[test]
fn what_the_subresource_does_not_divide_is_still_judged_by_it() {
    use Health::{Healthy, Unhealthy};
    for (spec, status, wanted) in [
        (json!({"size": 3, "storage": {"size": "1Gi"}}), json!(null), Unhealthy),
        (
            json!({"size": 3, "storage": {"size": "1Gi"}}),
            json!({"size": 3, "readyReplicas": 2}),
            Unhealthy,
        ),
        (
            json!({"size": 3, "storage": {"size": "1Gi"}}),
            json!({"size": 3, "readyReplicas": 3}),
            Healthy,
        ),
        (json!({"size": 3, "storage": {"size": "1Gi"}}), json!({"size": 3}), Healthy),
        (
            json!({"size": 3, "storage": {"size": "1Gi"}}),
            json!({"conditions": ready("True")}),
            Healthy,
        ),
        (json!({"size": 3, "storage": {"size": "1Gi"}}), json!({"phase": "Creating"}), Unhealthy),
        (json!({}), json!({"size": 0}), Unhealthy),
        (json!({}), json!({"size": 0, "conditions": ready("True")}), Healthy),
        (json!({}), json!({"size": 2, "readyReplicas": 1}), Unhealthy),
        (json!({}), json!({"size": 2, "readyReplicas": 2}), Healthy),
    ] {
        let mut copy = widget(status);
        copy["spec"] = spec;
        scaled(&copy).note_scale(&mut copy);
        let rules = Rules::of(&copy);
        assert_eq!((rules.health(&copy), rules.is_scaled()), (Ok(wanted), false), "{copy}");
    }
}

#[test]
fn a_retained_copy_has_the_size_that_its_autoscaler_gave_it_since_the_last_order() {
    let order = crate::binding::record::MoveRecord::default().resize_order(3).to_string();
    let mut sent = widget(Value::Null);
    scaled(&sent).note_scale(&mut sent);
    manifest::Section::Labels.set(&mut sent, label::RETAIN_REPLICAS, "true");
    let mut ordered = sent.clone();
    manifest::Section::Annotations.set(&mut ordered, annotation::RESIZE, &order);
    for (manifest, applied, wanted) in
        [(&sent, &sent, 30), (&ordered, &sent, 3), (&ordered, &ordered, 30)]
    {
        let mut copy = applied.clone();
        copy["spec"]["size"] = json!(30);
        let mut held = Holding::of(&typed(json!({
            "metadata": {"annotations": {annotation::REPLICAS: "3"}},
            "spec": {"workload": {"manifests": [manifest]}},
        })));
        held.observe(Some(&copy), &Rules::of(&copy));
        assert_eq!((held.retained, held.live_size()), (true, wanted));
    }
}
