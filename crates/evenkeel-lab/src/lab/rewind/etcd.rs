//! Saves and restores what one cluster stores, through etcd's JSON gateway.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::error::Cause;
use crate::lab::Lab;
use crate::parts::component::Cluster;
use crate::parts::pki;

/// What etcd takes in one transaction.
const MAX_CHANGES: usize = 128;

pub(super) struct Etcd(kube::Client);

/// Entries by their keys. Keys and values stay in base64, as the gateway has them.
pub(super) type Contents = BTreeMap<String, Entry>;

#[derive(Clone, Deserialize)]
pub(super) struct Entry {
    key: String,
    #[serde(default)]
    value: String,
    create_revision: String,
    mod_revision: String,
    lease: Option<String>,
}

#[derive(Deserialize)]
struct Reply {
    #[serde(default)]
    kvs: Vec<Entry>,
}

impl Etcd {
    pub(super) fn connect(lab: &Lab) -> Result<Self, Cause> {
        let read = |file| std::fs::read(lab.pki(pki::ETCD).join(file));
        let mut config = kube::Config::new(format!("https://{}", lab.etcd_address()).parse()?);
        let authority = String::from_utf8(read("ca.crt")?)?;
        let body: String = authority.lines().filter(|line| !line.starts_with('-')).collect();
        config.root_cert = Some(vec![BASE64_STANDARD.decode(body)?]);
        config.auth_info.client_certificate_data = Some(encode(read("client.crt")?));
        config.auth_info.client_key_data = Some(encode(read("client.key")?).into());
        Ok(Self(evenkeel_runtime::Client::new(config)?.kube()))
    }

    /// Leaves out what would expire, which is events, and the key `except`.
    pub(super) async fn save(&self, cluster: Cluster, except: &str) -> Result<Contents, Cause> {
        let mut contents = self.read(cluster, true).await?;
        contents.remove(&encode(format!("/{cluster}/{except}")));
        contents.retain(|_, entry| entry.lease.is_none());
        Ok(contents)
    }

    /// Writes only the difference, and returns the contents with their new revisions.
    pub(super) async fn restore(&self, of: Cluster, saved: &Contents) -> Result<Contents, Cause> {
        let now = self.read(of, false).await?;
        // An object that was made anew has another UID, which no update may change.
        let strangers = now.values().filter(|entry| {
            saved.get(&entry.key).is_none_or(|old| old.create_revision != entry.create_revision)
        });
        self.change(strangers.map(|it| json!({"request_delete_range": {"key": it.key}}))).await?;
        let changed = saved.values().filter(|old| {
            now.get(&old.key).is_none_or(|entry| entry.mod_revision != old.mod_revision)
        });
        let put = |it: &Entry| json!({"request_put": {"key": it.key, "value": it.value}});
        for change in changed.map(put).collect::<Vec<_>>() {
            // One at a time, as a few CRDs together are more than a request may hold.
            self.change([change].into_iter()).await?;
        }

        let mut restored = self.read(of, false).await?;
        restored.retain(|key, entry| {
            saved.get(key).inspect(|old| entry.value.clone_from(&old.value)).is_some()
        });
        Ok(restored)
    }

    async fn read(&self, cluster: Cluster, values: bool) -> Result<Contents, Cause> {
        // `0` follows `/` in ASCII, so this range is every key with the prefix.
        let (first, end) = (encode(format!("/{cluster}/")), encode(format!("/{cluster}0")));
        let range = json!({"key": first, "range_end": end, "keys_only": !values});
        let entries = self.call("range", range).await?.kvs;
        Ok(entries.into_iter().map(|entry| (entry.key.clone(), entry)).collect())
    }

    async fn change(&self, changes: impl Iterator<Item = Value>) -> Result<(), Cause> {
        for batch in changes.collect::<Vec<_>>().chunks(MAX_CHANGES) {
            self.call("txn", json!({"success": batch})).await?;
        }
        Ok(())
    }

    async fn call(&self, method: &str, body: Value) -> Result<Reply, Cause> {
        let request = http::Request::post(format!("/v3/kv/{method}"));
        Ok(self.0.request(request.body(body.to_string().into_bytes())?).await?)
    }
}

fn encode(bytes: impl AsRef<[u8]>) -> String {
    BASE64_STANDARD.encode(bytes)
}
