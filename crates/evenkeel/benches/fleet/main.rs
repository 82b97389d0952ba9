//! The same work on fresh labs, for Evenkeel and for Karmada. `docs/performance.md` has the method.

mod cases;
mod chart;
mod cost;
mod deployment;
mod fleet;
mod hub;
mod karmada;
mod light;
mod manifests;
mod replica;
mod results;
#[path = "../../tests/shared/mod.rs"]
mod shared;
mod sight;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use clap::{Parser, ValueEnum};

use self::cases::{Case, Sizes, Stage};
use self::fleet::System;
use self::results::Results;

// As in the product, since the decide case runs its scheduler here.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The longest wait for any one thing.
const PATIENCE: Duration = Duration::from_secs(1800);

/// Measures Evenkeel, and Karmada v1.18.2 beside it if you supply that.
#[derive(Parser)]
struct Args {
    /// The cases to run [default: all but members, members-heavy and page]
    cases: Vec<Case>,
    /// How often each case runs. Karmada at its default limits, members and page run once
    #[arg(long, value_name = "N", default_value_t = 3)]
    runs: usize,
    /// Another `evenkeel` program to measure. Decide cannot use it
    #[arg(long, value_name = "FILE", value_parser = |path: &str| std::fs::canonicalize(path))]
    evenkeel: Option<PathBuf>,
    /// Leave out Karmada at its default limits, which is slow
    #[arg(long)]
    skip_karmada_defaults: bool,
    /// Write every figure here
    #[arg(long, value_name = "FILE", default_value = concat!(env!("CARGO_TARGET_TMPDIR"), "/fleet.json"))]
    json: PathBuf,
    /// Draw the move case here, as SVG
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    #[command(flatten)]
    sizes: Sizes,
    #[command(flatten)]
    karmada: Option<karmada::Installation>,
    /// `cargo bench` passes this
    #[arg(long, hide = true)]
    bench: bool,
}

impl Args {
    fn systems(&self, case: Case, run: usize) -> Vec<System<'_>> {
        let mut systems =
            vec![System::Evenkeel(self.evenkeel.as_deref().unwrap_or(fleet::BUILT.as_ref()))];
        if let Some(karmada) = self.karmada.as_ref().filter(|_| case.is_compared()) {
            systems.push(System::Karmada(karmada, karmada::Limits::Raised));
            if case == Case::Place && run == 1 && !self.skip_karmada_defaults {
                systems.push(System::Karmada(karmada, karmada::Limits::Default));
            }
        }
        systems
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    evenkeel_runtime::install_crypto();
    evenkeel_runtime::allow_many_connections();
    let args = Args::parse();
    let mut cases = args.cases.clone();
    if cases.is_empty() {
        cases.extend(Case::value_variants().iter().filter(|case| case.runs_by_default()));
    }
    let (mut results, mut stage) = (Results::default(), Stage::default());
    for case in cases {
        if case == Case::Decide && args.evenkeel.is_some() {
            eprintln!("Decide is left out: it would measure the benchmark's own scheduler.");
            continue;
        }
        for run in 1..=if case.is_repeated() { args.runs } else { 1 } {
            for system in args.systems(case, run) {
                eprintln!("{case:?}, run {run}: {system}");
                let measured =
                    case.run(system, args.sizes, &mut stage, &mut results.of(case, system)).await;
                measured.with_context(|| format!("{case:?} failed for {system}"))?;
                // After each run, so that a failure loses no earlier one.
                write(&args.json, &serde_json::to_string_pretty(&results)?)?;
            }
        }
    }
    println!("{}", results.table());
    args.chart.iter().try_for_each(|path| write(path, &chart::draw(&results.timelines)))
}

fn write(path: &std::path::Path, text: &str) -> anyhow::Result<()> {
    std::fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
}
