//! Sharing the machine among scripts, so that one that loops slows no other.
//!
//! Every call is first tried with a short allowance. Those that need more take turns, one at a
//! time. A script that keeps running out of the full allowance gets few more turns.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use evenkeel_core::interpret::rules::{Engine, Operation};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::task::block_in_place;

use crate::lua::{self, Allowance, Sandbox};

/// A script may run out of its allowance so often in a row, and after that once in each period.
const OVERRUNS_IN_A_ROW: u32 = 3;
const OVERRUN_FORGIVEN_AFTER: Duration = Duration::from_secs(10);
/// Each call that waits takes up a thread, and the runtime has only 512.
const MOST_WAITING: usize = 256;

/// Lua for a server. The calling thread's other tasks go to another thread while a script runs.
pub struct SharedSandbox;

impl Engine for SharedSandbox {
    fn check(&self, script: &str) -> Result<(), String> {
        block_in_place(|| Sandbox.check(script))
    }

    fn run(
        &self,
        operation: Operation,
        script: &str,
        arguments: &[&Value],
    ) -> Result<[Value; 2], String> {
        static TURNS: LazyLock<Turns> = LazyLock::new(Turns::default);
        let call = |allowance| lua::attempt(operation, script, arguments, allowance);
        block_in_place(|| {
            call(Allowance::SHORT)
                .unwrap_or_else(|| TURNS.take(script, || call(Allowance::FULL))?)
        })
    }
}

#[derive(Default)]
struct Turns {
    /// Each long call has a handle to it, and the one that is running has the lock.
    line: Arc<Mutex<()>>,
    /// By script: when all its overruns will have been forgiven.
    overruns: Mutex<HashMap<String, Instant>>,
}

impl Turns {
    /// `call` returns `None` if it overruns.
    fn take<T>(&self, script: &str, call: impl FnOnce() -> Option<T>) -> Result<T, String> {
        // One message for an overrun and for a refusal, since each change of it would be a write.
        let overrun =
            || format!("{}, for this object or lately for others", Allowance::FULL.complaint());
        if self.is_barred(script) {
            return Err(overrun());
        }
        let _place_in_line = self.line.clone();
        if Arc::strong_count(&self.line) > MOST_WAITING {
            return Err(format!("it needs a long call, and {MOST_WAITING} are waiting already"));
        }
        let _turn = self.line.lock();
        // It may have been barred while this call waited.
        if self.is_barred(script) {
            return Err(overrun());
        }
        call().ok_or_else(|| {
            let (mut overruns, now) = (self.overruns.lock(), Instant::now());
            overruns.retain(|_, forgiven_at| *forgiven_at > now);
            *overruns.entry(script.into()).or_insert(now) += OVERRUN_FORGIVEN_AFTER;
            overrun()
        })
    }

    fn is_barred(&self, script: &str) -> bool {
        let tolerated = Instant::now() + OVERRUN_FORGIVEN_AFTER * (OVERRUNS_IN_A_ROW - 1);
        self.overruns.lock().get(script).is_some_and(|forgiven_at| *forgiven_at > tolerated)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_script_that_loops_for_200_objects_gets_three_long_calls() {
        let (turns, mut calls) = (Turns::default(), 0);
        for _ in 0..200 {
            let overrun = || {
                calls += 1;
                None::<()>
            };
            assert!(turns.take("looping", overrun).is_err());
        }
        assert_eq!((calls, turns.take("another", || Some(7))), (OVERRUNS_IN_A_ROW, Ok(7)));
    }

    #[test]
    fn objects_that_a_looping_script_does_not_loop_for_are_served_and_so_are_long_scripts() {
        let health = |script: &str, size: i64| {
            SharedSandbox
                .run(Operation::InterpretHealth, script, &[&json!({"size": size})])
                .map(|[it, _]| it)
        };
        let looping = "function InterpretHealth(it) while it.size > 0 do end return true end";
        assert!((0..5).all(|_| health(looping, 1).is_err()));
        assert_eq!(health(looping, 0), Ok(json!(true)));
        let long = "function InterpretHealth(it) for _ = 1, it.size do end return true end";
        assert!((0..5).all(|_| health(long, 200_000) == Ok(json!(true))));
    }
}
