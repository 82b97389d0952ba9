//! Whether the hub can store a Work.
//!
//! The hub keeps a Work as JSON in which `<`, `>` and `&` take six bytes each. So a page of HTML
//! can be well within a ConfigMap's limit, and several times too large for a Work.

use std::io;

use evenkeel_api::Work;
use serde::Serialize;
use serde_json::Value;

use super::content;
use crate::cluster::Link;
use crate::object::manifest::Section;

/// By default etcd takes 1.5 MiB, and a Work's status and field managers need some of that.
pub(super) const MOST_WORK_BYTES: usize = 1_450_000;
/// An API server allows 256 KiB for all of an object's annotations.
const MOST_ANNOTATION_BYTES: usize = 256 << 10;
/// Of the values in a ConfigMap or a Secret, in any Kubernetes cluster.
const MOST_DATA_BYTES: usize = 1 << 20;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum TooLarge {
    #[error("its Work would take {0} bytes as JSON, and the limit is {MOST_WORK_BYTES}")]
    Work(usize),
    #[error(
        "its annotations would take {0} bytes with the hub's own, and the limit is {MOST_ANNOTATION_BYTES}"
    )]
    Annotations(usize),
    #[error("its data would take {0} bytes with its overrides, and the limit is {MOST_DATA_BYTES}")]
    Data(usize),
}

pub(super) fn check(work: &Work, link: Link) -> Result<(), TooLarge> {
    for manifest in &work.spec.workload.manifests {
        let annotations = Section::Annotations.entries(manifest);
        let annotation_bytes = annotations.map(|(key, value)| key.len() + value.len()).sum();
        if annotation_bytes > MOST_ANNOTATION_BYTES {
            return Err(TooLarge::Annotations(annotation_bytes));
        }
        let data_bytes = content::data_size(manifest);
        if data_bytes > MOST_DATA_BYTES {
            return Err(TooLarge::Data(data_bytes));
        }
    }
    // Nearly every Work is so far from the limit that it need not be spelled out.
    let manifests = &work.spec.workload.manifests;
    let mut bytes = stored_size(&work.metadata);
    if bytes + manifests.iter().map(size_at_most).sum::<usize>() <= MOST_WORK_BYTES {
        return Ok(());
    }
    for manifest in manifests {
        let held_apart = content::fields(manifest).filter(|_| link != Link::KarmadaAgent);
        bytes +=
            stored_size(manifest) - held_apart.map(|(_, field)| stored_size(field)).sum::<usize>();
    }
    if bytes > MOST_WORK_BYTES { Err(TooLarge::Work(bytes)) } else { Ok(()) }
}

/// No byte takes more than six, and no number more than 32.
fn size_at_most(value: &Value) -> usize {
    let text = |text: &str| 6 * text.len() + 4;
    match value {
        Value::String(it) => text(it),
        Value::Array(items) => 3 + items.iter().map(size_at_most).sum::<usize>(),
        Value::Object(fields) => {
            3 + fields.iter().map(|(name, it)| text(name) + size_at_most(it)).sum::<usize>()
        }
        _ => 32,
    }
}

/// The length of a value's JSON as an API server spells it.
pub(super) fn stored_size(value: &impl Serialize) -> usize {
    struct Counter(usize);

    impl io::Write for Counter {
        fn write(&mut self, json: &[u8]) -> io::Result<usize> {
            let escaped = json.iter().filter(|byte| matches!(byte, b'<' | b'>' | b'&')).count();
            self.0 += json.len() + escaped * r"u003c".len();
            Ok(json.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    let mut counter = Counter(0);
    serde_json::to_writer(&mut counter, value).map_or(0, |()| counter.0)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn checked(kind: &str, fields: Value, link: Link) -> Result<(), TooLarge> {
        let mut manifest = json!({"apiVersion": "v1", "kind": kind});
        json_patch::merge(&mut manifest, &fields);
        let mut work = Work::default();
        work.spec.workload.manifests.push(manifest);
        check(&work, link)
    }

    #[test]
    fn markup_counts_as_the_hub_spells_it() {
        assert_eq!(stored_size(&"<a>&"), r#""\u003ca\u003e\u0026""#.len());
    }

    #[test]
    fn the_estimate_is_never_too_low() {
        let number = -1.234_567_890_123_456_7e-300;
        for value in
            [json!("<\u{1}"), json!([[], {}, ""]), json!({"": number, "&": [null, number]})]
        {
            assert!(size_at_most(&value) >= stored_size(&value), "{value}");
        }
    }

    #[test]
    fn only_what_stays_in_the_work_counts() {
        let page = json!({"data": {"index.html": "<p></p>".repeat(80_000)}});
        assert_eq!(checked("ConfigMap", page.clone(), Link::Push), Ok(()));
        for (kind, link) in [("ConfigMap", Link::KarmadaAgent), ("Page", Link::Push)] {
            assert!(matches!(checked(kind, page.clone(), link), Err(TooLarge::Work(_))), "{kind}");
        }
        let text = json!({"data": {"words": "a".repeat(1 << 20)}});
        assert_eq!(checked("ConfigMap", text, Link::KarmadaAgent), Ok(()));
    }

    #[test]
    fn data_that_no_member_would_take_is_refused() {
        // In a Secret, `YWFh` is three bytes.
        for (kind, unit, bytes) in [("ConfigMap", "aaaa", 1_400_000), ("Secret", "YWFh", 1_050_000)]
        {
            let data = json!({"data": {"text": unit.repeat(350_000)}});
            assert_eq!(checked(kind, data, Link::Push), Err(TooLarge::Data(bytes)));
        }
    }

    #[test]
    fn annotations_that_no_member_would_take_are_refused() {
        let noted = json!({"metadata": {"annotations": {"a": "a".repeat(MOST_ANNOTATION_BYTES)}}});
        assert_eq!(checked("ConfigMap", noted, Link::Push), Err(TooLarge::Annotations(262_145)));
    }
}
