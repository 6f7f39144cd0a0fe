//! Serves the port of a replica that does not lead: it answers probes, and forwards everything else to the leader.
//!
//! That lets every replica be ready and behind the Service, which a rolling upgrade and `helm --wait` need.

use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::Response;
use axum::routing::get;
use tokio::sync::watch;

/// Marks a request that has been forwarded, so that it is not forwarded in a circle. The Lease can still name a replica
/// that has since restarted as a standby.
const FORWARDED_HEADER: &str = "sweepgrid-passed-on";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone)]
struct Standby {
    client: reqwest::Client,
    leader: watch::Receiver<Option<SocketAddr>>,
}

pub fn routes(leader: watch::Receiver<Option<SocketAddr>>) -> reqwest::Result<Router> {
    let client = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).tls_certs_only([]);
    let client = client.connect_timeout(CONNECT_TIMEOUT).build()?;
    let probes = Router::new().route("/healthz", get("ok")).route("/readyz", get(ready));
    Ok(probes
        .route("/metrics", get(async || crate::metrics::text()))
        .fallback(forward)
        .with_state(Standby { client, leader }))
}

async fn ready(State(standby): State<Standby>) -> StatusCode {
    if standby.leader.borrow().is_some() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }
}

/// Removes the headers that describe one connection, and not the message.
fn remove_hop_by_hop_headers(headers: &mut HeaderMap) {
    for name in [header::CONNECTION, header::TRANSFER_ENCODING, header::TE, header::UPGRADE, header::EXPECT] {
        headers.remove(name);
    }
}

async fn forward(State(mut standby): State<Standby>, request: Request) -> Result<Response, (StatusCode, String)> {
    let unavailable = |why: &str| (StatusCode::SERVICE_UNAVAILABLE, format!("the operator's leader {why}; try again"));
    let (mut head, body) = request.into_parts();
    let was_forwarded = head.headers.insert(FORWARDED_HEADER, HeaderValue::from_static("1")).is_some();
    let leader = *standby.leader.borrow_and_update();
    let Some(leader) = leader.filter(|_| !was_forwarded) else { return Err(unavailable("is changing")) };
    remove_hop_by_hop_headers(&mut head.headers);
    let url = format!("http://{leader}{}", head.uri.path_and_query().map_or("/", |path| path.as_str()));
    let mut request = standby.client.request(head.method, url).headers(head.headers);
    if !body.is_end_stream() {
        request = request.body(reqwest::Body::wrap_stream(body.into_data_stream()));
    }
    let answer = tokio::select! {
        answer = request.send() => answer.map_err(|_| unavailable("does not answer"))?,
        // A leader that hangs loses the Lease eventually, which ends the wait.
        _ = standby.leader.changed() => return Err(unavailable("is changing")),
    };
    let mut response = Response::<reqwest::Body>::from(answer).map(Body::new);
    remove_hop_by_hop_headers(response.headers_mut());
    Ok(response)
}
