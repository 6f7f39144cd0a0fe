//! Logins at a site that wants a one-time code, allows one session for each connection, and has two frontends.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use serde_json::{Value, json};

use crate::common::{GATE, NOTE, SWEEPGRID, assert_says, merged, object, text, until};
use crate::flows::{begun, cells, flow, step};
use crate::lab::{Lab, column, state, testbed};
use crate::system::System::{Centre, Oar};
use crate::system::{FRONTENDS, command};

const CODE_PROMPT: &str = "One-time password";

/// Gives the user ssh settings with the hosts `login1` and `login2`, and returns a PATH on which ssh reads them.
fn own_ssh_settings(lab: &Lab) -> String {
    let (keys, dir) = (state().join("centre/ssh"), lab.scratch.path("bin"));
    let (keys, [first, second]) = (keys.display(), FRONTENDS);
    let settings = format!(
        "Host login1\n HostName {first}\nHost login2\n HostName {second}\nHost *\n Port 2230\n User sweeper\n \
         IdentityFile {keys}/client_key\n UserKnownHostsFile {keys}/known_hosts\n ControlPath {}/master-%h\n",
        dir.display()
    );
    fs::create_dir(&dir).unwrap();
    fs::write(dir.join("settings"), settings).unwrap();
    // install makes the script, since a file that this process has open for writing cannot be run.
    fs::write(dir.join("draft"), format!("#!/bin/sh\nexec /usr/bin/ssh -F {}/settings \"$@\"\n", dir.display()))
        .unwrap();
    command("install", &[dir.join("draft").to_str().unwrap(), dir.join("ssh").to_str().unwrap()]);
    fs::set_permissions(dir.join("settings"), PermissionsExt::from_mode(0o600)).unwrap();
    format!("{}:{}", dir.display(), std::env::var("PATH").unwrap())
}

fn save(lab: &Lab, objects: &[Value]) {
    let documents: Vec<_> = objects.iter().map(Value::to_string).collect();
    fs::write(lab.scratch.path("all.yaml"), documents.join("\n---\n")).unwrap();
}

/// A command on a terminal of its own.
struct Terminal<'a> {
    lab: &'a Lab,
    child: Child,
}

impl<'a> Terminal<'a> {
    fn run(lab: &'a Lab, line: &str) -> Self {
        let mut script = Command::new("script");
        script.args(["--quiet", "--return", "--command", line, "/dev/null"]).current_dir(lab.scratch.path(""));
        script.env("PATH", own_ssh_settings(lab)).env("SHELL", "/bin/sh").stdin(Stdio::piped());
        Self { lab, child: script.stdout(File::create(lab.scratch.path("screen")).unwrap()).spawn().unwrap() }
    }

    fn screen(&self) -> String {
        text(&fs::read(self.lab.scratch.path("screen")).unwrap())
    }

    /// Types a line once the screen has shown these words so many times.
    fn answer(&mut self, words: &str, times: usize, line: &str) {
        until(&format!("the screen says {words:?}"), || {
            assert!(self.child.try_wait().unwrap().is_none());
            self.screen().matches(words).count() >= times
        });
        writeln!(self.child.stdin.as_ref().unwrap(), "{line}").unwrap();
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        println!("{}", self.screen());
        let _ = self.child.kill().and(self.child.wait().map(drop));
    }
}

fn next_code() -> String {
    command("centre-code", &[]).trim().into()
}

/// How often the scheduler has been asked for one user's jobs.
fn queries() -> u64 {
    let statistics = command("at-centre", &["sdiag"]);
    let line = statistics.lines().find(|line| line.contains("REQUEST_JOB_USER_INFO")).unwrap_or("count:0");
    line.split("count:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap()
}

#[test]
fn run_asks_once_for_all_pools_and_again_when_its_frontend_has_gone_down() {
    let lab = Lab::alone_on("codes", &[Centre]);
    let pool = |name, partition| {
        let spec = json!({"slurm": {"partition": partition}, "ssh": {"host": "login1", "moreHosts": ["login2"]}});
        object("BackendPool", name, merged(spec, json!({"limits": {"jobs": 1}, "workDir": lab.name})))
    };
    let short = step("short", &[], &format!(r#"[ "$i" != 100 ] || {{ {GATE} }}"#), json!({"pools": ["whole"]}));
    let threaded = json!({"resources": {"cpu": 4}, "pools": ["shared"], "over": ["j"]});
    let threaded = step("threaded", &[], r#"say "$SWEEP_CPUS/$OMP_NUM_THREADS""#, threaded);
    let parameters =
        json!([{"name": "i", "range": {"from": 1, "to": 500}}, {"name": "j", "values": ["a", "b", "c", "d"]}]);
    let patch = json!({"parameters": parameters, "stepDefaults": {"expectedDuration": null}});
    let spec = flow(&lab.scratch, 0, &[short, threaded], patch);
    save(&lab, &[pool("whole", "whole"), pool("shared", "shared"), object("Sweep", &lab.name, spec)]);
    let (started, queries_before) = (Instant::now(), queries());

    let mut terminal = Terminal::run(&lab, &format!("{SWEEPGRID} run -f all.yaml -o json >rows"));
    let code = next_code();
    terminal.answer(CODE_PROMPT, 1, &code);
    until("a gated task runs", || fs::read_to_string(lab.scratch.path("runs")).unwrap().contains("short100"));
    testbed(&["kill", "centre-login1"]);
    lab.scratch.touch("gate");
    terminal.answer("Press Enter to log in again", 1, "");
    terminal.answer(CODE_PROMPT, 2, &next_code());
    until("the run ends", || terminal.child.try_wait().unwrap().is_some());
    testbed(&["up", "centre"]);

    assert!(terminal.child.wait().unwrap().success());
    assert!(terminal.screen().matches(CODE_PROMPT).count() == 2 && !terminal.screen().contains(&code));
    let begun = begun(&lab.scratch);
    assert_eq!((begun.split(' ').count(), begun.split(' ').collect::<BTreeSet<_>>().len()), (2004, 2004));
    let rows: Vec<Value> = serde_json::from_slice(&fs::read(lab.scratch.path("rows")).unwrap()).unwrap();
    assert_eq!(cells(&rows, "threaded", "said"), "4/4,4/4,4/4,4/4");
    assert!(queries() - queries_before <= 2 * (3 + started.elapsed().as_secs() / 30));
}

#[test]
fn an_open_control_master_is_used_and_without_one_the_second_factor_is_named() {
    let lab = Lab::alone_on("master", &[Centre]);
    let path = own_ssh_settings(&lab);
    let spec = json!({"slurm": {"memoryPerCore": "100Mi"}, "ssh": {"host": "login1"}, "workDir": lab.name});
    save(&lab, &[object("BackendPool", "site", spec)]);
    let check = || lab.command(&["check", "site", "-f", "all.yaml"]).env("PATH", &path).output().unwrap();
    assert_says(text(&check().stderr), "login: ssh to login1 needs a second factor");

    let ssh = |args: &[&str]| {
        let mut ssh = Command::new(lab.scratch.path("bin/ssh"));
        ssh.args(args).arg("login1").env("SSH_ASKPASS", "centre-code").env("SSH_ASKPASS_REQUIRE", "force");
        assert!(ssh.stdout(Stdio::null()).stderr(Stdio::null()).status().unwrap().success());
    };
    ssh(&["-M", "-N", "-f"]);
    let checked = check();
    ssh(&["-O", "exit"]);
    assert!(checked.status.success() && !text(&checked.stderr).contains("warning"), "{checked:?}");
}

#[test]
fn the_operator_tries_a_login_that_wants_a_code_only_once_and_goes_on_through_another_frontend() {
    let lab = Lab::alone_on("robot", &[Centre]);
    let link = Centre.add_pool(&lab, json!({"ssh": {"user": "sweeper", "moreHosts": [FRONTENDS[1]]}}));
    lab.until_says("backendpool/centre", "SecondFactorNeeded", "a certificate that is renewed");
    let sweep = lab.sweep(40, &format!("{NOTE} {GATE}"), json!({"task": {"expectedDuration": "10m"}}));
    lab.until_says(&sweep, "WaitingForPool", "needs a second factor");
    assert_eq!(link.connections(), 1);

    lab.patch("backendpool/centre", json!({"ssh": {"user": "robot"}}));
    until("four run", || lab.scratch.runs().len() == 4);
    testbed(&["kill", "centre-login1"]);
    lab.scratch.touch("gate");
    lab.succeeded(&sweep);
    testbed(&["up", "centre"]);
    lab.scratch.assert_each_ran_once(40);
    assert_eq!(column(&lab.results(&sweep), "sweep_attempts"), [1; 40]);
}

#[test]
fn submissions_to_oar_take_turns_on_its_frontends() {
    let lab = Oar.lab("spread");
    // A spare job would take the second frontend's turn.
    let patch = json!({"ssh": {"moreHosts": ["localhost"]}, "limits": {"jobs": 1}});
    let ([mut secret, pool], _link) = Oar.manifests(&lab, patch);
    let known = secret["stringData"]["known_hosts"].as_str().unwrap();
    secret["stringData"]["known_hosts"] = format!("{known}\n{}", known.replace("127.0.0.1", "localhost")).into();
    lab.apply_all(&[secret, pool]);
    for sweep in ["a", "b"] {
        Oar.after_next_submission(&lab, r#"echo "$SSH_CONNECTION" >>"$SCRATCH/connections""#);
        lab.succeeded(&lab.named_sweep(&format!("{}-{sweep}", lab.name), 1, "true", json!({})));
    }
    let connections = fs::read_to_string(lab.scratch.path("connections")).unwrap();
    assert_eq!(connections.lines().collect::<BTreeSet<_>>().len(), 2, "{connections}");
}
