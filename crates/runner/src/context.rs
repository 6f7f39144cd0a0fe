//! What a job sets up once for all of its attempts.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::budget::DiskBudget;
use crate::command::{Launch, PREPARED_VARIABLE, Variables};
use crate::container::Apptainer;
use crate::files::{create, open_fresh, read, remove, with_path};
use crate::gpus::Gpus;
use crate::inputs::InputFiles;
use crate::items::Items;
use crate::open_files::OpenFiles;
use crate::progress::{self, ProgressFiles};
use crate::ranks::Ranks;
use crate::relay::Relay;
use crate::secrets::Secrets;
use crate::share::{self, JobSize};
use crate::shared::Sharing;
use crate::site_data::Links;
use crate::sys::lock;
use crate::wire::job_spec::JobSpec;
use crate::wire::layout::{self, Artifact, CHECKPOINTS, GPU_LOCKS, ITEMS, JOB_SPEC};
use crate::wire::pack::PackedTask;
use crate::wire::recipe::Program;
use crate::wire::relay::Kept;
use crate::work_dir::WorkDir;
use crate::{machine, prepare};

pub struct JobContext<'a> {
    pub job_spec: JobSpec,
    pub shard: PathBuf,
    pub job: u32,
    /// How many tasks run at once: as many as the job has CPUs for, if the limit on open files allows that.
    pub slots: u32,
    /// The CPUs that the scheduler has given the job, if it says so.
    pub cpus: Option<u32>,
    /// The variables that tell each task its share of the job.
    pub share_variables: Variables,
    pub open_files: OpenFiles,
    pub secrets: Secrets,
    /// `None` outside a search.
    pub progress: Option<ProgressFiles>,
    pub sharing: Sharing,
    /// The disk space for unnamed files. `None` if the Sweep names its outputs.
    pub file_budget: Option<DiskBudget>,
    pub log_budget: DiskBudget,
    /// This comes before `work`, so that the other nodes have left that folder when it is removed.
    pub ranks: Option<Ranks>,
    /// The folder that holds the tasks' own directories.
    pub work: WorkDir,
    pub script: PathBuf,
    pub checkpoints: PathBuf,
    pub gpus: Option<Gpus>,
    pub apptainer: Option<Apptainer>,
    pub relay: Option<&'a Relay>,
    /// The directory that the `prepare` script has built.
    prepared: Option<PathBuf>,
    pub items: Items,
    fetching: Mutex<()>,
    memory_kills: AtomicU64,
}

impl<'a> JobContext<'a> {
    pub fn new(shard: &Path, job: u32, cpus: Option<u32>, relay: Option<&'a Relay>) -> io::Result<Self> {
        let (job_spec, shard) =
            (read(&shard.join(JOB_SPEC), JobSpec::decode)?, with_path(shard, shard.canonicalize())?);
        let work = WorkDir::make(&shard, job, job_spec.scratch.as_ref())?;
        let home = match shard.parent() {
            Some(site) if job_spec.shared => site,
            _ => &shard,
        };
        let (script, checkpoints) = (work.join("script"), home.join(CHECKPOINTS).join(&job_spec.sweep));
        if let Program::Script(text) = &job_spec.recipe.program {
            // All tasks run this one file, so none may write it.
            remove(&script)?;
            with_path(&script, create(&script, 0o444)?.write_all(text.as_bytes()))?;
        }
        let (items, gpus) = (Items(home.join(ITEMS)), Gpus::of(&job_spec, &home.join(GPU_LOCKS))?);
        let prepare = |container| Apptainer::prepare(container, home, &work, &items, gpus.is_some());
        let apptainer = job_spec.container.as_ref().map(prepare).transpose()?;
        let room =
            cpus.filter(|_| job_spec.share.may_widen).and_then(|cpus| cpus.checked_div(job_spec.share.slot_cpus));
        let (open_files, slots) = OpenFiles::provide_for(job_spec.slots.max(room.unwrap_or(0)));
        // A hard link cannot cross filesystems, so tasks on scratch share a copy that is there.
        let shared_copies = if work.is_on_scratch() { work.join(ITEMS) } else { home.join(ITEMS) };
        let ranks = job_spec.ranks.as_ref().map(|spec| Ranks::set_up(&job_spec, spec, &work)).transpose()?;
        let of_ranks = ranks.as_ref().map(|ranks| ranks.variables.clone()).unwrap_or_default();
        let mut context = Self {
            prepared: None,
            slots,
            cpus,
            share_variables: share::variables(&job_spec, JobSize { cpus, slots }, &work, &of_ranks)?,
            ranks,
            open_files,
            secrets: Secrets::of(&job_spec),
            progress: job_spec.scoring.clone().map(ProgressFiles::new),
            sharing: Sharing::new(Items(shared_copies)),
            file_budget: job_spec.keeping.files.map(|bytes| DiskBudget::new(&shard, bytes)),
            log_budget: DiskBudget::new(&shard, job_spec.keeping.logs),
            fetching: Mutex::default(),
            memory_kills: machine::memory_kills().into(),
            job_spec,
            shard,
            job,
            work,
            script,
            checkpoints,
            gpus,
            apptainer,
            relay,
            items,
        };
        context.prepared = prepare::provide(&context)?;
        Ok(context)
    }

    /// The parameters of a task and our own variables, but for those of its GPUs.
    pub fn task_variables(&self, task: &PackedTask, dir: &Path, checkpoint: &Path) -> Variables {
        let progress = if self.progress.is_some() { progress::path(dir) } else { "/dev/null".into() };
        let ours: [(&str, OsString); 8] = [
            ("SWEEP_CPUS", self.job_spec.share.task_cpus.to_string().into()),
            ("SWEEP_TASK", task.key.clone().into()),
            ("SWEEP_ATTEMPT", task.attempt.to_string().into()),
            ("SWEEP_POOL", self.job_spec.pool.clone().into()),
            ("SWEEP_DIR", dir.into()),
            ("SWEEP_RESULT", dir.with_extension("result").into()),
            ("SWEEP_CHECKPOINT_DIR", checkpoint.into()),
            ("SWEEP_PROGRESS", progress.into()),
        ];
        let parameters =
            self.job_spec.parameters.iter().zip(&task.values).map(|(name, value)| (name.as_str(), value.into()));
        let prepared = self.prepared.as_ref().map(|dir| (PREPARED_VARIABLE, dir.into()));
        let own = parameters.chain(ours).chain(prepared).map(|(name, value)| (name.into(), value));
        let of_ranks = self.ranks.iter().flat_map(|ranks| ranks.attempt_variables(dir));
        self.share_variables.iter().cloned().chain(of_ranks).chain(own).collect()
    }

    /// The command that starts a launch, inside the container if there is one. A file may be put beside `dir`.
    pub fn command(&self, launch: &Launch, links: &Links, dir: &Path) -> io::Result<Command> {
        match &self.apptainer {
            Some(apptainer) => apptainer.command(launch, links, &dir.with_extension("launch")),
            None => Ok(launch.command()),
        }
    }

    /// Puts these items, each at its path, and then the recipe's own files in a directory.
    pub fn give_files<'b>(
        &self,
        into: &mut InputFiles,
        items: impl Iterator<Item = (&'b String, &'b String)>,
        sharing: Option<&Sharing>,
    ) -> io::Result<()> {
        for (path, item) in items {
            self.copy_item(into, path.as_ref(), item, sharing)?;
        }
        self.job_spec.recipe.files.iter().try_for_each(|file| into.add_inline(file))
    }

    /// Opens an item's stream, which is staged at the site, has come with the job, or is fetched now.
    fn stream(&self, name: &str) -> io::Result<Option<File>> {
        let mut path = self.items.stream(name);
        if let Some(relay) = self.relay {
            let _one_at_a_time = lock(&self.fetching);
            relay.fetch(&self.items, name)?;
        } else if !self.job_spec.shared {
            path = self.shard.join(layout::stream(name));
        }
        open_fresh(&path)
    }

    /// Puts an item in a task's directory. An item that is missing or damaged gives the error `UnexpectedEof`, and is
    /// staged again for the next job.
    pub fn copy_item(
        &self,
        into: &mut InputFiles,
        path: &Path,
        item: &str,
        sharing: Option<&Sharing>,
    ) -> io::Result<()> {
        let stream = self.stream(item)?.ok_or(ErrorKind::UnexpectedEof.into());
        match stream.and_then(|stream| into.add_item(path, item, &stream, sharing)) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                self.items.discard(item);
                Err(io::Error::new(error.kind(), format!("the stored content of {path:?} was missing or damaged")))
            }
            placed => placed,
        }
    }

    /// Where the task in a position leaves an artifact.
    pub fn artifact(&self, artifact: Artifact, position: u32) -> PathBuf {
        self.shard.join(artifact.of(self.job, position))
    }

    /// A pod sends an artifact to the store. Any other job leaves it to be fetched.
    pub fn deliver(&self, artifact: Artifact, position: u32) -> io::Result<()> {
        let Some(relay) = self.relay else { return Ok(()) };
        let path = self.artifact(artifact, position);
        relay.keep(Kept::Artifact(artifact, position), &path, 0)?;
        remove(&path)
    }

    /// Whether the kernel has killed a process for want of memory. Each kill makes only one call return true.
    pub fn ran_out_of_memory(&self) -> bool {
        let kills = machine::memory_kills();
        let one_more = |known| (known < kills).then_some(known + 1);
        self.memory_kills.fetch_update(Ordering::Relaxed, Ordering::Relaxed, one_more).is_ok()
    }
}
