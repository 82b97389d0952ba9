//! Waiting on conditions.

use std::cell::RefCell;
use std::fmt::Debug;
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::Value;

/// Long enough for a busy machine. Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(90);
const POLL: Duration = Duration::from_millis(150);
const SHOWN_READS: usize = 4;
const SHOWN_CHARACTERS: usize = 6000;

thread_local! {
    /// What the probe now running has read from API servers. `None` outside a probe.
    static READS: RefCell<Option<Vec<(String, Value)>>> = const { RefCell::new(None) };
}

/// What a probe returns: a `bool`, an `Option`, or a `Result` whose error says what it saw.
pub(crate) trait Observation {
    type Found;
    fn found(self) -> Result<Self::Found, String>;
}

impl Observation for bool {
    type Found = ();
    fn found(self) -> Result<(), String> {
        self.then_some(()).ok_or_else(|| "false".into())
    }
}

impl<T> Observation for Option<T> {
    type Found = T;
    fn found(self) -> Result<T, String> {
        self.ok_or_else(|| "nothing".into())
    }
}

impl<T, E: Debug> Observation for Result<T, E> {
    type Found = T;
    fn found(self) -> Result<T, String> {
        self.map_err(|seen| format!("{seen:?}"))
    }
}

/// Polls until the probe finds something, and returns it. A failure shows what it last read.
#[track_caller]
pub(crate) fn eventually<O: Observation>(what: &str, mut probe: impl FnMut() -> O) -> O::Found {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let (observation, reads) = observe(&mut probe);
        match observation.found() {
            Ok(found) => return found,
            Err(seen) if Instant::now() > deadline => {
                panic!("gave up waiting for {what}; last saw {seen}{}", show(&reads))
            }
            Err(_) => sleep(POLL),
        }
    }
}

#[track_caller]
pub(crate) fn eventually_eq<W: Debug, T: Debug + PartialEq<W>>(
    what: &str,
    wanted: W,
    mut probe: impl FnMut() -> T,
) {
    eventually(&format!("{what} to be {wanted:?}"), || {
        let seen = probe();
        if seen == wanted { Ok(()) } else { Err(seen) }
    });
}

/// Checks that nothing happens. First wait for a sign that the controller has seen the cause.
#[track_caller]
pub(crate) fn stays<W: Debug, T: Debug + PartialEq<W>>(
    what: &str,
    wanted: W,
    seconds: u64,
    mut probe: impl FnMut() -> T,
) {
    let end = Instant::now() + Duration::from_secs(seconds);
    loop {
        let (seen, reads) = observe(&mut probe);
        assert!(seen == wanted, "{what} should stay {wanted:?}; saw {seen:?}{}", show(&reads));
        if Instant::now() > end {
            return;
        }
        sleep(POLL);
    }
}

pub(super) fn note_read(source: String, reply: &Value) {
    READS.with_borrow_mut(|reads| reads.as_mut().map(|reads| reads.push((source, reply.clone()))));
}

fn observe<T>(probe: impl FnOnce() -> T) -> (T, Vec<(String, Value)>) {
    let outer = READS.replace(Some(Vec::new()));
    (probe(), READS.replace(outer).unwrap_or_default())
}

fn show(reads: &[(String, Value)]) -> String {
    let show = |(source, reply): &(String, Value)| {
        let mut reply = reply.clone();
        drop_managed_fields(&mut reply);
        format!("\n  {source}: {:.SHOWN_CHARACTERS$}", reply.to_string())
    };
    reads[reads.len().saturating_sub(SHOWN_READS)..].iter().map(show).collect()
}

fn drop_managed_fields(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_managed_fields),
        Value::Object(fields) => {
            fields.remove("managedFields");
            fields.values_mut().for_each(drop_managed_fields);
        }
        _ => {}
    }
}
