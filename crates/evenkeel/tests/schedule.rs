//! `evenkeel schedule`, run as a user runs it.
#![cfg(test)]

use std::io::{Seek, Write};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

const PLACED: &str = r#"{"clusters":[{"name":"a","replicas":4},{"name":"b","replicas":2}]}"#;

/// Six replicas by dynamic weight, over clusters with room for 8 and 4.
fn case() -> Value {
    let cluster = |name, pods| {
        let api = json!({"groupVersion": "apps/v1", "resources": [{"name": "deployments", "kind": "Deployment"}]});
        json!({
            "metadata": {"name": name},
            "spec": {"syncMode": "Push"},
            "status": {"apiEnablements": [api], "resourceSummary": {"allocatable": {"pods": pods}}},
        })
    };
    json!({
        "note": "other fields are ignored",
        "clusters": [cluster("b", 4), cluster("a", 8)],
        "binding": {"spec": {
            "resource": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"},
            "replicas": 6,
            "placement": {"replicaScheduling": {
                "replicaSchedulingType": "Divided",
                "replicaDivisionPreference": "Weighted",
                "weightPreference": {"dynamicWeight": "AvailableReplicas"},
            }},
        }},
    })
}

fn edited(edit: impl FnOnce(&mut Value)) -> String {
    let mut case = case();
    edit(&mut case);
    format!("{case}\n")
}

fn command(args: &[&str], input: impl AsRef<[u8]>) -> Command {
    let mut stdin = tempfile::tempfile().unwrap();
    stdin.write_all(input.as_ref()).unwrap();
    stdin.rewind().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_evenkeel"));
    command.arg("schedule").args(args).stdin(stdin);
    command
}

/// The exit code, stdout and stderr.
fn run(args: &[&str], input: impl AsRef<[u8]>) -> (i32, String, String) {
    let output = command(args, input).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

fn answers(lines: &[&str]) -> (i32, String, String) {
    (0, lines.iter().flat_map(|line| [line, "\n"]).collect(), String::new())
}

#[test]
fn each_line_gets_one_answer_and_a_failed_placement_is_an_answer() {
    let placing = |field: &'static str, value: Value| {
        edited(|case| case["binding"]["spec"]["placement"][field] = value)
    };
    let groups = json!([{"affinityName": "one", "clusterNames": ["x"]}, {"affinityName": "two", "exclude": ["b"]}]);
    let input = [
        edited(|_| ()),
        edited(|case| case["binding"]["spec"]["replicas"] = json!(0)),
        edited(|case| case["binding"]["spec"]["replicas"] = json!(13)),
        edited(|case| case["clusters"] = json!([])),
        placing(
            "spreadConstraints",
            json!([{"spreadByField": "cluster", "minGroups": 3, "maxGroups": 3}]),
        ),
        placing("clusterAffinities", groups),
    ];
    let expected = [
        PLACED,
        r#"{"clusters":[{"name":"a","replicas":0},{"name":"b","replicas":0}]}"#,
        r#"{"error":"Unschedulable"}"#,
        r#"{"error":"NoClusterFit"}"#,
        r#"{"error":"Other"}"#,
        r#"{"clusters":[{"name":"a","replicas":6}],"affinityName":"two"}"#,
    ];
    assert_eq!(run(&[], input.concat()), answers(&expected));
}

#[test]
fn only_a_trigger_later_than_the_last_run_divides_anew() {
    let triggered = |last_run: Option<&str>| {
        edited(|case| {
            let binding = &mut case["binding"];
            binding["spec"]["clusters"] = json!([{"name": "b", "replicas": 6}]);
            binding["spec"]["rescheduleTriggeredAt"] = json!("2026-01-01T00:00:01Z");
            binding["status"] = json!({"lastScheduledTime": last_run});
        })
    };
    let input = [Some("2026-01-01T00:00:00Z"), Some("2026-01-01T00:00:01Z"), None].map(triggered);
    let moved = r#"{"clusters":[{"name":"a","replicas":3},{"name":"b","replicas":3}]}"#;
    let stayed = r#"{"clusters":[{"name":"b","replicas":6}]}"#;
    assert_eq!(run(&[], input.concat()), answers(&[moved, stayed, stayed]));
}

#[test]
fn explain_adds_the_reasons() {
    let input = edited(|_| ()) + &edited(|case| case["binding"]["spec"]["replicas"] = json!(13));
    let placed = PLACED.replace("]}", r#"],"why":["a: room for 8","b: room for 4"]}"#);
    let failed = r#"{"error":"Unschedulable","why":["there is room for 12 of 13 replicas (b: room for 4; a: room for 8)"]}"#;
    assert_eq!(run(&["--explain"], input), answers(&[&placed, failed]));
}

#[test]
fn a_file_saved_on_windows_reads_like_a_clean_one() {
    let text = format!("\u{feff}{0}\r\n\r\n  \r\n {0}", case());
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, &text).unwrap();
    assert_eq!(run(&[file.path().to_str().unwrap()], ""), answers(&[PLACED, PLACED]));
    assert_eq!(run(&["-"], text), answers(&[PLACED, PLACED]));
    assert_eq!(run(&[], ""), answers(&[]));
}

#[test]
fn a_bad_line_ends_the_run_with_its_number_and_cause() {
    let good = edited(|_| ());
    let quantity = "/clusters/1/status/resourceSummary/allocatable/pods";
    for (line, cause) in [
        (b"{\n".to_vec(), "expected one whole JSON object per line: EOF while parsing an object"),
        (b"\xff\xfe{\0\n".to_vec(), "not UTF-8 text"),
        (
            b"7\n".to_vec(),
            "invalid type: integer `7`, expected an object with clusters and a binding",
        ),
        (b"{\"clusters\": []}\n".to_vec(), "missing field `binding`"),
        (
            format!("{},\n", case()).into(),
            "expected one whole JSON object per line: trailing characters",
        ),
        (
            edited(|case| *case.pointer_mut(quantity).unwrap() = json!("many")).into(),
            "clusters[1].status.resourceSummary.allocatable.pods: not a quantity",
        ),
        (
            edited(|case| case["clusters"][1]["metadata"]["name"] = json!("b")).into(),
            "clusters[1]: a second cluster named \"b\"",
        ),
        (
            edited(|case| case["clusters"][0]["metadata"] = json!({})).into(),
            "clusters[0]: missing metadata.name",
        ),
        (vec![b' '; (64 << 20) + 1], "longer than the limit of 64 MiB"),
    ] {
        let (code, stdout, stderr) =
            run(&[], [good.as_bytes(), b"\n", &line, good.as_bytes()].concat());
        assert_eq!((code, stdout.trim_end(), stderr.lines().count()), (1, PLACED, 1), "{cause}");
        assert!(stderr.starts_with(&format!("error: stdin, line 3: {cause}")), "{stderr}");
    }
}

#[test]
fn a_file_that_cannot_be_read_is_named() {
    let folder = tempfile::tempdir().unwrap();
    for path in [folder.path().join("absent.jsonl"), folder.path().into()] {
        let (code, _, stderr) = run(&[path.to_str().unwrap()], "");
        assert_eq!(code, 1);
        assert!(
            stderr.starts_with(&format!("error: cannot read {}: ", path.display())),
            "{stderr}"
        );
    }
}

#[test]
fn a_closed_pipe_ends_the_run_quietly() {
    // More answers than a pipe holds, and then a line that would be an error if it were reached.
    let input = edited(|_| ()).repeat(2000) + "bad";
    let mut child =
        command(&[], input).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}
