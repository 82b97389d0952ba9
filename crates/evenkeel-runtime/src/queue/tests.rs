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
    assert_eq!(order, "abxcydz");
}
