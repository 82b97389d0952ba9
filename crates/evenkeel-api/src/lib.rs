//! Evenkeel's API types, CRDs, keys, names and quantities.
//!
//! Internal to the `evenkeel` binary: not an interface for other programs.
#![doc(hidden)]
