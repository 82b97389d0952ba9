//! Deleting the broken pods that keep a StatefulSet from taking the revision that it has been given.

use evenkeel_api::{ObjectKey, Work};
use evenkeel_core::interpret::family::selector;
use evenkeel_core::object::manifest::Identity;
use evenkeel_core::work::stranded;
use evenkeel_runtime::{Client, Error, Remote};
use k8s_openapi::api::core::v1::Pod;
use serde_json::Value;

use crate::family;
use crate::member::Member;

/// A copy that may have such pods.
pub(crate) struct Suspect {
    work: Work,
    copy: Value,
}

impl Suspect {
    /// `copy` must be as the Work says.
    pub(crate) fn of(work: &Work, copy: Value) -> Option<Self> {
        stranded::is_possible(work, &copy).then(|| Self { work: work.clone(), copy })
    }

    pub(crate) async fn clear(&self, member: &Member, client: &Client) -> Result<(), Error> {
        let Self { work, copy } = self;
        let namespace = Identity::of(copy).namespace;
        let pods: Vec<Value> = family::pods(client, namespace, &selector(copy)).await?;
        for pod in pods.iter().filter(|pod| stranded::is_stranded(work, copy, pod)) {
            member.hub.confirm(work).await?;
            // A pod that has changed since, and may be ready now, is left for the next report.
            let version = pod
                .pointer("/metadata/resourceVersion")
                .and_then(Value::as_str)
                .unwrap_or_default();
            Remote::namespaced::<Pod>(client)
                .delete(&ObjectKey::new(namespace, Identity::of(pod).name), version)
                .await?;
        }
        Ok(())
    }
}
