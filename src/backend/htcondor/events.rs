//! Reads a job's event log. An event starts with its number and the job's id, and ends with a line of three dots.

use super::commands::OUR_REASON;
use crate::backend::faults::{last_lines, says_disk_is_full};
use crate::engine::{Cause, SchedulerReason};
use crate::fault::{Fault, FaultKind};
use crate::names::JobId;

// The numbers of the events that we read.
const EXECUTING: &str = "001";
const EVICTED: &str = "004";
const TERMINATED: &str = "005";
const SHADOW_FAILED: &str = "007";
const REMOVED: &str = "009";
const HELD: &str = "012";
const RECONNECT_FAILED: &str = "024";

/// The code of a hold for using too much memory or disk.
const OVER_LIMIT: &str = "Code 34 ";
const OVER_DISK: &str = "Subcode 104";

/// What a job's event log says of it.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct History {
    pub id: Option<JobId>,
    pub ran: bool,
    pub over: bool,
    /// The first thing that went wrong with the job, other than our own removal of it.
    pub reason: Option<SchedulerReason>,
    /// Whether `reason` is an eviction, which a later event may explain better.
    evicted: bool,
}

fn id_of(event: &str) -> Option<JobId> {
    let mut numbers = event.split_once('(')?.1.split('.').map(|number| number.parse::<u64>().ok());
    Some(format!("{}.{}", numbers.next()??, numbers.next()??).into())
}

impl History {
    pub fn read(log: &str) -> Self {
        let mut history = Self::default();
        for event in log.split_inclusive("\n...\n").filter(|event| event.ends_with("\n...\n")) {
            let number = event.get(..3).unwrap_or_default();
            let detail = last_lines(event.lines().nth(1).unwrap_or_default());
            history.id = history.id.or_else(|| id_of(event));
            history.ran |= matches!(number, EXECUTING | TERMINATED);
            history.over |= matches!(number, TERMINATED | REMOVED);
            let words = match number {
                EVICTED => "it was evicted".into(),
                TERMINATED if detail.contains("Abnormal") => format!("it was killed: {detail}"),
                SHADOW_FAILED => format!("its shadow failed: {detail}"),
                REMOVED if !detail.contains(OUR_REASON) => format!("it was removed: {detail}"),
                HELD if !detail.contains(OUR_REASON) => format!("it was held: {detail}"),
                RECONNECT_FAILED => format!("its machine was lost: {detail}"),
                _ => continue,
            };
            // A job that someone holds or removes while it runs is evicted first.
            if history.reason.is_none() || (history.evicted && !detail.contains("PeriodicRemove")) {
                let is_memory = event.contains(OVER_LIMIT) && !event.contains(OVER_DISK);
                let cause = if is_memory { Cause::Memory } else { Cause::Unknown };
                history.reason = Some(SchedulerReason { words, cause });
                history.evicted = number == EVICTED;
            }
        }
        history
    }

    /// The fault that ended the job, if the next job would meet it too.
    pub fn fault(&self) -> Option<Fault> {
        if !self.over || self.evicted {
            return None;
        }
        let words = &self.reason.as_ref()?.words;
        let kind = if says_disk_is_full(words) {
            FaultKind::DiskFull
        } else if !self.ran {
            FaultKind::CannotStart
        } else {
            return None;
        };
        Some(Fault::new(kind, format!("a job has ended with no result, since {words}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn history(events: &[(&str, &str)]) -> History {
        let event =
            |(number, body): &(&str, &str)| format!("{number} (012.003.000) 2026-01-01 00:00:00 Text\n\t{body}\n...\n");
        History::read(&(events.iter().map(event).collect::<String>() + "005 (012.003.000) unfinished"))
    }

    #[test]
    fn a_log_says_whether_a_job_ran_and_why_it_ended() {
        let queued = history(&[("000", "")]);
        assert_eq!(queued, History { id: Some("12.3".into()), ..History::default() });
        let withdrawn = history(&[("000", ""), ("009", OUR_REASON)]);
        assert_eq!(withdrawn, History { over: true, ..queued });

        let held =
            history(&[("001", ""), ("004", ""), ("012", "over its limit\n\tCode 34 Subcode 0"), ("009", OUR_REASON)]);
        assert_eq!(
            held.reason,
            Some(SchedulerReason { words: "it was held: over its limit".into(), cause: Cause::Memory })
        );
        let over_disk = history(&[("001", ""), ("012", "disk usage exceeded\n\tCode 34 Subcode 104")]);
        assert_eq!(over_disk.reason.unwrap().cause, Cause::Unknown);
        assert_eq!(held.fault(), None);
        let unstarted = history(&[("012", "no such input"), ("009", OUR_REASON)]);
        assert_eq!(
            unstarted.fault().unwrap().message,
            "a job has ended with no result, since it was held: no such input"
        );
    }

    #[test]
    fn fuzzed_logs_have_a_fault_only_if_their_job_is_over() {
        let log = "001 (012.003.000) T\n\tx\n...\n012 (012.003.000) T\n\tno space\n\tCode 34 \n...\n009 (012.003.000) T\n\ty\n...\n";
        crate::fuzz::each_text(&[log], 1, |log| {
            assert!(History::read(log).over || History::read(log).fault().is_none())
        });
    }
}
