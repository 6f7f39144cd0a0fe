//! Providers: the clouds that start and end our VMs.

mod ec2;
mod libvirt;
mod user_data;

use std::sync::Arc;

use async_trait::async_trait;
pub use user_data::{HostKey, user_data};

use crate::api::Workers;
use crate::engine::{Instance, Launch};
use crate::fault::{Fault, FaultKind};
use crate::names::{InstanceId, WorkerName};
use crate::remote::SecretData;
use crate::space::Invalid;

/// Every provider. A new one is a folder, and a line here.
const KINDS: [&dyn Kind; 2] = [&ec2::Ec2, &libvirt::Libvirt];

/// What the operator lets a pool do as the operator itself.
#[derive(Debug, Clone, Copy, Default)]
pub struct Allowed {
    /// Run commands on its machine, or log in with its keys.
    pub local: bool,
    /// Use its cloud credentials.
    pub ambient: bool,
}

impl Allowed {
    /// For a command that the user runs.
    pub const ALL: Self = Self { local: true, ambient: true };
}

/// One kind of cloud. Each method but the first is called only with a spec that names it.
pub trait Kind: Sync {
    fn is_named_in(&self, spec: &Workers) -> bool;
    /// Checks all of its part that the schema's types, patterns and bounds do not.
    fn check(&self, spec: &Workers, allowed: Allowed) -> Result<(), Invalid>;
    /// The same for two specs that see the same VMs, whatever they would launch and by whatever Secret.
    fn place(&self, spec: &Workers) -> String;
    /// All that it makes a VM of. Without how the cloud is reached, which changes nothing of a VM that exists.
    fn make(&self, spec: &Workers) -> serde_json::Value;
    /// Of a VM, if the spec tells.
    fn cpus(&self, _spec: &Workers) -> Option<u32> {
        None
    }
    /// A field that is set, and serves only to reach a VM over ssh.
    fn dialling_field(&self, _spec: &Workers) -> Option<&'static str> {
        None
    }
    /// The Secret by which it is reached.
    fn secret<'a>(&self, spec: &'a Workers) -> Option<&'a str>;
    /// For how many seconds after a launch was sent a listing may lack its VM.
    fn lag(&self) -> f64;
    /// It does nothing until it is called. `secret` is missing if the Secret is.
    fn connect(&self, spec: &Workers, owner: Owner, secret: Option<&SecretData>) -> Result<Arc<dyn Provider>, Fault>;
}

/// Whose VMs they are. Each VM carries both, and its worker's name, from the moment that it exists.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Owner {
    /// 32 hexadecimal digits.
    pub installation: String,
    /// `NAMESPACE/POOL`, and for a `run`, `/SWEEP`. At most 255 of `a-z0-9./-`.
    pub pool: String,
}

/// One owner's VMs in one cloud. An error never means that something is absent, only that we do not know.
#[async_trait]
pub trait Provider: Send + Sync {
    /// Starts a VM that ends for good when it powers off. Asked again for the same worker, it starts no second one
    /// if the cloud can tell. The user data is secret: it goes in no message and on no command line.
    async fn launch(&self, worker: &WorkerName, user_data: &[u8]) -> Launch;
    /// All that the owner has, and nothing of anyone else. What has ended may be left out. A part is an error.
    async fn list(&self) -> Result<Vec<Instance>, Fault>;
    /// Ends VMs at once, and removes all that they had. One that does not exist is no error, and spares no other.
    async fn terminate(&self, ids: &[InstanceId]) -> Result<(), Fault>;
}

pub fn kind(spec: &Workers) -> Result<&'static dyn Kind, Invalid> {
    match KINDS.into_iter().filter(|kind| kind.is_named_in(spec)).collect::<Vec<_>>()[..] {
        [kind] => Ok(kind),
        _ => Err(Invalid::new("spec.workers", "give exactly one provider: ec2 or libvirt")),
    }
}

pub fn provider(spec: &Workers, owner: Owner, secret: Option<&SecretData>) -> Result<Arc<dyn Provider>, Fault> {
    kind(spec).map_err(|invalid| Fault::new(FaultKind::CloudFailed, invalid.to_string()))?.connect(spec, owner, secret)
}
