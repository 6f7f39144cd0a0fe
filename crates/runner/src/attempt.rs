//! One attempt: its directory and files before it runs, and what it has left after.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::time::Duration;

use crate::capture::{Capture, Printed};
use crate::checkpoint::Checkpoint;
use crate::command::{Launch, Variables};
use crate::context::JobContext;
use crate::files::{is_empty, is_full, probe, read_part, remove, remove_tree, with_path};
use crate::gpus::GpuAllocation;
use crate::inputs::InputFiles;
use crate::leftovers::{Leftovers, WRITER_TIMEOUT};
use crate::outputs::OutputCollector;
use crate::process::Supervisor;
use crate::site_data::Links;
use crate::spare_dirs::SpareDirs;
use crate::suspects::{ProcessList, Suspects};
use crate::unnamed::UnnamedFiles;
use crate::wire::journal::{End, Ending, Extras, RESULT_LIMIT, TAIL};
use crate::wire::layout::Artifact;
use crate::wire::log::END;
use crate::wire::pack::PackedTask;
use crate::{clock, spawn_lock, sys};

/// How long a `tee` in the background of a failed task may take to pass on its last output.
const WAIT_AFTER_FAILURE: Duration = Duration::from_millis(300);
const CUT_SHORT: &str =
    "whatever a process would still have written, since the script left it at work, and it was killed";

/// What one slot carries from each task to the next.
pub struct Slot {
    number: u32,
    spares: SpareDirs,
    /// Processes that are older than the slot's next task.
    older: ProcessList,
}

impl Slot {
    pub fn new(number: u32) -> Self {
        Self { number, spares: SpareDirs::default(), older: ProcessList::now() }
    }
}

pub struct Attempt<'a> {
    context: &'a JobContext<'a>,
    supervisor: Supervisor<'a>,
    slot: &'a mut Slot,
    task: &'a PackedTask,
    dir: PathBuf,
    result: PathBuf,
    checkpoint: Checkpoint<'a>,
    inputs: InputFiles,
    links: Links,
    /// The task has succeeded and left no process behind, so nothing can still be using its directories.
    ended_cleanly: bool,
    /// The task has ended cleanly with an empty directory, which need not be read again.
    left_nothing: bool,
    /// The files that a process had open for writing when we killed it.
    unfinished: BTreeSet<PathBuf>,
    end: End,
    printed: Printed,
    extras: Extras,
    /// Notes on what was left out of the extras, and why.
    notes: Vec<String>,
}

/// The whole lines among the last so many bytes of a stream.
fn last_lines(stream: &[u8], bytes: usize) -> &[u8] {
    let Some(cut) = stream.len().checked_sub(bytes) else { return stream };
    let tail = &stream[cut..];
    tail.iter().position(|byte| matches!(byte, b'\n' | b'\r')).map_or(&[], |end| &tail[end + 1..])
}

impl<'a> Attempt<'a> {
    /// Runs a task, and passes its output to `show` now and then. An error that is not the task's own ends the attempt
    /// as interrupted, with the cause.
    pub fn run(
        context: &'a JobContext<'a>,
        supervisor: Supervisor<'a>,
        slot: &'a mut Slot,
        position: u32,
        task: &'a PackedTask,
        show: &mut dyn FnMut(&Printed),
    ) -> (End, Printed) {
        let dir = context.work.join(position.to_string());
        let links = Links::of(&context.job_spec, task);
        let mut attempt = Self {
            context,
            supervisor,
            slot,
            task,
            result: dir.with_extension("result"),
            checkpoint: Checkpoint::of(context, task, &links),
            links,
            inputs: InputFiles::new(&dir),
            dir,
            ended_cleanly: false,
            left_nothing: false,
            unfinished: BTreeSet::new(),
            end: End::bare(position, Ending::Interrupted, 0),
            printed: Printed::default(),
            extras: Extras::default(),
            notes: Vec::new(),
        };
        if let Err(error) = attempt.try_run(show) {
            attempt.end.ending = match error.kind() {
                _ if is_full(&error) => Ending::DiskFull,
                ErrorKind::UnexpectedEof => Ending::InputMissing,
                _ => Ending::Interrupted,
            };
            attempt.end.outputs = 0;
            attempt.end.problem = error.to_string();
            let _ = remove(&context.artifact(Artifact::Outputs, position));
        }
        attempt.finish()
    }

    /// Removes the task's files before the caller writes to the journal, since a full disk may have no room until then.
    fn finish(mut self) -> (End, Printed) {
        if self.left_nothing {
            self.slot.spares.keep(self.dir.clone());
        } else {
            let _ = remove_tree(&self.dir);
        }
        let (succeeded, is_pruned) = (self.has_succeeded(), self.end.ending == Ending::Pruned);
        if let Some(files) = &self.context.progress {
            self.end.progress = files.close(self.end.task, &self.dir, &self.context.secrets, succeeded);
        }
        self.deliver_extras();
        let Self { context, slot, checkpoint, mut end, printed, mut extras, notes, ended_cleanly, .. } = self;
        let spares = ended_cleanly.then_some(&mut slot.spares);
        end.checkpoint = checkpoint.close(end.task, succeeded || is_pruned, spares).map(Box::new);
        if !succeeded {
            end.result.clear();
            end.stderr = printed[1][printed[1].len().saturating_sub(TAIL)..].to_vec();
            end.problem = context.secrets.mask(&end.problem);
        } else if context.job_spec.reports_stdout {
            // A search cannot wait for the job's log to find a score.
            end.stdout = last_lines(&printed[0], if context.progress.is_some() { END } else { TAIL }).into();
        }
        if !notes.is_empty() {
            extras.left_out = context.secrets.mask(&notes.join("; "));
        }
        end.extras = (extras != Extras::default()).then(|| Box::new(extras));
        (end, printed)
    }

    fn has_succeeded(&self) -> bool {
        self.end.ending == Ending::Exit(0) && self.end.problem.is_empty()
    }

    /// Fails an attempt that would otherwise have succeeded.
    fn fail(&mut self, problem: String) {
        if self.has_succeeded() {
            self.end.problem = problem;
        }
    }

    fn try_run(&mut self, show: &mut dyn FnMut(&Printed)) -> io::Result<()> {
        self.prepare_dir()?;
        let gpus = self.context.gpus.as_ref().map(|gpus| gpus.take(self.slot.number)).transpose()?;
        let JobContext { job_spec, script, .. } = self.context;
        let launch = match self.links.mismatch(job_spec, self.task) {
            Some(why) => Err(why),
            None => Launch::new(job_spec, self.variables(gpus.as_ref()), &self.dir, script),
        };
        match &launch {
            Ok(launch) => self.execute(launch, show)?,
            Err(why) => self.never_started(126, why),
        }
        if matches!(self.end.ending, Ending::Signal(9) | Ending::Exit(137)) && self.context.ran_out_of_memory() {
            self.end.ending = Ending::OutOfMemory;
        }
        self.take_result();
        if let Some(path) = self.inputs.changed_shared_file(&self.context.sharing) {
            self.end.ending = Ending::InputChanged;
            self.end.problem = format!("the large file {path:?}, which tasks shared, was changed while it ran");
            self.checkpoint.discard();
        }
        if let Some(path) = self.links.changed() {
            self.end.ending = Ending::InputChanged;
            self.end.problem = format!("the data {path:?}, which it links to, was changed while it ran");
        }
        let was_cut_off = matches!(self.end.ending, Ending::Interrupted | Ending::Walltime | Ending::InputChanged);
        if !was_cut_off && let Ok(launch) = &launch {
            self.keep_files(launch)?;
        }
        Ok(())
    }

    fn never_started(&mut self, code: i32, why: &str) {
        self.end.ending = Ending::Exit(code);
        self.printed[1] = self.context.secrets.mask(why).into_bytes();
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
            Err(error) => self.fail(format!("SWEEP_RESULT cannot be read: {error}")),
            Ok(result) => match self.context.secrets.held_by_result(&result) {
                Some(name) => self.fail(format!(
                    "SWEEP_RESULT holds a value of the Secret {name:?}, which is never stored; leave it out"
                )),
                None => self.end.result = result,
            },
        }
    }

    fn prepare_dir(&mut self) -> io::Result<()> {
        let JobContext { job_spec, sharing, .. } = self.context;
        with_path(&self.dir, self.slot.spares.create_dir(&self.dir))?;
        self.checkpoint.open(self.task, &mut self.slot.spares)?;
        self.context.progress.iter().try_for_each(|files| files.open(self.end.task, &self.dir))?;
        // A site remembers which files get written. A job with files of its own cannot know why an earlier attempt
        // ended.
        let has_site_copies = job_spec.shared && !self.context.work.is_on_scratch();
        let sharing = (has_site_copies || self.task.attempt == 1).then_some(sharing);
        if self.task.attempt > 1 {
            self.inputs.prefer_copies();
        }
        let items = job_spec.recipe.item_paths.iter().zip(&self.task.items);
        self.context.give_files(&mut self.inputs, items, sharing)?;
        self.links.make(&mut self.inputs)
    }

    fn variables(&self, gpus: Option<&GpuAllocation>) -> Variables {
        let mut variables = self.context.task_variables(self.task, &self.dir, &self.checkpoint.dir);
        variables.extend(gpus.map(|allocation| (allocation.variable.into(), allocation.devices.clone().into())));
        variables
    }

    fn execute(&mut self, launch: &Launch, show: &mut dyn FnMut(&Printed)) -> io::Result<()> {
        if launch.dir != self.dir && launch.dir.starts_with(&self.dir) && !launch.dir.iter().any(|part| part == "..") {
            with_path(&launch.dir, fs::create_dir_all(&launch.dir))?;
        }
        let mut command = self.context.command(launch, &self.links, &self.dir)?;
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        self.context.open_files.restore_in(&mut command);
        match spawn_lock::spawn(&mut command) {
            Ok(child) => self.wait_for_processes(child, launch, show),
            Err(error) if sys::is_shortage(&error) => Err(error),
            Err(error) => {
                let (code, why) = launch.failure(&error);
                self.never_started(code, &why);
                Ok(())
            }
        }
    }

    /// Returns when no process of the task is left.
    fn wait_for_processes(
        &mut self,
        mut child: Child,
        launch: &Launch,
        show: &mut dyn FnMut(&Printed),
    ) -> io::Result<()> {
        let (started, group, supervisor) = (clock::now(), child.id(), self.supervisor);
        let mut capture = Capture::new(self.context, self.end.task, &mut child, show);
        let waited = supervisor.wait(child, self.end.task, &mut capture);
        let mut ending = waited.as_ref().map_or(Ending::Interrupted, |(ending, _)| *ending);
        self.end.usage = waited.as_ref().ok().map(|(_, usage)| *usage);
        let succeeded = ending == Ending::Exit(0);
        let leftovers = Leftovers { group, supervisor, argv: &launch.argv, dir: &self.dir, result: &self.result };
        let stop_early = |waited| supervisor.halted().is_some() || (!succeeded && waited >= WAIT_AFTER_FAILURE);
        let mut older = std::mem::take(&mut self.slot.older);
        let has_output = |open: &BTreeSet<PathBuf>| self.first_output(launch, open).is_some();
        let left = leftovers.wait(Suspects::new(group, started, &mut older), &mut capture, has_output, stop_early);
        self.slot.older = older;
        if succeeded
            && left.killed
            && let Some(halt) = supervisor.halted()
        {
            ending = halt;
        }
        let ranks_ended = self.context.ranks.as_ref().map_or(Ok(()), |ranks| ranks.end_attempt(&self.dir));
        self.ended_cleanly = succeeded && !left.found && !capture.is_open() && ranks_ended.is_ok();
        self.left_nothing = self.ended_cleanly && is_empty(&self.dir);
        self.unfinished = left.unfinished;
        if succeeded && left.cut_short {
            self.notes.push(CUT_SHORT.into());
        }
        supervisor.forget(group);
        let (printed, file_sizes) = capture.close(&mut self.notes);
        self.printed = printed;
        self.extras.streams = file_sizes;
        self.end.run_ms = sys::millis(clock::since(started));
        self.end.ending = supervisor.killed_with_job(ending).unwrap_or(ending);
        if let Some(cut) = self.first_output(launch, &self.unfinished) {
            self.fail(format!(
                "a process that it left behind was still writing {cut} after {} s, and was killed; have the script wait for it",
                WRITER_TIMEOUT.as_secs()
            ));
        }
        waited.and(ranks_ended)
    }

    /// Names the result or an output that is among `files`, for a message.
    fn first_output(&self, launch: &Launch, files: &BTreeSet<PathBuf>) -> Option<String> {
        if files.is_empty() {
            return None;
        } else if files.contains(&self.result) {
            return Some("SWEEP_RESULT".into());
        }
        let is_among = |path: &&PathBuf| self.dir.join(path).canonicalize().is_ok_and(|real| files.contains(&real));
        self.collect_outputs(launch).packer.paths().find(is_among).map(|path| format!("the output {path:?}"))
    }

    fn collect_outputs(&self, launch: &Launch) -> OutputCollector<'_> {
        let recipe = &self.context.job_spec.recipe;
        let mut collector = OutputCollector::new(&self.dir, &self.inputs, &recipe.item_paths);
        let required = recipe.outputs.iter().map(|glob| (glob, true));
        for (glob, is_required) in required.chain(recipe.optional_outputs.iter().map(|glob| (glob, false))) {
            match launch.pattern(glob) {
                Ok(pattern) => collector.add_matches(&pattern, is_required),
                Err(why) => collector.fail(why),
            }
        }
        collector.check_file_count();
        collector
    }

    /// Archives the task's files, whether it succeeded or not. A missing output or a full disk fails the attempt.
    fn keep_files(&mut self, launch: &Launch) -> io::Result<()> {
        let (context, position) = (self.context, self.end.task);
        let OutputCollector { packer, problem, .. } = self.collect_outputs(launch);
        if let Some(problem) = problem {
            self.fail(problem);
        }
        if !self.has_succeeded()
            && let Err(error) = probe(&context.work)
            && is_full(&error)
        {
            return with_path(&context.work, Err(error));
        }
        self.end.outputs = packer.write(&context.artifact(Artifact::Outputs, position))?;
        if self.end.outputs > 0 {
            context.deliver(Artifact::Outputs, position)?;
        }
        if !self.left_nothing
            && let Some(budget) = &context.file_budget
        {
            let found = UnnamedFiles::find(&self.dir, &self.inputs, &context.secrets);
            let (bytes, notes) = found.keep(&context.artifact(Artifact::Files, position), budget, &self.unfinished);
            self.extras.files = bytes;
            self.notes.extend(notes);
        }
        Ok(())
    }

    fn deliver_extras(&mut self) {
        let Extras { files, streams: [stdout, stderr], .. } = &mut self.extras;
        for (artifact, bytes) in [(Artifact::Files, files), (Artifact::Stdout, stdout), (Artifact::Stderr, stderr)] {
            if *bytes > 0
                && let Err(error) = self.context.deliver(artifact, self.end.task)
            {
                *bytes = 0;
                self.notes.push(format!("its {}, since {error}", artifact.name()));
            }
        }
    }
}
