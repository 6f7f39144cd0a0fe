//! Decides which files and folders stay out of a folder's snapshot, beside those that `.gitignore` names.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::written::OUR_FOLDER;
use crate::cli::download::RECORDS;

/// Only so much of a file is searched for a key or a manifest, and only a file of up to this size.
const SEARCHED_BYTES: u64 = 256 << 10;

fn pattern(text: &str) -> Option<Regex> {
    Regex::new(text).ok()
}

static LITTER: LazyLock<Option<Regex>> = LazyLock::new(|| {
    pattern(concat!(
        r"^(\.git|\.hg|\.svn|\.idea|\.vscode|__pycache__|\.ipynb_checkpoints|\.(pytest|mypy|ruff)_cache|nohup\.out",
        r"|\.DS_Store|\._.*|Thumbs\.db|\.Rhistory|.*~|\..*\.sw[a-p]|\.#.*|#.*#|\.~lock\..*#|~\$.*|\.nfs[0-9a-f]+",
        r"|slurm-[0-9_]+\.out|OAR\..*\.std(out|err))$",
    ))
});
static CREDENTIAL_NAMES: LazyLock<Option<Regex>> = LazyLock::new(|| {
    pattern(concat!(
        r"^(.*\.env|\.env\..*|\.envrc|\.Renviron|\.netrc|\.pgpass|\.my\.cnf|\.npmrc|\.pypirc|\.git-credentials|\.s3cfg",
        r"|\.cdsapirc|\.ssh|\.aws|\.azure|\.gnupg|\.kube|\.docker|\.globus|kubeconfig|kaggle\.json|rclone\.conf",
        r"|credentials(\.json)?|secrets\.(json|toml|ya?ml)|id_(rsa|dsa|ecdsa|ed25519)|.*\.(p12|pfx|ppk|keytab))$",
    ))
});
static EXAMPLE_NAMES: LazyLock<Option<Regex>> = LazyLock::new(|| pattern(r"\.(example|sample|template)$"));
/// The header of a private key with its body after it, also within a JSON string. Code that only names the header does
/// not match.
static PRIVATE_KEY: LazyLock<Option<Regex>> = LazyLock::new(|| {
    pattern(r"-----BEGIN [A-Z ]*PRIVATE KEY( BLOCK)?-----(\s|\\n|\\r)+([A-Za-z-]+: [^\n]*\s+)*[A-Za-z0-9+/]{40}")
});
static OUR_MANIFEST: LazyLock<Option<Regex>> = LazyLock::new(|| pattern(r#"apiVersion"?:\s*["']?sweepgrid\.dev/"#));
static SECRET_MANIFEST: LazyLock<Option<Regex>> =
    LazyLock::new(|| pattern(r#"(?m)(^[ \t-]*|[{,]\s*)"?kind"?:\s*["']?Secret\b"#));

fn matches(pattern: &Option<Regex>, bytes: &[u8]) -> bool {
    pattern.as_ref().is_some_and(|pattern| pattern.is_match(bytes))
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LeftOut {
    /// What editors, interpreters and schedulers leave behind.
    Litter,
    /// A store, a manifest, or what one of our commands has written.
    Ours,
    Credentials,
    /// A Python or conda environment, which works only where it was made.
    Environment,
    /// A table of the Sweep's parameters.
    Table,
}

impl LeftOut {
    /// The reason in a few words, unless nobody would miss the file.
    pub fn words(self) -> Option<&'static str> {
        match self {
            Self::Litter | Self::Ours => None,
            Self::Credentials => Some("credentials"),
            Self::Environment => Some("an environment, which prepare can build"),
            Self::Table => Some("the table of points"),
        }
    }
}

/// The paths that are left out for a reason that their names and contents do not show.
#[derive(Clone, Default)]
pub struct Rules(HashMap<PathBuf, LeftOut>);

fn is_store(dir: &Path) -> bool {
    let mut start = [0; 9];
    File::open(dir.join("store")).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == *b"sweepgrid"
}

fn by_content(path: &Path) -> Option<LeftOut> {
    path.metadata().ok().filter(|file| file.len() <= SEARCHED_BYTES)?;
    let bytes = fs::read(path).ok()?;
    let is_data = path.extension().is_some_and(|it| ["yaml", "yml", "json"].iter().any(|known| it == *known));
    if is_data && matches(&OUR_MANIFEST, &bytes) {
        Some(LeftOut::Ours)
    } else if matches(&PRIVATE_KEY, &bytes) || (is_data && matches(&SECRET_MANIFEST, &bytes)) {
        Some(LeftOut::Credentials)
    } else {
        None
    }
}

impl Rules {
    pub fn leave_out(&mut self, path: &Path, why: LeftOut) {
        self.0.extend(path.canonicalize().map(|path| (path, why)));
    }

    /// Why a file or folder is left out, if it is.
    pub fn judge(&self, path: &Path, is_folder: bool) -> Option<LeftOut> {
        let name = path.file_name()?;
        let bytes = name.as_encoded_bytes();
        // A Python package may have a name such as `credentials`.
        let may_be_credentials = !is_folder || bytes.starts_with(b".");
        if let Some(why) = self.0.get(path) {
            Some(*why)
        } else if name == OUR_FOLDER || name == RECORDS || (is_folder && is_store(path)) {
            Some(LeftOut::Ours)
        } else if matches(&LITTER, bytes) {
            Some(LeftOut::Litter)
        } else if is_folder && ["pyvenv.cfg", "conda-meta"].iter().any(|mark| path.join(mark).exists()) {
            Some(LeftOut::Environment)
        } else if may_be_credentials && matches(&CREDENTIAL_NAMES, bytes) && !matches(&EXAMPLE_NAMES, bytes) {
            Some(LeftOut::Credentials)
        } else if is_folder {
            None
        } else {
            by_content(path)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_known_by_its_content_and_code_that_names_one_is_not() {
        let (dir, body) = (tempfile::tempdir().unwrap(), "A".repeat(64));
        let header = |kind: &str| format!("-----BEGIN {kind}PRIVATE KEY-----");
        for (name, content, expected) in [
            ("deploy", format!("{}\r\n{body}", header("OPENSSH ")), Some(LeftOut::Credentials)),
            (
                "old.key",
                format!("{}\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES\n\n{body}", header("RSA ")),
                Some(LeftOut::Credentials),
            ),
            ("account.json", format!(r#"{{"private_key": "{}\n{body}"}}"#, header("")), Some(LeftOut::Credentials)),
            ("token.yaml", "apiVersion: v1\nkind: Secret\n".into(), Some(LeftOut::Credentials)),
            (".env.local", String::new(), Some(LeftOut::Credentials)),
            ("pool.yaml", "apiVersion: sweepgrid.dev/v1alpha1\n".into(), Some(LeftOut::Ours)),
            (".train.py.swp", String::new(), Some(LeftOut::Litter)),
            ("parse.py", format!("if line == '{}':\n", header("")), None),
            ("ca.pem", format!("-----BEGIN CERTIFICATE-----\n{body}"), None),
            (".env.example", String::new(), None),
            ("environment.yml", "name: env\n".into(), None),
        ] {
            fs::write(dir.path().join(name), content).unwrap();
            assert_eq!(Rules::default().judge(&dir.path().join(name), false), expected, "{name}");
        }
    }
}
