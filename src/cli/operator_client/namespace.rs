//! Writes uploads, and lists and frees a namespace's part of the store, with the key that the operator gives to whoever can annotate a Sweep or a pool.

use std::time::Instant;

use anyhow::{Context, anyhow, bail};
use bytes::Bytes;
use http::{Method, StatusCode};
use kube::api::{ApiResource, DynamicObject, ListParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use reqwest::Response;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::sync::Mutex;

use super::route::{Route, accepted};
use super::sweep::Lines;
use super::unseen::FirstStatus;
use crate::api::{BackendPool, KEY_RENEWAL, Sweep};
use crate::cli::BadInput;
use crate::server::{TICKET_HEADER, namespace_path, ticket_name};

/// Tickets are asked for below any upload's name, and their keys hold for the whole namespace.
const TICKET: &str = "/uploads/any/ticket";
const RIGHTS_NEEDED: &str = "this command needs the right to write Sweeps or BackendPools in its namespace";

/// A pool or a Sweep that an operator has seen. Its status has the operator's URL, and annotating it proves the user's
/// right to upload.
struct ServedObject {
    api: Api<DynamicObject>,
    plural: String,
    name: String,
    url: String,
    certificate: Option<String>,
}

pub struct NamespaceClient {
    route: Route,
    client: Client,
    namespace: String,
    path: String,
    /// The current key, and the time at which it was requested.
    key: Mutex<Option<(String, Instant)>>,
}

/// Finds at most one pool and one Sweep. One of each is enough, because rights are granted by kind.
async fn served_objects(client: &Client, namespace: &str) -> anyhow::Result<Vec<ServedObject>> {
    let mut first_status = FirstStatus::new();
    loop {
        let mut found = Vec::new();
        let mut has_objects = false;
        let mut refusal = None;
        for kind in [ApiResource::erase::<BackendPool>(&()), ApiResource::erase::<Sweep>(&())] {
            let api = Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &kind);
            match api.list(&ListParams::default()).await {
                Ok(objects) => {
                    has_objects |= !objects.items.is_empty();
                    found.extend(objects.iter().find_map(|object| ServedObject::new(&api, &kind, object)));
                }
                Err(error) => refusal = Some(error),
            }
        }
        if !found.is_empty() {
            return Ok(found);
        }
        if has_objects && first_status.may_yet_come().await {
            continue;
        }
        if let Some(refusal) = refusal {
            return Err(refusal).context(RIGHTS_NEEDED);
        }
        let remedy = if has_objects { "is one running?" } else { "apply one first" };
        bail!(BadInput(format!("no operator has seen a pool or a Sweep in the namespace {namespace}; {remedy}")));
    }
}

impl ServedObject {
    fn new(api: &Api<DynamicObject>, kind: &ApiResource, object: &DynamicObject) -> Option<Self> {
        let status = &object.data["status"];
        Some(Self {
            api: api.clone(),
            plural: kind.plural.clone(),
            name: object.name_any(),
            url: status["operatorUrl"].as_str()?.into(),
            certificate: status["operatorCertificate"].as_str().map(String::from),
        })
    }

    async fn annotate(&self, annotation: &str, value: Option<&str>) -> kube::Result<()> {
        let patch = Patch::Merge(json!({"metadata": {"annotations": {annotation: value}}}));
        self.api.patch_metadata(&self.name, &PatchParams::default(), &patch).await.map(drop)
    }
}

impl NamespaceClient {
    pub async fn new(client: Client, namespace: &str) -> anyhow::Result<Self> {
        let served = served_objects(&client, namespace).await?;
        let route = Route::new(&client, &served[0].url, served[0].certificate.as_deref()).await?;
        let path = namespace_path(namespace);
        let connected = Self { route, client, namespace: namespace.into(), path, key: Mutex::default() };
        connected.key(None).await?;
        Ok(connected)
    }

    async fn send(&self, method: Method, rest: &str, proof: &str, body: Bytes) -> anyhow::Result<Response> {
        self.route.send(method, &format!("{}{rest}", self.path), &[(TICKET_HEADER, proof)], body).await
    }

    /// Gets a ticket from the operator, proves write access by annotating an object with the ticket's name, and then
    /// exchanges the ticket for a key.
    async fn obtain_key(&self) -> anyhow::Result<String> {
        let objects = served_objects(&self.client, &self.namespace).await?;
        let mut refusal = anyhow!(RIGHTS_NEEDED);
        let ticket = accepted(self.send(Method::POST, TICKET, "", Bytes::new()).await?).await?.text().await?;
        let annotation = ticket_name(ticket.as_bytes());
        for object in objects {
            if let Err(error) = object.annotate(&annotation, Some("upload")).await {
                refusal = anyhow!(error).context(RIGHTS_NEEDED);
            } else {
                let redeem = format!("{TICKET}/{}/{}", object.plural, object.name);
                let answer = self.send(Method::POST, &redeem, &ticket, Bytes::new()).await;
                let _ = object.annotate(&annotation, None).await;
                return Ok(accepted(answer?).await?.text().await?);
            }
        }
        Err(refusal)
    }

    /// Returns a key other than `refused`. A key is renewed before it expires, because a refusal in the middle of a
    /// large body may arrive as a broken connection.
    async fn key(&self, refused: Option<&str>) -> anyhow::Result<String> {
        let mut held = self.key.lock().await;
        let now = Instant::now();
        match &*held {
            Some((key, since)) if Some(key.as_str()) != refused && now - *since < KEY_RENEWAL => Ok(key.clone()),
            _ => {
                let key = self.obtain_key().await?;
                *held = Some((key.clone(), now));
                Ok(key)
            }
        }
    }

    async fn call(&self, method: Method, rest: &str, body: Bytes) -> anyhow::Result<Response> {
        let key = self.key(None).await?;
        let mut response = self.send(method.clone(), rest, &key, body.clone()).await?;
        if response.status() == StatusCode::FORBIDDEN {
            response = self.send(method, rest, &self.key(Some(&key)).await?, body).await?;
        }
        accepted(response).await
    }

    pub async fn get<T: DeserializeOwned>(&self, rest: &str) -> anyhow::Result<T> {
        Ok(serde_json::from_slice(&self.call(Method::GET, rest, Bytes::new()).await?.bytes().await?)?)
    }

    pub async fn post(&self, rest: &str, body: Vec<u8>) -> anyhow::Result<Bytes> {
        Ok(self.call(Method::POST, rest, body.into()).await?.bytes().await?)
    }

    pub async fn lines(&self, rest: &str) -> anyhow::Result<Lines> {
        Ok(Lines::of(self.call(Method::GET, rest, Bytes::new()).await?))
    }
}
