//! One Sweep over OAR, Slurm, HTCondor and cloud workers, while everything is killed and cut at random.

use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use serde_json::json;

use crate::cloud::Cloud;
use crate::common::{GATE, NOTE, entries, until, until_within};
use crate::lab::{Lab, column, testbed};
use crate::link::Link;
use crate::system::System::{self, Ec2, HtCondor, Oar, Slurm};

const TASKS: u32 = 3000;
const SYSTEMS: [System; 3] = [Oar, Slurm, HtCondor];

#[derive(Debug, Clone, Copy)]
enum Blow {
    Operator,
    /// With the part that starts it again.
    Daemon(&'static str, &'static str),
    Jobs(System),
    Worker,
    Cut(usize),
    Stall(usize),
}

fn blows(random: &mut fastrand::Rng) -> Vec<Blow> {
    let daemons = [
        ("kube-apiserver", "kube"),
        ("etcd", "kube"),
        ("oar-sshd", "oar"),
        ("oar-server", "oar"),
        ("slurm-sshd", "slurm"),
        ("slurm-controller", "slurm"),
        ("slurm-node1", "slurm"),
        ("htcondor-sshd", "htcondor"),
        ("htcondor-front", "htcondor"),
        ("htcondor-worker1", "htcondor"),
    ];
    let mut all: Vec<_> = daemons.map(|(daemon, part)| Blow::Daemon(daemon, part)).into();
    all.extend([Blow::Operator; 5].into_iter().chain([Blow::Worker; 2]).chain(SYSTEMS.map(Blow::Jobs)));
    all.extend((0..SYSTEMS.len()).flat_map(|link| [Blow::Cut(link), Blow::Stall(link)]));
    random.shuffle(&mut all);
    all
}

struct Chaos {
    lab: Lab,
    links: [Link; 3],
    cloud: Cloud,
}

impl Chaos {
    fn strike(&mut self, blow: Blow) {
        match blow {
            Blow::Operator => self.lab.kill_operator(),
            Blow::Daemon(daemon, _) => _ = testbed(&["kill", daemon]),
            // A job may end by itself between the listing and the removal, which then fails.
            Blow::Jobs(system) => {
                let remove = ["oardel", "", "scancel", "condor_rm"][system as usize];
                let jobs = system.live_jobs(&self.lab);
                let ended = Command::new(remove).args(&jobs).output().unwrap().status;
                println!("  {remove} of {} jobs: {ended}", jobs.len());
            }
            Blow::Worker => {
                _ = self
                    .cloud
                    .vms()
                    .first()
                    .map(|id| self.cloud.ec2(&["TerminateInstances", &format!("InstanceId.1={id}")]))
            }
            Blow::Cut(link) => self.links[link].cut(),
            Blow::Stall(link) => self.links[link].stall(),
        }
    }

    fn heal(&mut self, blow: Blow) {
        match blow {
            Blow::Operator => self.lab.start_operator(),
            Blow::Daemon(_, part) => _ = testbed(&["up", part]),
            Blow::Cut(link) | Blow::Stall(link) => self.links[link].mend(),
            Blow::Jobs(_) | Blow::Worker => {}
        }
    }
}

/// Each attempt holds a lock on its task for as long as any process of it lives. The last task outlasts the blows.
#[test]
#[ignore = "it kills the daemons that other tests need; hack/chaos runs it"]
fn every_task_ends_once_and_nothing_is_left() {
    let seed = std::env::var("SWEEPGRID_CHAOS").expect("run this with hack/chaos");
    let mut random = fastrand::Rng::with_seed(seed.parse().unwrap());
    let lab = Lab::alone_on("chaos", &[Oar, Slurm, HtCondor, Ec2]);
    let links = SYSTEMS
        .map(|system| system.add_pool(&lab, json!({"limits": {"cpu": 6, "cpuPerJob": 2}, "pollInterval": "2s"})));
    let cloud = Cloud::new(&lab, "ec2-hosts", json!({"max": 2, "idleTimeout": "10s"}));
    let script = format!(
        r#"exec 9<"$SCRATCH/lock-$i"; flock -n 9 || echo "$i" >"$SCRATCH/overlap-$i"; {NOTE}
        [ -e "$SCRATCH/gate" ] || sleep 4; if [ "$i" = {TASKS} ]; then {GATE} fi
        echo "square=$((i * i))" >"$SWEEP_RESULT""#
    );
    (1..=TASKS).for_each(|task| lab.scratch.touch(&format!("lock-{task}")));
    let pools: Vec<_> = SYSTEMS.map(System::name).into_iter().chain([cloud.name]).collect();
    let sweep = lab.sweep(TASKS, &script, json!({"pools": pools, "task": {"retries": 3, "expectedDuration": "4s"}}));
    let all_run = |status: &serde_json::Value| {
        status["pools"].as_array().is_some_and(|pools| pools.iter().all(|pool| pool["running"] != 0))
    };
    lab.status_when(&sweep, "runs on every pool", all_run);

    let mut chaos = Chaos { lab, links, cloud };
    let mut blows = blows(&mut random);
    while let Some(first) = blows.pop() {
        // The operator falls in the middle of other trouble too.
        let with = blows.pop_if(|next| matches!(next, Blow::Operator) != matches!(first, Blow::Operator));
        let both = || [first].into_iter().chain(with);
        println!("{:?}, after {} tasks have begun", both().collect::<Vec<_>>(), chaos.lab.scratch.runs().len());
        both().for_each(|blow| chaos.strike(blow));
        sleep(Duration::from_millis(random.u64(..4000)));
        [false, true]
            .into_iter()
            .flat_map(|last| both().filter(move |blow| matches!(blow, Blow::Operator) == last))
            .for_each(|blow| chaos.heal(blow));
        sleep(Duration::from_millis(random.u64(..3000)));
        assert!(chaos.cloud.vms().len() <= 2);
    }
    let Chaos { lab, cloud, links: _links } = chaos;
    lab.scratch.touch("gate");

    until_within(Duration::from_secs(1200), "the Sweep has ended", || {
        (cloud.vms(), lab.get(&sweep)).1["status"]["completionTime"].is_string()
    });
    let (status, rows, runs) = (lab.succeeded(&sweep), lab.results(&sweep), lab.scratch.runs());
    assert_eq!(column(&rows, "square"), (1..=TASKS).map(|i| i * i).collect::<Vec<_>>());
    let overlaps: Vec<_> =
        entries(&lab.scratch.path("")).into_iter().filter(|path| path.to_str().unwrap().contains("overlap")).collect();
    assert!(overlaps.is_empty(), "{overlaps:?}");
    cloud.returns_to_zero(&lab);
    for system in SYSTEMS {
        until("its scheduler has let go", || system.live_jobs(&lab).is_empty());
        system.assert_nothing_is_left(&lab);
    }
    lab.kubectl(&["delete", "sweeps,backendpools", "--all", "--timeout=5m"]);
    assert!(cloud.most() <= 2 && SYSTEMS.iter().all(|system| entries(&system.work_dirs(&lab)[0]).is_empty()));
    assert!(!lab.operator_log().contains("panicked"));
    let shares =
        status["pools"].as_array().unwrap().iter().map(|pool| format!("{} {}", pool["name"], pool["succeeded"]));
    println!(
        "seed {seed}: {} attempts for {TASKS} tasks; {}",
        runs.values().sum::<u32>(),
        shares.collect::<Vec<_>>().join(", ")
    );
}
