//! The names and the XML of a worker's domain.

use quick_xml::escape::escape;

use super::FIELD;
use crate::api;
use crate::cloud::Owner;
use crate::names::{InstanceId, WorkerName};
use crate::space::{Invalid, bytes};

/// Stands in the XML for the disk's path, which only the hypervisor knows. No escaped text can contain this marker.
pub const DISK_PATH: &str = "<DISK>";
/// Stands in the XML for the seed volume's path, which only the hypervisor knows.
pub const SEED_PATH: &str = "<SEED>";
/// The least memory of a worker, in bytes. No cloud image boots with less.
const LEAST_MEMORY: u64 = 128 << 20;

/// The names of one owner's domains and volumes. A volume has no metadata, so its name must say who owns it. A volume
/// is named after its domain, with a suffix.
pub struct Names {
    owner: Owner,
    pub prefix: String,
}

impl Names {
    pub fn new(owner: Owner) -> Self {
        let digest = blake3::hash(format!("{} {}", owner.installation, owner.pool).as_bytes());
        Self { owner, prefix: format!("sweepgrid-{:.16}-", digest.to_hex().as_str()) }
    }

    pub fn domain(&self, worker: &WorkerName) -> InstanceId {
        format!("{}{worker}", self.prefix).into()
    }

    pub fn worker(&self, domain: &str) -> Option<WorkerName> {
        let fits = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
        domain.strip_prefix(&self.prefix).filter(|name| !name.is_empty() && name.bytes().all(fits)).map(Into::into)
    }
}

/// The virtual hardware and the base image of each worker.
pub struct Machine {
    pub base_image: String,
    /// The size of the disk in bytes, or `None` for the size of the base image.
    pub disk: Option<u64>,
    memory: u64,
    cpu: i32,
    network: String,
    emulate: bool,
}

impl Machine {
    pub fn new(spec: &api::Libvirt) -> Result<Self, Invalid> {
        let field = format!("{FIELD}.memory");
        let memory = bytes(&field, spec.memory.as_ref())?.unwrap_or(2 << 30);
        if memory < LEAST_MEMORY {
            return Err(Invalid::new(field, "is too little to boot in; give at least 128Mi"));
        }
        Ok(Self {
            base_image: spec.base_image.clone(),
            disk: bytes(&format!("{FIELD}.disk"), spec.disk.as_ref())?,
            memory,
            cpu: spec.cpu.unwrap_or(1),
            network: spec.network.clone().unwrap_or("default".into()),
            emulate: spec.emulate.unwrap_or(false),
        })
    }

    /// The XML that defines a worker's domain.
    ///
    /// - The serial number tells cloud-init to take NoCloud, so that it looks for no metadata service.
    /// - Disks are named by path, since AppArmor's helper does not follow one that is named by its volume.
    /// - Some cloud images do not boot without a serial port, and some not without a display adapter.
    /// - The disk does not outlive a power cut of the hypervisor, so nothing is gained by flushing it.
    pub fn domain_xml(&self, names: &Names, worker: &WorkerName) -> String {
        let Self { memory, cpu, .. } = self;
        let (kind, model) = if self.emulate { ("qemu", "") } else { ("kvm", r#"<cpu mode="host-passthrough"/>"#) };
        let Owner { installation, pool } = &names.owner;
        let domain = names.domain(worker);
        let name = escape(&*domain);
        let installation = escape(installation.as_str());
        let pool = escape(pool.as_str());
        let worker = escape(&**worker);
        let network = escape(self.network.as_str());
        format!(
            r#"<domain type="{kind}">
  <name>{name}</name>
  <metadata>
    <sweepgrid:worker xmlns:sweepgrid="https://sweepgrid.dev/libvirt" installation="{installation}" pool="{pool}" name="{worker}"/>
  </metadata>
  <memory unit="bytes">{memory}</memory>
  <vcpu>{cpu}</vcpu>{model}
  <sysinfo type="smbios"><system><entry name="serial">ds=nocloud</entry></system></sysinfo>
  <os><type>hvm</type><boot dev="hd"/><smbios mode="sysinfo"/></os>
  <features><acpi/><apic/></features>
  <on_poweroff>destroy</on_poweroff>
  <on_crash>destroy</on_crash>
  <devices>
    <disk type="file">
      <driver name="qemu" type="qcow2" cache="unsafe"/><source file="{DISK_PATH}"/><target dev="vda" bus="virtio"/>
    </disk>
    <disk type="file">
      <driver name="qemu" type="raw"/><source file="{SEED_PATH}"/><target dev="vdb" bus="virtio"/><readonly/>
    </disk>
    <interface type="network"><source network="{network}"/><model type="virtio"/><rom enabled="no"/></interface>
    <serial type="pty"/>
    <video><model type="vga"/></video>
    <rng model="virtio"><backend model="random">/dev/urandom</backend></rng>
    <controller type="usb" model="none"/>
    <memballoon model="none"/>
  </devices>
</domain>"#
        )
    }
}

pub fn seed_xml(domain: &str, bytes: usize) -> String {
    format!(
        r#"<volume>
  <name>{}.seed</name>
  <capacity unit="bytes">{bytes}</capacity>
  <target><format type="raw"/><permissions><mode>0600</mode></permissions></target>
</volume>"#,
        escape(domain)
    )
}

#[cfg(test)]
pub mod tests {
    use serde_json::{Value, json};

    use super::*;

    pub fn names(pool: &str) -> Names {
        Names::new(Owner { installation: "0".repeat(32), pool: pool.into() })
    }

    fn xml(spec: Value, pool: &str) -> String {
        let machine = Machine::new(&serde_json::from_value(spec).unwrap()).unwrap();
        machine.domain_xml(&names(pool), &"w-1".into())
    }

    #[test]
    fn a_name_is_known_only_to_its_owner() {
        let ours = names("lab/a");
        let worker = WorkerName::from("w-1");
        let domain = ours.domain(&worker);
        assert_eq!(ours.worker(&domain), Some(worker));
        assert_eq!(names("lab/a/sweep").worker(&domain), None);
        assert_eq!(Names::new(Owner { installation: "1".repeat(32), pool: "lab/a".into() }).worker(&domain), None);
        assert_eq!(ours.worker(&format!("{domain}.backup")), None);
        assert_eq!(ours.worker(&ours.prefix), None);
    }

    #[test]
    fn a_domain_has_the_size_of_the_spec_and_uses_kvm_unless_told_to_emulate() {
        let plain = xml(json!({"baseImage": "b"}), "lab/a");
        for part in [r#"type="kvm""#, "host-passthrough", ">2147483648<", "<vcpu>1<", r#"network="default""#] {
            assert!(plain.contains(part), "{part}");
        }
        let given = xml(json!({"baseImage": "b", "cpu": 3, "memory": "1Gi", "network": "n", "emulate": true}), "lab/a");
        for part in
            [r#"<domain type="qemu""#, ">1073741824<", "<vcpu>3<", r#"network="n""#, r#"pool="lab/a" name="w-1""#]
        {
            assert!(given.contains(part), "{part}");
        }
        assert!(!given.contains("host-passthrough"));
    }

    #[test]
    fn text_cannot_become_markup() {
        let xml = xml(json!({"baseImage": "b", "network": "\"/><DISK>&"}), "\"/><SEED>");
        assert!(xml.contains(r#"network="&quot;/&gt;&lt;DISK&gt;&amp;""#));
        assert_eq!([DISK_PATH, SEED_PATH].map(|path| xml.matches(path).count()), [1, 1]);
    }
}
