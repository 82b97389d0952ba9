//! Probing one member over one connection.

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use evenkeel_api::{ClusterStatus, ResourceModel};
use evenkeel_core::cluster::{ApiList, Capacity, ProbeResult, SteadyHealth, Thresholds};
use evenkeel_runtime::{Client, Error, Queue, Task, describe};
use http::StatusCode;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::access::AccessError;
use super::survey::Survey;
use super::{FleetChange, FleetOptions, Listener};

const PROBE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a member that has become Ready is held back, so that its capacity is published with it.
const FIRST_SURVEY: Duration = Duration::from_secs(5);

/// What a monitor needs of the fleet.
#[derive(Clone)]
pub(super) struct Context {
    pub(super) options: FleetOptions,
    pub(super) queue: Arc<Queue<String>>,
    pub(super) listener: Listener,
    pub(super) started: Instant,
}

/// What a member's status should say. Parts that are `None` keep their stored values.
pub(super) struct Report {
    pub(super) health: ProbeResult,
    apis: Option<Arc<ApiList>>,
    capacity: Option<Capacity>,
    pub(super) has_cordoned_node: bool,
    taken_at: Instant,
}

impl Report {
    pub(super) fn record(&self, status: &mut ClusterStatus, now: Timestamp) {
        if let Some(apis) = &self.apis {
            apis.record(status, now);
        }
        if let Some(capacity) = &self.capacity {
            capacity.record(status);
        }
        self.health.record(status, now);
    }

    pub(super) fn surveyed_at(&self) -> Option<Instant> {
        self.capacity.is_some().then_some(self.taken_at)
    }
}

/// What a monitor has found out. Its successor, on the next connection, carries on from it.
#[derive(Clone, Default)]
pub(super) struct Findings {
    pub(super) verdict: SteadyHealth,
    /// `None` until the first probe.
    pub(super) reachable: Option<bool>,
    pub(super) report: Option<Arc<Report>>,
}

/// Probes until it is dropped.
pub(super) struct Monitor {
    prober: Arc<Prober>,
    _task: Task,
}

struct Prober {
    name: String,
    connection: Result<Client, AccessError>,
    context: Context,
    findings: Mutex<Findings>,
    models: Mutex<Vec<ResourceModel>>,
    /// Asks for a report before the next probe.
    news: Arc<Notify>,
}

impl Monitor {
    pub(super) fn start(
        name: &str,
        connection: Result<Client, AccessError>,
        models: &[ResourceModel],
        earlier: Findings,
        context: &Context,
    ) -> Self {
        let prober = Arc::new(Prober {
            name: name.to_owned(),
            connection,
            context: context.clone(),
            findings: Mutex::new(earlier),
            models: Mutex::new(models.to_vec()),
            news: Arc::default(),
        });
        Self { _task: Task::spawn(prober.clone().run()), prober }
    }

    pub(super) fn connection(&self) -> Option<Client> {
        self.prober.connection.as_ref().ok().cloned()
    }

    pub(super) fn findings(&self) -> Findings {
        self.prober.findings.lock().clone()
    }

    pub(super) fn grade_by(&self, models: &[ResourceModel]) {
        let mut current = self.prober.models.lock();
        if *current != models {
            *current = models.to_vec();
            self.prober.news.notify_one();
        }
    }
}

impl Prober {
    async fn run(self: Arc<Self>) {
        let mut survey = None;
        loop {
            let probe = self.probe().await;
            let mut period = pin!(sleep(self.context.options.status_update_frequency));
            let passed = probe.is_ready();
            let health = self.judge(probe);
            if !health.is_ready() {
                survey = None;
            } else if let (true, None, Ok(client)) = (passed, &survey, &self.connection) {
                survey = Some(self.start_survey(client).await);
            }
            loop {
                self.report(&health, survey.as_ref().filter(|_| passed));
                tokio::select! {
                    () = &mut period => break,
                    () = self.news.notified() => {}
                }
            }
        }
    }

    async fn probe(&self) -> ProbeResult {
        let client = match &self.connection {
            Ok(client) => client,
            Err(error) => return ProbeResult::NoClient { cause: error.to_string() },
        };
        let answer = match client.probe("/readyz", PROBE_TIMEOUT).await {
            Err(error) if error.is_not_found() || error.is_bare_not_found() => {
                probe_without_readyz(client).await
            }
            answer => answer,
        };
        match answer {
            Ok(StatusCode::OK) => ProbeResult::Ready,
            Ok(_) => ProbeResult::NotReady,
            Err(error) => ProbeResult::NotReachable { cause: describe(&error) },
        }
    }

    /// Takes in a probe, and returns the health to publish.
    fn judge(&self, probe: ProbeResult) -> ProbeResult {
        let Context { options, listener, started, .. } = &self.context;
        let thresholds =
            Thresholds { success: options.success_threshold, failure: options.failure_threshold };
        let mut findings = self.findings.lock();
        let health = findings.verdict.observe(probe.clone(), started.elapsed(), thresholds).clone();
        let reachable = probe.is_reachable();
        let was_reachable = findings.reachable.replace(reachable);
        drop(findings);
        if was_reachable != Some(reachable) {
            if !reachable {
                tracing::warn!("cluster {} failed a probe: {}", self.name, probe.explanation());
            }
            listener(FleetChange::Reachability { name: self.name.clone() });
        }
        health
    }

    async fn start_survey(&self, client: &Client) -> Survey {
        let survey = Survey::start(client, &self.news);
        let completion = async {
            while !survey.is_complete() {
                self.news.notified().await;
            }
        };
        let _the_rest_follows_as_news = timeout(FIRST_SURVEY, completion).await;
        survey
    }

    fn report(&self, health: &ProbeResult, survey: Option<&Survey>) {
        let report = Report {
            taken_at: Instant::now(),
            health: health.clone(),
            has_cordoned_node: survey.is_some_and(Survey::has_cordoned_node),
            apis: survey.and_then(Survey::apis),
            capacity: survey.and_then(|survey| survey.capacity(&self.models.lock())),
        };
        self.findings.lock().report = Some(Arc::new(report));
        self.context.queue.add(self.name.clone());
    }
}

/// A balancer that has lost its route to the member may well have a `/healthz` of its own.
async fn probe_without_readyz(client: &Client) -> Result<StatusCode, Error> {
    let health = client.probe("/healthz", PROBE_TIMEOUT);
    Ok(tokio::try_join!(client.greet(PROBE_TIMEOUT), health)?.1)
}
