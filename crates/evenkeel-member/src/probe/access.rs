//! From a Cluster's spec and its Secret to a client.

use std::sync::Arc;

use evenkeel_api::{ClusterSpec, ObjectKey};
use evenkeel_runtime::{Cached, Client, RawObject, as_typed, describe};
use http::uri::{Authority, Builder, Uri};
use k8s_openapi::api::core::v1::Secret;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

/// Why a member cannot be connected to. No message quotes a token or a URL, which may hold a password.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum AccessError {
    #[error("spec.secretRef is not set")]
    NoSecretRef,
    #[error("the Secret {0} does not exist")]
    NoSecret(ObjectKey),
    #[error("cannot read the Secret {0}: {1}")]
    UnreadableSecret(ObjectKey, String),
    #[error("the Secret has no token")]
    NoToken,
    #[error("the Secret's token must be one word of ASCII")]
    BadToken,
    #[error("the Secret has no caBundle")]
    NoCaBundle,
    #[error("the Secret's caBundle is not a list of PEM certificates")]
    BadCaBundle,
    #[error("spec.apiEndpoint must be an https or http URL")]
    BadEndpoint,
    #[error("spec.proxyURL must be an http, https or socks5 URL")]
    BadProxy,
    #[error("the Secret's proxyAuth must be USER:PASSWORD, escaped as in a URL")]
    BadProxyAuth,
    #[error("{0}")]
    Setup(String),
}

/// What we keep of a member's Secret. It is not `Debug`, so that it cannot be logged.
#[derive(PartialEq)]
pub struct MemberCredentials {
    token: Option<String>,
    ca_bundle: Option<String>,
    proxy_auth: Option<String>,
}

impl Cached for MemberCredentials {
    type Tag = ();

    fn reduce(object: &RawObject) -> Result<Self, serde_json::Error> {
        let data = object.decode::<Secret>()?.data.unwrap_or_default();
        let text = |key: &str| Some(String::from_utf8_lossy(&data.get(key)?.0).into_owned());
        Ok(Self {
            token: text("token"),
            ca_bundle: text("caBundle"),
            proxy_auth: text("proxyAuth"),
        })
    }
}

/// All that a connection is made from: while this stays equal, the connection is kept.
#[derive(Clone, PartialEq)]
pub struct Access {
    endpoint: String,
    proxy: String,
    skip_verification: bool,
    credentials: Arc<MemberCredentials>,
}

impl Access {
    pub fn new(spec: &ClusterSpec, credentials: Arc<MemberCredentials>) -> Self {
        Self {
            endpoint: spec.api_endpoint.clone(),
            proxy: spec.proxy_url.clone(),
            skip_verification: spec.insecure_skip_tls_verification,
            credentials,
        }
    }

    pub fn connect(&self) -> Result<Client, AccessError> {
        Client::new(self.config()?).map_err(|error| AccessError::Setup(describe(&error)))
    }

    /// The certificates of the `caBundle`, and nothing else that it may hold, since this is published.
    pub fn authority(&self) -> String {
        const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
        const END: &str = "-----END CERTIFICATE-----";
        let blocks = self.credentials.ca_bundle.iter().flat_map(|it| it.split(BEGIN).skip(1));
        let bodies = blocks.filter_map(|block| Some(block.split_once(END)?.0));
        bodies.map(|body| format!("{BEGIN}{body}{END}\n")).collect()
    }

    fn config(&self) -> Result<kube::Config, AccessError> {
        let endpoint = url(&self.endpoint, &["https", "http"]).ok_or(AccessError::BadEndpoint)?;
        let mut config = kube::Config::new(endpoint);
        config.auth_info.token = Some(self.token()?.into());
        config.accept_invalid_certs = self.skip_verification;
        config.root_cert = if self.skip_verification { Some(Vec::new()) } else { self.roots()? };
        if !self.proxy.is_empty() {
            config.proxy_url = Some(self.proxy()?);
        }
        Ok(config)
    }

    /// Many may read a Cluster, so the proxy's password can be in the Secret. The URL's own wins.
    fn proxy(&self) -> Result<Uri, AccessError> {
        let proxy = url(&self.proxy, &["http", "https", "socks5"]).ok_or(AccessError::BadProxy)?;
        let login = as_typed(self.credentials.proxy_auth.as_deref().unwrap_or_default());
        let address = proxy.authority().map(Authority::as_str).unwrap_or_default();
        if login.is_empty() || address.contains('@') {
            return Ok(proxy);
        }
        let authority = format!("{login}@{address}");
        let with_login = Builder::from(proxy).authority(authority).build();
        with_login.map_err(|_| AccessError::BadProxyAuth)
    }

    fn token(&self) -> Result<&str, AccessError> {
        match as_typed(self.credentials.token.as_deref().unwrap_or_default()) {
            "" => Err(AccessError::NoToken),
            token if token.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(token),
            _ => Err(AccessError::BadToken),
        }
    }

    /// An empty bundle means the system's roots.
    fn roots(&self) -> Result<Option<Vec<Vec<u8>>>, AccessError> {
        let bundle = as_typed(self.credentials.ca_bundle.as_ref().ok_or(AccessError::NoCaBundle)?);
        if bundle.is_empty() {
            return Ok(None);
        }
        let certificates = CertificateDer::pem_slice_iter(bundle.as_bytes());
        match certificates.map(|der| Some(der.ok()?.to_vec())).collect::<Option<Vec<_>>>() {
            Some(roots) if !roots.is_empty() => Ok(Some(roots)),
            _ => Err(AccessError::BadCaBundle),
        }
    }
}

fn url(text: &str, schemes: &[&str]) -> Option<Uri> {
    let url: Uri = text.parse().ok()?;
    schemes.contains(&url.scheme_str()?).then_some(url)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    const PEM: &str = "-----BEGIN CERTIFICATE-----\nAQID\n-----END CERTIFICATE-----\n";

    fn access(extra: &Value, credentials: MemberCredentials) -> Access {
        let mut spec = json!({"syncMode": "Push", "apiEndpoint": "https://member.example:6443"});
        json_patch::merge(&mut spec, extra);
        Access::new(&from_value(spec).unwrap(), Arc::new(credentials))
    }

    fn config(extra: &Value, token: &str, ca: Option<&str>) -> Result<kube::Config, AccessError> {
        let (token, ca_bundle) = (Some(token.into()), ca.map(Into::into));
        access(extra, MemberCredentials { token, ca_bundle, proxy_auth: None }).config()
    }

    #[test]
    fn the_secret_logs_in_to_a_proxy_whose_url_does_not() {
        for (url, login, expected) in [
            ("socks5://proxy:1080", "me:p%40ss\n", Ok("socks5://me:p%40ss@proxy:1080/")),
            ("http://own:word@proxy", "me:other", Ok("http://own:word@proxy/")),
            ("http://proxy", "me:a/b", Err(AccessError::BadProxyAuth)),
        ] {
            let secret =
                MemberCredentials { token: None, ca_bundle: None, proxy_auth: Some(login.into()) };
            let proxy = access(&json!({"proxyURL": url}), secret).proxy();
            assert_eq!(proxy.map(|it| it.to_string()), expected.map(String::from));
        }
    }

    #[test]
    fn values_saved_by_an_editor_work_like_clean_ones() {
        let bundle = format!("\u{feff}{PEM}# the next CA\n{PEM}").replace('\n', "\r\n");
        let config = config(&json!({}), "\u{feff}abc.def\r\n", Some(&bundle)).unwrap();
        assert_eq!(json!(config.auth_info)["token"], "abc.def");
        assert_eq!(config.root_cert, Some(vec![vec![1, 2, 3]; 2]));
        assert!(!config.accept_invalid_certs);
    }

    #[test]
    fn the_spec_chooses_verification_and_a_proxy() {
        let spec = json!({"insecureSkipTLSVerification": true, "proxyURL": "socks5://proxy:1080"});
        let config = config(&spec, "abc", None).unwrap();
        assert!(config.accept_invalid_certs);
        assert_eq!(config.proxy_url.unwrap(), "socks5://proxy:1080/");
    }

    #[test]
    fn each_mistake_is_named() {
        for (spec, token, ca, expected) in [
            (json!({}), "\n", Some(PEM), AccessError::NoToken),
            (json!({}), "two\nlines", Some(PEM), AccessError::BadToken),
            (json!({}), "abc", None, AccessError::NoCaBundle),
            (json!({}), "abc", Some("LS0tLS1CRUdJTg=="), AccessError::BadCaBundle),
            (json!({"apiEndpoint": null}), "abc", Some(PEM), AccessError::BadEndpoint),
            (json!({"apiEndpoint": "member:6443"}), "abc", Some(PEM), AccessError::BadEndpoint),
            (json!({"proxyURL": "ftp://me:secret@proxy"}), "abc", Some(PEM), AccessError::BadProxy),
        ] {
            assert_eq!(config(&spec, token, ca).err(), Some(expected));
        }
    }
}
