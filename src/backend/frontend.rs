//! The job manager of a site that has a shell. Its [`Scheduler`] supplies the commands.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use tokio::sync::Mutex;

use super::agent::Agent;
use super::copies::Copies;
use super::faults::{last_words, unexpected};
use super::job_script::{JobScript, job_fault};
use super::scheduler::{Answer, Argv, Scheduler, State};
use super::{Bundle, ConnectParams, JobManager, SiteFiles, machine};
use crate::engine::{JobCursor, JobMessages, JobObservation, PollResult, SchedulerState, SiteInfo, Submission};
use crate::fault::{Fault, FaultKind};
use crate::model::Transfer;
use crate::names::{JobId, ShardName};
use crate::record::Intent;
use crate::remote::{Connection, Credentials, Sequencer, Shell, quote};
use crate::wire::call::{Claim, Inspection, Ran, Reply, Request};
use crate::wire::inbox::JobMessage;
use crate::wire::job_spec::JobSpec;
use crate::wire::journal;
use crate::wire::layout::{BRIEF, JobFile};

pub struct Frontend {
    scheduler: &'static dyn Scheduler,
    pub agent: Arc<Agent>,
    site_files: SiteFiles,
    sequencer: Sequencer,
    /// What the scheduler's probes printed.
    probed: Mutex<String>,
    copies: Copies,
}

fn complaint(argv: &[String], ran: &Ran) -> String {
    let program = argv.first().and_then(|program| program.rsplit('/').next()).unwrap_or_default();
    let ending = ran.code.map_or("was killed".into(), |code| format!("exited with {code}"));
    format!("{program} {ending}: {}", last_words(if ran.stderr.trim().is_empty() { &ran.stdout } else { &ran.stderr }))
}

/// Reads the output of a scheduler's command that must succeed.
pub fn read<T>(
    argv: &[String],
    reply: Option<Reply>,
    parse: impl FnOnce(&str) -> Result<T, String>,
) -> Result<T, Fault> {
    let parsed = match reply {
        Some(Reply::Ran(ran)) if ran.code == Some(0) => {
            parse(&ran.stdout).map_err(|why| format!("{} ({why})", complaint(argv, &ran)))
        }
        Some(Reply::Ran(ran)) => Err(complaint(argv, &ran)),
        Some(Reply::Failed(why)) => {
            Err(format!("cannot run {why}; is this the cluster's frontend, with the command on PATH?"))
        }
        other => return Err(unexpected(other)),
    };
    parsed.map_err(|message| Fault::new(FaultKind::SchedulerFailed, message))
}

impl Frontend {
    pub(super) fn new(scheduler: &'static dyn Scheduler, way: ConnectParams<'_>) -> Result<Self, Fault> {
        let ConnectParams { site, endpoint, secret, frontends, pace, store, .. } = way;
        let (shell, frontend) = match &endpoint.ssh {
            None => (Shell::Here, endpoint.manager.clone()),
            Some(ssh) => {
                let (host, port) = (ssh.host.as_deref().unwrap_or_default(), ssh.port.unwrap_or(22));
                let known = endpoint.host_key.as_ref().map(|key| format!("{host},[{host}]:{port} {key}"));
                let credentials =
                    endpoint.secret().map(|name| Credentials::trusting(name, secret, known)).transpose()?;
                let last_jump = ssh.jump_hosts.iter().flatten().last().and_then(|jump| jump.rsplit('@').next());
                let frontend = format!("{host}:{port} behind {last_jump:?}");
                (Shell::Ssh(Connection::new(ssh.clone(), credentials).into()), frontend)
            }
        };
        let agent =
            Arc::new(Agent::new(shell, endpoint.directory(site), endpoint.runner_path.clone(), scheduler.unset()));
        let site_files = SiteFiles::new(Arc::clone(&agent), store.clone());
        let sequencer = frontends.sequencer(frontend, pace);
        Ok(Self { scheduler, agent, site_files, sequencer, probed: Mutex::default(), copies: Copies::default() })
    }

    /// Only who has logged in may take the frontend's turn, so a dead address holds up no other pool.
    async fn in_turn(&self, requests: &[Request]) -> Result<std::vec::IntoIter<Reply>, Fault> {
        self.agent.shell.connect().await?;
        let _turn = self.sequencer.turn().await;
        self.agent.call(requests).await.map(Vec::into_iter)
    }

    /// One call to the scheduler.
    pub async fn ask(&self, argv: &Argv) -> Result<Option<Reply>, Fault> {
        Ok(self.in_turn(&[Request::Run { argv: argv.clone() }]).await?.next())
    }

    async fn stage(&self, bundle: Bundle<'_>) -> Result<(Argv, Transfer), Fault> {
        let (Bundle { intent, pool, padding_bytes, .. }, paths) = (&bundle, self.agent.paths().await?);
        let (items, mut sent) = (bundle.items(intent.packs.iter().flatten()), Transfer::default());
        self.site_files.supply_all(&items, &mut sent).await?;

        let (capabilities, facts) = (self.scheduler.capabilities(), self.scheduler.job_facts(intent));
        let carried = paths.runner.strip_prefix(&paths.dir).filter(|_| !capabilities.journal.is_live());
        let runner = carried.map_or_else(|| quote(&paths.runner), |name| format!("\"$sweepgrid_dir\"{}", quote(name)));
        let dir = if !capabilities.journal.is_live() { "\"$PWD\"".into() } else { quote(&paths.shard(&intent.shard)) };
        let mut files = JobScript { pool, dir, runner, facts, login: pool.local.is_none() }.files();
        let machine_gpus = (!capabilities.has_scheduler()).then(|| machine::gpus(pool));
        let mut job_spec = JobSpec { shared: capabilities.journal.is_live(), machine_gpus, ..bundle.job_spec() };
        // A worker's files go with its VM.
        job_spec.keeping.checkpoints = !capabilities.journal.is_live() || pool.workers.is_some();
        files.push((BRIEF.into(), job_spec.encode()));
        files.extend(self.scheduler.submit_file(&paths, &bundle).map(|(name, text)| (name.into(), text.into_bytes())));
        files.extend((0..).map(|job| JobFile::Pack.of(job)).zip(bundle.packs()));
        files.extend((0..intent.packs.len() as u32).map(|job| (JobFile::Inbox.of(job), Vec::new())));
        if *padding_bytes > 0 {
            // Random, or a link that compresses would look faster than it is.
            let mut bytes = vec![0; *padding_bytes as usize];
            fastrand::fill(&mut bytes);
            files.push(("ballast".into(), bytes));
        }
        let (bytes, started) = (files.iter().map(|(_, bytes)| bytes.len() as u64).sum::<u64>(), Instant::now());
        self.agent.do_transfer(&[Request::Stage { shard: intent.shard.to_string(), files }]).await?;
        let sent = Transfer { bytes: sent.bytes + bytes, seconds: sent.seconds + started.elapsed().as_secs_f64() };
        Ok((self.scheduler.submit(&paths, &bundle), sent))
    }

    async fn submit_staged(&self, intent: &Intent, argv: Argv) -> Submission {
        let request = Request::Submit { shard: intent.shard.to_string(), argv: argv.clone() };
        let ran = match self.in_turn(&[request]).await.map(|mut replies| replies.next()) {
            Ok(Some(Reply::Ran(ran))) => ran,
            Ok(other) => return Submission::Unknown(unexpected(other)),
            Err(fault) => return Submission::Unknown(fault),
        };
        let fault = Fault::new(FaultKind::SubmissionRefused, complaint(&argv, &ran));
        match self.scheduler.read_answer(intent, &ran) {
            Answer::Accepted(ids) => Submission::Accepted(ids),
            Answer::Refused => Submission::Refused(fault),
            Answer::Unclear => Submission::Unknown(fault),
        }
    }

    fn id_of(&self, cursor: &JobCursor) -> Option<JobId> {
        cursor.id.as_ref().map(|id| self.copies.current(id))
    }

    /// Asks why these jobs have ended badly, and whether they live on as copies.
    async fn explain(&self, failed: Vec<&mut JobObservation>) -> Result<(), Fault> {
        let ids: Vec<_> = failed.iter().filter_map(|seen| self.id_of(&seen.cursor)).collect();
        let Some(argv) = self.scheduler.explain(&ids).filter(|_| !ids.is_empty()) else { return Ok(()) };
        let parse = |stdout: &str| Ok((self.scheduler.read_causes(stdout), self.scheduler.read_copies(stdout)));
        let (causes, copies) = self.ask(&argv).await.and_then(|reply| read(&argv, reply, parse)).ok().unzip();
        let mut unwanted = Vec::new();
        for (seen, id) in failed.into_iter().zip(ids) {
            seen.reason = causes.as_ref().and_then(|causes| causes.get(&id).cloned());
            self.copies.follow(seen, copies.as_ref());
            if (seen.scheduler, seen.claim) == (SchedulerState::Alive, Claim::Revoked) {
                unwanted.extend(seen.cursor.id.clone());
            }
        }
        if unwanted.is_empty() { Ok(()) } else { self.cancel(&unwanted).await }
    }

    /// The report, and what the scheduler said of each job.
    pub async fn survey(&self, cursors: Vec<JobCursor>) -> Result<(PollResult, HashMap<JobId, State>), Fault> {
        let ids: Vec<_> = cursors.iter().filter_map(|cursor| self.id_of(cursor)).collect();
        let paths = self.agent.paths().await?;
        let argv = self.scheduler.query(&paths, &ids);
        let inspect = |cursor: &JobCursor| Request::Inspect {
            shard: cursor.shard.to_string(),
            job: cursor.job,
            offset: cursor.offset,
        };
        let requests: Vec<_> = [Request::Run { argv: argv.clone() }]
            .into_iter()
            .chain(cursors.iter().map(inspect))
            .chain([Request::Facts])
            .collect();
        let mut replies = self.in_turn(&requests).await?;
        let states = read(&argv, replies.next(), |stdout| self.scheduler.read_states(&ids, stdout))?;
        let site_now_ms = match replies.next_back() {
            Some(Reply::Facts { now_ms, .. }) => now_ms,
            other => return Err(unexpected(other)),
        };
        let observation = |(cursor, reply): (JobCursor, Reply)| {
            let Reply::Inspected(Inspection { claim, journal, more, fault, node }) = reply else {
                return Err(unexpected(Some(reply)));
            };
            let (entries, taken) = journal::read(&journal, cursor.ended);
            let state =
                self.id_of(&cursor).and_then(|id| states.get(&id)).cloned().unwrap_or(SchedulerState::Unlisted.into());
            let fault = job_fault(&fault.replace(&(paths.shard(&cursor.shard) + "/"), "")).or(state.fault);
            let (offset, plain) = (cursor.offset + taken as u64, JobObservation::new(cursor, state.standing, claim));
            Ok(JobObservation { offset, entries, more, fault, reason: state.cause, node, ..plain })
        };
        let observations = cursors.into_iter().zip(replies).map(observation).collect::<Result<_, _>>()?;
        Ok((PollResult { site_now_ms, jobs: observations }, states))
    }
}

#[async_trait]
impl JobManager for Frontend {
    async fn reach(&self) -> Result<(), Fault> {
        self.agent.shell.connect().await
    }

    async fn prepare(&self, keep: &[ShardName]) -> Result<SiteInfo, Fault> {
        let probes = self.scheduler.probes(&*self.agent.install().await?);
        let requests: Vec<_> =
            probes.iter().map(|argv| Request::Run { argv: argv.clone() }).chain([Request::Facts]).collect();
        let mut replies = self.in_turn(&requests).await?;
        let printed = probes.iter().map(|argv| read(argv, replies.next(), |stdout| Ok(stdout.to_string())));
        let probed = printed.collect::<Result<String, _>>()?;
        let largest_array = self.scheduler.largest_array(&probed);
        *self.probed.lock().await = probed;
        // What cannot be removed now is tried again at the next opening, and need not keep the pool from work.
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

    async fn send(&self, mail: &[JobMessages]) -> Result<Vec<Option<Claim>>, Fault> {
        let request = |mail: &JobMessages| Request::Post {
            shard: mail.shard.to_string(),
            job: mail.job,
            take: mail.take,
            messages: mail.messages.iter().flat_map(JobMessage::encode).collect(),
        };
        let replies = self.agent.call(&mail.iter().map(request).collect::<Vec<_>>()).await?;
        Ok(replies.into_iter().map(|reply| if let Reply::Posted(claim) = reply { Some(claim) } else { None }).collect())
    }

    async fn look_up(&self, intent: &Intent) -> Result<Vec<Option<JobId>>, Fault> {
        let answer = match self.agent.transfer(&[Request::Seal { shard: intent.shard.to_string() }]).await?.pop() {
            Some(Reply::Ran(ran)) => self.scheduler.read_answer(intent, &ran),
            Some(Reply::Unsubmitted) => Answer::Refused,
            Some(Reply::Unrecorded) => Answer::Unclear,
            other => return Err(unexpected(other)),
        };
        match answer {
            Answer::Accepted(ids) => Ok(ids.into_iter().map(Some).collect()),
            Answer::Refused => Ok(Vec::new()),
            Answer::Unclear => {
                let probed = self.probed.lock().await.clone();
                let argv = self.scheduler.find(&*self.agent.paths().await?, intent, &probed);
                read(&argv, self.ask(&argv).await?, |stdout| self.scheduler.read_found(intent, stdout))
            }
        }
    }

    async fn poll(&self, cursors: Vec<JobCursor>) -> Result<PollResult, Fault> {
        let (mut report, states) = self.survey(cursors).await?;
        let failed = |cursor: &JobCursor| {
            self.id_of(cursor).and_then(|id| states.get(&id)).is_some_and(|state| state.unexplained)
        };
        self.explain(report.jobs.iter_mut().filter(|seen| !seen.cursor.ended && failed(&seen.cursor)).collect())
            .await?;
        Ok(report)
    }

    /// The command's status is not read: it fails for a job that has just ended, and the next poll shows the truth.
    async fn cancel(&self, ids: &[JobId]) -> Result<(), Fault> {
        let ids: Vec<_> = ids.iter().map(|id| self.copies.current(id)).collect();
        self.ask(&self.scheduler.cancel(&*self.agent.paths().await?, &ids)).await.map(drop)
    }

    async fn remove(&self, shard: &ShardName) -> Result<(), Fault> {
        self.copies.forget(shard);
        self.agent.do_transfer(&[Request::Remove { shard: shard.to_string() }]).await
    }

    async fn leave(&self, keep_checkpoints: bool) -> Result<(), Fault> {
        self.agent.uninstall(keep_checkpoints).await
    }

    fn site_files(&self) -> Option<&SiteFiles> {
        Some(&self.site_files)
    }
}
