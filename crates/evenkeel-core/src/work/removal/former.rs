//! The copies that a Work had before an override renamed them: `evenkeel.io/former-copies`.

use evenkeel_api::keys::annotation;
use evenkeel_api::{ObjectMeta, Work};
use serde_json::{Value, json};

use crate::interpret::kinds::{self, plain};
use crate::object::manifest::{Identity, group};
use crate::object::meta;
use crate::work::holding::Holding;

/// Each as a manifest with nothing but its kind and name.
pub fn former_copies(work: &ObjectMeta) -> Vec<Value> {
    let stored = meta::annotation(work, annotation::FORMER_COPIES);
    stored.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

pub fn set_former_copies(work: &mut ObjectMeta, copies: &[Value]) {
    let text = (!copies.is_empty()).then(|| json!(copies).to_string());
    meta::set_annotation(work, annotation::FORMER_COPIES, text.as_deref());
}

/// Whether the Work's present copy has yet to get the status that its `former` one has.
pub fn lacks_status(work: &Work, former: &Value) -> bool {
    kinds::of(former).is_plain()
        && plain::lacks_status(Holding::of(work).status.as_ref(), &former["status"])
}

/// Remembers the `earlier` manifest in the same write that replaces it, if the name has changed.
pub(crate) fn note_renaming(work: &mut Work, earlier: Option<&Value>) {
    fn key(manifest: &Value) -> [&str; 4] {
        let Identity { api_version, kind, namespace, name } = Identity::of(manifest);
        [group(api_version), kind, namespace, name]
    }
    let Some((earlier, present)) = earlier.zip(work.spec.workload.manifests.first()) else {
        return;
    };
    if key(earlier) != key(present) {
        let Identity { api_version, kind, namespace, name } = Identity::of(earlier);
        let metadata = json!({"namespace": namespace, "name": name});
        let mut copies = former_copies(&work.metadata);
        copies.retain(|copy| key(copy) != key(present));
        copies.push(json!({"apiVersion": api_version, "kind": kind, "metadata": metadata}));
        set_former_copies(&mut work.metadata, &copies);
    }
}
