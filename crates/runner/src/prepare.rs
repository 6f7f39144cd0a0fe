//! Runs a step's `prepare` script once for all the jobs at a site.
//!
//! File locks do not reach across nodes on every shared filesystem, so the jobs race for a symbolic link. The winner
//! builds, and keeps rewriting a file that the others watch. If that file stands still, they race for the next build,
//! which has a directory of its own. So nothing that a task may be using is ever removed.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::command::{Launch, PREPARED_VARIABLE, Variables, fill, interpreter};
use crate::context::JobContext;
use crate::files::{create, read_part, with_path};
use crate::guard::Guard;
use crate::inputs::InputFiles;
use crate::journal::Journal;
use crate::secrets::Masker;
use crate::signals::{self, Signal};
use crate::site_data::Links;
use crate::wire::job_spec::Preparation;
use crate::wire::journal::Entry;
use crate::wire::layout::PREPARE_FAILED;
use crate::wire::log::{self, END};
use crate::wire::pack::stable_hash;
use crate::wire::recipe::has_parameters;
use crate::{claim, clock, sys};

const TICK: Duration = Duration::from_millis(100);
/// How often a builder shows that it is alive.
const BEAT: Duration = Duration::from_secs(2);
/// A builder that has shown no life for this long has been killed.
const SILENCE: Duration = Duration::from_secs(40);
/// The state of a build is one line of this length, which is overwritten in place.
const STATE_BYTES: usize = 320;
const DONE: &str = "done";
const ABANDONED: &str = "abandoned";
/// This is followed by the exit status and by the name of the builder's shard.
const FAILED: &str = "failed";
/// How much of the end of the log goes into the job's error.
const ERROR_BYTES: usize = 640;

/// One try at building. Its link, its state and its log lie beside its directory.
struct Build<'a> {
    context: &'a JobContext<'a>,
    dir: PathBuf,
}

/// Returns the directory that the step's script has built, if the step has such a script.
pub fn provide(context: &JobContext<'_>) -> io::Result<Option<PathBuf>> {
    let job_spec = &context.job_spec;
    let Some((script, preparation)) = job_spec.recipe.prepare.as_ref().zip(job_spec.preparation.as_ref()) else {
        return Ok(None);
    };
    context.items.note_use(&preparation.name)?;
    let links = Links::common(job_spec);
    let variant = stable_hash(format!("{} {} {}", job_spec.setup, links.digest(), std::env::consts::ARCH).bytes());
    let shard = context.shard.file_name().unwrap_or_default().to_string_lossy();
    let mut number = 0;
    loop {
        number += 1;
        let build = Build { context, dir: context.items.path(&preparation.name).join(format!("{variant:x}-{number}")) };
        let owner = format!("{shard}-{}-{}-{}", context.job, std::process::id(), sys::now_ms());
        build.open_state()?;
        if claim::take(&build.dir.with_extension("claim"), &owner)? {
            let state = match build.run(script, preparation, &links) {
                Ok(0) => DONE.into(),
                Ok(status) => format!("{FAILED} {status} {shard}"),
                Err(error) => return build.set_state(ABANDONED).and(Err(error)),
            };
            build.set_state(&state)?;
            build.keep_log()?;
        }
        match build.await_end()?.split(' ').collect::<Vec<_>>()[..] {
            // A purge of old files may have removed the directory.
            [DONE] if build.is_there() => return Ok(Some(build.environment())),
            // The jobs of one submission share a failure. A later one tries again, since the cause may have passed.
            [FAILED, status, builder] if builder == shard => return Err(build.failure(status)),
            _ => {}
        }
    }
}

impl Build<'_> {
    fn environment(&self) -> PathBuf {
        self.dir.join("env")
    }

    fn is_there(&self) -> bool {
        // Opening the parent makes NFS look again for a name that it remembers as missing.
        drop(self.dir.parent().map(File::open));
        self.environment().is_dir()
    }

    /// Every job makes the file before it reads it, since NFS would remember a name that it has not found.
    fn open_state(&self) -> io::Result<File> {
        let path = self.dir.with_extension("state");
        // Another node may just have made the folder, and then its name can be hidden for a while.
        let started = Instant::now();
        loop {
            let made = self.dir.parent().map_or(Ok(()), fs::create_dir_all);
            match made.and_then(|()| File::options().write(true).create(true).truncate(false).open(&path)) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists && started.elapsed() < 2 * SILENCE => {
                    sleep(BEAT)
                }
                opened => return with_path(&path, opened),
            }
        }
    }

    fn set_state(&self, state: &str) -> io::Result<()> {
        let file = self.open_state()?;
        file.write_all_at(format!("{state:STATE_BYTES$}").as_bytes(), 0).and_then(|()| file.sync_data())
    }

    /// Waits until the build has ended or its builder has gone, and returns its state.
    fn await_end(&self) -> io::Result<String> {
        let mut last = (String::new(), clock::now());
        loop {
            let state = read_part(&self.dir.with_extension("state"), 0, STATE_BYTES as u64)?;
            let state = String::from_utf8_lossy(&state).trim().to_string();
            if [DONE, FAILED, ABANDONED].iter().any(|end| state.starts_with(end)) {
                return Ok(state);
            } else if state != last.0 {
                last = (state, clock::now());
            } else if clock::since(last.1) > SILENCE {
                self.set_state(ABANDONED)?;
            }
            sleep(5 * TICK);
        }
    }

    fn variables(&self, files: &Path) -> Variables {
        let job_spec = &self.context.job_spec;
        let mut variables = self.context.share_variables.clone();
        variables.extend([
            ("SWEEP_CPUS".into(), job_spec.share.task_cpus.to_string().into()),
            ("SWEEP_POOL".into(), job_spec.pool.clone().into()),
            ("SWEEP_FILES".into(), files.into()),
            (PREPARED_VARIABLE.into(), self.environment().into()),
        ]);
        let common = job_spec.recipe.env.iter().filter(|(_, value)| !has_parameters(value));
        // A variable that names a task's own, such as `SWEEP_DIR`, has no value here.
        let own: Variables =
            common.filter_map(|(name, value)| Some((name.clone(), fill(value, &variables).ok()?))).collect();
        variables.extend(own);
        variables.extend(Launch::secrets(job_spec));
        variables
    }

    /// Runs the script, and returns its exit status.
    fn run(&self, script: &str, preparation: &Preparation, links: &Links) -> io::Result<i32> {
        let (files, script_file) = (self.dir.join("files"), self.dir.join("script"));
        let log = create(&self.dir.with_extension("log"), 0o600)?;
        create(&script_file, 0o400)?.write_all(script.as_bytes())?;
        for dir in [&files, &self.environment()] {
            with_path(dir, fs::create_dir(dir))?;
        }
        let argv = interpreter(script).into_iter().map(Into::into).chain([script_file.into()]).collect();
        let launch = Launch { argv, env: self.variables(&files), dir: self.environment() };
        let work = || {
            let items = preparation.items.iter().map(|(path, item)| (path, item));
            let mut inputs = InputFiles::new(&files);
            self.context.give_files(&mut inputs, items, Some(&self.context.sharing))?;
            links.make(&mut inputs)?;
            let mut status = self.execute(&launch, links, &log)?;
            if status == 0 && !self.is_there() {
                writeln!(&log, "the script has removed its own directory, ${PREPARED_VARIABLE}")?;
                status = 1;
            }
            self.mask_log().map(|()| status)
        };
        std::thread::scope(|scope| {
            let working = scope.spawn(work);
            let mut last_beat = Instant::now();
            while !working.is_finished() {
                sleep(TICK);
                if last_beat.elapsed() >= BEAT {
                    last_beat = Instant::now();
                    self.beat();
                }
            }
            working.join().unwrap_or_else(|_| Err(io::Error::other("the build has panicked")))
        })
    }

    /// A beat that cannot be written costs at most a second build.
    fn beat(&self) {
        let _ = self.set_state(&format!("building {}", sys::now_ms()));
        // A pod has its claim already, and would be taken for hung.
        if self.context.relay.is_some() {
            let journal = Journal::open(&self.context.shard, self.context.job);
            let _ = journal.and_then(|journal| journal.record(&Entry::Heartbeat));
        }
    }

    fn execute(&self, launch: &Launch, links: &Links, mut log: &File) -> io::Result<i32> {
        let mut command = self.context.command(launch, links, &self.dir)?;
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?).process_group(0);
        self.context.open_files.restore_in(&mut command);
        let guard = Guard::start(&self.context.work, None)?;
        let mut child = match command.spawn() {
            Ok(child) => child,
            Err(error) => {
                let (status, why) = launch.failure(&error);
                return log.write_all(why.as_bytes()).map(|()| status);
            }
        };
        guard.add(child.id());
        let status = child.wait();
        signals::send_to_group(child.id(), Signal::KILL);
        guard.remove(child.id());
        guard.stop();
        log.sync_data()?;
        status.map(|status| status.code().unwrap_or(128 + status.signal().unwrap_or(0)))
    }

    /// Replaces the log with one that has no value of a Secret. That must be done before any of it is cut.
    fn mask_log(&self) -> io::Result<()> {
        let mut masker = Masker::new(&self.context.secrets);
        if !masker.has_work() {
            return Ok(());
        }
        let (path, draft) = (self.dir.with_extension("log"), self.dir.with_extension("masked"));
        let mut masked = create(&draft, 0o600)?;
        for offset in (0..).step_by(END) {
            let piece = read_part(&path, offset, END as u64)?;
            masked.write_all(&masker.pass(&piece, piece.is_empty()))?;
            if piece.is_empty() {
                break;
            }
        }
        masked.sync_data().and_then(|()| fs::rename(&draft, &path))
    }

    /// Both ends of what the script has printed.
    fn log(&self) -> io::Result<String> {
        let path = self.dir.with_extension("log");
        let mut bytes = read_part(&path, 0, 2 * END as u64)?;
        if let Some(left_out @ 1..) = path.metadata().ok().and_then(|log| log.len().checked_sub(2 * END as u64)) {
            bytes.truncate(END);
            bytes.extend(log::gap(left_out).bytes().chain(read_part(&path, END as u64 + left_out, END as u64)?));
        }
        Ok(String::from_utf8_lossy(&bytes).into())
    }

    /// Copies the script's output into the job's log, which goes to the store.
    fn keep_log(&self) -> io::Result<()> {
        let JobContext { shard, job, job_spec, .. } = self.context;
        let journal = Journal::open(shard, *job)?;
        journal.log_as(&format!("{}{}", log::PREPARE, job_spec.pool), 0, &[self.log()?.into(), Vec::new()])?;
        journal.sync()
    }

    fn failure(&self, status: &str) -> io::Error {
        let log = self.log().unwrap_or_default();
        let end = &log[log.ceil_char_boundary(log.len().saturating_sub(ERROR_BYTES))..];
        io::Error::other(format!("{}\n{PREPARE_FAILED} status {status}", end.trim_end()))
    }
}
