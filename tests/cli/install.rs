//! What is handed to users: the two commands, their completions, the crate and the chart's files.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::common::{SWEEPGRID, Scratch, assert_says, entries, feed, stdout, text};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const PLUGIN: &str = env!("CARGO_BIN_EXE_kubectl-sweep");
const VERSION: &str = env!("CARGO_PKG_VERSION");

#[track_caller]
fn output(command: &mut Command) -> String {
    stdout(command.output().unwrap())
}

/// From a folder that has nothing but the example.
#[track_caller]
fn assert_runs_an_example(program: impl AsRef<Path>) {
    let scratch = Scratch::new();
    fs::copy(Path::new(ROOT).join("examples/pi.yaml"), scratch.path("pi.yaml")).unwrap();
    let mut run = Command::new(program.as_ref());
    run.args(["run", "-f", "pi.yaml", "-o", "csv"]).current_dir(scratch.path(""));
    run.env_clear().env("PATH", "/usr/bin:/bin").env("HOME", scratch.path(""));
    assert_eq!(output(&mut run).matches("Succeeded").count(), 12);
}

#[test]
fn the_plugin_is_the_same_command_under_kubectls_name() {
    assert_runs_an_example(PLUGIN);
    assert_says(output(Command::new(PLUGIN).args(["results", "--help"])), "Usage: kubectl sweep results");
    assert_says(output(Command::new(SWEEPGRID).args(["results", "--help"])), "Usage: sweepgrid results");
}

#[test]
fn bash_completes_commands_and_flags_and_other_shells_have_a_script() {
    let script = output(Command::new(SWEEPGRID).args(["completions", "bash"]));
    let complete = |before: &str, word: &str| {
        let ask = format!(
            r#"{script}
COMP_WORDS=(sweepgrid {before} {word}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
$(complete -p sweepgrid | grep -oP -- '-F \K\S+') sweepgrid {word} "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[@]}}""#
        );
        stdout(feed(&mut Command::new("bash"), &ask))
    };
    assert_eq!([complete("", "resu"), complete("operator", "--log-f")], ["results\n", "--log-format\n"]);
    for shell in ["zsh", "fish"] {
        assert_says(output(Command::new(SWEEPGRID).args(["completions", shell])), "log-format");
    }
}

#[test]
fn the_chart_has_the_crates_version_and_its_crds() {
    let chart = Path::new(ROOT).join("charts/sweepgrid");
    let about: serde_json::Value =
        serde_saphyr::from_str(&fs::read_to_string(chart.join("Chart.yaml")).unwrap()).unwrap();
    assert_eq!([&about["version"], &about["appVersion"]], [VERSION; 2]);
    let mut files = entries(&chart.join("definitions"));
    files.sort();
    let carried: String = files.iter().map(|file| fs::read_to_string(file).unwrap()).collect();
    assert!(
        carried == output(Command::new(SWEEPGRID).arg("crds")),
        "the chart's CRDs are stale; run: cargo run -- crds --output-dir charts/sweepgrid/definitions"
    );
}

/// Both ways share one target directory, which is not the one whose binaries other tests are running.
fn work() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("install")
}

fn cargo(args: &[&str]) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(args).current_dir(ROOT).env("CARGO_TARGET_DIR", work().join("target"));
    cargo
}

/// Python's source distribution takes the files that cargo lists, and what is not Rust is easily left out.
#[test]
fn the_packages_have_every_source_file() {
    for package in std::iter::once(ROOT.into()).chain(entries(&Path::new(ROOT).join("crates"))) {
        let listed = output(cargo(&["package", "--list", "--allow-dirty", "--offline"]).current_dir(&package));
        let sources = walkdir::WalkDir::new(package.join("src")).into_iter().map(Result::unwrap);
        let sources = sources.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path);
        let others = ["build.rs", "static.toml"].map(|name| package.join(name));
        for file in sources.chain(others.into_iter().filter(|file| file.exists())) {
            assert!(listed.lines().any(|line| package.join(line) == file), "{} is not packaged", file.display());
        }
    }
}

/// The URL of a repository with the checkout's files as they are. It stays the same, since cargo keeps a clone of each.
fn repository() -> String {
    let dir = work().join("sweepgrid.git");
    fs::create_dir_all(&dir).unwrap();
    for args in ["init", "add --all", "-c user.name=test -c user.email=test@localhost commit --allow-empty -m files"] {
        let mut git = Command::new("git");
        git.args(args.split(' ')).env("GIT_DIR", &dir).env("GIT_WORK_TREE", ROOT).env("GIT_CONFIG_GLOBAL", "/dev/null");
        output(git.current_dir(ROOT));
    }
    format!("file://{}", dir.display())
}

#[test]
#[ignore = "it compiles everything again; hack/test --all runs it"]
fn cargo_installs_both_commands_from_a_checkout_and_from_git() {
    let scratch = Scratch::new();
    let place = |name: &str| scratch.path(name).display().to_string();
    let url = repository();
    // The testbed has no route to a registry, and offline cargo clones nothing. Asked for a stranger, it only clones.
    let cloned = cargo(&["install", "--root", &place("git"), "--git", &url, "stranger"]).output().unwrap();
    assert_says(text(&cloned.stderr), "could not find `stranger`");
    for (root, source) in [("path", ["--path", ROOT]), ("git", ["--git", &url])] {
        let mut install = cargo(&["install", "--debug", "--locked", "--offline", "--root", &place(root)]);
        output(install.args(source).current_dir(scratch.path("")));
    }
    for program in ["path/bin/sweepgrid", "path/bin/kubectl-sweep", "git/bin/sweepgrid", "git/bin/kubectl-sweep"] {
        assert_runs_an_example(scratch.path(program));
    }
}
