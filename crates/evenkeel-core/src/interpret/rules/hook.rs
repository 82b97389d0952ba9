//! An interpreter webhook: what it is asked about, and where it is.

use std::sync::Arc;
use std::time::Duration;

use evenkeel_api::{InterpreterRule, InterpreterWebhook, InterpreterWebhooks, ServiceReference};
use serde_json::Value;

use super::Operation;
use crate::interpret::kinds::items;
use crate::object::manifest::Identity;
use crate::object::meta;

pub(crate) const ANY: &str = "*";
const USUAL_PORT: i32 = 443;
const USUAL_TIMEOUT_SECONDS: i32 = 10;
pub(crate) const LONGEST_TIMEOUT_SECONDS: i32 = 30;

#[derive(Clone, Debug)]
pub struct Hook {
    /// `CONFIGURATION/WEBHOOK`. Of several that match, the first by this name is asked.
    pub name: String,
    /// Changes with every edit of its configuration.
    pub version: String,
    pub spec: InterpreterWebhook,
}

/// Where a webhook is called.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub url: String,
    /// What its certificate must name, if not the URL's host.
    pub server_name: Option<String>,
}

impl Hook {
    pub fn all_of(configuration: InterpreterWebhooks) -> Vec<Arc<Self>> {
        let InterpreterWebhooks { metadata, webhooks } = configuration;
        let edition = format!("{}/{}", meta::uid(&metadata), metadata.generation.unwrap_or(0));
        let hook = |spec: InterpreterWebhook| Self {
            name: format!("{}/{}", meta::name(&metadata), spec.name),
            version: format!("{edition}/{}", spec.name),
            spec,
        };
        webhooks.into_iter().map(hook).map(Arc::new).collect()
    }

    pub fn timeout(&self) -> Duration {
        let seconds = self.spec.timeout_seconds.unwrap_or(USUAL_TIMEOUT_SECONDS);
        Duration::from_secs(seconds.clamp(1, LONGEST_TIMEOUT_SECONDS).unsigned_abs().into())
    }

    /// `service` is the Service that the webhook names, if the hub has it.
    pub fn address(&self, service: Option<&Value>) -> Result<Address, String> {
        let config = &self.spec.client_config;
        let Some(ServiceReference { namespace, name, path, port }) = &config.service else {
            let url = config.url.clone().filter(|it| it.starts_with("https://"));
            let url = url.ok_or("its clientConfig has no Service and no https URL")?;
            return Ok(Address { url, server_name: None });
        };
        let (in_cluster, port) = (format!("{name}.{namespace}.svc"), port.unwrap_or(USUAL_PORT));
        let host = match service {
            Some(service) => host_of(&service["spec"], port)
                .map_err(|why| format!("the Service {namespace}/{name} {why}"))?,
            None => in_cluster.clone(),
        };
        let path = path.as_deref().unwrap_or_default().trim_start_matches('/');
        Ok(Address { url: format!("https://{host}:{port}/{path}"), server_name: Some(in_cluster) })
    }

    pub(super) fn is_for(&self, object: Identity) -> bool {
        self.rules_for(object).next().is_some()
    }

    pub(crate) fn answers(&self, operation: Operation, object: Identity) -> bool {
        self.rules_for(object).any(|rule| matches(&rule.operations, operation.name()))
    }

    /// Whether it asks for the operation by name, and not just by a wildcard.
    pub(super) fn names(&self, operation: Operation, object: Identity) -> bool {
        self.rules_for(object).any(|rule| rule.operations.iter().any(|it| it == operation.name()))
    }

    fn rules_for(&self, object: Identity) -> impl Iterator<Item = &InterpreterRule> {
        let (group, version) = group_and_version(object.api_version);
        self.spec.rules.iter().filter(move |rule| {
            matches(&rule.api_groups, group)
                && matches(&rule.api_versions, version)
                && matches(&rule.kinds, object.kind)
        })
    }
}

pub(super) fn group_and_version(api_version: &str) -> (&str, &str) {
    api_version.split_once('/').unwrap_or(("", api_version))
}

fn matches(list: &[String], word: &str) -> bool {
    list.iter().any(|it| it == ANY || it == word)
}

fn host_of(service: &Value, port: i32) -> Result<String, String> {
    if service["type"] == "ExternalName" {
        return Ok(service["externalName"].as_str().unwrap_or_default().into());
    }
    match service["clusterIP"].as_str().unwrap_or_default() {
        "" | "None" => Err("has no cluster IP".into()),
        _ if !items(&service["ports"]).any(|it| it["port"] == port) => {
            Err(format!("has no port {port}"))
        }
        ip if ip.contains(':') => Ok(format!("[{ip}]")),
        ip => Ok(ip.into()),
    }
}
