//! Status on its way back from the members: to the binding, and from there to the template.

pub mod overview;
pub mod progress;
pub mod status;
pub mod syncer;
pub mod work_events;
