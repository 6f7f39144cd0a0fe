//! `sweepgrid operator`.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use super::{LogFormat, Signals, cluster};
use crate::cloud::Allowed;
use crate::controller::{self, Candidacy, LeaseName, Options};
use crate::dispatch::Context;
use crate::store::{Location, Store};

#[derive(clap::Args)]
pub struct Args {
    /// The store, which keeps the results and the record of the jobs in flight: a directory that outlives the operator,
    /// or s3://BUCKET/PREFIX with the usual AWS_* variables.
    #[arg(long, value_name = "STORE", env = "SWEEPGRID_STORE", default_value_t)]
    store: Location,
    /// Serve only this namespace. May be repeated. Default: all.
    #[arg(short, long = "namespace", value_name = "NAMESPACE")]
    namespaces: Vec<String>,
    /// Allow pools that act as the operator itself: `local`, a batch system without ssh, and ssh without a Secret.
    /// Whoever can write a pool can then run commands as the operator.
    #[arg(long)]
    allow_local: bool,
    /// Allow pools that name no Secret for their cloud to use the operator's own credentials. Whoever can write a pool
    /// can then start VMs on its account.
    #[arg(long)]
    allow_ambient_credentials: bool,
    /// The address on which the command line, pods and probes are served, in plain HTTP.
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8377")]
    listen: SocketAddr,
    /// The http:// URL by which the command line and pods reach that address, if it is not the address itself.
    #[arg(long, value_name = "URL", value_parser = http_url)]
    advertise: Option<String>,
    /// An image with a shell and wget, with which each pod of a `kubernetes` pool fetches the runner from the operator.
    #[arg(long, value_name = "IMAGE", default_value = "busybox:stable")]
    helper_image: String,
    /// Work only while holding this Lease, and otherwise stand by. All replicas need the same store.
    #[arg(long, value_name = "NAMESPACE/NAME")]
    lease: Option<LeaseName>,
    /// How long a standby waits before it takes over from a silent leader. A leader that cannot renew the Lease stops
    /// after two thirds of this time.
    #[arg(long, value_name = "SECONDS", default_value_t = 15, requires = "lease")]
    #[arg(value_parser = clap::value_parser!(u64).range(3..=3600))]
    lease_seconds: u64,
    /// The IP address at which standbys reach this replica when it leads, if not that of --listen.
    #[arg(long, value_name = "IP", requires = "lease")]
    replica_ip: Option<IpAddr>,
    /// How to write the log on stderr. RUST_LOG chooses what is in it.
    #[arg(long, value_name = "FORMAT", value_enum, default_value_t)]
    pub(super) log_format: LogFormat,
    #[command(flatten)]
    cluster: cluster::Args,
}

fn http_url(text: &str) -> Result<String, String> {
    let url = text.parse::<axum::http::Uri>().ok().filter(|url| url.scheme_str() == Some("http"));
    url.map(|_| text.trim_end_matches('/').into()).ok_or_else(|| "write it like http://host:8377".into())
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let mut signals = Signals::new()?;
    let client = args.cluster.connect().await?;
    let store = Store::create(&args.store).await?;
    let allowed = Allowed { local: args.allow_local, ambient: args.allow_ambient_credentials };
    let context = Context::new(store, allowed, None);
    let options = Options {
        namespaces: args.namespaces,
        listen: args.listen,
        url: args.advertise,
        helper_image: args.helper_image,
    };
    let duration = Duration::from_secs(args.lease_seconds);
    let candidacy = args.lease.map(|lease| Candidacy { lease, duration, ip: args.replica_ip });
    controller::run(client, context, options, candidacy, signals.next()).await
}
