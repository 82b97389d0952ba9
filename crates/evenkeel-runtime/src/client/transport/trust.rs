//! Which server certificates are accepted, and what to do about one that is not.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore};

use crate::Error;

#[derive(Debug, thiserror::Error)]
#[error("certificate-authority holds no certificate in PEM")]
struct NoAuthority;

/// Also accepts a server certificate that is itself one of the trusted authorities, as `openssl req
/// -x509` makes them. webpki alone refuses an authority's certificate from a server.
#[derive(Debug)]
struct Verifier {
    authorities: Vec<CertificateDer<'static>>,
    by_chain: Arc<WebPkiServerVerifier>,
}

/// With no authority named, the system's roots stay in force.
pub(super) fn verify_as_kubectl_does(
    tls: &mut ClientConfig,
    config: &kube::Config,
) -> Result<(), Error> {
    if let Some(authorities) = config.root_cert.as_ref().filter(|_| !config.accept_invalid_certs) {
        let verifier = Verifier::new(authorities, tls.crypto_provider().clone())?;
        tls.dangerous().set_certificate_verifier(Arc::new(verifier));
    }
    Ok(())
}

/// What a user can do about a handshake that failed like this.
pub(super) fn remedy(error: &rustls::Error) -> Option<&'static str> {
    use CertificateError::{
        NotValidForNameContext, Other, UnknownIssuer, UnsupportedSignatureAlgorithmContext,
        UnsupportedSignatureAlgorithmForPublicKeyContext,
    };
    let rustls::Error::InvalidCertificate(fault) = error else { return None };
    match fault {
        UnknownIssuer => Some(
            "give the authority that signed it, as a kubeconfig's certificate-authority or a member's caBundle",
        ),
        NotValidForNameContext { .. } => {
            Some("use an address that the certificate names, or have this one added to it")
        }
        UnsupportedSignatureAlgorithmContext { .. }
        | UnsupportedSignatureAlgorithmForPublicKeyContext { .. } => {
            Some("have it signed with SHA-256 or SHA-384, or give it itself as the authority")
        }
        // rustls has no name of its own for this one.
        Other(cause) if format!("{cause:?}").contains("CaUsedAsEndEntity") => Some(
            "it is marked as an authority, so give it itself as the authority, or have it issued with CA:FALSE",
        ),
        _ => None,
    }
}

impl Verifier {
    fn new(authorities: &[Vec<u8>], crypto: Arc<CryptoProvider>) -> Result<Self, Error> {
        let authorities: Vec<_> = authorities.iter().cloned().map(CertificateDer::from).collect();
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(authorities.clone());
        let by_chain = WebPkiServerVerifier::builder_with_provider(roots.into(), crypto).build();
        Ok(Self { authorities, by_chain: by_chain.map_err(|_| Error::setup(NoAuthority))? })
    }
}

/// Every check of a server's certificate but that of its issuer.
fn verify_alone(
    certificate: &CertificateDer<'_>,
    name: &ServerName<'_>,
    now: UnixTime,
) -> Result<ServerCertVerified, rustls::Error> {
    verify_server_name(&ParsedCertificate::try_from(certificate)?, name)?;
    let (_, parsed) = x509_parser::parse_x509_certificate(certificate)
        .map_err(|_| CertificateError::BadEncoding)?;
    let purposes = parsed.extended_key_usage().map_err(|_| CertificateError::BadEncoding)?;
    let now = i64::try_from(now.as_secs()).unwrap_or(i64::MAX);
    if now < parsed.validity.not_before.timestamp() {
        Err(CertificateError::NotValidYet.into())
    } else if now > parsed.validity.not_after.timestamp() {
        Err(CertificateError::Expired.into())
    } else if purposes.is_some_and(|it| !it.value.server_auth && !it.value.any) {
        Err(CertificateError::InvalidPurpose.into())
    } else {
        Ok(ServerCertVerified::assertion())
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.authorities.contains(certificate) {
            verify_alone(certificate, name, now)
        } else {
            self.by_chain.verify_server_cert(certificate, intermediates, name, ocsp, now)
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.by_chain.verify_tls12_signature(message, certificate, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.by_chain.verify_tls13_signature(message, certificate, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<rustls::SignatureScheme> {
        self.by_chain.supported_verify_schemes()
    }
}

#[cfg(test)]
mod tests {
    use rcgen::ExtendedKeyUsagePurpose::ClientAuth;
    use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair};

    use super::*;
    use crate::client::transport::crypto::provider;

    fn self_signed(edit: fn(&mut CertificateParams)) -> Vec<u8> {
        let mut params = CertificateParams::new(["member.example".into()]).unwrap();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        edit(&mut params);
        params.self_signed(&KeyPair::generate().unwrap()).unwrap().der().to_vec()
    }

    fn verify(shown: &[u8], trusted: &[u8], name: &str) -> Result<(), rustls::Error> {
        let (verifier, name) = (
            Verifier::new(&[trusted.into()], provider().into()).unwrap(),
            name.try_into().unwrap(),
        );
        verifier.verify_server_cert(&shown.into(), &[], &name, &[], UnixTime::now()).map(drop)
    }

    #[test]
    fn an_authority_serves_only_as_itself_under_its_name_in_its_time_and_for_its_purpose() {
        use CertificateError::{Expired, InvalidPurpose, NotValidYet};
        let (ours, namesake) = (self_signed(|_| ()), self_signed(|_| ()));
        assert_eq!(verify(&ours, &ours, "member.example"), Ok(()));
        let advice = |refusal: Result<(), _>| remedy(&refusal.unwrap_err()).unwrap();
        assert!(advice(verify(&ours, &ours, "other.example")).contains("certificate names"));
        assert!(advice(verify(&namesake, &ours, "member.example")).contains("CA:FALSE"));

        for (certificate, fault) in [
            (self_signed(|it| it.not_after = rcgen::date_time_ymd(2001, 1, 1)), Expired),
            (self_signed(|it| it.not_before = rcgen::date_time_ymd(4001, 1, 1)), NotValidYet),
            (self_signed(|it| it.extended_key_usages = vec![ClientAuth]), InvalidPurpose),
        ] {
            assert_eq!(verify(&certificate, &certificate, "member.example"), Err(fault.into()));
        }
    }

    #[test]
    fn an_authority_without_a_certificate_does_not_mean_the_systems_roots() {
        assert!(Verifier::new(&[], provider().into()).is_err());
    }
}
