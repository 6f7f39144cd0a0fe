//! VMs on the user's own hypervisor, which are managed by running `virsh` there.

mod domain;
mod reply;
mod script;
mod seed;

use std::sync::Arc;

use async_trait::async_trait;

use self::domain::{Machine, Names};
use self::reply::{Failure, Reply};
use super::{Allowed, Kind, Owner, Provider};
use crate::api::{self, Ssh, Workers};
use crate::engine::{Instance, Launch};
use crate::fault::{Fault, FaultKind};
use crate::names::{InstanceId, WorkerName};
use crate::remote::{Credentials, Login, Logins, SecretData};
use crate::space::Invalid;

const FIELD: &str = "spec.workers.libvirt";
const SYSTEM: &str = "qemu:///system";

pub struct Libvirt;

fn libvirt_spec(spec: &Workers) -> api::Libvirt {
    spec.libvirt.clone().unwrap_or_default()
}

impl Kind for Libvirt {
    fn is_named_in(&self, spec: &Workers) -> bool {
        spec.libvirt.is_some()
    }

    fn check(&self, spec: &Workers, allowed: Allowed) -> Result<(), Invalid> {
        let spec = libvirt_spec(spec);
        let flag = "or start the operator with --allow-local";
        let refuse = |field: &str, problem: String| Err(Invalid::new(format!("{FIELD}.{field}"), problem));
        match &spec.ssh {
            Some(Ssh { host: None, .. }) => refuse("ssh.host", "is missing; name the hypervisor".into()),
            Some(Ssh { more_hosts: Some(_), .. }) => {
                refuse("ssh.moreHosts", "a pool has one hypervisor; remove it".into())
            }
            None if !allowed.local => {
                refuse("ssh", format!("is not set, so virsh would run as the operator itself; set it, {flag}"))
            }
            Some(Ssh { secret_ref: None, .. }) if !allowed.local => refuse(
                "ssh.secretRef",
                format!("is not set, so the operator's own keys would be used; name a Secret, {flag}"),
            ),
            _ => Machine::new(&spec).map(drop),
        }
    }

    fn template(&self, spec: &Workers) -> serde_json::Value {
        serde_json::json!(api::Libvirt { ssh: None, ..libvirt_spec(spec) })
    }

    fn cpus(&self, spec: &Workers) -> Option<u32> {
        Some(libvirt_spec(spec).cpu.map_or(1, i32::unsigned_abs))
    }

    fn location(&self, spec: &Workers) -> String {
        let api::Libvirt { ssh, uri, .. } = libvirt_spec(spec);
        let uri = uri.unwrap_or(SYSTEM.into());
        let Some(Ssh { host, port, user, jump_hosts, .. }) = ssh else { return format!("libvirt {uri}") };
        // Each user has a session of their own.
        let user = user.filter(|_| uri != SYSTEM).map(|user| user + "@").unwrap_or_default();
        let jump = jump_hosts.iter().flatten().last().and_then(|jump| jump.rsplit('@').next());
        let behind = jump.map(|jump| format!(" behind {jump}")).unwrap_or_default();
        format!("libvirt {uri} at {user}{}:{}{behind}", host.unwrap_or_default(), port.unwrap_or(22))
    }

    fn secret<'a>(&self, spec: &'a Workers) -> Option<&'a str> {
        Some(&spec.libvirt.as_ref()?.ssh.as_ref()?.secret_ref.as_ref()?.name)
    }

    /// A listing waits for a launch that holds the hypervisor's lock, so it can miss only a launch that is still
    /// waiting for the lock.
    fn listing_lag(&self) -> f64 {
        f64::from(script::LOCK_WAIT_SECONDS) + 15.0
    }

    fn connect(&self, spec: &Workers, owner: Owner, secret: Option<&SecretData>) -> Result<Arc<dyn Provider>, Fault> {
        let credentials = self.secret(spec).map(|name| Credentials::new(name, secret)).transpose()?;
        let spec = libvirt_spec(spec);
        let login = Logins::default().get(spec.ssh.as_ref(), credentials);
        Ok(Arc::new(Hypervisor { login, spec, names: Names::new(owner) }))
    }
}

struct Hypervisor {
    login: Arc<Login>,
    spec: api::Libvirt,
    names: Names,
}

impl Hypervisor {
    /// Runs a script on the hypervisor. The script is sent on standard input, where neither the login shell nor another
    /// user's `ps` sees it.
    async fn call(&self, body: &str) -> Result<Reply, Failure> {
        let script = script::whole(&self.spec, &self.names, body);
        let output = async { self.login.session().await?.run("exec sh -s", script.as_bytes()).await }.await;
        let output = output.map_err(|fault| Failure::Unclear(with_hypervisor_field(fault)))?;
        Reply::read(&output.text)
    }

    fn prepare(&self, worker: &WorkerName, user_data: &[u8]) -> Result<String, Fault> {
        let refused = |message| Fault::new(FaultKind::LaunchRefused, message);
        let machine = Machine::new(&self.spec).map_err(|invalid| refused(invalid.to_string()))?;
        let seed = seed::volume(worker, user_data)
            .map_err(|error| refused(format!("cannot make a volume of the user data: {error}")))?;
        Ok(script::launch(&machine, &self.names, worker, &seed))
    }
}

#[async_trait]
impl Provider for Hypervisor {
    async fn launch(&self, worker: &WorkerName, user_data: &[u8]) -> Launch {
        let body = match self.prepare(worker, user_data) {
            Ok(body) => body,
            Err(fault) => return Launch::Refused(fault),
        };
        // A login that fails has sent nothing.
        if let Err(fault) = self.login.session().await {
            return Launch::Refused(with_hypervisor_field(fault));
        }
        match self.call(&body).await {
            Ok(_) => Launch::Accepted(self.names.domain(worker)),
            Err(Failure::Refused(fault)) => Launch::Refused(fault),
            Err(Failure::Unclear(fault)) => Launch::Unknown(fault),
        }
    }

    async fn list(&self) -> Result<Vec<Instance>, Fault> {
        Ok(self.call("list").await?.instances(&self.names))
    }

    async fn terminate(&self, ids: &[InstanceId]) -> Result<(), Fault> {
        let ours: Vec<_> = ids.iter().filter(|id| self.names.worker(id).is_some()).collect();
        if !ours.is_empty() {
            self.call(&script::terminate(&ours)).await?;
        }
        Ok(())
    }
}

/// Makes an ssh error name `spec.workers.libvirt.ssh`. Such errors name `spec.ssh`, which is not the hypervisor's
/// login.
fn with_hypervisor_field(fault: Fault) -> Fault {
    Fault::new(fault.kind, fault.message.replace("spec.ssh.", &format!("{FIELD}.ssh.")))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn workers(mut libvirt: Value) -> Workers {
        libvirt["baseImage"] = "base".into();
        Workers { libvirt: Some(serde_json::from_value(libvirt).unwrap()), ..Workers::default() }
    }

    fn refused_field(libvirt: &Value, local: bool) -> Option<String> {
        let invalid = Libvirt.check(&workers(libvirt.clone()), Allowed { local, ambient: true }).err()?;
        Some(invalid.field.strip_prefix("spec.workers.libvirt.").unwrap().into())
    }

    #[test]
    fn whatever_acts_as_the_operator_needs_the_flag() {
        for (libvirt, field) in [(json!({}), "ssh"), (json!({"ssh": {"host": "h"}}), "ssh.secretRef")] {
            assert_eq!(refused_field(&libvirt, false).unwrap(), field);
            assert_eq!(refused_field(&libvirt, true), None);
        }
        assert_eq!(refused_field(&json!({"ssh": {"host": "h", "secretRef": {"name": "s"}}}), false), None);
    }

    #[test]
    fn a_bad_spec_is_refused_by_field() {
        for (libvirt, field) in [
            (json!({"ssh": {}}), "ssh.host"),
            (json!({"memory": 2048}), "memory"),
            (json!({"memory": "2Mi"}), "memory"),
            (json!({"disk": 20}), "disk"),
        ] {
            assert_eq!(refused_field(&libvirt, true).unwrap(), field);
        }
    }

    #[test]
    fn the_place_changes_only_with_the_vms_that_are_seen() {
        let location = |libvirt| Libvirt.location(&workers(libvirt));
        let plain = location(json!({"ssh": {"host": "h"}}));
        let ssh = json!({"host": "h", "port": 22, "user": "ada", "secretRef": {"name": "s"}});
        assert_eq!(plain, location(json!({"ssh": ssh, "uri": SYSTEM, "storagePool": "fast", "cpu": 4})));
        for other in [
            json!({}),
            json!({"ssh": {"host": "g"}}),
            json!({"ssh": {"host": "h", "port": 23}}),
            json!({"ssh": {"host": "h", "jumpHosts": ["gate"]}}),
            json!({"ssh": {"host": "h"}, "uri": "qemu:///session"}),
        ] {
            assert_ne!(plain, location(other));
        }
        let session = |user| location(json!({"ssh": {"host": "h", "user": user}, "uri": "qemu:///session"}));
        assert_ne!(session("ada"), session("bob"));
    }
}
