//! Answering a pass's questions from the member itself, past every cache. Nothing is changed there.

mod diagnosis;
mod line;
mod load;

use std::time::Duration;

use evenkeel_api::{KindName, ObjectKey};
use evenkeel_core::interpret::{kinds, pods};
use evenkeel_core::object::manifest::Identity;
use evenkeel_core::pass::{Answer, Inquiry, Look, Question};
use evenkeel_core::place::runs;
use evenkeel_core::work::census::Census;
use evenkeel_core::work::removal::Nature;
use evenkeel_core::work::update::Update;
use evenkeel_runtime::{Client, Remote, WatchFilter};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::storage::v1::StorageClass;
use serde_json::Value;

pub(crate) use self::line::QuestionLines;
use self::load::{METRIC_WITHIN, Population};
use crate::error::MemberError;
use crate::member::Member;
use crate::{family, readiness, store};

const ANSWER_WITHIN: Duration = Duration::from_secs(3);
/// For a member that has just answered, and may have thousands of pods to list.
const LIST_WITHIN: Duration = Duration::from_secs(15);

/// The member has not answered in time.
pub(crate) struct Silence;

pub(crate) async fn answer(member: &Member, question: &Question) -> Result<Answer, Silence> {
    let client = match member.connection() {
        Ok(client) if !member.view().is_unreachable() => client,
        _ => return Ok(Answer::Failed(MemberError::NoConnection.to_string())),
    };
    let (client, manifest) = (&client, &question.manifest);
    let answer = match question.inquiry {
        Inquiry::Object => {
            let object = within(ANSWER_WITHIN, read_any(client, manifest)).await?;
            object.map(|object| Look::answer(object, Ok(Census::default())))
        }
        Inquiry::Census { is_sized, move_began } => {
            match within(ANSWER_WITHIN, read_copy(member, client, manifest)).await? {
                Ok(copy) => {
                    within(LIST_WITHIN, look_around(member, client, copy, is_sized, move_began))
                        .await?
                }
                Err(error) => Err(error),
            }
        }
        Inquiry::HasBegun => {
            within(ANSWER_WITHIN, has_begun(client, manifest)).await?.map(Answer::Begun)
        }
        Inquiry::Rehearsal => within(ANSWER_WITHIN, rehearse(member, client, manifest))
            .await?
            .map(|()| Answer::Accepted),
        Inquiry::Pods => Ok(Answer::Pods(diagnosis::pods(client, manifest).await?)),
        Inquiry::Load(ref query) => {
            match within(LIST_WITHIN, Population::of(member, client, manifest)).await? {
                Ok(population) => Ok(Answer::Load(population.load(query).await)),
                Err(error) => Err(error),
            }
        }
        Inquiry::WhyNotUp => {
            match within(ANSWER_WITHIN, read_copy(member, client, manifest)).await? {
                Ok(Some(copy)) => Ok(Answer::Cause(diagnosis::cause(client, &copy).await?)),
                absent => absent.map(|_| Answer::Cause(None)),
            }
        }
    };
    Ok(answer.unwrap_or_else(|error| Answer::Failed(error.to_string())))
}

/// The longest that a member takes over an inquiry before it counts as silent.
pub fn time_allowed(inquiry: &Inquiry) -> Duration {
    match inquiry {
        Inquiry::Object | Inquiry::HasBegun | Inquiry::Rehearsal | Inquiry::Pods => ANSWER_WITHIN,
        Inquiry::WhyNotUp => 3 * ANSWER_WITHIN,
        Inquiry::Load(_) => LIST_WITHIN + METRIC_WITHIN,
        Inquiry::Census { .. } => ANSWER_WITHIN + LIST_WITHIN,
    }
}

async fn within<T>(limit: Duration, request: impl Future<Output = T>) -> Result<T, Silence> {
    tokio::time::timeout(limit, request).await.map_err(|_| Silence)
}

async fn read_copy(
    member: &Member,
    client: &Client,
    manifest: &Value,
) -> Result<Option<Value>, MemberError> {
    let copies = member.store(client, Identity::of(manifest)).await?;
    Ok(store::read(&copies, manifest).await?)
}

/// The object may have no Work, so no watch is started for its kind.
async fn read_any(client: &Client, manifest: &Value) -> Result<Option<Value>, MemberError> {
    let (remote, key) = locate(client, manifest).await?;
    Ok(remote.read(&key).await?)
}

async fn look_around(
    member: &Member,
    client: &Client,
    mut copy: Option<Value>,
    is_sized: bool,
    move_began: Timestamp,
) -> Result<Answer, MemberError> {
    if let Some(copy) = &mut copy {
        let rules = member.surroundings().rules(copy);
        readiness::count_pods(client, copy, &rules).await?;
    }
    let census = match &copy {
        None => Ok(Census::default()),
        Some(copy) => match census(client, copy, is_sized, move_began).await {
            Err(error) if error.is_passing() => return Err(error),
            census => census.map_err(|error| error.to_string()),
        },
    };
    Ok(Look::answer(copy, census))
}

/// Reads what a move must know besides the copy itself: its pods, or a claim's storage class.
async fn census(
    client: &Client,
    copy: &Value,
    is_sized: bool,
    move_began: Timestamp,
) -> Result<Census, MemberError> {
    if Nature::of(copy) == Nature::Claim {
        let name = copy.pointer("/spec/storageClassName").and_then(Value::as_str);
        let classes = Remote::cluster_scoped::<StorageClass>(client);
        let class = match name.filter(|it| !it.is_empty()) {
            Some(name) => classes.read(&ObjectKey::cluster_scoped(name)).await?,
            None => None,
        };
        return Ok(Census::of_claim(copy, class.as_ref()));
    }
    // What is neither resized nor known to run pods is not worth a search of its namespace.
    if !is_sized && kinds::of(copy).pod(copy).is_none() {
        return Ok(Census::default());
    }
    let family = family::find(client, copy).await?;
    Ok(Census::of_pods(copy, &family, move_began, Timestamp::now()))
}

async fn has_begun(client: &Client, manifest: &Value) -> Result<bool, MemberError> {
    let object = Identity::of(manifest);
    let (labels, fields) = match object.kind {
        "Pod" => (None, Some(format!("metadata.name={}", object.name))),
        _ if manifest.pointer("/spec/manualSelector").is_some_and(|it| *it == true) => {
            (Some(pods::pod_selector(manifest)), None)
        }
        _ => (Some(format!("job-name={}", object.name)), None),
    };
    let filter = WatchFilter { labels, fields, namespace: None };
    let pods = Remote::namespaced::<Pod>(client).list_matching(object.namespace, &filter).await?;
    Ok(pods.iter().filter_map(|raw| raw.decode().ok()).any(|pod| runs::is_at_work(&pod)))
}

/// Fails as applying the manifest would.
async fn rehearse(member: &Member, client: &Client, manifest: &Value) -> Result<(), MemberError> {
    let (remote, key) = locate(client, manifest).await?;
    match remote.read(&key).await? {
        Some(existing) => {
            match Update::new(manifest, &existing, &member.surroundings().rules(manifest)) {
                Err(error) if !error.is_pending() => return Err(error.into()),
                _ => {}
            }
        }
        None => drop(remote.create_dry(&key.namespace, manifest.clone()).await?),
    }
    Ok(())
}

async fn locate(client: &Client, manifest: &Value) -> Result<(Remote, ObjectKey), MemberError> {
    let Identity { api_version, kind, namespace, name } = Identity::of(manifest);
    let served = client.discover(api_version, kind).await?;
    let served = served.ok_or_else(|| MemberError::NotServed(KindName::new(api_version, kind)))?;
    let key = served.key(namespace, name);
    Ok((Remote::new(client.clone(), served), key))
}
