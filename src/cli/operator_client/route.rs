//! Sends requests to the operator: through the API server's proxy if it is behind a Service, and otherwise directly.

use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, bail};
use bytes::Bytes;
use http::{Method, StatusCode, Uri};
use kube::Client;
use reqwest::Response;
use tokio::time::timeout;

use crate::cli::BadInput;
use crate::server::service_of;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long to wait for a Service to have an operator behind it. It has none while the leader changes.
const SERVICE_TIMEOUT: Duration = Duration::from_secs(30);

/// The name of the chart's second port of the Service. It leads to a port that the control planes of private GKE and
/// EKS clusters may dial by default.
const FALLBACK_PORT: &str = "fallback";
/// How long the Service's own port is tried alone.
const FALLBACK_DELAY: Duration = Duration::from_secs(1);

pub enum Route {
    /// Through the API server, with the path of the Service's proxy.
    Proxy(Client, String),
    /// Directly, with the operator's URL.
    Direct(reqwest::Client, String),
}

/// The operator's Service, with the port in its URL.
struct Service<'a> {
    name: &'a str,
    namespace: &'a str,
    port: String,
}

impl Service<'_> {
    fn proxy_path(&self, port: &str) -> String {
        format!("/api/v1/namespaces/{}/services/https:{}:{port}/proxy", self.namespace, self.name)
    }

    /// Returns the route through a port of the Service, if the operator answers there.
    async fn try_port(&self, client: &Client, port: &str, delay: Duration) -> anyhow::Result<Route> {
        tokio::time::sleep(delay).await;
        let route = Route::Proxy(client.clone(), self.proxy_path(port));
        let probe = route.send(Method::GET, "/healthz", &[], Bytes::new()).await?;
        let Self { name, namespace, .. } = self;
        let remedy = match probe.status() {
            StatusCode::FORBIDDEN => format!(
                "; an administrator lets you through with `kubectl create rolebinding {name}-users --namespace {namespace} \
                 --role {name}-proxy --group YOUR_GROUP`, or with --user in place of --group"
            ),
            _ => format!("; {}", self.unanswered()),
        };
        accepted(probe).await.with_context(|| format!("cannot reach the operator through the API server{remedy}"))?;
        Ok(route)
    }

    fn unanswered(&self) -> String {
        format!(
            "see whether its pod in the namespace {} is ready. If it is, a firewall or a NetworkPolicy is in the way: allow \
             TCP from the control plane to port {} of the operator's pods",
            self.namespace, self.port
        )
    }

    async fn route(&self, client: &Client) -> anyhow::Result<Route> {
        let mut own = pin!(self.try_port(client, &self.port, Duration::ZERO));
        let mut fallback = pin!(self.try_port(client, FALLBACK_PORT, FALLBACK_DELAY));
        let either = async {
            tokio::select! {
                tried = &mut own => match tried {
                    Ok(route) => Ok(route),
                    Err(error) => timeout(CONNECT_TIMEOUT, fallback).await.ok().and_then(Result::ok).ok_or(error),
                },
                tried = &mut fallback => if tried.is_ok() { tried } else { own.await },
            }
        };
        // kube's client retries an empty Service for minutes. That suits a command under way, but the first request
        // should fail sooner.
        let tried = timeout(SERVICE_TIMEOUT, either).await;
        tried.unwrap_or_else(|_| bail!("the API server gets no answer from the operator; {}", self.unanswered()))
    }
}

impl Route {
    /// `url` and `certificate` are from the status of a Sweep or a pool.
    pub async fn new(client: &Client, url: &str, certificate: Option<&str>) -> anyhow::Result<Self> {
        let parsed = url.parse::<Uri>().ok().filter(|url| url.scheme_str() == Some("https"));
        let parsed = parsed
            .with_context(|| format!("the operator at {url} has no TLS; upgrade it to this command's release"))?;
        if let Some((name, namespace)) = service_of(&parsed) {
            return Service { name, namespace, port: parsed.port_u16().unwrap_or(443).to_string() }.route(client).await;
        }
        let trusted = reqwest::Certificate::from_pem_bundle(certificate.unwrap_or_default().as_bytes())?;
        let http = reqwest::Client::builder().no_proxy().tls_certs_only(trusted).connect_timeout(CONNECT_TIMEOUT);
        Ok(Self::Direct(http.build()?, url.into()))
    }

    pub async fn send(
        &self,
        method: Method,
        path: &str,
        headers: &[(&str, &str)],
        body: Bytes,
    ) -> anyhow::Result<Response> {
        let (Self::Proxy(_, base) | Self::Direct(_, base)) = self;
        let mut request = http::Request::builder().method(method).uri(format!("{base}{path}"));
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        let request = request.body(body)?;
        match self {
            Self::Proxy(client, _) => {
                let response = client.send(request.map(Into::into)).await.context("cannot reach the API server")?;
                let stream = |body| reqwest::Body::wrap_stream(axum::body::Body::new(body).into_data_stream());
                Ok(response.map(stream).into())
            }
            Self::Direct(http, url) => {
                http.execute(request.try_into()?).await.map_err(reqwest::Error::without_url).with_context(|| {
                    format!("cannot reach the operator at {url}; if you can read its store, give --store instead")
                })
            }
        }
    }
}

/// Turns a response that is not a success into an error. Its body is the operator's text, or the API server's Status.
pub async fn accepted(response: Response) -> anyhow::Result<Response> {
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let text = response.text().await?;
    let message = serde_json::from_str::<kube::core::Status>(&text).map_or(text, |status| status.message);
    match status {
        StatusCode::BAD_REQUEST => bail!(BadInput(message)),
        _ if message.is_empty() => bail!("the operator answered {status}; is it the same release as this command?"),
        _ => bail!("{message}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The proxy's path that is chosen, or the error, if the API server answers so for the Service's two ports. With no
    /// status it hangs, as it does at a firewall.
    async fn route(url: &str, own: Option<u16>, fallback: Option<u16>) -> String {
        crate::tls::install_provider();
        let api_server = axum::Router::new().fallback(async move |uri: Uri| {
            match if uri.path().contains(FALLBACK_PORT) { fallback } else { own } {
                Some(status) => StatusCode::from_u16(status).unwrap(),
                None => std::future::pending().await,
            }
        });
        match Route::new(&Client::new(api_server, "lab"), url, None).await {
            Ok(Route::Proxy(_, path) | Route::Direct(_, path)) => path,
            Err(error) => error.to_string(),
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_service_is_reached_through_whichever_port_answers_or_the_remedy_is_named() {
        let service = "https://grid.ops.svc:8377";
        for (url, own, fallback, expected) in [
            (service, Some(200), Some(200), "/api/v1/namespaces/ops/services/https:grid:8377/proxy"),
            ("https://grid.ops.svc.cluster.local", Some(200), None, "https:grid:443/proxy"),
            (service, None, Some(200), "https:grid:fallback/proxy"),
            (service, Some(502), Some(200), "https:grid:fallback/proxy"),
            (service, None, Some(403), "allow TCP from the control plane to port 8377"),
            (service, Some(403), Some(403), "rolebinding grid-users --namespace ops --role grid-proxy"),
            ("https://grid.example.org", None, None, "https://grid.example.org"),
            ("http://grid.ops.svc:8377", Some(200), None, "has no TLS"),
        ] {
            let found = route(url, own, fallback).await;
            assert!(found.contains(expected), "{found}");
        }
    }
}
