//! The part of Kubernetes' JSONPath templates that can name one value: fields, indexes and
//! `[?(@.field=="text")]`, between literal text.

use serde_json::Value;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Problem {
    #[error("the status has no such value")]
    Absent,
    #[error("only fields, indexes and tests for equality are supported")]
    Unsupported,
}

pub(super) fn render(template: &str, root: &Value) -> Result<String, Problem> {
    let (mut text, mut rest) = (String::new(), template);
    while let Some((literal, opened)) = rest.split_once('{') {
        let (path, after) = opened.split_once('}').ok_or(Problem::Unsupported)?;
        text += literal;
        text += &plain(follow(path.trim().trim_start_matches('$'), root)?);
        rest = after;
    }
    Ok(text + rest)
}

fn follow<'v>(mut path: &str, mut value: &'v Value) -> Result<&'v Value, Problem> {
    while !path.is_empty() {
        let next = if let Some(opened) = path.strip_prefix('[') {
            let (subscript, rest) = opened.split_once(']').ok_or(Problem::Unsupported)?;
            path = rest;
            select(subscript.trim(), value)?
        } else {
            let named = path.strip_prefix('.').ok_or(Problem::Unsupported)?;
            let (field, rest) = named.split_at(named.find(['.', '[']).unwrap_or(named.len()));
            if matches!(field, "" | "*") || field.ends_with('\\') {
                return Err(Problem::Unsupported);
            }
            path = rest;
            value.get(field)
        };
        value = next.ok_or(Problem::Absent)?;
    }
    Ok(value)
}

fn select<'v>(subscript: &str, value: &'v Value) -> Result<Option<&'v Value>, Problem> {
    let items = value.as_array().map_or(&[][..], Vec::as_slice);
    if let Ok(index) = subscript.parse::<isize>() {
        let start = if index < 0 { items.len() } else { 0 };
        return Ok(start.checked_add_signed(index).and_then(|index| items.get(index)));
    }
    if let Some(field) = unquote(subscript) {
        return Ok(value.get(field));
    }
    let test =
        subscript.strip_prefix("?(@").and_then(|test| test.strip_suffix(')')?.split_once("=="));
    let (path, wanted) = test.ok_or(Problem::Unsupported)?;
    let wanted = unquote(wanted.trim()).unwrap_or(wanted.trim());
    Ok(items
        .iter()
        .find(|item| follow(path.trim(), item).is_ok_and(|found| plain(found) == wanted)))
}

fn unquote(text: &str) -> Option<&str> {
    ['"', '\''].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote))
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn one_value_can_be_named_in_several_ways() {
        let status = json!({"job": {"id": "j7", "a.b": 3}, "conditions": [{"type": "A", "n": 1}, {"type": "B", "n": 2}]});
        for (template, outcome) in [
            ("{.job.id}", Ok("j7")),
            ("job-{ $.job.id }-{.job['a.b']}", Ok("job-j7-3")),
            ("{.conditions[-1].type}", Ok("B")),
            (r#"{.conditions[?(@.type=="B")].n}"#, Ok("2")),
            ("{.job.other}", Err(Problem::Absent)),
            ("{.conditions[-3]}", Err(Problem::Absent)),
            ("{..id}", Err(Problem::Unsupported)),
            ("{.conditions[*].n}", Err(Problem::Unsupported)),
            ("{.job", Err(Problem::Unsupported)),
        ] {
            assert_eq!(render(template, &status), outcome.map(Into::into), "{template}");
        }
    }
}
