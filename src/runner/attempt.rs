//! One attempt: its directory and files before it runs, and what it has left after.

use std::ffi::OsString;
use std::fs;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::time::SystemTime;

use crate::command::Launch;
use crate::files::{at, create, is_full, probe, read_part, remove, remove_tree};
use crate::gpus::Share;
use crate::items::last_written;
use crate::janitor::Janitor;
use crate::outputs::Harvest;
use crate::wire::journal::{End, Ending, RESULT_LIMIT};
use crate::wire::layout;
use crate::wire::pack::PackedTask;
use crate::wire::relay::Kept;
use crate::workshop::Workshop;
use crate::{apart, strays};

/// What it printed on stdout and on stderr.
pub type Printed = [Vec<u8>; 2];
/// How it ended, and after how many milliseconds.
pub type Ran = (Ending, u64, Printed);

const STDERR_TAIL: usize = 1000;

pub struct Attempt<'a> {
    shop: &'a Workshop<'a>,
    task: &'a PackedTask,
    place: u32,
    dir: PathBuf,
    result: PathBuf,
    checkpoint: PathBuf,
    /// Each with when it was last written.
    items: Vec<(PathBuf, SystemTime)>,
}

fn unstarted(code: i32, why: String) -> Ran {
    (Ending::Exit(code), 0, [Vec::new(), why.into_bytes()])
}

impl<'a> Attempt<'a> {
    /// `wait` sees the process to its end. Trouble that is not the task's own ends it as interrupted, with the cause.
    pub fn run(
        shop: &'a Workshop<'a>,
        (slot, janitor): (u32, &mut Janitor),
        (place, task): (u32, &'a PackedTask),
        wait: impl FnOnce(Child) -> io::Result<Ran>,
    ) -> (End, Printed) {
        let (dir, checkpoint) = (shop.work.join(place.to_string()), shop.checkpoints.join(&task.key));
        let mut attempt =
            Self { shop, task, place, result: dir.with_extension("result"), dir, checkpoint, items: Vec::new() };
        let (mut end, mut printed) = (End::bare(place, Ending::Interrupted, 0), Printed::default());
        if let Err(error) = attempt.carry_out(slot, wait, &mut end, &mut printed) {
            end.ending = if is_full(&error) { Ending::DiskFull } else { Ending::Interrupted };
            (end.outputs, end.problem) = (0, error.to_string());
            let _ = remove(&attempt.archive());
        }
        let succeeded = end.ending == Ending::Exit(0) && end.problem.is_empty();
        end.stderr = printed[1][printed[1].len().saturating_sub(if succeeded { 0 } else { STDERR_TAIL })..].to_vec();
        // This comes before the journal's line, for which a full disk may only now have room.
        janitor.remove(attempt.dir);
        // A retry may need the same directory, if the operator refuses the result.
        if succeeded && end.result.is_empty() {
            janitor.remove(attempt.checkpoint);
        } else {
            let _ = if succeeded { remove_tree(&attempt.checkpoint) } else { fs::remove_dir(&attempt.checkpoint) };
        }
        (end, printed)
    }

    fn archive(&self) -> PathBuf {
        self.shop.shard.join(layout::outputs(self.shop.job, self.place))
    }

    fn carry_out(
        &mut self,
        slot: u32,
        wait: impl FnOnce(Child) -> io::Result<Ran>,
        end: &mut End,
        printed: &mut Printed,
    ) -> io::Result<()> {
        self.furnish()?;
        let gpus = self.shop.gpus.as_ref().map(|gpus| gpus.take(slot)).transpose()?;
        let launch = Launch::new(&self.shop.brief, self.variables(gpus.as_ref()), &self.dir, &self.shop.script);
        (end.ending, end.run_ms, *printed) = match &launch {
            Ok(launch) => self.execute(launch, wait)?,
            Err(why) => unstarted(126, why.clone()),
        };
        // What a task that succeeded has left running ends with the job. A retry must not meet it.
        if end.ending != Ending::Exit(0) {
            strays::kill(&self.dir);
        }
        if matches!(end.ending, Ending::Signal(9) | Ending::Exit(137)) && self.shop.ran_out_of_memory() {
            end.ending = Ending::OutOfMemory;
        }
        let unread = self.take_result().map(|result| end.result = result);
        if let (Ok(launch), false) = (&launch, matches!(end.ending, Ending::Interrupted | Ending::Walltime)) {
            self.reap(launch, end)?;
        }
        // A task can make its own result unreadable. That is its failure, not the job's.
        if let (Err(error), Ending::Exit(0)) = (unread, end.ending) {
            end.problem = format!("SWEEP_RESULT cannot be read: {error}");
        }
        Ok(())
    }

    /// A pipe or a device would never end.
    fn take_result(&self) -> io::Result<Vec<u8>> {
        let read = match self.result.metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            Ok(found) if !found.is_file() => Err(io::Error::other("it is no plain file")),
            _ => read_part(&self.result, 0, RESULT_LIMIT as u64 + 1),
        };
        let _ = remove(&self.result);
        read
    }

    fn furnish(&mut self) -> io::Result<()> {
        let recipe = &self.shop.brief.recipe;
        at(&self.dir, fs::create_dir(&self.dir))?;
        at(&self.checkpoint, fs::create_dir_all(&self.checkpoint))?;
        for file in &recipe.files {
            let (path, mode) = (self.dir.join(&file.path), if file.executable { 0o777 } else { 0o666 });
            apart::writing(|| at(&path, create(&path, mode)?.write_all(&file.content)))?;
        }
        for (path, name) in recipe.item_paths.iter().zip(&self.task.items) {
            let (link, item) = (self.dir.join(path), self.shop.item(name)?);
            at(&link, link.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| symlink(&item, &link)))?;
            let written = at(&item, last_written(&item))?;
            self.items.push((item, written));
        }
        Ok(())
    }

    fn variables(&self, gpus: Option<&Share>) -> Vec<(String, OsString)> {
        let (brief, task) = (&self.shop.brief, self.task);
        let ours: [(&str, OsString); 6] = [
            ("SWEEP_TASK", task.key.clone().into()),
            ("SWEEP_ATTEMPT", task.attempt.to_string().into()),
            ("SWEEP_POOL", brief.pool.clone().into()),
            ("SWEEP_DIR", self.dir.clone().into()),
            ("SWEEP_RESULT", self.result.clone().into()),
            ("SWEEP_CHECKPOINT_DIR", self.checkpoint.clone().into()),
        ];
        let parameters = brief.parameters.iter().zip(&task.values).map(|(name, value)| (name.as_str(), value.into()));
        let all = parameters.chain(ours).chain(gpus.map(|share| (share.variable, share.devices.clone().into())));
        all.map(|(name, value)| (name.into(), value)).collect()
    }

    fn execute(&self, launch: &Launch, wait: impl FnOnce(Child) -> io::Result<Ran>) -> io::Result<Ran> {
        if launch.dir != self.dir && launch.dir.starts_with(&self.dir) && !launch.dir.iter().any(|part| part == "..") {
            at(&launch.dir, fs::create_dir_all(&launch.dir))?;
        }
        let mut command = match &self.shop.apptainer {
            Some(apptainer) => apptainer.command(launch, &self.dir.with_extension("launch"))?,
            None => launch.command(),
        };
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        match apart::spawn(&mut command) {
            Ok(child) => wait(child),
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::OutOfMemory) => Err(error),
            Err(error) => {
                let (code, why) = launch.failure(&error);
                Ok(unstarted(code, why))
            }
        }
    }

    /// Keeps its outputs, whether it succeeded or not, and finds what else is wrong.
    fn reap(&self, launch: &Launch, end: &mut End) -> io::Result<()> {
        let recipe = &self.shop.brief.recipe;
        let mut harvest = Harvest::new(&self.dir, &recipe.item_paths);
        for glob in &recipe.outputs {
            match launch.pattern(glob) {
                Ok(pattern) => harvest.gather(&pattern),
                Err(why) => harvest.problem = Some(why),
            }
        }
        // No mode stops root. The next job stages the item afresh.
        for ((item, written), path) in self.items.iter().zip(&recipe.item_paths) {
            if last_written(item).is_ok_and(|now| now != *written) {
                harvest.problem =
                    Some(format!("the stored file {path:?}, which tasks share, was changed; copy it first"));
                remove(item)?;
            }
        }
        if end.ending != Ending::Exit(0) || harvest.problem.is_some() {
            at(
                &self.shop.work,
                probe(&self.shop.work).or_else(|error| if is_full(&error) { Err(error) } else { Ok(()) }),
            )?;
        }
        end.outputs = harvest.write(&self.archive())?;
        end.problem = harvest.problem.filter(|_| end.ending == Ending::Exit(0)).unwrap_or_default();
        if let Some(relay) = self.shop.relay.filter(|_| end.outputs > 0) {
            relay.keep(Kept::Outputs(self.place), &self.archive(), 0)?;
            remove(&self.archive())?;
        }
        Ok(())
    }
}
