//! Trying an import out on the hub, and storing it there.

use anyhow::{Context, bail};
use evenkeel_api::{Kind, ObjectKey, Policy, WorkloadReference};
use evenkeel_core::import::{Entry, Import};
use evenkeel_core::interpret::template::Template;
use evenkeel_core::object::manifest::{self, Identity};
use evenkeel_core::object::secrecy;
use evenkeel_runtime::{Error, Part, Remote};
use k8s_openapi::api::core::v1::Namespace;
use serde_json::{Value, json};

use super::Proposal;
use crate::reading::{HubReader, refusal};

#[derive(Default)]
pub(super) struct Trial {
    /// The objects that cannot be imported after all, with the reason.
    pub(super) refused: Vec<(WorkloadReference, String)>,
    pub(super) untried: usize,
}

impl Proposal {
    /// Gives the hub's own defaults and admission their say, by dry runs in `namespace`.
    pub(super) async fn try_out(&self, hub: &HubReader, namespace: &str) -> anyhow::Result<Trial> {
        let (rules, own) = (hub.rules().await?, self.survey.namespace.as_str());
        let moved = |mut object: Value, to: &str| {
            json_patch::merge(&mut object, &json!({"metadata": {"namespace": to}}));
            object
        };
        let says_nothing_of_it = |error: &Error| match error {
            Error::Refused { code: 422, .. } => false,
            Error::Refused { code: 403, message, .. }
                if message.contains("cannot create resource") =>
            {
                true
            }
            _ => namespace != own,
        };
        let mut trial = Trial::default();
        for entry in &self.import.entries {
            let remote = self.remote(hub, &entry.template)?;
            let tried =
                remote.create_dry(namespace, moved(entry.template.clone(), namespace)).await;
            let why = match tried.map_err(|error| error.reworded(secrecy::hide([&entry.template])))
            {
                Ok(raw) => {
                    let object = moved(raw.decode()?, own);
                    let template = Template::with_rules(rules(&object), object)?;
                    entry.check(&self.survey, template.written_by(raw.managed_fields())).err()
                }
                Err(error) if says_nothing_of_it(&error) => {
                    trial.untried += 1;
                    None
                }
                Err(error @ Error::Refused { code: 400..429, .. }) => {
                    Some(format!("the hub refuses it: {error}"))
                }
                Err(error) => return Err(refusal(error)),
            };
            trial.refused.extend(why.map(|why| (entry.workload.clone(), why)));
        }
        Ok(trial)
    }

    /// Nothing reaches a member before its template is stored, and those come last. So an import that
    /// is cut short can be run again.
    pub async fn store(&self, hub: &HubReader) -> anyhow::Result<()> {
        let namespace = self.survey.namespace.as_str();
        if let Some(missing) = &self.namespace {
            let namespaces = Remote::cluster_scoped::<Namespace>(&hub.client);
            namespaces.create("", missing.clone()).await.context("cannot create the namespace")?;
            let trial = self.try_out(hub, namespace).await?;
            if let Some((WorkloadReference { kind, name, .. }, why)) = trial.refused.first() {
                bail!("nothing is imported, for the sake of {kind} {name}: {why}. Run this again");
            }
        }
        let policies = self.store_policies(hub).await?;

        let (mut left_out, mut reasons) = (Vec::new(), Vec::new());
        for entry in &self.import.entries {
            let (remote, title) =
                (self.remote(hub, &entry.template)?, manifest::title(&entry.template));
            let created = remote.create(namespace, Import::claimed(entry, &policies)).await;
            match created.map_err(|error| error.reworded(secrecy::hide([&entry.template]))) {
                Ok(_) => {}
                Err(error @ Error::Refused { code: 400..429, .. }) => {
                    left_out.push(entry);
                    reasons.push(format!("{title}: {error}"));
                }
                // It may have been stored, and then needs its override.
                Err(error) => bail!("cannot create {title}: {error}; run this again for the rest"),
            }
        }
        if left_out.is_empty() {
            return Ok(());
        }
        let refused = format!("the hub has refused {}", reasons.join("; "));
        withdraw(hub, &left_out, policies).await.with_context(|| refused.clone())?;
        bail!("{refused}. All else is imported")
    }

    async fn store_policies(&self, hub: &HubReader) -> anyhow::Result<Vec<Policy>> {
        for policy in self.import.entries.iter().flat_map(|it| &it.overrides) {
            let (remote, key) = (hub.remote(Kind::OverridePolicy), ObjectKey::of(&policy.metadata));
            // One of this name is left from an attempt that stored no template for it.
            remote.remove(&key).await?;
            let created = remote.create(&key.namespace, json!(policy)).await.map_err(refusal);
            created.with_context(|| format!("cannot create the override policy {key}"))?;
        }
        let mut stored = Vec::new();
        for policy in &self.import.policies {
            let (remote, key) =
                (hub.remote(Kind::PropagationPolicy), ObjectKey::of(&policy.metadata));
            let created = remote.create(&key.namespace, json!(policy)).await.map_err(refusal);
            stored.push(
                created.with_context(|| format!("cannot create the policy {key}"))?.decode()?,
            );
        }
        Ok(stored)
    }

    fn remote(&self, hub: &HubReader, template: &Value) -> anyhow::Result<Remote> {
        let Identity { api_version, kind, .. } = Identity::of(template);
        let served = self.kinds.exactly(api_version, kind);
        let served = served.with_context(|| format!("the hub does not serve {kind}"))?;
        Ok(Remote::new(hub.client.clone(), served.clone()))
    }
}

/// Leaves nothing on the hub of the entries whose templates it has refused.
async fn withdraw(hub: &HubReader, entries: &[&Entry], policies: Vec<Policy>) -> Result<(), Error> {
    for mut policy in policies {
        let (remote, key) = (hub.remote(Kind::PropagationPolicy), ObjectKey::of(&policy.metadata));
        entries.iter().for_each(|entry| Import::withdraw(entry, &mut policy));
        let spec = json!({
            "resourceSelectors": policy.spec.resource_selectors,
            "dependentOverrides": policy.spec.dependent_overrides,
        });
        if policy.spec.resource_selectors.is_empty() {
            remote.remove(&key).await?;
        } else {
            remote.patch(&key, Part::Main, &json!({"spec": spec})).await?;
        }
    }
    for policy in entries.iter().flat_map(|it| &it.overrides) {
        hub.remote(Kind::OverridePolicy).remove(&ObjectKey::of(&policy.metadata)).await?;
    }
    Ok(())
}
