//! The hub's part for a Work that an agent serves: telling the agent what it may not read.

use evenkeel_api::{Lookup, Work};
use evenkeel_core::facts::RemovalDue;
use evenkeel_core::work::removal::RemovalOrder;
use evenkeel_runtime::Next;

use crate::error::MemberError;
use crate::member::Member;
use crate::remove::{self, Flow};

/// The Work stays with the hub only if the agent cannot reach its member, or the hub its agent.
pub(crate) async fn attend(member: &Member, work: &mut Work) -> Result<Flow, MemberError> {
    let mut briefed = work.metadata.clone();
    member.hub.briefing(work).note_on(&mut briefed);
    if RemovalDue::of(work, &member.view()) == RemovalDue::UnlessItsNamespaceStays {
        match member.hub.its_namespace(work).await? {
            Lookup::Found(()) => return remove::release(member, work).await,
            Lookup::Absent => RemovalOrder::write(Some(RemovalOrder::Deleted), &mut briefed),
            Lookup::Unknown => {}
        }
    }
    if let Some(stored) = member.hub.works().store_metadata(&work.metadata, &briefed).await? {
        work.metadata = stored;
    }
    Ok(if member.view().is_reachable() { Flow::Done(Next::OnChange) } else { Flow::Stays(None) })
}
