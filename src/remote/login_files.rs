//! The files by which ssh logs in with a Secret.

use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use super::Credentials;

pub const KEY_FILE: &str = "ssh-privatekey";
pub const OPTIONS: [&str; 9] = [
    "BatchMode=yes",
    "StrictHostKeyChecking=yes",
    "UpdateHostKeys=no",
    "ConnectTimeout=15",
    "ServerAliveInterval=15",
    "ServerAliveCountMax=3",
    "ForwardAgent=no",
    "ClearAllForwardings=yes",
    "RequestTTY=no",
];

fn create_private(path: &Path) -> io::Result<std::fs::File> {
    std::fs::File::options().write(true).create_new(true).mode(0o600).open(path)
}

fn write_private(path: &Path, bytes: &[u8]) -> io::Result<()> {
    create_private(path)?.write_all(bytes)
}

/// The private key, for as long as a login takes.
pub struct Key {
    pub path: PathBuf,
    _open: std::fs::File,
}

impl Key {
    /// Where there is /proc its file has no name, and so goes with us even if we are killed.
    pub fn new(dir: &Path, bytes: &[u8]) -> io::Result<Self> {
        let path = dir.join(KEY_FILE);
        let mut file = create_private(&path)?;
        let ours = std::fs::canonicalize("/proc/self").map(|us| us.join(format!("fd/{}", file.as_raw_fd())));
        let path = match ours.ok().filter(|ours| std::fs::File::open(ours).is_ok()) {
            Some(ours) => std::fs::remove_file(&path).map(|()| ours)?,
            None => path,
        };
        file.write_all(bytes).map(|()| Self { path, _open: file })
    }
}

/// A file given with -F is passed on to the ssh of each jump host, which options on the command line are not.
pub fn write_config(dir: &Path, credentials: &Credentials, key: &Key, user: Option<&str>) -> io::Result<PathBuf> {
    let mut config = OPTIONS.join("\n");
    config += "\nIdentitiesOnly=yes\nIdentityAgent=none\nGlobalKnownHostsFile=/dev/null\nPreferredAuthentications=publickey\n";
    config.extend(user.map(|user| format!("User={user}\n")));
    config += &format!("IdentityFile=\"{}\"\n", key.path.display());
    for (option, name, bytes) in [
        ("CertificateFile", "ssh-certificate", credentials.certificate.as_ref()),
        ("UserKnownHostsFile", "known_hosts", Some(&credentials.known_hosts)),
    ] {
        if let Some(bytes) = bytes {
            write_private(&dir.join(name), bytes)?;
            config += &format!("{option}=\"{}\"\n", dir.join(name).display());
        }
    }
    write_private(&dir.join("config"), config.as_bytes()).map(|()| dir.join("config"))
}
