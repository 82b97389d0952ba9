//! `docs/tutorial.md`, run as it is written.

use std::env;
use std::ffi::OsStr;
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use regex_lite::Regex;

use crate::harness::{EVENKEEL, Fleet, run};

const TUTORIAL: &str = include_str!("../../../../docs/tutorial.md");
/// Printed before each step, to tell their outputs apart.
const SEPARATOR: &str = "--- next step";
/// A background job that outlived a failed step would hold the output open.
const PROLOGUE: &str = "exec 2>&1\ntrap 'kill $(jobs -p) 2>/dev/null || true' EXIT\n";

/// An `sh` block, and the `text` block after it, if there is one.
struct Step {
    commands: &'static str,
    shown: &'static str,
}

fn steps() -> Vec<Step> {
    let mut steps = Vec::new();
    let mut previous = "";
    for block in TUTORIAL.split("```").skip(1).step_by(2) {
        let (language, body) = block.split_once('\n').unwrap();
        match (previous, language) {
            (_, "sh") => steps.push(Step { commands: body, shown: "" }),
            ("sh", "text") => steps.last_mut().unwrap().shown = body,
            (_, "console") => {}
            _ => panic!("this block would be neither run nor checked: {block}"),
        }
        previous = language;
    }
    steps
}

/// Runs of spaces count as one, and `…` in `wanted` matches anything.
fn has_line(printed: &str, wanted: &str) -> bool {
    let collapsed = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    let parts: Vec<_> = collapsed(wanted).split('…').map(regex_lite::escape).collect();
    let pattern = Regex::new(&format!("^{}$", parts.join(".*"))).unwrap();
    wanted.trim().is_empty() || printed.lines().any(|line| pattern.is_match(&collapsed(line)))
}

/// The keeper of an empty folder. It ends any lab in there when this is dropped, or this process ends.
struct Tether {
    keeper: Child,
    dir: PathBuf,
}

impl Tether {
    fn new() -> Self {
        let mut command = Command::new(EVENKEEL);
        command.args(["lab", "tether"]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut keeper = command.process_group(0).spawn().unwrap();
        let mut dir = Vec::new();
        BufReader::new(keeper.stdout.take().unwrap()).read_until(0, &mut dir).unwrap();
        assert_eq!(dir.pop(), Some(0), "the keeper made no folder");
        Self { keeper, dir: OsStr::from_bytes(&dir).into() }
    }
}

impl Drop for Tether {
    fn drop(&mut self) {
        // This closes the pipe before it waits.
        let _ = self.keeper.wait();
    }
}

#[test]
fn the_tutorial_prints_what_it_shows() {
    let _turn = Fleet::take_turn();
    let (folder, cache) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    // The tutorial's `--dir lab` leads to the keeper's folder.
    let tether = Tether::new();
    symlink(&tether.dir, folder.path().join("lab")).unwrap();

    let steps = steps();
    let script: Vec<_> =
        steps.iter().map(|step| format!("echo '{SEPARATOR}'\n{}", step.commands)).collect();
    let inherited = env::var_os("PATH").unwrap();
    let own = Path::new(EVENKEEL).parent().unwrap().to_owned();
    let path = env::join_paths([own].into_iter().chain(env::split_paths(&inherited))).unwrap();
    let mut bash = Command::new("bash");
    bash.args(["-euo", "pipefail", "-c", &format!("{PROLOGUE}{}", script.concat())]);
    bash.current_dir(&folder).env("PATH", path);
    bash.env("KUBECONFIG", "/nonexistent").env_remove("KUBERNETES_SERVICE_HOST");
    bash.env("KUBERC", "off").env("KUBECACHEDIR", cache.path());
    let output = run(bash, "").success();

    let outputs: Vec<_> = output.split(SEPARATOR).skip(1).collect();
    assert!(!steps.is_empty() && outputs.len() == steps.len(), "{output}");
    for (Step { commands, shown }, printed) in steps.iter().zip(outputs) {
        for line in shown.lines() {
            assert!(has_line(printed, line), "{commands}did not print {line:?}, but:{printed}");
        }
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 0, "the tutorial leaves files behind");
}
