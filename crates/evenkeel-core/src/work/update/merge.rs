//! The three-way merge of what is wanted, what a copy has, and what the hub set before.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::adjustments::{Difference, Trail};
use super::fields::{Fields, body};
use super::parts::{Key, is_open, name_of, namesakes_before, parts};
use crate::object::manifest::{self, at};

type Parts<'a> = Vec<(Key<'a>, &'a Value)>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Force {
    Gentle,
    /// Where the member has put something of its own in the place of ours, that goes.
    Firm,
}

/// `existing` with `desired` written over it, but for the differences that `stands` allows.
pub(super) fn merge(
    desired: &Value,
    existing: &Value,
    ours: &Fields,
    force: Force,
    stands: &mut dyn FnMut(&Difference) -> bool,
) -> Value {
    let uid = at(existing, &["metadata", "uid"]).as_str().unwrap_or_default();
    let root = Place { field: "", path: Trail::default().then(uid) };
    let mut merger = Merger { force, stands };
    let mut merged = existing.clone();
    let mut put = |path: &[&str], ours| {
        let place = path.iter().fold(root, |place, field| place.within(field));
        let [wanted, found] =
            [desired, existing].map(|it| Some(at(it, path)).filter(|value| !value.is_null()));
        match merger.value(place, wanted, found, ours) {
            Some(value) => manifest::set(&mut merged, path, value),
            None => manifest::remove(&mut merged, path),
        }
    };
    // The member's own labels and annotations are in `desired` already.
    put(&["metadata", "labels"], Some(&Fields::Whole));
    put(&["metadata", "annotations"], Some(&Fields::Whole));
    let dropped = body(existing).filter(|(field, _)| desired[field].is_null());
    body(desired).chain(dropped).for_each(|(field, _)| put(&[field], ours.part(field)));
    merged
}

#[derive(Clone, Copy)]
struct Place<'a> {
    field: &'a str,
    path: Trail,
}

impl Place<'_> {
    fn within(self, field: &str) -> Place<'_> {
        Place { field, path: self.path.then(field) }
    }
}

struct Merger<'a> {
    force: Force,
    stands: &'a mut dyn FnMut(&Difference) -> bool,
}

impl Merger<'_> {
    fn value(
        &mut self,
        place: Place,
        wanted: Option<&Value>,
        found: Option<&Value>,
        ours: Option<&Fields>,
    ) -> Option<Value> {
        if wanted == found || wanted.is_none() && ours.is_none() {
            return found.cloned();
        }
        let split = found.and_then(|found| {
            let wanted = match wanted {
                Some(wanted) if wanted.is_array() == found.is_array() => parts(place.field, wanted),
                None if found.is_array() || is_open(place.field) => Some(Vec::new()),
                _ => None,
            };
            Some((wanted?, parts(place.field, found)?, found.is_array()))
        });
        let Some((wanted_parts, found_parts, is_list)) = split else {
            return if self.stands(place, wanted, found) { found } else { wanted }.cloned();
        };
        let merged = self.parts(place, wanted_parts, found_parts, ours, is_list);
        if merged.is_empty() && wanted.is_none() {
            None
        } else if is_list {
            Some(merged.into_iter().map(|(_, item)| item).collect())
        } else {
            // Servers before 1.34 write `creationTimestamp: null` into a pod template.
            let fields = found.and_then(Value::as_object).into_iter().flatten();
            let nulls =
                fields.filter(|(_, it)| it.is_null()).map(|(key, it)| (key.into(), it.clone()));
            Some(nulls.chain(merged).collect())
        }
    }

    fn parts<'a>(
        &mut self,
        place: Place,
        mut wanted: Parts<'a>,
        found: Parts<'a>,
        ours: Option<&Fields>,
        is_list: bool,
    ) -> Vec<(Key<'a>, Value)> {
        let [wanted_by_key, found_by_key] =
            [&wanted, &found].map(|parts| parts.iter().cloned().collect::<HashMap<_, _>>());
        let is_overruled = self.force == Force::Firm
            && match ours {
                Some(ours) => wanted.iter().any(|(key, value)| {
                    let is_missing = ours.part(key).is_some() && !found_by_key.contains_key(key);
                    is_missing && !self.stands(place.within(key), Some(value), None)
                }),
                None => !is_list && !is_open(place.field),
            };
        if is_list {
            self.follow_order(place, &mut wanted, &found);
        }
        let mut merged = Vec::new();
        for key in interleave(&wanted, &found) {
            let [wanted, found] = [&wanted_by_key, &found_by_key].map(|it| it.get(&key).copied());
            let ours = match wanted {
                None if is_overruled => Some(&Fields::Whole),
                _ => ours.and_then(|ours| ours.part(&key)),
            };
            let place = Place { field: name_of(&key, place.field, is_list), ..place.within(&key) };
            if let Some(value) = self.value(place, wanted, found, ours) {
                merged.push((key, value));
            }
        }
        merged
    }

    /// Puts our items in the member's order, if that is what it made of ours.
    fn follow_order(&mut self, place: Place, wanted: &mut Parts, found: &Parts) {
        let positions: HashMap<_, _> = found.iter().map(|(key, _)| key).zip(0..).collect();
        let position = |key: &Key| positions.get(key).copied();
        let mut shared: Vec<_> =
            wanted.iter().map(|(key, _)| key).filter(|key| position(key).is_some()).collect();
        if shared.is_sorted_by_key(|key| position(key)) {
            return;
        }
        let sent = json!(shared);
        shared.sort_by_key(|key| position(key));
        if self.stands(place, Some(&sent), Some(&json!(shared))) {
            wanted.sort_by_key(|(key, _)| position(key).unwrap_or(usize::MAX));
        }
    }

    fn stands(&mut self, place: Place, wanted: Option<&Value>, found: Option<&Value>) -> bool {
        (self.stands)(&Difference { field: place.field, place: place.path, wanted, found })
    }
}

/// Our keys in our order, with each of the others after the one of ours that it followed.
fn interleave<'a>(wanted: &Parts<'a>, found: &Parts<'a>) -> Vec<Key<'a>> {
    let slots: HashMap<_, _> = wanted.iter().map(|(key, _)| key).zip(1..).collect();
    let mut keys: Vec<_> = wanted.iter().map(|(key, _)| key).zip(1..).collect();
    let mut last: usize = 0;
    for (key, _) in found {
        match slots.get(key) {
            Some(slot) => last = *slot,
            None => {
                // Items with the same name are told apart by their order, so the member's must stay
                // behind ours.
                let ours = namesakes_before(key).filter_map(|it| slots.get(&it).copied());
                keys.push((key, ours.fold(last, usize::max)));
            }
        }
    }
    keys.sort_by_key(|(_, slot)| *slot);
    keys.into_iter().map(|(key, _)| key.clone()).collect()
}
