//! ResourceInterpreterWebhookConfiguration: servers that say how a kind is to be handled.

pub use k8s_openapi::api::admissionregistration::v1::{ServiceReference, WebhookClientConfig};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::is_default;

/// Replaces some of the rules for some kinds with calls to HTTPS servers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct InterpreterWebhooks {
    #[serde(default)]
    pub metadata: ObjectMeta,
    /// The servers, and what each is asked.
    pub webhooks: Vec<InterpreterWebhook>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InterpreterWebhook {
    /// A domain name, unique within the configuration.
    pub name: String,
    /// Where the server is, and who has signed its certificate.
    pub client_config: WebhookClientConfig,
    /// The server is asked whatever any of these matches.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rules: Vec<InterpreterRule>,
    /// How long a call may take, from 1 to 30. The default is 10.
    #[serde(default, skip_serializing_if = "is_default")]
    pub timeout_seconds: Option<i32>,
    /// The versions of ResourceInterpreterContext that the server reads. It must list v1alpha1.
    pub interpreter_context_versions: Vec<String>,
}

/// In each list, a lone "*" matches everything.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InterpreterRule {
    /// Operations, such as InterpretReplica or InterpretHealth.
    pub operations: Vec<String>,
    /// API groups. The core group is "".
    pub api_groups: Vec<String>,
    /// Versions within those groups.
    pub api_versions: Vec<String>,
    /// Kinds.
    pub kinds: Vec<String>,
}
