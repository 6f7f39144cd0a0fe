//! Sets up one task's directory and environment for `sweepgrid shell`, and starts the user's shell there.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::{fs, io};

use crate::command::Launch;
use crate::context::JobContext;
use crate::files::{read, with_path};
use crate::inputs::InputFiles;
use crate::site_data::Links;
use crate::wire::job_spec::JobSpec;
use crate::wire::layout::{JOB_SPEC, JobFile};
use crate::wire::pack;

/// A word as it would be typed at a shell.
fn quoted(word: &OsString) -> String {
    let word = word.to_string_lossy();
    let is_plain = !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "+,-./:=@_".contains(c));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// `shard` has a job spec, the pack of job 0 with one task, and that task's items.
pub fn run(shard: &Path) -> io::Result<()> {
    if read(&shard.join(JOB_SPEC), JobSpec::decode)?.preparation.is_some() {
        eprintln!("running the prepare script on this machine");
    }
    let context = JobContext::new(shard, 0, None, None)?;
    let task = read(&shard.join(JobFile::Pack.of(0)), pack::decode)?.pop().unwrap_or_default();
    let (dir, checkpoint) = (context.work.join("task"), context.work.join("checkpoint"));
    for dir in [&dir, &checkpoint] {
        with_path(dir, fs::create_dir(dir))?;
    }
    let mut inputs = InputFiles::new(&dir);
    context.give_files(&mut inputs, context.job_spec.recipe.item_paths.iter().zip(&task.items), None)?;
    if let Err(error) = Links::of(&context.job_spec, &task).make(&mut inputs) {
        eprintln!("warning: {error}");
    }
    let variables = context.task_variables(&task, &dir, &checkpoint);
    let mut launch = Launch::new(&context.job_spec, variables, &dir, &context.script).map_err(io::Error::other)?;
    if launch.dir.starts_with(&dir) {
        with_path(&launch.dir, fs::create_dir_all(&launch.dir))?;
    }
    let command = launch.argv.iter().map(quoted).collect::<Vec<_>>().join(" ");
    let shown = command.replace(|c: char| c.is_control() && !c.is_whitespace(), "?");
    eprintln!(
        "The task's command is:\n\n    {shown}\n\n`eval \"$SWEEP_COMMAND\"` runs it too. This directory is removed when you exit."
    );
    launch.env.push(("SWEEP_COMMAND".into(), command.into()));
    launch.argv = vec![std::env::var_os("SHELL").filter(|shell| !shell.is_empty()).unwrap_or("sh".into())];
    Err(launch.command().exec())
}
