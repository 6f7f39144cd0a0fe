//! Reads what the store has of a Sweep, with the key that the operator writes on that Sweep.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, bail};
use async_trait::async_trait;
use bytes::Bytes;
use http::{Method, StatusCode};
use kube::{Api, Client, ResourceExt};
use reqwest::Response;
use tokio::sync::Mutex;

use super::route::{Route, accepted};
use super::unseen::FirstStatus;
use crate::api::{KEY_ANNOTATION, Sweep, SweepSpec};
use crate::names::{StepId, SweepName};
use crate::record::{ArchiveRef, Setups};
use crate::server::{TICKET_HEADER, UID_HEADER, sweep_path};
use crate::space::{Inputs, Trial};
use crate::store::{self, Records};

/// How many times a new key is asked for. With the pauses, that outlasts several of the operator's chances to write it.
const KEY_REQUESTS: u32 = 100;
const KEY_REQUEST_PAUSE: Duration = Duration::from_millis(300);
/// How many keys one call tries. Only a restart of the operator can void a new key, so a few are enough.
const KEYS_PER_CALL: u32 = 4;

pub struct SweepClient {
    route: Route,
    sweeps: Api<Sweep>,
    name: String,
    uid: String,
    path: String,
    key: Mutex<String>,
}

fn key_of(sweep: &impl ResourceExt) -> String {
    let key = sweep.annotations().get(KEY_ANNOTATION);
    key.filter(|key| key.bytes().all(|byte| byte.is_ascii_graphic())).cloned().unwrap_or_default()
}

impl SweepClient {
    pub async fn new(sweeps: Api<Sweep>, mut sweep: Sweep) -> anyhow::Result<Self> {
        let name = sweep.name_any();
        let namespace = sweep.namespace().unwrap_or_default();
        let mut first_status = FirstStatus::new();
        let (url, certificate) = loop {
            let status = sweep.status.take().unwrap_or_default();
            if let Some(url) = status.operator_url {
                break (url, status.operator_certificate);
            }
            if !first_status.may_yet_come().await {
                bail!("no operator has seen Sweep {name} yet; is one running?");
            }
            sweep = sweeps.get(&name).await.context("cannot read the Sweep")?;
        };
        let route = Route::new(&Client::from(sweeps.clone()), &url, certificate.as_deref()).await?;
        let path = sweep_path(&namespace, &name);
        Ok(Self { route, sweeps, name, uid: sweep.uid().unwrap_or_default(), path, key: Mutex::new(key_of(&sweep)) })
    }

    async fn send(&self, method: Method, rest: &str, key: &str, body: Bytes) -> anyhow::Result<Response> {
        let headers = [(UID_HEADER, self.uid.as_str()), (TICKET_HEADER, key)];
        self.route.send(method, &format!("{}{rest}", self.path), &headers, body).await
    }

    async fn replace_key(&self, refused: &str) -> anyhow::Result<()> {
        let mut key = self.key.lock().await;
        for _ in 0..KEY_REQUESTS {
            // A concurrent call may have replaced the key already.
            if *key != refused {
                return Ok(());
            }
            accepted(self.send(Method::POST, "/key", "", Bytes::new()).await?).await?;
            *key = key_of(&self.sweeps.get_metadata(&self.name).await.context("cannot read the Sweep")?);
            if *key == refused {
                tokio::time::sleep(KEY_REQUEST_PAUSE).await;
            }
        }
        bail!("the operator's key does not appear on Sweep {}; does something remove {KEY_ANNOTATION}?", self.name)
    }

    async fn open(&self, method: Method, rest: &str, body: Bytes) -> anyhow::Result<Response> {
        accepted(self.send_with_key(method, rest, body).await?).await
    }

    /// Sends a request. If the operator refuses the key, gets a new key and sends the request again.
    async fn send_with_key(&self, method: Method, rest: &str, body: Bytes) -> anyhow::Result<Response> {
        let mut left = KEYS_PER_CALL;
        loop {
            let key = self.key.lock().await.clone();
            let response = self.send(method.clone(), rest, &key, body.clone()).await?;
            left -= 1;
            if response.status() != StatusCode::FORBIDDEN || left == 0 {
                return Ok(response);
            }
            self.replace_key(&key).await?;
        }
    }

    pub async fn get(&self, rest: &str) -> anyhow::Result<Bytes> {
        Ok(self.open(Method::GET, rest, Bytes::new()).await?.bytes().await?)
    }

    /// Whether the Sweep has ended as its spec is now, or has been deleted.
    pub async fn has_ended(&self) -> anyhow::Result<bool> {
        let Some(sweep) = self.sweeps.get_opt(&self.name).await.context("cannot read the Sweep")? else {
            return Ok(true);
        };
        let status = sweep.status.unwrap_or_default();
        Ok(status.completion_time.is_some() && status.observed_generation == sweep.metadata.generation)
    }

    /// The Sweep as the cluster has it now.
    pub async fn object(&self) -> anyhow::Result<Sweep> {
        let sweep = self.sweeps.get_opt(&self.name).await.context("cannot read the Sweep")?;
        sweep
            .filter(|sweep| sweep.uid().as_ref() == Some(&self.uid))
            .with_context(|| format!("Sweep {} was deleted", self.name))
    }

    pub fn name(&self) -> SweepName {
        self.name.as_str().into()
    }

    /// Sends a GET request, and passes each line of the response to `each` as it arrives.
    pub async fn lines(&self, rest: &str, mut each: impl FnMut(&[u8]) -> anyhow::Result<()>) -> anyhow::Result<()> {
        let mut lines = Lines::of(self.open(Method::GET, rest, Bytes::new()).await?);
        while let Some(line) = lines.next().await? {
            each(line)?;
        }
        Ok(())
    }

    /// Sends a query as the body of a POST request, for a query that is too long for a URL.
    pub async fn ask(&self, rest: &str, body: Bytes) -> anyhow::Result<Lines> {
        Ok(Lines::of(self.open(Method::POST, rest, body).await?))
    }

    /// Fetches what can make a step's successes run again: the setups of the pools, and the damaged archives.
    async fn causes(&self, step: &StepId) -> Result<(Setups, BTreeSet<ArchiveRef>), store::Error> {
        let path = format!("/causes{}", step_query(Some(step.name())));
        let body = self.get(&path).await.map_err(store_error)?;
        serde_json::from_slice(&body).map_err(|error| store_error(error.into()))
    }
}

/// Reads the lines of a response as they arrive.
pub struct Lines {
    response: Response,
    bytes: Vec<u8>,
    /// How many of `bytes` have been returned already.
    taken: usize,
}

impl Lines {
    pub(super) fn of(response: Response) -> Self {
        Self { response, bytes: Vec::new(), taken: 0 }
    }

    pub async fn next(&mut self) -> anyhow::Result<Option<&[u8]>> {
        loop {
            if let Some(length) = self.bytes[self.taken..].iter().position(|byte| *byte == b'\n') {
                let start = self.taken;
                self.taken += length + 1;
                return Ok(Some(&self.bytes[start..self.taken]));
            }
            let Some(more) = self.response.chunk().await.context("the answer was cut short")? else { return Ok(None) };
            self.bytes.drain(..std::mem::take(&mut self.taken));
            self.bytes.extend(more);
        }
    }
}

/// Returns the query string that limits a request to one step, or nothing if no step is given.
pub fn step_query(step: Option<&str>) -> String {
    step.map(|step| format!("?step={step}")).unwrap_or_default()
}

fn store_error(error: anyhow::Error) -> store::Error {
    store::Error::Elsewhere(format!("{error:#}"))
}

#[async_trait]
impl Records for SweepClient {
    /// Adds nothing. The operator serves only the uploads of the applied Sweep, and those come with its definition.
    async fn complete(&self, _: &SweepSpec, _: BTreeSet<String>, _: &mut Inputs) -> Result<(), store::Error> {
        Ok(())
    }

    async fn setups(&self, sweep: &SweepName) -> Result<Setups, store::Error> {
        Ok(self.causes(&sweep.main_step()).await?.0)
    }

    async fn trials(&self, _: &SweepName, series: &str) -> Result<Vec<Trial>, store::Error> {
        let body = self.get(&format!("/trials/{series}")).await.map_err(store_error)?;
        serde_json::from_slice(&body).map_err(|error| store_error(error.into()))
    }

    async fn damaged(&self, step: &StepId) -> Result<BTreeSet<ArchiveRef>, store::Error> {
        Ok(self.causes(step).await?.1)
    }

    async fn each_outcome(&self, step: &StepId, each: &mut store::EachOutcome<'_>) -> Result<(), store::Error> {
        let path = format!("/outcomes{}", step_query(Some(step.name())));
        self.lines(&path, |line| Ok(each(serde_json::from_slice(line)?)?)).await.map_err(store_error)
    }

    async fn archive(&self, step: &StepId, archive: &ArchiveRef, offset: u64) -> Result<Bytes, store::Error> {
        let ArchiveRef { shard, job, position, artifact } = archive;
        let query = step_query(Some(step.name()));
        let path = format!("/outputs/{shard}/{job}/{position}/{}/{offset}{query}", artifact.name());
        let response = self.send_with_key(Method::GET, &path, Bytes::new()).await.map_err(store_error)?;
        if response.status() == StatusCode::GONE {
            return Err(store::Error::Artifact(response.text().await.unwrap_or_default().into()));
        }
        let response = accepted(response).await.map_err(store_error)?;
        response.bytes().await.map_err(|error| store_error(error.into()))
    }
}
