//! The part of Kubernetes' JSONPath templates that can name one value: fields, indexes and
//! `[?(@.field=="text")]`, between literal text.

use serde_json::Value;

const LONGEST: usize = 63;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Problem {
    #[error("the status has no such value")]
    Absent,
    #[error("only fields, indexes and tests for equality are supported")]
    Unsupported,
    #[error("it is longer than the {LONGEST} bytes that a label can keep")]
    TooLong,
}

enum Step<'t> {
    Field(&'t str),
    Index(isize),
    /// The first item in which the path leads to this text.
    Where(Vec<Step<'t>>, &'t str),
}

pub(crate) fn render(template: &str, root: &Value) -> Result<String, Problem> {
    expand(template, |path| follow(path, root).map(plain).ok_or(Problem::Absent))
}

pub(crate) fn check(template: &str) -> Result<(), Problem> {
    expand(template, |_| Ok(String::new())).map(drop)
}

fn expand(
    template: &str,
    read: impl Fn(&[Step]) -> Result<String, Problem>,
) -> Result<String, Problem> {
    let mut text = String::new();
    let mut rest = template;
    while let Some((literal, opened)) = rest.split_once('{') {
        let (path, after) = opened.split_once('}').ok_or(Problem::Unsupported)?;
        text += literal;
        text += &read(&parse(path.trim().trim_start_matches('$')).ok_or(Problem::Unsupported)?)?;
        if text.len() > LONGEST {
            return Err(Problem::TooLong);
        }
        rest = after;
    }
    Ok(text + rest)
}

fn parse(mut path: &str) -> Option<Vec<Step<'_>>> {
    let mut steps = Vec::new();
    while !path.is_empty() {
        let (step, rest) = if let Some(opened) = path.strip_prefix('[') {
            let (inside, rest) = opened.split_once(']')?;
            (subscript(inside.trim())?, rest)
        } else {
            let named = path.strip_prefix('.')?;
            let (field, rest) = named.split_at(named.find(['.', '[']).unwrap_or(named.len()));
            if matches!(field, "" | "*") || field.ends_with('\\') {
                return None;
            }
            (Step::Field(field), rest)
        };
        steps.push(step);
        path = rest;
    }
    Some(steps)
}

fn subscript(text: &str) -> Option<Step<'_>> {
    text.parse().ok().map(Step::Index).or(unquote(text).map(Step::Field)).or_else(|| {
        let (path, wanted) = text.strip_prefix("?(@")?.strip_suffix(')')?.split_once("==")?;
        Some(Step::Where(parse(path.trim())?, unquote(wanted.trim()).unwrap_or(wanted.trim())))
    })
}

fn follow<'v>(path: &[Step], root: &'v Value) -> Option<&'v Value> {
    path.iter().try_fold(root, |value, step| match step {
        Step::Field(name) => value.get(name),
        Step::Index(index) => {
            let items = value.as_array()?;
            let start = if *index < 0 { items.len() } else { 0 };
            items.get(start.checked_add_signed(*index)?)
        }
        Step::Where(path, wanted) => (value.as_array()?.iter())
            .find(|item| follow(path, item).is_some_and(|found| plain(found) == *wanted)),
    })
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
            (&"{.job}".repeat(1000), Err(Problem::TooLong)),
        ] {
            assert_eq!(render(template, &status), outcome.map(Into::into), "{template}");
        }
    }
}
