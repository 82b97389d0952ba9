//! What a member made of the values that it was sent: a tag pinned to a digest, a default in a list,
//! a field that it does not know. These are no drift, and a resize or a repair must not undo them.

use std::collections::BTreeSet;
use std::fmt;
use std::num::ParseIntError;
use std::str::FromStr;

use serde_json::Value;
use sha2::{Digest, Sha256};

/// Keeps a Work's status small. A copy with more is still left alone until something changes.
const MOST: usize = 256;

/// One value in which a copy differs from its manifest.
pub(super) struct Difference<'a> {
    pub(super) field: &'a str,
    /// A digest of the field's path and the object's UID. The UID is a salt: those who can read the
    /// Work do not know it, and so cannot test guesses at a Secret against the stored digests.
    pub(super) place: Trail,
    pub(super) wanted: Option<&'a Value>,
    pub(super) found: Option<&'a Value>,
}

impl Difference<'_> {
    fn digest(&self) -> u32 {
        let text = |value: Option<&Value>| value.map(Value::to_string).unwrap_or_default();
        let Trail([a, b, c, d, ..]) = self.place.then(&text(self.wanted)).then(&text(self.found));
        u32::from_le_bytes([a, b, c, d])
    }

    /// Whether the copy has the wanted image by digest. Some webhooks leave the tag out, and then
    /// only an unedited template tells that it is the same.
    pub(super) fn is_pinned_image(&self, is_unedited: bool) -> bool {
        let [wanted, found] = [self.wanted, self.found].map(|it| it.and_then(Value::as_str));
        let Some((wanted, (pinned, _))) = wanted.zip(found.and_then(|it| it.split_once('@')))
        else {
            return false;
        };
        let is_untagged = || wanted.rsplit_once(':').is_some_and(|(name, _)| name == pinned);
        self.field == "image" && (wanted == pinned || is_unedited && is_untagged())
    }
}

/// A digest of a sequence of texts. These are stored in Works, so a change to how they are made
/// would have every pinned image taken for drift after an upgrade.
#[derive(Clone, Copy, Default)]
pub(super) struct Trail([u8; 32]);

impl Trail {
    pub(super) fn then(self, text: &str) -> Self {
        Self(Sha256::new().chain_update(self.0).chain_update(text).finalize().into())
    }
}

/// The changes that a member made to what it was sent, each as a digest.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Adjustments(BTreeSet<u32>);

impl Adjustments {
    pub(super) fn add(&mut self, difference: &Difference) {
        if self.0.len() < MOST {
            self.0.insert(difference.digest());
        }
    }

    pub(super) fn has(&self, difference: &Difference) -> bool {
        self.0.contains(&difference.digest())
    }
}

impl fmt::Display for Adjustments {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let each: Vec<_> = self.0.iter().map(|digest| format!("{digest:x}")).collect();
        f.write_str(&each.join(","))
    }
}

impl FromStr for Adjustments {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, ParseIntError> {
        let each = text.split_terminator(',').map(|it| u32::from_str_radix(it, 16));
        each.collect::<Result<_, _>>().map(Self)
    }
}
