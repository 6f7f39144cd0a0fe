//! Says which of a user's files differ from those of the last run.

use std::collections::BTreeMap;

use crate::cli::output::harmless;
use crate::space::{Inputs, is_folder_mark, snapshot_version};

const NAMES_SHOWN: usize = 5;

/// A path of a snapshot as its user knows it.
pub fn shown(path: &str) -> String {
    harmless(&path.replace("%2E%2E", "..").replace("%2F", ""))
}

/// The first few of some names, and how many more there are.
pub fn listed(names: &[String]) -> String {
    let first = names[..names.len().min(NAMES_SHOWN)].join(", ");
    if names.len() > NAMES_SHOWN { format!("{first} and {} more", names.len() - NAMES_SHOWN) } else { first }
}

/// What tells each file's version, by its path. A table is left out, since an edit of it changes only the points.
fn versions(inputs: &Inputs) -> BTreeMap<&String, String> {
    let is_table = |name: &str| inputs.tables.keys().any(|stored| stored.starts_with(name));
    let snapshots = inputs.uploads.iter().filter(|(name, _)| snapshot_version(name).is_some() && !is_table(name));
    let files = snapshots.flat_map(|(_, upload)| &upload.files).filter(|file| !is_folder_mark(&file.path));
    let files = files.map(|file| (&file.path, format!("{} {}", file.executable, file.chunks.concat())));
    let scripts = inputs.scripts.values().flat_map(|scripts| &scripts.files).map(|(path, hash)| (path, hash.clone()));
    scripts.chain(files).collect()
}

/// A phrase such as `train.py has changed`, or `None` if the files are the same, or if there were none before.
pub fn between(earlier: &Inputs, now: &Inputs) -> Option<String> {
    let (earlier, now) = (versions(earlier), versions(now));
    if earlier.is_empty() {
        return None;
    }
    let changed = now.iter().filter(|(path, version)| earlier.get(*path).is_some_and(|then| then != *version));
    let kinds = [
        (changed.map(|(path, _)| shown(path)).collect::<Vec<_>>(), "has changed", "have changed"),
        (now.keys().filter(|it| !earlier.contains_key(*it)).map(|it| shown(it)).collect(), "is new", "are new"),
        (earlier.keys().filter(|it| !now.contains_key(*it)).map(|it| shown(it)).collect(), "has gone", "have gone"),
    ];
    let phrase = |(paths, one, several): &(Vec<_>, _, _)| {
        format!("{} {}", listed(paths), if paths.len() == 1 { one } else { several })
    };
    let phrases: Vec<_> = kinds.iter().filter(|(paths, ..)| !paths.is_empty()).map(phrase).collect();
    (!phrases.is_empty()).then(|| phrases.join("; "))
}
