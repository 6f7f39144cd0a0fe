//! The files by which ssh logs in with a Secret.

use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use super::Credentials;

pub const KEY_FILE: &str = "ssh-privatekey";
/// The options of every login, whatever the user's own settings say.
pub const OPTIONS: [&str; 9] = [
    "UpdateHostKeys=no",
    "ConnectTimeout=15",
    "ServerAliveInterval=15",
    "ServerAliveCountMax=3",
    "ForwardAgent=no",
    "ForwardX11=no",
    "ClearAllForwardings=yes",
    "RequestTTY=no",
    "RemoteCommand=none",
];
/// The further options of a login that cannot ask the user anything.
pub const UNATTENDED_OPTIONS: [&str; 2] = ["BatchMode=yes", "StrictHostKeyChecking=yes"];

fn create_private(path: &Path) -> io::Result<std::fs::File> {
    std::fs::File::options().write(true).create_new(true).mode(0o600).open(path)
}

fn write_private(path: &Path, bytes: &[u8]) -> io::Result<()> {
    create_private(path)?.write_all(bytes)
}

/// The private key as a file that ssh can read. It is kept only until the login is complete.
pub struct Key {
    pub path: PathBuf,
    _open: std::fs::File,
}

impl Key {
    /// Writes the key to a file. On a system with /proc the file is unlinked at once and read through /proc, so that it
    /// disappears even if this process is killed.
    pub fn new(dir: &Path, bytes: &[u8]) -> io::Result<Self> {
        let path = dir.join(KEY_FILE);
        let mut file = create_private(&path)?;
        let proc_path = std::fs::canonicalize("/proc/self").map(|us| us.join(format!("fd/{}", file.as_raw_fd())));
        let path = match proc_path {
            Ok(proc_path) if std::fs::File::open(&proc_path).is_ok() => {
                std::fs::remove_file(&path)?;
                proc_path
            }
            _ => path,
        };
        file.write_all(bytes)?;
        Ok(Self { path, _open: file })
    }
}

/// Writes ssh's configuration file, and returns its path. ssh passes a file that is given with -F on to the ssh of each
/// jump host, but does not pass on the options of its command line.
pub fn write_config(dir: &Path, credentials: &Credentials, key: &Key, user: Option<&str>) -> io::Result<PathBuf> {
    let mut config = OPTIONS.join("\n") + "\n" + &UNATTENDED_OPTIONS.join("\n");
    config += "\nIdentitiesOnly=yes\nIdentityAgent=none\nGlobalKnownHostsFile=/dev/null\nPreferredAuthentications=publickey\n";
    if let Some(user) = user {
        config += &format!("User={user}\n");
    }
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
    let path = dir.join("config");
    write_private(&path, config.as_bytes())?;
    Ok(path)
}
