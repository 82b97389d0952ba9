//! `evenkeel lab`, as a user drives it.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use serde_json::Value;

use crate::commands::assert_says;
use crate::harness::{EVENKEEL, Fleet, Output, condition, deployment, evenkeel, eventually, run};

fn lab(dir: &Path, args: &[&str]) -> Output {
    evenkeel(&[&["lab", "--dir", dir.to_str().unwrap()], args].concat())
}

/// The pid of each running process.
pub(crate) fn running(dir: &Path) -> BTreeMap<String, u64> {
    let status: Value =
        serde_json::from_str(&lab(dir, &["status", "-o", "json"]).success()).unwrap();
    let running = status["processes"].as_array().unwrap().iter().filter(|p| p["running"] == true);
    running.map(|p| (p["name"].as_str().unwrap().to_owned(), p["pid"].as_u64().unwrap())).collect()
}

/// Asks the system, not the lab. A zombie is not alive.
pub(crate) fn is_alive(pid: u64) -> bool {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    stat.rsplit_once(") ").is_some_and(|(_, rest)| !rest.starts_with(['Z', 'X']))
}

pub(crate) fn signal(child: &Child, name: &str) {
    let mut kill = Command::new("sh");
    kill.args(["-c", r#"kill -s "$0" "$1""#, name, &child.id().to_string()]);
    run(kill, "").success();
}

#[test]
fn processes_stop_and_start_and_a_restart_keeps_the_data() {
    let fleet = Fleet::bare(2);
    let dir = fleet.lab.dir();
    fleet.hub.apply(deployment("template", 1));
    fleet.member(1).apply(deployment("web", 1));
    assert!(!fleet.member(2).has("deployment/web"));
    assert_eq!(fs::metadata(fleet.lab.kubeconfig()).unwrap().permissions().mode() & 0o077, 0);

    let token = fleet.kubectl(&["--context=member1", "create", "token", "default"]).success();
    let whoami = |member| {
        let args = ["--context", member, "--user=bearer", "auth", "whoami"];
        fleet.kubectl(&args)
    };
    fleet.kubectl(&["config", "set-credentials", "bearer", "--token", token.trim()]).success();
    assert!(whoami("member1").success().contains("system:serviceaccount:default:default"));
    assert!(whoami("member2").failure().contains("Unauthorized"));

    for verb in ["stop", "kill"] {
        let before = running(dir);
        lab(dir, &[verb, "member1"]).success();
        let mut others = before.clone();
        let pid = others.remove("member1").unwrap();
        assert_eq!(running(dir), others);
        eventually("member1's process to end", || !is_alive(pid));
        assert_eq!(fleet.member(1).try_get("deployment/web").unwrap_err().code, 0);
        lab(dir, &["start", "member1"]).success();
        assert!(fleet.member(1).has("deployment/web"));
        let mut restarted = running(dir);
        restarted.retain(|name, pid| before[name] != *pid);
        assert!(restarted.keys().eq(["member1", "member1-controllers", "member1-scheduler"]));
    }
    // What has ended by itself comes back with its API server, and what was stopped does not.
    let controllers = running(dir)["member1-controllers"];
    crate::shared::process::with_process(controllers as u32, sysinfo::Process::kill).unwrap();
    for command in [["stop", "member1-scheduler"], ["kill", "member1"], ["start", "member1"]] {
        lab(dir, &command).success();
    }
    let back = ["member1-controllers", "member1-scheduler"].map(|it| running(dir).contains_key(it));
    assert_eq!(back, [true, false]);
    lab(dir, &["start", "member1-scheduler"]).success();
    assert!(lab(dir, &["stop", "member3"]).failure().contains("member1, "));

    let before = running(dir);
    let again = lab(dir, &["up", "--bare"]);
    again.success();
    assert!(!again.stderr.contains("Warning"), "{again:?}");
    assert_eq!(running(dir), before, "a lab that is up is left as it is");
    let table = lab(dir, &["status"]).success();
    assert_says(&table, &["NAME STATUS PID\n", &format!("\netcd Running {}\n", before["etcd"])]);

    lab(dir, &["down"]).success();
    assert_eq!(running(dir), BTreeMap::new());
    eventually("every process to end", || !before.values().copied().any(is_alive));
    assert!(lab(dir, &["start", "member1"]).failure().contains("the lab is down"));
    assert!(lab(dir, &["up", "--bare", "--members=1"]).failure().contains("cannot shrink"));

    // The clients were made before the restart, so its ports and keys are the same too.
    lab(dir, &["up", "--bare"]).success();
    assert!(fleet.member(1).has("deployment/web"));
    assert!(fleet.hub.has("deployment/template"));
    assert!(fleet.hub.list("replicasets", "").is_empty(), "the hub runs no workloads");
}

#[test]
fn a_full_lab_has_a_control_plane_and_can_grow() {
    let fleet = Fleet::unused(1);
    let dir = fleet.lab.dir();
    let assert_ready = |member: &str| {
        let cluster = fleet.hub.get(&format!("cluster/{member}"));
        assert_eq!(condition(&cluster, "Ready")["status"], "True", "{cluster}");
    };
    assert_ready("member1");

    let before = running(dir);
    let bare = lab(dir, &["up", "--bare"]);
    bare.success();
    assert!(bare.stderr.contains("--bare is ignored"), "{bare:?}");
    assert_eq!(running(dir), before);

    for verb in ["stop", "kill"] {
        lab(dir, &[verb, "control-plane"]).success();
        assert!(!running(dir).contains_key("control-plane"));
        lab(dir, &["start", "control-plane"]).success();
        assert!(running(dir).contains_key("control-plane"));
    }

    let error = lab(dir, &["up", "--", "--no-such-flag"]).failure();
    assert!(error.contains("unexpected argument '--no-such-flag'"), "{error}");

    lab(dir, &["down"]).success();
    lab(dir, &["up", "--members=2"]).success();
    assert_ready("member1");
    assert_ready("member2");
}

#[test]
fn down_ends_only_its_own_and_a_tether_ends_the_rest() {
    let fleet = Fleet::bare(1);
    let dir = fleet.lab.dir().to_owned();
    let before = running(&dir);

    // A copy of the folder has the same pids on record.
    let copy = tempfile::tempdir().unwrap();
    let mut cp = Command::new("cp");
    cp.arg("-R").args([&dir.join("lab.json"), &dir.join("processes"), copy.path()]);
    run(cp, "").success();
    lab(copy.path(), &["down"]).success();
    assert_eq!(running(&dir), before);

    drop(fleet);
    assert!(!dir.exists());
    eventually("every process to end", || !before.values().copied().any(is_alive));
}

#[test]
fn a_failed_or_interrupted_start_leaves_nothing_running() {
    // The tether of this lab cleans up should the test fail.
    let fleet = Fleet::bare(1);
    let dir = fleet.lab.dir();
    lab(dir, &["down"]).success();
    let stock = fs::canonicalize(fleet.lab.kubectl()).unwrap().with_file_name("");
    let with_api_server = |script: &str| {
        let binaries = tempfile::tempdir().unwrap();
        for name in ["etcd", "kubectl", "kube-controller-manager", "kube-scheduler"] {
            symlink(stock.join(name), binaries.path().join(name)).unwrap();
        }
        // A child writes it: a file that this process has open may be inherited, and so be busy.
        let mut write = Command::new("sh");
        write
            .args(["-c", "cat > kube-apiserver && chmod +x kube-apiserver"])
            .current_dir(&binaries);
        run(write, &format!("#!/bin/sh\n{script}\n")).success();
        binaries
    };

    let broken = with_api_server("echo out of order; exit 1");
    let error =
        lab(dir, &["up", "--bare", "--binaries", broken.path().to_str().unwrap()]).failure();
    assert!(error.contains("ended unexpectedly") && error.contains("out of order"), "{error}");
    assert_eq!(running(dir), BTreeMap::new());

    let stuck = with_api_server("exec /bin/sleep 600");
    let mut up = Command::new(EVENKEEL);
    up.args(["lab", "up", "--bare", "--dir"]).arg(dir).arg("--binaries").arg(stuck.path());
    let mut up = up.stderr(Stdio::null()).process_group(0).spawn().unwrap();
    let started = eventually("the servers", || Some(running(dir)).filter(|all| all.len() == 3));
    signal(&up, "INT");
    assert_eq!(up.wait().unwrap().code(), Some(1));
    eventually("every process to end", || !started.values().copied().any(is_alive));
}

#[test]
fn bad_arguments_get_one_clear_message() {
    let (empty, used) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    fs::write(used.path().join("notes.txt"), "mine").unwrap();
    let no_binaries = used.path().to_str().unwrap();
    for (dir, args, wanted) in [
        (&empty, &["status"][..], "there is no lab in"),
        (&empty, &["down"], "there is no lab in"),
        (&empty, &["up", "--members=0"], "0 is not in 1..=20"),
        (&empty, &["up", "--bare", "--", "--failover"], "cannot be used with"),
        (&empty, &["up", "--binaries", no_binaries], "has no kube-apiserver"),
        (&used, &["up"], "holds other files"),
    ] {
        let error = lab(dir.path(), args).failure();
        assert!(error.contains(wanted), "{args:?}: {error}");
    }
    assert_eq!(empty.path().read_dir().unwrap().count(), 0);
    assert_eq!(used.path().read_dir().unwrap().count(), 1);
}

#[test]
fn a_failed_download_gets_one_clear_message() {
    let home = tempfile::tempdir().unwrap();
    // A proxy that hangs up on every caller.
    let proxy = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", proxy.local_addr().unwrap());
    std::thread::spawn(move || proxy.incoming().for_each(drop));

    let mut up = Command::new(EVENKEEL);
    up.args(["lab", "up"]).env_clear().env("HOME", home.path()).env("HTTPS_PROXY", url);
    let error = run(up, "").failure();
    assert_eq!(error.matches("error: cannot download").count(), 1, "{error}");
    assert!(error.contains("--binaries"), "{error}");
    assert_eq!(home.path().join(".cache/evenkeel").read_dir().unwrap().count(), 0);
}
