//! Providers: the clouds that start and terminate a pool's VMs.

mod ec2;
mod libvirt;
mod user_data;
mod watchdog;

use std::sync::Arc;

use async_trait::async_trait;
pub use user_data::{HostKey, user_data};
pub use watchdog::Watchdog;

use crate::api::Workers;
use crate::engine::{Instance, Launch};
use crate::fault::{Fault, FaultKind};
use crate::names::{InstanceId, WorkerName};
use crate::remote::SecretData;
use crate::space::Invalid;

/// Every provider. To add a provider, write a module that implements [`Kind`] and [`Provider`], and list it here.
const KINDS: [&dyn Kind; 2] = [&ec2::Ec2, &libvirt::Libvirt];

/// Which of the operator's own privileges a pool may use.
#[derive(Debug, Clone, Copy, Default)]
pub struct Allowed {
    /// A pool may run commands on the operator's machine, or log in with the operator's ssh keys.
    pub local: bool,
    /// A pool may use the operator's own cloud credentials.
    pub ambient: bool,
}

impl Allowed {
    /// Allows everything, for a command that users run as themselves.
    pub const ALL: Self = Self { local: true, ambient: true };
}

/// One kind of cloud. Every method except `is_named_in` is called only with a spec that names this kind.
pub trait Kind: Sync {
    fn is_named_in(&self, spec: &Workers) -> bool;
    /// Checks this provider's part of the spec, beyond the types, patterns and bounds of the CRD's schema.
    fn check(&self, spec: &Workers, allowed: Allowed) -> Result<(), Invalid>;
    /// Identifies the location of the VMs, such as a region or a hypervisor. Two specs that would list the same VMs
    /// give the same text, whatever they would launch and whichever Secret they use.
    fn location(&self, spec: &Workers) -> String;
    /// Every setting that a new VM is built from. How the cloud is reached is left out, because that changes nothing
    /// about an existing VM. When this value changes, the pool's VMs are replaced.
    fn template(&self, spec: &Workers) -> serde_json::Value;
    /// The number of CPUs of each VM, if the spec says.
    fn cpus(&self, _spec: &Workers) -> Option<u32> {
        None
    }
    /// The path of a field that the spec sets and that is only of use when VMs are reached over ssh, if there is one.
    fn ssh_only_field(&self, _spec: &Workers) -> Option<&'static str> {
        None
    }
    /// The name of the Secret with which the cloud is reached, if the spec names one.
    fn secret<'a>(&self, spec: &'a Workers) -> Option<&'a str>;
    /// For how many seconds after a launch was sent the VM may still be missing from a listing.
    fn listing_lag(&self) -> f64;
    /// Makes the provider, which contacts the cloud only when one of its methods is called. `secret` is `None` if the
    /// spec names no Secret, or the Secret does not exist.
    fn connect(&self, spec: &Workers, owner: Owner, secret: Option<&SecretData>) -> Result<Arc<dyn Provider>, Fault>;
}

/// Whose VMs a provider manages. From the moment that it exists, each VM is marked with both fields and with its
/// worker's name.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Owner {
    /// The ID of this installation of sweepgrid, as 32 hexadecimal digits.
    pub installation: String,
    /// `NAMESPACE/POOL`, followed by `/SWEEP` under `sweepgrid run`. It has at most 255 characters from `a-z0-9./-`.
    pub pool: String,
}

/// One owner's VMs in one cloud. An error never means that a VM is absent, only that its state is unknown.
#[async_trait]
pub trait Provider: Send + Sync {
    /// Starts a VM that is gone for good once it powers off. A repeated call for the same worker starts no second VM,
    /// as far as the cloud can tell. The user data is secret, and must not appear in a message or on a command line.
    async fn launch(&self, worker: &WorkerName, user_data: &[u8]) -> Launch;
    /// Lists all of the owner's VMs, and nobody else's. VMs that have ended may be left out. If only part of the list
    /// can be read, the call must fail.
    async fn list(&self) -> Result<Vec<Instance>, Fault>;
    /// Terminates VMs at once, and removes their disks and other resources. An ID that does not exist is not an error,
    /// and does not keep the other VMs from being terminated.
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
