//! What is left of a report once its member is down.

use serde_json::Value;

/// A field with one of these words in its name says that something serves.
const SERVING: [&str; 3] = ["ready", "available", "healthy"];
/// Unless it also has one of these, as `minReadySeconds` and `desiredHealthy` do.
const NOT_A_STATE: [&str; 9] =
    ["not", "min", "minimum", "max", "desired", "expected", "generation", "seconds", "time"];
/// Counters that grow by what is no longer available.
const COMPLEMENTS: [(&str, &str); 2] =
    [("availableReplicas", "unavailableReplicas"), ("numberAvailable", "numberUnavailable")];

/// Makes a report claim nothing ready. It goes by the fields' names, since custom kinds follow the
/// conventions of the built-in ones, and their scripts add up whatever they are given.
pub(super) fn withdraw_readiness(report: &mut Value) {
    let Some(fields) = report.as_object_mut() else { return };
    for (available, unavailable) in COMPLEMENTS {
        let count = |name| fields.get(name).and_then(Value::as_i64).unwrap_or(0);
        if count(available) > 0 {
            fields.insert(
                unavailable.into(),
                count(available).saturating_add(count(unavailable)).into(),
            );
        }
    }
    if let Some(allowed) = fields.get_mut("disruptionsAllowed") {
        *allowed = 0.into();
    }
    withdraw(report);
}

fn withdraw(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(withdraw),
        Value::Object(fields) => {
            let is_claim = fields.get("type").and_then(Value::as_str).is_some_and(says_serving);
            for (name, field) in fields {
                match field {
                    Value::Number(_) if says_serving(name) => *field = 0.into(),
                    Value::Bool(_) if says_serving(name) => *field = false.into(),
                    Value::String(text) if is_claim && name == "status" && text == "True" => {
                        *text = "Unknown".into();
                    }
                    _ => withdraw(field),
                }
            }
        }
        _ => {}
    }
}

fn says_serving(name: &str) -> bool {
    let mut spaced = String::new();
    for letter in name.chars() {
        spaced.extend(letter.is_ascii_uppercase().then_some(' '));
        spaced.push(letter.to_ascii_lowercase());
    }
    let has = |list: &[&str]| spaced.split([' ', '_', '-']).any(|word| list.contains(&word));
    has(&SERVING) && !has(&NOT_A_STATE)
}
