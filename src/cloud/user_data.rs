//! The user data of a new VM: the pool's template, with the worker's name and host key filled in.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ssh_key::private::Ed25519Keypair;
use ssh_key::{LineEnding, PrivateKey};

use crate::fault::{Fault, FaultKind};
use crate::names::WorkerName;
use crate::remote::SecretData;

const KEY: &str = "user-data";

/// A worker's ssh host key. The type does not implement `Debug`, so that no log can show the key.
pub struct HostKey {
    /// The private key file, in base64.
    private: String,
    pub public: String,
}

impl HostKey {
    /// Derives the host key from the worker's name and from `login`, the private key that the pool logs in with. A
    /// launch that is sent again therefore has the same host key, and no private key has to be stored.
    pub fn new(login: &[u8], worker: &WorkerName) -> Result<Self, Fault> {
        let seed = blake3::derive_key("sweepgrid worker host key 1", &[worker.as_bytes(), b"\0", login].concat());
        let key = PrivateKey::from(Ed25519Keypair::from_seed(&seed));
        let texts = key.to_openssh(LineEnding::LF).and_then(|private| Ok((private, key.public_key().to_openssh()?)));
        let (private, public) =
            texts.map_err(|error| Fault::new(FaultKind::BadSecret, format!("no host key: {error}")))?;
        Ok(Self { private: BASE64_STANDARD.encode(private), public })
    }
}

/// Fills in the template from the Secret. `host_key` is given if the VM is reached over ssh, and the template must then
/// use `{{hostKey}}`. Otherwise it must use `{{worker}}`, the name by which the scheduler knows the VM.
pub fn user_data(
    (name, secret): (&str, Option<&SecretData>),
    worker: &WorkerName,
    host_key: Option<&HostKey>,
    orphan_seconds: u64,
) -> Result<String, Fault> {
    let bad = |problem: String| Fault::new(FaultKind::BadSecret, format!("Secret {name:?} {problem}"));
    let secret = secret.ok_or_else(|| bad(format!("does not exist; create it with the key {KEY}")))?;
    let template =
        secret.get(KEY).ok_or_else(|| bad(format!("has no key {KEY}; add the cloud-config that makes a VM join")))?;
    let template = str::from_utf8(template).map_err(|_| bad(format!("has a {KEY} that is not UTF-8 text")))?;
    // cloud-init knows a file by its first bytes, and a script by its first line.
    let mut text = template.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let (needed, because) = match host_key {
        Some(_) => ("{{hostKey}}", "a worker is trusted only with that host key"),
        None => {
            ("{{worker}}", "the VM must take that as its machine name, or the scheduler cannot tell which worker it is")
        }
    };
    if !text.contains(needed) {
        return Err(bad(format!("has no {needed} in its {KEY}; {because}")));
    }
    for (placeholder, value) in [
        ("{{worker}}", Some(&worker.to_string())),
        ("{{orphanSeconds}}", Some(&orphan_seconds.to_string())),
        ("{{hostKey}}", host_key.map(|key| &key.private)),
        ("{{hostPublicKey}}", host_key.map(|key| &key.public)),
    ] {
        match value {
            Some(value) => text = text.replace(placeholder, value),
            None if text.contains(placeholder) => {
                return Err(bad(format!(
                    "has {placeholder} in its {KEY}, but only hosts pools fill that in; remove it"
                )));
            }
            None => {}
        }
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(template: &str, key: Option<&HostKey>) -> Result<String, String> {
        let secret = SecretData::from([(KEY.into(), template.into())]);
        let filled = user_data(("u", Some(&secret)), &"w-1".into(), key, 660);
        filled.map_err(|fault| fault.message)
    }

    #[test]
    fn only_our_words_are_replaced() {
        let template = "\u{feff}#cloud-config\r\n{{worker}} {{orphanSeconds}} {{ v1.region }} $(x) {{worker}}";
        assert_eq!(filled(template, None).unwrap(), "#cloud-config\nw-1 660 {{ v1.region }} $(x) w-1");
    }

    #[test]
    fn a_template_that_could_never_join_is_refused() {
        let key = HostKey::new(b"login", &"w-1".into()).unwrap();
        assert!(filled("true", None).unwrap_err().contains("has no {{worker}}"));
        assert!(filled("{{worker}}", Some(&key)).unwrap_err().contains("has no {{hostKey}}"));
        assert!(filled("{{worker}} {{hostKey}}", None).unwrap_err().contains("only hosts"));
    }

    #[test]
    fn each_worker_has_a_host_key_of_its_own_that_never_changes() {
        let key = |login: &[u8], worker: &str| HostKey::new(login, &worker.into()).unwrap();
        let file = BASE64_STANDARD.decode(filled("{{hostKey}}", Some(&key(b"a", "w-1"))).unwrap()).unwrap();
        assert_eq!(PrivateKey::from_openssh(file).unwrap().public_key().to_openssh().unwrap(), key(b"a", "w-1").public);
        assert_eq!(key(b"a", "w-1").private, key(b"a", "w-1").private);
        assert_ne!(key(b"a", "w-1").public, key(b"a", "w-2").public);
        assert_ne!(key(b"a", "w-1").public, key(b"b", "w-1").public);
    }
}
