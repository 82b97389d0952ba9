//! Templates that their policy cannot bind. No stored object shows that, so their passes tell.

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use evenkeel_api::ObjectKey;
use evenkeel_runtime::metrics::{Page, gauge};
use parking_lot::Mutex;

/// How many there are, by the key that their binding would have.
#[derive(Default)]
pub(super) struct Unbound(Mutex<HashMap<ObjectKey, usize>>);

impl Unbound {
    pub(super) fn set(&self, key: &ObjectKey, count: usize) {
        match count {
            0 => self.0.lock().remove(key),
            _ => self.0.lock().insert(key.clone(), count),
        };
    }

    pub(super) fn write(&self, page: &mut Page) -> fmt::Result {
        let mut sums = BTreeMap::<_, usize>::new();
        for (key, count) in self.0.lock().iter() {
            *sums.entry(key.namespace.clone()).or_default() += count;
        }
        let series = sums.iter().map(|(name, sum)| ([("namespace", name.as_str())], gauge(*sum)));
        page.family("evenkeel_templates_unbound", "Templates that their policy cannot bind", series)
    }
}
