//! An admission webhook that hangs or fails for one kind in one namespace.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::ensure;
use axum::{Json, Router};
use base64::prelude::{BASE64_STANDARD, Engine};
use evenkeel_api::ObjectKey;
use evenkeel_lab::Lab;
use evenkeel_runtime::{Remote, Task};
use http::StatusCode;
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use k8s_openapi::api::core::v1::LimitRange;
use serde_json::json;

use super::holds::{Holds, Tally};
use super::tls;

/// The most that an API server allows.
const TIMEOUT_SECONDS: u32 = 30;
const IN_FORCE_WITHIN: Duration = Duration::from_secs(90);
const POLL: Duration = Duration::from_millis(100);
const CANARY: &str = "the canary has reached the webhook";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Defect {
    Hangs,
    /// The API server then answers 500, which leaves its client in doubt about the write.
    Fails,
}

/// The requests that the webhook is called for.
pub(crate) struct Scope<'a> {
    pub(crate) cluster: &'a str,
    pub(crate) namespace: &'a str,
    pub(crate) operation: &'a str,
    pub(crate) resource: &'a str,
}

pub(crate) struct BrokenWebhook {
    holds: Holds,
    failures: Arc<AtomicUsize>,
    configurations: Remote,
    name: String,
    _server: Task,
}

impl BrokenWebhook {
    /// Returns once it is in force.
    pub(crate) async fn start(lab: &Lab, scope: Scope<'_>, defect: Defect) -> anyhow::Result<Self> {
        let (holds, failures) = (Holds::default(), Arc::<AtomicUsize>::default());
        let (held, failed) = (holds.clone(), failures.clone());
        let review = async move |Json(review): Json<serde_json::Value>| {
            let field = |pointer| review.pointer(pointer).cloned().unwrap_or_default();
            let is_canary = field("/request/kind/kind") == "LimitRange";
            if !is_canary && defect == Defect::Fails {
                failed.fetch_add(1, Ordering::SeqCst);
                return Err(StatusCode::INTERNAL_SERVER_ERROR);
            }
            if !is_canary {
                held.hold().await;
            }
            let response = json!({"uid": field("/request/uid"), "allowed": !is_canary, "status": {"message": CANARY}});
            Ok(Json(
                json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}),
            ))
        };
        let keys = lab.pki(scope.cluster);
        let (address, server) =
            tls::serve(tls::PROTOCOLS, &keys, Router::new().fallback(review)).await?;

        let client = lab.connect(scope.cluster).await?;
        let configurations = Remote::cluster_scoped::<ValidatingWebhookConfiguration>(&client);
        let name = format!("broken-{}", address.port());
        let authority = BASE64_STANDARD.encode(std::fs::read(keys.join("ca.crt"))?);
        let rule = |operation, resource| json!({"apiGroups": ["*"], "apiVersions": ["*"], "resources": [resource], "operations": [operation]});
        let webhook = json!({
            "name": "broken.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"],
            "timeoutSeconds": TIMEOUT_SECONDS,
            "clientConfig": {"url": format!("https://{address}"), "caBundle": authority},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": scope.namespace}},
            "rules": [rule(scope.operation, scope.resource), rule("CREATE", "limitranges")],
            // A member's own controllers put this ConfigMap in every namespace.
            "matchConditions": [{"name": "ours", "expression": "object.metadata.name != 'kube-root-ca.crt'"}],
        });
        configurations
            .create("", json!({"metadata": {"name": name}, "webhooks": [webhook]}))
            .await?;
        await_canary(&Remote::namespaced::<LimitRange>(&client), scope.namespace).await?;
        Ok(Self { holds, failures, configurations, name, _server: server })
    }

    pub(crate) fn held(&self) -> Tally {
        self.holds.tally()
    }

    pub(crate) fn failures(&self) -> usize {
        self.failures.load(Ordering::SeqCst)
    }

    /// Admits what it holds, and is called no more.
    pub(crate) async fn remove(self) -> anyhow::Result<()> {
        let key = ObjectKey::cluster_scoped(&self.name);
        if let Some(stored) = self.configurations.get(&key).await? {
            self.configurations.delete(&key, &stored.version().to_string()).await?;
        }
        Ok(())
    }
}

impl Drop for BrokenWebhook {
    fn drop(&mut self) {
        self.holds.release();
    }
}

/// An API server takes a moment to heed a new webhook, and a member to get a new namespace.
async fn await_canary(canaries: &Remote, namespace: &str) -> anyhow::Result<()> {
    let began = Instant::now();
    loop {
        let reply = canaries.create_dry(namespace, json!({"metadata": {"name": "canary"}})).await;
        if reply.as_ref().is_err_and(|error| error.to_string().contains(CANARY)) {
            return Ok(());
        }
        ensure!(began.elapsed() < IN_FORCE_WITHIN, "the webhook is never called: {reply:?}");
        tokio::time::sleep(POLL).await;
    }
}
