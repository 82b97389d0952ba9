//! Evenkeel's controllers and admission server.
//!
//! Internal to the `evenkeel` binary: not an interface for other programs.
#![doc(hidden)]
