//! The web page of a large fleet, in Chromium. The hub is real, and its bindings and Works are copies
//! of those of one workload that has run. No control plane runs meanwhile.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use evenkeel_api::{Kind, ObjectKey, names};
use evenkeel_lab::CONTROL_PLANE;
use evenkeel_runtime::{Part, Remote};
use evenkeel_server::registration::configurations;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use tokio::task::block_in_place;
use tokio::time::sleep;

use crate::deployment::deployment;
use crate::fleet::{Fleet, System};
use crate::manifests::{self, NAMESPACE, even_policy, paper_cluster, paper_name};
use crate::results::Sheet;
use crate::shared::browser::Browser;
use crate::shared::page::Serving;
use crate::shared::process;

/// So that the first screen of a large fleet can be looked at.
const PICTURE: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/page.png");
const MOULD: &str = "mould";
const WORKLOADS_PER_CLUSTER: usize = 100;
const SAMPLES: usize = 15;
const WATCHED: Duration = Duration::from_secs(10);
/// Resolves, after the next frame, once the element has the text.
const SHOWN: &str = "const [selector, text] = arguments;
    return new Promise(done => { const look = () => document.querySelector(selector)?.textContent.includes(text)
        ? requestAnimationFrame(() => done()) : setTimeout(look, 5); look(); });";

pub(super) async fn page(
    system: System<'_>,
    count: usize,
    sheet: &mut Sheet<'_>,
) -> anyhow::Result<()> {
    let System::Evenkeel(program) = system else { bail!("only Evenkeel has this page") };
    let fleet = Fleet::start(system).await?;
    let bindings = fill(&fleet, count).await?;
    let browser = block_in_place(Browser::start)?;
    browser.command("timeouts", &json!({"script": crate::PATIENCE.as_millis()}))?;
    let shown =
        |selector: &str, text: &str| block_in_place(|| browser.run(SHOWN, json!([selector, text])));
    let open = |address: &str| block_in_place(|| browser.open(address));
    let mut note = |name: &str, since: Instant| sheet.note(name, since.elapsed().as_secs_f64());

    let start = Instant::now();
    Remote::ours(&fleet.hub.0, Kind::ResourceBinding).list("").await?;
    note("Plainly listing the bindings, s", start);

    let (mut command, start) = (Command::new(program), Instant::now());
    command.args(["ui", "--no-open", "--kubeconfig"]).arg(fleet.lab.kubeconfig());
    let page = block_in_place(|| Serving::page(command))?;
    open(&page.address)?;
    shown("#grid", "deployment/")?;
    note("From the command to the first rows, s", start);
    // The page says so once it has the whole hub, and finds no leader.
    shown("#banners", "no control plane")?;
    note("From the command to the whole fleet, s", start);

    for _ in 0..SAMPLES {
        open("about:blank")?;
        let start = Instant::now();
        open(&page.address)?;
        shown("#grid", "deployment/")?;
        note("Opening the first screen, s", start);
    }
    for (sample, binding) in bindings.iter().rev().take(SAMPLES).enumerate() {
        let (message, start) = (format!("change {sample}."), Instant::now());
        fleet.hub.patch(Part::Status, &troubled(binding, &message)).await?;
        shown("#grid", &message)?;
        note("From a write to the screen, s", start);
        // Or each would come just after the page has asked.
        sleep(Duration::from_millis(fastrand::u64(..500))).await;
    }

    let picture = browser
        .command("goog/cdp/execute", &json!({"cmd": "Page.captureScreenshot", "params": {}}))?;
    std::fs::write(
        PICTURE,
        BASE64_STANDARD.decode(picture.get("data").and_then(Value::as_str).unwrap_or_default())?,
    )?;

    let pid = page.process.id();
    let cpu = || process::with_process(pid, |it| it.accumulated_cpu_time());
    let before = cpu()?;
    sleep(WATCHED).await;
    let (share, peak) =
        ((cpu()? - before) as f64 / WATCHED.as_millis() as f64, process::peak_mebibytes(pid)?);

    for (name, cluster) in
        [("A first drain plan, which lists the Works, s", 0), ("A later drain plan, s", 1)]
    {
        let start = Instant::now();
        open(&format!("{}cluster?name={}", page.address, paper_name(cluster)))?;
        shown("#drain", "Plan for")?;
        note(name, start);
    }
    sheet.note("CPU with the first screen open, % of a core", 100.0 * share);
    sheet.note("Peak memory, MiB", peak);
    sheet.note("Peak memory with plans, MiB", process::peak_mebibytes(pid)?);
    Ok(())
}

/// Returns the bindings.
async fn fill(fleet: &Fleet, count: usize) -> anyhow::Result<Vec<Value>> {
    let members = fleet.lab.members();
    fleet.hub.create(even_policy(&members)).await?;
    fleet.hub.create(deployment(MOULD, 6, 0)).await?;
    fleet.hub.await_field(&deployment(MOULD, 6, 0), "/status/availableReplicas").await?;
    fleet.settled_cost().await?;
    fleet.stop_member_controllers().await?;
    fleet.lab.stop(CONTROL_PLANE).await?;
    for hooks in configurations(&fleet.hub.0) {
        hooks.remove(&ObjectKey::cluster_scoped(evenkeel_server::identity::NAME)).await?;
    }

    let clusters = (count / WORKLOADS_PER_CLUSTER).max(members.len() + 1);
    // The usual version is served through the control plane.
    let mut papers = Vec::from_iter((0..clusters).map(paper_cluster));
    papers.iter_mut().for_each(|it| {
        json_patch::merge(it, &json!({"apiVersion": Kind::Cluster.direct_api_version()}))
    });
    // The hub's server hears a moment later that the webhooks have gone.
    let removed = Instant::now();
    while let Err(error) = fleet.hub.put_clusters(&papers).await {
        ensure!(removed.elapsed() < Duration::from_secs(30), error);
        sleep(Duration::from_millis(100)).await;
    }
    let namespace = |at| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": names::execution_namespace(&paper_name(at))}});
    fleet.hub.create_all((0..clusters).map(namespace)).await?;

    let mut moulds = Vec::new();
    for (kind, namespace) in [(Kind::ResourceBinding, NAMESPACE), (Kind::Work, "")] {
        for stored in Remote::ours(&fleet.hub.0, kind)
            .list(namespace)
            .await?
            .iter()
            .filter(|it| it.key().name.contains(MOULD))
        {
            let mut object: Value = stored.decode()?;
            let unset = json!({"resourceVersion": null, "uid": null, "ownerReferences": null});
            json_patch::merge(
                &mut object,
                &json!({"apiVersion": kind.api_version(), "kind": kind.name(), "metadata": unset}),
            );
            moulds.push(object.to_string());
        }
    }
    let stamp = async |(number, name): (usize, String)| {
        let mut objects = Vec::new();
        for mould in &moulds {
            let renamed = |text: String, (at, member): (usize, &String)| {
                text.replace(member, &paper_name((number + at) % clusters))
            };
            let object: Value = serde_json::from_str(
                &members.iter().enumerate().fold(mould.replace(MOULD, &name), renamed),
            )?;
            fleet.hub.create(object.clone()).await?;
            fleet.hub.patch(Part::Status, &object).await?;
            objects.push(object);
        }
        objects.into_iter().next().context("the workload has no binding")
    };
    stream::iter(manifests::names("app", count).into_iter().enumerate().map(stamp))
        .buffered(8)
        .try_collect()
        .await
}

fn troubled(binding: &Value, message: &str) -> Value {
    let condition = json!({
        "type": "Scheduled", "status": "False", "reason": "NoClusterFit", "message": message,
        "lastTransitionTime": "2026-01-01T00:00:00Z",
    });
    let mut binding = binding.clone();
    json_patch::merge(&mut binding, &json!({"status": {"conditions": [condition]}}));
    binding
}
