use proptest::prelude::*;

use super::*;

#[test]
fn an_object_comes_back_as_it_went_in_but_for_its_nulls() {
    let mut object = json!({
        "whole": 9_007_199_254_740_991_i64, "negative": -3, "half": 0.5, "text": "é\0", "no": false,
        "emptyDir": {}, "args": [], "a.b": {"1": {}},
        "volumes": [{"emptyDir": {}}, {"items": []}], "rules": [{}], "nested": [[], [1]],
    });
    let expected = object.clone();
    object["creationTimestamp"] = Value::Null;
    assert_eq!(run("return object", &object), Ok(expected));
}

#[test]
fn a_new_empty_table_is_left_out_and_a_whole_number_is_an_integer() {
    let body = "return {new = {}, outer = {inner = {}}, count = 6 / 2, old = {}}";
    let answer = run(body, &json!({"old": []})).unwrap();
    assert_eq!(answer.to_string(), r#"{"count":3,"old":[],"outer":{}}"#);
}

#[test]
fn the_kube_module_reads_quantities_and_pod_templates() {
    let template = json!({"spec": {
        "nodeSelector": {"disk": "ssd"},
        "containers": [{"name": "web", "resources": {"requests": {"cpu": "250m"}}}],
        "volumes": [{"name": "settings", "configMap": {"name": "web"}}],
    }});
    let needs =
        json!({"nodeClaim": {"nodeSelector": {"disk": "ssd"}}, "resourceRequest": {"cpu": "250m"}});
    let config_map = |namespace| json!([{"apiVersion": "v1", "kind": "ConfigMap", "namespace": namespace, "name": "web"}]);
    for (call, expected) in [
        ("resourceAdd('1Gi', nil, '512Mi')", json!("1536Mi")),
        ("resourceAdd()", json!("0")),
        ("getResourceQuantity('1500m')", json!(1.5)),
        ("getResourceQuantity('1Ki')", json!(1024)),
        ("accuratePodRequirements(object)", needs),
        ("accuratePodRequirements({})", Value::Null),
        // As in Karmada, whose own scripts test for it.
        ("accuratePodRequirements({spec = {containers = {{name = 'web'}}}}) == nil", json!(true)),
        (
            "accuratePodRequirements({spec = {nodeSelector = {disk = 'ssd'}}})",
            json!({"nodeClaim": {"nodeSelector": {"disk": "ssd"}}}),
        ),
        ("getPodDependencies(object, 'shop')", config_map("shop")),
        ("getPodDependencies(object, nil)", config_map("default")),
    ] {
        assert_eq!(
            run(&format!("return require('kube').{call}"), &template),
            Ok(expected),
            "{call}"
        );
    }
}

#[test]
fn the_rewritten_functions_behave_as_luas_own() {
    for body in [
        "local t = {1, 2} table.insert(t, 3) table.insert(t, 1, 0) table.insert(t, 5, 4) return t",
        "local t = {1, 2, 3, 4} return {table.remove(t, 2), table.remove(t), t, table.remove(t, 9)}",
        "local t = {2, 3, 1} table.sort(t) return t",
        "local t = {2, 3, 1} table.sort(t, function(a, b) return a > b end) return t",
        "return {pcall(math.max, 1, 2)}",
        "return {xpcall(function() error('no', 0) end, function(e) return e .. '!' end)}",
        "return {tostring(1.5), tostring(nil), string.match(120, '%d(%d)')}",
        "return {('a.b'):find('.', 1, true)}",
        "return {('nginx:1.27'):match('^([^:]+):(%d+)%.(%d+)$')}",
        "return os.date('!%Y-%m-%dT%H:%M:%SZ', 86400)",
    ] {
        assert_eq!(run(body, &Value::Null), Ok(stock(body, &Value::Null).unwrap()), "{body}");
    }
}

/// The same call on an untouched Lua.
fn stock(body: &str, object: &Value) -> mlua::Result<Value> {
    let lua = mlua::Lua::new();
    let object = crate::lua::json::to_lua(&lua, object)?;
    crate::lua::json::from_lua(&lua.load(format!("local object = ... {body}")).call(object)?, &[])
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 500,
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn patterns_match_as_luas_own_do(
        text in r"[ab1 A().\]-]{0,8}",
        pattern in r"\^?((\.|a|b|%[adswpuAS.(1]|\[\^?(a-b|%d|\]|-|1){1,2}\]|%b\(\)|%f\[%w\]|\(a?\.?\*?\)|[()\[%$])[*+?-]?){0,3}\$?",
        init in -9..10,
    ) {
        let body = "local text, pattern, all = object.text, object.pattern, {}
            for a, b in text:gmatch(pattern) do all[#all + 1] = {a, b} end
            return {find = {text:find(pattern, object.init)}, match = {text:match(pattern)}, all = all}";
        let object = json!({"text": text, "pattern": pattern, "init": init});
        prop_assert_eq!(run(body, &object).ok(), stock(body, &object).ok());
    }
}
