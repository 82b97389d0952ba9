//! The commands' whole output for one small fleet. A transcript in `snapshots` is also its script.

use regex_lite::Regex;

use crate::harness::{Fleet, eventually};

const PROMPT: &str = "$ evenkeel ";
/// As long as every test's namespace, so that columns stay aligned.
const NAMESPACE: &str = "test-999";

#[test]
fn the_commands_print_their_transcript() {
    let fleet = Fleet::shared();
    fleet.hub.apply(include_str!("input.yaml"));
    let run = |line: &str| {
        let words: Vec<_> = line.split(' ').chain(["-n", &fleet.namespace]).collect();
        fleet.evenkeel(&words).success()
    };
    eventually("the workload", || {
        fleet.hub.get("deployment/web")["status"]["availableReplicas"] == 4
    });
    eventually("its health", || run("get").contains(" Ready "));

    // Other tests share the members' room.
    let room = Regex::new(r"room for \d+").unwrap();
    assert_transcript(include_str!("commands.txt"), |line| {
        room.replace_all(&run(line), "room for N").replace(&fleet.namespace, NAMESPACE)
    });
}

#[track_caller]
pub(crate) fn assert_transcript(transcript: &str, run: impl Fn(&str) -> String) {
    let lines = transcript.lines().filter_map(|line| line.strip_prefix(PROMPT));
    let printed: String = lines.map(|line| format!("{PROMPT}{line}\n{}", run(line))).collect();
    assert!(printed == transcript, "the commands printed:\n{printed}");
}
