//! A user's token and client certificate, read as kubectl reads them. kube's own reader refuses
//! some that kubectl accepts.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::config::AuthInfo;
use rustls::ClientConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use secrecy::ExposeSecret;

use crate::Error;

/// No message quotes a token or a key.
#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("cannot read {0}")]
    File(String, #[source] std::io::Error),
    #[error("{0}-data is not base64")]
    NotBase64(&'static str),
    #[error("the token must be one word of ASCII")]
    Token,
    #[error("client-certificate and client-key must be given together")]
    Unpaired,
    #[error("client-certificate holds no X.509 certificate in PEM")]
    Certificate,
    #[error("client-key holds no private key in PEM, or an encrypted one")]
    NoKey,
    #[error(
        "client-key is of a kind that is not supported: have a certificate issued for an RSA key of \
         2048 to 4096 bits or a P-256, P-384, P-521 or Ed25519 key, or use a token"
    )]
    KeyKind,
    #[error("client-key is not the key of client-certificate")]
    Mismatch,
    #[error(
        "the exec plugin gives an X.509 version 1 certificate: have it issue version 3, or name \
         the certificate and key as client-certificate and client-key"
    )]
    PluginVersion,
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self::setup(fault)
    }
}

/// It is not `Debug`, so that it cannot be logged.
#[derive(PartialEq)]
pub(super) struct Credentials {
    token: Option<String>,
    certificate: Option<String>,
    key: Option<String>,
}

impl Credentials {
    pub(super) fn read(user: &AuthInfo) -> Result<Self, Error> {
        let inline = user.token.as_ref().map(|token| as_typed(token.expose_secret()).to_owned());
        // The file is the one that gets rotated, so it wins.
        let token = match (given(user.token_file.as_deref()).map(read_file), inline) {
            (Some(Err(fault)), None) => return Err(fault.into()),
            (Some(Ok(token)), _) | (_, Some(token)) => Some(token).filter(|it| !it.is_empty()),
            (None, None) => None,
        };
        if token.iter().flat_map(|token| token.bytes()).any(|byte| !byte.is_ascii_graphic()) {
            return Err(Fault::Token.into());
        }
        let certificate = user.client_certificate_data.as_deref();
        let key = user.client_key_data.as_ref().map(ExposeSecret::expose_secret);
        Ok(Self {
            token,
            certificate: pem(
                "client-certificate",
                certificate,
                user.client_certificate.as_deref(),
            )?,
            key: pem("client-key", key, user.client_key.as_deref())?,
        })
    }

    pub(super) fn are_empty(&self) -> bool {
        self.token.is_none() && self.certificate.is_none()
    }

    /// Leaves kube the token as it was read, and any plugin.
    pub(super) fn replace_in(&self, user: &mut AuthInfo) {
        (user.token, user.token_file) = (self.token.clone().map(Into::into), None);
        (user.client_certificate, user.client_certificate_data) = (None, None);
        (user.client_key, user.client_key_data) = (None, None);
    }

    /// Has TLS show the client certificate, unless a plugin has given one.
    pub(super) fn present_in(&self, tls: &mut ClientConfig) -> Result<(), Error> {
        let (chain, key) = match (&self.certificate, &self.key) {
            _ if tls.client_auth_cert_resolver.has_certs() => return Ok(()),
            (None, None) => return Ok(()),
            (Some(chain), Some(key)) => (chain.as_bytes(), key.as_bytes()),
            _ => return Err(Fault::Unpaired.into()),
        };
        let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(chain).collect();
        let chain = chain.map_err(|_| Fault::Certificate)?;
        let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| Fault::NoKey)?;
        let key = tls.crypto_provider().key_provider.load_private_key(key);
        let key = key.map_err(|_| Fault::KeyKind)?;

        // rustls would check this too, but cannot read a version 1 certificate.
        let leaf = chain.first().and_then(|der| x509_parser::parse_x509_certificate(der).ok());
        let (_, leaf) = leaf.ok_or(Fault::Certificate)?;
        if key.public_key().is_some_and(|public| *public != *leaf.public_key().raw) {
            return Err(Fault::Mismatch.into());
        }
        tls.client_auth_cert_resolver =
            Arc::new(SingleCertAndKey::from(CertifiedKey::new(chain, key)));
        Ok(())
    }
}

/// kube reads a plugin's certificate itself, and rustls has no name of its own for this fault.
pub(super) fn with_remedy(error: kube::Error) -> Error {
    if format!("{error:?}").contains("UnsupportedCertVersion") {
        Fault::PluginVersion.into()
    } else {
        Error::setup(error)
    }
}

fn pem(
    field: &'static str,
    data: Option<&str>,
    file: Option<&str>,
) -> Result<Option<String>, Fault> {
    let Some(data) = given(data) else { return given(file).map(read_file).transpose() };
    let unwrapped: String = data.split_ascii_whitespace().collect();
    let bytes = BASE64_STANDARD.decode(unwrapped).map_err(|_| Fault::NotBase64(field))?;
    Ok(Some(as_typed(&String::from_utf8_lossy(&bytes)).to_owned()))
}

fn read_file(path: &str) -> Result<String, Fault> {
    let bytes = std::fs::read(path).map_err(|cause| Fault::File(path.into(), cause))?;
    Ok(as_typed(&String::from_utf8_lossy(&bytes)).to_owned())
}

fn given(field: Option<&str>) -> Option<&str> {
    field.filter(|value| !value.is_empty())
}

/// A value without what an editor adds.
pub fn as_typed(value: &str) -> &str {
    value.trim_start_matches('\u{feff}').trim()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;
    use crate::client::transport::{Transport, TransportSettings};
    use crate::describe;

    fn file(content: &str) -> tempfile::NamedTempFile {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, content).unwrap();
        file
    }

    fn prepare(user: Value) -> Result<Transport, String> {
        let mut config = kube::Config::new("https://127.0.0.1".parse().unwrap());
        (config.auth_info, config.accept_invalid_certs) = (from_value(user).unwrap(), true);
        config.root_cert = Some(Vec::new());
        TransportSettings::read(config).and_then(Transport::new).map_err(|error| describe(&error))
    }

    #[test]
    fn a_token_is_taken_as_an_editor_saves_it_and_its_file_comes_first() {
        let saved = file("\u{feff}rotated\r\n");
        for (user, expected) in [
            (json!({"tokenFile": saved.path()}), Some("rotated")),
            (json!({"tokenFile": saved.path(), "token": "first"}), Some("rotated")),
            (json!({"tokenFile": "/nonexistent", "token": "first\n"}), Some("first")),
            (json!({"tokenFile": "", "token": ""}), None),
        ] {
            let transport = prepare(user).unwrap();
            assert_eq!(transport.settings.credentials.token.as_deref(), expected);
        }
    }

    #[tokio::test]
    async fn a_client_is_renewed_when_a_file_has_something_new_and_usable() {
        let token = file("first");
        let mut config = kube::Config::new("https://127.0.0.1".parse().unwrap());
        (config.root_cert, config.accept_invalid_certs) = (Some(Vec::new()), true);
        config.auth_info.token_file = token.path().to_str().map(Into::into);
        let client = crate::Client::new(config.clone()).unwrap();
        for (content, is_renewed) in [
            ("first\n", Some(false)),
            ("two words", None),
            ("", None),
            ("first", Some(false)),
            ("second", Some(true)),
            ("second", Some(false)),
        ] {
            std::fs::write(&token, content).unwrap();
            assert_eq!(client.renew(config.clone()).ok(), is_renewed, "{content}");
        }
    }

    #[test]
    fn each_mistake_is_named_and_nothing_is_quoted() {
        let [ours, other] = [(); 2].map(|()| rcgen::generate_simple_self_signed([]).unwrap());
        let pair = |certificate: &str, key: &str| {
            let [certificate, key] = [certificate, key].map(|pem| BASE64_STANDARD.encode(pem));
            json!({"client-certificate-data": certificate, "client-key-data": key})
        };
        let (certificate, key) = (ours.cert.pem(), ours.signing_key.serialize_pem());
        let edited = |pem: &str| format!("\u{feff}{pem}").replace('\n', "\r\n");
        assert!(prepare(pair(&edited(&certificate), &edited(&key))).is_ok());

        let unknown = "-----BEGIN PRIVATE KEY-----\nhunter22\n-----END PRIVATE KEY-----";
        for (user, words) in [
            (json!({"token": "hunter2\nhunter2"}), "one word of ASCII"),
            (json!({"tokenFile": "/nonexistent"}), "cannot read /nonexistent"),
            (json!({"client-key-data": "hunter2!"}), "client-key-data is not base64"),
            (pair(&certificate, ""), "must be given together"),
            (pair("hunter2", &key), "holds no X.509 certificate"),
            (pair(&certificate, "hunter2"), "holds no private key"),
            (pair(&certificate, unknown), "or use a token"),
            (pair(&certificate, &other.signing_key.serialize_pem()), "is not the key of"),
        ] {
            let message = prepare(user).err().unwrap();
            assert!(message.contains(words) && !message.contains("hunter2"), "{message}");
        }
    }
}
