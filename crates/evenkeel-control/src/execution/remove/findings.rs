//! Looking around a copy in its member, past every cache, for what its deletion would cost.

use evenkeel_api::{Work, condition, names};
use evenkeel_core::interpret::kinds::{self, Run};
use evenkeel_core::interpret::pods;
use evenkeel_core::object::manifest::Identity;
use evenkeel_core::work::holding::Holding;
use evenkeel_core::work::removal::{self, Findings, Inhabitant, Nature};
use evenkeel_runtime::{Client, Error, ObjectKey, Remote, ServedKind, WatchFilter};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIGroupList;
use serde_json::Value;

use crate::execution::family::{list, pods};
use crate::execution::members::Member;
use crate::hub::{Hub, MetadataOnly};
use crate::setup;

const REQUESTS_AT_ONCE: usize = 8;

pub(super) async fn around(
    hub: &Hub,
    member: &Member,
    client: &Client,
    object: &Value,
) -> Result<Findings, Error> {
    let Identity { namespace, name, .. } = Identity::of(object);
    let space = names::execution_namespace(&member.name);
    let mut found = Findings::default();
    match Nature::of(object) {
        Nature::Namespace => {
            let kinds = namespaced_kinds(client).await?;
            found.contents = Some(contents(hub, client, &space, &kinds, name).await?);
        }
        Nature::Definition => {
            if let Some(kind) = defined_kind(object) {
                found.contents = Some(contents(hub, client, &space, &[kind], "").await?);
            }
        }
        Nature::Schedule => {
            let jobs =
                list(&setup::namespaced::<Job>(client), namespace, &WatchFilter::default()).await?;
            let is_active = |job: &&Value| pods::is_owner(object, job) && pods::is_unfinished(job);
            found.user = jobs.iter().find(is_active).map(title);
        }
        Nature::Needed | Nature::Claim | Nature::Volume | Nature::Replaceable => {
            found.user = pods::<Value>(client, namespace, "")
                .await?
                .iter()
                .find(|pod| pods::needs(pod, object))
                .map(pod_title)
                .or_else(|| next_user(hub, &space, object));
            found.hub_is_clearing = workload_in(hub, member, namespace).is_some();
        }
    }
    Ok(found)
}

/// A workload that stays, and whose next pod will need the object. It may have none just now.
fn next_user(hub: &Hub, space: &str, object: &Value) -> Option<String> {
    let namespace = Identity::of(object).namespace;
    let works = hub.works.in_namespace(space);
    let is_beside = |key: &ObjectKey| key.namespace == namespace && hub.runs_pods(key);
    let staying = works
        .iter()
        .filter(|(_, it)| !it.is_unwanted() && it.binding.as_ref().is_some_and(is_beside));
    staying.filter_map(|(_, stored)| stored.packed.unpack().ok()).find_map(|work| {
        let manifest = work.spec.workload.manifests.first()?;
        (pods::needs(kinds::of(manifest).pod(manifest)?, object)
            && Holding::of(&work).run() != Some(Run::Finished))
        .then(|| title(manifest))
    })
}

/// The binding of a workload that still has a Work in this namespace of the member.
pub(super) fn workload_in(hub: &Hub, member: &Member, namespace: &str) -> Option<ObjectKey> {
    let works = hub.works.in_namespace(&names::execution_namespace(&member.name));
    let mut bindings = works.iter().filter_map(|(_, work)| work.binding.as_ref());
    bindings.find(|it| it.namespace == namespace && hub.runs_pods(it)).cloned()
}

pub(super) fn title(object: &Value) -> String {
    let Identity { kind, name, .. } = Identity::of(object);
    format!("{kind} {name}")
}

/// For a pod from a list, which has no `kind`.
pub(super) fn pod_title(pod: &Value) -> String {
    format!("Pod {}", Identity::of(pod).name)
}

async fn contents(
    hub: &Hub,
    client: &Client,
    space: &str,
    kinds: &[ServedKind],
    namespace: &str,
) -> Result<Vec<Inhabitant>, Error> {
    let work_keeps = |name: &str| {
        let work: Work =
            hub.works.get(&ObjectKey::new(space, name)).found()?.packed.unpack().ok()?;
        let kept = condition::find(&work.status.conditions, removal::KEPT);
        Some(kept.is_some_and(removal::is_for_good) && !removal::is_leaving(&work.metadata))
    };
    // An object of a CRD's kind stays with its owner if the CRD goes alone.
    let is_judged =
        |owner: &str| !namespace.is_empty() && kinds.iter().any(|it| it.resource.kind == owner);
    let of_kind = |served: ServedKind| async move {
        let kind = served.resource.clone();
        let listed = Remote::new(client.clone(), served).list(namespace).await?;
        let content = |raw: &evenkeel_runtime::RawObject| {
            let MetadataOnly { metadata } = raw.decode()?;
            let tenure =
                removal::tenure((&kind.api_version, &kind.kind), &metadata, is_judged, work_keeps);
            Ok(Inhabitant { name: format!("{} {}", kind.kind, raw.key()), tenure })
        };
        listed.iter().map(content).collect::<Result<Vec<_>, Error>>()
    };
    stream::iter(kinds.to_vec()).map(of_kind).buffered(REQUESTS_AT_ONCE).try_concat().await
}

/// Every kind that a namespace's deletion would delete. A group that does not answer is an error.
async fn namespaced_kinds(client: &Client) -> Result<Vec<ServedKind>, Error> {
    let groups = client.get_json::<APIGroupList>("/apis").await?.groups;
    let versions = groups.into_iter().flat_map(|group| group.versions).map(|it| it.group_version);
    let of_version = |version: String| async move {
        let served = client.resources(&version).await?.into_iter().flatten();
        let has = |verbs: &[String], verb| verbs.iter().any(|it| it == verb);
        let stored =
            served.filter(|it| it.namespaced && has(&it.verbs, "list") && has(&it.verbs, "delete"));
        let kinds = stored
            .filter(|it| it.kind != "Event")
            .map(|it| ServedKind::new(&version, &it.kind, &it.name, true));
        Ok::<_, Error>(kinds.collect::<Vec<_>>())
    };
    let versions = Vec::from_iter(["v1".to_owned()].into_iter().chain(versions));
    stream::iter(versions).map(of_version).buffered(REQUESTS_AT_ONCE).try_concat().await
}

fn defined_kind(definition: &Value) -> Option<ServedKind> {
    let text = |pointer| definition.pointer(pointer)?.as_str();
    let versions = definition.pointer("/spec/versions")?.as_array()?;
    let version = versions.iter().find(|it| it["served"] == true)?["name"].as_str()?;
    let api_version = format!("{}/{version}", text("/spec/group")?);
    let is_namespaced = text("/spec/scope")? == "Namespaced";
    Some(ServedKind::new(
        &api_version,
        text("/spec/names/kind")?,
        text("/spec/names/plural")?,
        is_namespaced,
    ))
}
