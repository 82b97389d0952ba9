mod library;
mod limits;
mod rules;

use std::sync::Arc;

use evenkeel_api::Customization;
use evenkeel_core::interpret::rules::{Engine, Operation, Rules};
use serde_json::{Value, json};

use crate::lua::Sandbox;

/// The first value that a function with this body returns.
fn run(body: &str, object: &Value) -> Result<Value, String> {
    let script = format!("function Retain(object) {body} end");
    Sandbox.run(Operation::Retain, &script, &[object]).map(|[first, _]| first)
}

fn widget() -> Value {
    json!({
        "apiVersion": "example.com/v1", "kind": "Widget",
        "metadata": {"namespace": "shop", "name": "web", "generation": 2},
        "spec": {"size": 6},
    })
}

/// A customization of Widgets, from the names of its fields and their scripts.
fn customization(name: &str, scripts: &[(&str, &str)]) -> Customization {
    let scripts: Value = scripts.iter().map(|(at, lua)| (*at, json!({"luaScript": lua}))).collect();
    let target = json!({"apiVersion": "example.com/v1", "kind": "Widget"});
    let spec = json!({"target": target, "customizations": scripts});
    serde_json::from_value(json!({"metadata": {"name": name}, "spec": spec})).unwrap()
}

fn rules(scripts: &[(&str, &str)]) -> Rules {
    Rules::of(&widget()).with(Arc::new(customization("widgets", scripts)), &Sandbox)
}
