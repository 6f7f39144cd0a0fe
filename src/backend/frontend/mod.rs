//! The [`JobManager`] of a site that is reached through a shell. A [`Scheduler`] supplies the commands to run there.

mod commands;
mod files;
mod polling;
mod submitting;

use std::sync::Arc;

use async_trait::async_trait;
use commands::Commands;
pub use commands::parse_reply;
use files::FrontendFiles;
use tokio::sync::Mutex;
use tokio::task::JoinSet;

use super::agent::{Agent, Paths};
use super::faults::unexpected;
use super::resubmissions::Resubmissions;
use super::scheduler::{Argv, Scheduler, SubmitAnswer};
use super::{Bundle, ConnectParams, JobManager, Keep, SiteFiles};
use crate::engine::{JobCursor, JobMessages, JobObservation, PollResult, SchedulerState, SiteInfo, Submission};
use crate::fault::{Fault, FaultKind};
use crate::model::Transfer;
use crate::names::{JobId, ShardName};
use crate::record::Intent;
use crate::remote::{Credentials, SecretData};
use crate::space::Resources;
use crate::store::Endpoint;
use crate::wire::call::{Claim, Reply, Request};
use crate::wire::inbox::JobMessage;

pub struct Frontend {
    scheduler: &'static dyn Scheduler,
    pub agent: Arc<Agent>,
    commands: Arc<Commands>,
    site_files: FrontendFiles,
    /// What the scheduler's probe commands printed when they last succeeded.
    probe_output: Mutex<Option<String>>,
    /// Each revision of the pool and size of task for which the scheduler has said what it would give a job.
    dry_runs: Mutex<Vec<(u64, Resources)>>,
    /// The query of the scheduler that is under way, or whose answer no poll has taken yet.
    queries: Mutex<JoinSet<polling::Listing>>,
    resubmissions: Resubmissions,
}

fn credentials(endpoint: &Endpoint, secret: Option<&SecretData>) -> Result<Option<Credentials>, Fault> {
    let Some((ssh, name)) = endpoint.ssh.as_ref().zip(endpoint.secret()) else { return Ok(None) };
    let host = ssh.host.as_deref().unwrap_or_default();
    let known_host = endpoint.host_key.as_ref().map(|key| format!("{host},[{host}]:{} {key}", ssh.port.unwrap_or(22)));
    Credentials::trusting(name, secret, known_host).map(Some)
}

impl Frontend {
    pub(super) fn new(scheduler: &'static dyn Scheduler, params: ConnectParams<'_>) -> Result<Self, Fault> {
        let ConnectParams { site, endpoint, secret, frontends, logins, call_rate, store, .. } = params;
        let login = logins.get(endpoint.ssh.as_ref(), credentials(endpoint, secret)?);
        let environment = scheduler.environment(endpoint.cluster.as_deref());
        let agent = Arc::new(Agent::new(login, endpoint.directory(site), endpoint.runner_path.clone(), environment));
        Ok(Self {
            scheduler,
            commands: Arc::new(Commands::new(Arc::clone(&agent), endpoint, frontends, &call_rate)),
            site_files: FrontendFiles::new(Arc::clone(&agent), store.clone()),
            agent,
            probe_output: Mutex::default(),
            dry_runs: Mutex::default(),
            queries: Mutex::default(),
            resubmissions: Resubmissions::default(),
        })
    }

    /// Runs one of the scheduler's commands.
    pub async fn run_command(&self, argv: &Argv) -> Result<Option<Reply>, Fault> {
        self.commands.run(argv).await
    }

    /// The id under which the scheduler has a job. It differs from the cursor's if the job has been resubmitted.
    fn current_id(&self, cursor: &JobCursor) -> Option<JobId> {
        cursor.id.as_ref().map(|id| self.resubmissions.current_id(id))
    }

    /// Returns what the scheduler's probe commands print.
    async fn probe(&self, paths: &Paths) -> Result<String, Fault> {
        let probes = self.scheduler.probe_commands(paths);
        let requests: Vec<_> = probes.iter().map(|argv| Request::Run { argv: argv.clone() }).collect();
        let mut printed = String::new();
        for (argv, reply) in probes.iter().zip(self.commands.call(&requests).await?) {
            printed += &parse_reply(argv, Some(reply), |stdout| Ok(stdout.to_string()))?;
        }
        Ok(printed)
    }
}

#[async_trait]
impl JobManager for Frontend {
    async fn reach(&self) -> Result<(), Fault> {
        self.agent.login.session().await.map(drop)
    }

    async fn prepare(&self, keep: &[ShardName]) -> Result<SiteInfo, Fault> {
        let paths = self.agent.install().await?;
        *self.queries.lock().await = JoinSet::new();
        let earlier = self.probe_output.lock().await.clone();
        let probe_output = match (self.probe(&paths).await, earlier) {
            // The jobs that we have here can be followed and fed while the scheduler is away.
            (Err(fault), Some(earlier)) if fault.kind == FaultKind::SchedulerFailed && !keep.is_empty() => earlier,
            (probed, _) => probed?,
        };
        let largest_array = self.scheduler.largest_array(&probe_output);
        *self.probe_output.lock().await = Some(probe_output);
        let spreads = self.scheduler.gains_by_more_frontends();
        let further_submitters = if spreads { self.agent.login.all_sessions().await?.len() as u32 - 1 } else { 0 };

        // A stray shard that cannot be removed need not keep the pool from work. The next opening tries again.
        let cleared = self.agent.clear(Request::Strays { keep: keep.iter().map(ShardName::to_string).collect() }).await;
        cleared.or_else(Fault::ignore_unless_fatal)?;
        match self.agent.call(&[Request::Facts]).await?.pop() {
            Some(Reply::Facts { cpus, memory, .. }) => Ok(SiteInfo { cpus, memory, largest_array, further_submitters }),
            other => Err(unexpected(other)),
        }
    }

    async fn submit(&self, bundle: Bundle<'_>) -> (Submission, Transfer) {
        let intent = bundle.intent;
        match self.surplus(&bundle).await {
            Ok(None) => {}
            Ok(Some(grant)) => return (Submission::WouldGet(grant), Transfer::default()),
            Err(fault) => return (Submission::NotSent(fault), Transfer::default()),
        }
        let probe_output = self.probe_output.lock().await.clone().unwrap_or_default();
        if let Some(why) = self.scheduler.obstacle(&bundle, &probe_output) {
            return (Submission::Refused(Fault::new(FaultKind::SubmissionRefused, why)), Transfer::default());
        }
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
            Some(Reply::Unsubmitted) => return Ok(Vec::new()),
            Some(Reply::Unrecorded) => SubmitAnswer::Unclear,
            other => return Err(unexpected(other)),
        };
        match answer {
            SubmitAnswer::Accepted(ids) => Ok(ids.into_iter().map(Some).collect()),
            SubmitAnswer::Refused | SubmitAnswer::TooMany | SubmitAnswer::TooSmall => Ok(Vec::new()),
            SubmitAnswer::Unclear => {
                let probe_output = self.probe_output.lock().await.clone().unwrap_or_default();
                let paths = self.agent.paths().await?;
                let argv = self.scheduler.find_command(&paths, intent, &probe_output);
                parse_reply(&argv, self.run_command(&argv).await?, |stdout| self.scheduler.parse_found(intent, stdout))
            }
        }
    }

    async fn poll(&self, cursors: Vec<JobCursor>, ask_scheduler: bool) -> Result<PollResult, Fault> {
        let (result, _) = self.observe(cursors, ask_scheduler).await?;
        // A job that we have taken back is not wanted under a new id either.
        let is_unwanted = |job: &&JobObservation| {
            job.claim == Claim::Revoked
                && job.scheduler == SchedulerState::Alive
                && self.current_id(&job.cursor) != job.cursor.id
        };
        let unwanted: Vec<_> = result.jobs.iter().filter(is_unwanted).filter_map(|job| job.cursor.id.clone()).collect();
        if !unwanted.is_empty() {
            self.cancel(&unwanted).await?;
        }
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

    async fn leave(&self, keep: &Keep) -> Result<(), Fault> {
        self.agent.uninstall(keep).await
    }

    fn site_files(&self) -> Option<&dyn SiteFiles> {
        Some(&self.site_files)
    }
}
