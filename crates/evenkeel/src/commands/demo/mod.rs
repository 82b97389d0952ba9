//! `evenkeel demo`: an outage, the way back and a bad release in a throwaway lab, measured from the members' pods.

mod audience;
mod picture;
mod scene;

use std::time::{Duration, Instant};

use anyhow::{bail, ensure};
use evenkeel_lab::{CONTROL_PLANE, Lab, Options, Reading, ReadyMeter};
use tokio::time::{sleep, timeout};

use self::audience::Audience;
use self::picture::{Counts, Picture};
use self::scene::{
    BAD_IMAGE, BUDGET, DEADLINE_SECONDS, NAMESPACE, POD_START_SECONDS, PODS, REPLICAS, Scene,
};
use super::lab::{Binaries, unless_interrupted};
use super::ui::Serving;
use crate::terminal::output::{note, print};

const VICTIM: &str = "member3";
/// The others go with the API server: left running, they would back off for longer than the outage.
const VICTIMS_PROCESSES: [&str; 3] = [VICTIM, "member3-controllers", "member3-scheduler"];
const BALANCED: [usize; 3] = [REPLICAS / 3; 3];
const HALF: Option<usize> = Some(REPLICAS / 2);
/// Seconds, where a real fleet waits minutes.
const RUN_FLAGS: [(&str, &str); 6] = [
    ("--release-delay", "2s"),
    ("--failover", "true"),
    ("--failover-after", "1s"),
    ("--cluster-status-update-frequency", "500ms"),
    ("--cluster-failure-threshold", "1s"),
    ("--cluster-success-threshold", "1s"),
];
/// For each step, on a busy machine.
const PATIENCE: Duration = Duration::from_secs(180);
const POLL: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
#[command(mut_group("Serving", |group| group.requires("ui")))]
pub(crate) struct Args {
    /// Play it in the web page too
    #[arg(long)]
    ui: bool,
    #[command(flatten)]
    serving: Serving,
    #[command(flatten)]
    binaries: Binaries,
    /// Flags for `evenkeel run`. With --move-strategy=Immediate the demo shows a dip, and fails
    #[arg(last = true, value_name = "RUN-FLAGS")]
    run_flags: Vec<String>,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let run_flags = with_defaults(args.run_flags);
    let options = Options { members: Some(3), run_flags, ..args.binaries.options()? };
    let (lab, audience, readings) = unless_interrupted(async {
        let lab = Lab::up_tethered(&options).await?;
        let audience = Audience::gather(&lab, args.ui.then_some(&args.serving)).await?;
        let readings = perform(&lab, &audience).await.inspect_err(|_| {
            note(format!("The control plane's log ends:\n{}", lab.log_tail(CONTROL_PLANE, 15)));
        })?;
        anyhow::Ok((lab, audience, readings))
    })
    .await?;
    let verdict = conclude(readings, &audience).await;
    if audience.hand_over().await {
        let _only_a_signal_ends_it =
            unless_interrupted(std::future::pending::<anyhow::Result<()>>()).await;
    }
    drop((audience, lab));
    verdict
}

async fn conclude([moved, released]: [Reading; 2], audience: &Audience) -> anyhow::Result<()> {
    print(format!(
        "\nThe API servers, controllers and schedulers were real Kubernetes.\n\
         The kubelet was simulated: a pod took {POD_START_SECONDS} s to become ready, and no container ran.\n\
         The outage cost replicas until failover had rebuilt them; a rebalance must cost none."
    ))?;
    let [moved, released] = [moved, released].map(|reading| reading.minimum());
    print(format!(
        "\nFewest ready replicas during the rebalance: {moved} of {REPLICAS}\n\
         Fewest during the bad release, with maxUnavailable {BUDGET}: {released} of {REPLICAS}"
    ))?;
    let fewest = format!(
        "{moved} of {REPLICAS} during the rebalance, and {released} during the bad release"
    );
    audience.show(&format!("The demo is over. The fewest ready pods were {fewest}.")).await;
    ensure!(moved >= REPLICAS, "the move cost {} of the ready replicas", REPLICAS - moved);
    ensure!(
        released + BUDGET >= REPLICAS,
        "the release cost {} of the ready replicas",
        REPLICAS - released
    );
    Ok(())
}

/// `evenkeel run` takes each flag once, and the user's wins.
fn with_defaults(given: Vec<String>) -> Vec<String> {
    let is_given = |name| given.iter().any(|flag| flag.split('=').next() == Some(name));
    let defaults = RUN_FLAGS.into_iter().filter(|(name, _)| !is_given(*name));
    defaults.map(|(name, value)| format!("{name}={value}")).chain(given.clone()).collect()
}

/// Returns the ready pods during the rebalance, and during the release.
async fn perform(lab: &Lab, audience: &Audience) -> anyhow::Result<[Reading; 2]> {
    let demo =
        Demo { scene: Scene::new(lab).await?, members: lab.members(), start: Instant::now() };
    let scene = &demo.scene;

    audience
        .step(&format!("1. Run {REPLICAS} replicas, divided equally among three members"))
        .await?;
    let deployed = demo.follow(scene.deploy(), &[Some(REPLICAS / 3); 3]);
    step("the replicas to be ready", deployed).await?;

    audience.step(&format!("2. Kill {VICTIM}. Failover rebuilds its replicas elsewhere")).await?;
    let killed = async {
        for name in VICTIMS_PROCESSES {
            lab.kill(name).await?;
        }
        Ok(())
    };
    step("failover", demo.follow(killed, &[HALF, HALF, None])).await?;

    audience
        .step(&format!("3. Start {VICTIM} again. Its old copy is removed, and it stands empty"))
        .await?;
    let restored = async {
        for name in VICTIMS_PROCESSES {
            lab.start(name).await?;
        }
        while !scene.is_open(VICTIM).await? {
            sleep(POLL).await;
        }
        Ok(())
    };
    step("the member's return", demo.follow(restored, &[HALF, HALF, Some(0)])).await?;

    audience.step("4. Ask for the plan: evenkeel rebalance deploy/web --dry-run").await?;
    print(format!("\n{}", step("the plan", scene::plan(lab)).await?.trim_end()))?;

    audience
        .step("5. Create a WorkloadRebalancer, and count the ready pods at every change")
        .await?;
    let meter = ReadyMeter::start(lab, NAMESPACE, PODS).await?;
    scene.rebalance().await?;
    let (moved, ()) =
        step("the rebalance to finish", demo.measure(&meter, async || scene.rebalanced().await))
            .await?;
    print("   The rebalancer reports Successful.")?;

    audience.step(&format!("6. Ship {BAD_IMAGE} under a RolloutPolicy: member1 first, and back after {DEADLINE_SECONDS} s without progress")).await?;
    let meter = ReadyMeter::start(lab, NAMESPACE, PODS).await?;
    scene.ship_bad_image().await?;
    let (released, verdict) =
        step("the rollback", demo.measure(&meter, async || scene.rollback().await)).await?;
    print(format!("   {verdict}"))?;
    Ok([moved, released])
}

struct Demo {
    scene: Scene,
    members: Vec<String>,
    start: Instant,
}

impl Demo {
    /// Shows samples of the ready pods until `action` is done and they are as `wanted`.
    /// The meter, which misses no change, cannot be read while a member is down.
    async fn follow(
        &self,
        action: impl Future<Output = anyhow::Result<()>>,
        wanted: &Counts,
    ) -> anyhow::Result<()> {
        let mut picture = Picture::new(&self.members, self.start)?;
        let mut show_until = async |end: Option<&Counts>| loop {
            let counts = self.scene.ready().await;
            picture.show(&counts)?;
            if end == Some(&counts) {
                return anyhow::Ok(());
            }
            sleep(POLL).await;
        };
        tokio::select! {
            done = action => done?,
            failed = show_until(None) => failed?,
        }
        show_until(Some(wanted)).await
    }

    /// Shows each change until `outcome` has one, and the pods are where they belong.
    async fn measure<T>(
        &self,
        meter: &ReadyMeter,
        outcome: impl AsyncFn() -> anyhow::Result<Option<T>>,
    ) -> anyhow::Result<(Reading, T)> {
        let mut picture = Picture::new(&self.members, self.start)?;
        let mut shown = 0;
        loop {
            let (outcome, reading) = (outcome().await?, meter.read().await?);
            for counts in reading.timeline().iter().skip(shown) {
                picture.show(&Vec::from_iter(counts.iter().copied().map(Some)))?;
            }
            shown = reading.timeline().len().saturating_sub(1);
            match outcome {
                Some(outcome) if reading.latest() == BALANCED => return Ok((reading, outcome)),
                _ => sleep(POLL).await,
            }
        }
    }
}

async fn step<T>(what: &str, work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    timeout(PATIENCE, work).await.unwrap_or_else(|_| bail!("gave up waiting for {what}"))
}
