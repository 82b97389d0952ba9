//! The `evenkeel` command. What belongs here is flags and printing.

// These macros panic on a closed pipe; `terminal::output` does not.
#![deny(clippy::print_stdout, clippy::print_stderr)]

mod access;
mod arguments;
mod commands;

mod daemon;
mod fleet;
mod logging;
mod selection;
mod switch;
mod terminal;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

// Decoding objects is mostly small allocations, on which glibc spends a quarter of our time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A multi-cluster Kubernetes control plane whose moves and releases keep to a workload's own budget.
#[derive(Parser)]
#[command(name = "evenkeel", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Install the CRDs and webhooks on a hub; safe to repeat
    Init(commands::init::Args),
    /// Take over a hub that Karmada runs, or give it back
    Adopt(commands::adopt::Args),
    /// Add a member cluster to the hub, or renew its credentials
    Join(commands::membership::Join),
    /// Remove a member cluster from the hub, leaving what runs there as its own
    Unjoin(commands::membership::Unjoin),
    /// Take what runs in the members under the hub, without restarting a pod
    Import(Box<commands::import::Args>),
    /// Play an outage, a rebalance and a bad release in a throwaway lab, and measure the ready replicas
    Demo(commands::demo::Args),
    /// Place workloads afresh, and move them there without losing a ready replica
    Rebalance(Box<commands::rebalance::Args>),
    /// Follow a workload's release across the clusters, or steer it
    #[command(subcommand)]
    Rollout(commands::rollout::Verb),
    /// Show wanted and ready replicas by workload or by cluster, or the members' pods
    Get(commands::get::Args),
    /// See the fleet live in a browser, and operate it from there
    Ui(commands::ui::Args),
    /// Say why an object is where it is
    Explain(commands::explain::Args),
    /// List the events of the hub and the members
    Events(commands::events::Args),
    /// Print the logs of a workload's pods in every member
    Logs(commands::logs::Args),
    /// Show how each member's copy differs from what is wanted
    Diff(commands::diff::Args),
    /// Stop placing new replicas on clusters
    Cordon(commands::maintenance::Targets),
    /// Empty a cluster by safe moves
    Drain(commands::maintenance::Drain),
    /// Undo a cordon or a drain
    Uncordon(commands::maintenance::Targets),
    /// Run the control plane
    Run(Box<commands::run::Args>),
    /// Serve a member that the hub cannot reach; `join --pull` installs this
    Agent(commands::agent::Args),
    /// Run a fleet of real Kubernetes control planes on this machine
    Lab(commands::lab::Args),
    /// Compute Karmada's placement for given clusters and bindings, offline
    Schedule(commands::schedule::Args),
    /// Print the versions of this program, the control plane and the hub
    Version(commands::version::Args),
    /// Print a script that completes these commands in a shell
    Completion(commands::completion::Args),
    #[command(subcommand, hide = true)]
    ChartHook(commands::chart_hook::Hook),
    #[command(name = crate::access::exec_plugin::NAME, hide = true)]
    ExecPlugin(crate::access::exec_plugin::Args),
}

impl Command {
    async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Init(args) => args.run().await,
            Self::Adopt(args) => args.run().await,
            Self::Join(args) => args.run().await,
            Self::Unjoin(args) => args.run().await,
            Self::Demo(args) => commands::demo::run(args).await,
            Self::Rebalance(args) => args.run().await,
            Self::Rollout(verb) => verb.run().await,
            Self::Get(args) => args.run().await,
            Self::Ui(args) => args.run().await,
            Self::Explain(args) => args.run().await,
            Self::Events(args) => args.run().await,
            Self::Logs(args) => args.run().await,
            Self::Diff(args) => args.run().await,
            Self::Import(args) => args.run().await,
            Self::Version(args) => args.run().await,
            Self::Cordon(args) => args.cordon().await,
            Self::Drain(args) => args.run().await,
            Self::Uncordon(args) => args.uncordon().await,
            Self::Run(args) => args.run().await,
            Self::Agent(args) => args.run().await,
            Self::Lab(args) => commands::lab::run(args).await,
            Self::Schedule(args) => commands::schedule::run(args),
            Self::Completion(args) => args.run(Cli::command()),
            Self::ChartHook(hook) => hook.run().await,
            Self::ExecPlugin(args) => args.run().await,
        }
    }
}

fn parse(words: Vec<OsString>) -> Result<Cli, clap::Error> {
    let cli = arguments::as_invoked(Cli::command(), words.first());
    let words = arguments::in_order(&cli, words);
    Cli::from_arg_matches(&cli.try_get_matches_from(words)?)
}

// Commands mostly wait for the hub. `run` gives its controllers a runtime of their own.
#[tokio::main(worker_threads = 1)]
async fn main() -> ExitCode {
    evenkeel_runtime::install_crypto();
    match parse(std::env::args_os().collect())
        .unwrap_or_else(|error| error.exit())
        .command
        .run()
        .await
    {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            logging::report_fatal(&error);
            ExitCode::FAILURE
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Every long flag of every command, with the words that lead to it.
    fn flags(command: &clap::Command, words: &str) -> Vec<String> {
        let words = format!("{words} {}", command.get_name());
        let own = command
            .get_arguments()
            .filter_map(|flag| Some(format!("{words} --{}", flag.get_long()?)));
        own.chain(command.get_subcommands().flat_map(|inner| flags(inner, &words))).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_value_of_any_flag_panics(
            flag in prop::sample::select(flags(&Cli::command(), "")),
            value in r"([0-9]{1,25}|[-+.:,;/*%=\[\]@ ]|e-?[0-9]{1,3}|ms|[smhd]|inf|NaN|true|https://|.){0,5}",
        ) {
            let mut words: Vec<_> = flag.split_whitespace().map(String::from).collect();
            *words.last_mut().unwrap() += &format!("={value}");
            let _any_verdict = Cli::try_parse_from(words);
        }
    }

    #[test]
    fn flags_may_come_before_the_command() {
        for (typed, meant) in [
            ("-n demo get pods", "get -n demo pods"),
            ("--context=hub -A get -o wide", "get --context=hub -A -o wide"),
            (
                "--as a --as-group b rollout -n lab status deploy/web",
                "rollout status --as a --as-group b -n lab deploy/web",
            ),
            (
                "rebalance --karmada-context hub pause it",
                "rebalance pause --karmada-context hub it",
            ),
            ("-f logs deploy/web", "logs -f deploy/web"),
            ("lab --dir get up -- --failover", "lab up --dir get -- --failover"),
        ] {
            let words = |line: &str| {
                Vec::from_iter(["evenkeel"].into_iter().chain(line.split(' ')).map(OsString::from))
            };
            assert_eq!(arguments::in_order(&Cli::command(), words(typed)), words(meant));
            assert!(parse(words(typed)).is_ok(), "{typed}");
        }
    }
}
