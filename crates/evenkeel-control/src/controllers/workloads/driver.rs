//! Carrying out the steps of one pass: its writes, its reads and its questions.

use std::collections::BTreeSet;

use evenkeel_api::ObjectKey;
use evenkeel_core::facts::{RequestError, RequestFault};
use evenkeel_core::pass::{Context, Memory, Output, Step, Write, Written};
use evenkeel_core::place::placing::Instruction;
use evenkeel_member::hub::Asker;
use evenkeel_runtime::Error;
use futures::{StreamExt, stream};

use super::metrics::Stopwatch;
use super::{MOST_NARROW, Workloads, answers};
use crate::controllers::handles::{new_id, now};
use crate::writer::request_error;

/// As many as the hub is sent at once. Each is a further copy of its Work in memory.
const WRITES_AT_ONCE: usize = 32;

/// Who runs a pass.
#[derive(Clone, Copy)]
pub(super) enum Runner<'a> {
    /// The bindings' queue, which hands a binding on if it turns out to be wide.
    Narrow,
    Wide,
    Rebalancer(&'a Instruction),
}

impl<'a> Runner<'a> {
    fn instruction(self) -> Option<&'a Instruction> {
        if let Self::Rebalancer(instruction) = self { Some(instruction) } else { None }
    }
}

/// What is kept of a binding between two passes.
#[derive(Default)]
pub(super) struct Remembered {
    memory: Memory,
    /// The next pass reads these from the hub first, so that it knows whether the writes were made.
    doubts: Vec<Doubt>,
    /// The bindings whose copies must leave a cluster before this one's may.
    pub(super) awaited: BTreeSet<ObjectKey>,
    /// What the gauge has for it, so that most passes need not touch that.
    pub(super) unbound: usize,
}

impl Remembered {
    pub(super) fn is_blank(&self) -> bool {
        self.memory.is_blank()
            && self.doubts.is_empty()
            && self.awaited.is_empty()
            && self.unbound == 0
    }
}

/// An object whose write got no clear answer, and so may have been made.
enum Doubt {
    Binding,
    Work(ObjectKey),
}

impl Doubt {
    fn about(write: &Write) -> Option<Self> {
        match write {
            Write::Template { .. } | Write::Revision(_) | Write::DeleteRevision(_) => None,
            Write::Binding { .. }
            | Write::BindingStatus { .. }
            | Write::ReleaseBinding(_)
            | Write::DeleteBinding(_) => Some(Self::Binding),
            Write::Work { new, .. } | Write::RetireWork { new, .. } => {
                Some(Self::Work(ObjectKey::of(&new.metadata)))
            }
            Write::ReleaseWork(work) => Some(Self::Work(ObjectKey::of(work))),
        }
    }
}

pub(super) struct Driver<'a> {
    controller: &'a Workloads,
    key: &'a ObjectKey,
    runner: Runner<'a>,
    pub(super) remembered: Remembered,
    pub(super) out: Output,
    stopwatch: Stopwatch<'a>,
}

impl<'a> Driver<'a> {
    pub(super) fn new(controller: &'a Workloads, key: &'a ObjectKey, runner: Runner<'a>) -> Self {
        let remembered = controller.remembered.lock().remove(key).unwrap_or_default();
        let stopwatch = Stopwatch::start(&controller.metrics);
        Self { controller, key, runner, remembered, out: Output::default(), stopwatch }
    }

    pub(super) async fn drive(
        &mut self,
        pass: fn(&mut Context) -> Step<()>,
    ) -> Result<(), RequestError> {
        self.settle_doubts().await.map_err(|error| request_error(&error))?;
        let Workloads { handles, works, .. } = self.controller;
        let mut step = self.decide(pass);
        loop {
            step = match step {
                Step::Done(()) => return Ok(()),
                Step::Stop(outcome) => return outcome,
                Step::Write(writes, _)
                    if writes.len() > MOST_NARROW && matches!(self.runner, Runner::Narrow) =>
                {
                    self.controller.hand_to_wide(self.key);
                    return Ok(());
                }
                Step::Write(writes, resume) => {
                    let replies = self.write(writes).await;
                    self.stopwatch.stored();
                    self.decide(|cx| resume(cx, replies))
                }
                Step::Read(read, resume) => {
                    let reply =
                        handles.writer.read(&read).await.map_err(|error| request_error(&error));
                    self.decide(|cx| resume(cx, reply))
                }
                Step::Ask(questions, resume) => {
                    let ask = |question, urgency| works.ask(question, urgency);
                    let answers = answers::gather(&questions, ask).await;
                    self.decide(|cx| resume(cx, answers))
                }
            };
        }
    }

    /// Runs the pass up to its next step, and at once hands on the events and wake-ups that it has
    /// produced so far.
    fn decide(&mut self, stages: impl FnOnce(&mut Context) -> Step<()>) -> Step<()> {
        let Workloads { handles, works, queue, .. } = self.controller;
        let shared = self.controller.shared();
        let now = now();
        let mut context = Context {
            key: self.key,
            instruction: self.runner.instruction(),
            facts: &handles.index,
            now,
            new_id: &new_id,
            memory: &mut self.remembered.memory,
            shared,
            out: &mut self.out,
        };
        let webhooks = &handles.writer.stores.rulebook.webhooks;
        let step = webhooks.attempt(Asker::Binding(self.key.clone()), || stages(&mut context));
        self.stopwatch.lap(&mut self.out, now.steady);
        self.out.events.drain(..).for_each(|event| handles.writer.tell(event));
        self.out.woken.drain(..).for_each(|binding| queue.add(binding));
        self.out.hurried.drain(..).for_each(|work| works.send(&work));
        step.unwrap_or_else(|| self.await_webhook())
    }

    /// Ends a pass that has lacked a webhook's answer. That answer queues the binding, but a
    /// rebalancer must try again by itself.
    fn await_webhook(&self) -> Step<()> {
        let waiting = RequestError {
            fault: RequestFault::Unanswered,
            message: "an interpreter webhook has yet to answer".into(),
        };
        Step::Stop(self.runner.instruction().map_or(Ok(()), |_| Err(waiting)))
    }

    async fn write(&mut self, writes: Vec<Write>) -> Vec<Result<Written, RequestError>> {
        let Workloads { handles, works, queue, wide, .. } = self.controller;
        let is_express = queue.runs_express(self.key) || wide.runs_express(self.key);
        let write = async |(position, write): (usize, Write)| {
            let target = Doubt::about(&write);
            let reply = handles.writer.write(write).await;
            if let Some(Doubt::Work(work)) = target.as_ref().filter(|_| is_express && reply.is_ok())
            {
                works.send_express(work);
            }
            (position, target, reply)
        };
        // In any order, so that one member's Work that hangs holds up no other's.
        let writing = stream::iter(writes.into_iter().enumerate()).map(write);
        let mut outcomes: Vec<_> = writing.buffer_unordered(WRITES_AT_ONCE).collect().await;
        outcomes.sort_by_key(|(position, ..)| *position);
        let mut replies = Vec::new();
        for (_, target, reply) in outcomes {
            self.remembered
                .doubts
                .extend(target.filter(|_| reply.as_ref().is_err_and(Error::leaves_doubt)));
            replies.push(reply.map_err(|error| request_error(&error)));
        }
        replies
    }

    async fn settle_doubts(&mut self) -> Result<(), Error> {
        let stores = &self.controller.handles.writer.stores;
        while let Some(doubt) = self.remembered.doubts.last() {
            match doubt {
                Doubt::Binding => stores.binding_store(self.key).read_back(self.key).await?,
                Doubt::Work(key) => stores.works.read_back(key).await?,
            }
            self.remembered.doubts.pop();
        }
        Ok(())
    }
}
