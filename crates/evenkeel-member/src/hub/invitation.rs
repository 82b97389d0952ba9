//! The Secret in a member that tells its agent where the hub is, and lets it in once.

use evenkeel_runtime::{Error, as_typed};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};

const SERVER: &str = "server";
const SERVER_NAME: &str = "tlsServerName";
const AUTHORITIES: &str = "caBundle";
const TOKEN: &str = "token";

/// It is not `Debug`, so that it cannot be logged.
pub struct Invitation {
    pub server: String,
    /// The name in the hub's certificate. Empty for the server's own.
    pub server_name: String,
    /// In PEM. Empty for the system's roots.
    pub authorities: String,
    pub token: String,
}

impl Invitation {
    pub fn of(secret: Secret) -> Option<Self> {
        let data = secret.data?;
        let text = |key| Some(as_typed(&String::from_utf8_lossy(&data.get(key)?.0)).to_owned());
        Some(Self {
            server: text(SERVER)?,
            server_name: text(SERVER_NAME).unwrap_or_default(),
            authorities: text(AUTHORITIES).unwrap_or_default(),
            token: text(TOKEN).unwrap_or_default(),
        })
    }

    /// The Secret's `data`.
    pub fn data(&self) -> Value {
        let Self { server, server_name, authorities, token } = self;
        let entries = [
            (SERVER, server),
            (SERVER_NAME, server_name),
            (AUTHORITIES, authorities),
            (TOKEN, token),
        ];
        Value::from_iter(
            entries.map(|(key, text)| (key, json!(ByteString(text.as_bytes().into())))),
        )
    }

    /// How to reach the hub with a token.
    pub fn config(&self, token: String) -> Result<kube::Config, Error> {
        let mut config = kube::Config::new(self.server.parse().map_err(Error::setup)?);
        let authorities = pem::parse_many(&self.authorities).map_err(Error::setup)?;
        config.root_cert =
            Some(Vec::from_iter(authorities.into_iter().map(pem::Pem::into_contents)))
                .filter(|it| !it.is_empty());
        config.tls_server_name = Some(self.server_name.clone()).filter(|name| !name.is_empty());
        let from_environment =
            ["HTTPS_PROXY", "https_proxy"].into_iter().find_map(|name| std::env::var(name).ok());
        config.proxy_url = from_environment
            .filter(|url| !url.is_empty())
            .map(|url| url.parse())
            .transpose()
            .map_err(Error::setup)?;
        config.auth_info.token = Some(token.into());
        Ok(config)
    }
}
