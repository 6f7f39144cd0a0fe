//! Builds the runner as a static program, so that sweepgrid can carry it inside itself to any Linux site.
//!
//! Cargo cannot link one binary of a package statically and embed it in another. So this script makes a small package
//! in `OUT_DIR` from the runner's own manifest, our sources and our lock file, and has a second cargo build it.
//!
//! `SWEEPGRID_RUNNERS=FILE[:FILE...]` adds runners for further architectures, such as `hack/runner` builds. One for
//! the build's own architecture is taken in place of building that.
//! `OUT_DIR/runners.rs` lists them after the native one, as an array of `(architecture, bytes)`.

use std::error::Error;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

type Result<T, E = Box<dyn Error>> = std::result::Result<T, E>;

/// It is not named Cargo.toml, because `cargo package` leaves out any folder that has a file of that name.
const MANIFEST: &str = "crates/runner/static.toml";
const RUNNERS_VARIABLE: &str = "SWEEPGRID_RUNNERS";
/// ELF's number for each architecture, and its name as `uname -m` prints it. All are 64-bit and little-endian.
const ARCHITECTURES: [(u64, &str); 4] = [(62, "x86_64"), (183, "aarch64"), (21, "ppc64le"), (243, "riscv64")];

fn main() -> ExitCode {
    let Err(error) = embed_runners() else { return ExitCode::SUCCESS };
    println!("cargo::error={error}");
    ExitCode::FAILURE
}

fn embed_runners() -> Result<()> {
    for path in ["crates/runner", "crates/wire", "src/bin/sweepgrid-runner.rs", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={path}");
    }
    println!("cargo::rerun-if-env-changed={RUNNERS_VARIABLE}");
    let out_dir = PathBuf::from(env::var("OUT_DIR")?);
    let target = env::var("TARGET")?;

    let mut runners = Vec::new();
    let paths = env::var_os(RUNNERS_VARIABLE).unwrap_or_default();
    for path in env::split_paths(&paths).filter(|path| !path.as_os_str().is_empty()) {
        // The message then shows that a relative path starts at the package, wherever cargo was run.
        let path = std::path::absolute(path)?;
        println!("cargo::rerun-if-changed={}", path.display());
        let refuse = |why: String| format!("{RUNNERS_VARIABLE}: {} {why}", path.display());
        let (name, program) = read_runner(&path).map_err(refuse)?;
        if runners.iter().any(|(taken, _)| *taken == name) {
            return Err(refuse(format!("is for {name}, as is an earlier file; leave it out")).into());
        }
        let file = format!("runner-{name}");
        fs::write(out_dir.join(&file), program)?;
        runners.push((name, file));
    }

    // Only Linux can build a runner. Elsewhere sweepgrid still talks to an operator, and carries the runners that it is given.
    if let Some(native) = runners.iter().position(|(name, _)| target.replace("powerpc", "ppc").starts_with(name)) {
        runners.swap(0, native);
    } else if env::var("CARGO_CFG_TARGET_OS")? == "linux" {
        let program = build_native(&out_dir, &target)?;
        // sweepgrid also builds on architectures that are not in the table, and most targets begin with their name.
        let name = architecture(&program).unwrap_or_else(|_| target.split('-').next().unwrap_or_default());
        runners.insert(0, (name, "runner".to_string()));
    }

    let entry = |(name, file): &(&str, String)| {
        format!("    ({name:?}, include_bytes!(concat!(env!(\"OUT_DIR\"), \"/{file}\")).as_slice()),\n")
    };
    fs::write(out_dir.join("runners.rs"), format!("[\n{}]\n", runners.iter().map(entry).collect::<String>()))?;
    Ok(())
}

/// Writes `OUT_DIR/runner`, and returns its bytes.
fn build_native(out_dir: &Path, target: &str) -> Result<Vec<u8>> {
    let package = out_dir.join("runner-package");
    make_package(&package)?;

    let profile = if env::var("PROFILE")? == "release" { "small" } else { "quick" };
    let mut cargo = build_command(&package, target, profile)?;
    if !cargo.status()?.success() {
        // Without `--locked`, the outer cargo may have fetched other versions than those in the lock file.
        fs::remove_file(package.join("Cargo.lock"))?;
        if !cargo.status()?.success() {
            return Err("cannot build the static runner; if the linker has failed, \
                        install the static C library (libc6-dev, or glibc-static)"
                .into());
        }
    }
    let runner = out_dir.join("runner");
    fs::copy(package.join("target").join(target).join(profile).join("sweepgrid-runner"), &runner)?;
    Ok(fs::read(runner)?)
}

fn make_package(package: &Path) -> Result<()> {
    fs::create_dir_all(package)?;
    // Unlike `fs::copy`, this gives files that can be written even if the sources are read-only.
    fs::write(package.join("Cargo.toml"), fs::read(MANIFEST)?)?;
    // Cargo keeps the versions in this file, and drops the entries that the runner does not need.
    fs::write(package.join("Cargo.lock"), fs::read("Cargo.lock")?)?;
    for folder in ["src", "crates"] {
        let link = package.join(folder);
        if link.is_symlink() {
            fs::remove_file(&link)?;
        }
        symlink(env::current_dir()?.join(folder), link)?;
    }
    Ok(())
}

/// `hack/runner` has the same flags.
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
    cargo.env_remove("CFLAGS");
    // Under `cargo clippy`, this variable would have the runner linted a second time.
    cargo.env_remove("RUSTC_WORKSPACE_WRAPPER");
    Ok(cargo)
}

/// Returns the architecture and the bytes of a prebuilt runner. An error reads on from the file's name.
fn read_runner(path: &Path) -> Result<(&'static str, Vec<u8>), String> {
    const REMEDY: &str = "build a runner with `hack/runner TARGET FILE`";
    let program = fs::read(path).map_err(|error| format!("cannot be read: {error}; {REMEDY}"))?;
    let name = architecture(&program).map_err(|why| format!("{why}; {REMEDY}"))?;
    match is_static_program(&program) {
        Some(true) => Ok((name, program)),
        Some(false) => Err(format!("is dynamically linked, or is not a program; {REMEDY}")),
        None => Err(format!("is cut short; {REMEDY}")),
    }
}

fn architecture(elf: &[u8]) -> Result<&'static str, String> {
    if !elf.starts_with(b"\x7fELF") {
        return Err("is not an ELF file".into());
    }
    let is_64_bit_little_endian = elf.get(4..6) == Some(&[2, 1]);
    match ARCHITECTURES.iter().find(|(machine, _)| number(elf, 18, 2) == Some(*machine)) {
        Some((_, name)) if is_64_bit_little_endian => Ok(name),
        _ => Err(format!("is for none of the architectures {}", ARCHITECTURES.map(|(_, name)| name).join(", "))),
    }
}

/// Whether a 64-bit ELF file has an entry point and asks for no loader, or `None` if a part of it is missing. A dynamic
/// section would prove nothing, since a static program that is position-independent has one too.
fn is_static_program(elf: &[u8]) -> Option<bool> {
    const PT_INTERP: u64 = 3;
    let (entry_point, table) = (number(elf, 24, 8)?, number(elf, 32, 8)?);
    let (header_size, headers) = (number(elf, 54, 2)?, number(elf, 56, 2)?);
    for index in 0..headers {
        let header = part(elf, table.checked_add(index * header_size)?, header_size)?;
        let (kind, offset, size) = (number(header, 0, 4)?, number(header, 8, 8)?, number(header, 32, 8)?);
        part(elf, offset, size)?;
        if kind == PT_INTERP {
            return Some(false);
        }
    }
    Some(entry_point != 0)
}

fn part(bytes: &[u8], offset: u64, size: u64) -> Option<&[u8]> {
    bytes.get(offset.try_into().ok()?..)?.get(..size.try_into().ok()?)
}

/// Reads a little-endian number of `size` bytes.
fn number(bytes: &[u8], offset: u64, size: u64) -> Option<u64> {
    Some(part(bytes, offset, size)?.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)))
}
