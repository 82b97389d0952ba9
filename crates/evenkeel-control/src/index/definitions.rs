//! What its CRD says about each custom kind that is watched. Only that CRD is watched, and only a
//! few paths of it are kept.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use evenkeel_api::KindName;
use evenkeel_core::interpret::rules::{Definition, Definitions};
use evenkeel_runtime::{CacheChange, Client, Error, Remote, ServedKind, Store, WatchFilter, Whole};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use parking_lot::{Mutex, RwLock};
use tokio::time::timeout;

const KNOWN_WITHIN: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct KindDefinitions(RwLock<BTreeMap<KindName, Watched>>);

struct Watched {
    /// It outlasts a deleted CRD, whose last objects may still be in the index.
    latest: Arc<Mutex<Definition>>,
    _watch: Store<Whole<Definitions>>,
}

impl KindDefinitions {
    /// Returns once the definition is known. No template of the kind may be seen before that, since
    /// one that is divided would be taken for one that goes whole.
    pub(super) async fn watch(
        &self,
        hub: &Client,
        (kind, served): (&KindName, &ServedKind),
        changed: impl Fn() + Send + Sync + 'static,
    ) -> Result<(), Error> {
        if !Definitions::may_cover(&kind.api_version) {
            return Ok(());
        }
        let (key, latest) = (served.definition(), Arc::<Mutex<Definition>>::default());
        let (kept, api_version) = (latest.clone(), kind.api_version.clone());
        let listener = move |change: CacheChange<Whole<Definitions>>| {
            let CacheChange::Object { new: Some(crd), .. } = change else { return };
            let Some(new) = crd.0.of(&api_version) else { return };
            let old = std::mem::replace(&mut *kept.lock(), new.clone());
            if old != new {
                changed();
            }
        };
        let remote = Remote::cluster_scoped::<CustomResourceDefinition>(hub);
        let watch = Store::watch(remote, WatchFilter::named(&key), listener);
        if timeout(KNOWN_WITHIN, watch.synced()).await.is_err() || watch.get(&key).is_unknown() {
            let cause = format!("the CRD {key} cannot be read, so its objects stay as they are");
            return Err(Error::Unreachable { server: "the hub".into(), cause });
        }
        self.0.write().insert(kind.clone(), Watched { latest, _watch: watch });
        Ok(())
    }

    pub(super) fn unwatch(&self, kind: &KindName) {
        self.0.write().remove(kind);
    }

    pub(super) fn of(&self, kind: &KindName) -> Definition {
        self.0.read().get(kind).map(|it| it.latest.lock().clone()).unwrap_or_default()
    }
}
