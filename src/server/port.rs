//! Accepts connections for a replica of the operator. The leader serves them, and a standby passes them on unread.
//!
//! That lets every replica be ready and behind the Service, which a rolling upgrade and `helm --wait` need.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use axum::serve::Listener;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::{Server, pods, routes};

/// The first byte that a TLS client sends.
const TLS_HANDSHAKE: u8 = 0x16;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// How long a connection may wait for a leader, and how long its client may take to begin.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Default)]
pub enum Role {
    /// No leader is known, or this replica has the Lease and does not have the store yet.
    #[default]
    Undecided,
    /// The leader is at this address.
    Standby(SocketAddr),
    Leader(Arc<Service>),
}

/// What the leader serves.
pub struct Service {
    server: Arc<Server>,
    encrypted: Router,
    plain: Router,
}

impl Service {
    pub fn new(server: &Arc<Server>) -> Arc<Self> {
        let plain = pods::plain_routes().with_state(Arc::clone(server));
        Arc::new(Self { server: Arc::clone(server), encrypted: routes(Arc::clone(server)), plain })
    }

    async fn serve(&self, stream: TcpStream) -> io::Result<()> {
        let mut first = [0];
        timeout(PATIENCE, stream.peek(&mut first)).await??;
        if first != [TLS_HANDSHAKE] {
            return serve_http(stream, self.plain.clone()).await;
        }
        let handshake = TlsAcceptor::from(self.server.relay.tls.certificate().server).accept(stream);
        serve_http(timeout(PATIENCE, handshake).await??, self.encrypted.clone()).await
    }
}

async fn serve_http(stream: impl AsyncRead + AsyncWrite + Unpin, routes: Router) -> io::Result<()> {
    let http = hyper::server::conn::http1::Builder::new();
    http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes)).await.map_err(io::Error::other)
}

async fn handle(mut stream: TcpStream, mut roles: watch::Receiver<Role>) -> io::Result<()> {
    stream.set_nodelay(true)?;
    loop {
        let role = roles.borrow_and_update().clone();
        match role {
            Role::Leader(service) => return service.serve(stream).await,
            Role::Standby(leader) => {
                if let Ok(Ok(mut leader)) = timeout(CONNECT_TIMEOUT, TcpStream::connect(leader)).await {
                    leader.set_nodelay(true)?;
                    return tokio::select! {
                        copied = tokio::io::copy_bidirectional(&mut stream, &mut leader) => copied.map(drop),
                        // A leader that hangs loses the Lease eventually, which ends the wait.
                        _ = roles.changed() => Ok(()),
                    };
                }
            }
            Role::Undecided => {}
        }
        timeout(PATIENCE, roles.changed()).await?.map_err(io::Error::other)?;
    }
}

/// Serves the port for commands and pods. Dropping the future closes every connection.
pub async fn serve_port(mut listener: TcpListener, roles: watch::Receiver<Role>) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            (stream, _) = Listener::accept(&mut listener) => drop(connections.spawn(handle(stream, roles.clone()))),
            Some(_) = connections.join_next() => {}
        }
    }
}

async fn ready(State(roles): State<watch::Receiver<Role>>) -> StatusCode {
    match &*roles.borrow() {
        Role::Standby(_) => StatusCode::OK,
        Role::Leader(service) if service.server.is_ready() => StatusCode::OK,
        Role::Leader(_) | Role::Undecided => StatusCode::SERVICE_UNAVAILABLE,
    }
}

/// Serves the port for probes and metrics, in plain HTTP.
pub async fn serve_metrics(listener: TcpListener, roles: watch::Receiver<Role>) {
    let routes = Router::new()
        .route("/healthz", get("ok"))
        .route("/readyz", get(ready))
        .route("/metrics", get(async || crate::metrics::text()));
    let _ = axum::serve(listener, routes.with_state(roles)).await;
}
