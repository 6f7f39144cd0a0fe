//! Adds a script to a worker's user data that powers the VM off when the operator is gone for good, or when the VM's
//! lease is over.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::engine::Scaling;
use crate::remote::quote;
use crate::time::Span;

const SCRIPT: &str = include_str!("watchdog.sh");
/// How many seconds beyond the idle timeout an unused worker waits for the operator.
const ORPHAN_MARGIN: f64 = 600.0;
/// Linux keeps so many bytes of a process's name.
const NAME_BYTES: usize = 15;
const IGNITION_PATH: &str = "/etc/sweepgrid-watchdog";

pub struct Watchdog<'a> {
    /// How long the VM may be unused.
    pub seconds: u64,
    /// How much longer the VM may wait for its first use.
    boot_seconds: u64,
    /// The pool's `runnerPath`.
    runner_path: Option<&'a str>,
    /// How many seconds after its boot the VM powers off, whatever it is doing.
    life: Option<u64>,
}

impl<'a> Watchdog<'a> {
    pub fn new(scaling: &Scaling, runner_path: Option<&'a str>, life: Option<Span>) -> Self {
        let seconds = (scaling.rule.idle_timeout.as_secs() + ORPHAN_MARGIN).ceil() as u64;
        Self {
            seconds,
            boot_seconds: scaling.boot_timeout.as_secs().ceil() as u64,
            runner_path,
            life: life.map(|life| life.as_secs() as u64),
        }
    }

    /// The script without its comments, since EC2 limits the size of user data.
    fn script(&self) -> String {
        let name = self.runner_path.and_then(|path| path.rsplit('/').next()).unwrap_or("runner-");
        let runner = quote(&name[..name.floor_char_boundary(NAME_BYTES)]);
        let Self { seconds, boot_seconds, .. } = self;
        let life = self.life.map(|life| life.to_string()).unwrap_or_default();
        let lines = SCRIPT.lines().map(str::trim).filter(|line| !line.starts_with('#'));
        format!(
            "#!/bin/sh\nseconds={seconds} idle=-{boot_seconds} runner={runner} life={life}\n{}\n",
            lines.collect::<Vec<_>>().join("\n")
        )
    }

    /// cloud-init runs a boothook early in every boot, whatever becomes of the other parts. It finds the type of a part of
    /// `text/plain` from its first line, as it does for a whole file.
    fn for_cloud_init(&self, user_data: &str) -> String {
        let boundary = format!("sweepgrid-{:.16}", blake3::hash(user_data.as_bytes()).to_hex().as_str());
        let mut head = user_data.lines().take_while(|line| !line.is_empty() && !line.starts_with('#'));
        let is_mime = head.any(|line| line.to_ascii_lowercase().starts_with("mime-version:"));
        let part = if is_mime {
            user_data.into()
        } else if user_data.is_ascii() {
            format!("Content-Type: text/plain\n\n{user_data}")
        } else {
            // Python's parser of mail would mangle anything but ASCII.
            let encoded = BASE64_STANDARD.encode(user_data);
            format!("Content-Type: text/plain; charset=utf-8\nContent-Transfer-Encoding: base64\n\n{encoded}")
        };
        format!(
            "Content-Type: multipart/mixed; boundary=\"{boundary}\"\nMIME-Version: 1.0\n\n--{boundary}\nContent-Type: \
             text/cloud-boothook\n\n#cloud-boothook\n{}\n--{boundary}\n{part}\n--{boundary}--\n",
            self.script()
        )
    }

    /// Returns `None` unless the user data is a configuration for Ignition.
    fn for_ignition(&self, user_data: &str) -> Option<String> {
        let mut config: Value = serde_json::from_str(user_data).ok()?;
        config.get("ignition")?;
        let source = format!("data:;base64,{}", BASE64_STANDARD.encode(self.script()));
        let file = json!({"path": IGNITION_PATH, "contents": {"source": source}});
        let unit = format!(
            "[Service]\nExecStart=/bin/sh {IGNITION_PATH} watch\nRestart=on-failure\n[Install]\nWantedBy=multi-user.target\n"
        );
        let unit = json!({"name": "sweepgrid-watchdog.service", "enabled": true, "contents": unit});
        for (section, list, item) in [("storage", "files", file), ("systemd", "units", unit)] {
            let section = config.as_object_mut()?.entry(section).or_insert(json!({})).as_object_mut()?;
            section.entry(list).or_insert(json!([])).as_array_mut()?.push(item);
        }
        Some(config.to_string())
    }

    pub fn added_to(&self, user_data: &str) -> Vec<u8> {
        self.for_ignition(user_data).unwrap_or_else(|| self.for_cloud_init(user_data)).into_bytes()
    }
}

#[cfg(test)]
mod tests {
    use std::process::{Command, Stdio};

    use super::*;

    const WATCHDOG: Watchdog<'_> =
        Watchdog { seconds: 20, boot_seconds: 10, runner_path: Some("/opt/bin/a runner's long name"), life: None };

    /// How many times the script sleeps before it powers off, if a process has this name for the first ten.
    fn sleeps_beside(process: &str) -> String {
        sleeps_of(&WATCHDOG, process)
    }

    fn sleeps_of(watchdog: &Watchdog<'_>, process: &str) -> String {
        let stand_ins = format!(
            "sleep() {{ n=$((n + 1)); }}; poweroff() {{ echo $n; }}; condor_config_val() {{ echo /bin/sh; }}; cat() {{ [ $n -gt 10 ] || echo {}; }}",
            quote(process)
        );
        let mut shell = Command::new("/bin/sh");
        shell
            .args(["-c", &format!("{stand_ins}\n{}", watchdog.script()), "-", "watch"])
            .env("PATH", "/usr/bin:/bin")
            .stdin(Stdio::null());
        String::from_utf8(shell.output().unwrap().stdout).unwrap()
    }

    #[test]
    fn the_count_starts_when_the_last_runner_or_job_has_gone() {
        assert_eq!(
            ["sshd", "a runner's long", "runner-0123abcd", "condor_starter"].map(sleeps_beside),
            ["6\n", "14\n", "14\n", "14\n"]
        );
    }

    #[test]
    fn a_vm_whose_lease_is_over_powers_off_although_it_is_busy() {
        let sleeps = |life| sleeps_of(&Watchdog { life: Some(life), ..WATCHDOG }, "condor_starter");
        assert_eq!([sleeps(0), sleeps(1 << 30)], ["1\n", "14\n"]);
    }

    #[test]
    fn each_kind_of_user_data_is_kept_as_a_part_beside_the_watchdog() {
        let added = |user_data| String::from_utf8(WATCHDOG.added_to(user_data)).unwrap();
        let mime = "Content-Type: multipart/mixed; boundary=a\nMIME-Version: 1.0\n\n--a\n\n#!/bin/sh\n--a--";
        assert!(added("#cloud-config\na: 1").contains("text/plain\n\n#cloud-config\na: 1\n--sweepgrid-"));
        assert!(added("#!é").contains("base64\n\nIyHDqQ==\n--sweepgrid-"));
        assert!(added(mime).contains(mime) && !added(mime).contains("text/plain"));
        let ignition = added(r#"{"ignition": {"version": "3.4.0"}, "systemd": {"units": [{"name": "own.service"}]}}"#);
        let ignition: Value = serde_json::from_str(&ignition).unwrap();
        assert_eq!(ignition["systemd"]["units"].as_array().unwrap().len(), 2);
        assert_eq!(ignition["storage"]["files"][0]["path"], IGNITION_PATH);
    }
}
