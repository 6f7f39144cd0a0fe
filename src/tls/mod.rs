//! The certificate of the operator's port: the user's, or one that is derived from the store's secret.

mod p521;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use pem::{EncodeConfig, LineEnding, Pem};
use rcgen::{CertificateParams, DnType, KeyPair};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer, ServerName, UnixTime};
use rustls::{RootCertStore, ServerConfig};

/// What PKCS #8 puts before the 32 bytes of an Ed25519 key (RFC 8410).
const ED25519_PREFIX: [u8; 16] = [0x30, 0x2e, 2, 1, 0, 0x30, 5, 6, 3, 0x2b, 0x65, 0x70, 4, 0x22, 4, 0x20];
const UNIX_LINES: EncodeConfig = EncodeConfig::new().set_line_ending(LineEnding::LF);
/// How long the user's files are kept before they are read again, since they may have been renewed.
const REREAD_AFTER: Duration = Duration::from_secs(10);

#[expect(deprecated, reason = "kube brings this provider, and a second would make every TLS client panic")]
fn provider() -> CryptoProvider {
    let mut provider = rustls::crypto::ring::default_provider();
    provider.kx_groups.push(&p521::Group);
    provider
}

/// Sets the provider for the libraries that ask for the process's default.
pub fn install_provider() {
    let _ = provider().install_default();
}

#[derive(Clone)]
pub struct Certificate {
    pub server: Arc<ServerConfig>,
    /// The certificates, in PEM, with which clients verify the server.
    pub authority: Arc<str>,
}

pub struct Tls {
    host: String,
    /// The directory with the user's files, if there is one.
    dir: Option<PathBuf>,
    /// The certificate, and when it was made or read.
    current: Mutex<(Certificate, Instant)>,
}

impl Certificate {
    /// Also verifies the chain as a pod would, so that a mistake shows here and not in every pod.
    fn new(host: &str, chain: &str, key: PrivateKeyDer<'static>, authority: &str) -> anyhow::Result<Self> {
        let parse = |pem: &str| CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>();
        let chain = parse(chain)?;
        let trusted = parse(authority)?;
        // Pods and statuses get the certificates alone, whatever else the user's file holds.
        let to_pem = |der: &CertificateDer<'_>| pem::encode_config(&Pem::new("CERTIFICATE", der.to_vec()), UNIX_LINES);
        let authority: String = trusted.iter().map(to_pem).collect();
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted);
        ensure!(!chain.is_empty() && !roots.is_empty(), "tls.crt and ca.crt must each hold a certificate in PEM");
        let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider().into()).build()?;
        let name = ServerName::try_from(host)?;
        verifier
            .verify_server_cert(&chain[0], &chain[1..], &name, &[], UnixTime::now())
            .with_context(|| format!("pods would not accept it for {host}"))?;
        let server = ServerConfig::builder_with_provider(provider().into()).with_safe_default_protocol_versions()?;
        let server = server.with_no_client_auth().with_single_cert(chain, key)?;
        Ok(Self { server: server.into(), authority: authority.into() })
    }

    /// Every replica and every restart derives the same certificate, so nothing has to be kept or renewed.
    fn derive(host: &str, secret: &str) -> anyhow::Result<Self> {
        let seed = blake3::derive_key("sweepgrid port certificate 1", secret.as_bytes());
        let key = PrivatePkcs8KeyDer::from([&ED25519_PREFIX[..], &seed].concat());
        let mut params = CertificateParams::new([host.to_string()])?;
        params.distinguished_name.push(DnType::CommonName, "sweepgrid operator");
        let pem = params.self_signed(&KeyPair::try_from(&key)?)?.pem();
        Self::new(host, &pem, key.into(), &pem)
    }

    fn read(host: &str, dir: &Path) -> anyhow::Result<Self> {
        let read = |name| std::fs::read_to_string(dir.join(name)).with_context(|| format!("cannot read {name}"));
        let certificate = || {
            let key =
                PrivateKeyDer::from_pem_slice(read("tls.key")?.as_bytes()).context("tls.key holds no key in PEM")?;
            Self::new(host, &read("tls.crt")?, key, &read("ca.crt")?)
        };
        certificate().with_context(|| format!("the certificate in {} cannot be used", dir.display()))
    }
}

impl Tls {
    /// `host` is the name or the address by which clients reach the port.
    pub fn new(host: &str, dir: Option<PathBuf>, secret: &str) -> anyhow::Result<Self> {
        let host = host.trim_matches(['[', ']']);
        let certificate = match &dir {
            Some(dir) => Certificate::read(host, dir)?,
            None => Certificate::derive(host, secret)?,
        };
        Ok(Self { host: host.into(), dir, current: Mutex::new((certificate, Instant::now())) })
    }

    pub fn certificate(&self) -> Certificate {
        let mut current = self.current.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(dir) = self.dir.as_ref().filter(|_| current.1.elapsed() >= REREAD_AFTER) {
            current.1 = Instant::now();
            match Certificate::read(&self.host, dir) {
                Ok(renewed) => current.0 = renewed,
                Err(error) => tracing::warn!("keeping the earlier certificate, since {error:#}"),
            }
        }
        current.0.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn authority(host: &str, secret: &str) -> Arc<str> {
        Tls::new(host, None, secret).unwrap().certificate().authority
    }

    #[test]
    fn a_derived_certificate_follows_from_the_secret_for_a_name_or_an_address() {
        for host in ["grid.ops.svc", "10.0.0.1", "[fd00::1]"] {
            assert_eq!(authority(host, "a"), authority(host, "a"));
            assert_ne!(authority(host, "a"), authority(host, "b"));
        }
    }

    #[test]
    fn a_users_certificate_must_suit_pods_and_its_renewal_is_taken_up() {
        let dir = tempfile::tempdir().unwrap();
        let issue = |host: &str| {
            let issued = rcgen::generate_simple_self_signed([host.to_string()]).unwrap();
            let (pem, key) = (issued.cert.pem(), issued.signing_key.serialize_pem());
            for (name, text) in [("tls.crt", &pem), ("ca.crt", &(pem.replace('\n', "\r\n") + &key)), ("tls.key", &key)]
            {
                std::fs::write(dir.path().join(name), text).unwrap();
            }
            pem
        };
        let open = || Tls::new("grid.ops.svc", Some(dir.path().into()), "").map_err(|error| format!("{error:#}"));
        assert!(open().err().unwrap().contains("cannot read tls.key"));
        issue("other.example.org");
        assert!(open().err().unwrap().contains("pods would not accept it for grid.ops.svc"));
        issue("grid.ops.svc");
        let (tls, renewed) = (open().unwrap(), issue("grid.ops.svc"));
        tls.current.lock().unwrap().1 -= REREAD_AFTER;
        assert_eq!(*tls.certificate().authority, renewed);
    }
}
