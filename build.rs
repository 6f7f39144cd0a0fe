//! Builds the runner as a static program, so that sweepgrid can carry it inside itself to any Linux site.
//!
//! Cargo cannot link one binary of a package statically and embed it in another. So this script makes a small package
//! in `OUT_DIR` from the runner's own manifest, our sources and our lock file, and has a second cargo build it.

use std::error::Error;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// It is not named Cargo.toml, because `cargo package` leaves out any folder that has a file of that name.
const MANIFEST: &str = "src/runner/static.toml";

fn main() -> Result<()> {
    for path in ["src/runner", "src/wire", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={path}");
    }
    let out_dir = PathBuf::from(env::var("OUT_DIR")?);
    let package = out_dir.join("runner-package");
    make_package(&package)?;

    let target = env::var("TARGET")?;
    let profile = if env::var("PROFILE")? == "release" { "small" } else { "quick" };
    let mut cargo = build_command(&package, &target, profile)?;
    if !cargo.status()?.success() {
        // Without `--locked`, the outer cargo may have fetched other versions than those in the lock file.
        fs::remove_file(package.join("Cargo.lock"))?;
        if !cargo.status()?.success() {
            return Err("cannot build the static runner; if the linker has failed above, \
                        install the static C library (libc6-dev, or glibc-static)"
                .into());
        }
    }
    fs::copy(package.join("target").join(target).join(profile).join("sweepgrid-runner"), out_dir.join("runner"))?;
    Ok(())
}

fn make_package(package: &Path) -> Result<()> {
    fs::create_dir_all(package)?;
    // Unlike `fs::copy`, this gives files that can be written even if the sources are read-only.
    fs::write(package.join("Cargo.toml"), fs::read(MANIFEST)?)?;
    // Cargo keeps the versions in this file, and drops the entries that the runner does not need.
    fs::write(package.join("Cargo.lock"), fs::read("Cargo.lock")?)?;
    let sources = package.join("src");
    if sources.is_symlink() {
        fs::remove_file(&sources)?;
    }
    symlink(env::current_dir()?.join("src"), sources)?;
    Ok(())
}

fn build_command(package: &Path, target: &str, profile: &str) -> Result<Command> {
    let mut flags = vec![
        "-Ctarget-feature=+crt-static".to_string(),
        // Without this symbol, std falls back from posix_spawn to the slower fork when a directory is set.
        "-Clink-arg=-Wl,-u,posix_spawn_file_actions_addchdir_np".to_string(),
    ];
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        flags.push(format!("-Clinker={linker}"));
    }

    let mut cargo = Command::new(env::var("CARGO")?);
    // The runner's crates are also dependencies of sweepgrid, so the outer cargo has fetched them.
    cargo.args(["build", "--offline", "--target", target, "--profile", profile]);
    cargo.arg("--manifest-path").arg(package.join("Cargo.toml"));
    // The outer cargo holds the lock on its own directories.
    cargo.env("CARGO_TARGET_DIR", package.join("target")).env("CARGO_BUILD_BUILD_DIR", package.join("target"));
    // These replace the user's flags: the runner runs on other machines, where `target-cpu=native` would crash it.
    cargo.env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
    // Under `cargo clippy`, this variable would have the runner linted a second time.
    cargo.env_remove("RUSTC_WORKSPACE_WRAPPER");
    Ok(cargo)
}
