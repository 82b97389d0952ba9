//! Keeping a member's API list current without asking for it every period.

use std::time::Duration;

use evenkeel_api::{ApiEnablement, EnabledResource};
use evenkeel_core::cluster::ApiList;
use evenkeel_runtime::{Client, Error, Remote, ServedKind, watch_for_changes};
use futures::{FutureExt, StreamExt, stream};
use k8s_openapi::apimachinery::pkg::version::Info;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

const GROUPS_AT_ONCE: usize = 8;
/// Lets a burst of CRDs share one listing.
const COALESCE: Duration = Duration::from_secs(1);
/// A server's discovery pages lag behind its CRDs, so each change is looked at a second time.
const SECOND_LOOK: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_secs(30);
/// Catches what no watch announces, such as an upgrade.
const REFRESH: Duration = Duration::from_secs(300);

/// Passes each listing to `listed`, until the future is dropped.
pub(crate) async fn follow_apis(client: Client, listed: impl Fn(Result<ApiList, Error>)) {
    let changed = Notify::new();
    let changes_of = |api_version, kind, plural| {
        let remote = Remote::new(client.clone(), ServedKind::new(api_version, kind, plural, false));
        watch_for_changes(remote, || changed.notify_one())
    };
    let listings = async {
        let mut just_changed = false;
        loop {
            let listing = list_apis(&client).await;
            let wait = match &listing {
                _ if just_changed => SECOND_LOOK,
                Ok(list) if list.is_complete() => REFRESH,
                _ => RETRY,
            };
            listed(listing);
            just_changed = timeout(wait, changed.notified()).await.is_ok();
            if just_changed {
                sleep(COALESCE).await;
                let _covered_by_the_next_listing = changed.notified().now_or_never();
            }
        }
    };
    tokio::join!(
        changes_of(
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            "customresourcedefinitions"
        ),
        changes_of("apiregistration.k8s.io/v1", "APIService", "apiservices"),
        listings,
    );
}

async fn list_apis(client: &Client) -> Result<ApiList, Error> {
    let (version, names) =
        tokio::try_join!(client.get_json::<Info>("/version"), client.api_versions())?;
    let groups = stream::iter(names.clone()).map(|name| list_group(client, name));
    let groups: Vec<_> = groups.buffered(GROUPS_AT_ONCE).collect().await;
    let unread = names.into_iter().zip(&groups).filter(|(_, group)| group.is_err());
    let unread = unread.map(|(name, _)| name).collect();
    let served = groups.into_iter().filter_map(|group| group.ok()?).collect();
    Ok(ApiList::new(version.git_version, served, unread))
}

async fn list_group(client: &Client, name: String) -> Result<Option<ApiEnablement>, Error> {
    let Some(resources) = client.resources(&name).await? else { return Ok(None) };
    let resources =
        resources.into_iter().map(|found| EnabledResource { name: found.name, kind: found.kind });
    Ok(Some(ApiEnablement { group_version: name, resources: resources.collect() }))
}
