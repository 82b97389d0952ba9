//! Keys and certificates. Every cluster has an authority of its own, as do etcd and the hub's
//! front proxy, so that no credential works anywhere else.

use std::path::Path;

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};

use crate::error::Result;
use crate::parts::folder::write_private;

pub(crate) const ETCD: &str = "etcd";
pub(crate) const FRONT_PROXY: &str = "front-proxy";
/// The common name in every client certificate.
pub(crate) const CLIENT: &str = "evenkeel-lab";

/// Writes `ca`, `server` and `client` certificates and keys and a service-account key pair to
/// `dir`, unless it has them.
pub(crate) fn ensure(dir: &Path) -> Result<()> {
    // Written last, so that an interrupted attempt is done again.
    let authority_file = dir.join("ca.crt");
    if authority_file.exists() {
        return Ok(());
    }

    let name = dir.file_name().unwrap_or_default().display();
    let mut authority = CertificateParams::default();
    authority.distinguished_name.push(DnType::CommonName, format!("evenkeel-lab {name} CA"));
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
    let authority = CertifiedIssuer::self_signed(authority, new_key()?)?;

    let mut server = CertificateParams::new(["127.0.0.1".into(), "localhost".into()])?;
    server.distinguished_name.push(DnType::CommonName, name.to_string());
    // etcd also shows its server certificate when it calls itself.
    server.extended_key_usages =
        vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];

    let mut client = CertificateParams::default();
    client.distinguished_name.push(DnType::CommonName, CLIENT);
    client.distinguished_name.push(DnType::OrganizationName, "system:masters");
    client.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];

    for (file, mut leaf) in [("server", server), ("client", client)] {
        leaf.is_ca = IsCa::ExplicitNoCa;
        leaf.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        leaf.use_authority_key_identifier_extension = true;
        let key = new_key()?;
        write_private(&dir.join(format!("{file}.crt")), &leaf.signed_by(&key, &authority)?.pem())?;
        write_private(&dir.join(format!("{file}.key")), &key.serialize_pem())?;
    }

    let tokens = new_key()?;
    write_private(&dir.join("service-accounts.key"), &tokens.serialize_pem())?;
    write_private(&dir.join("service-accounts.pub"), &tokens.public_key_pem())?;
    write_private(&dir.join("ca.key"), &authority.key().serialize_pem())?;
    write_private(&authority_file, &authority.pem())
}

/// Not the default, P-384: with that, etcd spends seconds on each API server's handshakes.
fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}
