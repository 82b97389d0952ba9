//! A server's admission rules may quote what they refuse, and that may be a Secret.

use evenkeel_core::object::secrecy;
use evenkeel_runtime::Error;
use serde_json::Value;

const BYTES_SHOWN: usize = 4096;

pub(crate) fn redact(mut error: Error, objects: &[&Value]) -> Error {
    if let Error::Refused { message, .. } = &mut error {
        *message = secrecy::redact(message, objects, BYTES_SHOWN);
    }
    error
}
