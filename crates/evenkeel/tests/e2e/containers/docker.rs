//! A private Docker network, and the containers and volumes on it.

use std::fs;
use std::net::Ipv4Addr;
use std::ops::Range;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use crate::harness::{EVENKEEL, Fleet, Output, run};

/// Kubernetes, etcd, HAProxy and BusyBox. `images.sh` makes the images.
pub(super) const TOOLS: &str = "evenkeel.test/tools";

/// The part of a network's subnet from which Docker gives out addresses.
const POOL: Range<u32> = 128..160;

/// Removes what has a label, and a folder, once its input ends: that is, however the test does.
/// It goes round again for a container that was being made just then.
const KEEPER: &str = r#"
cat
for attempt in 1 2 3; do
  docker ps --all --quiet --filter "label=$1" | xargs -r docker rm --force
  docker volume ls --quiet --filter "label=$1" | xargs -r docker volume rm &&
    docker network ls --quiet --filter "label=$1" | xargs -r docker network rm && break
  sleep 1
done
rm -r "$2"
"#;

pub(super) fn docker(args: &[&str]) -> Output {
    let mut command = Command::new("docker");
    command.args(args);
    run(command, "")
}

/// Waits until no other test holds this. Each needs most of a small machine.
pub(super) fn take_turn() -> MutexGuard<'static, ()> {
    static ALONE: Mutex<()> = Mutex::new(());
    ALONE.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) struct Network {
    name: String,
    label: String,
    dir: PathBuf,
    base: Ipv4Addr,
    addresses_given: AtomicU8,
    /// Each container's ID and purpose.
    started: Mutex<Vec<(String, String)>>,
    keeper: Child,
}

impl Network {
    pub(super) fn new() -> Self {
        static IMAGES: LazyLock<Output> = LazyLock::new(make_images);
        IMAGES.success();

        let name = format!("evenkeel-test-{}", uuid::Uuid::new_v4());
        let label = format!("evenkeel.test.network={name}");
        let dir = tempfile::tempdir().unwrap().keep();
        let mut keeper = Command::new("sh");
        keeper.args(["-c", KEEPER, "sh", &label]).arg(&dir).stdin(Stdio::piped());
        // In a group of its own, Ctrl-C does not reach it.
        let keeper = keeper.stdout(Stdio::null()).process_group(0).spawn().unwrap();

        // Docker finds a free subnet, but gives fixed addresses only in one that was asked for.
        let create = ["network", "create", &name, "--internal", "--label", &label];
        let trial = docker(&create).success();
        let subnet = docker(&["network", "inspect", &name, "-f{{(index .IPAM.Config 0).Subnet}}"]);
        let base: Ipv4Addr = subnet.success().split('/').next().unwrap().parse().unwrap();
        docker(&["network", "rm", trial.trim()]).success();
        let offset = |count| Ipv4Addr::from_bits(base.to_bits() + count);
        let ranges = [
            format!("--subnet={base}/24"),
            format!("--gateway={}", offset(1)),
            format!("--ip-range={}/{}", offset(POOL.start), 32 - POOL.len().ilog2()),
        ];
        docker(&[&create[..], &ranges.each_ref().map(String::as_str)].concat()).success();
        let (addresses_given, started) = (AtomicU8::new(2), Mutex::default());
        Self { name, label, dir, base, addresses_given, started, keeper }
    }

    pub(super) fn pool(&self) -> impl Iterator<Item = Ipv4Addr> {
        POOL.map(|number| Ipv4Addr::from_bits(self.base.to_bits() + number))
    }

    /// Where the test itself is on this network.
    pub(super) fn own_address(&self) -> Ipv4Addr {
        Ipv4Addr::from_bits(self.base.to_bits() + 1)
    }

    /// One that Docker gives to no container unasked.
    pub(super) fn fixed_address(&self) -> Ipv4Addr {
        let number = self.addresses_given.fetch_add(1, Ordering::Relaxed);
        Ipv4Addr::from_bits(self.base.to_bits() + u32::from(number))
    }

    /// A new folder with these files, to be mounted.
    pub(super) fn folder<'a>(
        &self,
        files: impl IntoIterator<Item = (&'a str, impl AsRef<[u8]>)>,
    ) -> PathBuf {
        let folder = self.dir.join(uuid::Uuid::new_v4().to_string());
        fs::create_dir(&folder).unwrap();
        for (name, content) in files {
            fs::write(folder.join(name), content).unwrap();
        }
        folder
    }

    /// The volume of this name, made if need be.
    pub(super) fn volume(&self, name: &str) -> String {
        let name = format!("{}-{name}", self.name);
        docker(&["volume", "create", "--label", &self.label, &name]).success();
        name
    }

    /// Starts a container, and returns its ID. `args` are the last of `docker run`'s.
    pub(super) fn start(&self, purpose: &str, args: &[impl AsRef<str>]) -> String {
        let mut all = vec!["run", "--detach", "--pull=never", "--label", &self.label];
        // A name that Docker does not know is asked of nobody else.
        all.extend(["--network", &self.name, "--dns=127.0.0.1", "--dns-option=timeout:1"]);
        all.extend(args.iter().map(AsRef::as_ref));
        let id = docker(&all).success().trim().to_owned();
        self.started.lock().unwrap().push((id.clone(), purpose.to_owned()));
        id
    }

    /// Starts HAProxy, which reads its file again on SIGUSR2. Returns its ID and that file.
    pub(super) fn start_haproxy(&self, alias: &str, config: &str) -> (String, PathBuf) {
        let folder = self.folder([("haproxy.cfg", config)]);
        let flags = ["--network-alias", alias, &mount(&folder, "/config"), TOOLS];
        let command = ["haproxy", "-W", "-n", "500", "-f", "/config/haproxy.cfg"];
        (self.start(alias, &[&flags[..], &command].concat()), folder.join("haproxy.cfg"))
    }

    /// None once the container has ended.
    pub(super) fn address(&self, id: &str) -> Option<Ipv4Addr> {
        let format = "-f{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}";
        docker(&["inspect", format, id]).success().trim().parse().ok()
    }

    /// The container runs on, and its peers are told nothing.
    pub(super) fn disconnect(&self, id: &str) {
        docker(&["network", "disconnect", &self.name, id]).success();
    }

    pub(super) fn connect(&self, id: &str, address: Ipv4Addr) {
        docker(&["network", "connect", &format!("--ip={address}"), &self.name, id]).success();
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for (id, purpose) in self.started.lock().unwrap().iter() {
                let Output { stdout, stderr, .. } = docker(&["logs", "--tail=12", id]);
                eprintln!("--- The log of {purpose} ends:\n{stdout}{stderr}");
            }
        }
        // This closes its input before it waits.
        self.keeper.wait().unwrap();
    }
}

/// The flag that mounts a folder read-only.
pub(super) fn mount(folder: &Path, at: &str) -> String {
    format!("--volume={}:{at}:ro", folder.display())
}

fn make_images() -> Output {
    // A lab downloads the binaries, and links to them.
    let kubectl = Fleet::bare(1).lab.kubectl().canonicalize().unwrap();
    let mut script =
        Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/containers/images.sh"));
    script.arg(kubectl.parent().unwrap()).arg(Path::new(EVENKEEL).ancestors().nth(2).unwrap());
    run(script, "")
}

#[test]
#[ignore = "needs Docker"]
fn a_network_takes_its_containers_volumes_and_files_with_it() {
    let (_turn, network) = (take_turn(), Network::new());
    let (volume, folder) = (network.volume("data"), network.folder([("key", "secret")]));
    let id = network.start("sleep", &[&format!("--volume={volume}:/data"), TOOLS, "sleep", "600"]);
    let made = [id, volume, network.name.clone()];
    let exist = || made.each_ref().map(|it| docker(&["inspect", it]).code == Some(0));
    assert_eq!(exist(), [true; 3]);

    drop(network);
    assert_eq!((exist(), folder.exists()), ([false; 3], false));
}
