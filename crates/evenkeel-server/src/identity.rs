//! The two users whose writes are complete and checked already, and so skip the webhook.

use evenkeel_api::names;
use evenkeel_runtime::{Client, Error};

/// Of both webhook configurations, and of the control plane's account and role.
pub const NAME: &str = "evenkeel";

/// Nobody logs in with this name: it takes the right to impersonate.
pub const INSTALLER: &str = "system:evenkeel:installer";

pub fn control_plane() -> String {
    format!("system:serviceaccount:{}:{NAME}", names::SYSTEM_NAMESPACE)
}

/// An administrator's client, for writes that must succeed while no control plane runs.
/// The hub's audit log still names the administrator.
pub fn as_installer(hub: &Client) -> Result<Client, Error> {
    let mut config = hub.config().clone();
    config.auth_info.impersonate = Some(INSTALLER.into());
    config.auth_info.impersonate_groups = Some(vec!["system:masters".into()]);
    Client::new(config)
}
