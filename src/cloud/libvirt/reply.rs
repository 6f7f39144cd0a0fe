//! Reads what a script printed on the hypervisor.

use std::collections::BTreeMap;

use super::FIELD;
use super::domain::Names;
use crate::engine::{Instance, Power};
use crate::fault::{Fault, FaultKind};
use crate::text::clip;

/// The output of a script that ran to its end: the lines that start with `@`.
#[derive(Debug)]
pub struct Reply(Vec<String>);

#[derive(Debug)]
pub enum Failure {
    /// No VM was started.
    Refused(Fault),
    /// The script may have done some or all of its work.
    Unclear(Fault),
}

impl From<Failure> for Fault {
    fn from((Failure::Refused(fault) | Failure::Unclear(fault)): Failure) -> Self {
        fault
    }
}

/// Joins the first few lines of libvirt's output. The first lines give the cause, and later lines come from cleaning
/// up.
fn first_words<'a>(lines: impl IntoIterator<Item = &'a str>) -> String {
    let lines = lines.into_iter().map(|line| line.trim().trim_start_matches("error: ")).filter(|line| !line.is_empty());
    clip(&lines.take(6).collect::<Vec<_>>().join("; "), 700)
}

/// The fault to report when the named step of `hypervisor.sh` has failed with the output `words`.
fn diagnose(step: &str, words: &str) -> Fault {
    use FaultKind::{CloudFailed, CredentialsRefused, LaunchRefused};
    let said = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
    let (kind, remedy) = match step {
        "connect" if said(&["Permission denied", "authentication", "access denied"]) => {
            (CredentialsRefused, "add the user to the group libvirt on the hypervisor".into())
        }
        "connect" => (CloudFailed, format!("check that virsh is installed, that libvirt runs, and {FIELD}.uri")),
        "state" => (CloudFailed, "the user needs a home directory that can be written".into()),
        "lock" => {
            (CloudFailed, "cannot take the lock in ~/.local/state/sweepgrid/libvirt; see if a virsh hangs".into())
        }
        "pool" => (CloudFailed, format!("start the pool with virsh pool-start, or change {FIELD}.storagePool")),
        "ended" => (LaunchRefused, "this worker has been ended, and does not boot again".into()),
        "image" => (LaunchRefused, format!("put the image in the storage pool, or change {FIELD}.baseImage")),
        "size" => (LaunchRefused, format!("give at least that size in {FIELD}.disk, or leave it out")),
        "volume" => (LaunchRefused, format!("{FIELD}.storagePool must be a directory with free space")),
        "domain" if said(&["bridge helper"]) => {
            (LaunchRefused, format!("let the user run qemu-bridge-helper on that bridge, or leave out {FIELD}.uri"))
        }
        "domain" if said(&["etwork"]) => {
            (LaunchRefused, format!("start the network with virsh net-start, or change {FIELD}.network"))
        }
        "domain" if said(&["kvm", "KVM"]) => {
            (LaunchRefused, format!("turn on KVM on the hypervisor, or set {FIELD}.emulate"))
        }
        "domain" => (LaunchRefused, format!("check {FIELD}.cpu and memory, and the domain's log on the hypervisor")),
        _ => (CloudFailed, "if this lasts, remove the domain and its volumes with virsh".into()),
    };
    Fault::new(
        kind,
        if words.is_empty() { format!("libvirt: {remedy}") } else { format!("libvirt: {words}; {remedy}") },
    )
}

fn power(state: &str) -> Power {
    match state {
        "in shutdown" => Power::Ending,
        "shut off" | "crashed" => Power::Off,
        _ => Power::On,
    }
}

impl Reply {
    pub fn read(printed: &str) -> Result<Self, Failure> {
        let unclear = |what: &str, words: String| {
            Failure::Unclear(Fault::new(FaultKind::CloudFailed, format!("libvirt: {what}: {words}")))
        };
        let Some((_, ours)) = printed.rsplit_once("\n@begin\n") else {
            let words = first_words(printed.lines());
            return Err(unclear("the login shell did not run our command", words));
        };
        let (marked, words): (Vec<_>, Vec<_>) = ours.lines().partition(|line| line.starts_with('@'));
        let words = first_words(words);
        match marked.last().map(|last| last.split_once(' ').unwrap_or((last, ""))) {
            Some(("@done", _)) => Ok(Self(marked.into_iter().map(Into::into).collect())),
            Some(("@refused", step)) => Err(Failure::Refused(diagnose(step, &words))),
            Some(("@failed", step)) => Err(Failure::Unclear(diagnose(step, &words))),
            _ => Err(unclear("the call was cut short", words)),
        }
    }

    pub fn instances(&self, names: &Names) -> Vec<Instance> {
        let lines = |mark| self.0.iter().filter_map(move |line| line.strip_prefix(mark));
        let leftovers = lines("@volume ").filter_map(|volume| {
            let name = volume.strip_suffix(".qcow2").or(volume.strip_suffix(".seed"))?;
            Some((name, (Power::Off, None, Some("the domain has powered off, or was destroyed".into()))))
        });
        let domains = lines("@domain ").filter_map(|line| {
            let (name, rest) = line.split_once(' ')?;
            let (address, state) = rest.split_once(' ')?;
            let address = address
                .split('/')
                .next()
                .filter(|address| address.parse::<std::net::IpAddr>().is_ok())
                .map(String::from);
            let reason = (power(state) != Power::On).then(|| format!("the domain is {state}"));
            Some((name, (power(state), address, reason)))
        });
        // Domains are inserted last, so volumes count as an instance only if their domain is gone.
        let mut all = BTreeMap::new();
        all.extend(leftovers.chain(domains));
        let instance = |(name, (power, address, reason)): (&str, _)| {
            Some(Instance { id: name.into(), worker: names.worker(name)?, power, address, reason })
        };
        all.into_iter().filter_map(instance).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cloud::libvirt::domain::tests::names;

    #[test]
    fn a_listing_has_each_of_the_owners_workers_once_with_those_that_left_only_a_volume() {
        let names = names("lab/a");
        let said = "@done, says the greeting\n@begin\n@domain Pa 10.0.0.7/24 running\n@domain Pb - paused\n\
            @domain Pc - in shutdown\n@domain Pd - shut off\n@domain Pa.copy - running\n@domain stranger - running\n\
            @volume Pa.qcow2\n@volume Pa.seed\n@volume Pe.seed\n@volume Pf.qcow2\n@volume Pf.seed\n@volume Pg.iso\n@done\n";
        let listed = Reply::read(&said.replace('P', &names.prefix)).unwrap().instances(&names);
        let short: Vec<_> = listed.iter().map(|vm| (&*vm.worker, vm.power, vm.address.as_deref())).collect();
        let off = |worker| (worker, Power::Off, None);
        let on = [("a", Power::On, Some("10.0.0.7")), ("b", Power::On, None), ("c", Power::Ending, None)];
        assert_eq!(short, [on, [off("d"), off("e"), off("f")]].concat());
        assert!(listed.iter().all(|vm| vm.id == names.domain(&vm.worker)));
        assert!(listed.iter().all(|vm| vm.reason.is_none() == (vm.power == Power::On)));
    }

    #[test]
    fn a_reply_with_no_end_settles_nothing() {
        for said in ["", "This account is not available\n", "\n@begin\n", "\n@begin\n@domain a - running\n@do"] {
            assert!(matches!(Reply::read(said), Err(Failure::Unclear(_))), "{said}");
        }
        assert!(matches!(Reply::read("\n@begin\n@failed domain\n"), Err(Failure::Unclear(_))));
    }

    #[test]
    fn a_refusal_has_libvirts_words_and_a_remedy() {
        for (step, words, kind, remedy) in [
            ("connect", "Failed to connect socket: Permission denied", FaultKind::CredentialsRefused, "group libvirt"),
            ("connect", "sh: 1: virsh: not found", FaultKind::CloudFailed, "virsh is installed"),
            ("image", "Storage volume not found", FaultKind::LaunchRefused, ".baseImage"),
            ("domain", "Network not found: no network with matching name 'n'", FaultKind::LaunchRefused, ".network"),
            ("domain", "Emulator does not support virt type 'kvm'", FaultKind::LaunchRefused, ".emulate"),
        ] {
            let read = Reply::read(&format!("\n@begin\nerror: {words}\n\n@refused {step}\n"));
            let Err(Failure::Refused(fault)) = read else { panic!("{read:?}") };
            assert_eq!(fault.kind, kind);
            assert!(fault.message.starts_with(&format!("libvirt: {words}; ")) && fault.message.contains(remedy));
        }
    }
}
