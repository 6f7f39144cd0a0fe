//! Runs tasks through Apptainer. The runner itself is what Apptainer starts, and it reads the task from a file:
//! Apptainer would evaluate arguments and variables as shell text.

use std::ffi::OsString;
use std::fs;
use std::io::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::command::Launch;
use crate::files::{create, exists, read, remove_on_error, with_path};
use crate::gpus;
use crate::items::Items;
use crate::site_data::Links;
use crate::wire::job_spec::Container;
use crate::wire::layout::image_item;
use crate::wire::line::{Fields, Line, Malformed, document, read_document};

const KIND: &str = "sweepgrid-launch";

pub struct Apptainer {
    program: PathBuf,
    /// Apptainer's arguments, which end with the runner's path.
    args: Vec<OsString>,
    /// The digest of the registry's image that ours was built from, if Apptainer has recorded it.
    pub digest: Option<String>,
}

fn run_checked(what: &str, command: &mut Command) -> io::Result<()> {
    let output = command.output()?;
    if output.status.success() {
        return Ok(());
    }
    Err(io::Error::other(format!("spec.task.image: {what}: {}", String::from_utf8_lossy(&output.stderr).trim())))
}

/// Builds an image once for the site, however many jobs start together.
fn build(program: &Path, source: &str, items: &Items, name: &str) -> io::Result<PathBuf> {
    let image = items.path(name);
    items.note_use(name)?;
    let lock = create(&image.with_extension("lock"), 0o600)?;
    let _ = lock.lock();
    if !exists(&image)? {
        let draft = image.with_extension(format!("{}.sif", std::process::id()));
        let built = run_checked(
            "Apptainer cannot fetch it",
            Command::new(program).args(["--silent", "build"]).arg(&draft).arg(source),
        );
        remove_on_error(&draft, built.and_then(|()| with_path(&draft, fs::rename(&draft, &image))))?;
    }
    Ok(image)
}

/// Reads the digest from the labels that Apptainer 1.5 and later give an image which they build from a registry's.
/// An earlier Apptainer passes on the labels that the image came with, and those describe some other image.
fn recorded_digest(labels: &str, source: &str) -> Option<String> {
    let label = |name: &str| labels.lines().find_map(|line| line.trim().strip_prefix(name)?.strip_prefix(": "));
    let (name, source) = (label("org.opencontainers.image.base.name")?, source.strip_prefix("docker://")?);
    let is_source = [source.into(), format!("{source}:latest")].iter().any(|source| name.ends_with(source));
    if !is_source {
        return None;
    }
    label("org.opencontainers.image.base.digest").map(String::from)
}

impl Apptainer {
    /// Fetches the image and tries it, so that a bad one fails the job and none of its tasks.
    pub fn prepare(container: &Container, home: &Path, work: &Path, items: &Items, gpus: bool) -> io::Result<Self> {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let find = |name| std::env::split_paths(&path).map(|dir| dir.join(name)).find(|file| file.is_file());
        let program = find("apptainer").or_else(|| find("singularity"));
        let program =
            program.ok_or_else(|| io::Error::other("apptainer is not on PATH; load it in the pool's setup"))?;
        let image = match &container.built_as {
            Some(name) => build(&program, &container.image, items, name)?,
            None => container.image.clone().into(),
        };
        let mut digest = None;
        if container.image.starts_with("docker://") {
            let labels = Command::new(&program).args(["inspect", "--labels"]).arg(&image).output()?.stdout;
            digest = recorded_digest(&String::from_utf8_lossy(&labels), &container.image);
        }
        // Later jobs ask for the image by its digest, and need not build it again.
        if let Some(item) = digest.as_deref().map(image_item) {
            items.note_use(&item)?;
            let _ = fs::hard_link(&image, items.path(&item));
        }
        let runner = std::env::current_exe()?;
        let mut binds = vec![OsString::from(home)];
        if !work.starts_with(home) {
            binds.push(work.into());
        }
        if !runner.starts_with(home) {
            binds.push(runner.clone().into());
        }
        binds.extend(container.binds.iter().map(OsString::from));
        let mut args: Vec<OsString> = vec!["--silent".into(), "exec".into()];
        if gpus {
            args.push(if gpus::has_amd_driver() { "--rocm" } else { "--nv" }.into());
        }
        for bind in binds {
            args.extend(["--bind".into(), bind]);
        }
        args.extend([image.into(), runner.into()]);
        run_checked("Apptainer cannot run it", Command::new(&program).args(&args).arg("--version"))?;
        Ok(Self { program, args, digest })
    }

    /// The container sees the data of `links` where the host has it.
    pub fn command(&self, launch: &Launch, links: &Links, file: &Path) -> io::Result<Command> {
        let mut args = self.args.clone();
        for target in links.targets() {
            if target.as_os_str().as_bytes().iter().any(|byte| b",:\\".contains(byte)) {
                let problem = format!("Apptainer cannot bind {target:?}, which has a comma, a colon or a backslash");
                return Err(io::Error::other(problem));
            }
            // The last two arguments are the image and the runner.
            let at = args.len() - 2;
            args.splice(at..at, ["--bind".into(), target.into()]);
        }
        let mut lines = vec![
            Line::new("dir").bytes(launch.dir.as_os_str().as_bytes()),
            Line::new("argv").each(launch.argv.iter().map(|arg| arg.as_bytes())),
        ];
        lines.extend(launch.env.iter().map(|(name, value)| Line::new("env").bytes(name).bytes(value.as_bytes())));
        with_path(file, create(file, 0o600)?.write_all(&document(KIND, lines)))?;
        let mut command = Command::new(&self.program);
        command.args(args).arg("enter").arg(file);
        Ok(command)
    }
}

fn read_launch(bytes: &[u8]) -> Result<Launch, Malformed> {
    let mut launch = Launch::default();
    let word = |line: &mut Fields<'_>| line.bytes().map(OsString::from_vec);
    for mut line in read_document(KIND, bytes)? {
        match line.kind {
            "dir" => launch.dir = word(&mut line)?.into(),
            "argv" => launch.argv = line.rest(word)?,
            _ => launch.env.push((line.text()?, word(&mut line)?)),
        }
    }
    Ok(launch)
}

/// Runs inside the container, and replaces this process with the task that `file` describes.
pub fn enter(file: &Path) -> io::Result<()> {
    let launch = read(file, read_launch)?;
    let _ = fs::remove_file(file);
    let (code, why) = launch.failure(&launch.command().exec());
    eprintln!("{why}");
    std::process::exit(code)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_digest_counts_only_if_it_is_that_of_the_image_that_was_asked_for() {
        let labels = "org.opencontainers.image.base.digest: sha256:a8\n\
                      org.opencontainers.image.base.name: docker.io/library/alpine:latest\n";
        assert_eq!(recorded_digest(labels, "docker://alpine").as_deref(), Some("sha256:a8"));
        assert_eq!(recorded_digest(labels, "docker://lab/solver:2"), None);
        assert_eq!(recorded_digest("", "docker://alpine"), None);
    }
}
