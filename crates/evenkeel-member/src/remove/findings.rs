//! Looking around a copy in its member, past every cache, for what its deletion would cost.

use evenkeel_api::MetadataOnly;
use evenkeel_core::interpret::pods;
use evenkeel_core::object::manifest::{self, Identity};
use evenkeel_core::work::removal::{self, Findings, Inhabitant, Nature};
use evenkeel_runtime::{Client, Error, Remote, ServedKind, WatchFilter};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIGroupList;
use serde_json::Value;

use super::installed;
use crate::family::{list, pods};
use crate::member::Member;

const REQUESTS_AT_ONCE: usize = 8;

pub(crate) async fn around(
    member: &Member,
    client: &Client,
    object: &Value,
) -> Result<Findings, Error> {
    let Identity { namespace, name, .. } = Identity::of(object);

    let mut found = Findings::default();
    match Nature::of(object) {
        Nature::Namespace => {
            let kinds = namespaced_kinds(client).await?;
            found.contents = Some(contents(member, client, &kinds, name).await?);
        }
        Nature::Definition => {
            if let Some(kind) = defined_kind(object) {
                found.contents = Some(contents(member, client, &[kind], "").await?);
            }
        }
        Nature::Installer => {
            found.contents = Some(Vec::from_iter(installed::first_claim(client, object).await?));
        }
        Nature::Schedule => {
            let jobs = list(&Remote::namespaced::<Job>(client), namespace, &WatchFilter::default())
                .await?;
            let is_active = |job: &&Value| pods::is_owner(object, job) && pods::is_unfinished(job);
            // An AdvancedCronJob's runs may be BroadcastJobs, which only its status names.
            let other_run = || {
                let run = object.pointer("/status/active/0").filter(|it| it["kind"] != "Job")?;
                Some(format!("{} {}", run["kind"].as_str()?, run["name"].as_str()?))
            };
            found.user = jobs.iter().find(is_active).map(manifest::title).or_else(other_run);
        }
        Nature::Needed | Nature::Claim | Nature::Volume | Nature::Replaceable => {
            found.user = pods::<Value>(client, namespace, "")
                .await?
                .iter()
                .find(|pod| pods::needs(pod, object))
                .map(pod_title)
                .or_else(|| member.surroundings().next_user(object));
            found.hub_is_clearing = member.surroundings().workload_in(namespace).is_some();
        }
    }
    Ok(found)
}

/// For a pod from a list, which has no `kind`.
pub(crate) fn pod_title(pod: &Value) -> String {
    format!("Pod {}", Identity::of(pod).name)
}

async fn contents(
    member: &Member,
    client: &Client,
    kinds: &[ServedKind],
    namespace: &str,
) -> Result<Vec<Inhabitant>, Error> {
    let work_keeps = |name: &str| member.surroundings().keeps_for_good(name);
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
