//! Reading and writing lists of conditions.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

/// Messages often quote a member's error, which can be of any size. The schema's own limit is 32 KiB.
const MAX_MESSAGE_BYTES: usize = 4096;
const ELLIPSIS: &str = "...";

/// The API stores whole seconds, so anything finer would look like a change when it is read back.
pub fn whole_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

pub fn find<'a>(conditions: &'a [Condition], type_: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.type_ == type_)
}

pub fn is_true(conditions: &[Condition], type_: &str) -> bool {
    find(conditions, type_).is_some_and(|condition| condition.status == "True")
}

/// Adds or replaces a condition. Its transition time becomes `now` only if its status changes.
pub fn set(
    conditions: &mut Vec<Condition>,
    type_: &str,
    holds: bool,
    reason: &str,
    message: &str,
    now: Timestamp,
) {
    let status = if holds { "True" } else { "False" };
    let unchanged_since = find(conditions, type_)
        .filter(|old| old.status == status)
        .map(|old| old.last_transition_time.0);
    let now = whole_seconds(now);
    let new = Condition {
        type_: type_.into(),
        status: status.into(),
        reason: reason.into(),
        message: shorten(message),
        last_transition_time: Time(unchanged_since.unwrap_or(now)),
        observed_generation: None,
    };
    match conditions.iter_mut().find(|old| old.type_ == type_) {
        Some(old) => *old = new,
        None => conditions.push(new),
    }
}

pub fn remove(conditions: &mut Vec<Condition>, type_: &str) {
    conditions.retain(|condition| condition.type_ != type_);
}

fn shorten(message: &str) -> String {
    if message.len() <= MAX_MESSAGE_BYTES {
        return message.into();
    }
    let (kept, _) =
        message.split_at(message.floor_char_boundary(MAX_MESSAGE_BYTES - ELLIPSIS.len()));
    format!("{kept}{ELLIPSIS}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(millisecond: i64) -> Timestamp {
        Timestamp::from_millisecond(millisecond).unwrap()
    }

    #[test]
    fn the_transition_time_follows_the_status_alone() {
        let mut conditions = Vec::new();
        set(&mut conditions, "Ready", false, "Down", "a", at(1_500));
        set(&mut conditions, "Other", true, "Fine", "", at(2_000));
        set(&mut conditions, "Ready", false, "StillDown", "b", at(3_000));
        let ready = find(&conditions, "Ready").unwrap();
        assert_eq!((ready.reason.as_str(), ready.last_transition_time.0), ("StillDown", at(1_000)));
        assert!(!is_true(&conditions, "Ready"));

        set(&mut conditions, "Ready", true, "Up", "c", at(4_000));
        assert_eq!(conditions[0].last_transition_time.0, at(4_000));
        assert!(is_true(&conditions, "Ready"));

        remove(&mut conditions, "Ready");
        assert_eq!(
            conditions.iter().map(|condition| &condition.type_).collect::<Vec<_>>(),
            ["Other"]
        );
    }

    #[test]
    fn a_long_message_is_cut_between_characters() {
        let mut conditions = Vec::new();
        set(&mut conditions, "Ready", false, "Down", &"é".repeat(MAX_MESSAGE_BYTES), at(0));
        assert!(conditions[0].message.len() <= MAX_MESSAGE_BYTES);
        assert!(conditions[0].message.ends_with("é..."));
    }
}
