use super::*;

const TOO_LONG: &str = "it ran for more than 1s or 10000000 steps";
/// Leaves 128 KiB of `a` in `text`.
const LONG_TEXT: &str = "local text = 'a' for _ = 1, 17 do text = text .. text end";

fn failure(body: &str) -> String {
    run(body, &widget()).expect_err(body)
}

#[test]
fn no_loop_outlasts_the_budget() {
    for body in [
        "while true do end",
        "local function again() return again() end again()",
        "while true do pcall(function() while true do end end) end",
        "local function spin() while true do end end while true do xpcall(spin, spin) end",
        "table.insert({}, -2000000000, 1)",
        "table.sort({2, 1}, function() while true do end end)",
        &format!("{LONG_TEXT} while true do text:upper() end"),
        &format!("{LONG_TEXT} text:find('a*a*a*a*a*b')"),
        &format!("{LONG_TEXT} text:match('.-.-.-.-b')"),
        &format!("{LONG_TEXT} for _ in text:gmatch('(a*)%1%1b') do end"),
        &format!("{LONG_TEXT} text:find(text:sub(65536) .. 'b', 1, true)"),
    ] {
        assert_eq!(failure(body), TOO_LONG, "{body}");
    }
    let outside = Sandbox.run(Operation::Retain, "while true do end", &[]);
    assert_eq!(outside, Err(TOO_LONG.into()));
}

#[test]
fn memory_stack_and_answers_are_bounded() {
    let cases: [(&str, &str); _] = [
        ("local s = 'a' while true do s = s .. s end", "more than 16 MiB of memory"),
        (&format!("{LONG_TEXT} local t = {{}} for i = 1, 1e9 do t[i] = text .. i end"), "16 MiB"),
        ("local function deep() return 1 + deep() end deep()", "stack overflow"),
        ("local function deep() table.sort({1, 2}, deep) end deep()", "stack overflow"),
        (
            &format!("{LONG_TEXT} local p = 'a?' for _ = 1, 16 do p = p .. p end text:find(p)"),
            "complex",
        ),
        ("object.spec.owner = object return object", "a table within itself"),
        ("local t = {1} for _ = 1, 60 do t = {t, t} end return t", "more than 4 MiB"),
        (&format!("{LONG_TEXT} local t = {{}} for i = 1, 99 do t[i] = text end return t"), "4 MiB"),
        ("return {[1] = 1, [3] = 3}", "a list with a gap"),
        ("return {1, name = 2}", "both names and positions"),
        ("return {f = print}", "a function"),
        ("return 0 / 0", "not finite"),
        (&format!("{LONG_TEXT} require('kube').resourceAdd(text)"), "over 100 bytes"),
    ];
    for (body, expected) in cases {
        let failure = failure(body);
        assert!(failure.contains(expected), "{body}: {failure}");
    }
}

#[test]
fn a_failure_is_one_short_line_that_is_the_same_each_time() {
    assert_eq!(failure("\nerror('no\\nluck')"), "script:2: no");
    assert_eq!(failure("error({})"), "it raised a table");
    assert_eq!(failure("error(tostring(object), 0)"), "table");
    let wordy = rules(&[("healthInterpretation", &format!("{LONG_TEXT} error(text)"))]);
    assert_eq!(wordy.health(&widget()).unwrap_err().cause.to_string().len(), 300);
    assert_eq!(failure("require('kube').resourceAdd('much')"), r#""much" is not a quantity"#);
    let missing = Sandbox.run(Operation::InterpretHealth, "function Health() end", &[]);
    assert_eq!(missing, Err("the script defines no function InterpretHealth".into()));
}

#[test]
fn a_script_reaches_nothing_outside_its_call() {
    let absent =
        "return {io, debug, package, coroutine, os.execute, os.getenv, os.exit, os.remove}";
    assert_eq!(run(absent, &widget()), Ok(json!({})));
    for name in ["dofile", "loadstring", "load", "getfenv", "setmetatable", "string.rep"] {
        assert_eq!(failure(&format!("{name}('')")), format!("script:1: {name} is not available"));
    }
    assert_eq!(failure("require('io')"), "script:1: there is no module io");
    for _ in 0..2 {
        assert_eq!(run("calls = (calls or 0) + 1 return calls", &widget()), Ok(json!(1)));
    }
    assert!(Sandbox.check("\x1bLuaQ\0\x01\x04\x08\x04\x08\0").is_err());
}

#[test]
fn an_object_as_large_as_a_server_stores_fits() {
    let items: Vec<_> =
        (0..30_000).map(|i| json!({"name": format!("item-{i}"), "of": {}})).collect();
    let lua = mlua::Lua::new();
    let object = json!({"items": items});
    let table = crate::lua::json::to_lua(&lua, &object).unwrap();
    assert_eq!(crate::lua::json::from_lua(&table, &[&object]).unwrap(), object);
}
