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
use crate::files::{exists, read, read_part, replace};
use crate::guard::Guard;
use crate::janitor::Janitor;
use crate::journal::Journal;
use crate::process::Supervisor;
use crate::signals;
use crate::slots::{GRACE, Slots};
use crate::sys::{self, lock};
use crate::wire::call::{Claim, Take};
use crate::wire::inbox::{self, Letter};
use crate::wire::journal::{Ending, Entry, HEARTBEAT_SECONDS};
use crate::wire::layout::{self, JobFile};
use crate::wire::log;
use crate::wire::pack::{self, PackedTask};
use crate::workshop::Workshop;

const TICK: Duration = Duration::from_millis(50);
/// Between looks at the inbox while no slot is free, and between flushes: each is a call to a file server.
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
    shop: Workshop<'a>,
    deadline: Option<Deadline>,
    journal: Journal,
    guard: Guard,
    slots: Mutex<Slots>,
    /// Wakes the slots that wait for a task.
    news: Condvar,
}

pub fn run(shard: &Path, number: u32, deadline: Option<Deadline>, node: &str) -> io::Result<()> {
    if let Err(error) = claim_and_run(shard, number, deadline, node) {
        // On a full disk even this fails, which must not keep us from leaving the mark.
        let _ = io::Write::write_all(&mut io::stderr(), format!("{error}\n").as_bytes());
        let _ = fs::write(shard.join(JobFile::Fault.of(number)), node);
    }
    Ok(())
}

/// Setting up can take long, as when an image is fetched. It comes before the claim, so the job can still be taken back.
fn claim_and_run(shard: &Path, number: u32, deadline: Option<Deadline>, node: &str) -> io::Result<()> {
    if !matches!(claim::look(shard, number, Take::Nothing)?, Claim::Nobody | Claim::Emptied) {
        return Ok(());
    }
    let shop = Workshop::new(shard, number, None)?;
    signals::install_handlers();
    let take = |link| if shop.brief.shared { claim::take_for_runner(shard, number, link) } else { Ok(true) };
    if !take(JobFile::Claim)? {
        return Ok(());
    }
    let loaded = take(JobFile::Load)?;
    run_claimed(shop, deadline, node, loaded)
}

/// `loaded` says that the job still has the tasks of its pack.
pub fn run_claimed(shop: Workshop<'_>, deadline: Option<Deadline>, node: &str, loaded: bool) -> io::Result<()> {
    let slots = Mutex::new(Slots::new(read(&shop.shard.join(JobFile::Pack.of(shop.job)), pack::decode)?));
    let (journal, guard) = (Journal::open(&shop.shard, shop.job)?, Guard::start(&shop.work)?);
    journal.record(&Entry::Begin { at_ms: sys::now_ms(), node: node.into() })?;
    if let Some(digest) = shop.apptainer.as_ref().and_then(|apptainer| apptainer.digest.clone()) {
        journal.record(&Entry::Image { digest, pullable: true })?;
    }
    Job { shop, deadline, journal, guard, slots, news: Condvar::new() }.run(loaded)
}

impl Job<'_> {
    fn run(self, loaded: bool) -> io::Result<()> {
        let (mut slots, mut read) = (lock(&self.slots), 0);
        let packed = slots.backlog.received();
        if !loaded {
            self.skip(&mut slots, 0..packed)?;
        }
        if self.shop.brief.linger_ms == 0 {
            self.skip(&mut slots, packed..u32::MAX)?;
        }
        drop(slots);
        self.obey(&mut read)?;
        let (alive, all_ended) = mpsc::channel::<()>();
        let outcome = thread::scope(|scope| {
            let slot = |number, alive| {
                let _alive: mpsc::Sender<()> = alive;
                self.or_halt(self.fill_slot(number))
            };
            let slots = (0..self.shop.slots).map(|number| (number, alive.clone()));
            let slots: Vec<_> = slots.map(|(number, alive)| scope.spawn(move || slot(number, alive))).collect();
            drop(alive);
            let supervised = self.supervise(&all_ended, read);
            slots.into_iter().filter_map(|slot| slot.join().ok()).fold(supervised, Result::and)
        });
        self.guard.dismiss();
        outcome?;
        self.journal.sync()?;
        self.journal.record(&Entry::Finish)?;
        self.journal.sync()
    }

    /// A job that cannot keep its journal must not go on running tasks.
    fn or_halt(&self, outcome: io::Result<()>) -> io::Result<()> {
        outcome.inspect_err(|_| lock(&self.slots).halt(Ending::Interrupted, GRACE))
    }

    fn supervise(&self, all_ended: &Receiver<()>, mut read: u64) -> io::Result<()> {
        let (mut looked, mut beat, mut outcome) = (Instant::now(), Instant::now(), Ok(()));
        while all_ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
            if looked.elapsed() >= FILE_TICK || self.is_hungry() {
                outcome = outcome.and(self.or_halt(self.obey(&mut read).and_then(|()| self.journal.sync())));
                looked = Instant::now();
            }
            if beat.elapsed().as_secs() >= HEARTBEAT_SECONDS {
                outcome = outcome.and(self.or_halt(self.journal.record(&Entry::Heartbeat)));
                beat = Instant::now();
            }
            self.shop.sharing.notice_writes();
            let mut slots = lock(&self.slots);
            self.check_halt(&mut slots);
            slots.enforce(self.shop.brief.recipe.timeout_ms.map(Duration::from_millis));
            let forgotten = slots.busy == 0
                && slots.backlog.peek().is_none()
                && sys::millis(slots.last_end.elapsed()) > self.shop.brief.linger_ms;
            if forgotten || slots.halted().is_some() {
                outcome = outcome.and(self.skip(&mut slots, EVERY_PLACE));
            }
        }
        outcome
    }

    /// A slot has just come free, with nothing for it.
    fn is_hungry(&self) -> bool {
        let slots = lock(&self.slots);
        slots.busy < self.shop.slots && !slots.backlog.is_spent() && slots.last_end.elapsed() < GRACE
    }

    fn check_halt(&self, slots: &mut Slots) {
        if let Some(deadline) = self.deadline.as_ref().filter(|deadline| Instant::now() >= deadline.at) {
            slots.halt(Ending::Walltime, deadline.grace);
        }
        if signals::stop_requested() {
            slots.halt(Ending::Interrupted, GRACE);
        }
    }

    /// Reads the inbox from `read` on. A pack that is gone means that nobody wants this job any more.
    fn obey(&self, read: &mut u64) -> io::Result<()> {
        let file = |kind: JobFile| self.shop.shard.join(kind.of(self.shop.job));
        let (mut letters, taken) = inbox::read(&read_part(&file(JobFile::Inbox), *read, u64::MAX)?);
        *read += taken as u64;
        letters.extend((!exists(&file(JobFile::Pack))?).then_some(Letter::Cancel));
        let mut slots = lock(&self.slots);
        for letter in letters {
            match letter {
                Letter::Task { place, task } => {
                    self.news.notify_one();
                    slots.backlog.add(place, task).map_or(Ok(()), |entry| self.journal.record(&entry))?;
                }
                Letter::Skip(places) => self.skip(&mut slots, places)?,
                Letter::Kill(place) => _ = slots.unwanted.insert(place),
                Letter::Cancel => slots.halt(Ending::Interrupted, GRACE),
            }
        }
        Ok(())
    }

    fn skip(&self, slots: &mut Slots, places: Range<u32>) -> io::Result<()> {
        self.news.notify_all();
        slots.backlog.skip(places).map_or(Ok(()), |entry| self.journal.record(&entry))
    }

    /// The first round of tasks always starts, or a task that needs the whole walltime would never be tried.
    fn fits(&self, slots: &Slots, task: &PackedTask) -> bool {
        let needs = Duration::from_millis(task.needs_ms).max(slots.longest_run);
        let left = self.deadline.as_ref().map(|deadline| deadline.at.saturating_duration_since(Instant::now()));
        slots.backlog.started < self.shop.slots || left.is_none_or(|left| needs <= left)
    }

    /// Waits for a task, until none can come.
    fn take_next(&self) -> io::Result<Option<(u32, PackedTask)>> {
        self.shop.relay.into_iter().for_each(|relay| relay.await_contact());
        let nothing_yet = |slots: &mut Slots| slots.backlog.peek().is_none() && !slots.backlog.is_spent();
        let mut slots = self.news.wait_while(lock(&self.slots), nothing_yet).unwrap_or_else(PoisonError::into_inner);
        self.check_halt(&mut slots);
        if slots.halted().is_some() || slots.backlog.peek().is_some_and(|task| !self.fits(&slots, task)) {
            self.skip(&mut slots, EVERY_PLACE)?;
        }
        let Some((place, task)) = slots.backlog.start() else { return Ok(None) };
        self.journal.record(&Entry::Start { task: place, at_ms: sys::now_ms() })?;
        slots.busy += 1;
        Ok(Some((place, task)))
    }

    fn fill_slot(&self, slot: u32) -> io::Result<()> {
        let mut janitor = Janitor::new();
        while let Some((place, task)) = self.take_next()? {
            let (live, mut shown) = (self.shop.shard.join(layout::live(self.shop.job, &task.key, task.attempt)), false);
            // Only shared files can be read from outside, and the task goes on whether or not this one is written.
            let mut show = |printed: &Printed| {
                if self.shop.brief.shared {
                    shown |= replace(&live, &log::encode(&task.key, task.attempt, printed)).is_ok();
                }
            };
            let supervisor = Supervisor { slots: &self.slots, guard: &self.guard };
            let (end, printed) = Attempt::run(&self.shop, supervisor, (slot, &mut janitor), (place, &task), &mut show);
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
            (slots.busy, slots.last_end) = (slots.busy - 1, Instant::now());
        }
        Ok(())
    }
}
