//! The hub, as the code for one member sees it. The control plane and the agent share all of this.

pub mod errand;
mod events;
pub mod invitation;
mod rulebook;
mod stored;
mod upstream;
mod works;

pub use self::events::Events;
pub use self::rulebook::{Rulebook, StoredHooks};
pub use self::stored::{ContentSecret, StoredCustomization, StoredWork, tenant_of};
pub use self::upstream::{Duty, Upstream};
pub use self::works::HubWorks;
pub use evenkeel_interpret::{Asker, Webhooks};
