//! The retain-replicas label, derived from the autoscalers that exist.

use evenkeel_api::keys::{annotation, label};
use evenkeel_api::{KindName, ObjectMeta};
use serde::Deserialize;

use crate::object::manifest::{Identity, group};
use crate::object::meta;

/// A kind of autoscaler that runs in the members.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scaler {
    Horizontal,
    /// KEDA's, which also scales to zero and back.
    ScaledObject,
}

impl Scaler {
    pub const ALL: [Self; 2] = [Self::ScaledObject, Self::Horizontal];

    pub fn kind(self) -> KindName {
        match self {
            Self::Horizontal => KindName::AUTOSCALER,
            Self::ScaledObject => KindName::new("keda.sh/v1alpha1", self.note()),
        }
    }

    /// The value of the annotation that goes with the label.
    pub fn note(self) -> &'static str {
        match self {
            Self::Horizontal => "true",
            Self::ScaledObject => "ScaledObject",
        }
    }

    /// Fills in what this kind lets a target leave out.
    pub fn complete(self, mut target: ScaleTarget) -> ScaleTarget {
        let defaults = [(&mut target.api_version, "apps/v1"), (&mut target.kind, "Deployment")];
        for (field, default) in defaults.into_iter().filter(|_| self == Self::ScaledObject) {
            if field.is_empty() {
                *field = default.into();
            }
        }
        target
    }
}

/// An autoscaler's `spec.scaleTargetRef`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ScaleTarget {
    pub api_version: String,
    pub kind: String,
    pub name: String,
}

impl ScaleTarget {
    pub fn is(&self, object: Identity) -> bool {
        group(&self.api_version) == group(object.api_version)
            && self.kind == object.kind
            && self.name == object.name
    }
}

/// Gives a template the retain-replicas label while an autoscaler targets it, and takes it off
/// afterwards. A label that the user set is never touched.
pub fn mark(template: &mut ObjectMeta, targeted: Option<Scaler>) {
    let is_ours = meta::annotation(template, annotation::RETAINED_FOR_AUTOSCALER).is_some();
    let value = meta::label(template, label::RETAIN_REPLICAS);
    let mark = targeted.map(|_| "true");
    match value {
        Some("true") if is_ours => meta::set_label(template, label::RETAIN_REPLICAS, mark),
        None => meta::set_label(template, label::RETAIN_REPLICAS, mark),
        Some(_) => {
            return meta::set_annotation(template, annotation::RETAINED_FOR_AUTOSCALER, None);
        }
    }
    meta::set_annotation(template, annotation::RETAINED_FOR_AUTOSCALER, targeted.map(Scaler::note));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels_after(by_hand: Option<&str>, targeted: [bool; 3]) -> [Option<String>; 3] {
        let mut template = ObjectMeta::default();
        meta::set_label(&mut template, label::RETAIN_REPLICAS, by_hand);
        targeted.map(|targeted| {
            mark(&mut template, targeted.then_some(Scaler::Horizontal));
            meta::label(&template, label::RETAIN_REPLICAS).map(Into::into)
        })
    }

    #[test]
    fn the_label_follows_the_autoscalers() {
        assert_eq!(labels_after(None, [false, true, false]), [None, Some("true".into()), None]);
    }

    #[test]
    fn only_a_scaled_object_takes_a_bare_name_for_a_deployment() {
        let web =
            Identity { api_version: "apps/v1", kind: "Deployment", namespace: "", name: "web" };
        let bare = ScaleTarget { name: "web".into(), ..ScaleTarget::default() };
        let set = ScaleTarget { kind: "StatefulSet".into(), ..bare.clone() };
        assert!(Scaler::ScaledObject.complete(bare.clone()).is(web));
        assert!(!Scaler::Horizontal.complete(bare).is(web));
        assert!(Scaler::ScaledObject.complete(set).is(Identity { kind: "StatefulSet", ..web }));
    }

    #[test]
    fn a_label_set_by_hand_stays() {
        for value in ["true", "false"] {
            let kept = [(); 3].map(|()| Some(value.to_owned()));
            assert_eq!(labels_after(Some(value), [false, true, false]), kept);
        }
    }
}
