//! One pass takes a template all the way: claim, bind, place, step, release, steer, send, report.
//!
//! A pass does no I/O. It goes as far as it can on what [`Facts`](crate::facts::Facts) tells it,
//! and returns a [`Step`]: the writes or the questions that it needs, and how to go on with the
//! replies. Its events and its time to wake collect in an [`Output`]. The control plane carries the
//! steps out on real servers, and `stories` does so in memory.
//!
//! Begin with [`run`], which lists the stages. `workload.rs` has the values that they hand to each
//! other. What belongs here is the order of things: the rules themselves are in the lower folders.

mod admitting;
mod attachments;
mod binding;
mod bookings;
mod claiming;
mod configuration;
mod context;
mod diagnosing;
mod diagnosis_turns;
mod ending;
mod eviction_turns;
mod inline_status;
mod locating;
mod looking;
pub mod namespaces;
mod needs;
mod placing;
mod pod_source;
mod precedence;
mod question;
pub mod quotas;
mod releasing;
mod reporting;
mod revising;
mod scouting;
mod sending;
mod slot;
mod steering;
mod step;
mod stepping;
#[cfg(test)]
mod stories;
mod successes;
mod withholding;
mod workload;
mod write;

pub use self::context::{Context, Memory, Output, Shared};
pub use self::question::{Answer, Inquiry, Look, Question};
pub use self::step::{HubRead, Resume, Step};
use self::workload::Workload;
pub use self::write::{TemplateChange, Write, Written};

/// The whole pass. Each stage takes what the one before it returns.
pub fn run(cx: &mut Context) -> Step<()> {
    bind(cx)
        .then(cx, stepping::route)
        .then(cx, releasing::release)
        .then(cx, withholding::block_overridden_sizes)
        .then(cx, steering::steer)
        .then(cx, sending::send)
        .then(cx, stepping::record_progress)
        .then(cx, diagnosing::diagnose)
        .then(cx, reporting::report)
}

/// Only places the workload, for a rebalancer. The change to its binding brings on a whole pass.
pub fn place(cx: &mut Context) -> Step<()> {
    bind(cx).map(drop)
}

/// The stages up to a stored binding.
fn bind(cx: &mut Context) -> Step<Workload> {
    admitting::release_booking(cx);
    ending::settle_deletion(cx)
        .then(cx, locating::locate)
        .then(cx, ending::clear_namesake)
        .then(cx, claiming::claim)
        .then(cx, binding::draft)
        .then(cx, admitting::admit_edit)
        .then(cx, revising::revise)
        .then(cx, placing::place)
        .then(cx, binding::store)
}
