//! `sweepgrid operator`.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::path::PathBuf;
use std::time::Duration;

use http::Uri;

use super::{LogFormat, Signals, cluster};
use crate::cloud::Allowed;
use crate::controller::{self, Candidacy, LeaseName, ListenAddress, Options};
use crate::store::{Decisions, Location};

#[derive(clap::Args)]
pub struct Args {
    /// The store, which keeps the results and the record of the jobs in flight: a directory that outlives the operator,
    /// or s3://BUCKET/PREFIX with the usual AWS_* variables.
    #[arg(long, value_name = "STORE", env = "SWEEPGRID_STORE", default_value_t)]
    store: Location,
    /// Move the store from here to --store before starting, unless that has been done.
    #[arg(long, value_name = "STORE")]
    move_store_from: Option<Location>,
    /// Give a namespace the data that the store has of an earlier one of its name. The id is in the status of its
    /// Sweeps, and names that namespace or its whole cluster. May be repeated.
    #[arg(long, value_name = "ID")]
    restore: Vec<String>,
    /// Go on without the earlier namespace, cluster or store that has this id. Nothing is deleted. May be repeated.
    #[arg(long, value_name = "ID")]
    set_aside: Vec<String>,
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
    /// The address on which commands and pods are served, over TLS. :PORT stands for all addresses, of IPv4 and IPv6.
    /// May be repeated.
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8377", value_parser = listen_address)]
    listen: Vec<ListenAddress>,
    /// The address on which /metrics, /healthz and /readyz are served, in plain HTTP. Default: none.
    #[arg(long, value_name = "ADDRESS", value_parser = listen_address)]
    metrics_listen: Option<ListenAddress>,
    /// The URL by which commands and pods reach --listen, if it is not that address itself.
    #[arg(long, value_name = "URL", value_parser = https_url)]
    advertise: Option<Uri>,
    /// A directory with tls.crt, tls.key and ca.crt for that URL's host. Default: a certificate that is derived from
    /// the store's secret.
    #[arg(long, value_name = "DIR")]
    tls_dir: Option<PathBuf>,
    /// The image that brings the runner into each pod of a `kubernetes` pool: sweepgrid's own, or one with sh, wget and
    /// sha256sum.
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

/// An address of IPv6 takes connections of IPv4 too, but a machine may have no IPv6.
fn listen_address(text: &str) -> Result<ListenAddress, &'static str> {
    let address = match text.strip_prefix(':') {
        Some(port) => port
            .parse()
            .ok()
            .map(|port| vec![(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()]),
        None => text.parse().ok().map(|address| vec![address]),
    };
    address.ok_or("write it like 127.0.0.1:8377, [::1]:8377 or :8377")
}

/// The port speaks TLS, whichever of the two schemes is given.
fn https_url(text: &str) -> Result<Uri, &'static str> {
    let rest = text.strip_prefix("https://").or_else(|| text.strip_prefix("http://"));
    let url = rest.and_then(|rest| format!("https://{rest}").parse::<Uri>().ok());
    url.filter(|url| url.host().is_some()).ok_or("write it like https://host:8377")
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let mut signals = Signals::new()?;
    let client = args.cluster.connect().await?;
    let duration = Duration::from_secs(args.lease_seconds);
    let options = Options {
        namespaces: args.namespaces,
        store: args.store,
        move_store_from: args.move_store_from,
        decisions: Decisions { restore: args.restore, set_aside: args.set_aside },
        allowed: Allowed { local: args.allow_local, ambient: args.allow_ambient_credentials },
        listen: args.listen,
        metrics_listen: args.metrics_listen,
        url: args.advertise,
        tls_dir: args.tls_dir,
        helper_image: args.helper_image,
        candidacy: args.lease.map(|lease| Candidacy { lease, duration, ip: args.replica_ip }),
    };
    controller::run(client, options, signals.next()).await
}
