//! Messages in a Work's conditions that are read back as facts.
//!
//! A condition has no field for data, so these facts travel in its message. Stored Works outlive a
//! release, which makes the wording a format: a reader must go on accepting what was once written.

/// The message of the `Oversized` condition, for a copy that was found with `size` replicas.
pub(crate) fn write_oversized(size: i32) -> String {
    format!("{size} replicas were found, and stay until it is safe to lower them.")
}

/// The size in a message of [`write_oversized`], which is its first word.
pub(crate) fn read_oversized(message: &str) -> Option<i32> {
    message.split(' ').next()?.parse().ok()
}

/// Why a manifest is refused when the member has an object of its name that is not the hub's.
pub(crate) const fn write_unmanaged() -> &'static str {
    "it already exists and is not managed from the hub; conflictResolution: Overwrite would take it over"
}

/// Whether a failed `Applied` condition gives the reason of [`write_unmanaged`]. Its message names
/// each refused manifest before the reason, so the reason may stand anywhere in it.
pub(crate) fn read_unmanaged(message: &str) -> bool {
    message.contains(write_unmanaged())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::work::member::UpdateError;

    #[test]
    fn a_found_size_is_read_back() {
        let stored = "6 replicas were found, and stay until it is safe to lower them.";
        assert_eq!(write_oversized(6), stored);
        for size in [0, 6, i32::MAX] {
            assert_eq!(read_oversized(&write_oversized(size)), Some(size));
        }
        assert_eq!(["", "many replicas"].map(read_oversized), [None, None]);
    }

    #[test]
    fn a_refusal_for_another_owner_is_read_back() {
        let stored = "Job a: it already exists and is not managed from the hub; conflictResolution: Overwrite would take it over; Job b: forbidden";
        assert!(read_unmanaged(stored));
        assert_eq!(UpdateError::NotOurs.to_string(), write_unmanaged());
        assert!(!read_unmanaged("Job b: it already exists"));
    }
}
