//! `evenkeel demo`: one rebalance in a throwaway lab, measured from the members' pods.

mod scene;

use std::time::{Duration, Instant};

use anyhow::{bail, ensure};
use evenkeel_api::RebalanceResult;
use evenkeel_lab::{CONTROL_PLANE, Lab, Options, Reading, ReadyMeter};
use tokio::time::{sleep, timeout};

use self::scene::{NAMESPACE, PODS, REPLICAS, Scene};
use super::lab::{Binaries, print, progress, unless_interrupted};

const BEFORE: [usize; 3] = [REPLICAS, 0, 0];
const AFTER: [usize; 3] = [REPLICAS / 3; 3];
/// For each step, on a busy machine.
const PATIENCE: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    binaries: Binaries,
    /// Flags for `evenkeel run`. With --move-strategy=Immediate the demo shows a dip, and fails
    #[arg(last = true, value_name = "RUN-FLAGS")]
    run_flags: Vec<String>,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let options =
        Options { members: Some(3), run_flags: args.run_flags, ..args.binaries.options()? };
    let reading = unless_interrupted(async {
        let lab = Lab::up_tethered(&options).await?;
        let outcome = perform(&lab).await;
        if outcome.is_err() {
            progress(&format!(
                "The control plane's log ends:\n{}",
                lab.log_tail(CONTROL_PLANE, 15)
            ));
        }
        outcome
    })
    .await?;

    print("\nThe API servers, controllers and schedulers were real Kubernetes.")?;
    print("The kubelet was simulated: a pod took 3 s to become ready, and no container ran.")?;
    let minimum = reading.minimum();
    print(&format!("\nFewest ready replicas at any moment: {minimum} of {REPLICAS}"))?;
    ensure!(minimum >= REPLICAS, "the move cost {} of the ready replicas", REPLICAS - minimum);
    Ok(())
}

async fn perform(lab: &Lab) -> anyhow::Result<Reading> {
    let scene = Scene::new(lab).await?;
    print(&format!("\n1. Run {REPLICAS} replicas while member2 and member3 are cordoned"))?;
    step("the replicas to be ready in member1", async {
        scene.cordon_all_but_the_first().await?;
        scene.deploy().await?;
        let meter = ReadyMeter::start(lab, NAMESPACE, PODS).await?;
        while meter.read().await?.latest() != BEFORE {
            sleep(POLL).await;
        }
        Ok(())
    })
    .await?;

    let meter = ReadyMeter::start(lab, NAMESPACE, PODS).await?;
    print("2. Open member2 and member3")?;
    step("the members to open", scene.uncordon()).await?;
    print("3. Create a WorkloadRebalancer, and count the ready pods at every change\n")?;
    print(&header(&lab.members()))?;
    step("the rebalance to finish", rebalance(&scene, &meter)).await
}

/// Prints each change until the rebalancer has succeeded and the pods are where they belong.
async fn rebalance(scene: &Scene, meter: &ReadyMeter) -> anyhow::Result<Reading> {
    let start = Instant::now();
    scene.rebalance().await?;
    let (mut shown, mut succeeded) = (0, false);
    loop {
        // In this order, so that no result is shown ahead of the changes that came before it.
        let entry = scene.result().await?;
        let reading = meter.read().await?;
        let time = format!("{:>6.1}s", start.elapsed().as_secs_f64());
        for counts in reading.timeline().iter().skip(shown) {
            print(&format!("{time}   {}", row(counts)))?;
        }
        shown = reading.timeline().len();

        match entry.result {
            Some(RebalanceResult::Failed) => bail!("the rebalance failed: {}", entry.message),
            Some(RebalanceResult::Successful) if !succeeded => {
                succeeded = true;
                print(&format!("{time}   the rebalancer reports Successful"))?;
            }
            _ => {}
        }
        if succeeded && reading.latest() == AFTER {
            return Ok(reading);
        }
        sleep(POLL).await;
    }
}

async fn step<T>(what: &str, work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    timeout(PATIENCE, work).await.unwrap_or_else(|_| bail!("gave up waiting for {what}"))
}

fn header(members: &[String]) -> String {
    let cell = |member: &String| format!("{:<1$}", member.to_uppercase(), REPLICAS + 5);
    format!("   TIME   {}READY", members.iter().map(cell).collect::<String>())
}

fn row(counts: &[usize]) -> String {
    let cell = |&count: &usize| format!("{count:>2} {:<REPLICAS$}  ", "#".repeat(count));
    format!("{}{:>5}", counts.iter().map(cell).collect::<String>(), counts.iter().sum::<usize>())
}
