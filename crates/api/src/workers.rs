//! The VMs that a pool starts and stops, and the clouds that provide them.

use std::collections::BTreeMap;

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Duration, Quantity, SecretRef, Ssh};

/// VMs that are started for the pool's work and ended after it, with exactly one of `ec2` and `libvirt`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new("has(self.ec2) != has(self.libvirt)").message("give exactly one provider: ec2 or libvirt"))]
#[x_kube(validation = Rule::new("!has(self.min) || self.min <= self.max").message("min is more than max"))]
#[serde(rename_all = "camelCase")]
pub struct Workers {
    /// The number of VMs that are kept even when the pool has no work. The default is 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 1000))]
    pub min: Option<i32>,
    /// The largest number of VMs that may exist at any moment, including those that are booting or being terminated.
    #[schemars(range(min = 1, max = 1000))]
    pub max: i32,
    /// How many jobs each VM should have before another VM is started. Unless `limits.cpuPerJob` is set, a VM's CPUs
    /// are divided among this many jobs. The default is 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 4096))]
    pub jobs_per_worker: Option<i32>,
    /// How long a VM that is not needed is kept before it is terminated. With the policy `SharedQueue`, the time counts
    /// from the pool's last submission. With the other policies, it counts from the VM's last job. The default is
    /// `20m`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idle_timeout: Option<Duration>,
    /// How long a new VM may take to join the pool. A VM that takes longer is terminated. The default is `10m`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub boot_timeout: Option<Duration>,
    /// Decides when VMs start and stop. With `SharedQueue`, the default, the number of VMs follows the number of jobs.
    /// With `QueuePerWorker`, a VM starts when none is free, and stops when it has been idle. With `WorkerPerJob`, each
    /// job gets a new VM, which ends with the job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<WorkerPolicy>,
    /// The Secret whose key `user-data` tells a new VM how to join the pool, usually as a cloud-config file. sweepgrid
    /// fills in four placeholders in that text. `{{worker}}` becomes the worker's name, `{{hostKey}}` its private ssh
    /// host key in base64, and `{{hostPublicKey}}` its public host key. `{{orphanSeconds}}` becomes the number of
    /// seconds after which an unused VM powers itself off, by a script that sweepgrid adds to the user data.
    pub user_data_secret_ref: SecretRef,
    /// Starts the VMs on Amazon EC2, or on another cloud that has the EC2 API. Give `imageId` and `instanceType`, or a
    /// `launchTemplate`. Instances that are no longer needed are terminated, never stopped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ec2: Option<Ec2>,
    /// Starts the VMs on your own libvirt hypervisor. Each VM gets a copy-on-write disk over `baseImage`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub libvirt: Option<Libvirt>,
}

/// Decides when VMs start and stop. With `SharedQueue`, the default, the number of VMs follows the number of jobs. With
/// `QueuePerWorker`, a VM starts when none is free, and stops when it has been idle. With `WorkerPerJob`, each job gets
/// a new VM, which ends with the job.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum WorkerPolicy {
    /// Any job may run on any worker. The number of workers follows the number of jobs.
    #[default]
    SharedQueue,
    /// Each job is bound to the least loaded worker. A worker starts when none is free, and stops when it has been
    /// idle.
    QueuePerWorker,
    /// Each job gets a new VM, which ends with the job.
    WorkerPerJob,
}

/// Instances of EC2. They are terminated, never stopped.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new("has(self.launchTemplate) || (has(self.imageId) && has(self.instanceType))").message("give imageId and instanceType, or a launchTemplate"))]
#[serde(rename_all = "camelCase")]
pub struct Ec2 {
    /// The region in which the instances are started, such as `eu-west-3`.
    #[schemars(length(max = 63), pattern(r"^[A-Za-z0-9][A-Za-z0-9-]*$"))]
    pub region: String,
    /// The URL of the EC2 API, for a cloud other than AWS, such as Eucalyptus. The default is the AWS endpoint of
    /// `region`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 512), pattern(r"^https?://[^?#@\s]+$"))]
    pub endpoint: Option<String>,
    /// The Secret that holds the cloud credentials, in the keys `AWS_ACCESS_KEY_ID`, `AWS_SECRET_ACCESS_KEY` and
    /// optionally `AWS_SESSION_TOKEN`. Without `secretRef`, sweepgrid uses the credentials of its own process. The
    /// operator does so only if it was started with `--allow-ambient-credentials`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<SecretRef>,
    /// The ID of the machine image (AMI) that the instances boot from. It overrides the image of the launch template.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 255))]
    pub image_id: Option<String>,
    /// The type of the instances, such as `c7i.xlarge`. It overrides the type of the launch template.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub instance_type: Option<String>,
    /// An EC2 launch template, for settings that have no field here, such as disks, a role or a key pair. Give exactly
    /// one of `id` and `name`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub launch_template: Option<LaunchTemplate>,
    /// If true, the VMs are spot instances. When the cloud takes an instance away, its tasks run again, and that does
    /// not count against their `retries`. The default is false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spot: Option<bool>,
    /// The IDs of the subnets in which instances may start. They are tried in this order, and the next subnet is used
    /// when one has no capacity.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 16), inner(length(min = 1, max = 63)), extend("x-kubernetes-list-type" = "set"))]
    pub subnet_ids: Option<Vec<String>>,
    /// The IDs of the instances' security groups. By default the instances get the groups of the launch template, or
    /// else the default group of the network.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 16), inner(length(min = 1, max = 63)), extend("x-kubernetes-list-type" = "set"))]
    pub security_group_ids: Option<Vec<String>>,
    /// Tags to put on the instances and their volumes, in addition to the tags that sweepgrid sets itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("maxProperties" = 40))]
    pub tags: Option<BTreeMap<String, String>>,
    /// If true, a `hosts` pool logs in to each VM at its public address. The default is false, and the private address
    /// is then used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub use_public_address: Option<bool>,
}

/// A launch template, with exactly one of `id` and `name`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new("has(self.id) != has(self.name)").message("give exactly one of id and name"))]
pub struct LaunchTemplate {
    /// The ID of the launch template, such as `lt-0123456789abcdef0`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub id: Option<String>,
    /// The name of the launch template.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 128))]
    pub name: Option<String>,
    /// The version of the launch template: a number in quotes, `$Latest` or `$Default`. The default is `$Default`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 20), pattern(r"^([0-9]+|\$Latest|\$Default)$"))]
    pub version: Option<String>,
}

/// Domains of libvirt, each on a copy-on-write disk over a base image.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Libvirt {
    /// The ssh login to the hypervisor, on which sweepgrid runs `virsh`. Without `ssh`, the hypervisor is the
    /// operator's own machine, and the operator must have been started with `--allow-local`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ssh: Option<Ssh>,
    /// The URI that `virsh` connects to on the hypervisor: `qemu:///system`, which is the default, or
    /// `qemu:///session`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32), pattern(r"^qemu:///(system|session)$"))]
    pub uri: Option<String>,
    /// The libvirt storage pool that holds the base image, and in which the VMs' disks are created. The default is the
    /// storage pool named `default`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 128), pattern(r"^[A-Za-z0-9][A-Za-z0-9_.-]*$"))]
    pub storage_pool: Option<String>,
    /// The name of the volume that the VMs boot from, such as `debian-13-genericcloud-amd64.qcow2`. sweepgrid never
    /// writes to this volume.
    #[schemars(length(max = 255), pattern(r"^[A-Za-z0-9][A-Za-z0-9_.+-]*$"))]
    pub base_image: String,
    /// The libvirt virtual network that the VMs are attached to. The default is the network named `default`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 128), pattern(r"^[A-Za-z0-9][A-Za-z0-9_.-]*$"))]
    pub network: Option<String>,
    /// The number of CPUs of each VM. The default is 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 4096))]
    pub cpu: Option<i32>,
    /// The memory of each VM. The default is `2Gi`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<Quantity>,
    /// The size of each VM's disk. The default is the size of the base image.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disk: Option<Quantity>,
    /// If true, the CPU is emulated, so that VMs can run on a hypervisor without KVM. Emulation is slow. The default is
    /// false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub emulate: Option<bool>,
}
