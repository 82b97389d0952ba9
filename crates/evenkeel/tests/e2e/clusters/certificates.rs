//! Certificates that rcgen cannot make: of version 1, or for a P-521 key.

use std::path::Path;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::KeyPair;
use rustls::SignatureScheme::{ECDSA_NISTP256_SHA256, ECDSA_NISTP521_SHA512};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, alg_id};
use rustls::sign::SigningKey;

const BOOLEAN: u8 = 0x01;
const INTEGER: u8 = 0x02;
const BITS: u8 = 0x03;
const OCTETS: u8 = 0x04;
const OID: u8 = 0x06;
const TEXT: u8 = 0x0c;
const TIME: u8 = 0x17;
const SEQUENCE: u8 = 0x30;
const SET: u8 = 0x31;

#[derive(Clone, Copy)]
pub(super) enum Curve {
    P256,
    P521,
}

#[derive(Clone, Copy)]
pub(super) enum Form {
    Version1,
    /// For 127.0.0.1.
    Leaf,
    /// For 127.0.0.1 too.
    Authority,
}

/// A name with its key.
pub(super) struct Holder {
    name: Vec<u8>,
    key: Arc<dyn SigningKey>,
    pub(super) key_pem: String,
}

impl Holder {
    /// As a client, it is an administrator.
    pub(super) fn new(name: &str, curve: Curve) -> Self {
        let key_pem = match curve {
            Curve::P256 => {
                KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap().serialize_pem()
            }
            Curve::P521 => {
                let mut secret = [0; 66];
                fastrand::fill(&mut secret[1..]);
                let curve = der(0xa0, &der(OID, &[0x2b, 0x81, 4, 0, 0x23]));
                pem("EC PRIVATE KEY", &sequence(&[der(INTEGER, &[1]), der(OCTETS, &secret), curve]))
            }
        };
        let attribute = |kind, value: &str| {
            der(SET, &sequence(&[der(OID, &[0x55, 4, kind]), der(TEXT, value.as_bytes())]))
        };
        Self::with(sequence(&[attribute(10, "system:masters"), attribute(3, name)]), key_pem)
    }

    /// The authority of one of the lab's clusters.
    pub(super) fn of_lab(keys: &Path) -> Self {
        let certificate = CertificateDer::from_pem_file(keys.join("ca.crt")).unwrap();
        let (_, parsed) = x509_parser::parse_x509_certificate(&certificate).unwrap();
        let key_pem = std::fs::read_to_string(keys.join("ca.key")).unwrap();
        Self::with(parsed.subject().as_raw().into(), key_pem)
    }

    fn with(name: Vec<u8>, key_pem: String) -> Self {
        let key = PrivateKeyDer::from_pem_slice(key_pem.as_bytes()).unwrap();
        let key = CryptoProvider::get_default().unwrap().key_provider.load_private_key(key);
        Self { name, key: key.unwrap(), key_pem }
    }

    /// A certificate for `subject`, in PEM.
    pub(super) fn certify(&self, subject: &Self, form: Form) -> String {
        let signer =
            self.key.choose_scheme(&[ECDSA_NISTP256_SHA256, ECDSA_NISTP521_SHA512]).unwrap();
        let is_p256 = signer.scheme() == ECDSA_NISTP256_SHA256;
        let algorithm = if is_p256 { alg_id::ECDSA_SHA256 } else { alg_id::ECDSA_SHA512 };
        let algorithm = der(SEQUENCE, &algorithm);
        let core = [
            der(INTEGER, &[1]),
            algorithm.clone(),
            self.name.clone(),
            sequence(&[der(TIME, b"200101000000Z"), der(TIME, b"491231000000Z")]),
            subject.name.clone(),
            subject.key.public_key().unwrap().to_vec(),
        ];
        let extension = |kind, value| {
            sequence(&[der(OID, &[0x55, 0x1d, kind]), der(OCTETS, &sequence(&[value]))])
        };
        let address = extension(17, der(0x87, &[127, 0, 0, 1]));
        let version_3 = |extensions: &[Vec<u8>]| {
            sequence(&[
                der(0xa0, &der(INTEGER, &[2])),
                core.concat(),
                der(0xa3, &sequence(extensions)),
            ])
        };
        let signed = match form {
            Form::Version1 => sequence(&core),
            Form::Leaf => version_3(&[address]),
            Form::Authority => version_3(&[address, extension(19, der(BOOLEAN, &[0xff]))]),
        };
        let signature = der(BITS, &[vec![0], signer.sign(&signed).unwrap()].concat());
        pem("CERTIFICATE", &sequence(&[signed, algorithm, signature]))
    }
}

fn sequence(parts: &[Vec<u8>]) -> Vec<u8> {
    der(SEQUENCE, &parts.concat())
}

fn der(tag: u8, content: &[u8]) -> Vec<u8> {
    let length = match u16::try_from(content.len()).unwrap().to_be_bytes() {
        [0, short @ ..0x80] => vec![short],
        [0, low] => vec![0x81, low],
        [high, low] => vec![0x82, high, low],
    };
    [&[tag], &*length, content].concat()
}

fn pem(label: &str, der: &[u8]) -> String {
    format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", BASE64_STANDARD.encode(der))
}
