//! Retiring what served a member before its agent did: Karmada's agent, or the hub's own connection.

use evenkeel_api::keys::annotation;
use evenkeel_api::{Cluster, Kind, MetadataOnly, ObjectKey, SyncMode};
use evenkeel_core::object::meta;
use evenkeel_runtime::{Client, Error, Part, Remote};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Container, Secret};
use serde_json::json;

/// Scales to zero each Deployment that runs Karmada's agent for this cluster. Returns them.
pub(super) async fn stop_karmadas(member: &Client, cluster: &str) -> Result<Vec<ObjectKey>, Error> {
    let (deployments, mut stopped) = (Remote::namespaced::<Deployment>(member), Vec::new());
    for raw in deployments.list("").await? {
        let Ok(Deployment { spec: Some(spec), .. }) = raw.decode() else { continue };
        if spec
            .template
            .spec
            .iter()
            .flat_map(|it| &it.containers)
            .any(|it| is_karmadas(it, cluster))
        {
            if spec.replicas != Some(0) {
                deployments
                    .patch(&raw.key(), Part::Scale, &json!({"spec": {"replicas": 0}}))
                    .await?;
            }
            stopped.push(raw.key());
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

    let secrets = Remote::namespaced::<Secret>(hub);
    for named in
        [&cluster.spec.secret_ref, &cluster.spec.impersonator_secret_ref].into_iter().flatten()
    {
        let key = ObjectKey::new(&named.namespace, &named.name);
        let stored: Option<MetadataOnly> = secrets.read(&key).await?;
        let owners = stored.and_then(|it| it.metadata.owner_references).unwrap_or_default();
        // One that someone else has made may serve something else too.
        if owners.iter().any(|owner| owner.uid == meta::uid(&cluster.metadata)) {
            secrets.remove(&key).await?;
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
