//! Stages a shard's files at its site, and submits its jobs.

use std::time::Instant;

use super::commands::describe_exit;
use super::{Frontend, parse_reply};
use crate::backend::agent::Paths;
use crate::backend::faults::unexpected;
use crate::backend::job_script::JobScript;
use crate::backend::scheduler::{Argv, SubmitAnswer};
use crate::backend::{Bundle, machine};
use crate::engine::{Grant, Submission};
use crate::fault::{Fault, FaultKind};
use crate::model::Transfer;
use crate::record::Intent;
use crate::remote::quote;
use crate::wire::call::{Reply, Request};
use crate::wire::job_spec::JobSpec;
use crate::wire::layout::{JOB_SPEC, JobFile, NO_FAULT};

impl Frontend {
    /// Asks the scheduler what it would give a job for one task, once for each revision of the pool and size of task. Returns that if it
    /// is at least twice what the task needs, as where jobs get whole nodes.
    pub(super) async fn surplus(&self, bundle: &Bundle<'_>) -> Result<Option<Grant>, Fault> {
        let mut dry_runs = self.dry_runs.lock().await;
        dry_runs.retain(|(revision, _)| *revision == bundle.intent.revision);
        let this_run = (bundle.intent.revision, bundle.intent.per_slot);
        if dry_runs.contains(&this_run) {
            return Ok(None);
        }
        let per_slot = bundle.intent.per_slot.per_node();
        let intent = Intent { slots: 1, per_slot, packs: vec![Vec::new()], ..bundle.intent.clone() };
        let paths = self.agent.paths().await?;
        let Some(argv) = self.scheduler.dry_run_command(&paths, &Bundle { intent: &intent, ..*bundle }) else {
            return Ok(None);
        };
        // If the scheduler refuses, the real submission will say why.
        let Some(Reply::Ran(ran)) = self.run_command(&argv).await? else { return Ok(None) };
        if ran.code == Some(0) {
            dry_runs.push(this_run);
        }
        let Some((cpus, node_command)) = self.scheduler.parse_dry_run(&ran) else { return Ok(None) };
        if cpus < 2 * intent.request().cpu {
            return Ok(None);
        }
        let reply = self.run_command(&node_command).await.unwrap_or_default();
        let node = parse_reply(&node_command, reply, |text| Ok(self.scheduler.parse_node(text))).ok().flatten();
        // CPUs that come with a task's memory or GPUs say nothing of other tasks, unless they are the whole node.
        let needs_only_cpus = intent.per_slot.memory == 0 && intent.per_slot.gpu == 0;
        Ok(node.filter(|node| node.cpus <= cpus).or(needs_only_cpus.then_some(Grant { cpus, memory: 0, gpus: 0 })))
    }

    fn job_script<'a>(&self, paths: &'a Paths, bundle: &Bundle<'a>) -> JobScript<'a> {
        let Bundle { intent, pool, .. } = *bundle;
        // Without shared files, the scheduler copies the shard's files and the staged runners into the job's directory.
        let (dir, runners_dir) = if self.scheduler.capabilities().journal.is_live() {
            (quote(&paths.shard(&intent.shard)), quote(&paths.dir))
        } else {
            ("\"$PWD\"".into(), "\"$sweepgrid_dir\"".into())
        };
        let variables = self.scheduler.job_variables(intent);
        let runner_path = paths.runner_path.as_deref();
        let is_ended_at_walltime = self.scheduler.capabilities().needs_walltime;
        JobScript { pool, dir, runners_dir, runner_path, variables, login: pool.local.is_none(), is_ended_at_walltime }
    }

    fn job_spec(&self, bundle: &Bundle<'_>) -> JobSpec {
        let capabilities = self.scheduler.capabilities();
        let shares_files = capabilities.journal.is_live();
        let machine_gpus = (!capabilities.has_scheduler()).then(|| machine::gpus_per_machine(bundle.pool));
        let mut job_spec = JobSpec { shared: shares_files, machine_gpus, ..bundle.job_spec() };
        // A worker's files are lost with its VM, so its checkpoints must be collected too.
        job_spec.keeping.checkpoints = !shares_files || bundle.pool.workers.is_some();
        if let Some(ranks) = &mut job_spec.ranks {
            ranks.access = self.scheduler.node_access(bundle);
        }
        job_spec
    }

    /// The name and contents of each file in a new shard's directory.
    fn shard_files(&self, paths: &Paths, bundle: &Bundle<'_>, probe_output: &str) -> Vec<(String, Vec<u8>)> {
        let job_spec = self.job_spec(bundle);
        let mut files = self.job_script(paths, bundle).files();
        files.push((JOB_SPEC.into(), job_spec.encode()));
        if let Some((name, text)) = self.scheduler.submit_file(paths, bundle, probe_output) {
            files.push((name.into(), text.into_bytes()));
        }
        for (job, pack) in (0..).zip(bundle.packs()) {
            files.push((JobFile::Pack.of(job), pack));
            files.push((JobFile::Inbox.of(job), Vec::new()));
            // We look for these before the job writes them, and NFS would remember that they were missing.
            if job_spec.is_on_network_filesystem() {
                files.extend([JobFile::Journal, JobFile::Log].map(|file| (file.of(job), Vec::new())));
                files.push((JobFile::Fault.of(job), NO_FAULT.into()));
            }
        }
        if bundle.padding_bytes > 0 {
            // The padding is random, or a link that compresses would look faster than it is.
            let mut padding = vec![0; bundle.padding_bytes as usize];
            fastrand::fill(&mut padding);
            files.push(("ballast".into(), padding));
        }
        files
    }

    /// Sends a shard's inputs and files to the site. Returns the command that submits the shard, and what was sent.
    pub(super) async fn stage(&self, bundle: Bundle<'_>) -> Result<(Argv, Transfer), Fault> {
        let intent = bundle.intent;
        let paths = self.agent.install_if_purged().await?;
        let items = bundle.items(intent.packs.iter().flatten());
        let mut sent = Transfer::default();
        self.site_files.supply_all(&items, &mut sent).await?;

        let probe_output = self.probe_output.lock().await.clone().unwrap_or_default();
        let files = self.shard_files(&paths, &bundle, &probe_output);
        sent.bytes += files.iter().map(|(_, bytes)| bytes.len() as u64).sum::<u64>();
        let started = Instant::now();
        self.agent.transfer_and_check(&[Request::Stage { shard: intent.shard.to_string(), files }]).await?;
        sent.seconds += started.elapsed().as_secs_f64();
        Ok((self.scheduler.submit_command(&paths, &bundle), sent))
    }

    pub(super) async fn submit_staged(&self, intent: &Intent, argv: Argv) -> Submission {
        let request = Request::Submit { shard: intent.shard.to_string(), argv: argv.clone() };
        let ran = match self.commands.submit(request, self.scheduler.gains_by_more_frontends()).await {
            Ok(Some(Reply::Ran(ran))) => ran,
            Ok(other) => return Submission::Unknown(unexpected(other)),
            Err(fault) => return Submission::Unknown(fault),
        };
        let words = describe_exit(&argv, &ran);
        let remedy = self.scheduler.remedy(&format!("{}\n{}", ran.stdout, ran.stderr).to_lowercase());
        let message = remedy.map_or(words.clone(), |remedy| format!("{words}; {remedy}"));
        let fault = Fault::new(FaultKind::SubmissionRefused, message);
        match self.scheduler.parse_submit(intent, &ran) {
            SubmitAnswer::Accepted(ids) => Submission::Accepted(ids),
            SubmitAnswer::Refused => Submission::Refused(fault),
            SubmitAnswer::TooMany => Submission::TooMany(words),
            SubmitAnswer::TooSmall => Submission::TooSmall(fault),
            SubmitAnswer::Unclear => Submission::Unknown(fault),
        }
    }
}
