//! Why an override could not be applied. Nothing here holds any of the object's content, which may
//! be a Secret's.

use evenkeel_api::{Kind, OverridePolicy};

use super::image::LONGEST_IMAGE;
use super::{MOST_WORK_MIB, namespace_of};
use crate::object::meta;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{kind} {policy}: {fault}")]
pub struct Error {
    kind: Kind,
    policy: String,
    fault: Fault,
}

impl Error {
    pub(super) fn new(policy: &OverridePolicy, fault: Fault) -> Self {
        let (namespace, name) = (namespace_of(policy), meta::name(&policy.metadata));
        let policy =
            namespace.map_or_else(|| name.into(), |namespace| format!("{namespace}/{name}"));
        Self { kind: Kind::override_policy(namespace.is_some()), policy, fault }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{place}: {problem}")]
pub(super) struct Fault {
    place: String,
    problem: Problem,
}

impl Fault {
    /// Places a fault of an embedded document in the field that holds it.
    pub(super) fn within(self, field: &str) -> Self {
        Self { place: format!("{} within {field:?}", self.place), ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Problem {
    #[error("no such field")]
    Missing,
    #[error("a path must start with /")]
    RelativePath,
    #[error("no such position in the list")]
    BadIndex,
    #[error("not a string")]
    NotText,
    #[error("not a list")]
    NotList,
    #[error("not a map")]
    NotMap,
    #[error("not an image reference")]
    NotImage,
    #[error("the result is neither a tag nor a digest")]
    NotVersion,
    #[error("not JSON (line {line}, column {column})")]
    NotJson { line: usize, column: usize },
    #[error("not a single YAML document{}", .line.map(|line| format!(" (line {line})")).unwrap_or_default())]
    NotYaml { line: Option<u64> },
    #[error("nested too deeply, or holds a value that cannot be written")]
    Unrepresentable,
    #[error("the image would be longer than {LONGEST_IMAGE} bytes")]
    LongImage,
    #[error("the overrides would go through more than {MOST_WORK_MIB} MiB of the object")]
    TooMuchWork,
    #[error("only a ClusterOverridePolicy may change this field")]
    ChangesIdentity,
    #[error("an object cannot do without this field")]
    RemovesIdentity,
}

impl Problem {
    pub(super) fn at(self, path: &str) -> Fault {
        Fault { place: format!("path {path:?}"), problem: self }
    }
}
