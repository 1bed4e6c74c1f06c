//! TLS, with the three degrees of checking that libpq has.

use std::{fmt::Display, sync::Arc};

use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, OtherError, RootCertStore,
    SignatureScheme, SupportedProtocolVersion,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms, aws_lc_rs},
    pki_types::{
        CertificateDer, PrivateKeyDer, ServerName, SubjectPublicKeyInfoDer, UnixTime,
        pem::PemObject,
    },
    server::ParsedCertificate,
    sign::{CertifiedKey, SingleCertAndKey},
};
use tokio_postgres_rustls::MakeRustlsConnect;
use webpki::RawPublicKeyEntity;
use x509_cert::{
    Certificate, Version,
    der::{Decode, Encode},
};

use crate::{Result, StoreError};

/// With no `roots` and no check of the name, it encrypts and takes any certificate.
pub(super) struct Tls {
    /// The file of the authorities. With none, those of the system are used if the name is checked.
    pub(super) roots: Option<String>,
    pub(super) checks_name: bool,
    /// The files of the client's certificate and key.
    pub(super) identity: Option<(String, String)>,
    pub(super) versions: Vec<&'static SupportedProtocolVersion>,
    /// Whether the host's name is sent, for a proxy to route by.
    pub(super) sends_name: bool,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "the server's certificate is of X.509 version 1, which cannot be verified. Issue it again with \
     a `subjectAltName`, or use `sslmode=verify-ca` with that very certificate in `sslrootcert`, or \
     encrypt without verifying: `sslmode=require` and no `sslrootcert`"
)]
struct OldCertificate;

/// The key of an X.509 version 1 certificate, which PostgreSQL's manual makes and rustls does not
/// read. Any other certificate gives `None`.
fn version_1_key(certificate: &CertificateDer<'_>) -> Option<SubjectPublicKeyInfoDer<'static>> {
    let content = Certificate::from_der(certificate).ok()?.tbs_certificate;
    let key = content.subject_public_key_info.to_der().ok()?;
    (content.version == Version::V1).then(|| key.into())
}

fn identity(chain: &str, key: &str, provider: &CryptoProvider) -> Result<CertifiedKey> {
    let key = PrivateKeyDer::from_pem_file(key).map_err(|why| unusable("sslkey", why))?;
    let key = provider.key_provider.load_private_key(key).map_err(|why| unusable("sslkey", why))?;
    let identity = CertifiedKey::new(certificates("sslcert", chain)?, key);
    let belong_together = match identity.cert.first().and_then(version_1_key) {
        Some(public) => identity.key.public_key() == Some(public),
        None => identity.keys_match().is_ok(),
    };
    let why = "it is not the key of the certificate in `sslcert`";
    belong_together.then_some(identity).ok_or_else(|| unusable("sslkey", why))
}

fn unusable(what: &str, why: impl Display) -> StoreError {
    StoreError::Failed(format!("The file in `{what}` cannot be used: {why}."))
}

fn certificates(what: &str, path: &str) -> Result<Vec<CertificateDer<'static>>> {
    let all = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let all = all.map_err(|why| unusable(what, why))?;
    if all.is_empty() {
        Err(unusable(what, "it holds no certificate in PEM form"))
    } else {
        Ok(all)
    }
}

impl Tls {
    pub(super) fn connector(&self) -> Result<MakeRustlsConnect> {
        let provider = Arc::new(aws_lc_rs::default_provider());
        let trusted = match &self.roots {
            Some(path) => Some(certificates("sslrootcert", path)?),
            None => self.checks_name.then(|| rustls_native_certs::load_native_certs().certs),
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().flatten().cloned());
        let (checks_name, algorithms) =
            (self.checks_name, provider.signature_verification_algorithms);
        let builder = ClientConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&self.versions)
            .map_err(|why| StoreError::Failed(format!("TLS cannot be set up: {why}.")))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Verifier {
                trusted,
                roots,
                checks_name,
                algorithms,
            }));
        let mut config = match &self.identity {
            None => builder.with_no_client_auth(),
            Some((certificate, key)) => {
                let identity = SingleCertAndKey::from(identity(certificate, key, &provider)?);
                builder.with_client_cert_resolver(Arc::new(identity))
            }
        };
        config.enable_sni = self.sends_name;
        config.alpn_protocols = vec![b"postgresql".into()];
        Ok(MakeRustlsConnect::new(config))
    }
}

#[derive(Debug)]
struct Verifier {
    trusted: Option<Vec<CertificateDer<'static>>>,
    roots: RootCertStore,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(trusted) = &self.trusted else { return Ok(ServerCertVerified::assertion()) };
        let parsed = || match version_1_key(certificate) {
            Some(_) => Err(Error::Other(OtherError(Arc::new(OldCertificate)))),
            None => ParsedCertificate::try_from(certificate),
        };
        // A self-signed certificate is usually marked as an authority, and so ends no chain.
        if !trusted.contains(certificate) {
            let (roots, algorithms) = (&self.roots, self.algorithms.all);
            verify_server_cert_signed_by_trust_anchor(&parsed()?, roots, chain, now, algorithms)?;
        }
        if self.checks_name {
            verify_server_name(&parsed()?, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let Some(key) = version_1_key(certificate) else {
            return crypto::verify_tls12_signature(message, certificate, signed, &self.algorithms);
        };
        let key = RawPublicKeyEntity::try_from(&key).map_err(|_| CertificateError::BadEncoding)?;
        // In TLS 1.2 a scheme does not name the key's curve, so it stands for several algorithms.
        let of_scheme = self.algorithms.mapping.iter().filter(|it| it.0 == signed.scheme);
        of_scheme
            .flat_map(|it| it.1)
            .find(|algorithm| {
                key.verify_signature(**algorithm, message, signed.signature()).is_ok()
            })
            .map(|_| HandshakeSignatureValid::assertion())
            .ok_or(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = &self.algorithms;
        match version_1_key(certificate) {
            Some(key) => {
                crypto::verify_tls13_signature_with_raw_key(message, &key, signed, algorithms)
            }
            None => crypto::verify_tls13_signature(message, certificate, signed, algorithms),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
