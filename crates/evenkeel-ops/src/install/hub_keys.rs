//! The keys of a dedicated hub, as the files that its servers read.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use evenkeel_server::certificate::authority::Authority;
use evenkeel_server::identity;
use jiff::Timestamp;
use rcgen::ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};
use rcgen::{Error, KeyPair};
use ring::rand::{SystemRandom, generate};
use serde_json::json;

/// Contents by file name.
#[derive(serde::Serialize)]
pub struct Files(BTreeMap<String, String>);

impl Files {
    /// The API server's certificate, and a token and kubeconfig for each of its three users.
    pub fn for_access(host: &str, more_hosts: &[String], now: Timestamp) -> Result<Self, Error> {
        let authority = Authority::new("evenkeel-hub", now)?;
        let server = authority
            .issue(with_loopback(&[&[host.into()], more_hosts].concat()), &[ServerAuth])?;
        // The API server cannot take the public half out of a PKCS #8 elliptic key.
        let signing = KeyPair::generate()?;
        let mut files = Self::of([
            ("server.crt", server.certificate),
            ("server.key", server.key),
            ("service-accounts.key", signing.serialize_pem() + &signing.public_key_pem()),
        ]);

        let cluster = json!({
            "server": format!("https://{host}"),
            "certificate-authority-data": BASE64_STANDARD.encode(authority.pem()),
        });
        for (name, user, group) in [
            ("admin", "admin", "system:masters"),
            ("controllers", "controllers", "system:masters"),
            // Outside its group, the account would get the hub's small default share of requests.
            ("evenkeel", &identity::control_plane(), "system:serviceaccounts"),
        ] {
            let token = BASE64_URL_SAFE_NO_PAD.encode(random()?);
            let kubeconfig = json!({
                "apiVersion": "v1",
                "kind": "Config",
                "current-context": "hub",
                "clusters": [{"name": "hub", "cluster": cluster}],
                "contexts": [{"name": "hub", "context": {"cluster": "hub", "user": name}}],
                "users": [{"name": name, "user": {"token": token}}],
            });
            files.0.insert(format!("{name}.kubeconfig"), format!("{kubeconfig:#}\n"));
            let tokens = files.0.entry("tokens.csv".into()).or_default();
            tokens.push_str(&format!("{token},{user},{name},{group}\n"));
        }
        Ok(files)
    }

    /// One certificate for etcd's members and clients, and the key that encrypts Secrets.
    pub fn for_storage(etcd_hosts: &[String], now: Timestamp) -> Result<Self, Error> {
        let authority = Authority::new("evenkeel-etcd", now)?;
        let etcd = authority.issue(with_loopback(etcd_hosts), &[ServerAuth, ClientAuth])?;
        let key = json!({"name": "first", "secret": BASE64_STANDARD.encode(random()?)});
        let encryption = json!({
            "apiVersion": "apiserver.config.k8s.io/v1",
            "kind": "EncryptionConfiguration",
            // `identity` reads what was stored before there was a key.
            "resources": [{
                "resources": ["secrets"],
                "providers": [{"secretbox": {"keys": [key]}}, {"identity": {}}],
            }],
        });
        Ok(Self::of([
            ("ca.crt", authority.pem()),
            ("tls.crt", etcd.certificate),
            ("tls.key", etcd.key),
            ("encryption.json", format!("{encryption:#}\n")),
        ]))
    }

    /// The certificate by which the API server shows the proxy that it speaks for a caller.
    pub fn for_front_proxy(now: Timestamp) -> Result<Self, Error> {
        let authority = Authority::new("evenkeel-front-proxy", now)?;
        let client = authority.issue(Vec::new(), &[ClientAuth])?;
        Ok(Self::of([
            ("ca.crt", authority.pem()),
            ("tls.crt", client.certificate),
            ("tls.key", client.key),
        ]))
    }

    fn of<const N: usize>(files: [(&str, String); N]) -> Self {
        Self(files.map(|(name, content)| (name.to_owned(), content)).into())
    }
}

/// For a forwarded port.
fn with_loopback(hosts: &[String]) -> Vec<String> {
    [hosts, &["localhost".into(), "127.0.0.1".into()]].concat()
}

fn random() -> Result<[u8; 32], Error> {
    Ok(generate(&SystemRandom::new()).map_err(|_| Error::RingUnspecified)?.expose())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_control_plane_has_its_accounts_group_and_no_two_users_share_a_token() {
        let Files(files) = Files::for_access("hub", &[], Timestamp::now()).unwrap();
        let users: BTreeMap<_, _> =
            files["tokens.csv"].lines().filter_map(|line| line.split_once(',')).collect();
        assert_eq!(users.len(), 3);
        let own = users.iter().find(|(token, _)| files["evenkeel.kubeconfig"].contains(**token));
        let account = "system:serviceaccount:karmada-system:evenkeel";
        assert_eq!(*own.unwrap().1, format!("{account},evenkeel,system:serviceaccounts"));
    }
}
