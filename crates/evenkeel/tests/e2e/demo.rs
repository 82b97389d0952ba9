//! `evenkeel demo`: its result, and that it leaves nothing behind however it ends.

use std::path::Path;
use std::process::{Command, Stdio};

use crate::harness::{EVENKEEL, Fleet, eventually, run};
use crate::lab::{is_alive, running, signal};

fn demo(temporary_files: &Path) -> Command {
    let mut command = Command::new(EVENKEEL);
    command.arg("demo").env("TMPDIR", temporary_files);
    command
}

#[test]
fn the_demo_rebalances_with_no_dip() {
    let _turn = Fleet::take_turn();
    let temporary = tempfile::tempdir().unwrap();
    let shown = run(demo(temporary.path()), "").success();

    // A row's whole numbers are the three members' counts and their total.
    let numbers = |line: &str| line.split_whitespace().filter_map(|w| w.parse().ok()).collect();
    let rows: Vec<Vec<u32>> = shown.lines().filter(|l| l.contains('#')).map(numbers).collect();
    assert_eq!(rows.first().unwrap(), &[12, 0, 0, 12], "{shown}");
    assert_eq!(rows.last().unwrap(), &[4, 4, 4, 12], "{shown}");
    assert!(rows.iter().all(|row| row[3] >= 12), "{shown}");
    for words in ["reports Successful", "kubelet was simulated", "at any moment: 12 of 12"] {
        assert!(shown.contains(words), "no {words:?} in {shown}");
    }
    assert_eq!(temporary.path().read_dir().unwrap().count(), 0);
}

#[test]
fn the_demo_fails_when_the_move_costs_replicas() {
    let _turn = Fleet::take_turn();
    let temporary = tempfile::tempdir().unwrap();
    let mut demo = demo(temporary.path());
    demo.args(["--", "--move-strategy=Immediate"]);
    let output = run(demo, "");
    assert!(output.failure().contains("the move cost"), "{output:?}");
    assert!(!output.stdout.contains("12 of 12"), "{output:?}");
}

#[test]
fn an_interrupted_or_killed_demo_leaves_nothing_behind() {
    let _turn = Fleet::take_turn();
    for name in ["INT", "KILL"] {
        let temporary = tempfile::tempdir().unwrap();
        let lab = || temporary.path().read_dir().unwrap().next().map(|dir| dir.unwrap().path());
        let mut demo = demo(temporary.path()).stderr(Stdio::null()).spawn().unwrap();
        let started = eventually("the demo's API servers", || {
            let dir = lab().filter(|dir| dir.join("lab.json").exists())?;
            Some(running(&dir)).filter(|all| all.len() >= 5)
        });
        signal(&demo, name);
        assert!(!demo.wait().unwrap().success());
        eventually("every process to end", || !started.values().copied().any(is_alive));
        eventually("the folder to go", || lab().is_none());
    }
}
