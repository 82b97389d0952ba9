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

/// Each row of a picture, as the three members' counts and their total.
fn rows(text: &str) -> Vec<Vec<&str>> {
    let rows = text.lines().filter(|line| line.contains('#'));
    rows.map(|row| row.split_whitespace().skip(1).filter(|it| !it.contains('#')).collect())
        .collect()
}

#[test]
fn the_demo_fails_over_rebalances_with_no_dip_and_undoes_a_bad_release() {
    let _turn = Fleet::take_turn();
    let temporary = tempfile::tempdir().unwrap();
    let shown = run(demo(temporary.path()), "").success();

    let (outage, rebalance) = shown.split_once("Create a WorkloadRebalancer").unwrap();
    let (rebalance, release) = rebalance.split_once("under a RolloutPolicy").unwrap();
    let release = Vec::from_iter(rows(release).iter().map(|row| row.join(" ")));
    assert_eq!(release, ["4 4 4 12", "3 4 4 11", "4 4 4 12"], "{shown}");
    assert!(shown.contains("Revision 2 is rolled back to revision 1"), "{shown}");
    let (outage, rebalance) = (rows(outage), rows(rebalance));
    let mut story = outage.iter();
    for row in ["4 4 4 12", "4 4 down 8", "6 6 down 12", "6 6 0 12"] {
        assert!(story.any(|seen| seen.join(" ") == row), "no {row:?} in its turn in {shown}");
    }
    assert_eq!(rebalance.first().unwrap(), &["6", "6", "0", "12"], "{shown}");
    assert_eq!(rebalance.last().unwrap(), &["4", "4", "4", "12"], "{shown}");
    assert!(rebalance.iter().all(|row| row[3].parse::<u32>().unwrap() >= 12), "{shown}");
    assert!(!shown.contains('\x1b'), "{shown}");
    for words in ["1 to move", "reports Successful", "kubelet was simulated", "rebalance: 12 of 12"]
    {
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
