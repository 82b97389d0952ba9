//! The commands' whole output for one small fleet. `snapshots/commands.txt` is also the script.

use regex_lite::Regex;

use crate::harness::{Fleet, eventually};

const TRANSCRIPT: &str = include_str!("snapshots/commands.txt");
const PROMPT: &str = "$ evenkeel ";
/// As long as every test's namespace, so that columns stay aligned.
const NAMESPACE: &str = "test-999";

#[test]
fn the_commands_print_their_transcript() {
    let fleet = Fleet::shared();
    fleet.hub.apply(include_str!("snapshots/input.yaml"));
    let run = |line: &str| {
        let words: Vec<_> = line.split(' ').chain(["-n", &fleet.namespace]).collect();
        fleet.evenkeel(&words).success()
    };
    eventually("the workload", || {
        fleet.hub.get("deployment/web")["status"]["availableReplicas"] == 4
    });
    eventually("its health", || run("get").contains(" Ready "));

    let lines = TRANSCRIPT.lines().filter_map(|line| line.strip_prefix(PROMPT));
    let printed: String = lines.map(|line| format!("{PROMPT}{line}\n{}", run(line))).collect();
    // Other tests share the members' room.
    let printed = Regex::new(r"room for \d+").unwrap().replace_all(&printed, "room for N");
    let printed = printed.replace(&fleet.namespace, NAMESPACE);
    assert!(printed == TRANSCRIPT, "the commands printed:\n{printed}");
}
