//! One module per subcommand.
pub(crate) mod adopt;
pub(crate) mod chart_hook;
pub(crate) mod completion;
pub(crate) mod demo;
pub(crate) mod explain;
pub(crate) mod get;
pub(crate) mod init;
pub(crate) mod lab;
pub(crate) mod maintenance;
pub(crate) mod membership;
pub(crate) mod rebalance;
pub(crate) mod rollout;
pub(crate) mod run;
pub(crate) mod schedule;
