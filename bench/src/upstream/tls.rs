//! TLS for the mock, with a certificate authority that is made for one run of the benchmark.

use std::{path::Path, process::Command, sync::Arc};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        ServerConfig,
        crypto::aws_lc_rs,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    },
};

/// The file for a client to trust.
pub(crate) const AUTHORITY: &str = "authority.pem";

pub(crate) fn make_certificates() -> Result<TempDir> {
    let folder = tempfile::tempdir()?;
    let server = "-CA authority.pem -CAkey authority.key -addext basicConstraints=CA:FALSE \
        -addext subjectAltName=IP:127.0.0.1";
    for (name, more) in [("authority", ""), ("server", server)] {
        let arguments = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN={name} \
             -keyout {name}.key -out {name}.pem {more}"
        );
        let mut openssl = Command::new("openssl");
        let made = openssl.args(arguments.split_whitespace()).current_dir(&folder).output();
        let made = made.context("cannot start openssl")?;
        ensure!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
    }
    Ok(folder)
}

pub(super) fn acceptor(folder: &Path) -> Result<TlsAcceptor> {
    let certificate = CertificateDer::from_pem_file(folder.join("server.pem"))?;
    let key = PrivateKeyDer::from_pem_file(folder.join("server.key"))?;
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let config = config.with_safe_default_protocol_versions()?.with_no_client_auth();
    Ok(Arc::new(config.with_single_cert(vec![certificate], key)?).into())
}
