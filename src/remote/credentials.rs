//! The private key and the known host keys in a pool's Secret.

use std::collections::BTreeMap;

use crate::fault::{Fault, FaultKind};

pub type SecretData = BTreeMap<String, Vec<u8>>;

/// The files of an ssh login. The type does not implement `Debug`, so that no log can show the key.
#[derive(PartialEq)]
pub struct Credentials {
    /// The name of the Secret that the files come from.
    pub secret: String,
    pub key: Vec<u8>,
    pub certificate: Option<Vec<u8>>,
    pub known_hosts: Vec<u8>,
}

fn bad(secret: &str, problem: &str) -> Fault {
    Fault::new(FaultKind::BadSecret, format!("Secret {secret:?} {problem}"))
}

/// The value of a Secret's key, with Unix line ends and a final newline. OpenSSH refuses a private key in any other
/// form.
fn file(data: Option<&SecretData>, key: &str) -> Option<Vec<u8>> {
    let bytes = data?.get(key).filter(|bytes| !bytes.trim_ascii().is_empty())?;
    Some(bytes.trim_ascii().iter().copied().filter(|byte| *byte != b'\r').chain(*b"\n").collect())
}

impl Credentials {
    pub fn new(secret: &str, data: Option<&SecretData>) -> Result<Self, Fault> {
        Self::trusting(secret, data, None)
    }

    /// Like [`Self::new`], but adds the line `known` to `known_hosts`. If `known` is given, the Secret needs no
    /// `known_hosts`.
    pub fn trusting(secret: &str, data: Option<&SecretData>, known: Option<String>) -> Result<Self, Fault> {
        let key = Self::key(secret, data)?;
        let mut known_hosts = file(data, "known_hosts").unwrap_or_default();
        if let Some(line) = known {
            known_hosts.extend(line.as_bytes());
            known_hosts.push(b'\n');
        }
        if known_hosts.is_empty() {
            let problem = "has no key known_hosts; add the host keys of the frontend and of any jump host, as \
                           ssh-keyscan prints them";
            return Err(bad(secret, problem));
        }
        Ok(Self { secret: secret.into(), key, certificate: file(data, "ssh-certificate"), known_hosts })
    }

    pub fn key(secret: &str, data: Option<&SecretData>) -> Result<Vec<u8>, Fault> {
        if data.is_none() {
            return Err(bad(secret, "does not exist; create it with the keys ssh-privatekey and known_hosts"));
        }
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
