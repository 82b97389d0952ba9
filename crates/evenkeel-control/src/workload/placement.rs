//! Writing the binding: its contents, its placement and any move, in one request.

use std::sync::Arc;
use std::time::Instant;

use evenkeel_api::Binding;
use evenkeel_core::holding::Holding;
use evenkeel_core::moves::Record;
use evenkeel_core::placing::{self, Copies, History, Order, Refusal};
use evenkeel_core::rebalance::Shares;
use evenkeel_core::render::Renderer;
use evenkeel_core::template::Template;
use evenkeel_core::{autoscale, bind, claim, suspension};
use evenkeel_runtime::{Error, ObjectKey, Part, Severity};
use jiff::Timestamp;

use super::{Pass, claiming, holdings};
use crate::hub::{Hub, Located, StoredPolicy, Subject};
use crate::rebalancer;

pub(super) async fn store<'h>(
    hub: &'h Hub,
    key: &'h ObjectKey,
    located: Located,
    policy: Option<Arc<StoredPolicy>>,
    stored: Option<Binding>,
    order: Option<&Order>,
) -> Result<Pass<'h>, Error> {
    let (template, works) = (&located.template, hub.works_of(key)?);
    let holdings = holdings(&works);
    let blank = || bind::blank(template, &uuid::Uuid::new_v4().to_string());
    let mut binding = stored.clone().unwrap_or_else(blank);
    let (mut refusal, mut script_error) = (None, None);
    if let Some(policy) = &policy {
        script_error = bind::refresh(&mut binding, template, &policy.0).err();
        if order.is_some() {
            let resource = binding.spec.resource.clone();
            History::forget(&mut binding, |id| rebalancer::awaits(hub, id, &resource));
        }
        let copies = Copies {
            holdings: &holdings,
            retention_ends: retention_ends(hub, template, &holdings),
        };
        refusal = match &script_error {
            Some(error) if !matches!(order, Some(Order::Abort { .. })) => {
                Some(placing::refuse(&mut binding, error, order))
            }
            _ => place(hub, key, &mut binding, copies, order),
        };
    } else {
        claim::mark(&mut binding.metadata, None);
    }

    let store = hub.bindings.store(key);
    let reply = match &stored {
        Some(old) => store.update(&old.metadata, Part::Main, (old, &binding)).await,
        None => store.create(&key.namespace, &binding).await.map(Some),
    };
    if let Some(reply) = reply.inspect_err(|error| claiming::tell_unbound(hub, template, error))? {
        binding = reply.decode()?;
        stored.inspect(|old| announce(hub, template, (old, &binding), &holdings));
    }
    if let Some(unplaced) = suspension::withdrawn(&binding, &holdings)
        && let Some(reply) =
            store.update(&binding.metadata, Part::Main, (&binding, &unplaced)).await?
    {
        binding = reply.decode()?;
    }
    Ok(Pass { hub, key, located, policy, binding, works, holdings, refusal, script_error })
}

/// Decides and books under one lock, so that no two workloads are given the same room.
fn place(
    hub: &Hub,
    key: &ObjectKey,
    binding: &mut Binding,
    copies: Copies,
    order: Option<&Order>,
) -> Option<Refusal> {
    let mut ledger = hub.ledger.lock();
    // This also undoes the booking of a placement that could not be stored.
    ledger.book(key, binding, copies.holdings, Instant::now());
    let reserved = ledger.reserved(|cluster| hub.fleet.surveyed_at(cluster));
    let clusters = hub.fleet.clusters();
    let clusters: Vec<_> = clusters.iter().map(AsRef::as_ref).collect();
    let fleet = placing::Fleet {
        clusters: &clusters,
        reserved: &reserved,
        demand: ledger.demand(),
        now: Timestamp::now(),
    };
    let outcome = placing::place(binding, copies, &fleet, order);
    ledger.book(key, binding, copies.holdings, Instant::now());
    outcome.err().as_ref().map(Refusal::from)
}

fn retention_ends(hub: &Hub, template: &Template, holdings: &[Holding]) -> bool {
    let mut retained = holdings.iter().filter(|held| held.retained && !held.leaving).peekable();
    if retained.peek().is_none() {
        return false;
    }
    let overrides = hub.overrides.reaching(template.identity().namespace);
    let overrides: Vec<_> = overrides.iter().map(|(_, stored)| &stored.0).collect();
    let renderer = Renderer::new(template, &overrides);
    let mut clusters = retained.filter_map(|held| hub.fleet.cluster(&held.cluster));
    clusters.any(|cluster| !renderer.retains_replicas(&cluster))
}

fn announce(
    hub: &Hub,
    template: &Template,
    (old, new): (&Binding, &Binding),
    holdings: &[Holding],
) {
    if let Some(message) = autoscale::overruled(old, new, holdings) {
        hub.tell(Subject::template(template), Severity::Warning, "ReplicasRetained", message);
    }
    if let (None, Some(record)) = (Record::of(old), Record::of(new)) {
        let message =
            format!("Moving from {} to {}.", Shares(&record.from), Shares(&new.spec.clusters));
        hub.tell(Subject::binding(&new.metadata), Severity::Normal, "MoveStarted", message);
    }
}
