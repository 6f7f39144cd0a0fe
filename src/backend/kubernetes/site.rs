//! The job manager of one namespace's Jobs.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Debug;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use k8s_openapi::ByteString;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Event, Pod, Secret};
use kube::api::{DeleteParams, ListParams, PostParams};
use kube::{Api, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Relay;
use super::manifest::{self, SHARD_LABEL, SITE_LABEL, TOKEN_KEY};
use super::pods::{Evidence, INDEX_LABEL, image};
use crate::backend::job_script::job_fault;
use crate::backend::{Bundle, ConnectParams, JobManager, SiteFiles};
use crate::engine::{JobCursor, JobMessages, JobObservation, PollResult, SchedulerState, SiteInfo, Submission};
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

pub struct Site {
    id: SiteId,
    relay: Arc<Relay>,
    store: NamespaceStore,
    sequencer: Sequencer,
    jobs: Api<Job>,
    pods: Api<Pod>,
    secrets: Api<Secret>,
    events: Api<Event>,
}

/// A refusal is `SubmissionRefused`. Anything else says nothing of whether the call took effect.
async fn call<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T, Fault> {
    let (kind, words) = match tokio::time::timeout(DEADLINE, call).await {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(kube::Error::Api(status))) if matches!(status.code, 400 | 403 | 422) => {
            (FaultKind::SubmissionRefused, status.message)
        }
        Ok(Err(error)) => (FaultKind::Unreachable, error.to_string()),
        Err(_) => (FaultKind::Unreachable, "no answer".into()),
    };
    Err(Fault::new(kind, format!("the API server: {}", clip(&words, 700))))
}

fn unstored(error: store::Error) -> Fault {
    Fault::new(FaultKind::FilesFailed, error.to_string())
}

fn typed<K: DeserializeOwned>(object: Value) -> Result<K, Fault> {
    serde_json::from_value(object).map_err(|error| Fault::new(FaultKind::SubmissionRefused, error.to_string()))
}

fn ids(intent: &Intent) -> impl Iterator<Item = JobId> {
    (0..intent.packs.len()).map(|index| format!("{}/{index}", intent.shard).into())
}

async fn shards<K: Clone + DeserializeOwned + Debug>(api: &Api<K>, which: &ListParams) -> Result<Vec<String>, Fault> {
    let objects = call(api.list_metadata(which)).await?.into_iter();
    Ok(objects.filter_map(|object| object.metadata.labels?.remove(SHARD_LABEL)).collect())
}

impl Site {
    pub fn new(relay: &Arc<Relay>, ConnectParams { site, frontends, pace, store, .. }: ConnectParams<'_>) -> Self {
        let (client, namespace) = (|| relay.client.clone(), &store.namespace);
        Self {
            id: site.clone(),
            relay: Arc::clone(relay),
            store: store.clone(),
            sequencer: frontends.sequencer(site.to_string(), pace),
            jobs: Api::namespaced(client(), namespace),
            pods: Api::namespaced(client(), namespace),
            secrets: Api::namespaced(client(), namespace),
            events: Api::namespaced(client(), namespace),
        }
    }

    /// `more` is further terms, each after a comma.
    fn ours(&self, more: &str) -> ListParams {
        ListParams::default().labels(&format!("{SITE_LABEL}={}{more}", self.id))
    }

    /// With no grace, since a pod of a dead node would stay for ever.
    async fn delete(&self, which: &str) -> Result<(), Fault> {
        let (which, how) = (self.ours(which), DeleteParams::background());
        call(self.jobs.delete_collection(&how, &which)).await?;
        call(self.pods.delete_collection(&how.clone().grace_period(0), &which)).await?;
        call(self.secrets.delete_collection(&how, &which)).await.map(drop)
    }

    async fn delete_shard(&self, shard: &str) -> Result<(), Fault> {
        self.delete(&format!(",{SHARD_LABEL}={shard}")).await
    }

    /// The token's Secret comes before the Job, whose pods would otherwise back off for want of it.
    async fn stage(&self, bundle: &Bundle<'_>) -> Result<Job, Fault> {
        let (intent, namespace) = (bundle.intent, &self.store.namespace);
        let relayed = Relayed {
            step: intent.step.clone(),
            job_spec: ByteString(JobSpec { secrets: Vec::new(), ..bundle.job_spec() }.encode()),
            packs: bundle.packs().map(ByteString).collect(),
            items: bundle.items(intent.packs.iter().flatten()),
        };
        self.store.put_relayed(&intent.shard, &relayed).await.map_err(unstored)?;
        let token = json!({TOKEN_KEY: self.relay.token(namespace, &intent.shard).to_string()});
        let secret = typed(json!({"metadata": manifest::metadata(intent), "immutable": true, "stringData": token}))?;
        call(self.secrets.create(&PostParams::default(), &secret)).await?;
        typed(manifest::job(&self.relay, namespace, bundle))
    }

    /// By the name of each Job that could not make a pod.
    async fn refusals(&self) -> HashMap<String, String> {
        let events =
            call(self.events.list(&ListParams::default().fields("reason=FailedCreate,involvedObject.kind=Job"))).await;
        events.into_iter().flatten().filter_map(|event| event.involved_object.name.zip(event.message)).collect()
    }
}

#[async_trait]
impl JobManager for Site {
    async fn reach(&self) -> Result<(), Fault> {
        let listed = call(self.jobs.list_metadata(&self.ours("").limit(1))).await;
        listed
            .map(drop)
            .map_err(|fault| if fault.closes_site() { fault } else { Fault { kind: FaultKind::LoginRefused, ..fault } })
    }

    /// Each stray is deleted by its name, since a deletion of all others could take effect when there are newer ones.
    async fn prepare(&self, keep: &[ShardName]) -> Result<SiteInfo, Fault> {
        let all = self.ours("");
        let found =
            [shards(&self.jobs, &all).await?, shards(&self.pods, &all).await?, shards(&self.secrets, &all).await?];
        let kept = |name: &String| keep.iter().any(|shard| **shard == **name);
        for stray in found.into_iter().flatten().filter(|name| !kept(name)).collect::<BTreeSet<_>>() {
            self.delete_shard(&stray).await?;
        }
        Ok(SiteInfo::default())
    }

    async fn submit(&self, bundle: Bundle<'_>) -> (Submission, Transfer) {
        let submit = async |job| {
            let _turn = self.sequencer.turn().await;
            match call(self.jobs.create(&PostParams::default(), &job)).await {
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

    /// A Job that was never made reads as one that has ended. If it comes late, its jobs have been taken back.
    async fn look_up(&self, intent: &Intent) -> Result<Vec<Option<JobId>>, Fault> {
        Ok(ids(intent).map(Some).collect())
    }

    async fn send(&self, mail: &[JobMessages]) -> Result<Vec<Option<Claim>>, Fault> {
        let mut claims = Vec::new();
        for mail in mail {
            claims.push(match self.relay.shard(&self.store.namespace, &mail.shard).await {
                Ok(Some(shard)) => shard.send(mail).await.ok(),
                Ok(None) => Some(Claim::Revoked),
                Err(_) => None,
            });
        }
        Ok(claims)
    }

    async fn poll(&self, cursors: Vec<JobCursor>) -> Result<PollResult, Fault> {
        // A holder is read before the pods are, so a pod that it names and that is not listed has really gone.
        let mut before = Vec::new();
        for cursor in &cursors {
            let shard = self.relay.shard(&self.store.namespace, &cursor.shard).await.map_err(unstored)?;
            let (mut holder, mut silence) = (Holder::Revoked, Duration::MAX);
            if let Some(shard) = &shard {
                let job = shard.jobs[cursor.job as usize].lock().await;
                (holder, silence) = (job.holder.clone(), job.silence());
            }
            before.push((shard, holder, silence));
        }
        let _turn = self.sequencer.turn().await;
        let jobs: HashMap<_, _> =
            call(self.jobs.list(&self.ours(""))).await?.into_iter().map(|job| (job.name_any(), job)).collect();
        let (listed, mut pods) = (call(self.pods.list(&self.ours(""))).await?, HashMap::<_, Vec<_>>::new());
        for pod in &listed {
            let place = pod
                .labels()
                .get(SHARD_LABEL)
                .zip(pod.labels().get(INDEX_LABEL).and_then(|index| index.parse::<u32>().ok()));
            place.into_iter().for_each(|(shard, index)| pods.entry((shard.as_str(), index)).or_default().push(pod));
        }

        let (mut observations, mut refusals, mut budget) = (Vec::new(), None, JOURNAL_BUDGET);
        for (cursor, (shard, holder, silence)) in cursors.iter().zip(&before) {
            let pods = pods.get(&(&cursor.shard, cursor.job)).map_or(&[][..], Vec::as_slice);
            let mut evidence = Evidence {
                holder,
                silence: *silence,
                index: cursor.job,
                job: jobs.get(&*cursor.shard),
                pods,
                refusal: None,
            };
            if evidence.awaits_pod() && !evidence.is_suspended() && refusals.is_none() {
                refusals = Some(self.refusals().await);
            }
            evidence.refusal = refusals.as_ref().and_then(|refusals| refusals.get(&*cursor.shard)).map(String::as_str);
            let (state, node) = (evidence.state(), pods.first().and_then(|pod| pod.spec.as_ref()?.node_name.clone()));
            let mut seen = JobObservation::new(cursor.clone(), state.standing, Claim::Revoked);
            (seen.fault, seen.reason) = (state.fault.filter(|_| *holder != Holder::Revoked), state.cause);
            if let Some(shard) = shard {
                let mut job = shard.jobs[cursor.job as usize].lock().await;
                if let Holder::Pod { name, .. } = &job.holder {
                    let told = pods.iter().find(|pod| pod.name_any() == *name).and_then(|pod| image(pod));
                    job.image = job.image.take().or(told);
                }
                // A success must be known to be in the right image, and a runner can be quicker than its kubelet.
                let (image, ended) = (job.image.clone(), seen.scheduler == SchedulerState::Ended);
                let unread = if image.is_some() || ended { job.journal.from(cursor.offset) } else { &[] };
                let (mut entries, taken) = journal::read(&unread[..unread.len().min(budget)], false);
                if let Some(image) = image.filter(|_| entries.iter().any(|entry| matches!(entry, Entry::End(_)))) {
                    entries.insert(0, image);
                }
                (seen.more, budget) = (unread.len() > budget, budget - taken);
                (seen.claim, seen.entries, seen.offset) = (job.claim(), entries, cursor.offset + taken as u64);
                if seen.scheduler == SchedulerState::Ended {
                    job.dismiss();
                }
                seen.reason = job.eviction.clone().map(Into::into).or(seen.reason);
                seen.fault = job.failure.as_deref().and_then(job_fault).or(seen.fault);
            }
            // An image that cannot be pulled is no node's fault.
            seen.node = node
                .filter(|_| seen.fault.as_ref().is_some_and(|fault| fault.kind != FaultKind::CannotStart))
                .unwrap_or_default();
            observations.push(seen);
        }
        Ok(PollResult {
            site_now_ms: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64,
            jobs: observations,
        })
    }

    async fn cancel(&self, ids: &[JobId]) -> Result<(), Fault> {
        let mut shards = BTreeMap::<_, Vec<_>>::new();
        ids.iter()
            .filter_map(|id| id.split_once('/'))
            .for_each(|(shard, index)| shards.entry(shard).or_default().push(index));
        let _turn = self.sequencer.turn().await;
        for (shard, indexes) in shards {
            let which = self.ours(&format!(",{SHARD_LABEL}={shard},{INDEX_LABEL} in ({})", indexes.join(",")));
            call(self.pods.delete_collection(&DeleteParams::default(), &which)).await?;
        }
        Ok(())
    }

    async fn remove(&self, shard: &ShardName) -> Result<(), Fault> {
        self.delete_shard(shard).await?;
        self.relay.forget(&self.store.namespace, shard).await.map_err(unstored)
    }

    async fn leave(&self, _: bool) -> Result<(), Fault> {
        self.delete("").await
    }

    fn site_files(&self) -> Option<&SiteFiles> {
        None
    }
}
