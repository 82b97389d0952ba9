//! Kubernetes objects of any kind: their metadata, their JSON, and what selects them.
//!
//! What belongs here reads or edits an object without knowing what its kind means. That is
//! `interpret`.

pub mod digest;
pub mod manifest;
pub mod meta;
pub mod nearest;
pub mod secrecy;
pub mod select;
pub mod syntax;
