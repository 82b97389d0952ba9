//! Who is calling. The hub says so in headers, which count only from a client with its front proxy's
//! certificate.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use evenkeel_api::ObjectKey;
use evenkeel_runtime::relay::{IMPERSONATE_GROUP, IMPERSONATE_USER, Refusal};
use evenkeel_runtime::{Cached, Client, RawObject, Remote, Store, WatchFilter};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use k8s_openapi::api::core::v1::ConfigMap;
use rustls::RootCertStore;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use tokio::time::timeout;

use crate::certificate::crypto;
use crate::listener::Peer;

/// How long a request waits for a cache that it is the first to need.
pub(super) const LISTED_WITHIN: Duration = Duration::from_secs(10);

pub(super) struct Caller {
    pub(super) user: String,
    pub(super) groups: Vec<String>,
    /// With their keys as the hub has escaped them.
    extras: Vec<(String, HeaderValue)>,
}

impl Caller {
    /// Makes a request the caller's, in these groups.
    pub(super) fn sign(&self, groups: &[String], headers: &mut HeaderMap) -> Result<(), Refusal> {
        let groups = groups.iter().map(|group| (IMPERSONATE_GROUP, group));
        for (name, text) in [(IMPERSONATE_USER, &self.user)].into_iter().chain(groups) {
            headers.append(name, HeaderValue::from_bytes(text.as_bytes()).map_err(|_| unknown())?);
        }
        Ok(())
    }

    /// The same with all that the hub knows of the caller, for a request that goes back there.
    pub(super) fn sign_in_full(&self, headers: &mut HeaderMap) -> Result<(), Refusal> {
        for (key, value) in &self.extras {
            let name =
                HeaderName::try_from(format!("impersonate-extra-{key}")).map_err(|_| unknown())?;
            headers.append(name, value.clone());
        }
        self.sign(&self.groups, headers)
    }
}

pub(super) struct FrontProxy {
    hub: Client,
    terms: OnceLock<Store<Terms>>,
}

/// What the hub publishes of its `--requestheader-*` flags.
pub(super) struct Terms {
    /// `None` if the hub has no front proxy.
    pub(super) authority: Option<Arc<dyn ClientCertVerifier>>,
    /// Empty for any name.
    names: Vec<String>,
    user_headers: Vec<String>,
    group_headers: Vec<String>,
    extra_prefixes: Vec<String>,
}

pub(super) fn terms_key() -> ObjectKey {
    ObjectKey::new("kube-system", "extension-apiserver-authentication")
}

impl Cached for Terms {
    type Tag = ();

    fn reduce(object: &RawObject) -> Result<Self, serde_json::Error> {
        let data = object.decode::<ConfigMap>()?.data.unwrap_or_default();
        let flag =
            |name: &str| data.get(&format!("requestheader-{name}")).map_or("", String::as_str);
        let list = |name| serde_json::from_str::<Vec<String>>(flag(name)).unwrap_or_default();
        let headers = |name| list(name).iter().map(|it| it.to_ascii_lowercase()).collect();
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(
            CertificateDer::pem_slice_iter(flag("client-ca-file").as_bytes()).flatten(),
        );
        let authority =
            |crypto| WebPkiClientVerifier::builder_with_provider(roots.into(), crypto).build().ok();
        Ok(Self {
            authority: crypto().ok().and_then(authority),
            names: list("allowed-names"),
            user_headers: headers("username-headers"),
            group_headers: headers("group-headers"),
            extra_prefixes: headers("extra-headers-prefix"),
        })
    }
}

impl FrontProxy {
    pub(super) fn new(hub: &Client) -> Self {
        Self { hub: hub.clone(), terms: OnceLock::new() }
    }

    /// Also takes off the request every header that says who anyone is.
    pub(super) async fn identify(
        &self,
        peer: &Peer,
        headers: &mut HeaderMap,
    ) -> Result<Caller, Refusal> {
        let watch = || {
            Store::watch(
                Remote::namespaced::<ConfigMap>(&self.hub),
                WatchFilter::named(&terms_key()),
                |_| (),
            )
        };
        let store = self.terms.get_or_init(watch);
        let unread = |_| Refusal::unavailable("the hub's terms for its front proxy cannot be read");
        timeout(LISTED_WITHIN, store.synced()).await.map_err(unread)?;
        let terms = store.get(&terms_key()).found().filter(|terms| terms.trusts(peer));
        terms.and_then(|terms| terms.take_caller(headers)).ok_or_else(unknown)
    }
}

impl Terms {
    fn trusts(&self, Peer(chain): &Peer) -> bool {
        let Some((authority, (leaf, rest))) = self.authority.as_ref().zip(chain.split_first())
        else {
            return false;
        };
        let is_named = |(_, parsed): (_, x509_parser::certificate::X509Certificate)| {
            let name = parsed.subject().iter_common_name().last().and_then(|it| it.as_str().ok());
            self.names.is_empty() || self.names.iter().any(|allowed| Some(allowed.as_str()) == name)
        };
        authority.verify_client_cert(leaf, rest, UnixTime::now()).is_ok()
            && x509_parser::parse_x509_certificate(leaf).is_ok_and(is_named)
    }

    fn take_caller(&self, headers: &mut HeaderMap) -> Option<Caller> {
        let texts = |names: &[String]| -> Vec<String> {
            let values = names.iter().flat_map(|name| headers.get_all(name));
            values.filter_map(|value| String::from_utf8(value.as_bytes().into()).ok()).collect()
        };
        let extra_key = |name: &HeaderName| {
            self.extra_prefixes
                .iter()
                .find_map(|prefix| name.as_str().strip_prefix(prefix))
                .map(String::from)
        };
        let caller = Caller {
            user: texts(&self.user_headers).into_iter().find(|name| !name.is_empty())?,
            groups: texts(&self.group_headers),
            extras: headers
                .iter()
                .filter_map(|(name, it)| Some((extra_key(name)?, it.clone())))
                .collect(),
        };
        let is_identity = |name: &&HeaderName| {
            ["impersonate-", "x-remote-"].iter().any(|prefix| name.as_str().starts_with(prefix))
                || self.user_headers.iter().chain(&self.group_headers).any(|it| it == name.as_str())
                || extra_key(name).is_some()
        };
        for name in Vec::from_iter(headers.keys().filter(is_identity).cloned()) {
            headers.remove(name);
        }
        Some(caller)
    }
}

fn unknown() -> Refusal {
    Refusal::new(StatusCode::UNAUTHORIZED, "only the hub's API server may call here")
}
