//! Replicas of the operator on one Lease: who works, who waits, and what a leader does once it is none.

use std::fs::{self, File};
use std::process::{Child, ExitStatus};

use serde_json::{Value, json};

use crate::cloud::Cloud;
use crate::common::{GATE, NOTE, assert_says, text, until};
use crate::lab::{Lab, column, state};
use crate::link::Link;
use crate::oar;
use crate::system::System::{self, Ec2, Local, Oar};
use crate::system::command;

const LEASE: &str = "lease/leader";

struct Replica {
    name: &'static str,
    process: Child,
    log: std::path::PathBuf,
}

/// A lab whose own operator has made way.
fn lab(name: &str, systems: &[System]) -> Lab {
    let mut lab = Lab::on(name, systems);
    lab.kill_operator();
    lab
}

fn holder(lab: &Lab) -> String {
    lab.get(LEASE)["spec"]["holderIdentity"].as_str().unwrap_or_default().split('_').next().unwrap().into()
}

impl Replica {
    /// Returns once it has taken the Lease, or seen who has.
    fn start(lab: &Lab, name: &'static str, flags: &[&str]) -> Self {
        let (lease, log) = (format!("{}/leader", lab.name), lab.scratch.path(&format!("{name}.log")));
        let mut operator = lab.command(&["operator", "--lease", &lease, "--store", &lab.store, "--allow-local"]);
        operator
            .args(["--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.2:0", "--log-format", "json"])
            .args(flags)
            .env_remove("RUST_LOG");
        operator.env("HOSTNAME", name).env("HOME", lab.scratch.path("home")).env("TMPDIR", lab.scratch.path(""));
        let replica = Self { name, process: operator.stderr(File::create(&log).unwrap()).spawn().unwrap(), log };
        until("it knows its place", || replica.has_said("leading") || replica.has_said("standing by"));
        replica
    }

    /// Every whole line must be JSON.
    fn has_said(&self, words: &str) -> bool {
        let log = fs::read_to_string(&self.log).unwrap();
        let lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        let entries: Vec<Value> = lines.map(|line| serde_json::from_str(line).expect(line)).collect();
        entries
            .iter()
            .any(|entry| entry["level"].is_string() && entry["message"].as_str().unwrap_or("").contains(words))
    }

    fn says(&mut self, words: &str) {
        until(&format!("{} says {words}, or exits", self.name), || {
            self.has_said(words) || self.process.try_wait().unwrap().is_some()
        });
        assert!(self.has_said(words), "{}", fs::read_to_string(&self.log).unwrap());
    }

    /// Where it listens on this host.
    fn address(&self, host: &str) -> String {
        let (sockets, ours) = (command("ss", &["-Hltnp", "src", host]), format!("pid={},", self.process.id()));
        sockets.lines().find(|line| line.contains(&ours)).unwrap().split_whitespace().nth(3).unwrap().into()
    }

    /// The status of a probe.
    fn probe(&self, path: &str) -> String {
        command(
            "curl",
            &["-so", "/dev/null", "-w", "%{http_code}", &format!("http://{}{path}", self.address("127.0.0.2"))],
        )
    }

    /// What the data port answers, which only a leader does.
    fn greeting(&self) -> String {
        command("curl", &["-ks", &format!("https://{}/healthz", self.address("127.0.0.1"))])
    }

    fn signal(&self, signal: &str) {
        command("kill", &[&format!("-{signal}"), &self.process.id().to_string()]);
    }

    fn exit(&mut self) -> ExitStatus {
        until("it has exited", || self.process.try_wait().unwrap().is_some());
        self.process.wait().unwrap()
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
        if std::thread::panicking() {
            println!("{}:\n{}", self.name, fs::read_to_string(&self.log).unwrap_or_default());
        }
    }
}

#[test]
fn a_standby_leads_to_the_leader_and_takes_over_when_that_stops_or_is_killed() {
    let mut lab = lab("standby", &[Local]);
    // Were its Lease not handed back, the next would wait an hour.
    let mut first = Replica::start(&lab, "first", &["--lease-seconds", "3600"]);
    let mut second = Replica::start(&lab, "second", &["--lease-seconds", "40"]);
    lab.local_pool("local", json!({}));
    let sweep = lab.sweep(30, &format!(r#"{NOTE} if [ "$i" -gt 10 ]; then {GATE} fi"#), json!({}));
    lab.status_when(&sweep, "has results", |status| status["tasks"]["succeeded"].as_i64() > Some(0));
    assert_eq!((&*holder(&lab), &lab.get(LEASE)["spec"]["leaseDurationSeconds"]), ("first", &json!(3600)));
    assert_eq!(["/readyz", "/healthz", "/metrics"].map(|path| second.probe(path)), ["200"; 3]);
    assert_eq!(second.greeting(), "ok");

    first.signal("TERM");
    assert!(first.exit().success() && first.has_said("stopped"));
    assert_ne!(holder(&lab), "first");
    second.says("starting");
    let third = Replica::start(&lab, "third", &["--lease-seconds", "3600"]);
    assert_eq!(holder(&lab), "second");
    second.signal("KILL");
    lab.scratch.touch("gate");

    lab.succeeded(&sweep);
    assert_eq!((&*holder(&lab), &lab.get(LEASE)["spec"]["leaseTransitions"]), ("third", &json!(2)));
    lab.scratch.assert_each_ran_once(30);
    assert_eq!(column(&lab.results(&sweep), "sweep_attempts"), [1; 30]);
    drop(third);
    lab.start_operator();
}

#[test]
fn a_leader_that_wakes_to_find_its_lease_gone_submits_nothing_and_launches_no_vm() {
    let mut lab = lab("deposed", &[Oar, Ec2]);
    let mut frozen = Replica::start(&lab, "frozen", &["--lease-seconds", "40"]);
    lab.oar_pool("oar", json!({}));
    let cloud = Cloud::new(&lab, "ec2-hosts", json!({"max": 1}));
    lab.kubectl(&["wait", "--for=condition=Ready", "backendpools", "--all", "--timeout=4m"]);
    let standby = Replica::start(&lab, "standby", &["--lease-seconds", "3600"]);

    frozen.signal("STOP");
    let sweep = lab.sweep(4, NOTE, json!({"pools": ["oar"]}));
    lab.patch(&cloud.pool(), json!({"workers": {"min": 1}}));
    until("the standby has the Lease, and not the store", || standby.has_said("another sweepgrid still holds"));
    assert_eq!((&*holder(&lab), &*standby.probe("/readyz")), ("standby", "503"));
    // With no other left to act, whatever appears would be the old leader's doing.
    drop(standby);
    frozen.signal("CONT");
    assert!(frozen.exit().code() == Some(1) && frozen.has_said("lost the Lease"));
    assert_eq!((oar::jobs(&lab).len(), cloud.launches()), (0, 0));

    lab.start_operator();
    lab.succeeded(&sweep);
    until("the VM is launched after all", || cloud.launches() == 1);
    lab.scratch.assert_each_ran_once(4);
}

#[test]
fn a_leader_that_is_cut_off_from_the_api_server_makes_way() {
    let mut lab = lab("cut-off", &[Local]);
    let (link, config) = (Link::to(&["127.0.0.1"], 6443), lab.scratch.path("kubeconfig"));
    let admin = fs::read_to_string(state().join("kube/admin.kubeconfig")).unwrap();
    fs::write(&config, admin.replace(":6443", &format!(":{}", link.port))).unwrap();
    let mut cut = Replica::start(&lab, "cut", &["--kubeconfig", config.to_str().unwrap()]);
    let standby = Replica::start(&lab, "standby", &["--lease-seconds", "3600"]);
    lab.local_pool("local", json!({}));
    let sweep = lab.sweep(12, &format!("{NOTE} {GATE}"), json!({}));
    until("tasks run", || !lab.scratch.runs().is_empty());

    link.cut();
    assert!(cut.exit().code() == Some(1) && cut.has_said("since it was not renewed in time"));
    lab.scratch.touch("gate");
    lab.succeeded(&sweep);
    assert_eq!(holder(&lab), "standby");
    lab.scratch.assert_each_ran_once(12);
    drop(standby);
    lab.start_operator();
}

#[test]
fn a_lease_that_cannot_work_is_refused_with_the_remedy() {
    let lab = lab("leaseless", &[Local]);
    let lease = format!("{}/leader", lab.name);
    for (lease, listen, words) in [
        ("leader", "127.0.0.1:0", "write it as NAMESPACE/NAME"),
        ("absent/leader", "127.0.0.1:0", "cannot use the Lease absent/leader"),
        (&lease, "0.0.0.0:0", "give --replica-ip"),
    ] {
        let args = ["operator", "--store", &lab.store, "--lease", lease, "--listen", listen];
        assert_says(text(&lab.command(&args).output().unwrap().stderr), words);
    }
}

#[test]
fn an_empty_or_another_store_is_refused_until_the_earlier_one_is_set_aside() {
    let mut lab = Lab::new("lost-store");
    lab.local_pool("local", json!({}));
    let sweep = lab.sweep(1, NOTE, json!({}));
    lab.succeeded(&sweep);
    lab.kill_operator();
    let (empty, lease) = (lab.store.clone() + "-empty", format!("{}/leader", lab.name));
    let refusal = |lab: &Lab, flags: &[&str]| {
        let output =
            lab.command(&["operator", "--listen", "127.0.0.1:0", "--store", &empty]).args(flags).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        text(&output.stderr)
    };
    assert_says(refusal(&lab, &[]), &format!("the Sweep {0}/{0} shows that this cluster has had a store", lab.name));
    let mut leader = Replica::start(&lab, "first", &[]);
    leader.signal("TERM");
    leader.exit();
    assert_says(refusal(&lab, &["--lease", &lease]), "is empty");
    lab.sweepgrid(&["upload", "runs", "runs", "--store", &empty]);
    let message = refusal(&lab, &["--lease", &lease]);
    assert_says(&message, "is another");

    lab.store = empty;
    let id = message.split(" to store.setAside").next().unwrap().rsplit(' ').next().unwrap();
    let leader = Replica::start(&lab, "second", &["--set-aside", id, "--lease-seconds", "3600"]);
    until("the task has run again", || lab.scratch.runs()[&1] == 2);
    drop(leader);
    lab.start_operator();
}
