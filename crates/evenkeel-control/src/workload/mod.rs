//! One pass takes a template all the way: claim, bind, place, step, render, report.
//!
//! Each stage reads what the one before has written, so one write can serve several of them.

mod claiming;
mod companions;
mod confirming;
mod deletion;
mod dependencies;
mod descheduling;
mod diagnosis;
mod dispatch;
mod eviction;
pub(crate) mod lingering;
mod placement;
mod reporting;
mod scouting;
mod scripts;
mod sending;
mod successes;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use evenkeel_api::{Binding, Work};
use evenkeel_core::binding::dependencies::Parent;
use evenkeel_core::binding::history::Refusal;
use evenkeel_core::interpret::rules::ScriptError;
use evenkeel_core::object::meta;
use evenkeel_core::place::bind;
use evenkeel_core::place::placing::Instruction;
use evenkeel_core::work::holding::Holding;
use evenkeel_runtime::{Error, Lookup, Next, ObjectKey};
use jiff::Timestamp;

use self::deletion::Ending;
pub(crate) use self::eviction::Turns;
use crate::hub::{Hub, Located, StoredPolicy};

/// A workload whose binding is stored.
struct Pass<'h> {
    hub: &'h Hub,
    key: &'h ObjectKey,
    located: Located,
    /// Without one, the Works stay as they were last rendered.
    policy: Option<Arc<StoredPolicy>>,
    binding: Binding,
    works: Vec<Work>,
    holdings: Vec<Holding>,
    /// Clusters that the placement has left, and whose copies pods may still use.
    lingering: BTreeSet<String>,
    /// Why the placement that is due could not be made.
    refusal: Option<Refusal>,
    /// The first script that has failed in this pass. The report shows it.
    script_error: Option<ScriptError>,
    /// The bindings that depend on this object.
    parents: Vec<(ObjectKey, Parent)>,
    /// When one of the placement's timers runs out.
    next: Next,
}

pub(crate) async fn reconcile(hub: Arc<Hub>, key: ObjectKey) -> Result<Next, Error> {
    let _only_pass = hub.passes.lock(key.clone()).await;
    let mut pass = match bind(&hub, &key, None).await? {
        Ok(pass) => pass,
        Err(next) => return Ok(next),
    };
    let dispatched = pass.dispatch().await?;
    let next = pass.report(&dispatched).await?;
    pass.note_successes(&dispatched);
    dependencies::wake_parents(&hub, &pass.parents);
    dispatched.error.map_or(Ok(next.or_sooner(pass.next)), Err)
}

/// Places a workload for a rebalancer, under its present policy. Its own queue does the rest.
pub(crate) async fn serve(hub: &Hub, key: &ObjectKey, order: &Instruction) -> Result<(), Error> {
    let _only_pass = hub.passes.lock(key.clone()).await;
    bind(hub, key, Some(order)).await.map(drop)
}

/// Books what was promised before this process started, so that its first decisions know of it.
pub(crate) fn rebuild_ledger(hub: &Hub) {
    let now = (Instant::now(), Timestamp::now());
    for (key, stored) in hub.bindings.all() {
        if let (Ok(binding), Ok(works)) = (stored.packed.unpack(), hub.works_of(&key)) {
            hub.ledger.lock().book(&key, &binding, &holdings(&works), now);
        }
    }
}

pub(crate) fn holdings(works: &[Work]) -> Vec<Holding> {
    works.iter().map(Holding::of).collect()
}

/// The stages up to a stored binding, or when to look again if there is none to go on with.
async fn bind<'h>(
    hub: &'h Hub,
    key: &'h ObjectKey,
    order: Option<&Instruction>,
) -> Result<Result<Pass<'h>, Next>, Error> {
    hub.bindings.store(key).settle_doubts().await?;
    hub.works.settle_doubts().await?;
    let mut stored: Option<Binding> = match hub.bindings.get(key) {
        Lookup::Found(stored) => Some(stored.packed.unpack()?),
        Lookup::Unknown => return Ok(Err(Next::OnChange)),
        Lookup::Absent => {
            deletion::forget(hub, key);
            None
        }
    };
    let mut successor = None;
    if let Some(binding) = stored.as_ref().filter(|it| meta::is_terminating(&it.metadata)) {
        match deletion::end(hub, key, binding).await? {
            Ending::Finalized | Ending::Awaited => return Ok(Err(Next::OnChange)),
            Ending::Reborn(binding) => (stored, successor) = (None, Some(*binding)),
            Ending::Deferred => {}
        }
    }
    let known = stored.as_ref().or(successor.as_ref());
    let Some(located) = claiming::locate(hub, key, known).await? else {
        match (&stored, &successor) {
            (Some(binding), _) => deletion::without_template(hub, key, binding).await?,
            (None, Some(binding)) => {
                drop(hub.bindings.store(key).create(&key.namespace, binding).await?)
            }
            (None, None) => deletion::attend_orphans(hub, key).await?,
        }
        return Ok(Err(Next::OnChange));
    };
    if deletion::clear_namesake(hub, key, stored.as_ref(), &located.template).await? {
        return Ok(Err(Next::After(Duration::ZERO)));
    }
    let (located, policy) = claiming::claim(hub, key, located, known).await?;
    let parents = dependencies::parents(hub, &located.template, known);
    let works = hub.works_of(key)?;
    let (holdings, next) = (holdings(&works), Next::OnChange);
    let has_copies = holdings.iter().any(|held| !held.leaving);
    let is_needed =
        (has_copies || !parents.is_empty()) && !meta::is_terminating(&located.template.meta);
    if policy.is_none() && known.is_none() && !is_needed {
        return Ok(Err(Next::OnChange));
    }
    let binding = known.cloned().unwrap_or_else(|| {
        let mut blank = bind::blank(&located.template, &uuid::Uuid::new_v4().to_string());
        // A dependency's copies are where its parents are, and need no placement to stay.
        if has_copies {
            bind::resume(
                &mut blank,
                &located.template,
                if policy.is_some() || parents.is_empty() { &holdings } else { &[] },
            );
        }
        blank
    });
    let mut pass = Pass {
        hub,
        key,
        located,
        policy,
        binding,
        works,
        holdings,
        lingering: BTreeSet::new(),
        refusal: None,
        script_error: None,
        parents,
        next,
    };
    match pass.store_binding(stored.as_ref(), order).await {
        // The template is about to go the way of its binding.
        Err(error) if error.is_namespace_terminating() => Ok(Err(Next::OnChange)),
        stored => stored.map(|()| Ok(pass)),
    }
}
