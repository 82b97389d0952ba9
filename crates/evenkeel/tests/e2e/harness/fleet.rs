//! The lab that a test runs in.

use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use evenkeel_lab::{CONTROL_PLANE, HUB, Lab, Options, Reading, ReadyMeter};
use serde_json::{Value, json};

use super::pool::{self, Loan};
use super::turn::Turn;
use super::{Cluster, EVENKEEL, Output, block_on, each, must, run};

/// Most tests are about something else, and would only take longer. A workload can ask for its own.
pub(super) const NO_RELEASE_DELAY: &str = "--release-delay=0s";
const QUICK_AUTOSCALERS: &str = "--horizontal-pod-autoscaler-sync-period=1s";
const LOG_LINES: usize = 40;

pub(crate) struct Fleet {
    pub(crate) hub: Cluster,
    pub(crate) members: Vec<Cluster>,
    /// In the shared lab it is unique, so it also serves to name cluster-scoped objects and labels.
    pub(crate) namespace: String,
    pub(crate) lab: Arc<Lab>,
    /// Whether a program may have made objects that the harness does not know of.
    ran_program: AtomicBool,
    /// Held by a private lab. It comes after `lab`, so that it has the last handle when it goes.
    loan: Option<Loan>,
}

/// See [`ReadyMeter`].
pub(crate) struct Meter(ReadyMeter);

impl Fleet {
    /// A new namespace in a three-member lab that other tests are using too. Do not stop, taint or
    /// fill its clusters. What the test made goes at the end. member2 has an agent, so that whatever
    /// is shown for Push is shown for Pull too.
    pub(crate) fn shared() -> Self {
        static TESTS: AtomicUsize = AtomicUsize::new(0);
        // Never dropped: the lab's tether ends it when this process does.
        static LAB: LazyLock<Result<Arc<Lab>, String>> = LazyLock::new(|| {
            let lab = block_on(Lab::up_tethered(&with_agents(3, &[2], &[])));
            lab.map(Arc::new).map_err(|error| evenkeel_runtime::describe(&error))
        });
        let lab = LAB.clone().unwrap_or_else(|error| panic!("no shared lab: {error}"));
        let namespace = format!("test-{:03}", TESTS.fetch_add(1, Ordering::Relaxed));
        let fleet = Self::new(lab, &namespace, None);
        let metadata = json!({"name": namespace});
        fleet.hub.create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
        fleet
    }

    /// A lab for this test alone, in the namespace `default`, with these flags for `evenkeel run`.
    /// It is as new, but that its API servers may have counted and logged an earlier test's requests.
    pub(crate) fn private(members: u8, run_flags: &[&str]) -> Self {
        Self::alone(|| {
            pool::take(Options {
                pull: std::env::var("EVENKEEL_TEST_PULL")
                    .into_iter()
                    .filter(|_| members > 1)
                    .collect(),
                ..options(members, run_flags)
            })
        })
    }

    /// The same, in which the members with these numbers have agents.
    pub(crate) fn pulling(members: u8, agents: &[u8]) -> Self {
        Self::pulling_with(members, agents, &[])
    }

    pub(crate) fn pulling_with(members: u8, agents: &[u8], run_flags: &[&str]) -> Self {
        Self::alone(|| pool::take(with_agents(members, agents, run_flags)))
    }

    /// A private lab that no other test has used or will, for tests of the lab itself.
    pub(crate) fn unused(members: u8) -> Self {
        Self::started(&options(members, &[]))
    }

    /// A private lab with Kubernetes only: no CRDs, no join, no control plane.
    pub(crate) fn bare(members: u8) -> Self {
        Self::started(&Options { bare: true, ..options(members, &[]) })
    }

    /// A private lab in which these clusters run the oldest Kubernetes that is supported.
    pub(crate) fn with_oldest(members: u8, clusters: &[&str]) -> Self {
        let oldest = clusters.iter().map(ToString::to_string).collect();
        Self::started(&Options { oldest, ..options(members, &[]) })
    }

    /// Waits until there is room for another private lab. A test that starts its own lab holds this.
    pub(crate) fn take_turn() -> Turn {
        Turn::take()
    }

    fn started(options: &Options) -> Self {
        Self::alone(|| must(block_on(Lab::up_tethered(options))))
    }

    fn alone(find_lab: impl FnOnce() -> Lab) -> Self {
        let turn = Self::take_turn();
        let lab = Arc::new(find_lab());
        Self::new(lab.clone(), "default", Some(Loan::new(lab, turn)))
    }

    fn new(lab: Arc<Lab>, namespace: &str, loan: Option<Loan>) -> Self {
        let hub = Cluster::new(&lab, HUB, namespace);
        let members = lab.members().iter().map(|m| Cluster::new(&lab, m, namespace)).collect();
        Self { hub, members, namespace: namespace.to_owned(), lab, ran_program: false.into(), loan }
    }

    /// `member(1)` is member1.
    pub(crate) fn member(&self, number: usize) -> &Cluster {
        &self.members[number - 1]
    }

    /// A workload's `spec.replicas` in each member, or `None` where it has no copy.
    #[track_caller]
    pub(crate) fn sizes(&self, workload: &str) -> Vec<Option<u64>> {
        self.members.iter().map(|m| m.get(workload)["spec"]["replicas"].as_u64()).collect()
    }

    /// The numbers of the members that have the object.
    #[track_caller]
    pub(crate) fn holders(&self, object: &str) -> Vec<usize> {
        (1..=self.members.len()).filter(|number| self.member(*number).has(object)).collect()
    }

    /// The keys of a Cluster's taints.
    #[track_caller]
    pub(crate) fn taints(&self, member: &str) -> Vec<Value> {
        each(&self.hub.get(&format!("cluster/{member}"))["spec"]["taints"], "key")
    }

    /// Starts measuring the ready pods that match a label selector, in all members.
    #[track_caller]
    pub(crate) fn meter(&self, selector: &str) -> Meter {
        Meter(must(block_on(ReadyMeter::start(&self.lab, &self.namespace, selector))))
    }

    /// Runs kubectl on the hub, in the test's namespace.
    pub(crate) fn kubectl(&self, args: &[&str]) -> Output {
        run(self.kubectl_command(args), "")
    }

    /// Runs `evenkeel` with the lab's kubeconfig. It is not told the test's namespace.
    pub(crate) fn evenkeel(&self, args: &[&str]) -> Output {
        run(self.evenkeel_command(args), "")
    }

    /// For [`run`], when the command needs input or more in its environment.
    pub(crate) fn kubectl_command(&self, args: &[&str]) -> Command {
        self.ran_program.store(true, Ordering::Relaxed);
        let mut command = Command::new(self.lab.kubectl());
        command.env("KUBECONFIG", self.lab.kubeconfig()).env("KUBERC", "off");
        // It ends too soon for its garbage to matter.
        command.env("GOGC", "off");
        command.env("KUBECACHEDIR", self.lab.dir().join("kubectl-cache"));
        command.args(["--namespace", &self.namespace]).args(args);
        command
    }

    pub(crate) fn evenkeel_command(&self, args: &[&str]) -> Command {
        self.ran_program.store(true, Ordering::Relaxed);
        let mut command = Command::new(EVENKEEL);
        command.env("KUBECONFIG", self.lab.kubeconfig()).args(args);
        command
    }

    /// Stops a member's API server, `control-plane`, or another of a private lab's processes.
    #[track_caller]
    pub(crate) fn stop(&self, name: &str) {
        must(block_on(self.own_lab().stop(name)));
    }

    #[track_caller]
    pub(crate) fn kill(&self, name: &str) {
        must(block_on(self.own_lab().kill(name)));
    }

    /// Returns once the process serves again.
    #[track_caller]
    pub(crate) fn start(&self, name: &str) {
        must(block_on(self.own_lab().start(name)));
    }

    #[track_caller]
    fn own_lab(&self) -> &Lab {
        assert!(self.loan.is_some(), "other tests are using this lab: take `Fleet::private`");
        &self.lab
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.lab.log_tail(CONTROL_PLANE, LOG_LINES);
            eprintln!("The namespace was {}. The control plane's log ends:\n{log}", self.namespace);
        }
        if self.loan.is_none() {
            std::iter::once(&self.hub).chain(&self.members).for_each(Cluster::delete_what_was_made);
            // This takes hundreds of requests in each cluster, which is more than most tests make.
            if *self.ran_program.get_mut() {
                let _unless_it_has_gone =
                    self.hub.try_delete(&format!("namespace/{}", self.namespace));
            }
        }
    }
}

impl Meter {
    /// Everything from the meter's start up to this call. Every member must be running.
    #[track_caller]
    pub(crate) fn read(&self) -> Reading {
        must(block_on(self.0.read()))
    }

    /// The ready pods in each member now.
    #[track_caller]
    pub(crate) fn ready(&self) -> Vec<usize> {
        self.read().latest().to_vec()
    }

    #[track_caller]
    pub(crate) fn assert_never_below(&self, floor: usize) {
        let reading = self.read();
        let (minimum, timeline) = (reading.minimum(), reading.timeline());
        assert!(minimum >= floor, "ready pods fell to {minimum} of {floor}: {timeline:?}");
    }

    #[track_caller]
    pub(crate) fn assert_no_app_below(&self, floor: usize) {
        let mut apps = must(block_on(self.0.read_by_app()));
        assert!(!apps.is_empty());
        apps.retain(|_, reading| reading.minimum() < floor);
        assert!(apps.is_empty(), "ready pods fell below {floor}: {apps:?}");
    }
}

fn options(members: u8, run_flags: &[&str]) -> Options {
    let run_flags = run_flags
        .iter()
        .chain([&NO_RELEASE_DELAY, &QUICK_AUTOSCALERS])
        .map(ToString::to_string)
        .collect();
    Options { members: Some(members), run_flags, spare_cpu: true, ..Options::new(EVENKEEL) }
}

fn with_agents(members: u8, agents: &[u8], run_flags: &[&str]) -> Options {
    let pull = agents.iter().map(|number| format!("member{number}")).collect();
    Options { pull, ..options(members, run_flags) }
}
