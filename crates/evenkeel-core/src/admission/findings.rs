//! Faults and warnings, each tied to a field and worded as Kubernetes words them.

use std::fmt;

use serde::Serialize;

use crate::interpret::rules::Operation;

/// A refusal lists this many faults and counts the rest.
const FAULTS_SHOWN: usize = 20;
/// A longer value is cut when it is quoted.
const VALUE_CHARS_SHOWN: usize = 200;

/// Why a write is denied.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Denial {
    #[error("{}", list(.0))]
    Invalid(Vec<String>),
    #[error("unreadable object: {0}")]
    Unreadable(String),
    #[error("cannot compare it with what the hub has: {0}")]
    Unchecked(String),
    #[error("the schedulerName should not be updated")]
    SchedulerChanged,
    #[error("label {0} is immutable, it can only be set by the system during creation")]
    IdChanged(&'static str),
    #[error(
        "label {0} is required, it should be set by the mutating admission webhook during creation"
    )]
    IdMissing(&'static str),
    #[error("the spec field should not be modified")]
    SpecFrozen,
    #[error(
        "This resource is protected, please make sure to remove the label: {}",
        evenkeel_api::keys::label::DELETION_PROTECTED
    )]
    DeletionProtected,
    #[error(
        "the hub cannot run its members without this CRD, and {0} is still one: \
         `evenkeel unjoin` every member first"
    )]
    MembersRemain(String),
    #[error("it holds the Works of the member {0}, and goes with it: run `evenkeel unjoin {0}`")]
    HoldsWorks(String),
    #[error(
        "the member's agent would delete the copy with this Work: change the policy or delete the \
         object on the hub instead, or else annotate the Work with {}=Unplaced",
        evenkeel_api::keys::annotation::REMOVAL
    )]
    AgentWouldDelete,
    #[error("the control plane creates and deletes Secrets only for Works and revisions")]
    NotItsSecret,
    #[error("{0}")]
    Confined(&'static str),
    #[error("a join token admits its cluster once; `evenkeel join --pull` issues another")]
    InvitationSpent,
    #[error(
        "conflicting with InterpreterOperation({0:?}) of existing ResourceInterpreterCustomization({1})"
    )]
    ScriptTaken(Operation, String),
    #[error("InterpreterOperation({0:?}) Lua script error: {1}")]
    ScriptInvalid(Operation, String),
}

fn list(faults: &[String]) -> String {
    match faults.split_at_checked(FAULTS_SHOWN) {
        Some((shown, rest)) if !rest.is_empty() => {
            format!("[{}, and {} more]", shown.join(", "), rest.len())
        }
        _ if faults.len() == 1 => faults.concat(),
        _ => format!("[{}]", faults.join(", ")),
    }
}

/// Something that is allowed but will not do what its author expects.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warning {
    pub path: String,
    pub note: String,
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.path, self.note)
    }
}

/// A field's place in its object, such as `spec.placement.spreadConstraints[0]`.
#[derive(Clone)]
pub(super) struct FieldPath(String);

impl FieldPath {
    pub(super) fn new(path: &str) -> Self {
        Self(path.to_owned())
    }

    pub(super) fn annotation(key: &str) -> Self {
        Self(format!("metadata.annotations[{key}]"))
    }

    pub(super) fn field(&self, name: &str) -> Self {
        Self(format!("{}.{name}", self.0))
    }

    pub(super) fn key(&self, key: &str) -> Self {
        Self(format!("{}[{key}]", self.0))
    }

    pub(super) fn warning(&self, note: String) -> Warning {
        Warning { path: self.0.clone(), note }
    }

    /// The items of the list at this path, each with its own path.
    pub(super) fn items<T>(self, items: &[T]) -> impl Iterator<Item = (Self, &T)> {
        let place = move |index| Self(format!("{}[{index}]", self.0));
        items.iter().enumerate().map(move |(index, item)| (place(index), item))
    }
}

#[derive(Default)]
pub(super) struct Objections {
    faults: Vec<String>,
    warnings: Vec<Warning>,
}

impl Objections {
    pub(super) fn invalid(&mut self, path: FieldPath, value: impl Serialize, detail: &str) {
        self.fault(path, format!("Invalid value: {}: {detail}", quote(value)));
    }

    pub(super) fn unsupported(&mut self, path: FieldPath, value: &str, supported: &[&str]) {
        let supported = supported.iter().map(quote).collect::<Vec<_>>().join(", ");
        self.fault(
            path,
            format!("Unsupported value: {}: supported values: {supported}", quote(value)),
        );
    }

    pub(super) fn duplicate(&mut self, path: FieldPath, value: &str) {
        self.fault(path, format!("Duplicate value: {}", quote(value)));
    }

    pub(super) fn required(&mut self, path: FieldPath, detail: &str) {
        self.fault(path, format!("Required value: {detail}"));
    }

    /// Does not quote the value, so it also suits one that may hold a password.
    pub(super) fn forbidden(&mut self, path: FieldPath, detail: &str) {
        self.fault(path, format!("Forbidden: {detail}"));
    }

    pub(super) fn too_many(&mut self, path: FieldPath, count: usize, limit: usize) {
        self.fault(path, format!("Too many: {count}: must have at most {limit} items"));
    }

    /// Checks `text` by one of the rules in [`crate::object::syntax`].
    pub(super) fn spelling(
        &mut self,
        path: FieldPath,
        text: &str,
        rule: fn(&str) -> Result<(), &'static str>,
    ) {
        if let Err(detail) = rule(text) {
            self.invalid(path, text, detail);
        }
    }

    pub(super) fn warn(&mut self, path: FieldPath, note: &str) {
        self.warnings.push(path.warning(note.to_owned()));
    }

    pub(super) fn verdict(mut self) -> Result<Vec<Warning>, Denial> {
        self.faults.dedup();
        if self.faults.is_empty() { Ok(self.warnings) } else { Err(Denial::Invalid(self.faults)) }
    }

    fn fault(&mut self, path: FieldPath, problem: String) {
        self.faults.push(format!("{}: {problem}", path.0));
    }
}

fn quote(value: impl Serialize) -> String {
    let mut json = serde_json::to_string(&value).unwrap_or_default();
    if let Some((end, _)) = json.char_indices().nth(VALUE_CHARS_SHOWN) {
        json.replace_range(end.., "...");
    }
    json
}
