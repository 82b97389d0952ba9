//! The agent's token for the hub: got once with the join token, and from then on with the last one.

use std::time::Duration;

use evenkeel_api::{ObjectKey, names};
use evenkeel_member::hub::invitation::Invitation;
use evenkeel_runtime::{Client, Remote, describe};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use serde_json::json;
use tokio::time::{Instant, sleep};

const TOKEN: &str = "token";
/// So a token that is cut off from the hub still has nearly all of its lifetime before it.
const RENEWALS_PER_LIFETIME: u32 = 100;
const RETRY_AFTER: Duration = Duration::from_secs(3);
/// With no success for this long, the token may have been revoked, and a new join token may be there.
const DOUBTED_AFTER: Duration = Duration::from_secs(15);

pub(crate) struct Credential {
    /// The member's.
    secrets: Remote,
    cluster: String,
    lifetime: Duration,
    /// The latest, which the member may not have stored yet.
    token: Option<String>,
    renew_at: Instant,
    last_complaint: String,
}

/// Which token is tried first.
#[derive(Clone, Copy)]
enum Preference {
    /// A new one is spent, so that nobody else can use it.
    JoinToken,
    OwnToken,
}

impl Credential {
    pub(crate) fn new(member: &Client, cluster: &str, lifetime: Duration) -> Self {
        Self {
            secrets: Remote::namespaced::<Secret>(member),
            cluster: cluster.into(),
            lifetime,
            token: None,
            renew_at: Instant::now(),
            last_complaint: String::new(),
        }
    }

    /// Tries until it has a client for the hub.
    pub(crate) async fn connect(&mut self) -> Client {
        loop {
            let config = self.renew(Preference::JoinToken).await;
            match config.and_then(|config| Client::new(config).map_err(|error| describe(&error))) {
                Ok(hub) => return hub,
                Err(why) => self.complain(format!("cannot join the hub, still trying: {why}")),
            }
            sleep(RETRY_AFTER).await;
        }
    }

    /// Renews the client's token until the invitation names another hub.
    pub(crate) async fn keep_up(&mut self, hub: &Client) {
        loop {
            sleep(RETRY_AFTER).await;
            if Instant::now() < self.renew_at && hub.was_served_within(DOUBTED_AFTER) {
                continue;
            }
            let renewed = match self.renew(Preference::OwnToken).await {
                Ok(config) if config.cluster_url != hub.config().cluster_url => return,
                Ok(config) => hub.renew(config).map_err(|error| describe(&error)),
                Err(why) => Err(why),
            };
            match renewed {
                Ok(_) => tracing::info!("the token for the hub is renewed"),
                Err(why) => self.complain(format!("cannot renew the token for the hub: {why}")),
            }
        }
    }

    async fn renew(&mut self, preference: Preference) -> Result<kube::Config, String> {
        let (account, invited) = (self.key(names::agent), self.key(names::invitation));
        let secret = self.secrets.read(&invited).await.map_err(|error| describe(&error))?;
        let invitation = secret.and_then(Invitation::of);
        let invitation = invitation.ok_or_else(|| {
            format!("the member has no Secret {invited} from `evenkeel join --pull`")
        })?;
        if self.token.is_none() {
            let stored: Option<Secret> =
                self.secrets.read(&account).await.map_err(|error| describe(&error))?;
            self.token = stored.and_then(|it| String::from_utf8(it.data?.remove(TOKEN)?.0).ok());
        }

        let mut tokens =
            Vec::from_iter(self.token.clone().into_iter().chain([invitation.token.clone()]));
        if let Preference::JoinToken = preference {
            tokens.reverse();
        }
        let mut failure = None;
        for token in tokens {
            let asking = async {
                Client::new(invitation.config(token)?)?.request_token(&account, self.lifetime).await
            };
            match asking.await {
                Ok((fresh, lasts)) => {
                    self.store(&account, &fresh, lasts).await;
                    return invitation.config(fresh).map_err(|error| describe(&error));
                }
                Err(evenkeel_runtime::Error::Refused { code: 401, .. }) => {}
                Err(error) => failure = failure.or(Some(describe(&error))),
            }
        }
        Err(failure.unwrap_or_else(|| {
            format!("the hub takes neither its token nor the join token; run `evenkeel join {} --pull` again", self.cluster)
        }))
    }

    async fn store(&mut self, key: &ObjectKey, token: &str, lasts: Duration) {
        let stored =
            self.secrets.ensure(key, json!({"data": {TOKEN: ByteString(token.into())}})).await;
        let wait = if stored.is_ok() { lasts / RENEWALS_PER_LIFETIME } else { Duration::ZERO };
        (self.token, self.renew_at) = (Some(token.into()), Instant::now() + wait);
        match stored {
            Ok(_) => self.last_complaint.clear(),
            // The refusal may quote the token.
            Err(_) => {
                self.complain(format!("cannot store the token in the Secret {key}, still trying"))
            }
        }
    }

    fn key(&self, name: fn(&str) -> String) -> ObjectKey {
        ObjectKey::new(names::CLUSTER_NAMESPACE, &name(&self.cluster))
    }

    fn complain(&mut self, complaint: String) {
        if complaint != self.last_complaint {
            tracing::warn!("{complaint}");
            self.last_complaint = complaint;
        }
    }
}
