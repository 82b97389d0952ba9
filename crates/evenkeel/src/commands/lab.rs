//! `evenkeel lab`: a fleet of real Kubernetes control planes on this machine.

use std::io;
use std::path::PathBuf;

use anyhow::{Context, bail};
use clap::Subcommand;
use evenkeel_core::view::text::row;
use evenkeel_lab::{BINARIES_VARIABLE, Lab, MAX_MEMBERS, Options, ProcessStatus};
use tokio::signal::unix::{SignalKind, signal};

use crate::terminal::output::{Format, note, print, table};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The lab's folder [default: evenkeel/lab in the user's state folder]
    #[arg(long, global = true)]
    dir: Option<PathBuf>,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Start a lab, or restart one with its data, and leave it running
    Up(Up),
    /// End the lab's processes and keep its data
    Down,
    /// List the lab's processes
    Status {
        /// Print data in place of a table
        #[arg(short, long)]
        output: Option<Format>,
    },
    /// Stop one process cleanly
    Stop(Target),
    /// Start one process as it ran before, and wait until it serves
    Start(Target),
    /// End one process with SIGKILL
    Kill(Target),
    #[command(hide = true)]
    Kubelet,
    #[command(hide = true)]
    Tether,
}

#[derive(clap::Args)]
struct Up {
    /// How many member clusters [default: 3, or as many as before]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=i64::from(MAX_MEMBERS)))]
    members: Option<u8>,
    /// A member that is to join through an agent, such as member3; can be repeated
    #[arg(long, value_name = "MEMBER", value_delimiter = ',', conflicts_with = "bare")]
    pull: Vec<String>,
    /// Kubernetes only: no CRDs, no join, no control plane
    #[arg(long, conflicts_with = "run_flags")]
    bare: bool,
    #[command(flatten)]
    binaries: Binaries,
    /// Flags for `evenkeel run`
    #[arg(last = true, value_name = "RUN-FLAGS")]
    run_flags: Vec<String>,
}

#[derive(clap::Args)]
pub(super) struct Binaries {
    #[arg(long, value_name = "DIR", help = format!(
        "Take etcd, kubectl and the Kubernetes servers from this folder in place of a download \
         [env: {BINARIES_VARIABLE}]"
    ))]
    binaries: Option<PathBuf>,
}

#[derive(clap::Args)]
struct Target {
    /// A member (its API server), `control-plane`, or another name from `lab status`
    name: String,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let dir = || args.dir.clone().map_or_else(evenkeel_lab::default_dir, Ok);
    let open = || Lab::open(&dir()?);
    match args.action {
        Action::Up(Up { members, pull, bare, binaries, run_flags }) => {
            let options = Options { members, pull, bare, run_flags, ..binaries.options()? };
            let lab = unless_interrupted(Lab::up(&dir()?, &options)).await?;
            note("The lab is up. Its kubelet is simulated: no container runs. To use it:");
            print(exports(&lab))?;
        }
        Action::Down => {
            let lab = open()?;
            lab.down().await?;
            note(format!("The lab is down. Its data stays in {}", lab.dir().display()));
        }
        Action::Status { output } => {
            print(status(&open()?.status()?, output)?)?;
        }
        Action::Stop(Target { name }) => open()?.stop(&name).await?,
        Action::Start(Target { name }) => unless_interrupted(open()?.start(&name)).await?,
        Action::Kill(Target { name }) => open()?.kill(&name).await?,
        Action::Kubelet => {
            tracing_subscriber::fmt().with_writer(io::stderr).init();
            evenkeel_lab::kubelet::run(&open()?).await?;
        }
        Action::Tether => evenkeel_lab::tether::keep()?,
    }
    Ok(())
}

impl Binaries {
    /// The options for a lab that this program runs, with progress on stderr.
    pub(super) fn options(self) -> anyhow::Result<Options> {
        let program = std::env::current_exe().context("cannot find this program's own path")?;
        Ok(Options {
            binaries: self.binaries,
            progress: |line| note(line),
            ..Options::new(program)
        })
    }
}

/// Runs `work`, but drops it on a signal to end, so that its destructors clean up.
pub(super) async fn unless_interrupted<T, E: Into<anyhow::Error>>(
    work: impl Future<Output = Result<T, E>>,
) -> anyhow::Result<T> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    tokio::select! {
        biased;
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
        _ = hangup.recv() => {}
        outcome = work => return outcome.map_err(Into::into),
    }
    bail!("interrupted")
}

/// Shell lines that point kubectl at the lab, fit for `eval`.
fn exports(lab: &Lab) -> String {
    let quoted = |path: PathBuf| format!("'{}'", path.to_string_lossy().replace('\'', r"'\''"));
    let (kubeconfig, bin) = (quoted(lab.kubeconfig()), quoted(lab.dir().join("bin")));
    format!("export KUBECONFIG={kubeconfig}\nexport PATH={bin}:\"$PATH\"")
}

fn status(processes: &[ProcessStatus], format: Option<Format>) -> anyhow::Result<String> {
    if let Some(format) = format {
        return format.render(&serde_json::json!({"processes": processes}));
    }
    let rows = processes.iter().map(|ProcessStatus { name, pid, .. }| match pid {
        Some(pid) => row![name, "Running", pid],
        None => row![name, "Stopped", "-"],
    });
    Ok(table([row!["NAME", "STATUS", "PID"]].into_iter().chain(rows)))
}
