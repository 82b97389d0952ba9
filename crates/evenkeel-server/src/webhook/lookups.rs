//! What a review needs to know of the hub.

use std::time::{Duration, Instant};

use evenkeel_api::{Customization, Kind, KindName, MetadataOnly, ObjectKey, ObjectMeta, names};
use evenkeel_core::admission::{References, Warning};
use evenkeel_core::interpret::rules::{Definitions, Hook};
use evenkeel_core::object::meta;
use evenkeel_runtime::{Client, Error, Remote};
use k8s_openapi::api::authentication::v1::UserInfo;
use k8s_openapi::api::core::v1::ServiceAccount;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use parking_lot::Mutex;

/// Clusters are large, so a burst of policies that name only known ones shares one listing.
const NAMES_FRESH_FOR: Duration = Duration::from_secs(5);
/// A warning is not worth failing a write for.
const WARN_WITHIN: Duration = Duration::from_secs(3);

pub(super) struct Lookups {
    hub: Client,
    cluster_names: Mutex<Option<(Instant, Vec<String>)>>,
}

impl Lookups {
    pub(super) fn new(hub: Client) -> Self {
        Self { hub, cluster_names: Mutex::default() }
    }

    /// Read past every cache, since one `kubectl apply` may bring two that conflict.
    pub(super) async fn customizations(&self) -> Result<Vec<Customization>, Error> {
        let stored = Remote::ours(&self.hub, Kind::ResourceInterpreterCustomization);
        stored.list("").await?.iter().map(|raw| Ok(raw.decode()?)).collect()
    }

    pub(super) async fn clusters(&self) -> Result<Vec<ObjectMeta>, Error> {
        let listed = match Remote::ours(&self.hub, Kind::Cluster).list("").await {
            // The CRD of Clusters has been deleted already, so there are none.
            Err(error) if error.is_not_found() => Vec::new(),
            listed => listed?,
        };
        listed.iter().map(|raw| Ok(raw.decode::<MetadataOnly>()?.metadata)).collect()
    }

    /// Deletes the service account behind a join token, and says whether this call was the one that did.
    pub(super) async fn spend(&self, user: &UserInfo) -> Result<bool, Error> {
        let name =
            user.username.as_deref().and_then(|it| it.strip_prefix(&names::cluster_account("")));
        let key = ObjectKey::new(names::CLUSTER_NAMESPACE, name.unwrap_or_default());
        Remote::namespaced::<ServiceAccount>(&self.hub)
            .take(&key, user.uid.as_deref().unwrap_or_default())
            .await
    }

    /// What cannot be looked up in time gets no warning.
    pub(super) async fn warnings(&self, named: &References<'_>) -> Vec<Warning> {
        let mut warnings = Vec::new();
        let look = async {
            if !self.were_just_listed(named)
                && let Ok(clusters) = self.clusters().await
            {
                let known = Vec::from_iter(clusters.iter().map(|it| meta::name(it).to_owned()));
                warnings.extend(named.unknown_clusters(&known));
                *self.cluster_names.lock() = Some((Instant::now(), known));
            }
            warnings.extend(self.indivisible_kinds(named).await.unwrap_or_default());
        };
        let _or_do_without = tokio::time::timeout(WARN_WITHIN, look).await;
        warnings
    }

    async fn indivisible_kinds(&self, named: &References<'_>) -> Result<Vec<Warning>, Error> {
        let (kinds, mut scaled) = (named.divided_kinds(), Vec::new());
        if kinds.is_empty() {
            return Ok(Vec::new());
        }
        for kind in kinds {
            scaled.extend(self.has_scale(&kind).await?.then_some(kind));
        }
        let configurations = Remote::ours(&self.hub, Kind::ResourceInterpreterWebhookConfiguration);
        let listed = configurations.list("").await?;
        let hooks = listed.iter().filter_map(|raw| raw.decode().ok()).flat_map(Hook::all_of);
        let hooks = Vec::from_iter(hooks);
        Ok(named.indivisible_kinds(&self.customizations().await?, &hooks, &scaled))
    }

    async fn has_scale(&self, KindName { api_version, kind }: &KindName) -> Result<bool, Error> {
        let Some(served) = self.hub.discover(api_version, kind).await? else { return Ok(false) };
        let all = Remote::cluster_scoped::<CustomResourceDefinition>(&self.hub);
        let crd: Option<Definitions> = all.read(&served.definition()).await?;
        Ok(crd.and_then(|it| it.of(api_version)).is_some_and(|it| it.has_scale()))
    }

    fn were_just_listed(&self, named: &References) -> bool {
        let listed = self.cluster_names.lock();
        let fresh = listed.iter().filter(|(at, _)| at.elapsed() < NAMES_FRESH_FOR);
        let known = fresh.flat_map(|(_, names)| names);
        named.clusters().all(|name| known.clone().any(|it| it == name))
    }
}
