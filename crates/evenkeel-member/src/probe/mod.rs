//! Connecting to a member, and finding out its health, its APIs and its free room.

mod access;
mod discovery;
mod monitor;
mod survey;

pub use self::access::{Access, AccessError, MemberCredentials};
pub use self::monitor::{Monitor, ProbeContext, ProbeFindings, ProbeNews, Probing, StatusReport};
