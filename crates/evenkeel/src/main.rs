//! The `evenkeel` command.

#[expect(dead_code, reason = "no command connects yet")]
mod access;
mod commands;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// A multi-cluster Kubernetes control plane whose moves never cost a ready replica.
#[derive(Parser)]
#[command(name = "evenkeel", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a fleet of real Kubernetes control planes on this machine
    Lab(commands::lab::Args),
    /// Compute Karmada's placement for given clusters and bindings, offline
    Schedule(commands::schedule::Args),
}

impl Command {
    async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Lab(args) => commands::lab::run(args).await,
            Self::Schedule(args) => commands::schedule::run(args),
        }
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    evenkeel_runtime::install_crypto();
    match Cli::parse().command.run().await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
