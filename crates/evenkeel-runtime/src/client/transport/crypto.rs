//! The process's TLS algorithms: ring's, and signatures on the curve P-521, which ring lacks.

use std::sync::{Arc, LazyLock};

use p521::SecretKey;
use p521::ecdsa::signature::Signer as _;
use p521::ecdsa::signature::hazmat::PrehashVerifier;
use p521::ecdsa::{Signature, VerifyingKey};
use p521::pkcs8::DecodePrivateKey;
use ring::digest::{self, SHA256, SHA384, SHA512};
use rustls::crypto::{CryptoProvider, KeyProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{
    AlgorithmIdentifier, InvalidSignature, PrivateKeyDer, SignatureVerificationAlgorithm,
    SubjectPublicKeyInfoDer, alg_id,
};
use rustls::sign::{Signer, SigningKey, public_key_to_spki};
use rustls::{SignatureAlgorithm, SignatureScheme};

type Algorithm = &'static dyn SignatureVerificationAlgorithm;

const SCHEME: SignatureScheme = SignatureScheme::ECDSA_NISTP521_SHA512;

static WITH_SHA256: Verification = Verification(&SHA256, alg_id::ECDSA_SHA256);
static WITH_SHA384: Verification = Verification(&SHA384, alg_id::ECDSA_SHA384);
static WITH_SHA512: Verification = Verification(&SHA512, alg_id::ECDSA_SHA512);
static IN_HANDSHAKES: [Algorithm; 1] = [&WITH_SHA512];
static IN_CERTIFICATES: [Algorithm; 3] = [&WITH_SHA256, &WITH_SHA384, &WITH_SHA512];

#[expect(deprecated, reason = "ring needs only a C compiler, and is what kube uses")]
static RING: LazyLock<CryptoProvider> = LazyLock::new(rustls::crypto::ring::default_provider);
static ALL: LazyLock<Vec<Algorithm>> =
    LazyLock::new(|| [RING.signature_verification_algorithms.all, &IN_CERTIFICATES].concat());
static BY_SCHEME: LazyLock<Vec<(SignatureScheme, &[Algorithm])>> = LazyLock::new(|| {
    [RING.signature_verification_algorithms.mapping, &[(SCHEME, &IN_HANDSHAKES)]].concat()
});

/// Chooses the TLS implementation for the process. Calling it again does nothing.
pub fn install_crypto() {
    let _already_installed = provider().install_default();
}

pub(super) fn provider() -> CryptoProvider {
    let algorithms = WebPkiSupportedAlgorithms { all: &ALL, mapping: &BY_SCHEME };
    CryptoProvider {
        signature_verification_algorithms: algorithms,
        key_provider: &Keys,
        ..RING.clone()
    }
}

/// Of P-521 signatures over one kind of digest.
#[derive(Debug)]
struct Verification(&'static digest::Algorithm, AlgorithmIdentifier);

impl SignatureVerificationAlgorithm for Verification {
    fn verify_signature(
        &self,
        public_key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        let key = VerifyingKey::from_sec1_bytes(public_key).map_err(|_| InvalidSignature)?;
        let signature = Signature::from_der(signature).map_err(|_| InvalidSignature)?;
        let digest = digest::digest(self.0, message);
        key.verify_prehash(digest.as_ref(), &signature).map_err(|_| InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        alg_id::ECDSA_P521
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.1
    }
}

#[derive(Debug)]
struct Keys;

impl KeyProvider for Keys {
    fn load_private_key(
        &self,
        der: PrivateKeyDer<'static>,
    ) -> Result<Arc<dyn SigningKey>, rustls::Error> {
        RING.key_provider.load_private_key(der.clone_key()).or_else(|refusal| {
            let der = der.secret_der();
            let key = SecretKey::from_pkcs8_der(der).or_else(|_| SecretKey::from_sec1_der(der));
            Ok(Arc::new(Key(key.map_err(|_| refusal)?.into())) as Arc<dyn SigningKey>)
        })
    }
}

#[derive(Clone, Debug)]
struct Key(p521::ecdsa::SigningKey);

impl SigningKey for Key {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        offered.contains(&SCHEME).then(|| Box::new(self.clone()) as Box<dyn Signer>)
    }

    fn public_key(&self) -> Option<SubjectPublicKeyInfoDer<'_>> {
        let point = self.0.verifying_key().to_sec1_point(false);
        Some(public_key_to_spki(&alg_id::ECDSA_P521, point))
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        SignatureAlgorithm::ECDSA
    }
}

impl Signer for Key {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rustls::Error> {
        let signature: Signature =
            self.0.try_sign(message).map_err(|error| rustls::Error::General(error.to_string()))?;
        Ok(signature.to_der().as_bytes().to_vec())
    }

    fn scheme(&self) -> SignatureScheme {
        SCHEME
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine};

    use super::*;

    const KEY: &str = "BAHB2WorRGzfvm/U6PGGIjDAZgkA+Gs4QvOrUmzQ6R/Ee/fj2ML11FPKEjqoQqQEo7X7Ph/X2c1W9xbgHZPPN0FUUAFACS56zucAZl1+dNhf8JMLj/kfKYXdbX5gCSz4EGhdLGt5tisOa729UvsE3dHahT9I+zS2XVaiAke8ZVIG/GzE2Q==";
    /// What `openssl dgst -sign` made of "evenkeel", with each digest in turn.
    const SIGNATURES: [&str; 3] = [
        "MIGHAkIAo/yzVsyToL7PI/M2ynULLsi2/05tuzBg2cYyJW6zwiuYlz2Hk/jjvYaxQI5UG3M6bPn14GhHzELMVFywCaKACHICQQt0wHJK3NeewI0heEJNqNajObCnp7swk7HexHpkYuAf2lMwYiH6jH1to3g28zmdysQcRoBzNs+ATbAPDFJwodAx",
        "MIGIAkIBB9AZ2kiZL96MmhNOS/era6LNrQMMfHG6KOTvJdLiSHwVw4CobNnJStgjQm98KILcFb1mIhd3VfuwkxAcnQZjW2ECQgEt5bFNZhc4fOdKsdAsrB/+BsJGPa8bGXrryLz3dfh4kVePrg2juplq9/7P+TVIfybF+z45JEXf7D9zl6VP7c57zA==",
        "MIGIAkIBZDOYOmF6SVA3UlS+jPhii+g5QKHTHoSpmtXPMm8IUU4ThCmYXuUQo70v4AMqU9QrrKOpgLaEmIhBrv3nRs+KoW4CQgC7tdBRxl26xGvRvAG7FQDxSrGURvS0KKk+O42PneMIsAsM5LNEH2gpwplhAlnDZD45DVhFDY6qTWwISv7RMSmipA==",
    ];

    #[test]
    fn a_p521_signature_holds_for_its_own_message_and_digest_alone() {
        let key = BASE64_STANDARD.decode(KEY).unwrap();
        for (made_with, signature) in SIGNATURES.iter().enumerate() {
            let signature = BASE64_STANDARD.decode(signature).unwrap();
            for (digest, algorithm) in IN_CERTIFICATES.iter().enumerate() {
                let holds = |message| algorithm.verify_signature(&key, message, &signature).is_ok();
                assert_eq!([holds(b"evenkeel"), holds(b"Evenkeel")], [digest == made_with, false]);
            }
        }
    }
}
