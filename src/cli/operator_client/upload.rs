//! Writes an upload, with the key that the operator gives to whoever can annotate a Sweep or a pool.

use std::time::Instant;

use anyhow::{Context, anyhow, bail};
use bytes::Bytes;
use http::{Method, StatusCode};
use kube::api::{ApiResource, DynamicObject, ListParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use reqwest::Response;
use serde_json::json;
use tokio::sync::Mutex;

use super::route::{Route, accepted};
use crate::api::{BackendPool, KEY_RENEWAL, Sweep};
use crate::cli::BadInput;
use crate::server::{TICKET_HEADER, ticket_name, upload_path};

const NEEDS: &str = "an upload needs the right to write Sweeps or BackendPools in its namespace";

/// A pool or a Sweep that an operator has seen.
struct Witness {
    api: Api<DynamicObject>,
    plural: String,
    name: String,
    url: String,
}

pub struct UploadClient {
    route: Route,
    client: Client,
    namespace: String,
    path: String,
    /// With when it was asked for.
    key: Mutex<Option<(String, Instant)>>,
}

/// One of each kind at most, since rights go by kind.
async fn witnesses(client: &Client, namespace: &str) -> anyhow::Result<Vec<Witness>> {
    let (mut found, mut refusal) = (Vec::new(), None);
    for kind in [ApiResource::erase::<BackendPool>(&()), ApiResource::erase::<Sweep>(&())] {
        let api = Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &kind);
        match api.list(&ListParams::default()).await {
            Ok(objects) => found.extend(objects.iter().find_map(|object| {
                let url = object.data["status"]["operatorUrl"].as_str()?.into();
                Some(Witness { api: api.clone(), plural: kind.plural.clone(), name: object.name_any(), url })
            })),
            Err(error) => refusal = Some(error),
        }
    }
    match refusal {
        _ if !found.is_empty() => Ok(found),
        Some(refusal) => Err(refusal).context(NEEDS),
        None => bail!(BadInput(format!(
            "no operator has seen a pool or a Sweep in the namespace {namespace}; apply one first"
        ))),
    }
}

impl Witness {
    async fn annotate(&self, annotation: &str, value: Option<&str>) -> kube::Result<()> {
        let patch = Patch::Merge(json!({"metadata": {"annotations": {annotation: value}}}));
        self.api.patch_metadata(&self.name, &PatchParams::default(), &patch).await.map(drop)
    }
}

impl UploadClient {
    pub async fn new(client: Client, namespace: &str, name: &str) -> anyhow::Result<Self> {
        let route = Route::new(&client, &witnesses(&client, namespace).await?[0].url).await?;
        let (namespace, path) = (namespace.into(), upload_path(namespace, name));
        let port = Self { route, client, namespace, path, key: Mutex::default() };
        port.key(None).await?;
        Ok(port)
    }

    async fn send(&self, method: Method, rest: &str, proof: &str, body: Bytes) -> anyhow::Result<Response> {
        self.route.send(method, &format!("{}{rest}", self.path), &[(TICKET_HEADER, proof)], body).await
    }

    async fn earn_key(&self) -> anyhow::Result<String> {
        let (witnesses, mut refusal) = (witnesses(&self.client, &self.namespace).await?, anyhow!(NEEDS));
        let ticket = accepted(self.send(Method::POST, "/ticket", "", Bytes::new()).await?).await?.text().await?;
        let annotation = ticket_name(ticket.as_bytes());
        for witness in witnesses {
            if let Err(error) = witness.annotate(&annotation, Some("upload")).await {
                refusal = anyhow!(error).context(NEEDS);
            } else {
                let redeem = format!("/ticket/{}/{}", witness.plural, witness.name);
                let answer = self.send(Method::POST, &redeem, &ticket, Bytes::new()).await;
                let _ = witness.annotate(&annotation, None).await;
                return Ok(accepted(answer?).await?.text().await?);
            }
        }
        Err(refusal)
    }

    /// It is renewed early, since a refusal in the middle of a large body may arrive as a broken connection.
    async fn key(&self, refused: Option<&str>) -> anyhow::Result<String> {
        let (mut held, now) = (self.key.lock().await, Instant::now());
        match &*held {
            Some((key, since)) if Some(key.as_str()) != refused && now - *since < KEY_RENEWAL => Ok(key.clone()),
            _ => Ok(held.insert((self.earn_key().await?, now)).0.clone()),
        }
    }

    pub async fn call(&self, method: Method, rest: &str, body: Bytes) -> anyhow::Result<Bytes> {
        let key = self.key(None).await?;
        let mut response = self.send(method.clone(), rest, &key, body.clone()).await?;
        if response.status() == StatusCode::FORBIDDEN {
            response = self.send(method, rest, &self.key(Some(&key)).await?, body).await?;
        }
        Ok(accepted(response).await?.bytes().await?)
    }
}
