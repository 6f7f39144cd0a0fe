//! The key and the host keys in a pool's Secret.

use std::collections::BTreeMap;

use crate::fault::{Fault, FaultKind};

pub type SecretData = BTreeMap<String, Vec<u8>>;

/// It has no `Debug`, so that no log can show it.
pub struct Credentials {
    pub secret: String,
    pub key: Vec<u8>,
    pub certificate: Option<Vec<u8>>,
    pub known_hosts: Vec<u8>,
}

fn bad(secret: &str, problem: &str) -> Fault {
    Fault::new(FaultKind::BadSecret, format!("Secret {secret:?} {problem}"))
}

/// OpenSSH refuses a key with Windows line ends, or with no newline at its end.
fn file(data: Option<&SecretData>, key: &str) -> Option<Vec<u8>> {
    let bytes = data?.get(key).filter(|bytes| !bytes.trim_ascii().is_empty())?;
    Some(bytes.trim_ascii().iter().copied().filter(|byte| *byte != b'\r').chain(*b"\n").collect())
}

impl Credentials {
    pub fn new(secret: &str, data: Option<&SecretData>) -> Result<Self, Fault> {
        Self::trusting(secret, data, None)
    }

    /// `known` is a further line of `known_hosts`, with which the Secret need have none.
    pub fn trusting(secret: &str, data: Option<&SecretData>, known: Option<String>) -> Result<Self, Fault> {
        let key = Self::key(secret, data)?;
        let known_hosts = file(data, "known_hosts").into_iter().chain(known.map(|line| (line + "\n").into_bytes()));
        let known_hosts = known_hosts.reduce(|given, more| [given, more].concat()).ok_or_else(|| {
            bad(secret, "has no key known_hosts; add the host keys of the frontend and of any jump host, as ssh-keyscan prints them")
        })?;
        Ok(Self { secret: secret.into(), key, certificate: file(data, "ssh-certificate"), known_hosts })
    }

    pub fn key(secret: &str, data: Option<&SecretData>) -> Result<Vec<u8>, Fault> {
        data.ok_or_else(|| bad(secret, "does not exist; create it with the keys ssh-privatekey and known_hosts"))?;
        file(data, "ssh-privatekey")
            .ok_or_else(|| bad(secret, "has no key ssh-privatekey; add the private key, with no passphrase"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pasted_key_is_mended_and_a_missing_one_is_named() {
        let mut data = SecretData::from([("ssh-privatekey".into(), b"a\r\nb".to_vec())]);
        assert!(
            Credentials::new("s", Some(&data))
                .err()
                .unwrap()
                .message
                .starts_with("Secret \"s\" has no key known_hosts")
        );
        data.insert("known_hosts".into(), b"h\n".to_vec());
        assert_eq!(Credentials::new("s", Some(&data)).ok().unwrap().key, b"a\nb\n");
    }
}
