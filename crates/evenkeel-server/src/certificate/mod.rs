//! The webhook's serving certificate, as the hub's Secret or a folder holds it.

pub mod authority;
mod clients;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use evenkeel_api::{ObjectKey, names};
use evenkeel_runtime::{Client, Remote};
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use rcgen::ExtendedKeyUsagePurpose;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{RootCertStore, ServerConfig};
use serde_json::{Value, json};

use crate::certificate::authority::{Authority, DAY};
use crate::certificate::clients::AnyClient;

pub type Unusable = Box<dyn std::error::Error + Send + Sync>;

/// The name that the hub expects in the proxy's certificate: that of its Service, wherever that leads.
pub const PROXY_HOST: &str = "evenkeel.karmada-system.svc";
const RENEWED_WITH_LESS_THAN: Duration = DAY.saturating_mul(30);

pub fn secret_key() -> ObjectKey {
    ObjectKey::new(names::SYSTEM_NAMESPACE, "evenkeel-webhook")
}

/// All in PEM. The authority's key is thrown away, so it can never sign anything else.
#[derive(Default, PartialEq)]
pub struct Certificate {
    pub authority: ByteString,
    chain: ByteString,
    key: ByteString,
}

impl Certificate {
    pub fn issue(host: &str, now: Timestamp) -> Result<Self, rcgen::Error> {
        let authority = Authority::new("evenkeel-webhook", now)?;
        let issued = authority
            .issue(vec![host.into(), PROXY_HOST.into()], &[ExtendedKeyUsagePurpose::ServerAuth])?;
        Ok(Self {
            authority: ByteString(authority.pem().into()),
            chain: ByteString(issued.certificate.into()),
            key: ByteString(issued.key.into()),
        })
    }

    /// This one if it will do, else a new one. The hub is then to trust this one's authority too,
    /// since the replicas do not change over all at once.
    pub fn renewed(self, host: &str, now: Timestamp) -> Result<Self, rcgen::Error> {
        const END: &str = "-----END CERTIFICATE-----\n";
        if self.is_external() || self.will_serve(host, now) {
            return Ok(self);
        }
        let mut fresh = Self::issue(host, now)?;
        let earlier = String::from_utf8_lossy(&self.authority.0);
        let latest = earlier.split_inclusive(END).next().filter(|pem| pem.ends_with(END));
        fresh.authority.0.extend(latest.unwrap_or_default().bytes());
        Ok(fresh)
    }

    /// The authority alone, of a certificate that someone else issues and renews.
    pub fn external(authority: &[u8]) -> Option<Self> {
        // It is published, so it must not bring a key along.
        let has_key = PrivateKeyDer::from_pem_slice(authority).is_ok();
        let authority = ByteString(authority.into());
        let is_usable = !has_key && parse(&authority).is_ok_and(|found| !found.is_empty());
        is_usable.then(|| Self { authority, ..Self::default() })
    }

    pub fn is_external(&self) -> bool {
        self.chain.0.is_empty() && !self.authority.0.is_empty()
    }

    pub async fn read(hub: &Client) -> Result<Option<Self>, evenkeel_runtime::Error> {
        Ok(Remote::namespaced::<Secret>(hub).read(&secret_key()).await?.map(Self::of))
    }

    pub fn of(secret: Secret) -> Self {
        let mut data = secret.data.unwrap_or_default();
        let mut take = |key| data.remove(key).unwrap_or_default();
        Self { authority: take("ca.crt"), chain: take("tls.crt"), key: take("tls.key") }
    }

    pub fn in_folder(folder: &Path) -> std::io::Result<Self> {
        let read = |name| std::fs::read(folder.join(name)).map(ByteString);
        Ok(Self { chain: read("tls.crt")?, key: read("tls.key")?, ..Self::default() })
    }

    /// The fields of the Secret that [`Self::read`] reads.
    pub fn secret(&self) -> Value {
        json!({
            "type": "kubernetes.io/tls",
            "data": {"ca.crt": self.authority, "tls.crt": self.chain, "tls.key": self.key},
        })
    }

    /// Whether the hub would accept this from `host`, now and for a good while yet.
    fn will_serve(&self, host: &str, now: Timestamp) -> bool {
        let then = now.as_duration().unsigned_abs() + RENEWED_WITH_LESS_THAN;
        let names = |host| self.verify(host, UnixTime::since_unix_epoch(then)).is_ok();
        names(host) && names(PROXY_HOST) && self.server_config().is_ok()
    }

    pub fn server_config(&self) -> Result<ServerConfig, Unusable> {
        let key = PrivateKeyDer::from_pem_slice(&self.key.0)?;
        let clients = Arc::new(AnyClient(crypto()?.signature_verification_algorithms));
        let builder =
            ServerConfig::builder_with_provider(crypto()?).with_safe_default_protocol_versions()?;
        let mut config = builder
            .with_client_cert_verifier(clients)
            .with_single_cert(parse(&self.chain)?, key)?;
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(config)
    }

    /// Whether the hub, which trusts the authority of `stored`, would take this for the proxy's.
    pub(crate) fn suits_the_proxy(&self, stored: &Self) -> bool {
        let shown = Self {
            authority: stored.authority.clone(),
            chain: self.chain.clone(),
            ..Self::default()
        };
        shown.verify(PROXY_HOST, UnixTime::now()).is_ok()
    }

    fn verify(&self, host: &str, at: UnixTime) -> Result<(), Unusable> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(parse(&self.authority)?);
        let verifier =
            WebPkiServerVerifier::builder_with_provider(Arc::new(roots), crypto()?).build()?;
        let chain = parse(&self.chain)?;
        let (leaf, intermediates) = chain.split_first().ok_or("no certificate")?;
        verifier.verify_server_cert(leaf, intermediates, &ServerName::try_from(host)?, &[], at)?;
        Ok(())
    }
}

pub(crate) fn crypto() -> Result<Arc<CryptoProvider>, Unusable> {
    evenkeel_runtime::install_crypto();
    Ok(CryptoProvider::get_default().ok_or("no TLS implementation")?.clone())
}

fn parse(pem: &ByteString) -> Result<Vec<CertificateDer<'static>>, Unusable> {
    Ok(CertificateDer::pem_slice_iter(&pem.0).collect::<Result<_, _>>()?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::certificate::authority::LIFETIME;

    #[test]
    fn an_authority_is_taken_only_without_a_key() {
        let Certificate { authority, key, .. } = Certificate::issue("a", Timestamp::now()).unwrap();
        assert!(Certificate::external(&authority.0).unwrap().is_external());
        assert!(Certificate::external(&[authority.0, key.0].concat()).is_none());
        assert!(Certificate::external(b"text").is_none());
    }

    #[test]
    fn a_renewal_trusts_the_certificate_before_it_and_no_older_one() {
        let (host, now) = ("127.0.0.1", Timestamp::now());
        let first = Certificate::default().renewed("first.example", now).unwrap();
        let first_chain = first.chain.clone();
        let second = first.renewed(host, now).unwrap();
        let trusts_first = |later: &Certificate| {
            let (authority, chain) = (later.authority.clone(), first_chain.clone());
            let mixed = Certificate { authority, chain, ..Certificate::default() };
            mixed.verify("first.example", UnixTime::now()).is_ok()
        };
        assert!(second.will_serve(host, now) && trusts_first(&second));
        assert!(!trusts_first(&second.renewed("third.example", now).unwrap()));
    }

    #[test]
    fn a_certificate_is_kept_only_while_it_fits_its_host_key_authority_and_time() {
        let now = Timestamp::now();
        let issue = |host| Certificate::issue(host, now).unwrap();
        for host in ["127.0.0.1", "::1", "hooks.example.com"] {
            assert!(issue(host).will_serve(host, now), "{host}");
            assert!(!issue(host).will_serve("other.example.com", now), "{host}");
        }
        let host = "127.0.0.1";
        assert!(issue(host).will_serve(host, now + (LIFETIME - 31 * DAY)));
        assert!(!issue(host).will_serve(host, now + (LIFETIME - 29 * DAY)));
        for damaged in [
            Certificate { key: issue(host).key, ..issue(host) },
            Certificate { authority: issue(host).authority, ..issue(host) },
            Certificate { chain: ByteString::default(), ..issue(host) },
        ] {
            assert!(!damaged.will_serve(host, now));
        }
    }
}
