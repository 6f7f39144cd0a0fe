//! Sends requests to the operator: through the API server's proxy if it is behind a Service, and otherwise directly.

use std::time::Duration;

use anyhow::{Context, bail};
use bytes::Bytes;
use http::{Method, StatusCode, Uri};
use kube::Client;
use reqwest::Response;

use crate::cli::BadInput;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long to wait for a Service to have an operator behind it. It has none while the leader changes.
const SERVICE_TIMEOUT: Duration = Duration::from_secs(30);

pub enum Route {
    /// Through the API server, with the path of the Service's proxy.
    Proxy(Client, String),
    /// Directly, with the operator's URL.
    Direct(reqwest::Client, String),
}

/// Returns the path of the API server's proxy for a URL like `http://NAME.NAMESPACE.svc:PORT`.
fn proxy_path(url: &str) -> Option<String> {
    let url: Uri = url.parse().ok()?;
    let [name, namespace, "svc", ..] = url.host()?.split('.').collect::<Vec<_>>()[..] else { return None };
    Some(format!("/api/v1/namespaces/{namespace}/services/{name}:{}/proxy", url.port_u16().unwrap_or(80)))
}

impl Route {
    pub async fn new(client: &Client, url: &str) -> anyhow::Result<Self> {
        let Some(path) = proxy_path(url) else {
            let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).connect_timeout(CONNECT_TIMEOUT);
            return Ok(Self::Direct(http.build()?, url.into()));
        };
        // kube's client retries an empty Service for minutes. That suits a command under way, but the first request
        // should fail sooner.
        let route = Self::Proxy(client.clone(), path);
        let probe = tokio::time::timeout(SERVICE_TIMEOUT, route.send(Method::GET, "/healthz", &[], Bytes::new())).await;
        let Ok(probe) = probe else {
            bail!("the API server gets no answer from the operator at {url}; see whether its pod is ready")
        };
        let probe = probe?;
        let remedy = match probe.status() {
            StatusCode::FORBIDDEN => "; ask for the rights get and create on its Service's proxy",
            _ => "",
        };
        accepted(probe).await.with_context(|| format!("cannot reach the operator through the API server{remedy}"))?;
        Ok(route)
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

    #[test]
    fn only_the_name_of_a_service_goes_through_the_api_server() {
        let through = |port| Some(format!("/api/v1/namespaces/ops/services/grid:{port}/proxy"));
        assert_eq!(proxy_path("http://grid.ops.svc:8377"), through(8377));
        assert_eq!(proxy_path("http://grid.ops.svc.cluster.local"), through(80));
        assert_eq!(
            ["http://10.0.0.1:8377", "http://grid.example.org", "http://svc"].map(proxy_path),
            [None, None, None]
        );
    }
}
