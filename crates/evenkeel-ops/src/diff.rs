//! Comparing members' copies with their Works.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Context;
use evenkeel_api::{Kind, ObjectKey, Work, WorkloadReference, names};
use evenkeel_core::object::manifest::Identity;
use evenkeel_core::object::meta;
use evenkeel_core::render::content;
use evenkeel_core::view::diff::CopyDiff;
use evenkeel_interpret::{Asker, Webhooks};
use evenkeel_runtime::Remote;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::Secret;
use serde_json::Value;

use crate::reading::HubReader;
use crate::reading::kinds::Kinds;
use crate::reading::members::{Answers, Member, ask_all};

const READS_AT_ONCE: usize = 8;
const WEBHOOK_ANSWER_BYTES: usize = 32 << 20;

/// Every copy of these objects that the members have, or should have.
pub async fn compare<'a>(
    hub: &HubReader,
    members: &[Member],
    workloads: &'a [WorkloadReference],
    patience: Duration,
) -> anyhow::Result<Answers<Vec<(&'a WorkloadReference, CopyDiff)>>> {
    let by_work = BTreeMap::from_iter(
        workloads.iter().map(|it| (names::work(&it.kind, &it.namespace, &it.name), it)),
    );
    let (scripted, hooks, kinds) =
        tokio::try_join!(hub.rules(), hub.hooks(), Kinds::discover(&hub.client))?;
    let webhooks = Webhooks::new(Some(hub.client.clone()), WEBHOOK_ANSWER_BYTES, |_| ());
    let rules = |object: &Value| {
        scripted(object).with_hooks(object, hooks.clone(), || webhooks.caller(Asker::Command))
    };
    let mut works = Vec::from_iter(hub.list::<Work>(Kind::Work, "").await?);
    works.retain(|work| by_work.contains_key(meta::name(&work.metadata)));
    let is_for = |member: &Member, work: &Work| {
        names::cluster_of(meta::namespace(&work.metadata)) == Some(&member.name)
    };
    let concerned = Vec::from_iter(
        members.iter().filter(|it| works.iter().any(|work| is_for(it, work))).cloned(),
    );

    let compare_one = async |member: &Member, work: &Work| {
        let workload =
            by_work.get(meta::name(&work.metadata)).context("a Work is for no object")?;
        let work = match with_content(hub, work).await {
            Ok(work) => work,
            Err(error) => {
                let fault = Some(format!("the hub does not show what it wants: {error}"));
                return Ok((*workload, CopyDiff { fault, ..CopyDiff::default() }));
            }
        };
        let Identity { api_version, kind, namespace, name } =
            Identity::of(work.spec.workload.manifests.first().unwrap_or(&Value::Null));
        let served = kinds
            .exactly(api_version, kind)
            .with_context(|| format!("the hub does not serve {api_version} {kind}"))?;
        let found = member.get(served, namespace, name).await?;
        let diff = webhooks.settle(|| CopyDiff::of(&work, found.as_ref(), rules)).await;
        anyhow::Ok((*workload, diff))
    };
    let compare_all = async |member: &Member| {
        let own = works.iter().filter(|work| is_for(member, work));
        stream::iter(own)
            .map(|work| compare_one(member, work))
            .buffered(READS_AT_ONCE)
            .try_collect()
            .await
    };
    Ok(ask_all(&concerned, patience, compare_all).await)
}

async fn with_content(hub: &HubReader, work: &Work) -> anyhow::Result<Work> {
    let mut work = work.clone();
    for manifest in &mut work.spec.workload.manifests {
        let Some(name) = content::secret_of(manifest) else { continue };
        let key = ObjectKey::new(meta::namespace(&work.metadata), name);
        let stored = Remote::namespaced::<Secret>(&hub.client).read(&key).await?;
        content::restore(
            manifest,
            &stored
                .with_context(|| format!("the Secret {key} with a Work's content is missing"))?,
        );
    }
    Ok(work)
}
