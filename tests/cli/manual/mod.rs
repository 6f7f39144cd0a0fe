//! The manual: its links lead somewhere, its manifests are valid, and its reference is that of the CRDs.

mod manifests;
mod reference;

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// A page of Markdown, parted into its text and its fenced blocks.
struct Page {
    path: PathBuf,
    prose: String,
    /// Each with its first line's number and its language.
    blocks: Vec<(usize, String, String)>,
}

impl Page {
    fn read(path: &Path) -> Self {
        let (mut page, mut fence) = (Self { path: path.into(), prose: String::new(), blocks: Vec::new() }, None);
        for (number, line) in fs::read_to_string(path).unwrap().lines().enumerate() {
            match (line.trim_start().strip_prefix("```"), fence) {
                (Some(language), None) => {
                    fence = line.find('`');
                    page.blocks.push((number + 2, language.into(), String::new()));
                }
                (Some(_), Some(_)) => fence = None,
                (None, Some(indent)) => {
                    page.blocks.last_mut().unwrap().2 += &format!("{}\n", line.get(indent..).unwrap_or_default());
                }
                (None, None) => page.prose += &format!("{line}\n"),
            }
        }
        assert!(fence.is_none(), "{} leaves a block open", path.display());
        page
    }

    fn has_anchor(&self, wanted: &str) -> bool {
        let headings = self.prose.lines().filter(|line| line.starts_with('#'));
        headings.map(|line| anchor(line.trim_start_matches('#'))).any(|anchor| anchor == wanted)
    }
}

/// As GitHub makes it of a heading.
fn anchor(heading: &str) -> String {
    heading.trim().to_lowercase().replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "").replace(' ', "-")
}

fn pages() -> Vec<Page> {
    let docs = ["docs", "examples"].into_iter().flat_map(|dir| walkdir::WalkDir::new(Path::new(ROOT).join(dir)));
    let docs = docs.map(|entry| entry.unwrap().into_path());
    let all = docs.chain([Path::new(ROOT).join("README.md")]);
    all.filter(|path| path.extension().is_some_and(|it| it == "md")).map(|path| Page::read(&path)).collect()
}

#[test]
fn every_link_in_the_manual_leads_to_a_file_and_a_heading() {
    let (code, link) = (Regex::new("`[^`]*`").unwrap(), Regex::new(r"\]\(([^)\s]+)\)").unwrap());
    let (mut followed, mut broken) = (0, Vec::new());
    for page in pages() {
        let prose = code.replace_all(&page.prose, "");
        for target in link.captures_iter(&prose).map(|found| found[1].to_string()).filter(|it| !it.contains("://")) {
            let (file, heading) = target.split_once('#').unwrap_or((&target, ""));
            let path = if file.is_empty() { page.path.clone() } else { page.path.parent().unwrap().join(file) };
            if !path.exists() || !(heading.is_empty() || Page::read(&path).has_anchor(heading)) {
                broken.push(format!("{}: {target}", page.path.display()));
            }
            followed += 1;
        }
    }
    assert!(followed > 50 && broken.is_empty(), "of {followed} links, these are broken: {broken:#?}");
}
