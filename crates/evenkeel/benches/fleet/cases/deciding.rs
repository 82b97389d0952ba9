//! The time inside the scheduling algorithm, for the same clusters and binding on both sides.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, ensure};
use evenkeel_api::{Binding, Cluster, SyncMode, TargetCluster};
use evenkeel_core::cluster::{Capacity, Declared, NodeTally, Offer, PodTally};
use evenkeel_core::schedule::{Dialect, Mode, PodNotes, Request, Safeguards, schedule};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::cost::Metrics;
use crate::fleet::{Fleet, System};
use crate::manifests::{NAMESPACE, divided, paper_cluster};
use crate::results::Sheet;

const KARMADA_DECISIONS: usize = 5;
const OURS_FOR: Duration = Duration::from_millis(500);
const REGIONS: usize = 24;
const GRADES: u32 = 9;
/// Karmada's time grows with the square of this: at 10, one decision among 100 clusters takes 10 s.
const NODES_PER_GRADE: u32 = 1;

/// Enough for as many groups of nodes as a Cluster can have.
const NODES: usize = 200;

struct Question {
    title: String,
    clusters: Vec<Value>,
    placement: Value,
}

pub(super) async fn decide(
    system: System<'_>,
    count: usize,
    sheet: &mut Sheet<'_>,
) -> anyhow::Result<()> {
    let mut theirs = None;
    if let System::Karmada(..) = system {
        let fleet = theirs.insert(Fleet::start(system).await?);
        fleet.stop_member_controllers().await?;
        // They would find the agents missing, and taint the clusters.
        fleet.karmada.iter_mut().for_each(|karmada| karmada.stop_controllers());
    }
    for question in questions(count) {
        let (answer, mut seconds) = question.ask_evenkeel(question.binding(), Dialect::Karmada)?;
        if let Some(fleet) = &theirs {
            seconds = question.ask_karmada(fleet, &answer).await?;
        }
        sheet.note(&format!("{}, ms", question.title), 1000.0 * seconds);
    }
    if theirs.is_none() {
        sheet.note(&format!("{count} clusters with node classes, ms"), 1000.0 * by_node(count)?);
    }
    Ok(())
}

/// The seconds for pods that select two pools in six, among clusters whose nodes are all unequally full.
fn by_node(count: usize) -> anyhow::Result<f64> {
    let clusters = (0..count).map(with_nodes).collect::<anyhow::Result<_>>()?;
    let question = Question { title: String::new(), clusters, placement: by_room() };
    let pools = json!([{"key": "pool", "operator": "In", "values": ["pool-1", "pool-2"]}]);
    let claim = json!({
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "hardNodeAffinity": {"nodeSelectorTerms": [{"matchExpressions": pools}]},
    });
    let mut binding = question.binding();
    json_patch::merge(
        &mut binding,
        &json!({"spec": {"replicaRequirements": {"nodeClaim": claim}}}),
    );
    let (reserved, notes, barred) = (&BTreeMap::new(), &PodNotes::default(), &BTreeMap::new());
    Ok(question
        .ask_evenkeel(binding, Dialect::Safeguarded(Safeguards { reserved, notes, barred }))?
        .1)
}

fn with_nodes(number: usize) -> anyhow::Result<Value> {
    let (mut nodes, mut pods) = (NodeTally::default(), PodTally::default());
    let allocatable = serde_json::from_value(json!({"cpu": 16, "memory": "64Gi", "pods": 110}))?;
    let empty = Offer { allocatable, ready: true, ..Offer::default() };
    for node in 0..NODES {
        let name = format!("node-{node}");
        let labels = serde_json::from_value(json!({
            "kubernetes.io/hostname": name, "kubernetes.io/os": "linux",
            "pool": format!("pool-{}", node % 6), "zone": format!("zone-{}", node / 6 % 4),
        }))?;
        nodes.put(&name, Offer { labels, ..empty.clone() });
        let requests = json!({"cpu": format!("{}m", (node * 7919 + number) % 16_000), "memory": format!("{}Gi", node % 61)});
        let pod = json!({"nodeName": name, "containers": [{"name": "app", "resources": {"requests": requests}}]});
        pods.put(node, &serde_json::from_value(pod)?, &[], Timestamp::UNIX_EPOCH);
    }
    let mut cluster: Cluster = serde_json::from_value(paper_cluster(number))?;
    cluster.spec.sync_mode = SyncMode::Push;
    Capacity::of(&nodes, &pods, &Declared::default(), Timestamp::UNIX_EPOCH)
        .record(&mut cluster.status);
    Ok(json!(cluster))
}

fn by_room() -> Value {
    json!({
        "clusterAffinity": {"exclude": ["member1", "member2", "member3"]},
        "replicaScheduling": divided(json!({"dynamicWeight": "AvailableReplicas"})),
    })
}

/// Each has the clusters of the one before, so that Karmada's hub only gains some.
fn questions(count: usize) -> Vec<Question> {
    let mut by_region = by_room();
    let spread = ["region", "cluster"]
        .map(|field| json!({"spreadByField": field, "minGroups": 12, "maxGroups": 12}));
    json_patch::merge(&mut by_region, &json!({"spreadConstraints": spread}));
    let clusters = |count, graded| (0..count).map(|number| cluster(number, graded)).collect();

    let title = format!("12 of {REGIONS} regions");
    let mut all =
        vec![Question { title, clusters: clusters(REGIONS, false), placement: by_region }];
    for count in [count / 10, count].into_iter().filter(|count| *count >= REGIONS) {
        for (graded, with) in [(false, ""), (true, " with resource models")] {
            let (title, clusters) = (format!("{count} clusters{with}"), clusters(count, graded));
            all.push(Question { title, clusters, placement: by_room() });
        }
    }
    all
}

fn cluster(number: usize, graded: bool) -> Value {
    let bound = |grade: u32, unit: i64| match grade {
        0 => "0".into(),
        GRADES => i64::MAX.to_string(),
        _ => (unit << (grade - 1)).to_string(),
    };
    let model = |grade| {
        let range = |(name, unit)| json!({"name": name, "min": bound(grade, unit), "max": bound(grade + 1, unit)});
        json!({"grade": grade, "ranges": ([("cpu", 1), ("memory", 4 << 30)].map(range))})
    };
    let nodes = (0..GRADES).map(|grade| json!({"grade": grade, "count": NODES_PER_GRADE}));
    let nodes: Vec<_> = nodes.filter(|_| graded).collect();
    let mut cluster = paper_cluster(number);
    json_patch::merge(
        &mut cluster,
        &json!({
            "spec": {"resourceModels": Vec::from_iter((0..GRADES).map(model))},
            "status": {"resourceSummary": {"allocatableModelings": nodes}},
        }),
    );
    cluster
}

impl Question {
    fn binding(&self) -> Value {
        let name = uuid::Uuid::new_v4().to_string();
        json!({
            "apiVersion": "work.karmada.io/v1alpha2", "kind": "ResourceBinding",
            "metadata": {
                "name": name, "namespace": NAMESPACE,
                "labels": {"propagationpolicy.karmada.io/permanent-id": "bench"},
            },
            "spec": {
                "resource": {"apiVersion": "apps/v1", "kind": "Deployment", "namespace": NAMESPACE, "name": "web", "uid": "web"},
                "replicas": 100,
                "replicaRequirements": {"resourceRequest": {"cpu": "1", "memory": "1Gi"}},
                "placement": self.placement,
            },
        })
    }

    /// The answer, and the seconds that one decision takes.
    fn ask_evenkeel(
        &self,
        binding: Value,
        rules: Dialect,
    ) -> anyhow::Result<(Vec<TargetCluster>, f64)> {
        let clusters: Vec<Cluster> = serde_json::from_value(json!(self.clusters))?;
        let binding: Binding = serde_json::from_value(binding)?;
        let clusters = Vec::from_iter(&clusters);
        let request = Request { spec: &binding.spec, mode: Mode::Steady, current_term: None };
        let (start, mut decisions) = (Instant::now(), 0.0);
        loop {
            let decision = schedule(black_box(&request), black_box(&clusters), &rules);
            let answer = black_box(decision).map_err(|failure| anyhow!("{failure}"))?.clusters;
            decisions += 1.0;
            if start.elapsed() > OURS_FOR {
                return Ok((answer, start.elapsed().as_secs_f64() / decisions));
            }
        }
    }

    /// The seconds that one decision takes by the scheduler's own metric, which leaves out its requests.
    async fn ask_karmada(&self, fleet: &Fleet, ours: &[TargetCluster]) -> anyhow::Result<f64> {
        let address = fleet.karmada.as_ref().context("Karmada is not running")?.scheduler_metrics;
        let totals = async || {
            let metrics = Metrics::fetch(address).await?;
            let histogram = "karmada_scheduler_scheduling_algorithm_duration_seconds";
            let decisions = metrics.sum(&format!("{histogram}_count"), |it| it.contains("Filter"));
            anyhow::Ok((metrics.sum(&format!("{histogram}_sum"), |_| true), decisions))
        };
        fleet.hub.put_clusters(&self.clusters).await?;
        fleet.settled_cost().await?;
        let before = totals().await?;
        for _ in 0..KARMADA_DECISIONS {
            let binding = self.binding();
            fleet.hub.create(binding.clone()).await?;
            let placed = fleet.hub.await_field(&binding, "/status/conditions").await?;
            fleet.hub.delete(&binding).await?;
            let mut theirs = serde_json::from_value::<Binding>(placed)?.spec.clusters;
            theirs.sort();
            ensure!(theirs == ours, "{}: Karmada answers {theirs:?}, we {ours:?}", self.title);
        }
        let after = totals().await?;
        Ok((after.0 - before.0) / (after.1 - before.1))
    }
}
