//! One attempt: its directory and files before it runs, and what it has left after.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use crate::capture::{Capture, Printed};
use crate::checkpoint::Checkpoint;
use crate::command::Launch;
use crate::files::{at, is_empty, is_full, probe, read_part, remove, remove_tree};
use crate::furnish::Furnishing;
use crate::gpus::Share;
use crate::janitor::Janitor;
use crate::leftovers::{Leftovers, WRITER_PATIENCE};
use crate::outputs::Harvest;
use crate::process::Supervisor;
use crate::unnamed::Unnamed;
use crate::wire::journal::{End, Ending, Extras, RESULT_LIMIT};
use crate::wire::layout::Artifact;
use crate::wire::pack::PackedTask;
use crate::workshop::Workshop;
use crate::{apart, signals, sys};

const STDERR_TAIL: usize = 1000;
/// After a failure, a `tee` in the background gets so long to pass on the last words.
const LAST_WORDS: Duration = Duration::from_millis(300);
const CUT_SHORT: &str =
    "whatever a process would still have written, since the script left it at work, and it was killed";

pub struct Attempt<'a> {
    shop: &'a Workshop<'a>,
    supervisor: Supervisor<'a>,
    task: &'a PackedTask,
    dir: PathBuf,
    result: PathBuf,
    checkpoint: Checkpoint<'a>,
    furnishing: Furnishing,
    /// It is known to have left its directory empty, which spares every further look.
    left_nothing: bool,
    /// The files that a process had open for writing when we killed it.
    unfinished: BTreeSet<PathBuf>,
    end: End,
    printed: Printed,
    extras: Extras,
    /// Each says what was left out of the extras, and why.
    notes: Vec<String>,
}

impl<'a> Attempt<'a> {
    /// `show` gets its output now and then. Trouble that is not the task's own ends it as interrupted, with the cause.
    pub fn run(
        shop: &'a Workshop<'a>,
        supervisor: Supervisor<'a>,
        (slot, janitor): (u32, &mut Janitor),
        (place, task): (u32, &'a PackedTask),
        show: &mut dyn FnMut(&Printed),
    ) -> (End, Printed) {
        let dir = shop.work.join(place.to_string());
        let mut attempt = Self {
            shop,
            supervisor,
            task,
            result: dir.with_extension("result"),
            checkpoint: Checkpoint::of(shop, task),
            furnishing: Furnishing::new(&dir),
            dir,
            left_nothing: false,
            unfinished: BTreeSet::new(),
            end: End::bare(place, Ending::Interrupted, 0),
            printed: Printed::default(),
            extras: Extras::default(),
            notes: Vec::new(),
        };
        if let Err(error) = attempt.carry_out(slot, show) {
            attempt.end.ending = match error.kind() {
                _ if is_full(&error) => Ending::DiskFull,
                ErrorKind::UnexpectedEof => Ending::InputMissing,
                _ => Ending::Interrupted,
            };
            (attempt.end.outputs, attempt.end.problem) = (0, error.to_string());
            let _ = remove(&shop.artifact(Artifact::Outputs, place));
        }
        attempt.finish(janitor)
    }

    /// All is removed before the journal's line, for which a full disk may only now have room.
    fn finish(mut self, janitor: &mut Janitor) -> (End, Printed) {
        if self.left_nothing {
            janitor.remove_empty(self.dir.clone());
        } else {
            let _ = remove_tree(&self.dir);
        }
        let succeeded = self.has_succeeded();
        self.hand_in_extras();
        let Self { shop, checkpoint, mut end, printed, mut extras, notes, .. } = self;
        end.checkpoint = checkpoint.close(end.task, succeeded, janitor).map(Box::new);
        if !succeeded {
            end.result.clear();
            end.stderr = printed[1][printed[1].len().saturating_sub(STDERR_TAIL)..].to_vec();
            end.problem = shop.secrets.mask(&end.problem);
        }
        if !notes.is_empty() {
            extras.left_out = shop.secrets.mask(&notes.join("; "));
        }
        end.extras = (extras != Extras::default()).then(|| Box::new(extras));
        (end, printed)
    }

    fn has_succeeded(&self) -> bool {
        self.end.ending == Ending::Exit(0) && self.end.problem.is_empty()
    }

    /// Fails an attempt that would otherwise have succeeded.
    fn refuse(&mut self, problem: String) {
        if self.has_succeeded() {
            self.end.problem = problem;
        }
    }

    fn carry_out(&mut self, slot: u32, show: &mut dyn FnMut(&Printed)) -> io::Result<()> {
        self.furnish()?;
        let gpus = self.shop.gpus.as_ref().map(|gpus| gpus.take(slot)).transpose()?;
        let launch = Launch::new(&self.shop.brief, self.variables(gpus.as_ref()), &self.dir, &self.shop.script);
        match &launch {
            Ok(launch) => self.execute(launch, show)?,
            Err(why) => self.never_started(126, why),
        }
        if matches!(self.end.ending, Ending::Signal(9) | Ending::Exit(137)) && self.shop.ran_out_of_memory() {
            self.end.ending = Ending::OutOfMemory;
        }
        self.take_result();
        if let Some(path) = self.furnishing.changed_shared_file(&self.shop.sharing) {
            self.end.ending = Ending::InputChanged;
            self.end.problem = format!("the large file {path:?}, which tasks shared, was changed while it ran");
            self.checkpoint.discard();
        }
        match &launch {
            _ if matches!(self.end.ending, Ending::Interrupted | Ending::Walltime | Ending::InputChanged) => Ok(()),
            Ok(launch) => self.keep_files(launch),
            Err(_) => Ok(()),
        }
    }

    fn never_started(&mut self, code: i32, why: &str) {
        (self.end.ending, self.printed[1]) = (Ending::Exit(code), self.shop.secrets.mask(why).into_bytes());
    }

    /// A task can make its own result unreadable. That is its failure, not the job's.
    fn take_result(&mut self) {
        let read = match self.result.metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => return,
            // A pipe or a device would never end.
            Ok(found) if !found.is_file() => Err(io::Error::other("it is no plain file")),
            _ => read_part(&self.result, 0, RESULT_LIMIT as u64 + 1),
        };
        let _ = remove(&self.result);
        match read {
            Err(error) => self.refuse(format!("SWEEP_RESULT cannot be read: {error}")),
            Ok(result) => match self.shop.secrets.held_by_result(&result) {
                Some(name) => self.refuse(format!(
                    "SWEEP_RESULT holds a value of the Secret {name:?}, which is never stored; leave it out"
                )),
                None => self.end.result = result,
            },
        }
    }

    fn furnish(&mut self) -> io::Result<()> {
        let Workshop { brief, sharing, .. } = self.shop;
        at(&self.dir, fs::create_dir(&self.dir))?;
        self.checkpoint.open(self.task)?;
        for file in &brief.recipe.files {
            self.furnishing.inline(file)?;
        }
        // A site remembers which files get written. A job with files of its own cannot know why an earlier attempt ended.
        let sharing = (brief.shared || self.task.attempt == 1).then_some(sharing);
        if self.task.attempt > 1 {
            self.furnishing.prefer_copies();
        }
        for (path, item) in brief.recipe.item_paths.iter().zip(&self.task.items) {
            self.shop.place_item(&mut self.furnishing, path.as_ref(), item, sharing)?;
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
            ("SWEEP_CHECKPOINT_DIR", self.checkpoint.dir.clone().into()),
        ];
        let parameters = brief.parameters.iter().zip(&task.values).map(|(name, value)| (name.as_str(), value.into()));
        let all = parameters.chain(ours).chain(gpus.map(|share| (share.variable, share.devices.clone().into())));
        all.map(|(name, value)| (name.into(), value)).collect()
    }

    fn execute(&mut self, launch: &Launch, show: &mut dyn FnMut(&Printed)) -> io::Result<()> {
        if launch.dir != self.dir && launch.dir.starts_with(&self.dir) && !launch.dir.iter().any(|part| part == "..") {
            at(&launch.dir, fs::create_dir_all(&launch.dir))?;
        }
        let mut command = match &self.shop.apptainer {
            Some(apptainer) => apptainer.command(launch, &self.dir.with_extension("launch"))?,
            None => launch.command(),
        };
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        self.shop.open_files.restore_in(&mut command);
        match apart::spawn(&mut command) {
            Ok(child) => self.see_out(child, launch, show),
            Err(error) if sys::is_shortage(&error) => Err(error),
            Err(error) => {
                let (code, why) = launch.failure(&error);
                self.never_started(code, &why);
                Ok(())
            }
        }
    }

    /// Returns when no process of the task is left.
    fn see_out(&mut self, mut child: Child, launch: &Launch, show: &mut dyn FnMut(&Printed)) -> io::Result<()> {
        let (started, group, supervisor) = (Instant::now(), child.id(), self.supervisor);
        let mut capture = Capture::new(self.shop, self.end.task, &mut child, show);
        let waited = supervisor.wait(&mut child, self.end.task, &mut capture);
        let mut ending = *waited.as_ref().unwrap_or(&Ending::Interrupted);
        let succeeded = ending == Ending::Exit(0);
        // Looking for processes costs more than a quick task, and one that has written nothing has nothing to lose.
        self.left_nothing = succeeded && !capture.is_open() && !signals::group_exists(group) && is_empty(&self.dir);
        if !self.left_nothing || self.result.exists() {
            let leftovers = Leftovers { group, started, argv: &launch.argv, dir: &self.dir, result: &self.result };
            let hurry = |waited| supervisor.halted().is_some() || (!succeeded && waited >= LAST_WORDS);
            let left = leftovers.wait(&mut capture, |open| self.first_output(launch, open).is_some(), hurry);
            if let Some(halt) = supervisor.halted().filter(|_| succeeded && left.killed) {
                ending = halt;
            }
            self.left_nothing &= !left.found;
            self.unfinished = left.unfinished;
            if succeeded && left.cut_short {
                self.notes.push(CUT_SHORT.into());
            }
        }
        supervisor.forget(group);
        (self.printed, self.extras.streams) = capture.close(&mut self.notes);
        self.end.run_ms = sys::millis(started.elapsed());
        self.end.ending = supervisor.killed_with_job(ending).unwrap_or(ending);
        if let Some(cut) = self.first_output(launch, &self.unfinished) {
            self.refuse(format!(
                "a process that it left behind was still writing {cut} after {} s, and was killed; have the script wait for it",
                WRITER_PATIENCE.as_secs()
            ));
        }
        waited.map(drop)
    }

    /// The name of the result or of an output, if it is among these files.
    fn first_output(&self, launch: &Launch, files: &BTreeSet<PathBuf>) -> Option<String> {
        if files.is_empty() {
            return None;
        } else if files.contains(&self.result) {
            return Some("SWEEP_RESULT".into());
        }
        let is_among = |path: &&PathBuf| self.dir.join(path).canonicalize().is_ok_and(|real| files.contains(&real));
        self.harvest(launch).packer.paths().find(is_among).map(|path| format!("the output {path:?}"))
    }

    fn harvest(&self, launch: &Launch) -> Harvest<'_> {
        let recipe = &self.shop.brief.recipe;
        let mut harvest = Harvest::new(&self.dir, &self.furnishing, &recipe.item_paths);
        for glob in &recipe.outputs {
            match launch.pattern(glob) {
                Ok(pattern) => harvest.gather(&pattern),
                Err(why) => harvest.refuse(why),
            }
        }
        harvest.count();
        harvest
    }

    /// Keeps its files, whether it succeeded or not, and finds what else is wrong.
    fn keep_files(&mut self, launch: &Launch) -> io::Result<()> {
        let (shop, place) = (self.shop, self.end.task);
        let Harvest { packer, problem, .. } = self.harvest(launch);
        if let Some(problem) = problem {
            self.refuse(problem);
        }
        if !self.has_succeeded()
            && let Err(error) = probe(&shop.work)
            && is_full(&error)
        {
            return at(&shop.work, Err(error));
        }
        self.end.outputs = packer.write(&shop.artifact(Artifact::Outputs, place))?;
        if self.end.outputs > 0 {
            shop.hand_in(Artifact::Outputs, place)?;
        }
        if let Some(room) = shop.room_for_files.as_ref().filter(|_| !self.left_nothing) {
            let found = Unnamed::find(&self.dir, &self.furnishing, &shop.secrets);
            let (bytes, notes) = found.keep(&shop.artifact(Artifact::Files, place), room, &self.unfinished);
            self.extras.files = bytes;
            self.notes.extend(notes);
        }
        Ok(())
    }

    fn hand_in_extras(&mut self) {
        let Extras { files, streams: [stdout, stderr], .. } = &mut self.extras;
        for (artifact, bytes) in [(Artifact::Files, files), (Artifact::Stdout, stdout), (Artifact::Stderr, stderr)] {
            if *bytes > 0
                && let Err(error) = self.shop.hand_in(artifact, self.end.task)
            {
                *bytes = 0;
                self.notes.push(format!("its {}, since {error}", artifact.name()));
            }
        }
    }
}
