use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use evenkeel_api::Health;
use evenkeel_core::interpret::rules::{Rules, ScriptError};
use futures::future::BoxFuture;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::*;

/// A server that takes 100 ms over an answer, and is the same for every webhook.
#[derive(Default)]
struct Played {
    calls: AtomicUsize,
    /// It gives no answer about health.
    hangs: AtomicBool,
    is_unhealthy: AtomicBool,
}

impl Server for Arc<Played> {
    fn call<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Outcome> {
        Box::pin(async move {
            self.calls.fetch_add(1, SeqCst);
            if call.operation == Operation::InterpretHealth && self.hangs.load(SeqCst) {
                std::future::pending::<()>().await;
            }
            sleep(Duration::from_millis(100)).await;
            let healthy = !self.is_unhealthy.load(SeqCst);
            let response =
                json!({"uid": "1", "successful": true, "healthy": healthy, "replicas": 3});
            call.receive("1", json!({"response": response}).to_string().as_bytes())
        })
    }
}

struct Scene {
    server: Arc<Played>,
    webhooks: Arc<Webhooks>,
    woken: Arc<Mutex<BTreeSet<Asker>>>,
    hooks: Vec<Arc<Hook>>,
}

impl Scene {
    fn new(most_bytes: usize) -> Self {
        let (server, woken) = (Arc::<Played>::default(), Arc::<Mutex<BTreeSet<_>>>::default());
        let (played, heard) = (server.clone(), woken.clone());
        let wake = move |asker: &Asker| heard.lock().extend([asker.clone()]);
        let webhooks =
            Webhooks::over(Box::new(move |_| Box::new(played.clone())), most_bytes, wake);
        let any = ["*"];
        let configuration = json!({"metadata": {"name": "all"}, "webhooks": [{
            "name": "example.com", "clientConfig": {}, "interpreterContextVersions": [], "timeoutSeconds": 2,
            "rules": [{"operations": any, "apiGroups": any, "apiVersions": any, "kinds": any}],
        }]});
        let hooks = Hook::all_of(serde_json::from_value(configuration).unwrap());
        Self { server, webhooks, woken, hooks }
    }

    fn rules(&self, number: usize) -> Rules {
        let caller = || self.webhooks.caller(asker(number));
        Rules::of(&widget(number)).with_hooks(&widget(number), self.hooks.clone(), caller)
    }

    fn health(&self, number: usize) -> Result<Health, Fault> {
        self.rules(number).health(&widget(number)).map_err(|it: ScriptError| it.cause)
    }

    /// Who is woken in the next so many milliseconds.
    async fn woken_within(&self, millis: u64) -> BTreeSet<Asker> {
        sleep(Duration::from_millis(millis)).await;
        std::mem::take(&mut self.woken.lock())
    }
}

fn widget(number: usize) -> Value {
    json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": number.to_string()}})
}

fn asker(number: usize) -> Asker {
    Asker::Work(ObjectKey::cluster_scoped(&number.to_string()))
}

#[tokio::test(start_paused = true)]
async fn a_question_is_sent_once_and_nothing_is_decided_without_its_answer() {
    let scene = Scene::new(1 << 20);
    let attempt = || scene.webhooks.attempt(asker(1), || scene.health(1).ok());
    assert_eq!([attempt(), attempt()], [None, None]);
    assert_eq!(scene.woken_within(150).await, [asker(1)].into());
    assert_eq!(attempt(), Some(Some(Health::Healthy)));
    assert_eq!((scene.woken_within(600_000).await.len(), scene.server.calls.load(SeqCst)), (0, 1));
}

#[tokio::test(start_paused = true)]
async fn an_old_answer_is_used_while_it_is_renewed_and_outlasts_an_outage() {
    let scene = Scene::new(1 << 20);
    assert_eq!(scene.health(1), Err(Fault::Pending));
    scene.woken_within(301_000).await;
    scene.server.hangs.store(true, SeqCst);
    assert_eq!(scene.health(1), Ok(Health::Healthy));
    assert!(scene.woken_within(10_000).await.is_empty());

    scene.server.hangs.store(false, SeqCst);
    scene.server.is_unhealthy.store(true, SeqCst);
    assert_eq!(scene.health(1), Ok(Health::Healthy));
    assert_eq!(scene.woken_within(150).await.len(), 1);
    assert_eq!(scene.health(1), Ok(Health::Unhealthy));
}

#[tokio::test(start_paused = true)]
async fn an_operation_that_hangs_fails_readably_for_all_delays_no_other_and_recovers() {
    let scene = Scene::new(64 << 10);
    scene.server.hangs.store(true, SeqCst);
    assert!((0..100).all(|number| scene.health(number) == Err(Fault::Pending)));
    assert!(scene.rules(0).replicas(&widget(0)).is_err());
    scene.woken_within(150).await;
    assert_eq!(scene.rules(0).replicas(&widget(0)), Ok(3));
    assert_eq!(scene.server.calls.load(SeqCst), lane::CALLS_AT_ONCE + 1);

    // Those that were called, those in line, and those that found no room in it.
    let mut told = HashMap::new();
    for _ in 0..70 {
        let woken = scene.woken_within(100).await;
        told.extend(
            (0..100).filter(|it| woken.contains(&asker(*it))).map(|it| (it, scene.health(it))),
        );
    }
    assert_eq!(told[&0], Err(Fault::Unanswered("no answer in 2s".into())));
    assert!((0..100).all(|number| matches!(told[&number], Err(Fault::Unanswered(_)))));

    scene.server.hangs.store(false, SeqCst);
    let mut up = BTreeSet::new();
    for _ in 0..200 {
        let woken = scene.woken_within(100).await;
        up.extend((0..100).filter(|it| woken.contains(&asker(*it)) && scene.health(*it).is_ok()));
    }
    assert_eq!(up.len(), 100);
}

#[tokio::test(start_paused = true)]
async fn a_crowd_that_overflows_the_line_of_a_sound_webhook_sees_no_failure() {
    let scene = Scene::new(32 << 10);
    let mut woken: BTreeSet<_> = (0..200).map(asker).collect();
    let mut up = BTreeSet::new();
    for _ in 0..100 {
        for number in (0..200).filter(|it| woken.contains(&asker(*it))) {
            match scene.health(number) {
                Ok(_) => up.extend([number]),
                Err(fault) => assert_eq!(fault, Fault::Pending),
            }
        }
        woken = scene.woken_within(50).await;
    }
    assert_eq!((up.len(), scene.server.calls.load(SeqCst)), (200, 200));
}

#[tokio::test(start_paused = true)]
async fn a_new_question_hears_of_an_outage_at_once_and_is_still_asked() {
    let scene = Scene::new(1 << 20);
    scene.server.hangs.store(true, SeqCst);
    for number in 0..2 {
        assert_eq!(scene.health(number), Err(Fault::Pending));
        scene.woken_within(2100).await;
    }
    scene.server.hangs.store(false, SeqCst);
    let failure = Err(Fault::Unanswered("no answer in 2s".into()));
    assert_eq!(scene.webhooks.attempt(asker(2), || scene.health(2)), Some(failure));
    assert!(scene.woken_within(150).await.contains(&asker(2)));
    assert_eq!([scene.health(2), scene.health(3)], [Ok(Health::Healthy), Err(Fault::Pending)]);
}
