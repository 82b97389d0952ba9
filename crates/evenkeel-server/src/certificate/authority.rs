//! Issuing certificates.

use std::time::Duration;

use jiff::Timestamp;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, Error, ExtendedKeyUsagePurpose,
    IsCa, KeyPair, KeyUsagePurpose,
};

pub const DAY: Duration = Duration::from_secs(24 * 60 * 60);
pub const LIFETIME: Duration = DAY.saturating_mul(3650);

/// Its key is never stored, so once this is dropped it can sign nothing else.
pub struct Authority {
    name: &'static str,
    issuer: CertifiedIssuer<'static, KeyPair>,
    now: Timestamp,
}

/// In PEM.
pub struct Issued {
    pub certificate: String,
    pub key: String,
}

impl Authority {
    /// For the certificates of the server `name`.
    pub fn new(name: &'static str, now: Timestamp) -> Result<Self, Error> {
        let mut own = params(&format!("{name}-ca"), Vec::new(), now)?;
        own.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        own.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        Ok(Self { name, issuer: CertifiedIssuer::self_signed(own, KeyPair::generate()?)?, now })
    }

    pub fn pem(&self) -> String {
        self.issuer.pem()
    }

    pub fn issue(
        &self,
        hosts: Vec<String>,
        usages: &[ExtendedKeyUsagePurpose],
    ) -> Result<Issued, Error> {
        let mut leaf = params(self.name, hosts, self.now)?;
        leaf.extended_key_usages = usages.to_vec();
        let key = KeyPair::generate()?;
        let certificate = leaf.signed_by(&key, &self.issuer)?.pem();
        Ok(Issued { certificate, key: key.serialize_pem() })
    }
}

fn params(name: &str, hosts: Vec<String>, now: Timestamp) -> Result<CertificateParams, Error> {
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name.push(DnType::CommonName, name);
    let now = rcgen::date_time_ymd(1970, 1, 1) + now.as_duration().unsigned_abs();
    // The other side's clock may be behind ours.
    (params.not_before, params.not_after) = (now - DAY, now + LIFETIME);
    Ok(params)
}
