//! The [`JobManager`] of one CE.

use std::collections::HashMap;
use std::iter::once;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::{Mutex, MutexGuard};

use super::client::{Client, Failure};
use super::description::{self, SCRIPT};
use super::token::Source;
use crate::backend::site_files::Part;
use crate::backend::{Bundle, ConnectParams, JobManager, Keep, SiteFiles};
use crate::engine::{JobCursor, JobMessages, PollResult, SiteInfo, Submission};
use crate::fault::{Fault, FaultKind};
use crate::model::Transfer;
use crate::names::{JobId, ShardName, SiteId};
use crate::record::Intent;
use crate::space::Item;
use crate::store::NamespaceStore;
use crate::wire::call::{Claim, Take};
use crate::wire::inbox::JobMessage;
use crate::wire::layout::{self, JobFile};

pub const TRANSFERS_AT_ONCE: usize = 8;
const SUBMISSIONS_AT_ONCE: u32 = 4;
/// How long a removal waits to see its job gone. ARC keeps the request, and carries it out even if that takes longer.
const REMOVAL_WAIT: Duration = Duration::from_secs(60);
const REMOVAL_PAUSE: Duration = Duration::from_millis(500);
/// Separates ARC's id of a job from the digest of its user, in our id of it.
const USER_MARK: char = '@';

/// The names that we have learnt of one user's jobs, ours or not.
#[derive(Default)]
struct Names {
    user: String,
    by_id: HashMap<String, String>,
}

/// To another user, a job looks gone.
fn of_another_user(job: &str) -> Fault {
    let problem = format!("the token is not of the user who has job {job}; give one of that user until it has ended");
    Fault::new(FaultKind::BadSecret, problem)
}

fn store_fault(error: crate::store::Error) -> Fault {
    Fault::new(FaultKind::FilesFailed, error.to_string())
}

pub struct Site {
    id: SiteId,
    pub client: Client,
    store: NamespaceStore,
    names: Mutex<Names>,
    /// Each job's state in the last listing, if it was listed, and since when it has had that. The key is ARC's id.
    pub states: Mutex<HashMap<String, (Option<String>, Instant)>>,
    /// Held while an inbox is appended to.
    appending: Mutex<()>,
}

impl Site {
    pub fn new(params: ConnectParams<'_>) -> Result<Self, Fault> {
        let ConnectParams { site, endpoint, secret, frontends, call_rate, store, .. } = params;
        let service = endpoint.service.clone().unwrap_or_default();
        let sequencer = frontends.sequencer(service.url.clone(), call_rate);
        Ok(Self {
            id: site.clone(),
            client: Client::new(&service.url, service.ca.as_deref(), Source::new(&service, secret)?, sequencer)?,
            store: store.clone(),
            names: Mutex::default(),
            states: Mutex::default(),
            appending: Mutex::default(),
        })
    }

    fn job_name(&self, shard: &str) -> String {
        format!("{}.{shard}", self.id)
    }

    async fn our_id(&self, arc_id: &str) -> Result<JobId, Fault> {
        Ok(format!("{arc_id}{USER_MARK}{}", self.client.token.token().await?.user).into())
    }

    /// ARC's id of a job. It fails if the token is now another user's.
    pub async fn arc_id<'a>(&self, id: &'a JobId) -> Result<&'a str, Fault> {
        let (arc_id, user) = id.split_once(USER_MARK).unwrap_or((id, ""));
        if user != self.client.token.token().await?.user {
            return Err(of_another_user(arc_id));
        }
        Ok(arc_id)
    }

    /// The names of the jobs of the token's user.
    async fn names(&self) -> Result<MutexGuard<'_, Names>, Fault> {
        let (user, mut names) = (self.client.token.token().await?.user, self.names.lock().await);
        if names.user != user {
            *names = Names { user, by_id: HashMap::new() };
        }
        Ok(names)
    }

    /// Asks the CE for this site's jobs. Returns each one's id and the name of its shard.
    async fn list_ours(&self) -> Result<Vec<(String, String)>, Fault> {
        let names = &mut self.names().await?.by_id;
        let listed = self.client.states().await?;
        names.retain(|id, _| listed.contains_key(id));
        let unknown: Vec<_> = listed.keys().filter(|id| !names.contains_key(*id)).map(String::as_str).collect();
        for job in self.client.act("info", &unknown).await?.into_iter().filter(|job| job.has_status(200)) {
            let name = match job.name() {
                Some(name) => Some(name.into()),
                None => self.client.name(&job.id).await?,
            };
            names.extend(name.map(|name| (job.id, name)));
        }
        let prefix = self.job_name("");
        Ok(names.iter().filter_map(|(id, name)| Some((id.clone(), name.strip_prefix(&prefix)?.into()))).collect())
    }

    /// ARC's id of a shard's job, if it has one. It fails if the token is not of the user who has submitted the shard.
    async fn find(&self, shard: &ShardName) -> Result<Option<String>, Fault> {
        let name = self.job_name(shard);
        if let Some((id, _)) = self.names().await?.by_id.iter().find(|(_, known)| **known == name) {
            return Ok(Some(id.clone()));
        }
        let found = self.list_ours().await?.into_iter().find(|(_, known)| *known == **shard);
        let submitter = self.store.submitter(&self.id, shard).await.map_err(store_fault)?;
        if submitter.is_some() && submitter != Some(self.client.token.token().await?.user) {
            return Err(of_another_user(&name));
        }
        Ok(found.map(|(id, _)| id))
    }

    /// Appends messages to a job's inbox. A site that does not share the job's directory never shows them to the job.
    async fn post(&self, id: &str, messages: &[JobMessage]) -> Result<(), Fault> {
        if messages.is_empty() {
            return Ok(());
        }
        // The newline ends whatever a broken write has left.
        let bytes = once(b'\n').chain(messages.iter().flat_map(JobMessage::encode)).collect();
        let inbox = JobFile::Inbox.of(0);
        let _appending = self.appending.lock().await;
        let end = self.client.size(id, &inbox).await?.unwrap_or(0);
        self.client.write(id, &inbox, end, bytes, None).await
    }

    async fn has_journal(&self, id: &str) -> Result<bool, Fault> {
        Ok(self.client.size(id, &JobFile::Journal.of(0)).await?.is_some_and(|size| size > 0))
    }

    /// Delivers one job's messages. A job has no claim that we could win, so to take anything back from one that has not
    /// begun, we kill it. A poll then shows that it has ended.
    async fn send_to(&self, job: &JobMessages) -> Result<Claim, Fault> {
        let Some(id) = &job.id else { return Ok(Claim::Nobody) };
        let id = self.arc_id(id).await?;
        // The runner writes its journal and then reads its inbox, and we do the opposite. So a runner whose journal we do
        // not see will see our messages.
        let posted = self.post(id, &job.messages).await;
        let has_begun = self.has_journal(id).await?;
        let mut must_end = job.messages.contains(&JobMessage::Cancel);
        if job.take != Take::Nothing && !has_begun && !must_end {
            must_end = self.client.act("status", &[id]).await?.iter().all(|job| job.state != "RUNNING");
        }
        if must_end {
            self.client.act("kill", &[id]).await?;
        } else {
            posted?;
        }
        Ok(if has_begun { Claim::Runner } else { Claim::Nobody })
    }

    async fn upload_item(&self, id: &str, item: &Item) -> Result<(), Fault> {
        let (file, mut offset) = (layout::stream(&item.name), 0);
        loop {
            let piece = if item.size == 0 { Ok(Vec::new()) } else { self.store.piece(item, offset).await };
            let piece = piece.map_err(|error| Fault::new(FaultKind::FilesFailed, error.to_string()))?;
            let end = offset + piece.len() as u64;
            self.client.write(id, &file, offset, piece, Some(item.size)).await?;
            if end >= item.size {
                return Ok(());
            }
            offset = end;
        }
    }

    async fn upload(&self, id: &str, file: &str, bytes: Vec<u8>) -> Result<(), Fault> {
        let size = bytes.len() as u64;
        self.client.write(id, file, 0, bytes, Some(size)).await
    }

    /// Makes a job, and uploads all but its script. Until that is there, the job cannot start.
    async fn create_waiting_job(&self, bundle: &Bundle<'_>, sent: &mut Transfer) -> Result<String, Submission> {
        let (files, items) = (description::files(bundle), bundle.items(bundle.intent.packs.iter().flatten()));
        let names =
            files.iter().map(|(name, _)| name.clone()).chain(items.iter().map(|item| layout::stream(&item.name)));
        let inputs: Vec<_> = names.chain([SCRIPT.into()]).collect();
        let name = self.job_name(&bundle.intent.shard);
        let job = match self.client.create(description::xrsl(&name, bundle, &inputs)).await {
            Ok(job) => job,
            Err(Failure { fault, is_answer: true }) if fault.message.contains("No more jobs") => {
                return Err(Submission::TooMany(fault.message));
            }
            Err(failure) => return Err(Submission::NotSent(failure.fault)),
        };
        if !job.has_status(201) || job.id.is_empty() {
            let field = if job.reason.to_lowercase().contains("queue") {
                "queue"
            } else {
                "extraAttributes, spec.limits and the task's resources"
            };
            let message = format!("ARC has refused a job: {}; check spec.arc.{field}", job.reason.trim());
            return Err(Submission::Refused(Fault::new(FaultKind::SubmissionRefused, message)));
        }
        let submitter = {
            let mut names = self.names().await.map_err(Submission::NotSent)?;
            names.by_id.insert(job.id.clone(), name);
            names.user.clone()
        };
        let stored = self.store.set_submitter(&self.id, &bundle.intent.shard, Some(&submitter)).await;
        stored.map_err(|error| Submission::NotSent(store_fault(error)))?;

        let began = Instant::now();
        let bytes =
            files.iter().map(|(_, bytes)| bytes.len() as u64).chain(items.iter().map(|item| item.size)).sum::<u64>();
        let id = &*job.id;
        let uploads: Vec<_> =
            files.into_iter().map(|(file, bytes)| async move { self.upload(id, &file, bytes).await }).collect();
        stream::iter(uploads)
            .buffer_unordered(TRANSFERS_AT_ONCE)
            .try_collect::<()>()
            .await
            .map_err(Submission::NotSent)?;
        let uploads: Vec<_> = items.iter().map(|item: &Arc<Item>| self.upload_item(id, item)).collect();
        stream::iter(uploads)
            .buffer_unordered(TRANSFERS_AT_ONCE)
            .try_collect::<()>()
            .await
            .map_err(Submission::NotSent)?;
        (sent.bytes, sent.seconds) = (bytes, began.elapsed().as_secs_f64());
        Ok(job.id)
    }

    /// Removes jobs with their files. A job that may still wait or run is killed first. One that is merely ending is not,
    /// since the site would then count it as failed.
    async fn clean(&self, ids: &[&str], to_kill: &[&str]) -> Result<(), Fault> {
        self.client.act("kill", to_kill).await?;
        self.client.act("clean", ids).await?;
        let began = Instant::now();
        for id in ids {
            while self.client.diagnose(id, "status").await?.is_some() && began.elapsed() < REMOVAL_WAIT {
                tokio::time::sleep(REMOVAL_PAUSE.max(began.elapsed() / 8)).await;
            }
            self.names.lock().await.by_id.remove(*id);
            self.states.lock().await.remove(*id);
        }
        Ok(())
    }

    async fn remove_all_but(&self, keep: &[ShardName]) -> Result<(), Fault> {
        let ours = self.list_ours().await?;
        let strays = ours.iter().filter(|(_, shard)| keep.iter().all(|kept| **kept != **shard));
        let ids: Vec<_> = strays.map(|(id, _)| id.as_str()).collect();
        self.clean(&ids, &ids).await
    }
}

#[async_trait]
impl JobManager for Site {
    async fn reach(&self) -> Result<(), Fault> {
        self.client.states().await.map(drop)
    }

    async fn prepare(&self, keep: &[ShardName]) -> Result<SiteInfo, Fault> {
        self.remove_all_but(keep).await?;
        Ok(SiteInfo { largest_array: Some(1), further_submitters: SUBMISSIONS_AT_ONCE - 1, ..SiteInfo::default() })
    }

    async fn submit(&self, bundle: Bundle<'_>) -> (Submission, Transfer) {
        let mut sent = Transfer::default();
        let id = match self.create_waiting_job(&bundle, &mut sent).await {
            Ok(id) => id,
            Err(failed) => return (failed, sent),
        };
        let submitted = async {
            self.upload(&id, SCRIPT, description::script()).await?;
            self.our_id(&id).await
        };
        (submitted.await.map_or_else(Submission::Unknown, |id| Submission::Accepted(vec![id])), sent)
    }

    async fn look_up(&self, intent: &Intent) -> Result<Vec<Option<JobId>>, Fault> {
        let Some(id) = self.find(&intent.shard).await? else { return Ok(Vec::new()) };
        // A job that lacks its script would wait for it until ARC gave up.
        if self.client.size(&id, SCRIPT).await?.is_none()
            && self.client.diagnose(&id, "status").await?.is_some_and(|it| is_before_start(&it))
        {
            self.client.act("kill", &[&id]).await?;
        }
        Ok(vec![Some(self.our_id(&id).await?)])
    }

    async fn send(&self, jobs: &[JobMessages]) -> Result<Vec<Option<Claim>>, Fault> {
        let send = async |job| match self.send_to(job).await {
            Ok(claim) => Ok(Some(claim)),
            Err(fault) => fault.ignore_unless_fatal().map(|()| None),
        };
        let sends: Vec<_> = jobs.iter().map(send).collect();
        stream::iter(sends).buffered(TRANSFERS_AT_ONCE).try_collect().await
    }

    async fn poll(&self, cursors: Vec<JobCursor>, ask_scheduler: bool) -> Result<PollResult, Fault> {
        super::polling::poll(self, cursors, ask_scheduler).await
    }

    async fn cancel(&self, ids: &[JobId]) -> Result<(), Fault> {
        let mut arc_ids = Vec::new();
        for id in ids {
            arc_ids.push(self.arc_id(id).await?);
        }
        self.client.act("kill", &arc_ids).await.map(drop)
    }

    async fn remove(&self, shard: &ShardName) -> Result<(), Fault> {
        if let Some(id) = self.find(shard).await? {
            let never_began = !self.has_journal(&id).await?;
            self.clean(&[&id], never_began.then_some(&*id).as_slice()).await?;
        }
        self.store.set_submitter(&self.id, shard, None).await.map_err(store_fault)
    }

    async fn leave(&self, _: &Keep) -> Result<(), Fault> {
        self.remove_all_but(&[]).await?;
        self.store.forget_submitters(&self.id).await.map_err(store_fault)
    }

    fn site_files(&self) -> Option<&dyn SiteFiles> {
        Some(self)
    }
}

/// Whether a job has yet to go to the batch system, by the CE's own name for its state. Later on, a site may have moved
/// the job's files to its node.
fn is_before_start(state: &str) -> bool {
    state.contains("ACCEPTED") || state.contains("PREPARING")
}

#[async_trait]
impl SiteFiles for Site {
    async fn read(&self, shard: &ShardName, parts: Vec<Part>) -> Result<Vec<Vec<u8>>, Fault> {
        let Some(id) = self.find(shard).await? else { return Ok(vec![Vec::new(); parts.len()]) };
        let reads: Vec<_> =
            parts.iter().map(|(file, offset, most)| self.client.read(&id, file, *offset, *most)).collect();
        stream::iter(reads).buffered(TRANSFERS_AT_ONCE).try_collect().await
    }

    async fn discard(&self, shard: &ShardName, files: Vec<String>) -> Result<(), Fault> {
        let Some(id) = self.find(shard).await? else { return Ok(()) };
        let deletions: Vec<_> = files.iter().map(|file| self.client.delete(&id, file)).collect();
        stream::iter(deletions).buffer_unordered(TRANSFERS_AT_ONCE).try_collect().await
    }
}
