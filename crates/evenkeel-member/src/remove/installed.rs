//! Finding the data that would go with a Flux object, however far down it is.

use std::collections::BTreeSet;

use evenkeel_api::{MetadataOnly, WorkloadReference};
use evenkeel_core::object::manifest::{Identity, group};
use evenkeel_core::work::removal::{self, Inhabitant, Tenure};
use evenkeel_runtime::{Client, Error, Remote};
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use serde_json::Value;

/// The first bound claim in the member from which a chain of superiors leads to `installer`.
pub(super) async fn first_claim(
    client: &Client,
    installer: &Value,
) -> Result<Option<Inhabitant>, Error> {
    let Identity { api_version, kind, namespace, name } = Identity::of(installer);
    let is_it = |it: &WorkloadReference| {
        (group(&it.api_version), &*it.kind, &*it.namespace, &*it.name)
            == (group(api_version), kind, namespace, name)
    };
    let mut seen = BTreeSet::new();
    for raw in Remote::namespaced::<PersistentVolumeClaim>(client).list("").await? {
        let MetadataOnly { metadata } = raw.decode()?;
        let mut waiting = removal::superiors(&metadata);
        // A pod's claim is scratch space, which is meant to go with it.
        if waiting.iter().any(|it| it.kind == "Pod") || !removal::is_bound(&raw.decode()?) {
            continue;
        }
        while let Some(next) = waiting.pop() {
            if is_it(&next) {
                let name = format!("PersistentVolumeClaim {}", raw.key());
                return Ok(Some(Inhabitant { name, tenure: Tenure::Members }));
            } else if seen.insert(next.clone()) {
                waiting.extend(superiors_of(client, &next).await?);
            }
        }
    }
    Ok(None)
}

async fn superiors_of(
    client: &Client,
    object: &WorkloadReference,
) -> Result<Vec<WorkloadReference>, Error> {
    let Some(kind) = client.discover(&object.api_version, &object.kind).await? else {
        return Ok(Vec::new());
    };
    let key = kind.key(&object.namespace, &object.name);
    match Remote::new(client.clone(), kind).read::<MetadataOnly>(&key).await {
        // Anyone can write a label, and it need not name anything.
        Err(Error::InvalidName(_)) => Ok(Vec::new()),
        found => Ok(found?.map(|it| removal::superiors(&it.metadata)).unwrap_or_default()),
    }
}
