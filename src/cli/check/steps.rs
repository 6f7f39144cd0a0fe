//! The steps of using a pool, and which of them a fault belongs to.

use serde::Serialize;

use crate::api::BackendPoolSpec;

/// In the order in which they are tried, each with the reasons of its faults and what to do about them.
const STEPS: [(&str, &str, &str); 11] = [
    ("spec", "Invalid Unfit", "Mend the pool's spec."),
    ("connection", "Unreachable", "Check spec.ssh, and that the site can be reached from where sweepgrid runs."),
    (
        "host key",
        "HostKeyRejected",
        "ssh-keyscan prints the site's key; compare it with the one that the site publishes.",
    ),
    ("login", "LoginRefused BadSecret", "The site must have the public key in the user's authorized_keys."),
    (
        "work directory",
        "WorkDirFailed FilesFailed DiskFull",
        "Give a spec.workDir that the user can write, with room to spare.",
    ),
    ("runner", "RunnerFailed WrongRunner", "Build sweepgrid-runner for the site, and set spec.runnerPath."),
    (
        "scheduler",
        "SchedulerFailed SubmissionRefused CannotStart",
        "Check the job manager's options against the site's own guide.",
    ),
    ("cloud", "CloudFailed CredentialsRefused LaunchRefused", "Check spec.workers against the cloud's own console."),
    ("worker", "BootFailed", "Start a VM by hand with the same image and user data, and read its console."),
    ("setup", "SetupFailed", "Run the lines of spec.setup by hand in a job at the site."),
    ("job", "", "Submit a job by hand with the same options, and see what it does."),
];

/// The reason of a job that has not begun in time.
pub const QUEUED: &str = "Queued";

/// A reason as a pool's condition gives it, and the message.
pub type Finding = (String, String);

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

/// Of the step that a reason belongs to.
fn place(reason: &str) -> usize {
    let has_it = |(_, reasons, _): &(_, &str, _)| reasons.split_whitespace().any(|known| known == reason);
    STEPS.iter().position(has_it).unwrap_or(STEPS.len() - 1)
}

/// Whether it is a reason for which one machine cannot be used.
pub fn is_of_a_machine(reason: &str) -> bool {
    (place("Unreachable")..=place("SchedulerFailed")).contains(&place(reason))
}

pub fn steps(pool: &BackendPoolSpec, finding: Option<&Finding>) -> Vec<Step> {
    let failed = finding.map(|(reason, _)| place(reason));
    let passed = match finding.map(|(reason, _)| &**reason) {
        // With no key, nothing is dialled.
        Some("BadSecret") => 1,
        Some(QUEUED | "JobsFail") => STEPS.len() - 2,
        _ => failed.unwrap_or(STEPS.len()),
    };
    let needed = |step| match step {
        "connection" | "login" => pool.ssh.is_some() || pool.hosts.is_some() || pool.kubernetes.is_some(),
        "host key" => pool.ssh.is_some() || pool.hosts.is_some(),
        "work directory" => pool.kubernetes.is_none(),
        "scheduler" => pool.local.is_none() && pool.hosts.is_none(),
        "cloud" | "worker" => pool.workers.is_some(),
        "setup" => pool.setup.is_some(),
        _ => true,
    };
    // Workers that are dialled come before all that is done at a site.
    let unmanned = pool.hosts.is_some() && failed.is_some_and(|failed| ["cloud", "worker"].contains(&STEPS[failed].0));
    let tried = |place, step| place < passed && (!unmanned || ["spec", "cloud"].contains(&step));
    let step = |(place, (step, _, remedy))| match finding.filter(|_| failed == Some(place)) {
        Some((_, message)) => Step { step, result: "failed", message: Some(message.clone()), remedy: Some(remedy) },
        None => {
            let result = if !needed(step) {
                "not needed"
            } else if tried(place, step) {
                "ok"
            } else {
                "not tried"
            };
            Step { step, result, message: None, remedy: None }
        }
    };
    STEPS.into_iter().enumerate().map(step).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_that_cannot_be_polled_is_reported_and_a_slow_boot_is_not() {
        let reasons = ["Unreachable", "SchedulerFailed", "BootFailed", "Connected"];
        assert_eq!(reasons.map(is_of_a_machine), [true, true, false, false]);
    }

    #[test]
    fn only_a_step_that_was_taken_is_ok() {
        let pool = serde_json::from_str(r#"{"slurm": {}, "ssh": {}, "setup": "true"}"#).unwrap();
        for (reason, expected) in
            [("BadSecret", "o--f-------"), ("RunnerFailed", "ooooof-----"), (QUEUED, "ooooooo---f")]
        {
            let steps = steps(&pool, Some(&(reason.into(), String::new())));
            assert_eq!(steps.iter().map(|step| step.result[..1].replace('n', "-")).collect::<String>(), expected);
        }
    }
}
