//! Runs one job: a thread for each slot, and one that watches the clock and the inbox.

use std::fs;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Condvar, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use crate::attempt::Attempt;
use crate::capture::Printed;
use crate::claim;
use crate::context::JobContext;
use crate::dir_cleaner::DirCleaner;
use crate::files::{exists, read, read_part, replace};
use crate::guard::Guard;
use crate::journal::Journal;
use crate::process::Supervisor;
use crate::signals;
use crate::slots::{GRACE, Slots};
use crate::sys::{self, lock};
use crate::wire::call::{Claim, Take};
use crate::wire::inbox::{self, JobMessage};
use crate::wire::journal::{Ending, Entry, HEARTBEAT_SECONDS};
use crate::wire::layout::{self, JobFile};
use crate::wire::log;
use crate::wire::pack::{self, PackedTask};

const TICK: Duration = Duration::from_millis(50);
/// How often the journal is flushed, and the inbox read while no slot is free. Each is a call to a file server.
const FILE_TICK: Duration = Duration::from_millis(500);
const EVERY_PLACE: Range<u32> = 0..u32::MAX;

/// When to stop the tasks, so that their ends are in the journal before the scheduler kills us.
pub struct Deadline {
    at: Instant,
    grace: Duration,
}

impl Deadline {
    pub fn new(started_s: u64, walltime_s: u64) -> Self {
        let walltime = Duration::from_secs(walltime_s);
        let margin = Duration::from_secs_f64(pack::margin(walltime.as_secs_f64()));
        let spent = Duration::from_secs((sys::now_ms() / 1000).saturating_sub(started_s));
        Self { at: Instant::now() + walltime.saturating_sub(margin + spent), grace: GRACE.min(margin / 2) }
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

pub fn run(shard: &Path, number: u32, deadline: Option<Deadline>, node: &str) -> io::Result<()> {
    if let Err(error) = claim_and_run(shard, number, deadline, node) {
        // `eprintln!` would panic on a full disk, before the fault file is written.
        let _ = io::Write::write_all(&mut io::stderr(), format!("{error}\n").as_bytes());
        let _ = fs::write(shard.join(JobFile::Fault.of(number)), node);
    }
    Ok(())
}

/// Sets the job up before claiming it, so that the operator can still take the job back during a long fetch of an
/// image.
fn claim_and_run(shard: &Path, number: u32, deadline: Option<Deadline>, node: &str) -> io::Result<()> {
    if !matches!(claim::look(shard, number, Take::Nothing)?, Claim::Nobody | Claim::Emptied) {
        return Ok(());
    }
    let context = JobContext::new(shard, number, None)?;
    signals::install_handlers();
    let take = |link| if context.job_spec.shared { claim::take_for_runner(shard, number, link) } else { Ok(true) };
    if !take(JobFile::Claim)? {
        return Ok(());
    }
    let loaded = take(JobFile::Load)?;
    run_claimed(context, deadline, node, loaded)
}

/// `loaded` says that the job still has the tasks of its pack.
pub fn run_claimed(context: JobContext<'_>, deadline: Option<Deadline>, node: &str, loaded: bool) -> io::Result<()> {
    let slots = Mutex::new(Slots::new(read(&context.shard.join(JobFile::Pack.of(context.job)), pack::decode)?));
    let journal = Journal::open(&context.shard, context.job)?;
    let guard = Guard::start(&context.work)?;
    journal.record(&Entry::Begin { at_ms: sys::now_ms(), node: node.into() })?;
    if let Some(digest) = context.apptainer.as_ref().and_then(|apptainer| apptainer.digest.clone()) {
        journal.record(&Entry::Image { digest, pullable: true })?;
    }
    Job { context, deadline, journal, guard, slots, backlog_changed: Condvar::new() }.run(loaded)
}

impl Job<'_> {
    fn run(self, loaded: bool) -> io::Result<()> {
        let mut slots = lock(&self.slots);
        let packed = slots.backlog.received();
        if !loaded {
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
                    job.halt_on_error(job.run_slot(slot))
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
        self.guard.stop();
        outcome?;
        self.journal.sync()?;
        self.journal.record(&Entry::Finish)?;
        self.journal.sync()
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
        let mut last_heartbeat = Instant::now();
        let mut outcome = Ok(());
        while all_ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
            if last_inbox_read.elapsed() >= FILE_TICK || self.has_idle_slot() {
                outcome = outcome
                    .and(self.halt_on_error(self.read_inbox(&mut inbox_offset).and_then(|()| self.journal.sync())));
                last_inbox_read = Instant::now();
            }
            if last_heartbeat.elapsed().as_secs() >= HEARTBEAT_SECONDS {
                outcome = outcome.and(self.halt_on_error(self.journal.record(&Entry::Heartbeat)));
                last_heartbeat = Instant::now();
            }
            self.context.sharing.notice_writes();
            let mut slots = lock(&self.slots);
            self.check_halt(&mut slots);
            slots.enforce(self.context.job_spec.recipe.timeout_ms.map(Duration::from_millis));
            let idle_too_long = slots.busy == 0
                && slots.backlog.peek().is_none()
                && sys::millis(slots.last_end.elapsed()) > self.context.job_spec.linger_ms;
            if idle_too_long || slots.halted().is_some() {
                outcome = outcome.and(self.skip(&mut slots, EVERY_PLACE));
            }
        }
        outcome
    }

    /// Whether a slot has just come free, and has no task to start.
    fn has_idle_slot(&self) -> bool {
        let slots = lock(&self.slots);
        slots.busy < self.context.slots && !slots.backlog.is_spent() && slots.last_end.elapsed() < GRACE
    }

    fn check_halt(&self, slots: &mut Slots) {
        if let Some(deadline) = self.deadline.as_ref().filter(|deadline| Instant::now() >= deadline.at) {
            slots.halt(Ending::Walltime, deadline.grace);
        }
        if signals::stop_requested() {
            slots.halt(Ending::Interrupted, GRACE);
        }
    }

    /// Reads the inbox from `offset` on. A pack that is gone means that nobody wants this job any more.
    fn read_inbox(&self, offset: &mut u64) -> io::Result<()> {
        let file = |kind: JobFile| self.context.shard.join(kind.of(self.context.job));
        let (mut messages, taken) = inbox::read(&read_part(&file(JobFile::Inbox), *offset, u64::MAX)?);
        *offset += taken as u64;
        if !exists(&file(JobFile::Pack))? {
            messages.push(JobMessage::Cancel);
        }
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
                    slots.unwanted.insert(position);
                }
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
        let left = self.deadline.as_ref().map(|deadline| deadline.at.saturating_duration_since(Instant::now()));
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

    fn run_slot(&self, slot: u32) -> io::Result<()> {
        let mut cleaner = DirCleaner::new();
        while let Some((position, task)) = self.take_next()? {
            let live = self.context.shard.join(layout::live(self.context.job, &task.key, task.attempt));
            let mut shown = false;
            // Only shared files can be read from outside, and the task goes on whether or not this one is written.
            let mut show = |printed: &Printed| {
                if self.context.job_spec.shared {
                    shown |= replace(&live, &log::encode(&task.key, task.attempt, printed)).is_ok();
                }
            };
            let supervisor = Supervisor { slots: &self.slots, guard: &self.guard };
            let (end, printed) =
                Attempt::run(&self.context, supervisor, slot, &mut cleaner, position, &task, &mut show);
            // What kept this task from running would keep the next from it too.
            let lasting = matches!(end.ending, Ending::Interrupted | Ending::DiskFull | Ending::InputMissing);
            if lasting && !end.problem.is_empty() {
                self.skip(&mut lock(&self.slots), EVERY_PLACE)?;
            }
            self.journal.record(&Entry::End(end))?;
            self.journal.log(&task, &printed)?;
            if shown {
                self.journal.sync()?;
                let _ = fs::remove_file(&live);
            }
            let mut slots = lock(&self.slots);
            slots.busy -= 1;
            slots.last_end = Instant::now();
        }
        Ok(())
    }
}
