//! The [`JobManager`] of a Kubernetes pool, which creates, lists and deletes Jobs in the pool's namespace.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use k8s_openapi::ByteString;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Namespace, Pod, Secret, ServiceAccount};
use kube::api::{DeleteParams, ListParams, PostParams};
use kube::core::PartialObjectMeta;
use kube::{Api, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Relay;
use super::listing::{Listing, list};
use super::manifest::{self, Destination, SHARD_LABEL, SITE_LABEL, TOKEN_KEY};
use super::pods::{INDEX_LABEL, JobEvidence, image, launched_ms};
use super::refusals::Refusals;
use super::shard::{self, Shard};
use crate::api::{Kind, TASK_ACCOUNT_LABEL};
use crate::backend::job_script::job_fault;
use crate::backend::{Bundle, ConnectParams, JobManager, Keep, SiteFiles};
use crate::engine::{JobCursor, JobMessages, JobObservation, PollResult, Query, SchedulerState, SiteInfo, Submission};
use crate::fault::{Fault, FaultKind};
use crate::model::Transfer;
use crate::names::{JobId, ShardName, SiteId};
use crate::record::Intent;
use crate::remote::Sequencer;
use crate::store::{self, Holder, NamespaceStore, Relayed};
use crate::text::clip;
use crate::wire::call::{Claim, JOURNAL_BUDGET};
use crate::wire::job_spec::JobSpec;
use crate::wire::journal::{self, Entry};

const DEADLINE: Duration = Duration::from_secs(30);
/// OpenShift puts this on each namespace, and admits only pods whose user is in that range or not given.
const USER_RANGE_ANNOTATION: &str = "openshift.io/sa.scc.uid-range";

pub struct Site {
    id: SiteId,
    relay: Arc<Relay>,
    store: NamespaceStore,
    sequencer: Sequencer,
    jobs: Listing<Job>,
    pods: Listing<Pod>,
    secrets: Api<Secret>,
    refusals: Refusals,
}

/// Calls the API server, with a deadline. A refusal gives the fault `SubmissionRefused`. After any other fault, the
/// call may or may not have taken effect.
pub async fn call<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T, Fault> {
    let (kind, message) = match tokio::time::timeout(DEADLINE, call).await {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(kube::Error::Api(status))) if matches!(status.code, 400 | 403 | 422) => {
            (FaultKind::SubmissionRefused, status.message)
        }
        Ok(Err(error)) => (FaultKind::Unreachable, error.to_string()),
        Err(_) => (FaultKind::Unreachable, "no answer".into()),
    };
    Err(Fault::new(kind, format!("the API server: {}", clip(&message, 700))))
}

fn store_fault(error: store::Error) -> Fault {
    Fault::new(FaultKind::FilesFailed, error.to_string())
}

fn from_manifest<K: DeserializeOwned>(object: Value) -> Result<K, Fault> {
    serde_json::from_value(object).map_err(|error| Fault::new(FaultKind::SubmissionRefused, error.to_string()))
}

fn ids(intent: &Intent) -> impl Iterator<Item = JobId> {
    (0..intent.packs.len()).map(|index| format!("{}/{index}", intent.shard).into())
}

/// The objects of one shard.
#[derive(Default)]
struct ShardObjects {
    job: Option<Arc<Job>>,
    /// The pods of each index.
    pods: HashMap<u32, Vec<Arc<Pod>>>,
    /// Whether the objects have just been listed, and are not from the watch.
    is_current: bool,
}

fn by_shard(jobs: Vec<Arc<Job>>, pods: Vec<Arc<Pod>>) -> HashMap<String, ShardObjects> {
    let mut shards = HashMap::<_, ShardObjects>::new();
    for job in jobs {
        let name = job.name_any();
        shards.entry(name).or_default().job = Some(job);
    }
    for pod in pods {
        let index = pod.labels().get(INDEX_LABEL).and_then(|index| index.parse().ok());
        if let (Some(shard), Some(index)) = (pod.labels().get(SHARD_LABEL), index) {
            shards.entry(shard.clone()).or_default().pods.entry(index).or_default().push(pod);
        }
    }
    shards
}

impl ShardObjects {
    fn evidence<'a>(&'a self, index: u32, relay: &'a RelaySnapshot) -> JobEvidence<'a> {
        let pods = self.pods.get(&index).map_or(&[][..], Vec::as_slice);
        JobEvidence {
            holder: &relay.holder,
            silence: relay.silence,
            index,
            job: self.job.as_deref(),
            pods,
            refusal: None,
        }
    }
}

/// What the relay knew of a job at the start of a poll.
struct RelaySnapshot {
    shard: Option<Arc<Shard>>,
    holder: Holder,
    silence: Duration,
}

/// Adds what the relay has of a job to its observation. `budget` is how many more bytes of journals the poll may read.
fn observe_relay(observation: &mut JobObservation, job: &mut shard::Job, pods: &[Arc<Pod>], budget: &mut usize) {
    if job.image.is_none()
        && let Holder::Pod { name, .. } = &job.holder
    {
        job.image = pods.iter().find(|pod| pod.name_any() == *name).and_then(|pod| image(pod));
    }
    // A success must be known to be from the right image, and a runner can be quicker than its kubelet. So the journal
    // is held back until the image is known or the pod has ended.
    let has_ended = observation.scheduler == SchedulerState::Ended;
    let offset = observation.cursor.offset;
    let unread = if job.image.is_some() || has_ended { job.journal.read_from(offset) } else { &[] };
    let (mut entries, bytes_read) = journal::read(&unread[..unread.len().min(*budget)], false);
    observation.more = unread.len() > *budget;
    *budget -= bytes_read;
    if let Some(image) = &job.image
        && entries.iter().any(|entry| matches!(entry, Entry::End(_)))
    {
        entries.insert(0, image.clone());
    }
    observation.entries = entries;
    observation.offset = offset + bytes_read as u64;
    observation.claim = job.claim();
    if has_ended {
        job.dismiss();
    }
    if let Some(eviction) = &job.eviction {
        observation.reason = Some(eviction.clone().into());
    }
    if let Some(fault) = job.failure.as_deref().and_then(job_fault) {
        observation.fault = Some(fault);
    }
}

impl Site {
    pub fn new(relay: &Arc<Relay>, ConnectParams { site, frontends, call_rate, store, .. }: ConnectParams<'_>) -> Self {
        let client = || relay.client.clone();
        let namespace = &store.namespace;
        Self {
            id: site.clone(),
            relay: Arc::clone(relay),
            store: store.clone(),
            sequencer: frontends.sequencer(site.to_string(), call_rate),
            jobs: Listing::new(Api::namespaced(client(), namespace), format!("{SITE_LABEL}={site}")),
            pods: Listing::new(Api::namespaced(client(), namespace), format!("{SITE_LABEL}={site}")),
            secrets: Api::namespaced(client(), namespace),
            refusals: Refusals::new(Api::namespaced(client(), namespace)),
        }
    }

    /// Selects this site's objects. `more_terms` narrows the selection, and has a comma before each term.
    fn selector(&self, more_terms: &str) -> ListParams {
        ListParams::default().labels(&format!("{SITE_LABEL}={}{more_terms}", self.id))
    }

    /// Deletes this site's Jobs, pods and Secrets. Their tasks have ended, so pods get no grace period.
    async fn delete(&self, more_terms: &str) -> Result<(), Fault> {
        let selector = self.selector(more_terms);
        let params = DeleteParams::background();
        call(self.jobs.api.delete_collection(&params, &selector)).await?;
        call(self.pods.api.delete_collection(&params.clone().grace_period(0), &selector)).await?;
        call(self.secrets.delete_collection(&params, &selector)).await?;
        Ok(())
    }

    async fn delete_pods(&self, shard: &str, indexes: &[&str]) -> Result<(), Fault> {
        let selector = self.selector(&format!(",{SHARD_LABEL}={shard},{INDEX_LABEL} in ({})", indexes.join(",")));
        call(self.pods.api.delete_collection(&DeleteParams::default(), &selector)).await.map(drop)
    }

    async fn delete_shard(&self, shard: &str) -> Result<(), Fault> {
        self.delete(&format!(",{SHARD_LABEL}={shard}")).await
    }

    /// The shard of each of this site's objects of one kind.
    async fn list_shards<K: Kind>(&self) -> Result<Vec<String>, Fault> {
        let api = Api::<PartialObjectMeta<K>>::namespaced(self.relay.client.clone(), &self.store.namespace);
        let objects = list(&api, self.selector("")).await?;
        Ok(objects.iter().filter_map(|object| object.labels().get(SHARD_LABEL).cloned()).collect())
    }

    /// Whoever can write a pool can run any command in its pods, and so would gain all the rights of their account.
    async fn check_account(&self, name: &str) -> Result<(), Fault> {
        let accounts = Api::<ServiceAccount>::namespaced(self.relay.client.clone(), &self.store.namespace);
        let account = call(accounts.get_metadata_opt(name)).await?;
        if account.is_some_and(|account| account.labels().get(TASK_ACCOUNT_LABEL).is_some_and(|value| value == "true"))
        {
            return Ok(());
        }
        let message = format!(
            "spec.kubernetes.serviceAccountName: the namespace offers no account {name} to tasks; whoever may edit it \
             does so with: kubectl label serviceaccount {name} {TASK_ACCOUNT_LABEL}=true"
        );
        Err(Fault::new(FaultKind::SubmissionRefused, message))
    }

    /// Stores what the shard's pods will ask for, creates the Secret with their token, and returns the Job to create.
    /// The Secret comes before the Job, whose pods would otherwise back off for lack of it.
    async fn stage(&self, bundle: &Bundle<'_>) -> Result<Job, Fault> {
        let intent = bundle.intent;
        let namespace = &self.store.namespace;
        if let Some(account) = bundle.pool.kubernetes.as_ref().and_then(|spec| spec.service_account_name.as_ref()) {
            self.check_account(account).await?;
        }
        let own = call(Api::<Namespace>::all(self.relay.client.clone()).get_metadata(namespace)).await?;
        let assigns_users = own.annotations().contains_key(USER_RANGE_ANNOTATION);
        let relayed = Relayed {
            tls: true,
            step: intent.step.clone(),
            job_spec: ByteString(JobSpec { secrets: Vec::new(), ..bundle.job_spec() }.encode()),
            packs: bundle.packs().map(ByteString).collect(),
            items: bundle.items(intent.packs.iter().flatten()),
        };
        self.store.put_relayed(&intent.shard, &relayed).await.map_err(store_fault)?;
        // A pod can download the runner only for a shard that has been loaded.
        self.relay.shard(namespace, &intent.shard).await.map_err(store_fault)?;
        let token = json!({TOKEN_KEY: self.relay.token(namespace, &intent.shard).to_string()});
        let secret = json!({"metadata": manifest::metadata(intent), "immutable": true, "stringData": token});
        let secret = from_manifest(secret)?;
        call(self.secrets.create(&PostParams::default(), &secret)).await?;
        from_manifest(manifest::job(&Destination { relay: &self.relay, namespace, assigns_users }, bundle))
    }

    async fn snapshot(&self, cursor: &JobCursor) -> Result<RelaySnapshot, Fault> {
        let Some(shard) = self.relay.shard(&self.store.namespace, &cursor.shard).await.map_err(store_fault)? else {
            return Ok(RelaySnapshot { shard: None, holder: Holder::Revoked, silence: Duration::MAX });
        };
        let job = shard.jobs[cursor.job as usize].lock().await;
        Ok(RelaySnapshot { shard: Some(Arc::clone(&shard)), holder: job.holder.clone(), silence: job.silence() })
    }

    async fn current_objects(&self, shard: &str) -> Result<ShardObjects, Fault> {
        let terms = format!(",{SHARD_LABEL}={shard}");
        let mut shards = by_shard(self.jobs.current(&terms).await?, self.pods.current(&terms).await?);
        Ok(ShardObjects { is_current: true, ..shards.remove(shard).unwrap_or_default() })
    }
}

#[async_trait]
impl JobManager for Site {
    async fn reach(&self) -> Result<(), Fault> {
        match call(self.jobs.api.list_metadata(&self.selector("").limit(1))).await {
            Ok(_) => Ok(()),
            Err(fault) if fault.closes_site() => Err(fault),
            Err(fault) => Err(Fault { kind: FaultKind::LoginRefused, ..fault }),
        }
    }

    /// Each stray shard is deleted by its name. A deletion of "all others" could take effect late, and hit newer
    /// shards.
    async fn prepare(&self, keep: &[ShardName]) -> Result<SiteInfo, Fault> {
        let mut strays = BTreeSet::new();
        strays.extend(self.list_shards::<Job>().await?);
        strays.extend(self.list_shards::<Pod>().await?);
        strays.extend(self.list_shards::<Secret>().await?);
        strays.retain(|name| !keep.iter().any(|shard| **shard == **name));
        for stray in strays {
            self.delete_shard(&stray).await?;
        }
        Ok(SiteInfo::default())
    }

    async fn submit(&self, bundle: Bundle<'_>) -> (Submission, Transfer) {
        let submit = async |job| {
            let _turn = self.sequencer.turn().await;
            match call(self.jobs.api.create(&PostParams::default(), &job)).await {
                Ok(_) => Submission::Accepted(ids(bundle.intent).collect()),
                Err(fault) if fault.closes_site() => Submission::Unknown(fault),
                Err(fault) => Submission::Refused(fault),
            }
        };
        let submission = match self.stage(&bundle).await {
            Ok(job) => submit(job).await,
            Err(fault) => Submission::NotSent(fault),
        };
        (submission, Transfer::default())
    }

    /// Every job counts as found. If the Job was never created, its jobs are polled as ended, and we take them back.
    /// So a Job that is created late runs no task.
    async fn look_up(&self, intent: &Intent) -> Result<Vec<Option<JobId>>, Fault> {
        Ok(ids(intent).map(Some).collect())
    }

    async fn send(&self, jobs: &[JobMessages]) -> Result<Vec<Option<Claim>>, Fault> {
        let mut claims = Vec::new();
        for job in jobs {
            claims.push(match self.relay.shard(&self.store.namespace, &job.shard).await {
                Ok(Some(shard)) => shard.send(job).await.ok(),
                Ok(None) => Some(Claim::Revoked),
                Err(_) => None,
            });
        }
        Ok(claims)
    }

    async fn poll(&self, cursors: Vec<JobCursor>, _: bool) -> Result<PollResult, Fault> {
        // Holders are read before the pods are listed, so a pod that holds a job and is not listed has really gone.
        let mut snapshots = Vec::new();
        for cursor in &cursors {
            snapshots.push(self.snapshot(cursor).await?);
        }
        let _turn = self.sequencer.turn().await;
        let mut shards = by_shard(self.jobs.recent().await?, self.pods.recent().await?);

        let mut observations = Vec::new();
        let mut budget = JOURNAL_BUDGET;
        for (cursor, snapshot) in cursors.iter().zip(&snapshots) {
            let RelaySnapshot { shard, holder, .. } = snapshot;
            let objects = shards.entry(cursor.shard.to_string()).or_default();
            // A watch lags, so only a list can show that something is not there.
            if !objects.is_current && objects.evidence(cursor.job, snapshot).has_vanished() {
                *objects = self.current_objects(&cursor.shard).await?;
            }
            let mut evidence = objects.evidence(cursor.job, snapshot);
            if evidence.awaits_pod() {
                evidence.refusal = self.refusals.of(&cursor.shard, evidence.is_suspended()).await;
            }
            if evidence.lingers() {
                self.delete_pods(&cursor.shard, &[&cursor.job.to_string()]).await?;
            }
            let pods = evidence.pods;
            let status = evidence.status();

            let mut observation = JobObservation::new(cursor.clone(), status.state, Claim::Revoked);
            observation.reason = status.reason;
            observation.launched_ms = pods.iter().filter_map(|pod| launched_ms(pod)).min();
            if *holder != Holder::Revoked {
                observation.fault = status.fault;
            }
            if let Some(shard) = shard {
                let mut job = shard.jobs[cursor.job as usize].lock().await;
                observe_relay(&mut observation, &mut job, pods, &mut budget);
            }
            // A pod that cannot start, such as one whose image cannot be pulled, is no node's fault.
            if observation.fault.as_ref().is_some_and(|fault| fault.kind != FaultKind::CannotStart) {
                observation.node =
                    pods.first().and_then(|pod| pod.spec.as_ref()?.node_name.clone()).unwrap_or_default();
            }
            observations.push(observation);
        }
        Ok(PollResult {
            site_now_ms: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64,
            jobs: observations,
            query: Query::Answered,
        })
    }

    async fn cancel(&self, ids: &[JobId]) -> Result<(), Fault> {
        let mut shards = BTreeMap::<_, Vec<_>>::new();
        for (shard, index) in ids.iter().filter_map(|id| id.split_once('/')) {
            shards.entry(shard).or_default().push(index);
        }
        let _turn = self.sequencer.turn().await;
        for (shard, indexes) in shards {
            self.delete_pods(shard, &indexes).await?;
        }
        Ok(())
    }

    async fn remove(&self, shard: &ShardName) -> Result<(), Fault> {
        self.delete_shard(shard).await?;
        self.relay.forget(&self.store.namespace, shard).await.map_err(store_fault)
    }

    async fn leave(&self, _: &Keep) -> Result<(), Fault> {
        self.delete("").await
    }

    fn site_files(&self) -> Option<&dyn SiteFiles> {
        None
    }
}
