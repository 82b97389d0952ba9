//! What quotas have admitted, and the bindings may not show yet.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use evenkeel_api::{ObjectKey, Resources};
use parking_lot::Mutex;

/// One namespace's, by binding.
type Booked = BTreeMap<ObjectKey, Resources>;

/// Judging and booking happen under a namespace's lock, so no two workloads are given the same room,
/// and no namespace waits for another.
#[derive(Default)]
pub(super) struct Bookings(Mutex<HashMap<String, Arc<Mutex<Booked>>>>);

impl Bookings {
    pub(super) fn within<T>(&self, namespace: &str, act: impl FnOnce(&mut Booked) -> T) -> T {
        let booked = self.0.lock().entry(namespace.into()).or_default().clone();
        let outcome = act(&mut booked.lock());
        drop(booked);
        let mut all = self.0.lock();
        let is_unused =
            |it: &Arc<Mutex<Booked>>| Arc::strong_count(it) == 1 && it.lock().is_empty();
        if all.get(namespace).is_some_and(is_unused) {
            all.remove(namespace);
        }
        outcome
    }

    pub(super) fn release(&self, binding: &ObjectKey) -> Option<Resources> {
        let namespace: &str = &binding.namespace;
        let has_any = self.0.lock().contains_key(namespace);
        has_any.then(|| self.within(namespace, |booked| booked.remove(binding))).flatten()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_busy_namespace_holds_up_no_other_and_an_empty_one_is_forgotten() {
        let (bookings, web) = (Bookings::default(), ObjectKey::new("shop", "web"));
        bookings.within("shop", |booked| booked.insert(web.clone(), Resources::default()));
        assert!(bookings.within("bank", |_| bookings.release(&web)).is_some());
        assert!(bookings.release(&web).is_none() && bookings.0.lock().is_empty());
    }
}
