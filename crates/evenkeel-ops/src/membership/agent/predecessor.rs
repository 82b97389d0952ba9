//! Retiring what served a member before its agent did: Karmada's agent, or the hub's own connection.

use std::collections::BTreeSet;

use evenkeel_api::keys::annotation;
use evenkeel_api::names::CLUSTER_NAMESPACE;
use evenkeel_api::{Cluster, Kind, MetadataOnly, ObjectKey, SyncMode};
use evenkeel_core::object::meta;
use evenkeel_runtime::{Client, Error, Part, Remote};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Container, Secret};
use serde_json::json;

use crate::membership;

/// Stops Karmada's agent, and says what is awaited. Ours follows it by itself once it is silent, so
/// the member is served even if this program ends meanwhile.
pub(super) async fn retire_karmadas(
    hub: &Client,
    member: &Client,
    lease: &Lease,
) -> Result<String, membership::Error> {
    let key = ObjectKey::of(&lease.metadata);
    if meta::annotation(&lease.metadata, annotation::RETIRED).is_none() {
        let mark = json!({"metadata": {"annotations": {annotation::RETIRED: "true"}}});
        let marked = Remote::namespaced::<Lease>(hub).patch(&key, Part::Main, &mark).await;
        marked.map_err(membership::Error::Hub)?;
    }
    let stopped = stop_karmadas(member, &key.name).await.map_err(membership::Error::Member)?;
    Ok(match stopped {
        Some(key) => format!("Karmada's agent to end; its Deployment {key} is scaled to 0"),
        None => "Karmada's agent to stop; no Deployment in the member runs it, so stop it yourself"
            .into(),
    })
}

/// Scales to zero each Deployment that runs Karmada's agent for this cluster, and names one.
async fn stop_karmadas(member: &Client, cluster: &str) -> Result<Option<ObjectKey>, Error> {
    let (deployments, mut stopped) = (Remote::namespaced::<Deployment>(member), None);
    for raw in deployments.list("").await? {
        let Ok(Deployment { spec: Some(spec), .. }) = raw.decode() else { continue };
        let mut containers = spec.template.spec.iter().flat_map(|it| &it.containers);
        if containers.any(|it| is_karmadas(it, cluster)) {
            let key = stopped.insert(raw.key());
            if spec.replicas != Some(0) {
                deployments.patch(key, Part::Scale, &json!({"spec": {"replicas": 0}})).await?;
            }
        }
    }
    Ok(stopped)
}

fn is_karmadas(container: &Container, cluster: &str) -> bool {
    let words = [&container.command, &container.args].into_iter().flatten().flatten();
    let words = Vec::from_iter(words.flat_map(|it| it.split([' ', '='])));
    words.iter().any(|word| word.ends_with("karmada-agent"))
        && words.windows(2).any(|pair| pair == ["--cluster-name", cluster])
}

/// Makes the Cluster one that only its agent serves, and deletes the hub's credentials for the member.
pub(super) async fn forget_credentials(hub: &Client, cluster: &Cluster) -> Result<(), Error> {
    let spec = json!({
        "syncMode": SyncMode::Pull, "apiEndpoint": null, "secretRef": null, "impersonatorSecretRef": null,
        "insecureSkipTLSVerification": null, "proxyURL": null, "proxyHeader": null,
    });
    let mut patch = json!({"spec": spec});
    if cluster.spec.sync_mode == SyncMode::Push {
        // With no moment in which it would pass for a member with Karmada's agent.
        json_patch::merge(
            &mut patch,
            &json!({"metadata": {"annotations": {annotation::AGENT: ""}}}),
        );
    }
    Remote::ours(hub, Kind::Cluster)
        .patch(&ObjectKey::of(&cluster.metadata), Part::Main, &patch)
        .await?;

    // By their owner, so that they are found again if this is interrupted.
    let secrets = Remote::namespaced::<Secret>(hub);
    let named =
        [&cluster.spec.secret_ref, &cluster.spec.impersonator_secret_ref].into_iter().flatten();
    for namespace in
        BTreeSet::from_iter(named.map(|it| it.namespace.as_str()).chain([CLUSTER_NAMESPACE]))
    {
        for secret in secrets.list(namespace).await? {
            let MetadataOnly { metadata } = secret.decode()?;
            let mut owners = metadata.owner_references.iter().flatten();
            if owners.any(|owner| owner.uid == meta::uid(&cluster.metadata)) {
                secrets.remove(&secret.key()).await?;
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_karmadas_agent_for_this_very_cluster_is_stopped() {
        for (command, is_it) in [
            (vec!["/bin/karmada-agent", "--cluster-name=east"], true),
            (vec!["sh", "-c", "karmada-agent --cluster-name east"], true),
            (vec!["/bin/karmada-agent", "--cluster-name=east2"], false),
            (vec!["agent", "--cluster-name=east"], false),
        ] {
            let container = Container {
                command: Some(command.iter().map(ToString::to_string).collect()),
                ..Container::default()
            };
            assert_eq!(is_karmadas(&container, "east"), is_it, "{command:?}");
        }
    }
}
