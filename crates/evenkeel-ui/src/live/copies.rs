//! The hub's Works, which only plans and explanations need. They are watched from the first of those on.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use anyhow::ensure;
use evenkeel_api::{Kind, ObjectKey, Work, names};
use evenkeel_core::rebalance::plan::Snapshot;
use evenkeel_core::view::remainder::Remainder;
use evenkeel_core::work::holding::Holding;
use evenkeel_core::work::owner;
use evenkeel_ops::reading::Sight;
use evenkeel_runtime::{Cached, RawObject, Store};
use jiff::Timestamp;
use tokio::task::spawn_blocking;
use tokio::time::Instant;

use super::Live;
use super::mirror::{follow, may_follow};

#[derive(Default)]
pub(super) struct Copies(OnceLock<Store<Held>>);

/// A Work, without its manifest.
struct Held {
    binding: Option<ObjectKey>,
    holding: Holding,
}

impl Cached for Held {
    type Tag = ();

    fn reduce(object: &RawObject) -> Result<Self, serde_json::Error> {
        let work: Work = object.decode()?;
        let binding = owner::binding_of(&work.metadata)
            .map(|(namespace, name)| ObjectKey::new(namespace, name));
        Ok(Self { binding, holding: Holding::of(&work) })
    }
}

impl Live {
    /// What `HubReader::sight` would list. With `as_of`, the hub is listed again, so that no write
    /// before then can be missed.
    pub(crate) async fn sight(&self, as_of: Option<Instant>) -> anyhow::Result<Sight> {
        let (works, ()) = tokio::join!(self.works(as_of), self.mirror.catch_up(as_of));
        let works = works?.map(|store| store.all());
        let (is_whole, workloads) = (works.is_some(), self.mirror.workloads());
        let clusters = if is_whole { self.mirror.clusters() } else { Vec::new() };
        let assemble = move || {
            let bindings: Vec<_> =
                workloads.iter().map(|it| it.binding()).collect::<Result<_, _>>()?;
            let copies = works.into_iter().flatten().filter_map(|(_, held)| {
                let ObjectKey { namespace, name } = held.binding.as_ref()?;
                Some(((namespace.to_string(), name.to_string()), held.holding.clone()))
            });
            let clusters = clusters.into_iter().map(Arc::unwrap_or_clone).collect();
            let snapshot = Snapshot::new(clusters, bindings, copies, Timestamp::now());
            Ok(Sight { snapshot, is_whole })
        };
        spawn_blocking(assemble).await?
    }

    /// The same for a drain, which moves the workloads of every namespace.
    pub(crate) async fn sight_for_drain(&self, as_of: Option<Instant>) -> anyhow::Result<Sight> {
        ensure!(
            self.mirror.namespace.is_none(),
            "to plan a drain takes the right to watch the bindings of every namespace"
        );
        self.sight(as_of).await
    }

    /// What a drain still waits for. `None` if the caller may not see that.
    pub(super) async fn remainder(&self, name: &str) -> anyhow::Result<Option<Remainder>> {
        let Some((works, cluster)) = self.works(None).await?.zip(self.mirror.cluster(name)) else {
            return Ok(None);
        };
        let (works, mirror, name) = (
            works.in_namespace(&names::execution_namespace(name)),
            self.mirror.clone(),
            name.to_owned(),
        );
        let count = move || {
            let copies = works.iter().filter_map(|(_, held)| {
                let key = held.binding.as_ref()?;
                Some(((&*key.namespace, &*key.name), held.holding.clone()))
            });
            let copies = BTreeMap::from_iter(copies);
            let concerned = mirror.workloads().into_iter().filter(|it| {
                let key = it.key();
                it.is_on(&name) || copies.contains_key(&(&*key.namespace, &*key.name))
            });
            let bindings: Vec<_> = concerned.map(|it| it.binding()).collect::<Result<_, _>>()?;
            Ok(Some(Remainder::of(&cluster, bindings.iter(), copies)))
        };
        spawn_blocking(count).await?
    }

    /// The right is asked for each time, since an operator loses it while a Work holds a Secret.
    async fn works(&self, as_of: Option<Instant>) -> anyhow::Result<Option<&Store<Held>>> {
        if !self.mirror.is_whole() || !may_follow(&self.hub, Kind::Work, "").await? {
            return Ok(None);
        }
        let store = self.copies.0.get_or_init(|| follow(&self.hub, Kind::Work));
        // A listing that is under way may have failed once, and gets more time for its next try.
        let behind_since = store.catching_up_since().or_else(|| Some(store.failure()?.at));
        store.catch_up(as_of.max(behind_since).max(self.pulse.regained())).await;
        Ok(Some(store))
    }
}
