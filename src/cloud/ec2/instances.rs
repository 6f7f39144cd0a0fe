//! Launches, lists and terminates one owner's instances.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use tokio::time::Instant;

use super::client::Client;
use super::failure::{Cause, Failure};
use super::replies::{Launched, Page, Reservation, Terminated};
use super::{LAG, requests};
use crate::api;
use crate::cloud::{Owner, Provider};
use crate::engine::{Instance, Launch};
use crate::fault::{Fault, FaultKind};
use crate::names::{InstanceId, WorkerName};

/// EC2's limit on user data, in bytes before base64 encoding.
const LONGEST_USER_DATA: usize = 16 << 10;
pub const MOST_PAGES: usize = 100;
const TERMINATED_AT_ONCE: usize = 100;

pub struct Instances {
    client: Client,
    spec: api::Ec2,
    owner: Owner,
    /// When each recent launch was sent, for launches that may have made a VM which is not listed yet.
    recent: Mutex<BTreeMap<WorkerName, Instant>>,
}

fn failed(message: impl Into<String>) -> Fault {
    Fault::new(FaultKind::CloudFailed, message)
}

impl Instances {
    pub fn new(client: Client, spec: api::Ec2, owner: Owner) -> Self {
        Self { client, spec, owner, recent: Mutex::default() }
    }

    fn recent(&self) -> MutexGuard<'_, BTreeMap<WorkerName, Instant>> {
        let mut recent = self.recent.lock().unwrap_or_else(PoisonError::into_inner);
        recent.retain(|_, sent| sent.elapsed().as_secs_f64() < LAG);
        recent
    }

    async fn describe(&self, worker: Option<&WorkerName>) -> Result<Vec<Instance>, Fault> {
        let public = self.spec.use_public_address == Some(true);
        // Instances are collected by ID, since pages may overlap when instances come and go between them.
        let mut found = BTreeMap::new();
        let mut token = None;
        for _ in 0..MOST_PAGES {
            let page: Page = self.client.call(&requests::describe(&self.owner, worker, token.as_deref())).await?;
            let all = page.reservation_set.item.iter().flat_map(|reservation| &reservation.instances_set.item);
            let ours = all.filter_map(|instance| instance.owned_by(&self.owner, public));
            let wanted = ours.filter(|instance| worker.is_none_or(|worker| *worker == instance.worker));
            found.extend(wanted.map(|instance| (instance.id.clone(), instance)));
            token = page.next_token.filter(|token| !token.is_empty());
            if token.is_none() {
                return Ok(found.into_values().collect());
            }
        }
        Err(failed(format!("DescribeInstances: no end after {MOST_PAGES} pages; check the cloud's health")))
    }

    async fn run_in(&self, subnet: Option<&str>, worker: &WorkerName, user_data: &[u8]) -> Result<InstanceId, Failure> {
        let request = requests::run(&self.spec, &self.owner, worker, subnet, user_data);
        let reply: Reservation<Launched> = match self.client.call(&request).await {
            // The option is sent only when it is needed, because Eucalyptus refuses every parameter that it does not know.
            Err(failure) if failure.cause() == Some(Cause::TagKey) => {
                self.client.call(&request.with_tags_hidden()).await?
            }
            answered => answered?,
        };
        let id = reply.instances_set.item.first().map(|instance| &instance.instance_id).filter(|id| !id.is_empty());
        id.map(Into::into).ok_or_else(|| Failure::Unanswered(failed("RunInstances: the reply names no instance")))
    }

    async fn run(&self, worker: &WorkerName, user_data: &[u8]) -> Result<InstanceId, Failure> {
        let mut subnets = self.spec.subnet_ids.iter().flatten().map(String::as_str);
        let mut outcome = self.run_in(subnets.next(), worker, user_data).await;
        for subnet in subnets {
            if outcome.as_ref().err().and_then(Failure::cause) != Some(Cause::NoCapacity) {
                break;
            }
            outcome = self.run_in(Some(subnet), worker, user_data).await;
        }
        outcome
    }

    async fn terminate_batch(&self, ids: &[InstanceId]) -> Result<(), Failure> {
        match self.client.call::<Terminated>(&requests::terminate(ids)).await {
            Err(failure) if ids.len() == 1 && failure.cause() == Some(Cause::NoSuchInstance) => Ok(()),
            outcome => outcome.map(drop),
        }
    }
}

#[async_trait]
impl Provider for Instances {
    /// A client token alone cannot prevent a second VM. On AWS a token holds only within one zone, so a repeated launch
    /// could succeed in a subnet that was full before, although the next subnet already has the VM. Other clouds ignore
    /// the token. So the worker is looked up first, and no launch is sent while the VM of an earlier launch could still
    /// be unlisted.
    async fn launch(&self, worker: &WorkerName, user_data: &[u8]) -> Launch {
        if user_data.len() > LONGEST_USER_DATA {
            let message = format!(
                "the user data has {} bytes with our watchdog, and EC2 takes {LONGEST_USER_DATA}; shorten that of \
                 spec.workers.userDataSecretRef, or move some of it into the image",
                user_data.len()
            );
            return Launch::Refused(Fault::new(FaultKind::LaunchRefused, message));
        }
        // This is read before the look-up, because the look-up may show the cloud as it was when the call began.
        let may_be_unlisted = self.recent().contains_key(worker);
        match self.describe(Some(worker)).await.map(|found| found.into_iter().next()) {
            Ok(Some(instance)) => return Launch::Accepted(instance.id),
            Ok(None) => {}
            Err(fault) if may_be_unlisted => return Launch::Unknown(fault),
            Err(fault) => return Launch::Refused(fault),
        }
        // The launch is recorded before it is sent, in case this future is dropped.
        if may_be_unlisted || self.recent().insert(worker.clone(), Instant::now()).is_some() {
            return Launch::Unknown(failed(format!(
                "an earlier launch of {worker} may have made a VM, not yet listed"
            )));
        }
        let outcome = self.run(worker, user_data).await;
        if outcome.as_ref().is_err_and(Failure::did_nothing) {
            self.recent().remove(worker);
        } else {
            self.recent().insert(worker.clone(), Instant::now());
        }
        match outcome {
            Ok(id) => Launch::Accepted(id),
            Err(failure) if failure.did_nothing() => Launch::Refused(failure.into()),
            Err(failure) => Launch::Unknown(failure.into()),
        }
    }

    async fn list(&self) -> Result<Vec<Instance>, Fault> {
        self.describe(None).await
    }

    async fn terminate(&self, ids: &[InstanceId]) -> Result<(), Fault> {
        let mut outcome = Ok(());
        for batch in ids.chunks(TERMINATED_AT_ONCE) {
            let Err(failure) = self.terminate_batch(batch).await else { continue };
            match failure.cause() {
                // One instance that is unknown or protected fails the call for the others too.
                Some(Cause::NoSuchInstance | Cause::Permission | Cause::BadRequest) if batch.len() > 1 => {
                    for one in batch.chunks(1) {
                        outcome = outcome.and(self.terminate_batch(one).await);
                    }
                }
                _ => outcome = outcome.and(Err(failure)),
            }
        }
        Ok(outcome?)
    }
}
