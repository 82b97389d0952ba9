//! What an executor needs from the process that runs it.

use evenkeel_api::{Lookup, Work};
use evenkeel_core::event::Event;
use evenkeel_core::facts::MemberFacts;
use evenkeel_runtime::{Client, Error};
use futures::future::BoxFuture;

use super::HubWorks;

/// What an executor is to do with its Works just now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Duty {
    /// It only keeps its watches warm.
    Standby,
    Serve,
    /// The member's agent serves them. The hub briefs it, and speaks for it while it is silent.
    Oversee,
}

pub trait Upstream: MemberFacts + Send + 'static {
    fn duty(&self) -> Duty;
    fn connection(&self) -> Option<Client>;
    fn works(&self) -> HubWorks<'_>;
    fn tell(&self, event: Event);

    /// Fails unless the hub still asks for what this version of the Work does. It comes before each
    /// change to a copy, so that an agent that is cut off from the hub changes nothing.
    fn confirm<'a>(&'a self, work: &'a Work) -> BoxFuture<'a, Result<(), Error>>;
    /// The namespace that the Work propagates, if the hub still has it. No cache is asked.
    fn its_namespace<'a>(&'a self, work: &'a Work) -> BoxFuture<'a, Result<Lookup<()>, Error>>;
}
