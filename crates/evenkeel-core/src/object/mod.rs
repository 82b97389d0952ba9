//! Kubernetes objects of any kind: their metadata, their JSON, and what selects them.

pub mod digest;
pub mod manifest;
pub mod meta;
pub mod nearest;
pub mod secrecy;
pub mod select;
pub mod syntax;
