//! The seven kinds of change that a rule can make.

use std::collections::HashSet;

use evenkeel_api::{
    CommandOverrider, FieldOperation, FieldOverrider, ImageOverrider, ListOperator,
    MetadataOverrider, Operator, Overriders, PlaintextOverrider,
};
use serde_json::{Value, json};
use serde_saphyr::DuplicateKeyPolicy;

use super::json::{Document, Edit};
use super::{Fault, Problem, image, text_at};

/// About how many times [`apply`] goes through the whole object.
pub(super) fn passes(overriders: &Overriders) -> usize {
    /// A patch only looks for its path.
    const PATCHES_PER_PASS: usize = 32;
    let fields = &overriders.field_overrider;
    let embedded: usize = fields.iter().map(|field| field.json.len() + field.yaml.len()).sum();
    1 + overriders.image_overrider.len()
        + overriders.command_overrider.len()
        + overriders.args_overrider.len()
        + fields.len()
        + (overriders.plaintext.len() + embedded) / PATCHES_PER_PASS
}

pub(super) fn apply(manifest: &mut Value, overriders: &Overriders) -> Result<(), Fault> {
    for overrider in &overriders.image_overrider {
        change_images(manifest, overrider)?;
    }
    for overrider in &overriders.command_overrider {
        change_words(manifest, "command", overrider)?;
    }
    for overrider in &overriders.args_overrider {
        change_words(manifest, "args", overrider)?;
    }
    for overrider in &overriders.labels_overrider {
        change_metadata(manifest, "labels", overrider)?;
    }
    for overrider in &overriders.annotations_overrider {
        change_metadata(manifest, "annotations", overrider)?;
    }
    for overrider in &overriders.field_overrider {
        change_embedded(manifest, overrider)?;
    }
    patch(manifest, &overriders.plaintext)
}

/// The path of each container, for the kinds whose containers can be overridden without one.
fn containers(manifest: &Value) -> Vec<String> {
    let list = match text_at(manifest, "/kind") {
        "Pod" => "/spec/containers",
        "Deployment" | "ReplicaSet" | "DaemonSet" | "StatefulSet" | "Job" => {
            "/spec/template/spec/containers"
        }
        _ => return Vec::new(),
    };
    let count = manifest.pointer(list).and_then(Value::as_array).map_or(0, Vec::len);
    (0..count).map(|index| format!("{list}/{index}")).collect()
}

fn text_mut<'a>(manifest: &'a mut Value, path: &str) -> Result<&'a mut String, Fault> {
    match manifest.pointer_mut(path) {
        Some(Value::String(text)) => Ok(text),
        Some(_) => Err(Problem::NotText.at(path)),
        None if path.starts_with('/') => Err(Problem::Missing.at(path)),
        None => Err(Problem::RelativePath.at(path)),
    }
}

/// A field of the map at `path`, which is set to `empty` if it is absent or null.
fn field_or<'a>(
    manifest: &'a mut Value,
    path: &str,
    field: &str,
    empty: Value,
) -> Option<&'a mut Value> {
    let value = manifest.pointer_mut(path)?.as_object_mut()?.entry(field).or_insert(Value::Null);
    if value.is_null() {
        *value = empty;
    }
    Some(value)
}

fn change_images(manifest: &mut Value, overrider: &ImageOverrider) -> Result<(), Fault> {
    let paths = match &overrider.predicate {
        Some(predicate) => vec![predicate.path.clone()],
        None => containers(manifest).iter().map(|path| format!("{path}/image")).collect(),
    };
    for path in paths {
        let text = text_mut(manifest, &path)?;
        *text = image::change(text, overrider).map_err(|problem| problem.at(&path))?;
    }
    Ok(())
}

fn change_words(
    manifest: &mut Value,
    field: &str,
    overrider: &CommandOverrider,
) -> Result<(), Fault> {
    let is_meant =
        |path: &String| text_at(manifest, &format!("{path}/name")) == overrider.container_name;
    let Some(path) = containers(manifest).into_iter().find(is_meant) else { return Ok(()) };
    let words = (field_or(manifest, &path, field, json!([])).and_then(Value::as_array_mut))
        .ok_or_else(|| Problem::NotList.at(&format!("{path}/{field}")))?;
    match overrider.operator {
        ListOperator::Add => words.extend(overrider.value.iter().cloned().map(Value::from)),
        ListOperator::Remove => {
            let unwanted: HashSet<_> = overrider.value.iter().map(String::as_str).collect();
            words.retain(|word| word.as_str().is_none_or(|word| !unwanted.contains(word)));
        }
    }
    Ok(())
}

fn change_metadata(
    manifest: &mut Value,
    field: &str,
    overrider: &MetadataOverrider,
) -> Result<(), Fault> {
    let path = format!("/metadata/{field}");
    for (key, value) in &overrider.value {
        let is_present = manifest.pointer(&path).is_some_and(|map| map.get(key).is_some());
        if !is_present && overrider.operator != Operator::Add {
            continue;
        }
        let map = (field_or(manifest, "/metadata", field, json!({}))
            .and_then(Value::as_object_mut))
        .ok_or_else(|| Problem::NotMap.at(&path))?;
        match overrider.operator {
            Operator::Add | Operator::Replace => map.insert(key.clone(), value.as_str().into()),
            Operator::Remove => map.remove(key),
        };
    }
    Ok(())
}

fn change_embedded(manifest: &mut Value, overrider: &FieldOverrider) -> Result<(), Fault> {
    let field = overrider.field_path.as_str();
    let text = text_mut(manifest, field)?;
    let patched = |document: Result<Document, Problem>, operations: &[FieldOperation]| {
        let mut document = document.map_err(|problem| problem.at(field))?;
        for FieldOperation { sub_path, operator, value } in operations {
            edit(&mut document, sub_path, *operator, value).map_err(|fault| fault.within(field))?;
        }
        Ok::<_, Fault>(document)
    };
    if !overrider.yaml.is_empty() {
        let document = patched(read_yaml(text), &overrider.yaml)?;
        *text = write_yaml(&document).map_err(|problem| problem.at(field))?;
    } else if !overrider.json.is_empty() {
        *text = patched(Document::parse(text), &overrider.json)?.to_string();
    }
    Ok(())
}

pub(super) fn read_yaml(text: &str) -> Result<Document, Problem> {
    // As kubectl reads it.
    let options = serde_saphyr::options! {
        legacy_octal_numbers: true,
        duplicate_keys: DuplicateKeyPolicy::LastWins,
    };
    // Gives only the place, because the parser's message may quote the text.
    let value = serde_saphyr::from_str_with_options(text, options)
        .map_err(|error| Problem::NotYaml { line: error.location().map(|place| place.line()) })?;
    Document::of(&value)
}

fn write_yaml(document: &Document) -> Result<String, Problem> {
    serde_saphyr::to_string(&document.to_value()?).map_err(|_| Problem::Unrepresentable)
}

fn patch(manifest: &mut Value, patches: &[PlaintextOverrider]) -> Result<(), Fault> {
    let Some(last) = patches.last() else { return Ok(()) };
    let mut document = Document::of(manifest).map_err(|problem| problem.at(""))?;
    for PlaintextOverrider { path, operator, value } in patches {
        let mut outcome = edit(&mut document, path, *operator, value);
        if outcome.is_err()
            && *operator == Operator::Add
            && let Some((parent, empty)) = unstored_parent(path)
            && document.edit(parent, Edit::Add(&empty)).is_ok()
        {
            outcome = edit(&mut document, path, *operator, value);
        }
        outcome?;
    }
    *manifest = document.to_value().map_err(|problem| problem.at(&last.path))?;
    Ok(())
}

/// A server stores neither of these while it is empty, so no template could be sure to have it.
fn unstored_parent(path: &str) -> Option<(&str, Value)> {
    let (parent, _) = path.rsplit_once('/')?;
    if parent.ends_with("/metadata/annotations") {
        Some((parent, Value::Object(Default::default())))
    } else {
        parent.ends_with("/initContainers").then_some((parent, Value::Array(Vec::new())))
    }
}

fn edit(
    document: &mut Document,
    path: &str,
    operator: Operator,
    value: &Option<Value>,
) -> Result<(), Fault> {
    let value = value.as_ref().unwrap_or(&Value::Null);
    let edit = match operator {
        Operator::Add => Edit::Add(value),
        Operator::Replace => Edit::Replace(value),
        Operator::Remove => Edit::Remove,
    };
    document.edit(path, edit).map_err(|problem| problem.at(path))
}
