use evenkeel_api::keys::label;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;

const IMAGE: &str = "/spec/template/spec/containers/0/image";

fn manifest_of(api_version: &str, kind: &str, mut fields: Value) -> Value {
    manifest::set_kind(&mut fields, api_version, kind);
    Section::Labels.set(&mut fields, label::MANAGED, "true");
    manifest::record_managed_keys(&mut fields);
    fields
}

fn widget(spec: &Value) -> Value {
    manifest_of("example.com/v1", "Widget", json!({"spec": spec}))
}

fn deployment(replicas: i32, edit: Value) -> Value {
    let pod = json!({"spec": {"containers": [{"name": "app", "image": "app:1"}]}});
    let mut fields = json!({"spec": {"replicas": replicas, "template": pod}});
    json_patch::merge(&mut fields, &edit);
    manifest_of("apps/v1", "Deployment", fields)
}

fn write_for(
    cause: Divergence,
    manifest: &Value,
    copy: &Value,
    adjusted: Option<&Adjustments>,
) -> Option<CopyWrite> {
    let ours = Fields::noted_on(copy).unwrap_or(Fields::Parts([].into()));
    Update::new(manifest, copy, &Rules::of(manifest))
        .unwrap()
        .write(&ours, adjusted, cause)
        .unwrap()
}

fn write(manifest: &Value, copy: &Value, adjusted: &Adjustments) -> Option<CopyWrite> {
    write_for(Divergence::Edit, manifest, copy, Some(adjusted))
}

/// The spec of each object that a write tries.
fn tries(write: Option<CopyWrite>) -> Vec<Value> {
    let Some(CopyWrite::Object { object, or_else }) = write else { panic!("{write:?}") };
    [object].into_iter().chain(or_else).map(|mut it| it["spec"].take()).collect()
}

fn written(manifest: &Value, copy: &Value, adjusted: &Adjustments) -> Value {
    match write(manifest, copy, adjusted) {
        Some(CopyWrite::Object { object, .. } | CopyWrite::Successor(object)) => object,
        Some(CopyWrite::Size(size)) => resized(copy, size),
        None => copy.clone(),
    }
}

fn updated(manifest: &Value, copy: &Value) -> Value {
    written(manifest, copy, &Adjustments::default())
}

fn learned(manifest: &Value, copy: &Value) -> Adjustments {
    let rules = Rules::of(manifest);
    let adjusted = Update::new(manifest, copy, &rules).unwrap().adjustments(&Fields::of(manifest));
    adjusted.to_string().parse().unwrap()
}

/// The copy of a Widget that was sent one spec, and now has another.
fn copy_of(sent: &Value, found: &Value) -> Value {
    let mut copy = creation(&widget(sent));
    copy["spec"] = found.clone();
    copy
}

fn list(field: &str, names: &str) -> Value {
    json!({field: Value::from_iter(names.chars().map(|name| json!({"name": name})))})
}

#[test]
fn the_digests_that_works_hold_never_change() {
    let mut copy = copy_of(&json!({"a": 1}), &json!({"a": 2}));
    copy["metadata"]["uid"] = json!("u1");
    assert_eq!(learned(&widget(&json!({"a": 1})), &copy).to_string(), "4eb378d9");
}

#[test]
fn what_is_set_is_repaired_what_is_dropped_goes_and_the_rest_stays() {
    let env = |names| list("env", names);
    let mount = |path| json!({"name": "v", "mountPath": path});
    let probe = json!({"probe": {"port": 1}});
    for (sent, found, wanted, expected) in [
        (json!({"a": 1}), json!({"a": 2, "x": 1}), json!({"a": 1}), json!({"a": 1, "x": 1})),
        (json!({"a": 1, "b": 1}), json!({"a": 1, "b": 2}), json!({"a": 1}), json!({"a": 1})),
        (json!({"a": 1}), json!({}), json!({"a": 1}), json!({"a": 1})),
        (json!({"a": null}), json!({"a": 1}), json!({"a": null}), json!({"a": 1})),
        (json!({"a": {}}), json!({"a": {"x": 1}}), json!({"a": {}}), json!({"a": {"x": 1}})),
        (json!({"a": {"b": 1}}), json!({"a": {"b": 1}}), json!({"a": {}}), json!({"a": {}})),
        (json!({"a": 1}), json!({"a": {"x": 1}}), json!({"a": [1]}), json!({"a": [1]})),
        (json!({"args": [1]}), json!({"args": [1, 2]}), json!({"args": [1]}), json!({"args": [1]})),
        // A dropped object takes its defaults along, but not others' entries in a map.
        (probe, json!({"probe": {"port": 1, "period": 10}}), json!({}), json!({})),
        (
            json!({"labels": {"a": 1}}),
            json!({"labels": {"a": 1, "x": 1}}),
            json!({}),
            json!({"labels": {"x": 1}}),
        ),
        (
            json!({"selector": {"a": 1}, "env": [{"name": "a"}]}),
            json!({"selector": {"a": 1, "x": 1}, "env": [{"name": "a", "value": "x"}]}),
            json!({"selector": {"a": 1}, "env": [{"name": "a"}]}),
            json!({"selector": {"a": 1}, "env": [{"name": "a"}]}),
        ),
        (
            json!({"serviceAccountName": "a"}),
            json!({"serviceAccountName": "a", "serviceAccount": "a"}),
            json!({}),
            json!({}),
        ),
        (env("ab"), env("xaybz"), env("ab"), env("xaybz")),
        (env("ab"), env("xaybz"), env("bc"), env("xybzc")),
        (env("ab"), env("ba"), env("ab"), env("ab")),
        (env("aa"), env("aax"), env("a"), env("ax")),
        (env("ab"), env("aba"), env("ba"), env("baa")),
        (env("a"), env("ax"), json!({}), env("x")),
        (env("a"), env("a"), json!({}), json!({})),
        (json!({}), env("x"), env("a"), env("xa")),
        (
            list("subjects", "a"),
            list("subjects", "ax"),
            list("subjects", "a"),
            list("subjects", "a"),
        ),
        (
            json!({"volumeMounts": [mount("/a")]}),
            json!({"volumeMounts": [mount("/x"), mount("/a")]}),
            json!({}),
            json!({"volumeMounts": [mount("/x")]}),
        ),
    ] {
        let after = updated(&widget(&wanted), &copy_of(&sent, &found));
        assert_eq!(after["spec"], expected, "sent {sent}, found {found}, wanted {wanted}");
    }
}

#[test]
fn later_tries_keep_what_admission_made_and_then_take_out_only_what_displaced_ours() {
    let sent = json!({"probe": {"httpGet": 1}, "unknown": 1, "other": {"a": 1}, "size": 1});
    let made =
        json!({"probe": {"httpGet": 1}, "injected": 1, "other": {"a": 1, "x": 1}, "size": 1});
    let adjusted = learned(&widget(&sent), &copy_of(&sent, &made));
    let with = |mut spec: Value, edit| {
        json_patch::merge(&mut spec, &edit);
        spec
    };
    let found = with(made.clone(), json!({"probe": {"httpGet": null, "exec": 1}}));
    let edited = widget(&with(sent.clone(), json!({"size": 2})));
    assert_eq!(
        tries(write(&edited, &copy_of(&sent, &found), &adjusted)),
        [
            json!({"size": 2, "probe": {"exec": 1}, "unknown": 1}),
            json!({"size": 2, "probe": {"exec": 1}}),
            json!({"size": 2}),
        ]
        .map(|edit| with(made.clone(), edit))
    );
}

#[test]
fn a_repair_leaves_a_pinned_image_wherever_it_is() {
    let sent = json!({"image": "app:1", "retention": 1});
    let adjusted =
        learned(&widget(&sent), &copy_of(&sent, &json!({"image": "app@1", "retention": 1})));
    let drifted = copy_of(&sent, &json!({"image": "app@1", "retention": 2}));
    assert_eq!(
        tries(write_for(Divergence::Drift, &widget(&sent), &drifted, Some(&adjusted))),
        [json!({"image": "app@1", "retention": 1})]
    );
}

#[test]
fn an_image_that_was_pinned_unseen_is_told_from_another() {
    let at_generation = |number: &str| {
        deployment(
            1,
            json!({"metadata": {"annotations": {annotation::TEMPLATE_GENERATION: number}}}),
        )
    };
    for (found, generation, stays) in [
        ("app:1@sha256:a", "1", true),
        ("app:1@sha256:a", "2", true),
        ("app@sha256:a", "1", true),
        ("app@sha256:a", "2", false),
        ("app:0@sha256:a", "1", false),
        ("other@sha256:a", "1", false),
    ] {
        let (mut copy, sent) = (at_generation("1"), at_generation(generation));
        *copy.pointer_mut(IMAGE).unwrap() = json!(found);
        let image = match write_for(Divergence::Edit, &sent, &copy, None) {
            Some(CopyWrite::Object { object, .. }) => object.pointer(IMAGE).cloned(),
            _ => Some(json!(found)),
        };
        assert_eq!(image.unwrap(), if stays { found } else { "app:1" }, "{found} {generation}");
    }
}

#[test]
fn an_older_members_null_is_no_difference() {
    let mut copy =
        creation(&deployment(12, json!({"spec": {"template": {"metadata": {"labels": {}}}}})));
    let mut sent = copy.clone();
    sent["spec"]["replicas"] = json!(8);
    copy["spec"]["template"]["metadata"]["creationTimestamp"] = Value::Null;
    assert_eq!(write(&sent, &copy, &Adjustments::default()), Some(CopyWrite::Size(8)));
}

#[test]
fn a_member_can_add_nothing_to_what_grants_access() {
    let rbac = "rbac.authorization.k8s.io/v1";
    for (api_version, kind, sent, added) in [
        (
            "networking.k8s.io/v1",
            "NetworkPolicy",
            json!({"spec": {}}),
            json!({"spec": {"ingress": [{}]}}),
        ),
        (rbac, "Role", json!({}), json!({"rules": [{"verbs": ["*"]}]})),
        (rbac, "RoleBinding", json!({}), list("subjects", "x")),
    ] {
        let sent = manifest_of(api_version, kind, sent);
        let mut copy = creation(&sent);
        json_patch::merge(&mut copy, &added);
        assert_eq!(updated(&sent, &copy), creation(&sent), "{kind}");
    }
}

#[test]
fn a_pinned_image_stays_until_the_pods_are_replaced_anyway() {
    let sent = deployment(12, json!({}));
    let mut copy = creation(&sent);
    *copy.pointer_mut(IMAGE).unwrap() = json!("app@1");
    let adjusted = learned(&sent, &copy);
    assert_eq!(write(&sent, &copy, &adjusted), None);
    assert_eq!(write(&deployment(8, json!({})), &copy, &adjusted), Some(CopyWrite::Size(8)));
    for (edit, image) in [
        (json!({"metadata": {"labels": {"a": "b"}}}), "app@1"),
        (json!({"spec": {"minReadySeconds": 1}}), "app@1"),
        (json!({"spec": {"template": {"metadata": {"labels": {"a": "b"}}}}}), "app:1"),
    ] {
        let after = written(&deployment(8, edit), &copy, &adjusted);
        assert_eq!(
            (after.pointer(IMAGE), manifest::replicas(&after)),
            (Some(&json!(image)), Some(8))
        );
    }
    *copy.pointer_mut(IMAGE).unwrap() = json!("app@2");
    assert_eq!(written(&sent, &copy, &adjusted).pointer(IMAGE), Some(&json!("app:1")));
}

#[test]
fn a_field_that_the_member_did_not_know_is_sent_again_with_the_next_edit() {
    let sent = json!({"a": 1, "new": 1});
    let copy = copy_of(&sent, &json!({"a": 1}));
    let (adjusted, edited) = (learned(&widget(&sent), &copy), json!({"a": 2, "new": 1}));
    assert_eq!(write(&widget(&sent), &copy, &adjusted), None);
    assert_eq!(written(&widget(&edited), &copy, &adjusted)["spec"], edited);
}

#[test]
fn labels_and_finalizers_of_others_stay_and_those_that_the_hub_dropped_go() {
    let mut copy = creation(&deployment(2, json!({"metadata": {"labels": {"dropped": "x"}}})));
    Section::Labels.set(&mut copy, "theirs", "x");
    copy["metadata"]["finalizers"] = json!(["theirs"]);
    let after = updated(&deployment(3, json!({})), &copy);
    assert_eq!(after["metadata"]["labels"], json!({label::MANAGED: "true", "theirs": "x"}));
    assert_eq!(after["metadata"]["finalizers"], json!(["theirs"]));
}

#[test]
fn a_note_that_came_with_the_template_counts_for_nothing() {
    let exported = json!({"metadata": {"annotations": {annotation::MANAGED_FIELDS: "1"}}});
    let sent = deployment(1, exported);
    assert_eq!(Fields::noted_on(&creation(&sent)), Some(Fields::of(&sent)));
    assert_eq!(write(&sent, &creation(&sent), &Adjustments::default()), None);
}

#[test]
fn a_strangers_object_is_taken_only_when_asked() {
    let (mut ours, theirs) = (deployment(1, json!({})), crate::testing::deployment(1).object);
    assert_eq!(Update::new(&ours, &theirs, &Rules::of(&ours)).err(), Some(UpdateError::NotOurs));
    Section::Annotations.set(&mut ours, annotation::CONFLICT_RESOLUTION, "overwrite");
    assert!(member::is_managed(&updated(&ours, &theirs)));
}

#[test]
fn a_retained_count_changes_only_on_a_new_order() {
    let retained = |size, order: Option<&str>| {
        let metadata = json!({"labels": {label::RETAIN_REPLICAS: "true"}, "annotations": {annotation::RESIZE: order}});
        deployment(size, json!({"metadata": metadata}))
    };
    for (sent, carried_out, size) in [
        (None, None, 9),
        (Some("4@a"), Some("4@a"), 9),
        (Some("4@b"), Some("4@a"), 4),
        (Some("4@a"), None, 4),
    ] {
        let after = updated(&retained(4, sent), &creation(&retained(9, carried_out)));
        assert_eq!(manifest::replicas(&after), Some(size));
    }
}

#[test]
fn a_copy_without_a_note_is_the_hubs_as_far_as_its_authors_wrote_it() {
    let app = json!({"name": "app", "image": "a", "args": ["old"], "tty": true, "resources": {"limits": {"cpu": 1}}});
    let copy = widget(&json!({
        "containers": [app, {"name": "injected"}], "selector": {"old": "x"},
        "annotations": {"restarted": "x"}, "size": 3,
    }));
    let write = |spec| json!({"fieldsV1": {"f:spec": spec}});
    let app = json!({".": {}, "f:name": {}, "f:image": {}, "f:args": {}, "f:resources": {}});
    let mut scaled = write(json!({"f:size": {}, "f:containers": {}}));
    scaled["subresource"] = json!("scale");
    let writes = json!([
        write(json!({"f:containers": {r#"k:{"name":"app"}"#: app}, "f:selector": {}})),
        write(json!({"f:annotations": {".": {}, "f:restarted": {}}})),
        scaled,
        write(json!({"f:containers": {r#"k:{"name":"app"}"#: {"f:name": {}, "f:tty": {}}}})),
    ]);
    let app = json!({"name": "app", "image": "a", "resources": {}});
    let sent = widget(&json!({"containers": [app], "annotations": {}, "selector": {"new": "x"}}));
    let (rules, ours) = (Rules::of(&sent), Fields::inherited(&sent, &copy, &writes));
    let write = Update::new(&sent, &copy, &rules).unwrap().write(&ours, None, Divergence::Edit);
    let Ok(Some(CopyWrite::Object { object, .. })) = write else { panic!("{write:?}") };
    let app =
        json!({"name": "app", "image": "a", "tty": true, "resources": {"limits": {"cpu": 1}}});
    assert_eq!(
        object["spec"],
        json!({
            "containers": [app, {"name": "injected"}], "selector": {"new": "x"},
            "annotations": {"restarted": "x"}, "size": 3,
        })
    );
    assert_eq!(Fields::noted_on(&object), Some(Fields::of(&sent)));
}

#[test]
fn a_note_has_no_values_and_stays_small() {
    let secret = |keys: usize| {
        let data = Value::from_iter((0..keys).map(|key| (format!("key-{key}"), "hunter2")));
        manifest_of("v1", "Secret", json!({"data": data}))
    };
    let note = |copy: &Value| copy["metadata"]["annotations"][annotation::MANAGED_FIELDS].clone();
    assert_eq!(note(&creation(&secret(1))), r#"{"data":{"key-0":1}}"#);
    let large = creation(&secret(5000));
    assert_eq!(note(&large), "too-many");
    assert_eq!(Fields::noted_on(&large), None);
}

/// Specs from few enough names that they often meet.
fn specs() -> impl Strategy<Value = Value> {
    let key = || prop::sample::select(vec!["a", "b", "labels", "env"]);
    let object =
        move |inner| prop::collection::btree_map(key(), inner, 0..4).prop_map(Value::from_iter);
    let value = (0..3).prop_map(Value::from).boxed().prop_recursive(3, 24, 4, move |inner| {
        let item = (key(), object(inner.clone())).prop_map(|(name, mut item)| {
            item["name"] = json!(name);
            item
        });
        prop_oneof![
            object(inner.clone()),
            prop::collection::vec(item, 0..4).prop_map(Value::from),
            prop::collection::vec(inner, 0..2).prop_map(Value::from),
        ]
    });
    object(value.boxed())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_copy_that_nobody_else_touched_becomes_its_manifest(sent in specs(), wanted in specs()) {
        let after = updated(&widget(&wanted), &creation(&widget(&sent)));
        prop_assert_eq!(after, creation(&widget(&wanted)));
    }

    #[test]
    fn one_write_is_enough(sent in specs(), found in specs(), wanted in specs()) {
        let after = updated(&widget(&wanted), &copy_of(&sent, &found));
        prop_assert_eq!(write(&widget(&wanted), &after, &Adjustments::default()), None);
    }

    #[test]
    fn whatever_a_member_makes_of_a_write_is_no_drift(sent in specs(), made in specs()) {
        let (manifest, copy) = (widget(&sent), copy_of(&sent, &made));
        prop_assert_eq!(write(&manifest, &copy, &learned(&manifest, &copy)), None);
    }
}

#[test]
fn only_a_copy_that_the_hub_has_made_immutable_is_made_again() {
    let settings = |mode: &str, is_immutable: bool| {
        let mut fields = json!({"data": {"mode": mode}});
        json_patch::merge(&mut fields, &json!({"immutable": is_immutable.then_some(true)}));
        manifest_of("v1", "ConfigMap", fields)
    };
    let held = json!({"metadata": {"finalizers": ["example.com/keep"]}});
    for (case, was_immutable, in_member, next, is_made_again) in [
        ("replaced", true, json!({}), settings("new", true), true),
        ("rolled back", true, json!({}), settings("new", false), true),
        ("unchanged", true, json!({}), settings("old", true), false),
        ("frozen by this edit", false, json!({}), settings("new", true), false),
        ("frozen by the member", false, json!({"immutable": true}), settings("new", false), false),
        ("held by the member", true, held, settings("new", true), false),
    ] {
        let mut copy = creation(&settings("old", was_immutable));
        json_patch::merge(&mut copy, &in_member);
        let write = write(&next, &copy, &Adjustments::default());
        assert_eq!(matches!(write, Some(CopyWrite::Successor(_))), is_made_again, "{case}");
    }
}

#[test]
fn a_service_keeps_the_revision_that_argo_has_narrowed_it_to() {
    let service = |spec| manifest_of("v1", "Service", json!({"spec": spec}));
    let narrowed = |app| json!({"app": app, "rollouts-pod-template-hash": "abc"});
    let sent = service(json!({"selector": {"app": "web"}}));
    let mut copy = creation(&sent);
    copy["spec"]["selector"] = narrowed("web");
    assert_eq!(write_for(Divergence::Drift, &sent, &copy, Some(&Adjustments::default())), None);
    for (spec, wanted) in
        [(json!({"selector": {"app": "shop"}}), narrowed("shop")), (json!({}), Value::Null)]
    {
        assert_eq!(updated(&service(spec), &copy)["spec"]["selector"], wanted);
    }
}

#[test]
fn a_retained_copy_keeps_its_size_at_the_path_of_its_scale_subresource() {
    let paths = json!({"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size"});
    let mut sent = widget(&json!({"size": 3}));
    Section::Annotations.set(&mut sent, annotation::SCALE, &paths.to_string());
    let mut copy = creation(&sent);
    copy["spec"]["size"] = json!(30);
    assert_eq!(updated(&sent, &copy)["spec"], json!({"size": 3}));
    Section::Labels.set(&mut sent, label::RETAIN_REPLICAS, "true");
    assert_eq!(updated(&sent, &copy)["spec"], json!({"size": 30}));
    Section::Annotations.set(&mut sent, annotation::RESIZE, "an order");
    assert_eq!(updated(&sent, &copy)["spec"], json!({"size": 3}));
}
