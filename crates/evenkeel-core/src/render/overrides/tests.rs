use serde_json::{from_value, json};

use super::*;

const CONTAINER: &str = "/spec/template/spec/containers/0";

fn deployment() -> Value {
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"namespace": "shop", "name": "web", "labels": {"app": "web"}},
        "spec": {"template": {"spec": {
            "initContainers": [{"name": "setup", "image": "busybox"}],
            "containers": [
                {"name": "web", "image": "nginx:1.27", "args": ["-v", "-x", "-v"]},
                {"name": "proxy", "image": "envoy"},
            ],
        }}},
    })
}

fn secret(text: &str) -> Value {
    let metadata = json!({"namespace": "shop", "name": "keys"});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"file": text}})
}

/// `id` is `namespace/name`, or the bare name of a cluster-scoped policy.
fn policy(id: &str, spec: Value) -> OverridePolicy {
    let (namespace, name) = id.split_once('/').map_or((None, id), |(ns, name)| (Some(ns), name));
    from_value(json!({"metadata": {"namespace": namespace, "name": name}, "spec": spec})).unwrap()
}

fn apply_all(manifest: &mut Value, policies: &[OverridePolicy]) -> Result<AppliedOverrides, Error> {
    let cluster = from_value(json!({"metadata": {"name": "a"}, "spec": {"syncMode": "Push"}}));
    apply(manifest, &cluster.unwrap(), &policies.iter().collect::<Vec<_>>())
}

/// The result of one namespaced rule, or the error's text after the policy's name.
fn overridden(original: Value, overriders: Value) -> Result<Value, String> {
    let mut manifest = original.clone();
    let policy = policy("shop/p", json!({"overrideRules": [{"overriders": overriders}]}));
    match apply_all(&mut manifest, &[policy]) {
        Ok(_) => Ok(manifest),
        Err(error) => {
            assert_eq!(manifest, original, "a failure must change nothing");
            Err(error.to_string().strip_prefix("OverridePolicy shop/p: ").unwrap().into())
        }
    }
}

fn plaintext(operator: &str, path: &str, value: Value) -> Value {
    json!({"plaintext": [{"operator": operator, "path": path, "value": value}]})
}

fn embedded(format: &str, operator: &str, path: &str, value: Value) -> Value {
    let operations = json!([{"operator": operator, "subPath": path, "value": value}]);
    json!({"fieldOverrider": [{"fieldPath": "/stringData/file", format: operations}]})
}

#[test]
fn the_most_specific_policy_of_the_narrowest_scope_comes_last() {
    let appending = |id: &str, selector: Value| {
        let mut selectors = Vec::new();
        if !selector.is_null() {
            selectors.push(json!({"apiVersion": "apps/v1", "kind": "Deployment"}));
            json_patch::merge(&mut selectors[0], &selector);
        }
        let overriders = plaintext("add", "/order/-", json!(id));
        policy(id, json!({"resourceSelectors": selectors, "overriders": overriders}))
    };
    let mut policies = vec![
        appending("z", json!({})),
        appending("y", json!({"name": "web"})),
        appending("shop/c", json!({})),
        appending("shop/d", Value::Null),
        appending("shop/b", json!({"labelSelector": {"matchLabels": {"app": "web"}}})),
        appending("shop/a", json!({"name": "web"})),
        appending("shop/other-name", json!({"name": "db"})),
        appending("bank/other-namespace", Value::Null),
    ];
    for _ in 0..2 {
        let mut manifest = deployment();
        manifest["order"] = json!([]);
        apply_all(&mut manifest, &policies).unwrap();
        assert_eq!(manifest["order"], json!(["z", "y", "shop/c", "shop/d", "shop/b", "shop/a"]));
        policies.reverse();
    }
}

#[test]
fn namespaced_policies_match_the_result_of_cluster_scoped_ones() {
    let labelling = |id, needed: &str, added: &str| {
        let selector = json!({"matchExpressions": [{"key": needed, "operator": "Exists"}]});
        let spec = json!({
            "resourceSelectors": [{"apiVersion": "apps/v1", "kind": "Deployment", "labelSelector": selector}],
            "overriders": {"labelsOverrider": [{"operator": "add", "value": {added: "1"}}]},
        });
        policy(id, spec)
    };
    let mut manifest = deployment();
    let policies =
        [labelling("a", "app", "x"), labelling("b", "x", "never"), labelling("shop/c", "x", "y")];
    apply_all(&mut manifest, &policies).unwrap();
    assert_eq!(manifest["metadata"]["labels"], json!({"app": "web", "x": "1", "y": "1"}));
}

#[test]
fn the_rules_for_this_cluster_are_recorded_by_policy_name() {
    let rule = |cluster, overriders| json!({"targetCluster": {"clusterNames": [cluster]}, "overriders": overriders});
    let remove = json!({"plaintext": [{"operator": "remove", "path": "/metadata/labels"}]});
    let by_name = json!([{"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}]);
    let policies = [
        policy("shop/b", json!({"overrideRules": [rule("a", remove.clone()), rule("b", remove)]})),
        policy(
            "shop/a",
            json!({"resourceSelectors": by_name, "overriders": plaintext("add", "/x", json!("<"))}),
        ),
        policy("elsewhere", rule("b", plaintext("add", "/y", json!(1)))),
    ];
    let expected = concat!(
        r#"[{"policyName":"a","overriders":{"plaintext":[{"path":"/x","operator":"add","value":"\u003c"}]}},"#,
        r#"{"policyName":"b","overriders":{"plaintext":[{"path":"/metadata/labels","operator":"remove","value":null}]}}]"#,
    );
    let applied = apply_all(&mut deployment(), &policies).unwrap();
    assert_eq!(applied.annotations(), [(annotation::APPLIED_OVERRIDES, expected.into())]);

    let applied = apply_all(&mut deployment(), &[policy("c", json!({}))]).unwrap();
    let expected = r#"[{"policyName":"c","overriders":{}}]"#;
    assert_eq!(applied.annotations(), [(annotation::APPLIED_CLUSTER_OVERRIDES, expected.into())]);
    assert_eq!(apply_all(&mut deployment(), &[]).unwrap().annotations(), []);
}

#[test]
fn each_part_of_an_image_can_change() {
    let digest = format!("sha256:{}", "0a".repeat(32));
    for (image, component, operator, value, expected) in [
        ("nginx", "Registry", "replace", "mirror.example", "mirror.example/nginx"),
        ("library/nginx:1", "Registry", "replace", "m.example", "m.example/library/nginx:1"),
        ("localhost/nginx", "Registry", "add", ":5000", "localhost:5000/nginx"),
        ("host:5000/a/b:1", "Registry", "remove", "", "a/b:1"),
        ("[::1]:5000/a", "Repository", "add", "-arm", "[::1]:5000/a-arm"),
        ("r.example/a/b@DIGEST", "Repository", "replace", "c", "r.example/c@DIGEST"),
        ("nginx:1", "Tag", "add", "-alpine", "nginx:1-alpine"),
        ("nginx:1", "Tag", "replace", "DIGEST", "nginx@DIGEST"),
        ("nginx@DIGEST", "Tag", "replace", "2", "nginx:2"),
        ("host:5000/nginx@DIGEST", "Tag", "remove", "", "host:5000/nginx"),
        ("nginx:1@DIGEST", "Tag", "replace", "2", "nginx:2"),
        ("nginx:1@DIGEST", "Registry", "replace", "m.example", "m.example/nginx:1@DIGEST"),
    ] {
        let [image, value, expected] =
            [image, value, expected].map(|text| text.replace("DIGEST", &digest));
        let overrider = json!({"component": component, "operator": operator, "value": value});
        assert_eq!(image::change(&image, &from_value(overrider).unwrap()), Ok(expected));
    }
    let mistaken = json!({"component": "Tag", "operator": "replace", "value": "not a tag"});
    assert_eq!(image::change("nginx:1", &from_value(mistaken).unwrap()), Err(Problem::NotVersion));
}

#[test]
fn images_are_those_of_the_main_containers_unless_a_path_is_given() {
    let images = |kind: &str, predicate: Value| {
        let mut manifest = deployment();
        manifest["kind"] = json!(kind);
        let overrider = json!({"predicate": predicate, "component": "Tag", "operator": "replace", "value": "2"});
        let result = overridden(manifest, json!({"imageOverrider": [overrider]})).unwrap();
        ["initContainers/0", "containers/0", "containers/1"]
            .map(|at| text_at(&result, &format!("/spec/template/spec/{at}/image")).to_owned())
    };
    let init = json!({"path": "/spec/template/spec/initContainers/0/image"});
    assert_eq!(images("Job", Value::Null), ["busybox", "nginx:2", "envoy:2"]);
    assert_eq!(images("Rollout", Value::Null), ["busybox", "nginx:1.27", "envoy"]);
    assert_eq!(images("Rollout", init), ["busybox:2", "nginx:1.27", "envoy"]);
}

#[test]
fn each_overrider_changes_its_own_field() {
    let words = |field: &str, name, operator| json!({field: [{"containerName": name, "operator": operator, "value": ["-v"]}]});
    let keys = |field: &str, operator| json!({field: [{"operator": operator, "value": {"app": "1", "example.com/a": "2"}}]});
    let (args, command) = (&*format!("{CONTAINER}/args"), &*format!("{CONTAINER}/command"));
    let both = json!({"app": "1", "example.com/a": "2"});
    let at = |index| format!("{args}/{index}");
    for (overriders, path, expected) in [
        (words("argsOverrider", "web", "add"), args, json!(["-v", "-x", "-v", "-v"])),
        (words("argsOverrider", "web", "remove"), args, json!(["-x"])),
        (words("argsOverrider", "proxy", "remove"), args, json!(["-v", "-x", "-v"])),
        (words("commandOverrider", "web", "add"), command, json!(["-v"])),
        (keys("labelsOverrider", "add"), "/metadata/labels", both.clone()),
        (keys("labelsOverrider", "replace"), "/metadata/labels", json!({"app": "1"})),
        (keys("labelsOverrider", "remove"), "/metadata/labels", json!({})),
        (keys("annotationsOverrider", "add"), "/metadata/annotations", both),
        (keys("annotationsOverrider", "replace"), "/metadata", deployment()["metadata"].clone()),
        (plaintext("add", &at("1"), json!("n")), args, json!(["-v", "n", "-x", "-v"])),
        (plaintext("add", &at("-1"), json!("n")), args, json!(["-v", "-x", "-v", "n"])),
        (plaintext("replace", &at("-1"), json!("n")), args, json!(["-v", "-x", "n"])),
        (plaintext("remove", &at("0"), Value::Null), args, json!(["-x", "-v"])),
        (plaintext("replace", args, Value::Null), args, Value::Null),
        (
            plaintext("add", "/metadata/labels/a~1b~0", json!("<")),
            "/metadata/labels",
            json!({"app": "web", "a/b~": "<"}),
        ),
    ] {
        let result = overridden(deployment(), overriders.clone()).unwrap();
        assert_eq!(result.pointer(path), Some(&expected), "{overriders}");
    }
}

#[test]
fn plaintext_has_the_last_word_in_a_rule() {
    let mut overriders = plaintext("replace", "/metadata/labels/site", json!("last"));
    overriders["labelsOverrider"] = json!([{"operator": "add", "value": {"site": "first"}}]);
    assert_eq!(overridden(deployment(), overriders).unwrap()["metadata"]["labels"]["site"], "last");
}

#[test]
fn embedded_json_keeps_its_key_order_and_numbers() {
    let text = "{\r\n \"z\": 1.50,\r\n \"big\": 123456789012345678901234567890, \"a\": {\"k\": \"x y\\\" <\"}}";
    let result = overridden(secret(text), embedded("json", "add", "/a/b", json!([true]))).unwrap();
    assert_eq!(
        result["stringData"]["file"],
        r#"{"z":1.50,"big":123456789012345678901234567890,"a":{"k":"x y\" \u003c","b":[true]}}"#
    );
}

#[test]
fn embedded_yaml_is_read_as_kubectl_reads_it() {
    let clean = "db:\n  host: old\n  mode: 0644\n  tls: yes\n  ports: [1, 2]\n";
    let saved = format!("\u{feff}# Settings\n---\n{clean}").replace('\n', "\r\n");
    for text in [clean, &saved] {
        let result =
            overridden(secret(text), embedded("yaml", "replace", "/db/host", json!("new")));
        assert_eq!(
            result.unwrap()["stringData"]["file"],
            "db:\n  host: new\n  mode: 420\n  ports:\n  - 1\n  - 2\n  tls: true\n"
        );
    }
}

#[test]
fn strings_in_embedded_yaml_stay_the_same_strings() {
    let long = "word ".repeat(50);
    for text in [
        "yes",
        "off",
        "n",
        "null",
        "~",
        "",
        "0644",
        "0x1F",
        "1e3",
        "1_000",
        "1.0",
        ".inf",
        "<<",
        " a ",
        "a: b",
        "a #b",
        "*a",
        "a\nb",
        "a\n\n",
        "\ta\r\n",
        "é",
        &long,
        long.trim(),
    ] {
        let written = overridden(secret("{}"), embedded("yaml", "add", "/k", json!({text: text})));
        let written = written.unwrap();
        let read = overriders::read_yaml(text_at(&written, "/stringData/file")).unwrap();
        assert_eq!(read.to_value(), Ok(json!({"k": {text: text}})), "{written}");
    }
}

#[test]
fn errors_name_the_path_and_never_the_content() {
    let image = |path| json!({"imageOverrider": [{"predicate": {"path": path}, "component": "Tag", "operator": "remove"}]});
    let remove = |format, path| embedded(format, "remove", path, Value::Null);
    let file = r#"path "/stringData/file""#;
    for (text, overriders, expected) in [
        ("", plaintext("replace", "/a", json!(1)), r#"path "/a": no such field"#.into()),
        ("", plaintext("add", "/a/b", json!(1)), r#"path "/a/b": no such field"#.into()),
        ("", plaintext("add", "a", json!(1)), r#"path "a": a path must start with /"#.into()),
        ("", image("/stringData"), r#"path "/stringData": not a string"#.into()),
        ("Hunter2", image("/stringData/file"), format!("{file}: not an image reference")),
        ("hunter2", remove("json", "/a"), format!("{file}: not JSON (line 1, column 1)")),
        (
            "a: 1\nb: *hunter2",
            remove("yaml", "/a"),
            format!("{file}: not a single YAML document (line 2)"),
        ),
        (
            "a: 1\n---\nb: hunter2",
            remove("yaml", "/a"),
            format!("{file}: not a single YAML document (line 3)"),
        ),
        (
            "a: hunter2",
            remove("yaml", "/b"),
            r#"path "/b" within "/stringData/file": no such field"#.into(),
        ),
        (
            "[2]",
            remove("json", "/-2"),
            r#"path "/-2" within "/stringData/file": no such position in the list"#.into(),
        ),
    ] {
        assert_eq!(overridden(secret(text), overriders), Err(expected));
    }
}

#[test]
fn nesting_is_bounded() {
    let nested = (0..100).fold(json!(1), |inner, _| json!({"a": inner}));
    let patches = json!({"plaintext": [
        {"operator": "add", "path": "/a", "value": nested},
        {"operator": "add", "path": "/a".repeat(100), "value": nested},
    ]});
    assert!(overridden(deployment(), patches).unwrap_err().contains("nested too deeply"));
    let deep = "[".repeat(100_000);
    for format in ["json", "yaml"] {
        assert!(overridden(secret(&deep), embedded(format, "add", "/0", json!(1))).is_err());
    }
}

#[test]
fn work_and_growth_are_bounded() {
    let many = |count| {
        let rule = json!({"overriders": plaintext("add", "/type", json!("Opaque"))});
        [policy("shop/p", json!({"overrideRules": vec![rule; count]}))]
    };
    let mut large = secret(&"a".repeat(1 << 20));
    let error = apply_all(&mut large, &many(10_000)).unwrap_err().to_string();
    assert!(error.contains("more than 32 MiB"), "{error}");
    apply_all(&mut deployment(), &many(10_000)).unwrap();

    let longer = json!({"component": "Repository", "operator": "add", "value": "a".repeat(600)});
    let error = overridden(deployment(), json!({"imageOverrider": [longer, longer]})).unwrap_err();
    assert!(error.contains("longer than 1024 bytes"), "{error}");
}

#[test]
fn only_a_cluster_scoped_policy_may_make_it_another_object() {
    let whole = json!({"name": "web", "namespace": "kube-system"});
    let changes = IDENTITY.map(|path| (plaintext("replace", path, json!("other")), path));
    for (overriders, path) in changes.into_iter().chain([
        (plaintext("replace", "/metadata", whole), "/metadata/namespace"),
        (plaintext("remove", "/metadata/namespace", Value::Null), "/metadata/namespace"),
        (plaintext("replace", "", json!(1)), "/apiVersion"),
    ]) {
        let expected = format!("path {path:?}: only a ClusterOverridePolicy may change this field");
        assert_eq!(overridden(deployment(), overriders), Err(expected));
    }

    let renaming =
        |name| [policy("p", json!({"overriders": plaintext("replace", "/metadata/name", name)}))];
    let mut manifest = deployment();
    apply_all(&mut manifest, &renaming(json!("other"))).unwrap();
    assert_eq!(manifest["metadata"]["name"], "other");
    assert_eq!(
        apply_all(&mut manifest, &renaming(Value::Null)).unwrap_err().to_string(),
        r#"ClusterOverridePolicy p: path "/metadata/name": an object cannot do without this field"#
    );
}

#[test]
fn the_record_of_a_secrets_overrides_quotes_no_value() {
    let embedded = json!([{"subPath": "/password", "operator": "add", "value": "hunter2"}]);
    let overriders = json!({
        "plaintext": [{"path": "/stringData/token", "operator": "add", "value": "hunter2"}],
        "fieldOverrider": [{"fieldPath": "/stringData/file", "json": embedded}],
    });
    let policy = policy("shop/p", json!({"overrideRules": [{"overriders": overriders}]}));
    for (kind, quotations) in [("Secret", 0), ("Widget", 2)] {
        let mut manifest = secret("{}");
        manifest["kind"] = json!(kind);
        let applied = apply_all(&mut manifest, std::slice::from_ref(&policy)).unwrap();
        assert_eq!(applied.annotations()[0].1.matches("hunter2").count(), quotations);
        assert_eq!(manifest["stringData"]["token"], "hunter2");
    }
}

#[test]
fn a_record_that_would_not_fit_in_an_annotation_is_abridged() {
    let long = "a".repeat(300_000);
    let rule = |overriders| AppliedRule {
        policy_name: "big".into(),
        overriders: crate::testing::typed(overriders),
    };
    let patch = rule(json!({"plaintext": [{"path": "/data/a", "operator": "add", "value": long}]}));
    let recorded = record(&[patch]).unwrap();
    assert!(
        recorded.len() < 200 && recorded.contains("/data/a") && recorded.contains("omitted"),
        "{recorded}"
    );
    let args = rule(
        json!({"argsOverrider": [{"containerName": "web", "operator": "add", "value": [long]}]}),
    );
    assert_eq!(record(&[args.clone(), args]).unwrap(), r#"[{"policyName":"big","overriders":{}}]"#);
}

#[test]
fn a_path_can_name_an_item_and_can_begin_a_list_of_init_containers() {
    let pod =
        |edited: Result<Value, String>| edited.map(|mut it| it["spec"]["template"]["spec"].take());
    let at = |rest: &str| format!("/spec/template/spec/{rest}");
    let image = |name: &str| {
        plaintext("replace", &at(&format!("containers/name={name}/image")), json!("new"))
    };
    assert_eq!(
        pod(overridden(deployment(), image("proxy"))).unwrap()["containers"][1]["image"],
        "new"
    );
    assert!(overridden(deployment(), image("gone")).unwrap_err().ends_with("no such field"));

    let add = |place: &str| {
        plaintext("add", &at(&format!("initContainers/{place}")), json!({"name": "a"}))
    };
    let before = pod(overridden(deployment(), add("name=setup"))).unwrap();
    assert_eq!(before["initContainers"][0], json!({"name": "a"}));
    assert!(overridden(deployment(), add("7")).is_err());
    let mut bare = deployment();
    bare["spec"]["template"]["spec"] = json!({});
    assert_eq!(pod(overridden(bare, add("-"))), Ok(json!({"initContainers": [{"name": "a"}]})));
}
