//! The clock is paused: times here are exact, and take none.

use std::fmt::Error;

use tokio::time::sleep;

use super::*;
use crate::Task;

type Log = Arc<Mutex<Vec<(&'static str, u128)>>>;

/// Each run takes `run_ms`, and ends as `outcome` says, given the key and how often it ran before.
fn start(
    run_ms: u64,
    outcome: fn(&str, usize) -> Result<Next, Error>,
) -> (Arc<Queue<&'static str>>, Log, Task) {
    let (queue, log, began) =
        (Queue::new("test", RetryLimits::default()), Log::default(), Instant::now());
    let (running, runs) = (queue.clone(), log.clone());
    let reconcile = move |key: &'static str| {
        let earlier = runs.lock().iter().filter(|(ran, _)| *ran == key).count();
        runs.lock().push((key, began.elapsed().as_millis()));
        async move {
            if run_ms > 0 {
                pass(run_ms).await;
            }
            outcome(key, earlier)
        }
    };
    (queue, log, Task::spawn(async move { running.run(2, reconcile).await }))
}

async fn pass(milliseconds: u64) {
    sleep(Duration::from_millis(milliseconds)).await;
}

#[tokio::test(start_paused = true)]
async fn changes_during_a_run_cause_one_more_run_after_it() {
    let (queue, log, _task) = start(100, |_, _| Ok(Next::OnChange));
    for _ in 0..5 {
        queue.add("a");
        pass(10).await;
    }
    pass(1000).await;
    assert_eq!(*log.lock(), [("a", 0), ("a", 100)]);
}

#[tokio::test(start_paused = true)]
async fn a_delayed_add_during_a_run_keeps_its_delay() {
    let (queue, log, _task) = start(100, |_, _| Ok(Next::OnChange));
    queue.add("a");
    pass(10).await;
    [900, 500, 700].into_iter().for_each(|ms| queue.add_within("a", Duration::from_millis(ms)));
    pass(2000).await;
    assert_eq!(*log.lock(), [("a", 0), ("a", 510)]);
}

#[tokio::test(start_paused = true)]
async fn queues_behind_one_turnstile_leave_the_thread_to_an_express_item() {
    let (turnstile, ran) = (Arc::<crate::Turnstile>::default(), Arc::<Mutex<Vec<u32>>>::default());
    let start = |_| {
        let (queue, ran) = (Queue::new("test", RetryLimits::default()), ran.clone());
        (0..8).for_each(|key| queue.add(key));
        let (running, crew) = (queue.clone(), Crew { turnstile: turnstile.clone(), ..8.into() });
        let reconcile = move |key: u32| {
            ran.lock().push(key);
            async { Ok::<_, Error>(Next::OnChange) }
        };
        (queue, Task::spawn(async move { running.run(crew, reconcile).await }))
    };
    let queues: Vec<_> = (0..50).map(start).collect();
    while ran.lock().is_empty() {
        tokio::task::yield_now().await;
    }
    queues[49].0.add_express(99);
    pass(10).await;
    let ran = ran.lock();
    assert_eq!(ran.len(), 401);
    assert!(ran.iter().position(|key| *key == 99) < Some(10), "{ran:?}");
}

#[tokio::test(start_paused = true)]
async fn an_item_that_changes_itself_each_time_it_fails_still_backs_off() {
    let (queue, runs) = (Queue::new("test", RetryLimits::default()), Arc::new(Mutex::new(0)));
    let reconcile = |key: &'static str| {
        *runs.lock() += 1;
        queue.add(key);
        async {
            pass(1).await;
            Err::<Next, _>(Error)
        }
    };
    queue.add("a");
    tokio::time::timeout(Duration::from_secs(600), queue.run(2, reconcile)).await.unwrap_err();
    // 14 while the delay doubles for 41 s, and then one every 30 s.
    assert_eq!(*runs.lock(), 14 + 18);
}

#[tokio::test(start_paused = true)]
async fn no_more_items_run_than_there_are_workers() {
    let (queue, log, _task) = start(100, |_, _| Ok(Next::OnChange));
    ["a", "b", "c"].into_iter().for_each(|key| queue.add(key));
    pass(1000).await;
    assert_eq!(*log.lock(), [("a", 0), ("b", 0), ("c", 100)]);
}

#[tokio::test(start_paused = true)]
async fn failures_back_off_and_a_success_resets_them() {
    let (queue, log, _task) =
        start(0, |_, earlier| if earlier % 4 == 3 { Ok(Next::OnChange) } else { Err(Error) });
    for _ in 0..2 {
        queue.add("a");
        pass(1000).await;
    }
    let times: Vec<_> = log.lock().iter().map(|(_, at)| *at).collect();
    assert_eq!(times, [0, 5, 15, 35, 1000, 1005, 1015, 1035]);
}

#[tokio::test(start_paused = true)]
async fn a_failing_item_is_retried_for_ever_and_at_once_on_a_change() {
    let (queue, log, _task) = start(0, |_, _| Err(Error));
    queue.add("a");
    pass(100_000_000).await;
    let times: Vec<_> = log.lock().iter().map(|(_, at)| *at).collect();
    assert!(times.len() > 100);
    assert!(times[18..].windows(2).all(|pair| pair[1] - pair[0] == 1_000_000));
    queue.add("a");
    pass(1).await;
    assert_eq!(log.lock().last(), Some(&("a", 100_000_000)));
}

#[tokio::test(start_paused = true)]
async fn a_panic_is_a_failure_of_that_item_alone() {
    let (queue, log, _task) = start(0, |key, earlier| match (key, earlier) {
        ("bad", 0) => panic!("a bug"),
        _ => Ok(Next::OnChange),
    });
    ["bad", "good"].into_iter().for_each(|key| queue.add(key));
    pass(1000).await;
    assert_eq!(*log.lock(), [("bad", 0), ("good", 0), ("bad", 5)]);
}

#[tokio::test(start_paused = true)]
async fn a_delayed_add_brings_a_timer_forward_but_never_back() {
    let (queue, log, _task) = start(0, |_, _| Ok(Next::After(Duration::MAX)));
    queue.add("a");
    for _ in 0..3 {
        pass(10).await;
        queue.add_within("a", Duration::from_millis(100));
    }
    pass(1000).await;
    assert_eq!(*log.lock(), [("a", 0), ("a", 110)]);
}

#[tokio::test(start_paused = true)]
async fn an_express_item_passes_the_backlog_runs_once_and_starves_nothing() {
    let (queue, log, _task) = start(100, |_, _| Ok(Next::OnChange));
    ["a", "b", "c", "d", "x"].into_iter().for_each(|key| queue.add(key));
    pass(10).await;
    ["x", "y", "z"].into_iter().for_each(|key| queue.add_express(key));
    pass(100).await;
    assert!(queue.runs_express(&"x") && !queue.runs_express(&"c"));
    pass(1000).await;
    let order: String = log.lock().iter().map(|(key, _)| *key).collect();
    assert_eq!(order, "abxycdz");
}

type Starts = Arc<Mutex<Vec<(u32, Duration)>>>;

/// Each thousand keys are a tenant. The first one's runs hang for ten seconds and fail; others take no time.
fn start_shared() -> (Arc<Queue<u32>>, Starts, Task) {
    let queue =
        Queue::shared("test", RetryLimits::default(), 64, |key: &u32| Tenant::of(key / 1000));
    let (log, began) = (Starts::default(), Instant::now());
    let (running, runs) = (queue.clone(), log.clone());
    let reconcile = move |key| {
        runs.lock().push((key, began.elapsed()));
        async move {
            if key < 1000 {
                pass(10_000).await;
                return Err(Error);
            }
            Ok(Next::OnChange)
        }
    };
    (queue, log, Task::spawn(async move { running.run(8, reconcile).await }))
}

#[tokio::test(start_paused = true)]
async fn a_tenant_whose_runs_hang_keeps_another_waiting_for_a_moment_at_most() {
    let (queue, log, _task) = start_shared();
    (0..500).for_each(|key| queue.add(key));
    for round in 0..2000 {
        pass(200).await;
        assert!(round == 0 || log.lock().iter().any(|(key, _)| *key == 999 + round), "{round}");
        queue.add(1000 + round);
    }
}

#[tokio::test(start_paused = true)]
async fn one_tenant_has_only_so_many_runs_and_fewer_retries() {
    let (queue, log, _task) = start_shared();
    (0..200).for_each(|key| queue.add(key));
    pass(9000).await;
    assert_eq!(log.lock().len(), 64);
    assert_eq!(log.lock()[8].1, workers::STALLED_AFTER);
    pass(100_000).await;
    log.lock().clear();
    pass(10_000).await;
    assert_eq!(log.lock().len(), lines::MOST_RETRIES);
}

#[tokio::test(start_paused = true)]
async fn tenants_take_turns() {
    let (queue, log, _task) = start_shared();
    [1001, 1002, 1003, 2001, 2002, 3001].into_iter().for_each(|key| queue.add(key));
    pass(1).await;
    let order: Vec<_> = log.lock().iter().map(|(key, _)| *key).collect();
    assert_eq!(order, [1001, 2001, 3001, 1002, 2002, 1003]);
}
