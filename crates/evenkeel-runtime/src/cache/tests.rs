use parking_lot::Mutex;
use serde_json::{Value, json};

use super::*;

#[derive(Debug, PartialEq, serde::Deserialize)]
struct Car {
    colour: String,
}

impl Cached for Car {
    type Tag = String;

    fn reduce(object: &RawObject) -> Result<Self, serde_json::Error> {
        object.decode()
    }

    fn outline(object: &RawObject) -> Option<Self> {
        (object.key().name == "outlined").then(|| Self { colour: "unknown".into() })
    }

    fn tags(&self, _key: &ObjectKey) -> Vec<String> {
        vec![self.colour.clone()]
    }
}

fn car(name: &str, version: u64, colour: impl Into<Value>) -> RawObject {
    let metadata = json!({"name": name, "resourceVersion": version.to_string()});
    RawObject::parse(&json!({"metadata": metadata, "colour": colour.into()}).to_string()).unwrap()
}

fn list(cache: &Cache<Car>, cars: impl IntoIterator<Item = RawObject>) {
    cache.observe(WatchEvent::Listing);
    cars.into_iter().for_each(|car| cache.observe(WatchEvent::Listed(car)));
    cache.observe(WatchEvent::Synced);
}

fn synced(cars: impl IntoIterator<Item = RawObject>) -> Cache<Car> {
    let cache = Cache::new(|_| {});
    list(&cache, cars);
    cache
}

fn colour(cache: &Cache<Car>, name: &str) -> String {
    match cache.get(&ObjectKey::cluster_scoped(name)) {
        Lookup::Found(car) => car.colour.clone(),
        other => format!("{other:?}"),
    }
}

#[test]
fn absence_is_unknown_until_synced_and_for_unreadable_objects() {
    let cache = Cache::new(|_| {});
    assert_eq!(colour(&cache, "a"), "Unknown");
    list(&cache, [car("bad", 1, 7), car("good", 2, "red")]);
    assert_eq!(["a", "bad", "good"].map(|name| colour(&cache, name)), ["Absent", "Unknown", "red"]);
}

#[test]
fn an_object_that_becomes_unreadable_stays_in_the_lists() {
    let cache = synced([car("a", 1, "red")]);
    for version in [2, 3] {
        cache.observe(WatchEvent::Changed(car("a", version, 7)));
        assert_eq!(colour(&cache, "a"), "Unknown");
        assert_eq!((cache.all().len(), cache.tagged(&"red".into()).len()), (1, 1));
    }
    cache.observe(WatchEvent::Deleted(car("a", 4, 7)));
    assert_eq!((cache.all().len(), cache.tagged(&"red".into()).len()), (0, 0));
}

#[test]
fn an_object_that_was_never_readable_is_listed_by_its_outline() {
    let cache = synced([car("outlined", 1, 7)]);
    assert_eq!(colour(&cache, "outlined"), "Unknown");
    assert_eq!(cache.tagged(&"unknown".into()).len(), 1);
    cache.observe(WatchEvent::Changed(car("outlined", 2, "red")));
    assert_eq!(
        (colour(&cache, "outlined"), cache.has_tag(&"unknown".into())),
        ("red".into(), false)
    );
}

#[test]
fn a_mended_object_is_told_of_as_new() {
    let arrivals = Arc::new(Mutex::new(0));
    let counted = arrivals.clone();
    let cache = Cache::<Car>::new(move |change| {
        *counted.lock() += i32::from(matches!(change, CacheChange::Object { old: None, .. }));
    });
    list(&cache, [car("a", 1, "red")]);
    cache.observe(WatchEvent::Changed(car("a", 2, 7)));
    assert_eq!(*arrivals.lock(), 1);
    cache.observe(WatchEvent::Changed(car("a", 3, "red")));
    assert_eq!(*arrivals.lock(), 2);
}

#[test]
fn a_late_event_does_not_undo_our_write() {
    let cache = synced([car("a", 1, "red")]);
    cache.put_reply(&car("a", 3, "blue"));
    cache.observe(WatchEvent::Changed(car("a", 2, "green")));
    assert_eq!(colour(&cache, "a"), "blue");
}

#[test]
fn a_late_reply_does_not_revive_a_deleted_object() {
    let cache = synced([]);
    cache.observe(WatchEvent::Changed(car("a", 2, "red")));
    cache.observe(WatchEvent::Deleted(car("a", 3, "red")));
    cache.put_reply(&car("a", 2, "red"));
    assert_eq!(colour(&cache, "a"), "Absent");
}

#[test]
fn late_events_disturb_neither_our_delete_nor_the_namesake_that_follows() {
    let cache = synced([]);
    cache.put_reply(&car("a", 2, "red"));
    cache.put_deleted(&ObjectKey::cluster_scoped("a"), 2);
    cache.observe(WatchEvent::Changed(car("a", 2, "red")));
    assert_eq!(colour(&cache, "a"), "Absent");
    cache.put_reply(&car("a", 4, "blue"));
    cache.observe(WatchEvent::Deleted(car("a", 3, "red")));
    assert_eq!(colour(&cache, "a"), "blue");
}

#[test]
fn a_listing_removes_what_vanished_but_not_what_we_wrote_meanwhile() {
    let cache = synced([car("gone", 1, "red"), car("kept", 2, "red")]);
    cache.observe(WatchEvent::Listing);
    cache.put_reply(&car("ours", 9, "blue"));
    cache.observe(WatchEvent::Listed(car("kept", 2, "red")));
    cache.observe(WatchEvent::Synced);
    assert_eq!(
        ["gone", "kept", "ours"].map(|name| colour(&cache, name)),
        ["Absent", "red", "blue"]
    );
}

#[test]
fn a_listing_from_a_restored_server_wins() {
    let cache = synced([car("a", 9, "red")]);
    list(&cache, [car("a", 4, "blue")]);
    assert_eq!(colour(&cache, "a"), "blue");
}

#[test]
fn tags_follow_their_objects() {
    let cache = synced([car("a", 1, "red"), car("b", 2, "red"), car("c", 3, "red")]);
    cache.observe(WatchEvent::Changed(car("a", 4, "blue")));
    cache.observe(WatchEvent::Deleted(car("b", 5, "red")));
    let names = |tag: &str| {
        cache.tagged(&tag.to_owned()).into_iter().map(|(key, _)| key.name).collect::<Vec<_>>()
    };
    assert_eq!((names("red"), names("blue")), (vec!["c".into()], vec!["a".into()]));
}

#[test]
fn each_change_is_announced_once() {
    let heard = Arc::new(Mutex::new(Vec::new()));
    let log = heard.clone();
    let cache = Cache::new(move |change: CacheChange<Car>| {
        if let CacheChange::Object { new, .. } = change {
            log.lock().push(new.map(|car| car.colour.clone()));
        }
    });
    list(&cache, [car("a", 1, "red")]);
    cache.put_reply(&car("a", 2, "blue"));
    cache.observe(WatchEvent::Changed(car("a", 2, "blue")));
    list(&cache, [car("a", 2, "blue")]);
    list(&cache, []);
    assert_eq!(*heard.lock(), [Some("red".to_owned()), Some("blue".to_owned()), None]);
}

#[test]
fn a_visit_shows_each_object_once_across_its_pauses() {
    for size in [0, 1, VISITED_AT_ONCE, 2 * VISITED_AT_ONCE + 1] {
        let names = Vec::from_iter((0..size).map(|number| format!("{number:05}")));
        let (cache, mut seen) = (synced(names.iter().map(|it| car(it, 1, "red"))), Vec::new());
        cache.visit(|key, _| seen.push(key.name.to_string()));
        assert_eq!(seen, names);
    }
}
