//! Follows the files `SWEEP_PROGRESS`, to which the tasks of a search append lines such as `step=3 loss=0.41`.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use crate::files::{read_from, remove, with_path};
use crate::secrets::Secrets;
use crate::sys::lock;
use crate::wire::job_spec::Scoring;
use crate::wire::journal::{Entry, Progress};

/// The name of the value that says how far a task has got.
const STEP: &str = "step";
/// A longer line is passed over.
const READ_AT_ONCE: u64 = 256 << 10;
const MOST_NAMES: usize = 100;
/// A longer `name=value` is passed over.
const LONGEST_PAIR: usize = 400;

/// The file of the task that runs in `dir`.
pub fn path(dir: &Path) -> PathBuf {
    dir.with_extension("progress")
}

struct Reader {
    file: File,
    /// Where the last line that was taken in starts, and that line. If it is no longer there, the file was overwritten.
    last_line: (u64, Vec<u8>),
    progress: Progress,
    /// How many of the rungs are in the journal.
    reported: usize,
}

impl Reader {
    fn take_line(&mut self, line: &str, scoring: &Scoring) {
        let pairs = line.split(|c: char| c.is_whitespace() || c == ',').filter(|pair| pair.len() <= LONGEST_PAIR);
        let (mut step, mut score) = (None, None);
        let Progress { values, rungs } = &mut self.progress;
        for (name, value) in pairs.filter_map(|pair| pair.split_once('=')).filter(|(name, _)| !name.is_empty()) {
            if name == STEP {
                step = value.parse::<f64>().ok();
            }
            if name == scoring.column {
                score = Some(value);
            }
            match values.iter().position(|(known, _)| known == name) {
                Some(known) => values[known].1 = value.into(),
                None if values.len() < MOST_NAMES => values.push((name.into(), value.into())),
                None => {}
            }
        }
        // A line that passes several rungs counts only for the last, so that it is not compared with much earlier steps.
        let rung = step.and_then(|step| scoring.rungs.iter().rfind(|rung| **rung as f64 <= step));
        if let Some((rung, score)) = rung.zip(score)
            && rungs.last().is_none_or(|(last, _)| last < rung)
        {
            rungs.push((*rung, score.into()));
        }
    }

    /// Takes in some of the lines that are new, and returns whether there were any. A line without its end may be a number
    /// that is half written, and counts only if the task has `finished` by itself.
    fn read(&mut self, scoring: &Scoring, secrets: &Secrets, finished: bool) -> bool {
        let (start, known) = std::mem::take(&mut self.last_line);
        let bytes = read_from(&self.file, start, known.len() as u64 + READ_AT_ONCE).unwrap_or_default();
        let Some(new) = bytes.strip_prefix(&known[..]) else { return true };
        let is_whole = |line: &&[u8]| line.ends_with(b"\n") || line.len() as u64 == READ_AT_ONCE;
        let is_at_end = (new.len() as u64) < READ_AT_ONCE;
        let before = start + known.len() as u64;
        self.last_line = (start, known);
        for line in new.split_inclusive(|byte| *byte == b'\n').filter(|line| is_whole(line) || (finished && is_at_end))
        {
            let (start, known) = &self.last_line;
            let (start, is_rest) = (start + known.len() as u64, known.last().is_some_and(|last| *last != b'\n'));
            if !is_rest && (line.len() as u64) < READ_AT_ONCE {
                self.take_line(secrets.mask(&String::from_utf8_lossy(line)).trim_start_matches('\u{feff}'), scoring);
            }
            self.last_line = (start, line.into());
        }
        self.last_line.0 + self.last_line.1.len() as u64 > before
    }
}

/// The files of a job's running tasks, by the tasks' positions.
pub struct ProgressFiles {
    scoring: Scoring,
    readers: Mutex<HashMap<u32, Reader>>,
}

impl ProgressFiles {
    pub fn new(scoring: Scoring) -> Self {
        Self { scoring, readers: Mutex::default() }
    }

    /// Creates the file of a task that is about to start in `dir`.
    pub fn open(&self, position: u32, dir: &Path) -> io::Result<()> {
        let path = path(dir);
        let file = with_path(&path, File::options().read(true).write(true).create(true).truncate(true).open(&path))?;
        let reader = Reader { file, last_line: (0, Vec::new()), progress: Progress::default(), reported: 0 };
        lock(&self.readers).insert(position, reader);
        Ok(())
    }

    /// The journal's entries for the rungs that tasks have reached since the last call.
    pub fn new_rungs(&self, secrets: &Secrets) -> Vec<Entry> {
        let mut entries = Vec::new();
        for (task, reader) in lock(&self.readers).iter_mut().filter(|_| !self.scoring.rungs.is_empty()) {
            reader.read(&self.scoring, secrets, false);
            let new = reader.progress.rungs[reader.reported..].iter().cloned();
            entries.extend(new.map(|(step, score)| Entry::Rung { task: *task, step, score }));
            reader.reported = reader.progress.rungs.len();
        }
        entries
    }

    /// Removes the file of a task that has ended, and returns what it held. `finished` says that it was not cut off.
    pub fn close(&self, position: u32, dir: &Path, secrets: &Secrets, finished: bool) -> Progress {
        let Some(mut reader) = lock(&self.readers).remove(&position) else { return Progress::default() };
        while reader.read(&self.scoring, secrets, finished) {}
        let progress = reader.progress;
        drop(reader.file);
        let _ = remove(&path(dir));
        progress
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    /// Writes each text, as an addition or in place of the file, and returns the rungs after each and the last values.
    fn follow(texts: &[&str], append: bool, finished: bool) -> (Vec<String>, String) {
        let (scratch, secrets) = (tempfile::tempdir().unwrap(), Secrets::default());
        let (dir, files) =
            (scratch.path().join("0"), ProgressFiles::new(Scoring { column: "loss".into(), rungs: vec![1, 3, 9] }));
        files.open(0, &dir).unwrap();
        let mut seen = Vec::new();
        for text in texts {
            let mut file = File::options().write(true).append(append).truncate(!append).open(path(&dir)).unwrap();
            file.write_all(text.as_bytes()).unwrap();
            for entry in [files.new_rungs(&secrets), files.new_rungs(&secrets), files.new_rungs(&secrets)].concat() {
                let Entry::Rung { step, score, .. } = entry else { unreachable!() };
                seen.push(format!("{step}:{score}"));
            }
        }
        let values = files.close(0, &dir, &secrets, finished).values;
        assert!(!path(&dir).exists());
        (seen, values.iter().map(|(name, value)| format!("{name}={value} ")).collect())
    }

    #[test]
    fn each_rung_is_reported_once_and_no_half_written_number_counts() {
        let texts =
            ["\u{feff}step=0 loss=9\nstep=1, loss=0.", "8\r\nstep=2 loss=7 acc=1\nstep=10 lo", "ss=5\nstep=11 loss=4"];
        assert_eq!(follow(&texts, true, false), (vec!["1:0.8".into(), "9:5".into()], "step=10 loss=5 acc=1 ".into()));
        assert_eq!(follow(&texts, true, true).1, "step=11 loss=4 acc=1 ");
    }

    #[test]
    fn a_file_that_is_overwritten_or_has_an_endless_line_is_followed_all_the_same() {
        let expected = (vec!["1:8".into(), "3:6.5".into()], "step=3 loss=6.5 ".into());
        assert_eq!(follow(&["step=1 loss=8\n", "step=3 loss=6.5\n"], false, true), expected);
        let endless = "step=9 loss=1 ".repeat(30_000) + "\n";
        assert_eq!(follow(&["step=1 loss=8\n", &endless, "step=3 loss=6.5\n"], true, true), expected);
    }
}
