//! The rules of docs/internals/architecture.md, checked against the source.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use regex::Regex;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const FOLDERS: [(&str, &str); 6] = [
    ("src", ""),
    ("crates/store/src", ""),
    ("crates/core/src", ""),
    ("crates/api/src", "api/"),
    ("crates/runner/src", "runner/"),
    ("crates/wire/src", "wire/"),
];
/// The folders of the engine that own its state.
const OWNERS: [&str; 5] = ["sweeps", "shards", "pools", "sites", "fleets"];

struct Source {
    /// The path below its crate's `src`. A crate that is one module has its name in front.
    path: String,
    /// The file's text without its comments and its tests.
    code: String,
}

impl Source {
    fn module(&self) -> &str {
        self.path.split(['/', '.']).next().unwrap()
    }
}

/// Every source file that is part of the product.
fn sources() -> Vec<Source> {
    let only_tests = r"(^|/)(tests|testing|fuzz|mock)(\.rs|/)|^(faults|simulations)/|^store/formats\.rs";
    let only_tests = Regex::new(only_tests).unwrap();
    let inline_tests = Regex::new(r"(?m)^#\[cfg\(test\)\]\n(pub(\(\w+\))? )?mod \w+ \{").unwrap();
    let mut sources = Vec::new();
    for (folder, prefix) in FOLDERS {
        let src = Path::new(ROOT).join(folder);
        for entry in walkdir::WalkDir::new(&src).sort_by_file_name() {
            let file = entry.unwrap().into_path();
            let path = format!("{prefix}{}", file.strip_prefix(&src).unwrap().display());
            if !path.ends_with(".rs") || only_tests.is_match(&path) {
                continue;
            }
            let text = fs::read_to_string(&file).unwrap();
            let product = inline_tests.split(&text).next().unwrap();
            let lines = product.lines().filter(|line| !line.trim_start().starts_with("//"));
            sources.push(Source { path, code: lines.map(|line| format!("{line}\n")).collect() });
        }
    }
    sources
}

/// The modules in the order of the manual's table, each with whether the table calls it pure.
fn layers() -> Vec<(String, bool)> {
    let page = fs::read_to_string(Path::new(ROOT).join("docs/internals/architecture.md")).unwrap();
    let table = page.split("| Crate | Module |").nth(1).unwrap().split("\n\n").next().unwrap();
    let name = Regex::new(r"`(\w+)`").unwrap();
    let mut layers = Vec::new();
    for row in table.lines().skip(2) {
        let modules = row.split('|').nth(2).unwrap();
        layers.extend(name.captures_iter(modules).map(|found| (found[1].to_string(), row.ends_with("| yes |"))));
    }
    layers
}

#[test]
fn the_manual_lists_every_module() {
    let sources = sources();
    let modules: BTreeSet<_> =
        sources.iter().map(Source::module).filter(|module| !["lib", "main", "bin"].contains(module)).collect();
    let layers = layers();
    assert_eq!(modules, layers.iter().map(|(name, _)| name.as_str()).collect());
}

#[test]
fn imports_run_down_the_list_of_modules() {
    let layers = layers();
    let depth = |module: &str| layers.iter().position(|(name, _)| name == module);
    let import = Regex::new(r"\bcrate::(\w+|\{)").unwrap();
    let mut upward = Vec::new();
    // The runner is a crate of its own, so the compiler keeps it from the other modules.
    for source in sources().iter().filter(|source| source.module() != "runner") {
        for found in import.captures_iter(&source.code) {
            if depth(&found[1]) < depth(source.module()) {
                upward.push(format!("{} uses {}", source.path, &found[0]));
            }
        }
    }
    assert!(upward.is_empty(), "{upward:#?}");
}

#[test]
fn pure_modules_use_no_file_process_socket_or_clock() {
    let layers = layers();
    let effect = Regex::new(r"std::(fs|net|process|env)\b|tokio::|(SystemTime|Instant)::now|Rng::new\(").unwrap();
    for source in sources().iter().filter(|source| layers.contains(&(source.module().into(), true))) {
        assert_eq!(effect.find(&source.code).map(|found| found.as_str()), None, "in {}", source.path);
    }
}

#[test]
fn there_is_one_impl_engine() {
    let block = Regex::new(r"impl (\w+::)*Engine\b").unwrap();
    let sources = sources();
    let blocks = sources.iter().flat_map(|source| block.find_iter(&source.code).map(|_| source.path.as_str()));
    assert_eq!(blocks.collect::<Vec<_>>(), ["engine/mod.rs"]);
}

#[test]
fn a_type_that_changes_its_state_has_no_public_field() {
    let block = Regex::new(r"(?ms)^impl(?:<[^>]*>)? (\w+)(?:<[^>]*>)? \{$(.*?)^\}").unwrap();
    let structure = Regex::new(r"(?ms)^(?:pub\S* )?struct (\w+)[^\n]*\{$(.*?)^\}").unwrap();
    let sources = sources();
    let mut exposed = Vec::new();
    for owner in OWNERS {
        let files = sources.iter().filter(|source| source.path.starts_with(&format!("engine/{owner}/")));
        let code: String = files.map(|source| source.code.as_str()).collect();
        let changing = block.captures_iter(&code).filter(|found| found[2].contains("&mut self"));
        let changing: BTreeSet<_> = changing.map(|found| found[1].to_string()).collect();
        assert!(!changing.is_empty(), "engine/{owner} has no state");
        for found in structure.captures_iter(&code) {
            if changing.contains(&found[1]) && found[2].contains("\n    pub") {
                exposed.push(format!("{owner}: {}", &found[1]));
            }
        }
    }
    assert!(exposed.is_empty(), "{exposed:?}");
}

#[test]
fn placement_and_the_view_only_read_the_state() {
    let mutable = Regex::new(r"&('\w+ )?mut (State|Sweeps?|Step|Shards?|Job|Pools?|Sites?|Fleets?)\b|Cell<").unwrap();
    let is_reader =
        |source: &&Source| ["engine/placement/", "engine/view/"].iter().any(|it| source.path.starts_with(it));
    for source in sources().iter().filter(is_reader) {
        assert_eq!(mutable.find(&source.code).map(|found| found.as_str()), None, "in {}", source.path);
    }
}

#[test]
fn the_engine_names_no_job_manager() {
    let manager = Regex::new(r"(?i)slurm|grid.?engine|condor|kubernetes|\boar\b|\bpbs\b|arc.?ce\b").unwrap();
    for source in sources().iter().filter(|source| source.module() == "engine") {
        assert_eq!(manager.find(&source.code).map(|found| found.as_str()), None, "in {}", source.path);
    }
}
