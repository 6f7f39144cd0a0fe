//! The [`JobManager`] of a site that is reached through a shell. A [`Scheduler`] supplies the commands to run there.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use tokio::sync::Mutex;

use super::agent::{Agent, Paths};
use super::faults::{last_lines, unexpected};
use super::job_script::{JobScript, job_fault};
use super::resubmissions::Resubmissions;
use super::scheduler::{Argv, JobStatus, Scheduler, SubmitAnswer};
use super::{Bundle, ConnectParams, JobManager, SiteFiles, machine};
use crate::engine::{JobCursor, JobMessages, JobObservation, PollResult, SchedulerState, SiteInfo, Submission};
use crate::fault::{Fault, FaultKind};
use crate::model::Transfer;
use crate::names::{JobId, ShardName};
use crate::record::Intent;
use crate::remote::{Connection, Credentials, SecretData, Sequencer, Shell, quote};
use crate::store::Endpoint;
use crate::wire::call::{Claim, Inspection, Ran, Reply, Request};
use crate::wire::inbox::JobMessage;
use crate::wire::job_spec::JobSpec;
use crate::wire::journal;
use crate::wire::layout::{BRIEF, JobFile};

pub struct Frontend {
    scheduler: &'static dyn Scheduler,
    pub agent: Arc<Agent>,
    site_files: SiteFiles,
    /// Makes the calls to the scheduler take turns with those of every other pool on the same frontend.
    sequencer: Sequencer,
    /// What the scheduler's probe commands printed when the site was opened.
    probe_output: Mutex<String>,
    resubmissions: Resubmissions,
}

/// Says on one line how a command ended, and what it printed last.
fn describe_exit(argv: &[String], ran: &Ran) -> String {
    let program = argv.first().and_then(|program| program.rsplit('/').next()).unwrap_or_default();
    let ending = ran.code.map_or("was killed".into(), |code| format!("exited with {code}"));
    let printed = if ran.stderr.trim().is_empty() { &ran.stdout } else { &ran.stderr };
    format!("{program} {ending}: {}", last_lines(printed))
}

/// Parses the output of a scheduler's command that must succeed.
pub fn parse_reply<T>(
    argv: &[String],
    reply: Option<Reply>,
    parse: impl FnOnce(&str) -> Result<T, String>,
) -> Result<T, Fault> {
    let parsed = match reply {
        Some(Reply::Ran(ran)) if ran.code == Some(0) => {
            parse(&ran.stdout).map_err(|why| format!("{} ({why})", describe_exit(argv, &ran)))
        }
        Some(Reply::Ran(ran)) => Err(describe_exit(argv, &ran)),
        Some(Reply::Failed(why)) => {
            Err(format!("cannot run {why}; is this the cluster's frontend, with the command on PATH?"))
        }
        other => return Err(unexpected(other)),
    };
    parsed.map_err(|message| Fault::new(FaultKind::SchedulerFailed, message))
}

/// Returns the shell of an endpoint, and a key that is the same for all endpoints on the same frontend.
fn shell_and_frontend_key(endpoint: &Endpoint, secret: Option<&SecretData>) -> Result<(Shell, String), Fault> {
    let Some(ssh) = &endpoint.ssh else { return Ok((Shell::Here, endpoint.manager.clone())) };
    let host = ssh.host.as_deref().unwrap_or_default();
    let port = ssh.port.unwrap_or(22);
    let known_host = endpoint.host_key.as_ref().map(|key| format!("{host},[{host}]:{port} {key}"));
    let credentials = endpoint.secret().map(|name| Credentials::trusting(name, secret, known_host)).transpose()?;
    let last_jump = ssh.jump_hosts.iter().flatten().last().and_then(|jump| jump.rsplit('@').next());
    let shell = Shell::Ssh(Connection::new(ssh.clone(), credentials).into());
    Ok((shell, format!("{host}:{port} behind {last_jump:?}")))
}

impl Frontend {
    pub(super) fn new(scheduler: &'static dyn Scheduler, params: ConnectParams<'_>) -> Result<Self, Fault> {
        let ConnectParams { site, endpoint, secret, frontends, pace, store, .. } = params;
        let (shell, frontend_key) = shell_and_frontend_key(endpoint, secret)?;
        let dir = endpoint.directory(site);
        let agent = Arc::new(Agent::new(shell, dir, endpoint.runner_path.clone(), scheduler.variables_to_unset()));
        let site_files = SiteFiles::new(Arc::clone(&agent), store.clone());
        let sequencer = frontends.sequencer(frontend_key, pace);
        Ok(Self {
            scheduler,
            agent,
            site_files,
            sequencer,
            probe_output: Mutex::default(),
            resubmissions: Resubmissions::default(),
        })
    }

    /// Waits for our turn on the frontend, and makes one call. The login comes before the turn, so that a pool with
    /// a dead address holds up no other pool.
    async fn call_in_turn(&self, requests: &[Request]) -> Result<std::vec::IntoIter<Reply>, Fault> {
        self.agent.shell.connect().await?;
        let _turn = self.sequencer.turn().await;
        self.agent.call(requests).await.map(Vec::into_iter)
    }

    /// Runs one of the scheduler's commands.
    pub async fn run_command(&self, argv: &Argv) -> Result<Option<Reply>, Fault> {
        Ok(self.call_in_turn(&[Request::Run { argv: argv.clone() }]).await?.next())
    }

    fn job_script<'a>(&self, paths: &Paths, bundle: &Bundle<'a>) -> JobScript<'a> {
        let Bundle { intent, pool, .. } = *bundle;
        // Without shared files, the scheduler copies the shard's files and the staged runner into the job's directory.
        let shares_files = self.scheduler.capabilities().journal.is_live();
        let dir = if shares_files { quote(&paths.shard(&intent.shard)) } else { "\"$PWD\"".into() };
        let runner = match paths.runner.strip_prefix(&paths.dir) {
            Some(name) if !shares_files => format!("\"$sweepgrid_dir\"{}", quote(name)),
            _ => quote(&paths.runner),
        };
        JobScript { pool, dir, runner, variables: self.scheduler.job_variables(intent), login: pool.local.is_none() }
    }

    fn job_spec(&self, bundle: &Bundle<'_>) -> JobSpec {
        let capabilities = self.scheduler.capabilities();
        let shares_files = capabilities.journal.is_live();
        let machine_gpus = (!capabilities.has_scheduler()).then(|| machine::gpus_per_machine(bundle.pool));
        let mut job_spec = JobSpec { shared: shares_files, machine_gpus, ..bundle.job_spec() };
        // A worker's files are lost with its VM, so its checkpoints must be collected too.
        job_spec.keeping.checkpoints = !shares_files || bundle.pool.workers.is_some();
        job_spec
    }

    /// The name and contents of each file in a new shard's directory.
    fn shard_files(&self, paths: &Paths, bundle: &Bundle<'_>) -> Vec<(String, Vec<u8>)> {
        let mut files = self.job_script(paths, bundle).files();
        files.push((BRIEF.into(), self.job_spec(bundle).encode()));
        if let Some((name, text)) = self.scheduler.submit_file(paths, bundle) {
            files.push((name.into(), text.into_bytes()));
        }
        for (job, pack) in (0..).zip(bundle.packs()) {
            files.push((JobFile::Pack.of(job), pack));
        }
        for job in 0..bundle.intent.packs.len() as u32 {
            files.push((JobFile::Inbox.of(job), Vec::new()));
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
    async fn stage(&self, bundle: Bundle<'_>) -> Result<(Argv, Transfer), Fault> {
        let intent = bundle.intent;
        let paths = self.agent.paths().await?;
        let items = bundle.items(intent.packs.iter().flatten());
        let mut sent = Transfer::default();
        self.site_files.supply_all(&items, &mut sent).await?;

        let files = self.shard_files(&paths, &bundle);
        sent.bytes += files.iter().map(|(_, bytes)| bytes.len() as u64).sum::<u64>();
        let started = Instant::now();
        self.agent.transfer_and_check(&[Request::Stage { shard: intent.shard.to_string(), files }]).await?;
        sent.seconds += started.elapsed().as_secs_f64();
        Ok((self.scheduler.submit_command(&paths, &bundle), sent))
    }

    async fn submit_staged(&self, intent: &Intent, argv: Argv) -> Submission {
        let request = Request::Submit { shard: intent.shard.to_string(), argv: argv.clone() };
        let ran = match self.call_in_turn(&[request]).await.map(|mut replies| replies.next()) {
            Ok(Some(Reply::Ran(ran))) => ran,
            Ok(other) => return Submission::Unknown(unexpected(other)),
            Err(fault) => return Submission::Unknown(fault),
        };
        let fault = Fault::new(FaultKind::SubmissionRefused, describe_exit(&argv, &ran));
        match self.scheduler.parse_submit(intent, &ran) {
            SubmitAnswer::Accepted(ids) => Submission::Accepted(ids),
            SubmitAnswer::Refused => Submission::Refused(fault),
            SubmitAnswer::Unclear => Submission::Unknown(fault),
        }
    }

    /// The id under which the scheduler has a job. It differs from the cursor's if the job has been resubmitted.
    fn current_id(&self, cursor: &JobCursor) -> Option<JobId> {
        cursor.id.as_ref().map(|id| self.resubmissions.current_id(id))
    }

    /// Asks why these jobs have ended badly, and whether the scheduler has resubmitted them. A resubmitted job that we
    /// have already taken back is cancelled.
    async fn explain(&self, failed: Vec<&mut JobObservation>) -> Result<(), Fault> {
        let ids: Vec<_> = failed.iter().filter_map(|observation| self.current_id(&observation.cursor)).collect();
        if ids.is_empty() {
            return Ok(());
        }
        let Some(argv) = self.scheduler.explain_command(&ids) else { return Ok(()) };
        let parse =
            |stdout: &str| Ok((self.scheduler.parse_reasons(stdout), self.scheduler.parse_resubmissions(stdout)));
        let explained = self.run_command(&argv).await.and_then(|reply| parse_reply(&argv, reply, parse));
        let (reasons, new_ids) = explained.ok().unzip();

        let mut unwanted = Vec::new();
        for (observation, id) in failed.into_iter().zip(ids) {
            observation.reason = reasons.as_ref().and_then(|reasons| reasons.get(&id).cloned());
            self.resubmissions.follow(observation, new_ids.as_ref());
            if observation.scheduler == SchedulerState::Alive && observation.claim == Claim::Revoked {
                unwanted.extend(observation.cursor.id.clone());
            }
        }
        if unwanted.is_empty() { Ok(()) } else { self.cancel(&unwanted).await }
    }

    /// Asks the scheduler about the jobs and then reads their files, all in one call. Returns the observations, and
    /// the status of each job that the scheduler lists.
    pub async fn observe(&self, cursors: Vec<JobCursor>) -> Result<(PollResult, HashMap<JobId, JobStatus>), Fault> {
        let ids: Vec<_> = cursors.iter().filter_map(|cursor| self.current_id(cursor)).collect();
        let paths = self.agent.paths().await?;
        let argv = self.scheduler.status_command(&paths, &ids);
        let mut requests = vec![Request::Run { argv: argv.clone() }];
        for cursor in &cursors {
            requests.push(Request::Inspect { shard: cursor.shard.to_string(), job: cursor.job, offset: cursor.offset });
        }
        requests.push(Request::Facts);

        let mut replies = self.call_in_turn(&requests).await?;
        let statuses = parse_reply(&argv, replies.next(), |stdout| self.scheduler.parse_states(&ids, stdout))?;
        let site_now_ms = match replies.next_back() {
            Some(Reply::Facts { now_ms, .. }) => now_ms,
            other => return Err(unexpected(other)),
        };
        let mut jobs = Vec::new();
        for (cursor, reply) in cursors.into_iter().zip(replies) {
            let Reply::Inspected(inspection) = reply else { return Err(unexpected(Some(reply))) };
            let listed = self.current_id(&cursor).and_then(|id| statuses.get(&id));
            let status = listed.cloned().unwrap_or(SchedulerState::Unlisted.into());
            jobs.push(observation(&paths, cursor, status, inspection));
        }
        Ok((PollResult { site_now_ms, jobs }, statuses))
    }
}

/// Combines what the scheduler says of a job with what the job's files say.
fn observation(paths: &Paths, cursor: JobCursor, status: JobStatus, inspection: Inspection) -> JobObservation {
    let Inspection { claim, journal, more, fault: printed, node } = inspection;
    let (entries, bytes_read) = journal::read(&journal, cursor.ended);
    let offset = cursor.offset + bytes_read as u64;
    let shard_dir = paths.shard(&cursor.shard) + "/";
    let fault = job_fault(&printed.replace(&shard_dir, "")).or(status.fault);
    let base = JobObservation::new(cursor, status.state, claim);
    JobObservation { offset, entries, more, fault, reason: status.reason, node, ..base }
}

#[async_trait]
impl JobManager for Frontend {
    async fn reach(&self) -> Result<(), Fault> {
        self.agent.shell.connect().await
    }

    async fn prepare(&self, keep: &[ShardName]) -> Result<SiteInfo, Fault> {
        let paths = self.agent.install().await?;
        let probes = self.scheduler.probe_commands(&paths);
        let mut requests: Vec<_> = probes.iter().map(|argv| Request::Run { argv: argv.clone() }).collect();
        requests.push(Request::Facts);
        let mut replies = self.call_in_turn(&requests).await?;
        let mut probe_output = String::new();
        for argv in &probes {
            let printed = parse_reply(argv, replies.next(), |stdout| Ok(stdout.to_string()))?;
            probe_output.push_str(&printed);
        }
        let largest_array = self.scheduler.largest_array(&probe_output);
        *self.probe_output.lock().await = probe_output;

        // A stray shard that cannot be removed need not keep the pool from work. The next opening tries again.
        let cleared = self.agent.clear(Request::Strays { keep: keep.iter().map(ShardName::to_string).collect() }).await;
        cleared.or_else(Fault::ignore_unless_fatal)?;
        match replies.next() {
            Some(Reply::Facts { cpus, memory, .. }) => Ok(SiteInfo { cpus, memory, largest_array }),
            other => Err(unexpected(other)),
        }
    }

    async fn submit(&self, bundle: Bundle<'_>) -> (Submission, Transfer) {
        let intent = bundle.intent;
        match self.stage(bundle).await {
            Ok((argv, transfer)) => (self.submit_staged(intent, argv).await, transfer),
            Err(fault) => (Submission::NotSent(fault), Transfer::default()),
        }
    }

    async fn send(&self, jobs: &[JobMessages]) -> Result<Vec<Option<Claim>>, Fault> {
        let request = |job: &JobMessages| Request::Post {
            shard: job.shard.to_string(),
            job: job.job,
            take: job.take,
            messages: job.messages.iter().flat_map(JobMessage::encode).collect(),
        };
        let requests: Vec<_> = jobs.iter().map(request).collect();
        let claim = |reply| match reply {
            Reply::Posted(claim) => Some(claim),
            _ => None,
        };
        Ok(self.agent.call(&requests).await?.into_iter().map(claim).collect())
    }

    async fn look_up(&self, intent: &Intent) -> Result<Vec<Option<JobId>>, Fault> {
        // Sealing forbids any later submission, and returns the recorded output of the submit command, if there is any.
        let answer = match self.agent.transfer(&[Request::Seal { shard: intent.shard.to_string() }]).await?.pop() {
            Some(Reply::Ran(ran)) => self.scheduler.parse_submit(intent, &ran),
            Some(Reply::Unsubmitted) => SubmitAnswer::Refused,
            Some(Reply::Unrecorded) => SubmitAnswer::Unclear,
            other => return Err(unexpected(other)),
        };
        match answer {
            SubmitAnswer::Accepted(ids) => Ok(ids.into_iter().map(Some).collect()),
            SubmitAnswer::Refused => Ok(Vec::new()),
            SubmitAnswer::Unclear => {
                let probe_output = self.probe_output.lock().await.clone();
                let paths = self.agent.paths().await?;
                let argv = self.scheduler.find_command(&paths, intent, &probe_output);
                parse_reply(&argv, self.run_command(&argv).await?, |stdout| self.scheduler.parse_found(intent, stdout))
            }
        }
    }

    async fn poll(&self, cursors: Vec<JobCursor>) -> Result<PollResult, Fault> {
        let (mut result, statuses) = self.observe(cursors).await?;
        let needs_explanation = |cursor: &JobCursor| {
            let status = self.current_id(cursor).and_then(|id| statuses.get(&id));
            !cursor.ended && status.is_some_and(|status| status.needs_explanation)
        };
        let failed = result.jobs.iter_mut().filter(|observation| needs_explanation(&observation.cursor)).collect();
        self.explain(failed).await?;
        Ok(result)
    }

    /// Ignores the command's exit status: it fails for a job that has just ended, and the next poll shows the truth.
    async fn cancel(&self, ids: &[JobId]) -> Result<(), Fault> {
        let ids: Vec<_> = ids.iter().map(|id| self.resubmissions.current_id(id)).collect();
        let paths = self.agent.paths().await?;
        self.run_command(&self.scheduler.cancel_command(&paths, &ids)).await?;
        Ok(())
    }

    async fn remove(&self, shard: &ShardName) -> Result<(), Fault> {
        self.resubmissions.forget(shard);
        self.agent.transfer_and_check(&[Request::Remove { shard: shard.to_string() }]).await
    }

    async fn leave(&self, keep_checkpoints: bool) -> Result<(), Fault> {
        self.agent.uninstall(keep_checkpoints).await
    }

    fn site_files(&self) -> Option<&SiteFiles> {
        Some(&self.site_files)
    }
}
