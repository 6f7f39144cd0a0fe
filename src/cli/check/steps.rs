//! The steps of using a pool, and which of them a fault belongs to.

use serde::Serialize;

use crate::api::BackendPoolSpec;

/// One step of using a pool.
struct KnownStep {
    name: &'static str,
    /// The reasons of the faults that make this step fail.
    reasons: &'static [&'static str],
    /// What the user should do if this step fails.
    remedy: &'static str,
}

/// The steps, in the order in which they are tried.
const STEPS: [KnownStep; 11] = [
    KnownStep { name: "spec", reasons: &["Invalid", "Unfit"], remedy: "Fix the pool's spec." },
    KnownStep {
        name: "connection",
        reasons: &["Unreachable"],
        remedy: "Check spec.ssh, and that the site can be reached from where sweepgrid runs.",
    },
    KnownStep {
        name: "host key",
        reasons: &["HostKeyRejected"],
        remedy: "ssh-keyscan prints the site's key; compare it with the one that the site publishes.",
    },
    KnownStep {
        name: "login",
        reasons: &["LoginRefused", "SecondFactorNeeded", "BadSecret"],
        remedy: "Try `ssh HOST true` by hand, with the pool's user and key.",
    },
    KnownStep {
        name: "work directory",
        reasons: &["WorkDirFailed", "FilesFailed", "DiskFull"],
        remedy: "Give a spec.workDir that the user can write, with room to spare.",
    },
    KnownStep {
        name: "runner",
        reasons: &["RunnerFailed", "WrongRunner"],
        remedy: "The runner must be built for the site's architecture, and spec.workDir must allow programs to run.",
    },
    KnownStep {
        name: "scheduler",
        reasons: &["SchedulerFailed", "SubmissionRefused", "CannotStart"],
        remedy: "Check the job manager's options against the site's own guide.",
    },
    KnownStep {
        name: "cloud",
        reasons: &["CloudFailed", "CredentialsRefused", "LaunchRefused"],
        remedy: "Check spec.workers against the cloud's own console.",
    },
    KnownStep {
        name: "worker",
        reasons: &["BootFailed"],
        remedy: "Start a VM by hand with the same image and user data, and read its console.",
    },
    KnownStep {
        name: "setup",
        reasons: &["SetupFailed"],
        remedy: "Run the lines of spec.setup by hand in a job at the site.",
    },
    KnownStep {
        name: "job",
        reasons: &[],
        remedy: "Submit a job by hand with the same options, and see what it does.",
    },
];

/// The reason of a job that has not begun in time.
pub const QUEUED: &str = "Queued";

/// The problem that a check has found.
pub struct Finding {
    /// The reason, as a pool's condition gives it.
    pub reason: String,
    pub message: String,
}

#[derive(Debug, Serialize)]
pub struct Step {
    pub step: &'static str,
    /// `ok`, `failed`, `not tried` or `not needed`.
    pub result: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remedy: Option<&'static str>,
}

/// Returns the index in [`STEPS`] of the step that a reason belongs to. An unknown reason belongs to the last step.
fn step_index(reason: &str) -> usize {
    STEPS.iter().position(|step| step.reasons.contains(&reason)).unwrap_or(STEPS.len() - 1)
}

/// Whether a reason means that one particular machine cannot be used.
pub fn is_machine_fault(reason: &str) -> bool {
    (step_index("Unreachable")..=step_index("SchedulerFailed")).contains(&step_index(reason))
}

/// Works out the result of every step from the problem that was found, if any.
pub fn steps(pool: &BackendPoolSpec, finding: Option<&Finding>) -> Vec<Step> {
    let failed = finding.map(|finding| step_index(&finding.reason));
    let passed = match finding.map(|finding| finding.reason.as_str()) {
        // Without an ssh key, no connection is tried.
        Some("BadSecret") => 1,
        Some(QUEUED | "JobsFail") => STEPS.len() - 2,
        _ => failed.unwrap_or(STEPS.len()),
    };
    let has_no_shell = pool.kubernetes.is_some() || pool.arc.is_some();
    let needed = |step| match step {
        "connection" | "login" => pool.ssh.is_some() || pool.hosts.is_some() || has_no_shell,
        "host key" => pool.ssh.is_some() || pool.hosts.is_some(),
        "work directory" => !has_no_shell,
        "scheduler" => pool.local.is_none() && pool.hosts.is_none(),
        "cloud" | "worker" => pool.workers.is_some(),
        "setup" => pool.setup.is_some(),
        _ => true,
    };
    // If workers are reached over ssh, they must have started before any step at a site can be tried.
    let lacks_workers =
        pool.hosts.is_some() && failed.is_some_and(|failed| ["cloud", "worker"].contains(&STEPS[failed].name));
    let tried = |index, name| index < passed && (!lacks_workers || ["spec", "cloud"].contains(&name));

    let mut steps = Vec::new();
    for (index, KnownStep { name, remedy, .. }) in STEPS.into_iter().enumerate() {
        let message = finding.filter(|_| failed == Some(index)).map(|finding| finding.message.clone());
        let result = if message.is_some() {
            "failed"
        } else if !needed(name) {
            "not needed"
        } else if tried(index, name) {
            "ok"
        } else {
            "not tried"
        };
        let remedy = match name {
            "connection" if pool.arc.is_some() => {
                "Check spec.arc.url and spec.arc.ca, and that the CE can be reached from here."
            }
            "login" if pool.arc.is_some() => "Get a new token, with the scopes that the site's guide names.",
            _ => remedy,
        };
        steps.push(Step { step: name, result, remedy: message.is_some().then_some(remedy), message });
    }
    steps
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_that_cannot_be_polled_is_reported_and_a_slow_boot_is_not() {
        let reasons = ["Unreachable", "SchedulerFailed", "BootFailed", "Connected"];
        assert_eq!(reasons.map(is_machine_fault), [true, true, false, false]);
    }

    #[test]
    fn only_a_step_that_was_taken_is_ok() {
        let pool = serde_json::from_str(r#"{"slurm": {}, "ssh": {}, "setup": "true"}"#).unwrap();
        for (reason, expected) in
            [("BadSecret", "o--f-------"), ("RunnerFailed", "ooooof-----"), (QUEUED, "ooooooo---f")]
        {
            let steps = steps(&pool, Some(&Finding { reason: reason.into(), message: String::new() }));
            assert_eq!(steps.iter().map(|step| step.result[..1].replace('n', "-")).collect::<String>(), expected);
        }
    }
}
