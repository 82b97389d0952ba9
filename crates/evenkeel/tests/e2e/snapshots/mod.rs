//! The commands' whole output for one small fleet. A transcript in `snapshots` is also its script.

use regex_lite::Regex;

use crate::harness::{Fleet, eventually};
use crate::staging::{binding, text};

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
    // An override's selector has the namespace, which so goes into the revision.
    let revision =
        text(&binding(&fleet, "deployment/web")["status"]["release"]["revision"]).to_owned();
    assert_transcript(include_str!("commands.txt"), |line| {
        let printed =
            run(line).replace(&format!("'{revision}'"), &revision).replace(&revision, "60f8ed9");
        room.replace_all(&printed, "room for N").replace(&fleet.namespace, NAMESPACE)
    });
}

#[track_caller]
pub(crate) fn assert_transcript(transcript: &str, run: impl Fn(&str) -> String) {
    let lines = transcript.lines().filter_map(|line| line.strip_prefix(PROMPT));
    let printed: String = lines.map(|line| format!("{PROMPT}{line}\n{}", run(line))).collect();
    assert!(printed == transcript, "the commands printed:\n{printed}");
}
