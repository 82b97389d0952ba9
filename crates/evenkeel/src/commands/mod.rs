//! One module per subcommand.
pub(crate) mod lab;
pub(crate) mod schedule;
