//! `sweepgrid report --serve`: a web server on loopback, from which the page gets the report's changes and the tasks' logs.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use anyhow::Context;
use axum::Router;
use axum::extract::{RawQuery, Request, State};
use axum::http::{HeaderName, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};

use super::page;
use crate::cli::logs::Finder;
use crate::cli::output::print_text;
use crate::cli::results::Chosen;
use crate::cli::store_args::Source;
use crate::cli::{Signals, watch};
use crate::dispatch::RunStatus;
use crate::remote::SecretData;
use crate::results::Live;
use crate::results::report::Report;

/// The token is in the address, so no other site may be told that, and no copy may be kept.
const HEADERS: [(HeaderName, &str); 4] = [
    (header::CACHE_CONTROL, "no-store"),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::X_FRAME_OPTIONS, "DENY"),
];

/// The query of a request, and where its answer goes.
type Question = (String, oneshot::Sender<anyhow::Result<String>>);

async fn ask(State(questions): State<mpsc::Sender<Question>>, RawQuery(query): RawQuery) -> Response {
    let (reply, answer) = oneshot::channel();
    let _ = questions.send((query.unwrap_or_default(), reply)).await;
    match answer.await.context("the server is ending").flatten() {
        Ok(json) => ([(header::CONTENT_TYPE, "application/json")], json).into_response(),
        Err(error) => (StatusCode::BAD_GATEWAY, format!("{error:#}")).into_response(),
    }
}

/// A route whose requests are answered with JSON, one at a time, by whoever has the receiver.
fn queued() -> (MethodRouter, mpsc::Receiver<Question>) {
    let (questions, receiver) = mpsc::channel(1);
    (get(ask).with_state(questions), receiver)
}

async fn answer(mut questions: mpsc::Receiver<Question>, mut reply: impl AsyncFnMut(&str) -> anyhow::Result<String>) {
    while let Some((query, answer)) = questions.recv().await {
        let _ = answer.send(reply(&query).await);
    }
}

/// Lets only the requests through whose path starts with the token. Hashes are compared, which takes a constant time.
async fn guard(token: blake3::Hash, request: Request, next: Next) -> Response {
    if blake3::hash(request.uri().path().split('/').nth(1).unwrap_or_default().as_bytes()) != token {
        return (StatusCode::FORBIDDEN, "open the whole address that `sweepgrid report --serve` has printed\n")
            .into_response();
    }
    (HEADERS, next.run(request).await).into_response()
}

/// The Sweep's status, and what has changed in its report since the document with this `cursor`.
async fn changes(source: &Source, kept: &mut Option<Report>, cursor: &str) -> anyhow::Result<String> {
    // The status comes first, so that the report is never behind one that says that the Sweep has ended.
    let (status, report) = match source {
        Source::Store(store, sweep, _) => {
            let status = store.run_status::<RunStatus>(sweep).await?;
            let is_alive = RunStatus::is_alive(store, sweep).await? == Some(true);
            let status = status.filter(|status| status.over || is_alive);
            let stopped = status
                .as_ref()
                .is_some_and(|status| status.over && status.tasks.skipped > 0 && status.tasks.pending == 0);
            let report = Report::changes(kept, store, sweep, Live { stopped, ..Live::default() }, cursor).await?;
            (status, report.context("the Sweep is no longer in the store")?.into_bytes()?)
        }
        Source::Operator(operator) => {
            let status = watch::run_status(&operator.object().await?, BTreeMap::new());
            let cursor: String = form_urlencoded::byte_serialize(cursor.as_bytes()).collect();
            (Some(status), operator.get(&format!("/report?since={cursor}")).await?.into())
        }
    };
    Ok(format!(r#"{{"status":{},"report":{}}}"#, serde_json::to_string(&status)?, String::from_utf8(report)?))
}

/// What the last attempt at a task has printed. The query has the cells of the task's row.
async fn log(finder: &mut Finder<'_>, query: &str) -> anyhow::Result<String> {
    let cells: BTreeMap<_, _> = form_urlencoded::parse(query.as_bytes()).collect();
    let cell = |name: &str| cells.get(name).map(|cell| cell.to_string()).with_context(|| format!("give the {name}"));
    let task = Chosen {
        step: cell("step")?,
        task: cell("task")?.parse()?,
        row: 0,
        state: cell("state")?,
        attempts: cell("attempts")?.parse()?,
        title: String::new(),
    };
    Ok(finder.last_attempt(task).await?.to_string())
}

pub async fn run(source: &Source, secrets: &BTreeMap<String, SecretData>, port: u16) -> anyhow::Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
    let listener = listener.with_context(|| format!("cannot listen on port {port}; give another --port"))?;
    let token = uuid::Uuid::new_v4().simple().to_string();
    let hash = blake3::hash(token.as_bytes());
    let ((changes_route, asked_changes), (log_route, asked_logs)) = (queued(), queued());
    let routes = Router::new()
        .route("/{token}/", get(async || Html(page(None))))
        .route("/{token}/changes", changes_route)
        .route("/{token}/log", log_route)
        .layer(middleware::from_fn(move |request, next| guard(hash, request, next)));

    let mut signals = Signals::new()?;
    print_text(&format!("http://{}/{token}/\n", listener.local_addr()?))?;
    stderr_line!("open this address in a browser; Ctrl-C ends the server, and leaves the Sweep alone");
    let (mut kept, mut finder) = (None, Finder::new(source, secrets));
    tokio::select! {
        served = axum::serve(listener, routes) => served?,
        () = answer(asked_changes, async |cursor| changes(source, &mut kept, cursor).await) => {}
        () = answer(asked_logs, async |query| log(&mut finder, query).await) => {}
        () = signals.next() => {}
    }
    Ok(())
}
