//! `evenkeel demo`: its result, and that it leaves nothing behind however it ends.

use std::path::Path;
use std::process::{Command, Stdio};

use crate::harness::{EVENKEEL, Fleet, eventually};
use crate::lab::{is_alive, running, signal};

fn demo(temporary_files: &Path) -> Command {
    let mut command = Command::new(EVENKEEL);
    command.arg("demo").env("TMPDIR", temporary_files);
    command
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
