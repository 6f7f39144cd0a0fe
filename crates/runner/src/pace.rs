//! Measures how quickly the node computes for the job's tasks, so that a slow node shows before any task has ended.
//!
//! The pace has two parts. A short fixed computation shows the speed of a core. The kernel's counts for the tasks' threads
//! show how much of a core those get while other processes compete for it. Tasks that mostly wait, for files or anything
//! else, are slowed by neither, and so give no pace.

use std::collections::HashMap;
use std::fs;
use std::hint::black_box;
use std::time::Instant;

use crate::sys::now_ms;
use crate::wire::journal::Entry;

/// So many tasks stand for all of a job's, and so many threads for all of a task's.
const MOST_TASKS: usize = 4;
const MOST_THREADS: usize = 128;
/// A task is CPU-bound if it runs, or waits for a core, for at least this share of the time.
const LEAST_BUSY: f64 = 0.6;
/// A pace is reported again when it differs from the last report by this factor.
const LEAST_CHANGE: f64 = 1.3;
/// The computation takes about a tenth of a millisecond. The best of a few tries is one that nothing has interrupted.
const ROUNDS: u32 = 20_000;
const TRIES: usize = 5;

/// For each thread, the nanoseconds for which it has run, and for which it has waited for a core.
type Counts = HashMap<u32, (u64, u64)>;

/// Reads the counts of a process's threads, and of its descendants'.
fn counts(process: u32) -> Counts {
    let (mut counts, mut processes) = (Counts::new(), vec![process]);
    while let Some(process) = processes.pop().filter(|_| counts.len() < MOST_THREADS) {
        for thread in fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten().take(MOST_THREADS) {
            let numbers = |file| -> Vec<u64> {
                let text = fs::read_to_string(thread.path().join(file)).unwrap_or_default();
                text.split_whitespace().filter_map(|number| number.parse().ok()).collect()
            };
            if let (Ok(id), [ran, waited, ..]) =
                (thread.file_name().to_string_lossy().parse(), &numbers("schedstat")[..])
            {
                counts.insert(id, (*ran, *waited));
            }
            processes.extend(numbers("children").into_iter().filter_map(|child| u32::try_from(child).ok()));
        }
    }
    counts
}

/// How much of the CPU time that a task wanted it has got, in a period of so many nanoseconds. A task whose own threads
/// crowd its `cpus` has got all that it can. `None` unless the task is CPU-bound.
fn share(before: &Counts, after: &Counts, period: f64, cpus: u32) -> Option<f64> {
    let (mut ran, mut wanted) = (0.0, 0.0);
    for (thread, now) in after {
        let then = before.get(thread).unwrap_or(&(0, 0));
        ran += now.0.saturating_sub(then.0) as f64;
        wanted += (now.0 + now.1).saturating_sub(then.0 + then.1) as f64;
    }
    (wanted >= LEAST_BUSY * period).then(|| (ran / wanted.min(period * f64::from(cpus))).min(1.0))
}

/// How many rounds of a mix of integer and floating-point steps a core does in a millisecond.
fn speed_of_a_core() -> f64 {
    let seconds = |_| {
        let (began, mut lanes) = (Instant::now(), black_box([(1_u64, 1.0_f64); 4]));
        for round in 0..u64::from(ROUNDS) {
            for (bits, sum) in &mut lanes {
                *bits = (*bits ^ round).wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(23);
                *sum = *sum * 0.5 + (*bits >> 40) as f64;
            }
            black_box(&mut lanes);
        }
        began.elapsed().as_secs_f64()
    };
    f64::from(ROUNDS) / (1000.0 * (0..TRIES).map(seconds).fold(f64::INFINITY, f64::min))
}

pub struct PaceMeter {
    /// The CPUs of each task.
    cpus: u32,
    /// The counts of the tasks that were looked at last, by their first processes.
    tasks: HashMap<u32, Counts>,
    looked: (Instant, u64),
    reported: Option<f64>,
    /// The pace of the last period and when that began, if it was a change that another period has yet to confirm.
    unconfirmed: Option<(f64, u64)>,
}

impl PaceMeter {
    pub fn new(cpus: u32) -> Self {
        Self { cpus, tasks: HashMap::new(), looked: (Instant::now(), now_ms()), reported: None, unconfirmed: None }
    }

    /// Ends a period. `processes` are the first processes of the running tasks. Returns what to report, if anything.
    pub fn look(&mut self, mut processes: Vec<u32>) -> Option<Entry> {
        processes.sort_by_key(|process| !self.tasks.contains_key(process));
        let latest = processes.into_iter().take(MOST_TASKS).map(|process| (process, counts(process))).collect();
        let earlier = std::mem::replace(&mut self.tasks, latest);
        let (began, began_ms) = std::mem::replace(&mut self.looked, (Instant::now(), now_ms()));
        let period = began.elapsed().as_nanos() as f64;
        let of_task = |(process, after)| share(earlier.get(process)?, after, period, self.cpus);
        let shares: Vec<_> = self.tasks.iter().filter_map(of_task).collect();
        if shares.is_empty() {
            self.unconfirmed = None;
            return None;
        }
        self.note(speed_of_a_core() * shares.iter().sum::<f64>() / shares.len() as f64, began_ms)
    }

    fn note(&mut self, pace: f64, began_ms: u64) -> Option<Entry> {
        let change = |pace: f64, from: f64| i8::from(pace > from * LEAST_CHANGE) - i8::from(pace < from / LEAST_CHANGE);
        let (pace, at_ms) = match (self.reported, self.unconfirmed.take()) {
            (None, _) => (pace, began_ms),
            (Some(reported), _) if change(pace, reported) == 0 => return None,
            (Some(reported), Some((first, since))) if change(first, reported) == change(pace, reported) => {
                (pace, since)
            }
            (Some(_), _) => {
                self.unconfirmed = Some((pace, began_ms));
                return None;
            }
        };
        self.reported = Some(pace);
        Some(Entry::Pace { rate: pace.ceil() as u32, at_ms })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_wait_that_other_processes_cause_slows_a_task() {
        let share =
            |threads: &[(u64, u64)]| share(&Counts::new(), &(0..).zip(threads.iter().copied()).collect(), 100.0, 1);
        assert_eq!(
            [share(&[(99, 1)]), share(&[(25, 75)]), share(&[(25, 75); 4]), share(&[(2, 20)])],
            [Some(0.99), Some(0.25), Some(1.0), None]
        );
    }

    #[test]
    fn a_change_is_reported_from_its_start_once_a_second_period_confirms_it() {
        let mut meter = PaceMeter::new(1);
        let paces = (0..).zip([100.0, 90.0, 20.0, 100.0, 20.0, 25.0, 24.0]);
        let reports: Vec<_> = paces.filter_map(|(at_ms, pace)| meter.note(pace, at_ms)).collect();
        assert_eq!(reports, [Entry::Pace { rate: 100, at_ms: 0 }, Entry::Pace { rate: 25, at_ms: 4 }]);
    }
}
