//! `sweepgrid logs --follow`: asks again and again for what tasks have printed, and shows what is new.

use std::collections::{HashMap, HashSet};
use std::io::{self, Write};
use std::time::{Duration, Instant};

use super::{Finder, LogPrinter, Stream, heading, write};
use crate::cli::output::harmless;
use crate::cli::results::Chosen;
use crate::cli::store_args::Source;
use crate::dispatch::RunStatus;
use crate::logs::{Attempts, Printed};
use crate::space::TaskKey;
use crate::wire::log::{END, gap, gap_size};

/// A running task's output is published no more often than this.
const PAUSE: Duration = Duration::from_secs(2);
/// How long a `run` that has written no status yet is taken to be starting.
const START: Duration = Duration::from_secs(10);

const DETACHED: &str = "no `run` is at work, so a task that prints nothing is not seen to end; Ctrl-C stops following";

/// What follows the first `shown` bytes of a stream, of which `kept` may lack the middle. Also returns its length.
fn news(kept: &[u8], shown: u64) -> (Vec<u8>, u64) {
    let left_out = kept.get(END + 1..kept.len().saturating_sub(END + 1)).and_then(gap_size);
    let Some(left_out) = left_out else {
        return (kept.get(shown as usize..).unwrap_or_default().into(), kept.len() as u64);
    };
    let (head, tail, tail_start) = (&kept[..END], &kept[kept.len() - END..], END as u64 + left_out);
    let mut new = head.get(shown as usize..).unwrap_or_default().to_vec();
    if shown < tail_start {
        new.extend(gap(tail_start - shown.max(END as u64)).bytes());
    }
    new.extend(tail.get(shown.saturating_sub(tail_start) as usize..).unwrap_or_default());
    (new, tail_start + END as u64)
}

#[derive(Default)]
struct Progress {
    /// How many bytes of stdout and of stderr have been shown.
    shown: [u64; 2],
    has_ended: bool,
}

struct Follower<'a> {
    printer: LogPrinter<'a>,
    attempts: HashMap<(TaskKey, u32), Progress>,
    /// The attempt under whose heading the last output stands.
    current: Option<(TaskKey, u32)>,
    is_within_line: bool,
    done: HashSet<TaskKey>,
    warnings: HashSet<String>,
}

impl Follower<'_> {
    fn announce(&mut self, task: &Chosen, printed: &Printed) -> io::Result<()> {
        self.current = Some((task.task, printed.attempt));
        if self.printer.single {
            stderr_line!("{}", heading(task, printed));
            return Ok(());
        }
        let newline = if std::mem::take(&mut self.is_within_line) { "\n" } else { "" };
        writeln!(io::stdout(), "{newline}{}", heading(task, printed))
    }

    async fn show(&mut self, task: &Chosen, printed: Printed) -> anyhow::Result<()> {
        // Of the attempts that had ended before, only the one that the task's row is from is shown.
        let first = task.attempts + u32::from(!matches!(&*task.state, "Succeeded" | "Pruned" | "Failed" | "Running"));
        let id = (task.task, printed.attempt);
        let mut progress = self.attempts.remove(&id).unwrap_or_default();
        if let Some(gap) = printed.gap.as_ref().filter(|gap| self.warnings.insert(gap.to_string())) {
            stderr_line!("warning: output may be missing, since {}", harmless(gap));
        }
        if printed.attempt >= first && !progress.has_ended {
            progress.has_ended = printed.verdict.is_some();
            if progress.has_ended {
                self.announce(task, &printed)?;
            }
            for (stream, kept) in [(Stream::Stdout, &printed.stdout.0), (Stream::Stderr, &printed.stderr.0)] {
                let shown = &mut progress.shown[stream as usize];
                let (new, length) = news(kept, *shown);
                if printed.whole[stream as usize].is_some() {
                    let last = self.printer.read(&task.step, &printed, stream, *shown, write).await?;
                    self.is_within_line = last.map_or(self.is_within_line, |last| last != b'\n');
                } else if !new.is_empty() && self.printer.only.is_none_or(|only| only == stream) {
                    if self.current != Some(id) {
                        self.announce(task, &printed)?;
                    }
                    write(&new)?;
                    self.is_within_line = !new.ends_with(b"\n");
                }
                *shown = length.max(*shown);
            }
            self.done.extend(printed.is_final.then_some(task.task));
        }
        self.attempts.insert(id, progress);
        Ok(io::stdout().flush()?)
    }
}

/// The attempts that jobs still hold, if nothing will give them more. `None` while an operator or a `run` is at work.
async fn last_attempts(source: &Source, started: Instant) -> anyhow::Result<Option<HashSet<(TaskKey, u32)>>> {
    match source {
        Source::Operator(operator) => Ok(operator.has_ended().await?.then(HashSet::new)),
        Source::Store(store, sweep, _)
            if RunStatus::is_alive(store, sweep).await?.unwrap_or(started.elapsed() < START) =>
        {
            Ok(None)
        }
        Source::Store(store, sweep, _) => {
            Ok(Some(store.in_flight().await?.attempts_of(sweep).map(|it| (it.task, it.number)).collect()))
        }
    }
}

pub async fn until_ended(
    mut finder: Finder<'_>,
    printer: LogPrinter<'_>,
    mut tasks: Vec<Chosen>,
) -> anyhow::Result<()> {
    let (attempts, done, warnings) = Default::default();
    let mut follower = Follower { printer, attempts, current: None, is_within_line: false, done, warnings };
    let started = Instant::now();
    loop {
        let (mut awaited, began) = (last_attempts(finder.source, started).await?, Instant::now());
        if awaited.as_ref().is_some_and(|it| !it.is_empty()) && follower.warnings.insert(DETACHED.into()) {
            stderr_line!("{DETACHED}");
        }
        let show = async |task: &Chosen, printed: Printed| {
            if let Some(awaited) = awaited.as_mut().filter(|_| printed.verdict.is_some() || printed.is_logged) {
                awaited.remove(&(task.task, printed.attempt));
            }
            follower.show(task, printed).await
        };
        finder.find(&tasks, Attempts::All, show).await?;
        tasks.retain(|task| !follower.done.contains(&task.task));
        let awaited: Option<HashSet<_>> = awaited.map(|it| it.into_iter().map(|(task, _)| task).collect());
        if tasks.iter().all(|task| awaited.as_ref().is_some_and(|awaited| !awaited.contains(&task.task))) {
            return Ok(());
        }
        // A large Sweep is not read for more than a fifth of the time.
        tokio::time::sleep(PAUSE.max(4 * began.elapsed())).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_byte_is_shown_once_and_what_was_missed_is_counted() {
        assert_eq!(news(b"one two", 4), (b"two".to_vec(), 7));
        let kept = ["h".repeat(END), gap(100), "t".repeat(END)].concat();
        let shown_after = |shown: usize| String::from_utf8(news(kept.as_bytes(), shown as u64).0).unwrap();
        assert_eq!(news(kept.as_bytes(), 0), (kept.clone().into_bytes(), 2 * END as u64 + 100));
        assert_eq!(shown_after(END + 60), gap(40) + &"t".repeat(END));
        assert_eq!(shown_after(2 * END + 97), "ttt");
    }
}
