//! Finds the scripts beside a manifest that a task runs from where they lie, and not from a copy in its directory.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::api::{Argument, SweepSpec, Task};
use crate::space::{Scripts, steps};

const EXTENSIONS: [&str; 16] =
    ["py", "R", "r", "Rmd", "jl", "m", "sh", "bash", "pl", "rb", "js", "lua", "awk", "tcl", "do", "jar"];
/// How many scripts are followed, and how much of each is searched for the names of others.
const MOST_SCRIPTS: usize = 1000;
const SEARCHED_BYTES: u64 = 1 << 20;

fn start_of(path: &Path, bytes: u64) -> Vec<u8> {
    let mut start = Vec::new();
    let _ = File::open(path).and_then(|file| file.take(bytes).read_to_end(&mut start));
    start
}

/// Whether a file is code. Any other file that a command names may be one that its tasks write.
fn is_script(path: &Path) -> bool {
    let has_extension = path.extension().is_some_and(|found| EXTENSIONS.iter().any(|known| found == *known));
    path.is_file() && (has_extension || [&b"#!"[..], b"\x7fELF"].iter().any(|mark| start_of(path, 4).starts_with(mark)))
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_whitespace() || "\"'`=;,|&<>()[]{}:".contains(c))
        .filter(|word| (1..1024).contains(&word.len()))
}

/// Each place below `dir` that a word of a command may stand for. A variable or `~` hides the start of a path, so each of
/// its ends is tried.
fn places(word: &str, dir: &Path) -> Vec<PathBuf> {
    if word.starts_with('/') && Path::new(word).exists() {
        return vec![word.into()];
    }
    let ends = word.match_indices('/').map(|(at, _)| &word[at + 1..]).filter(|_| word.starts_with(['/', '$', '~']));
    ends.chain([word]).map(|end| dir.join(end)).collect()
}

/// The scripts that `script` may load: those beside it whose names it mentions, as a path or as a module.
fn mentioned_in(script: &Path) -> Vec<PathBuf> {
    let (Some(folder), Ok(text)) = (script.parent(), String::from_utf8(start_of(script, SEARCHED_BYTES))) else {
        return Vec::new();
    };
    let mut found = Vec::new();
    for word in words(&text).collect::<BTreeSet<_>>() {
        found.extend(places(word, folder));
        let Some(extension) = script.extension().filter(|_| !word.contains('/')) else { continue };
        let module = folder.join(word.trim_matches('.').replace('.', "/"));
        if module != folder && module.join("__init__.py").is_file() {
            found.extend(module.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()));
        }
        found.push(module.with_added_extension(extension));
    }
    found
}

fn of_task(task: &Task, dir: &Path) -> BTreeMap<String, String> {
    let arguments =
        task.command.iter().flatten().filter_map(|it| if let Argument::Text(text) = it { Some(text) } else { None });
    let values = task.env.iter().flatten().flat_map(|variable| &variable.value);
    let texts: Vec<_> =
        arguments.chain(&task.script).chain(&task.prepare).chain(values).chain(&task.working_dir).collect();
    // A whole argument may be a path with spaces in it.
    let all: Vec<_> = texts.iter().flat_map(|text| words(text).chain([text.as_str()])).collect();
    // A relative name leads out of the task's directory only if something has taken the task there.
    let folders = all.iter().filter(|word| word.starts_with(['/', '$', '~'])).flat_map(|word| places(word, dir));
    let mut folders: BTreeSet<_> = folders.filter(|place| place.is_dir()).collect();
    let is_in_home = |word: &str| word.strip_prefix("~/").zip(std::env::home_dir()).map(|(rest, home)| home.join(rest));
    folders.extend(all.iter().filter_map(|word| is_in_home(word)).filter(|place| place.is_dir()));
    if task.files.is_none() && !all.is_empty() {
        folders.insert(dir.into());
    }
    let mut candidates = Vec::new();
    for word in all {
        if word.starts_with(['/', '$', '~']) {
            candidates.extend(places(word, dir));
        } else {
            candidates.extend(folders.iter().flat_map(|it| [it.join(word), it.join(word.replace('.', "/") + ".py")]));
        }
    }
    let mut scripts = BTreeMap::new();
    while let Some(path) = candidates.pop().filter(|_| scripts.len() < MOST_SCRIPTS) {
        let Some(path) = is_script(&path).then(|| path.canonicalize().ok()).flatten() else { continue };
        let Ok(name) = path.strip_prefix(dir).map(|name| name.to_string_lossy().into_owned()) else { continue };
        if !scripts.contains_key(&name)
            && let Ok(hash) =
                File::open(&path).and_then(|file| Ok(blake3::Hasher::new().update_reader(file)?.finalize()))
        {
            scripts.insert(name, hash.to_hex()[..32].into());
            candidates.extend(mentioned_in(&path));
        }
    }
    scripts
}

/// The scripts of each step that has any. `dir` is the manifest's folder, without links.
pub fn of_steps(spec: &SweepSpec, dir: &Path) -> BTreeMap<String, Scripts> {
    let found = steps(spec).into_iter().map(|step| (of_task(&step.task, dir), step.name));
    found.filter(|(files, _)| !files.is_empty()).map(|(files, step)| (step, Scripts::new(files))).collect()
}
