//! Probing one member over one connection.

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use evenkeel_api::{ClusterSpec, ClusterStatus, QuotaRoom};
use evenkeel_core::cluster::{ApiList, Capacity, Declared, ProbeResult, SteadyHealth, Thresholds};
use evenkeel_core::facts::{Contact, Reachability};
use evenkeel_runtime::{Client, Error, Task, describe};
use http::StatusCode;
use jiff::Timestamp;
use parking_lot::Mutex;

use tokio::time::{sleep, timeout};

use super::access::AccessError;
use super::survey::{News, Survey};
use crate::metrics;

const PROBE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a member that has become Ready is held back, so that its capacity is published with it.
const FIRST_SURVEY: Duration = Duration::from_secs(5);
/// Changes to nodes and quotas are reported at once, but only so often between two probes: each
/// report is a write to the hub, and the nodes of a large member change all the time.
const EARLY_REPORTS: u32 = 3;
/// Lets one report cover a command that changes several nodes.
const CHANGES_SETTLE: Duration = Duration::from_millis(100);

/// How members are probed.
#[derive(Clone, Copy)]
pub struct Probing {
    /// The time between probes of a member, and between updates of its capacity.
    pub interval: Duration,
    pub thresholds: Thresholds,
}

/// What a monitor tells its owner.
#[derive(Clone, Copy)]
pub enum ProbeNews {
    /// The member has begun or ceased to answer.
    Reachability,
    /// There is a new [`StatusReport`].
    Report,
}

#[derive(Clone)]
pub struct ProbeContext {
    pub probing: Probing,
    /// The origin of the clock that the thresholds are timed on.
    pub started: Instant,
    /// It is called with no lock held, and must not block.
    pub listener: Arc<dyn Fn(ProbeNews) + Send + Sync>,
}

/// What a member's status should say. Parts that are `None` keep their stored values.
pub struct StatusReport {
    pub health: ProbeResult,
    apis: Option<Arc<ApiList>>,
    capacity: Option<Capacity>,
    quotas: Option<Vec<QuotaRoom>>,
    pub has_cordoned_node: bool,
    taken_at: Instant,
    /// How long the probe and this report took, until it is stored. A probe's reports share it.
    unrecorded: Arc<Mutex<Option<Duration>>>,
}

impl StatusReport {
    pub fn record(&self, status: &mut ClusterStatus, now: Timestamp) {
        if let Some(apis) = &self.apis {
            apis.record(status, now);
        }
        if let Some(capacity) = &self.capacity {
            capacity.record(status);
        }
        if let Some(quotas) = &self.quotas {
            status.quotas.clone_from(quotas);
        }
        self.health.record(status, now);
    }

    /// Call this once the report is in its Cluster's status, with the time that the write took.
    pub fn note_stored(&self, member: &str, writing: Duration) {
        if let Some(probing) = self.unrecorded.lock().take() {
            metrics::time_status_sync(member, probing + writing);
        }
    }

    pub fn surveyed_at(&self) -> Option<Instant> {
        self.capacity.is_some().then_some(self.taken_at)
    }
}

/// What a monitor has found out. Its successor, on the next connection, carries on from it.
#[derive(Clone, Default)]
pub struct ProbeFindings {
    pub verdict: SteadyHealth,
    pub reachability: Reachability,
    pub report: Option<Arc<StatusReport>>,
}

impl ProbeFindings {
    /// When a survey was published is for the publisher to say.
    pub fn contact(&self) -> Contact {
        Contact {
            reachability: self.reachability,
            is_failing: self.verdict.is_failing(),
            surveyed_at: None,
            has_cordoned_node: self.report.as_ref().is_some_and(|report| report.has_cordoned_node),
        }
    }
}

/// Probes until it is dropped.
pub struct Monitor {
    prober: Arc<Prober>,
    _task: Task,
}

struct Prober {
    name: String,
    connection: Result<Client, AccessError>,
    context: ProbeContext,
    findings: Mutex<ProbeFindings>,
    declared: Mutex<Declared>,
    news: Arc<News>,
}

impl Monitor {
    pub fn start(
        name: &str,
        connection: Result<Client, AccessError>,
        spec: &ClusterSpec,
        earlier: ProbeFindings,
        context: &ProbeContext,
    ) -> Self {
        let prober = Arc::new(Prober {
            name: name.to_owned(),
            connection,
            context: context.clone(),
            findings: Mutex::new(earlier),
            declared: Mutex::new(spec.into()),
            news: Arc::default(),
        });
        Self { _task: Task::spawn(prober.clone().run()), prober }
    }

    pub fn connection(&self) -> Option<Client> {
        self.prober.connection.as_ref().ok().cloned()
    }

    pub fn findings(&self) -> ProbeFindings {
        self.prober.findings.lock().clone()
    }

    pub fn count_by(&self, spec: &ClusterSpec) {
        let (mut current, declared) = (self.prober.declared.lock(), Declared::from(spec));
        if *current != declared {
            *current = declared;
            self.prober.news.listed.notify_one();
        }
    }
}

impl Prober {
    async fn run(self: Arc<Self>) {
        let mut survey = None;
        loop {
            let began = Instant::now();
            let probe = self.probe().await;
            let unrecorded = Arc::new(Mutex::new(Some(began.elapsed())));
            let mut period = pin!(sleep(self.context.probing.interval));
            let passed = probe.is_ready();
            let health = self.judge(probe);
            if !health.is_ready() {
                survey = None;
            } else if let (true, None, Ok(client)) = (passed, &survey, &self.connection) {
                survey = Some(self.start_survey(client).await);
            }
            let mut early_reports = 0;
            loop {
                self.report(&health, survey.as_ref().filter(|_| passed), &unrecorded);
                tokio::select! {
                    () = &mut period => break,
                    () = self.news.listed.notified() => {}
                    () = self.news.changed.notified(), if early_reports < EARLY_REPORTS => {
                        early_reports += 1;
                        sleep(CHANGES_SETTLE).await;
                    }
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
        let ProbeContext { probing, listener, started } = &self.context;
        let mut findings = self.findings.lock();
        let health =
            findings.verdict.observe(probe.clone(), started.elapsed(), probing.thresholds).clone();
        let reachability = Reachability::of(probe.is_reachable());
        let earlier = std::mem::replace(&mut findings.reachability, reachability);
        drop(findings);
        if earlier != reachability {
            if !probe.is_reachable() {
                tracing::warn!("cluster {} failed a probe: {}", self.name, probe.explanation());
            }
            listener(ProbeNews::Reachability);
        }
        health
    }

    async fn start_survey(&self, client: &Client) -> Survey {
        let survey = Survey::start(client, &self.news);
        let completion = async {
            while !survey.is_complete() {
                self.news.listed.notified().await;
            }
        };
        let _the_rest_follows_as_news = timeout(FIRST_SURVEY, completion).await;
        survey
    }

    fn report(
        &self,
        health: &ProbeResult,
        survey: Option<&Survey>,
        unrecorded: &Arc<Mutex<Option<Duration>>>,
    ) {
        let report = StatusReport {
            taken_at: Instant::now(),
            health: health.clone(),
            has_cordoned_node: survey.is_some_and(Survey::has_cordoned_node),
            apis: survey.and_then(Survey::apis),
            capacity: survey.and_then(|survey| survey.capacity(&self.declared.lock())),
            quotas: survey.and_then(Survey::quotas),
            unrecorded: unrecorded.clone(),
        };
        if let Some(took) = &mut *unrecorded.lock() {
            *took += report.taken_at.elapsed();
        }
        self.findings.lock().report = Some(Arc::new(report));
        (self.context.listener)(ProbeNews::Report);
    }
}

/// For a server that has no `/readyz`. `/healthz` alone is not trusted, since a load balancer that
/// has lost its route to the member may answer that itself.
async fn probe_without_readyz(client: &Client) -> Result<StatusCode, Error> {
    let health = client.probe("/healthz", PROBE_TIMEOUT);
    Ok(tokio::try_join!(client.greet(PROBE_TIMEOUT), health)?.1)
}
