//! An HTTPS server that is no API server, and is sent no credentials.

use bytes::Bytes;
use http::{Request, Uri, header};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::Client;
use crate::client::error::root_cause;

/// Its errors are for people, and the same each time for the same trouble.
#[derive(Clone)]
pub struct Endpoint {
    connection: kube::Client,
    authority: String,
    path: String,
}

impl Endpoint {
    /// `authorities` are PEM. With none, the system's are trusted. Needs a tokio runtime.
    pub fn new(url: &str, server_name: Option<String>, authorities: &[u8]) -> Result<Self, String> {
        let unusable = || "its URL cannot be used".to_owned();
        let url: Uri = url.parse().map_err(|_| unusable())?;
        let authority = url.authority().ok_or_else(unusable)?.to_string();
        let mut config =
            kube::Config::new(format!("https://{authority}").parse().map_err(|_| unusable())?);
        config.tls_server_name = server_name;
        if !authorities.is_empty() {
            let certificates = CertificateDer::pem_slice_iter(authorities).flatten();
            let certificates: Vec<_> = certificates.map(|it| it.to_vec()).collect();
            if certificates.is_empty() {
                return Err("its caBundle holds no certificate in PEM".into());
            }
            config.root_cert = Some(certificates);
        }
        let client = Client::new(config).map_err(|error| root_cause(&error))?;
        Ok(Self { connection: client.kube(), authority, path: url.path().into() })
    }

    /// Sends JSON, and returns the body of a success. It has no deadline, and follows no redirect.
    pub async fn post(
        &self,
        query: &str,
        json: String,
        most_bytes: usize,
    ) -> Result<Bytes, String> {
        let Self { connection, authority, path } = self;
        let request = Request::post(format!("{path}?{query}"))
            .header(header::CONTENT_TYPE, "application/json")
            .header(header::ACCEPT, "application/json")
            .body(json.into_bytes().into())
            .map_err(|error| error.to_string())?;
        let response = connection.send(request).await;
        let response = response
            .map_err(|error| format!("cannot reach {authority}: {}", root_cause(&error)))?;
        if !response.status().is_success() {
            return Err(format!("{authority} answered {}", response.status()));
        }
        match Limited::new(response.into_body(), most_bytes).collect().await {
            Ok(body) => Ok(body.to_bytes()),
            Err(error) if error.is::<LengthLimitError>() => {
                Err(format!("its response is longer than {most_bytes} bytes"))
            }
            Err(error) => Err(format!("{authority} broke off: {}", root_cause(&*error))),
        }
    }
}
