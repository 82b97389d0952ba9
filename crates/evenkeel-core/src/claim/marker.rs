//! The retain-replicas label, derived from the autoscalers that exist.

use evenkeel_api::ObjectMeta;
use evenkeel_api::keys::{annotation, label};
use serde::Deserialize;

use crate::object::meta;

/// An autoscaler's `spec.scaleTargetRef`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ScaleTarget {
    pub api_version: String,
    pub kind: String,
    pub name: String,
}

/// Gives a template the retain-replicas label while an autoscaler targets it, and takes it off
/// afterwards. A label that the user set is never touched.
pub fn mark(template: &mut ObjectMeta, targeted: bool) {
    let is_ours = meta::annotation(template, annotation::RETAINED_FOR_AUTOSCALER).is_some();
    let value = meta::label(template, label::RETAIN_REPLICAS);
    let mark = targeted.then_some("true");
    match value {
        Some("true") if is_ours => meta::set_label(template, label::RETAIN_REPLICAS, mark),
        None => meta::set_label(template, label::RETAIN_REPLICAS, mark),
        Some(_) => {
            return meta::set_annotation(template, annotation::RETAINED_FOR_AUTOSCALER, None);
        }
    }
    meta::set_annotation(template, annotation::RETAINED_FOR_AUTOSCALER, mark);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels_after(by_hand: Option<&str>, targeted: [bool; 3]) -> [Option<String>; 3] {
        let mut template = ObjectMeta::default();
        meta::set_label(&mut template, label::RETAIN_REPLICAS, by_hand);
        targeted.map(|targeted| {
            mark(&mut template, targeted);
            meta::label(&template, label::RETAIN_REPLICAS).map(Into::into)
        })
    }

    #[test]
    fn the_label_follows_the_autoscalers() {
        assert_eq!(labels_after(None, [false, true, false]), [None, Some("true".into()), None]);
    }

    #[test]
    fn a_label_set_by_hand_stays() {
        for value in ["true", "false"] {
            let kept = [(); 3].map(|()| Some(value.to_owned()));
            assert_eq!(labels_after(Some(value), [false, true, false]), kept);
        }
    }
}
