//! Runs one job: a thread for each slot, and one that watches the clock and the inbox.

use std::fs;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Condvar, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use crate::attempt::{Attempt, Slot};
use crate::capture::Printed;
use crate::context::JobContext;
use crate::files::{exists, optional, read, read_from, replace, with_path};
use crate::guard::Guard;
use crate::journal::Journal;
use crate::pace::PaceMeter;
use crate::process::Supervisor;
use crate::ranks::Ranks;
use crate::signals;
use crate::slots::{GRACE, Slots};
use crate::sys::{self, lock};
use crate::wire::call::{Claim, Take};
use crate::wire::inbox::{self, JobMessage};
use crate::wire::journal::{Ending, Entry, PACE_SECONDS, heartbeat_interval};
use crate::wire::layout::{self, JobFile};
use crate::wire::log;
use crate::wire::pack::{self, PackedTask};
use crate::{claim, clock};

const TICK: Duration = Duration::from_millis(50);
/// How often the journal is flushed and the inbox read. The second value is for a network filesystem.
const FILE_TICK: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(1)];
/// The same, while a slot has just come free and has no task.
const HURRIED_FILE_TICK: [Duration; 2] = [TICK, Duration::from_millis(250)];
/// On a network filesystem, a job to which nothing happens reads its inbox ever more seldom, but at least this often.
const QUIET_FILE_TICK: Duration = Duration::from_secs(5);
/// A signal to end that comes this near to the deadline is taken to be the scheduler's walltime, which began before us.
const SLOW_START: Duration = Duration::from_secs(300);
const EVERY_PLACE: Range<u32> = 0..u32::MAX;

/// When to stop the tasks, so that their ends are in the journal before the scheduler kills us.
pub struct Deadline {
    at: Instant,
    grace: Duration,
    /// From this time on, a signal to end means that the walltime has run out.
    near: Instant,
}

impl Deadline {
    pub fn new(started_s: u64, walltime_s: u64) -> Self {
        let walltime = Duration::from_secs(walltime_s);
        let margin = Duration::from_secs_f64(pack::margin(walltime.as_secs_f64()));
        let spent = Duration::from_secs((sys::now_ms() / 1000).saturating_sub(started_s));
        let left = walltime.saturating_sub(margin + spent);
        let near = clock::now() + left.saturating_sub(SLOW_START.min(walltime / 10));
        Self { at: clock::now() + left, grace: GRACE.min(margin / 2), near }
    }
}

struct Job<'a> {
    context: JobContext<'a>,
    deadline: Option<Deadline>,
    journal: Journal,
    guard: Guard,
    slots: Mutex<Slots>,
    /// Wakes the slots that wait for a task.
    backlog_changed: Condvar,
}

/// `cpus` is how many the scheduler has given the job, if it says so.
pub fn run(shard: &Path, number: u32, deadline: Option<Deadline>, node: &str, cpus: Option<u32>) -> io::Result<()> {
    if let Err(error) = claim_and_run(shard, number, deadline, node, cpus) {
        // `eprintln!` would panic on a full disk, before the fault file is written.
        let _ = io::Write::write_all(&mut io::stderr(), format!("{error}\n").as_bytes());
        let _ = fs::write(shard.join(JobFile::Fault.of(number)), node);
    }
    Ok(())
}

/// Sets the job up before claiming it, so that the operator can still take the job back during a long fetch of an
/// image.
fn claim_and_run(
    shard: &Path,
    number: u32,
    deadline: Option<Deadline>,
    node: &str,
    cpus: Option<u32>,
) -> io::Result<()> {
    if !matches!(claim::Links::default().look(shard, number, Take::Nothing)?, Claim::Nobody | Claim::Emptied) {
        return Ok(());
    }
    let context = JobContext::new(shard, number, cpus, None)?;
    signals::install_handlers();
    let take = |link| if context.job_spec.shared { claim::take_for_runner(shard, number, link) } else { Ok(true) };
    if !take(JobFile::Claim)? {
        return Ok(());
    }
    let has_pack = take(JobFile::PackClaim)?;
    run_claimed(context, deadline, node, has_pack)
}

/// `has_pack` says that the job still has the tasks of its pack.
pub fn run_claimed(context: JobContext<'_>, deadline: Option<Deadline>, node: &str, has_pack: bool) -> io::Result<()> {
    let slots = Mutex::new(Slots::new(read(&context.shard.join(JobFile::Pack.of(context.job)), pack::decode)?));
    let journal = Journal::open(&context.shard, context.job)?;
    let scratch = context.work.is_on_scratch().then_some(&*context.work);
    let for_ranks = context.ranks.as_ref().map(|ranks| &*ranks.temporary_dir);
    let guard = Guard::start(&context.work, scratch.into_iter().chain(for_ranks))?;
    journal.record(&Entry::Begin { at_ms: sys::now_ms(), node: node.into() })?;
    journal.record(&Entry::Size { cpus: context.cpus, slots: context.slots })?;
    if let Some(digest) = context.apptainer.as_ref().and_then(|apptainer| apptainer.digest.clone()) {
        journal.record(&Entry::Image { digest, pullable: true })?;
    }
    Job { context, deadline, journal, guard, slots, backlog_changed: Condvar::new() }.run(has_pack)
}

impl Job<'_> {
    fn run(self, has_pack: bool) -> io::Result<()> {
        let mut slots = lock(&self.slots);
        let packed = slots.backlog.received();
        if !has_pack {
            self.skip(&mut slots, 0..packed)?;
        }
        if self.context.job_spec.linger_ms == 0 {
            self.skip(&mut slots, packed..u32::MAX)?;
        }
        drop(slots);
        let mut inbox_offset = 0;
        self.read_inbox(&mut inbox_offset)?;
        // Nothing is sent on this channel. Each slot holds a sender, so it disconnects when the last slot has ended.
        let (alive, all_ended) = mpsc::channel::<()>();
        let outcome = thread::scope(|scope| {
            let mut threads = Vec::new();
            for slot in 0..self.context.slots {
                let (job, alive) = (&self, alive.clone());
                threads.push(scope.spawn(move || {
                    let _alive = alive;
                    job.halt_on_error(job.run_slot(Slot::new(slot)))
                }));
            }
            drop(alive);
            let mut outcome = self.supervise(&all_ended, inbox_offset);
            for thread in threads {
                if let Ok(slot_outcome) = thread.join() {
                    outcome = outcome.and(slot_outcome);
                }
            }
            outcome
        });
        let may_have_survivors = self.may_have_survivors();
        self.guard.stop();
        outcome?;
        self.journal.sync()?;
        if may_have_survivors {
            return Ok(());
        }
        self.journal.record(&Entry::Finish)?;
        self.journal.sync()
    }

    /// Whether an attempt may have ranks on a node that is lost. Neither the attempt's end nor the job's is then written
    /// down, so the task waits until the scheduler has ended the job on every node.
    fn may_have_survivors(&self) -> bool {
        self.context.ranks.as_ref().is_some_and(Ranks::may_have_survivors)
    }

    /// A job that cannot keep its journal must not go on running tasks.
    fn halt_on_error(&self, outcome: io::Result<()>) -> io::Result<()> {
        if outcome.is_err() {
            lock(&self.slots).halt(Ending::Interrupted, GRACE);
        }
        outcome
    }

    fn supervise(&self, all_ended: &Receiver<()>, mut inbox_offset: u64) -> io::Result<()> {
        let mut last_inbox_read = Instant::now();
        let mut last_message = Instant::now();
        let mut last_heartbeat = Instant::now();
        let (began, mut last_pace) = (Instant::now(), Instant::now());
        // A task that waits for a GPU or for another rank may spin on its CPU, whose pace then says nothing of the task's.
        let is_cpu_telling = self.context.gpus.is_none() && self.context.ranks.is_none();
        let mut meter = is_cpu_telling.then(|| PaceMeter::new(self.context.job_spec.share.task_cpus));
        let mut recorded_pause = Duration::ZERO;
        let mut outcome = Ok(());
        while all_ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
            if last_inbox_read.elapsed() >= self.file_tick(last_message) {
                let offset_before = inbox_offset;
                let exchanged = self.read_inbox(&mut inbox_offset).and_then(|()| self.report_rungs());
                outcome = outcome.and(self.halt_on_error(exchanged.and_then(|()| self.journal.sync())));
                last_inbox_read = Instant::now();
                if inbox_offset > offset_before {
                    last_message = last_inbox_read;
                }
            }
            if clock::paused() > recorded_pause {
                recorded_pause = clock::paused();
                let paused = Entry::Paused { total_ms: sys::millis(recorded_pause) };
                outcome = outcome.and(self.halt_on_error(self.journal.record(&paused)));
            }
            if let Some(meter) = meter.as_mut().filter(|_| last_pace.elapsed().as_secs() >= PACE_SECONDS) {
                let processes = lock(&self.slots).processes();
                if let Some(pace) = meter.look(processes) {
                    outcome = outcome.and(self.halt_on_error(self.journal.record(&pace)));
                }
                last_pace = Instant::now();
            }
            if last_heartbeat.elapsed().as_secs_f64() >= heartbeat_interval(began.elapsed().as_secs_f64()) {
                outcome = outcome.and(self.halt_on_error(self.beat()));
                last_heartbeat = Instant::now();
            }
            self.context.sharing.notice_writes();
            let mut slots = lock(&self.slots);
            self.check_halt(&mut slots);
            slots.enforce(self.context.job_spec.recipe.timeout_ms.map(Duration::from_millis));
            let idle_too_long = slots.busy == 0
                && slots.backlog.peek().is_none()
                && sys::millis(clock::since(slots.last_end)) > self.context.job_spec.linger_ms;
            if idle_too_long || slots.halted().is_some() {
                outcome = outcome.and(self.skip(&mut slots, EVERY_PLACE));
            }
        }
        outcome
    }

    /// How long to wait between two reads of the inbox.
    fn file_tick(&self, last_message: Instant) -> Duration {
        let is_remote = self.context.job_spec.is_on_network_filesystem();
        let slots = lock(&self.slots);
        let since_last_end = clock::since(slots.last_end);
        if slots.busy < self.context.slots && !slots.backlog.is_spent() && since_last_end < GRACE {
            return HURRIED_FILE_TICK[usize::from(is_remote)];
        }
        let tick = FILE_TICK[usize::from(is_remote)];
        let quiet = since_last_end.min(last_message.elapsed());
        if is_remote { (quiet / 4).clamp(tick, QUIET_FILE_TICK) } else { tick }
    }

    fn check_halt(&self, slots: &mut Slots) {
        if let Some(deadline) = self.deadline.as_ref().filter(|deadline| clock::now() >= deadline.at) {
            slots.halt(Ending::Walltime, deadline.grace);
        }
        if signals::stop_requested() || self.context.ranks.as_ref().is_some_and(Ranks::has_lost_a_node) {
            let is_near = self.deadline.as_ref().is_some_and(|deadline| clock::now() >= deadline.near);
            slots.halt(if is_near { Ending::Walltime } else { Ending::Interrupted }, GRACE);
        }
    }

    fn report_rungs(&self) -> io::Result<()> {
        let mut rungs = self.context.progress.iter().flat_map(|files| files.new_rungs(&self.context.secrets));
        rungs.try_for_each(|rung| self.journal.record(&rung))
    }

    /// Writes a heartbeat. If a purge has removed the journal, nobody would learn of our results, and so the job ends.
    fn beat(&self) -> io::Result<()> {
        if !exists(&self.context.shard.join(JobFile::Journal.of(self.context.job)))? {
            lock(&self.slots).halt(Ending::Interrupted, GRACE);
        }
        self.journal.record(&Entry::Heartbeat)
    }

    /// Reads the inbox from `offset` on. If the inbox and the pack are gone, nobody wants this job any more.
    fn read_inbox(&self, offset: &mut u64) -> io::Result<()> {
        let file = |kind: JobFile| self.context.shard.join(kind.of(self.context.job));
        let path = file(JobFile::Inbox);
        let messages = match optional(&path, fs::File::open(&path))? {
            Some(opened) => {
                let (messages, taken) = inbox::read(&with_path(&path, read_from(&opened, *offset, u64::MAX))?);
                *offset += taken as u64;
                messages
            }
            None if exists(&file(JobFile::Pack))? => Vec::new(),
            None => vec![JobMessage::Cancel],
        };
        let mut slots = lock(&self.slots);
        for message in messages {
            match message {
                JobMessage::Task { position, task } => {
                    self.backlog_changed.notify_one();
                    if let Some(entry) = slots.backlog.add(position, task) {
                        self.journal.record(&entry)?;
                    }
                }
                JobMessage::Skip(positions) => self.skip(&mut slots, positions)?,
                JobMessage::Kill(position) => {
                    self.journal.record(&Entry::Kill(position))?;
                    slots.unwanted.insert(position, Ending::Interrupted);
                }
                JobMessage::Prune(position) => drop(slots.unwanted.insert(position, Ending::Pruned)),
                JobMessage::Cancel => slots.halt(Ending::Interrupted, GRACE),
            }
        }
        Ok(())
    }

    fn skip(&self, slots: &mut Slots, positions: Range<u32>) -> io::Result<()> {
        self.backlog_changed.notify_all();
        if let Some(entry) = slots.backlog.skip(positions) {
            self.journal.record(&entry)?;
        }
        Ok(())
    }

    /// Whether a task fits in the walltime that is left. The first round of tasks always fits, or
    /// a task that needs the whole walltime would never be tried.
    fn fits(&self, slots: &Slots, task: &PackedTask) -> bool {
        let needs = Duration::from_millis(task.needs_ms).max(slots.longest_run);
        let left = self.deadline.as_ref().map(|deadline| deadline.at.saturating_duration_since(clock::now()));
        slots.backlog.started < self.context.slots || left.is_none_or(|left| needs <= left)
    }

    /// Waits for a task, until none can come.
    fn take_next(&self) -> io::Result<Option<(u32, PackedTask)>> {
        if let Some(relay) = self.context.relay {
            relay.await_contact();
        }
        let nothing_yet = |slots: &mut Slots| slots.backlog.peek().is_none() && !slots.backlog.is_spent();
        let mut slots =
            self.backlog_changed.wait_while(lock(&self.slots), nothing_yet).unwrap_or_else(PoisonError::into_inner);
        self.check_halt(&mut slots);
        if slots.halted().is_some() || slots.backlog.peek().is_some_and(|task| !self.fits(&slots, task)) {
            self.skip(&mut slots, EVERY_PLACE)?;
        }
        let Some((position, task)) = slots.backlog.start() else { return Ok(None) };
        self.journal.record(&Entry::Start { task: position, at_ms: sys::now_ms() })?;
        slots.busy += 1;
        Ok(Some((position, task)))
    }

    fn run_slot(&self, mut slot: Slot) -> io::Result<()> {
        while let Some((position, task)) = self.take_next()? {
            let live = self.context.shard.join(layout::live(self.context.job, &task.key, task.attempt));
            let mut shown = false;
            // Only shared files and a pod's can be read from outside. The task goes on whether or not this is written.
            let mut show = |printed: &Printed| {
                if self.context.job_spec.shared || self.context.relay.is_some() {
                    shown |= replace(&live, &log::encode(&task.key, task.attempt, printed)).is_ok();
                }
            };
            let supervisor = Supervisor { slots: &self.slots, guard: &self.guard };
            let (end, printed) = Attempt::run(&self.context, supervisor, &mut slot, position, &task, &mut show);
            // What kept this task from running would keep the next from it too.
            let lasting = matches!(end.ending, Ending::Interrupted | Ending::DiskFull | Ending::InputMissing);
            if lasting && !end.problem.is_empty() {
                self.skip(&mut lock(&self.slots), EVERY_PLACE)?;
            }
            if self.may_have_survivors() {
                self.journal.log(&task, &printed)?;
                lock(&self.slots).halt(Ending::Interrupted, GRACE);
                return Ok(());
            }
            self.journal.record(&Entry::End(end))?;
            self.journal.log(&task, &printed)?;
            if shown {
                if self.context.job_spec.shared {
                    self.journal.sync()?;
                }
                let _ = fs::remove_file(&live);
            }
            let mut slots = lock(&self.slots);
            slots.busy -= 1;
            slots.last_end = clock::now();
        }
        Ok(())
    }
}
