//! JSON Patch with the bytes that Karmada writes.
//!
//! A patched string may sit in a pod template, where any other spelling would restart pods. So
//! what a patch does not touch keeps its key order, numbers and escapes, and only loses its layout.

use std::collections::HashMap;
use std::fmt::{self, Write};

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use super::Problem;

/// The depth to which serde_json reads.
const MAX_PATH_SEGMENTS: usize = 128;

#[derive(Debug, Clone, Copy)]
pub(super) enum Edit<'a> {
    Add(&'a Value),
    Replace(&'a Value),
    Remove,
}

/// JSON that is taken apart only along the paths that are edited.
pub(super) enum Document {
    Text(Box<RawValue>),
    Object(Vec<(String, Document)>),
    Array(Vec<Document>),
}

impl Document {
    pub(super) fn parse(text: &str) -> Result<Self, Problem> {
        serde_json::from_str(text).map_err(unreadable)
    }

    pub(super) fn of(value: &Value) -> Result<Self, Problem> {
        Self::parse(&to_string(value))
    }

    pub(super) fn to_value(&self) -> Result<Value, Problem> {
        serde_json::from_str(&self.to_string()).map_err(|_| Problem::Unrepresentable)
    }

    pub(super) fn edit(&mut self, path: &str, edit: Edit) -> Result<(), Problem> {
        let mut keys = segments(path)?;
        let Some(last) = keys.pop() else {
            let (Edit::Add(value) | Edit::Replace(value)) = edit else {
                return Err(Problem::Missing);
            };
            return Self::of(value).map(|document| *self = document);
        };
        let parent = keys.iter().try_fold(self, |node, key| node.child(key))?;
        match (edit, parent.open()?) {
            (Edit::Replace(value), parent) => *parent.child(&last)? = Self::of(value)?,
            (Edit::Add(value), Self::Object(fields)) => {
                match fields.iter_mut().find(|(key, _)| *key == last) {
                    Some((_, field)) => *field = Self::of(value)?,
                    None => fields.push((last, Self::of(value)?)),
                }
            }
            (Edit::Add(value), Self::Array(items)) => {
                let at = if last == "-" { items.len() } else { position(&last, items, 1)? };
                items.insert(at, Self::of(value)?);
            }
            (Edit::Remove, Self::Object(fields)) => {
                let at = fields.iter().position(|(key, _)| *key == last);
                fields.remove(at.ok_or(Problem::Missing)?);
            }
            (Edit::Remove, Self::Array(items)) => {
                let at = position(&last, items, 0)?;
                items.remove(at);
            }
            (_, Self::Text(_)) => return Err(Problem::Missing),
        }
        Ok(())
    }

    fn child(&mut self, name: &str) -> Result<&mut Self, Problem> {
        let child = match self.open()? {
            Self::Object(fields) => {
                fields.iter_mut().find(|(key, _)| key == name).map(|(_, field)| field)
            }
            Self::Array(items) => {
                let at = position(name, items, 0)?;
                items.get_mut(at)
            }
            Self::Text(_) => None,
        };
        child.ok_or(Problem::Missing)
    }

    /// Takes one level of an object or array apart.
    fn open(&mut self) -> Result<&mut Self, Problem> {
        if let Self::Text(raw) = self {
            let text = raw.get();
            if text.starts_with('{') {
                let fields = serde_json::Deserializer::from_str(text).deserialize_map(Fields);
                *self = Self::Object(fields.map_err(|_| Problem::Unrepresentable)?);
            } else if text.starts_with('[') {
                *self = Self::Array(serde_json::from_str(text).map_err(unreadable)?);
            }
        }
        Ok(self)
    }
}

/// Gives only the place, because a parser's message may quote the text.
fn unreadable(error: serde_json::Error) -> Problem {
    Problem::NotJson { line: error.line(), column: error.column() }
}

/// The keys of a JSON pointer.
fn segments(path: &str) -> Result<Vec<String>, Problem> {
    if !path.is_empty() && !path.starts_with('/') {
        return Err(Problem::RelativePath);
    }
    if path.matches('/').count() > MAX_PATH_SEGMENTS {
        return Err(Problem::Unrepresentable);
    }
    Ok(path.split('/').skip(1).map(|key| key.replace("~1", "/").replace("~0", "~")).collect())
}

/// An item's position, or one of so many `beyond` the last. A negative index counts from the end, and
/// `name=app` is the item of that name, wherever an edit of the template has put it.
fn position(key: &str, items: &mut [Document], beyond: usize) -> Result<usize, Problem> {
    if let Some(name) = key.strip_prefix("name=") {
        let is_it = |item: &mut Document| {
            item.child("name").is_ok_and(|it| it.to_value().is_ok_and(|it| it == name))
        };
        return items.iter_mut().position(is_it).ok_or(Problem::Missing);
    }
    let places = items.len() + beyond;
    let index: isize = key.parse().map_err(|_| Problem::BadIndex)?;
    let position = if index < 0 { places.checked_add_signed(index) } else { index.try_into().ok() };
    position.filter(|position| *position < places).ok_or(Problem::BadIndex)
}

impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Deserialize::deserialize(deserializer).map(Self::Text)
    }
}

/// Reads an object's fields in order. A repeated key keeps its first place and its last value.
struct Fields;

impl<'de> Visitor<'de> for Fields {
    type Value = Vec<(String, Document)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Self::Value, M::Error> {
        let mut order = Vec::new();
        let mut values = HashMap::new();
        while let Some((key, value)) = map.next_entry::<String, Document>()? {
            order.push(key.clone());
            values.insert(key, value);
        }
        Ok(order.iter().filter_map(|key| values.remove_entry(key)).collect())
    }
}

impl fmt::Display for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = |position| if position == 0 { "" } else { "," };
        match self {
            Self::Text(raw) => Compact(raw.get()).fmt(f),
            Self::Object(fields) => {
                f.write_char('{')?;
                for (position, (key, field)) in fields.iter().enumerate() {
                    let key = to_string(&Value::from(key.as_str()));
                    write!(f, "{}{key}:{field}", separator(position))?;
                }
                f.write_char('}')
            }
            Self::Array(items) => {
                f.write_char('[')?;
                for (position, item) in items.iter().enumerate() {
                    write!(f, "{}{item}", separator(position))?;
                }
                f.write_char(']')
            }
        }
    }
}

fn to_string(value: &Value) -> String {
    Compact(&value.to_string()).to_string()
}

/// Valid JSON without its layout, and with the escapes that Go adds for the sake of HTML.
pub(super) struct Compact<'a>(pub &'a str);

impl fmt::Display for Compact<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut in_string, mut escaped) = (false, false);
        for character in self.0.chars() {
            match character {
                '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => {
                    write!(f, "\\u{:04x}", u32::from(character))?;
                }
                ' ' | '\t' | '\n' | '\r' if !in_string => {}
                _ => f.write_char(character)?,
            }
            in_string ^= character == '"' && !escaped;
            escaped = character == '\\' && !escaped;
        }
        Ok(())
    }
}
