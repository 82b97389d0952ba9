//! Status on its way back from the members: to the binding, and from there to the template.
//!
//! What belongs here turns the Works' reports into statuses, conditions and the rows of `evenkeel
//! get`, and decides when the members' total of replicas is written back to the template.

pub mod overview;
pub mod progress;
pub mod status;
pub mod syncer;
pub mod vitals;
pub mod work_events;
