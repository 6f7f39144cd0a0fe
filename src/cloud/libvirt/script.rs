//! Puts together the scripts that are sent to the hypervisor.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::SYSTEM;
use super::domain::{DISK_PATH, Machine, Names, SEED_PATH, seed_xml};
use crate::api;
use crate::names::{InstanceId, WorkerName};
use crate::remote::quote;

const FUNCTIONS: &str = include_str!("hypervisor.sh");
/// How long a call waits for the lock on the hypervisor.
pub const LOCK_WAIT_SECONDS: u32 = 45;

/// The complete script that runs `body`. It is one command in braces, so that nothing runs if only part of it arrives.
pub fn whole(spec: &api::Libvirt, names: &Names, body: &str) -> String {
    let uri = quote(spec.uri.as_deref().unwrap_or(SYSTEM));
    let pool = quote(spec.storage_pool.as_deref().unwrap_or("default"));
    let prefix = quote(&names.prefix);
    format!("{{\nuri={uri} pool={pool} prefix={prefix} patience={LOCK_WAIT_SECONDS}\n{FUNCTIONS}\n{body}\nexit\n}}\n")
}

/// The body of a script that launches a worker. The seed is secret, so it is passed with `printf`, which is built into
/// the shell and appears on no command line.
pub fn launch(machine: &Machine, names: &Names, worker: &WorkerName, seed: &[u8]) -> String {
    let name = names.domain(worker);
    let domain =
        quote(&machine.domain_xml(names, worker)).replace(DISK_PATH, "'\"$disk\"'").replace(SEED_PATH, "'\"$seed\"'");
    let texts = [
        ("domain_xml", domain),
        ("seed_xml", quote(&seed_xml(&name, seed.len()))),
        ("seed_base64", quote(&BASE64_STANDARD.encode(seed))),
    ];
    let functions = texts.map(|(function, text)| format!("{function}() {{ printf '%s\\n' {text}; }}\n")).concat();
    // QEMU takes only whole sectors.
    let disk = machine.disk.map(|bytes| bytes.next_multiple_of(1024).to_string()).unwrap_or_default();
    format!("{functions}launch {} {} {disk}", quote(&name), quote(&machine.base_image))
}

pub fn terminate(ids: &[&InstanceId]) -> String {
    ids.iter().fold("terminate".into(), |line, id| format!("{line} {}", quote(id)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cloud::libvirt::domain::tests::names;
    use crate::remote::Logins;

    async fn printed(script: &str) -> String {
        let session = Logins::default().get(None, None).session().await.unwrap();
        session.run("exec sh -s 2>/dev/null", script.as_bytes()).await.unwrap().text
    }

    #[tokio::test]
    async fn nothing_runs_of_a_script_that_is_cut_short() {
        let script = whole(&api::Libvirt::default(), &names("lab/a"), "echo ran");
        assert_eq!(printed(&script).await, "\n@begin\nran\n");
        for end in (0..script.len() - 1).rev().step_by(199) {
            assert_eq!(printed(&script[..end]).await, "");
        }
    }

    #[tokio::test]
    async fn a_storage_pool_that_cannot_be_listed_is_a_failure_only_if_it_is_ours() {
        for (broken, expected) in [("other", "found: ours.qcow2 default"), ("default", "failed")] {
            let virsh = format!(
                r#"v() {{ case $1 in pool-list) printf 'other\ndefault\n' ;; *) [ "$3" != {broken} ] && echo ours.qcow2 ;; esac; }}"#
            );
            let body = format!("{virsh}\nprefix=ours; find_volumes && echo found: $volumes || echo failed");
            assert_eq!(
                printed(&whole(&api::Libvirt::default(), &names("lab/a"), &body)).await,
                format!("\n@begin\n{expected}\n")
            );
        }
    }

    #[tokio::test]
    async fn text_reaches_virsh_as_it_was_given() {
        let odd = "a'b \"$(echo c)\" `echo d` \\n%s";
        let spec = api::Libvirt { base_image: odd.into(), network: Some(odd.into()), ..Default::default() };
        let machine = Machine::new(&spec).unwrap();
        let names = names("lab/a");
        let worker = "w".into();
        let stand_in = "launch() { disk='/a b' seed='/c*'; printf '%s\\n' \"$2\"; domain_xml; seed_base64; }";
        let said = printed(&format!("{stand_in}\n{}", launch(&machine, &names, &worker, b"seed"))).await;
        let xml = machine.domain_xml(&names, &worker).replace(DISK_PATH, "/a b").replace(SEED_PATH, "/c*");
        assert_eq!(said, format!("{odd}\n{xml}\nc2VlZA==\n"));
    }
}
