//! A hub, a control plane and three members that run one Deployment. Time goes second by second,
//! and what must always hold is checked after every write and every step of a member.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};

use evenkeel_api::{MoveStrategy, ObjectKey, PurgeMode, Work, WorkStatus, names};
use serde_json::json;

use super::hub::MemoryHub;
use super::members::Member;
use crate::claim::exclusions::Exclusions;
use crate::claim::gates::Gates;
use crate::event::EventReason;
use crate::facts::{BindingSummary, EventLevel, Now, RequestError, RequestFault, Settings};
use crate::interpret::rules::Rules;
use crate::object::meta;
use crate::pass::{
    self, Answer, Context, Inquiry, Look, Memory, Output, Question, Shared, Step, Written,
};
use crate::place::eviction::EvictionSettings;
use crate::place::placing::Instruction;
use crate::rebalance::{News, Round, RoundMemory};
use crate::report::status::DuplicatedStatus;
use crate::testing::simulated::SimulatedMember;
use crate::testing::{self, at, seen, typed};
use crate::work::census::Census;
use crate::work::member::{self, ManifestResult};
use crate::work::removal::RemovalOrder;

pub(super) const MEMBERS: [&str; 3] = ["east", "south", "west"];

/// What goes wrong at one write. The write itself is made.
#[derive(Clone, Copy, Debug)]
pub(super) enum Mishap {
    /// The process dies, and another starts with nothing in memory.
    Crash,
    LostReply,
}

pub(super) struct World<M = SimulatedMember> {
    pub(super) hub: MemoryHub,
    pub(super) members: BTreeMap<String, M>,
    /// Says, of each pass and each step of a member, whether it is left out of this second.
    pub(super) is_late: Box<dyn FnMut() -> bool>,
    /// Members whose pods never become ready.
    pub(super) broken: BTreeSet<&'static str>,
    process: Process,
    origin: Instant,
    pub(super) seconds: u32,
    pub(super) writes: usize,
    /// After so many more writes.
    pub(super) mishap: Option<(usize, Mishap)>,
    /// How many replicas must serve, at least, and how many pods may exist, at most.
    pub(super) bounds: RangeInclusive<i32>,
    pub(super) events: Vec<EventReason>,
    /// Whether each attempt to store a binding has succeeded, and each to write its Works.
    pub(super) bound: Vec<bool>,
    pub(super) sent: Vec<bool>,
    /// Of each binding's latest pass.
    pub(super) outputs: BTreeMap<ObjectKey, Output>,
}

/// All that a crash loses.
#[derive(Default)]
struct Process {
    memories: BTreeMap<ObjectKey, Memory>,
    shared: Shared,
    round: RoundMemory,
}

struct Crashed;

impl World {
    pub(super) fn new() -> Self {
        Self::with_members()
    }
}

impl<M: Member> World<M> {
    pub(super) fn with_members() -> Self {
        let settings = Settings {
            controllers: "*".parse().unwrap(),
            duplicated_status: DuplicatedStatus::LeastAdvanced,
            events: EventLevel::Changes,
            eviction: EvictionSettings {
                by_taints: true,
                purge_mode: PurgeMode::Gracefully,
                timeout: Duration::from_secs(600),
                preserves_state: false,
            },
            between_evictions: None,
            namespaces_everywhere_up_to: 50,
            descheduling_interval: Duration::from_secs(120),
            unschedulable_threshold: Duration::from_secs(300),
            exclusions: Exclusions::default(),
            gates: Gates::default(),
            move_deadline: Duration::from_secs(60),
            move_strategy: MoveStrategy::Safe,
            release_delay: Duration::from_secs(3),
            survey_interval: Duration::from_secs(10),
        };
        let cluster = |name| {
            let mut cluster = testing::cluster(name, 100);
            let core = json!({"groupVersion": "v1", "resources": [{"name": "configmaps", "kind": "ConfigMap"}, {"name": "secrets", "kind": "Secret"}]});
            cluster.status.api_enablements.push(typed(core));
            (name.into(), cluster)
        };
        Self {
            hub: MemoryHub::new(settings, MEMBERS.map(cluster).into()),
            members: MEMBERS.map(|name| (name.into(), M::named(name))).into(),
            is_late: Box::new(|| false),
            broken: BTreeSet::new(),
            process: Process::default(),
            origin: Instant::now(),
            seconds: 0,
            writes: 0,
            mishap: None,
            bounds: 0..=i32::MAX,
            events: Vec::new(),
            bound: Vec::new(),
            sent: Vec::new(),
            outputs: BTreeMap::new(),
        }
    }

    pub(super) fn shared(&self) -> &Shared {
        &self.process.shared
    }

    pub(super) fn now(&self) -> Now {
        Now {
            wall: at(self.seconds.into()),
            steady: self.origin + Duration::from_secs(self.seconds.into()),
        }
    }

    /// The replicas that serve in each member.
    pub(super) fn serving(&self) -> [i32; 3] {
        MEMBERS.map(|name| self.members[name].serving())
    }

    /// Returns how many seconds it took.
    pub(super) fn run_until(&mut self, is_over: impl Fn(&Self) -> bool) -> u32 {
        let began = self.seconds;
        while !is_over(self) {
            assert!(self.seconds - began < 700, "it never ends; serving {:?}", self.serving());
            self.tick();
        }
        self.seconds - began
    }

    /// Runs until nothing has been written for longer than the release delay.
    pub(super) fn settle(&mut self) {
        let mut quiet = 0;
        for _ in 0..700 {
            let before = self.writes;
            self.tick();
            quiet = if self.writes == before { quiet + 1 } else { 0 };
            if quiet > self.hub.settings.release_delay.as_secs() + 3 {
                return;
            }
        }
        panic!("the writes never end");
    }

    pub(super) fn tick(&mut self) {
        self.seconds += 1;
        if let Err(Crashed) = self.control() {
            self.process =
                Process { shared: Shared::derive(&self.hub, self.now()), ..Process::default() };
        }
        for name in MEMBERS
            .into_iter()
            .filter(|name| !self.hub.unreachable.contains(*name))
            .collect::<Vec<_>>()
        {
            self.run_member(name);
        }
    }

    fn control(&mut self) -> Result<(), Crashed> {
        if let Some(rebalancer) = self.hub.rebalancer.clone() {
            let mut round = {
                let (news, now) =
                    (News::Of(self.hub.bindings.keys().cloned().collect()), self.now());
                Round::begin(&self.hub, Arc::new(rebalancer), (&mut self.process.round, news), now)
            };
            while let Some((key, instruction)) = round.next_instruction(self.now()) {
                let outcome = self.drive(&key, Some(&instruction), pass::place)?;
                round.note(&self.hub, outcome);
            }
            let now = self.now();
            if let Some(status) = round.conclude(&mut self.process.round, now).status {
                self.hub.rebalancer.as_mut().unwrap().status = status;
                self.count_write(Ok(Written::Nothing))?.ok();
            }
        }
        let revised = self.hub.revisions.values().filter_map(|it| it.binding());
        let known = self.hub.templates.keys().chain(self.hub.bindings.keys()).cloned();
        let covered = self
            .hub
            .bindings
            .iter()
            .flat_map(|(key, it)| Vec::from_iter(BindingSummary::of(it).configuration(key)));
        for key in BTreeSet::from_iter(known.chain(revised).chain(covered)) {
            // A pass that fails is tried again in the next second.
            if !(self.is_late)() {
                self.drive(&key, None, pass::run)?.ok();
            }
        }
        Ok(())
    }

    fn drive(
        &mut self,
        key: &ObjectKey,
        instruction: Option<&Instruction>,
        pass: fn(&mut Context) -> Step<()>,
    ) -> Result<Result<(), RequestError>, Crashed> {
        self.outputs.remove(key);
        let mut step = self.decide(key, instruction, pass);
        loop {
            step = match step {
                Step::Done(()) => return Ok(Ok(())),
                Step::Stop(outcome) => return Ok(outcome),
                Step::Write(writes, resume) => {
                    let mut replies = Vec::new();
                    for write in writes {
                        let reply = self.hub.write(write, at(self.seconds.into()));
                        replies.push(self.count_write(reply)?);
                    }
                    self.decide(key, instruction, |cx| resume(cx, replies))
                }
                Step::Read(read, resume) => {
                    let reply = Ok(self.hub.read(&read));
                    self.decide(key, instruction, |cx| resume(cx, reply))
                }
                Step::Ask(questions, resume) => {
                    let answers = questions.iter().map(|question| self.answer(question)).collect();
                    self.decide(key, instruction, |cx| resume(cx, answers))
                }
            };
        }
    }

    fn decide(
        &mut self,
        key: &ObjectKey,
        instruction: Option<&Instruction>,
        stages: impl FnOnce(&mut Context) -> Step<()>,
    ) -> Step<()> {
        let now = self.now();
        let out = self.outputs.entry(key.clone()).or_default();
        let memory = self.process.memories.entry(key.clone()).or_default();
        let (facts, shared, new_id) = (&self.hub, &self.process.shared, &|| "id".into());
        let step =
            stages(&mut Context { key, instruction, facts, now, new_id, memory, shared, out });
        self.events.extend(out.events.drain(..).map(|event| event.reason));
        self.bound.extend(out.bound.take());
        self.sent.extend(out.sent.take().map(|(is_sent, _)| is_sent));
        step
    }

    fn count_write(
        &mut self,
        reply: Result<Written, RequestError>,
    ) -> Result<Result<Written, RequestError>, Crashed> {
        self.writes += 1;
        self.check();
        self.mishap.iter_mut().for_each(|(left, _)| *left -= 1);
        match self.mishap.take_if(|(left, _)| *left == 0) {
            None => Ok(reply),
            Some((_, Mishap::Crash)) => Err(Crashed),
            Some((_, Mishap::LostReply)) => {
                Ok(Err(RequestError { fault: RequestFault::Unanswered, message: "lost".into() }))
            }
        }
    }

    fn answer(&self, Question { cluster, manifest, inquiry }: &Question) -> Answer {
        let member = &self.members[cluster];
        match inquiry {
            _ if self.hub.unreachable.contains(cluster) => {
                Answer::Failed("the member is unreachable".into())
            }
            _ if manifest["kind"] != "Deployment" => Answer::Look(Box::new(Look {
                object: Some(manifest.clone()),
                census: Ok(Census::default()),
            })),
            Inquiry::Object => Answer::Look(Box::new(Look {
                object: member.object(),
                census: Ok(Census::default()),
            })),
            Inquiry::Census { .. } => Answer::Look(Box::new(Look {
                object: member.object(),
                census: Ok(member.census().unwrap_or_default()),
            })),
            Inquiry::WhyNotUp => Answer::Cause(
                (self.broken.contains(cluster.as_str()) || member.has_bad_image())
                    .then(|| "ImagePullBackOff".into()),
            ),
            Inquiry::Pods => Answer::Pods(Vec::new()),
            Inquiry::Load(_) => unreachable!("no pass asks that"),
            Inquiry::HasBegun | Inquiry::Rehearsal => {
                unreachable!("only what must not run twice is asked that")
            }
        }
    }

    fn run_member(&mut self, name: &str) {
        let works = self
            .hub
            .works
            .iter()
            .filter(|(key, _)| names::cluster_of(&key.namespace) == Some(name));
        for (key, work) in Vec::from_iter(works.map(|(key, work)| (key.clone(), work.clone()))) {
            let is_deployment = work.spec.workload.manifests[0]["kind"] == "Deployment";
            let status = if is_deployment {
                self.run_deployment(name, &work)
            } else {
                let accepted = ManifestResult::right(seen(&work.spec.workload.manifests[0]));
                RemovalOrder::on(&work.metadata)
                    .is_none()
                    .then(|| member::status(&work, &[accepted], Rules::of, at(0)))
            };
            match status {
                None => drop(self.hub.works.remove(&key)),
                Some(status) if status == work.status => {}
                Some(status) => {
                    self.writes += 1;
                    self.hub.put_work(Some(&work), Work { status, ..work.clone() }).unwrap();
                }
            }
        }
    }

    /// One second of the member's controllers. Returns the Work's status, or `None` once its copy is deleted.
    fn run_deployment(&mut self, name: &str, work: &Work) -> Option<WorkStatus> {
        *self.members.get_mut(name)?.work() = Some(work.clone());
        for step in M::steps(self.broken.contains(name)) {
            if !(self.is_late)() {
                step(self.members.get_mut(name)?);
                self.check();
            }
        }
        Some(self.members.get_mut(name)?.work().as_ref()?.status.clone())
    }

    fn check(&self) {
        let reachable =
            || self.members.iter().filter(|(name, _)| !self.hub.unreachable.contains(*name));
        let serving: i32 = reachable().map(|(_, member)| member.serving()).sum();
        let running: i32 = reachable().map(|(_, member)| member.running()).sum();
        assert!(serving >= *self.bounds.start(), "only {serving} serve at {} s", self.seconds);
        assert!(running <= *self.bounds.end(), "{running} pods exist at {} s", self.seconds);
        for work in self.hub.works.values().filter(|work| meta::is_terminating(&work.metadata)) {
            assert!(RemovalOrder::on(&work.metadata).is_some(), "a Work was deleted with no order");
        }
    }
}
