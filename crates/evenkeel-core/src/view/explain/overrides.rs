//! The overrides that a Work was rendered with. Values are left out: they may be a Secret's.

use evenkeel_api::keys::annotation::{APPLIED_CLUSTER_OVERRIDES, APPLIED_OVERRIDES};
use evenkeel_api::{Kind, Overriders, Work};
use serde::{Deserialize, Serialize};

use crate::object::meta;

#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct AppliedOverride {
    pub kind: &'static str,
    pub policy: String,
    /// Such as `replace /spec/paused`.
    pub changes: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Recorded {
    policy_name: String,
    overriders: Overriders,
}

pub(super) fn applied_overrides(work: &Work) -> Vec<AppliedOverride> {
    let in_scope = |(key, kind)| {
        let text = meta::annotation(&work.metadata, key).unwrap_or_default();
        let recorded: Vec<Recorded> = serde_json::from_str(text).unwrap_or_default();
        recorded.into_iter().map(move |Recorded { policy_name: policy, overriders }| {
            AppliedOverride { kind: Kind::name(kind), policy, changes: changes(&overriders) }
        })
    };
    let scopes = [
        (APPLIED_CLUSTER_OVERRIDES, Kind::ClusterOverridePolicy),
        (APPLIED_OVERRIDES, Kind::OverridePolicy),
    ];
    scopes.into_iter().flat_map(in_scope).collect()
}

fn changes(overriders: &Overriders) -> Vec<String> {
    let word = |variant: &dyn std::fmt::Debug| format!("{variant:?}").to_lowercase();
    let mut changes = Vec::new();
    for image in &overriders.image_overrider {
        changes.push(format!("{} image {}", word(&image.operator), word(&image.component)));
    }
    for (part, edits) in
        [("command", &overriders.command_overrider), ("args", &overriders.args_overrider)]
    {
        let change = edits
            .iter()
            .map(|it| format!("{} {part} of {}", word(&it.operator), it.container_name));
        changes.extend(change);
    }
    for (part, edits) in
        [("label", &overriders.labels_overrider), ("annotation", &overriders.annotations_overrider)]
    {
        for edit in edits {
            changes.extend(
                edit.value.keys().map(|key| format!("{} {part} {key}", word(&edit.operator))),
            );
        }
    }
    changes.extend(overriders.field_overrider.iter().map(|it| format!("edit {}", it.field_path)));
    changes.extend(
        overriders.plaintext.iter().map(|it| format!("{} {}", word(&it.operator), it.path)),
    );
    changes
}
