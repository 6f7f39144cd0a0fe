//! The real systems of the testbed: how a test gets a pool on each, looks behind our back, and disturbs it.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use regex::Regex;
use serde_json::{Value, json};

use crate::common::{entries, feed, merged, object, stdout, text, until};
use crate::lab::{Lab, is_shard, state};
use crate::link::Link;
use crate::{api, arc_ce};

pub const HOSTS: [&str; 2] = ["127.0.0.11", "127.0.0.12"];
pub const FRONTENDS: [&str; 2] = ["127.0.0.21", "127.0.0.22"];
pub const IMAGE: &str = "localhost/busybox:1";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum System {
    Oar,
    NextOar,
    Slurm,
    HtCondor,
    Kubernetes,
    Hosts,
    Local,
    Ec2,
    Libvirt,
    S3,
    Centre,
    Nfs,
    Arm,
    GridEngine,
    Pbs,
    Arc,
    /// Slurm, with nodes that each have a network of their own.
    Mpi,
    MpiOar,
}

pub fn command(program: &str, args: &[&str]) -> String {
    stdout(Command::new(program).args(args).output().unwrap())
}

/// What could keep a job waiting. It does not panic, since it is for a test that has failed.
pub fn print_oar_state() {
    let script = "oarnodes -s | grep -v Alive; oarstat; tail -n 60 /var/log/oar.log";
    if let Ok(output) = Command::new("at-oar").args(["sh", "-c", script]).output() {
        println!("{}", text(&output.stdout));
    }
}

impl System {
    /// Its part of the testbed, and the name of its pool.
    pub fn name(self) -> &'static str {
        match self {
            Self::Oar => "oar",
            Self::NextOar => "oar-next",
            Self::Slurm => "slurm",
            Self::HtCondor => "htcondor",
            Self::Kubernetes => "node",
            Self::Hosts => "hosts",
            Self::Local => "local",
            Self::Ec2 => "ec2",
            Self::Libvirt => "libvirt",
            Self::S3 => "s3",
            Self::Centre => "centre",
            Self::Nfs => "nfs",
            Self::Arm => "arm",
            Self::GridEngine => "gridengine",
            Self::Pbs => "pbs",
            Self::Arc => "arc",
            Self::Mpi => "mpi",
            Self::MpiOar => "mpi-oar",
        }
    }

    pub fn pool(self) -> String {
        format!("backendpool/{}", self.name())
    }

    pub fn lab(self, test: &str) -> Lab {
        Lab::on(&format!("{test}-{}", self.name()), &[self])
    }

    fn ssh_port(self) -> Option<u16> {
        match self {
            Self::Oar => Some(2222),
            Self::NextOar => Some(2226),
            Self::Slurm => Some(2223),
            Self::HtCondor => Some(2224),
            Self::Hosts => Some(2225),
            Self::Centre => Some(2230),
            Self::Nfs => Some(2231),
            Self::Arm => Some(2264),
            Self::MpiOar => Some(2232),
            Self::GridEngine => Some(2233),
            Self::Mpi => Some(2234),
            Self::Pbs => Some(2235),
            Self::Kubernetes | Self::Arc | Self::Local | Self::Ec2 | Self::Libvirt | Self::S3 => None,
        }
    }

    /// A command on the frontend, as the pool's user.
    pub fn run(self, args: &[&str]) -> String {
        command(&format!("at-{}", self.name()), &[&["runuser", "-u", "sweeper", "--"], args].concat())
    }

    /// Puts a script before a command of the frontend. It finds the real one as `$real`.
    pub fn wrap(self, program: &str, script: &str) {
        let install =
            format!("install /dev/stdin /usr/local/draft-$$ && mv /usr/local/draft-$$ /usr/local/bin/{program}");
        let mut shell = Command::new(format!("at-{}", self.name()));
        stdout(feed(shell.args(["sh", "-c", &install]), &format!("#!/bin/sh\nreal=/usr/bin/{program}\n{script}\n")));
    }

    pub fn submit_command(self) -> Option<&'static str> {
        match self {
            Self::Oar | Self::NextOar => Some("oarsub"),
            Self::Slurm => Some("sbatch"),
            Self::HtCondor => Some("condor_submit"),
            Self::GridEngine | Self::Pbs => Some("qsub"),
            _ => None,
        }
    }

    /// After the test's next submission has done its work, and before anyone has its answer, runs these shell lines.
    pub fn after_next_submission(self, lab: &Lab, lines: &str) {
        let wrapper = r#"[ "$1" != --test-only ] || exec "$real" "$@"
answer=$("$real" "$@")
status=$?
for hook in /tmp/sweepgrid-test-*/hook-*; do
  case "$*" in *"${hook##*/hook-}"*) if mv "$hook" "${hook%/*}/taken" 2>/dev/null; then . "${hook%/*}/taken"; fi ;; esac
done
echo "$answer"
exit $status"#;
        self.wrap(self.submit_command().unwrap(), wrapper);
        let hook = lab.scratch.path(&format!("hook-{}", lab.name));
        fs::write(hook, format!("SCRATCH={}\n{lines}\n", lab.scratch.path("").display())).unwrap();
    }

    /// The pool's `workDir` on each of its machines, as this process sees it.
    pub fn work_dirs(self, lab: &Lab) -> Vec<PathBuf> {
        let homes = match self {
            Self::Hosts => vec![state().join("hosts/host1/home/sweeper"), state().join("hosts/host2/home/sweeper")],
            Self::Local => vec![lab.scratch.path("home")],
            Self::Kubernetes | Self::Arc => vec![],
            Self::Centre => vec![state().join("centre/home/robot")],
            _ => vec![state().join(self.name()).join("home/sweeper")],
        };
        homes.into_iter().map(|home| home.join(&lab.name)).collect()
    }

    /// The directories of shards.
    pub fn shards(self, lab: &Lab) -> Vec<PathBuf> {
        let all = self.work_dirs(lab).into_iter().flat_map(|dir| entries(&dir)).flat_map(|site| entries(&site));
        all.filter(|path| is_shard(path)).collect()
    }

    pub fn live_jobs(self, lab: &Lab) -> Vec<String> {
        let ours = |listed: String| {
            let jobs = listed.lines().filter_map(|line| line.split_once(' '));
            jobs.filter(|(_, name)| name.starts_with(&lab.name)).map(|(id, _)| id.to_string()).collect()
        };
        match self {
            Self::Oar | Self::NextOar => {
                let live = format!("job_name like '{}-%' and state not in ('Terminated', 'Error')", lab.name);
                let listed: Value =
                    serde_json::from_str(&self.run(&["oarstat", "-J", "--sql", &live])).unwrap_or_default();
                listed.as_object().into_iter().flatten().map(|(id, _)| id.clone()).collect()
            }
            Self::Slurm => ours(command("squeue", &["--noheader", "--array", "--format=%i %j"])),
            Self::Centre => ours(command("at-centre", &["squeue", "--noheader", "--array", "--format=%i %j"])),
            Self::GridEngine => {
                let job = Regex::new("(?s)<JB_job_number>(.*?)<.*?<JB_name>(.*?)<").unwrap();
                let listing = command("qstat", &["-xml"]);
                let jobs = job.captures_iter(&listing).map(|job| format!("{} {}\n", &job[1], &job[2]));
                ours(jobs.collect::<BTreeSet<_>>().into_iter().collect())
            }
            Self::Pbs => {
                let job = Regex::new("Job Id: (.*)\n +Job_Name = (.*)").unwrap();
                let listing = self.run(&["qstat", "-f", "-w"]);
                ours(job.captures_iter(&listing).map(|job| format!("{} {}\n", &job[1], &job[2])).collect())
            }
            Self::Arc => arc_ce::jobs(lab).into_iter().map(|(id, _)| id).collect(),
            Self::HtCondor => ours(command("condor_q", &["-af:j", "JobBatchName"])),
            Self::Kubernetes => {
                let name = |pod: &Value| format!("pod/{}", pod["metadata"]["name"].as_str().unwrap());
                api::list(&lab.name, "pods").iter().map(name).collect()
            }
            _ => {
                let is_runner = |process: &PathBuf| {
                    let line = text(&fs::read(process.join("cmdline")).unwrap_or_default());
                    line.contains(&format!("/{}/", lab.name)) && (line.contains("\0job\0") || line.contains("start.sh"))
                };
                let runners = entries(Path::new("/proc")).into_iter().filter(is_runner);
                runners.map(|process| process.file_name().unwrap().to_str().unwrap().into()).collect()
            }
        }
    }

    /// As an administrator would. A job may end by itself meanwhile, or be cancelled by the operator, and the commands
    /// fail for such a one. So their status is not checked, and a test waits for the effect that it needs.
    pub fn kill_jobs(self, lab: &Lab) {
        let jobs = self.live_jobs(lab);
        assert!(!jobs.is_empty(), "there is no job to kill");
        let jobs: Vec<_> = jobs.iter().map(String::as_str).collect();
        let try_run = |line: &[&str]| Command::new(line[0]).args(&line[1..]).args(&jobs).output().unwrap();
        let frontend = format!("at-{}", self.name());
        let output = match self {
            Self::Oar | Self::NextOar => try_run(&[&frontend, "runuser", "-u", "sweeper", "--", "oardel"]),
            Self::Slurm => try_run(&["scancel"]),
            Self::GridEngine => try_run(&["qdel"]),
            Self::Pbs => try_run(&[&frontend, "runuser", "-u", "sweeper", "--", "qdel"]),
            Self::Arc => return drop(arc_ce::act("kill", &jobs)),
            Self::HtCondor => try_run(&["condor_rm"]),
            Self::Kubernetes => lab.try_kubectl(&[&["delete", "--wait=false"], &*jobs].concat(), ""),
            _ => try_run(&["kill", "-KILL"]),
        };
        print!("{}", text(&output.stderr));
    }

    /// Beside a shard that is there, what is left of one that no intent names.
    pub fn leave_a_stray(self, lab: &Lab) {
        if self == Self::Arc {
            return arc_ce::leave_a_stray(lab);
        } else if self != Self::Kubernetes {
            return fs::create_dir(self.shards(lab)[0].with_file_name("stray")).unwrap();
        }
        let labels = lab.get("jobs")["items"][0]["metadata"]["labels"].take();
        let metadata = json!({"name": "stray", "labels": merged(labels, json!({"sweepgrid.dev/shard": "stray"}))});
        lab.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata}));
    }

    #[track_caller]
    pub fn assert_nothing_is_left(self, lab: &Lab) {
        assert_eq!(self.shards(lab), Vec::<PathBuf>::new());
        for resource in ["shards", "jobs", "secrets?labelSelector=sweepgrid.dev/shard"] {
            assert_eq!(api::list(&lab.name, resource), Vec::<Value>::new());
        }
        assert_eq!((self.live_jobs(lab), lab.scratch.living_tasks()), (vec![], 0));
    }

    /// A pod sees the scratch directory through a claim, since its namespace is restricted.
    fn share_scratch(lab: &Lab) -> Value {
        let (size, path) = (json!({"storage": "1Gi"}), lab.scratch.path(""));
        let volume = json!({"capacity": size, "accessModes": ["ReadWriteMany"], "hostPath": {"path": path},
            "claimRef": {"namespace": lab.name, "name": "scratch"}});
        let claim = json!({"resources": {"requests": size}, "accessModes": ["ReadWriteMany"], "volumeName": lab.name});
        for (kind, name, spec) in
            [("PersistentVolume", &*lab.name, volume), ("PersistentVolumeClaim", "scratch", claim)]
        {
            lab.apply(&merged(object(kind, name, spec), json!({"apiVersion": "v1"})));
        }
        until("the claim is bound", || lab.get("pvc/scratch")["status"]["phase"] == "Bound");
        json!([{"name": "scratch", "mountPath": path}])
    }

    /// Its Secret and its pool, with two jobs' worth of CPUs, behind a link of their own.
    pub fn manifests(self, lab: &Lab, patch: Value) -> ([Value; 2], Link) {
        if self == Self::Arc {
            return arc_ce::manifests(patch);
        }
        let addresses: &[_] = match self {
            Self::Hosts => &HOSTS,
            Self::Centre => &FRONTENDS,
            _ => &["127.0.0.1"],
        };
        let link = Link::to(addresses, self.ssh_port().unwrap_or(6443));
        let mut spec = match self {
            Self::Oar | Self::NextOar | Self::MpiOar => json!({"oar": {}}),
            Self::Slurm | Self::Centre | Self::Nfs | Self::Mpi => json!({"slurm": {}}),
            Self::GridEngine => json!({"gridEngine": {"parallelEnvironment": "smp", "memoryResource": "h_vmem"}}),
            Self::Pbs => json!({"pbs": {}}),
            Self::HtCondor => json!({"htcondor": {}}),
            Self::Kubernetes => json!({"kubernetes": {"image": IMAGE, "claims": Self::share_scratch(lab)}}),
            Self::Hosts | Self::Arm => json!({"hosts": {"names": addresses}}),
            Self::Local => json!({"local": {}}),
            Self::Arc | Self::Ec2 | Self::Libvirt | Self::S3 => panic!("{self:?} has no such pool"),
        };
        let (secret, mut data) = (format!("{}-ssh", self.name()), json!({}));
        if let Some(port) = self.ssh_port() {
            let file = |name| fs::read_to_string(state().join(self.name()).join("ssh").join(name)).unwrap();
            let known = file("known_hosts").replace(&format!(":{port} "), &format!(":{} ", link.port));
            data = json!({"ssh-privatekey": file("client_key"), "known_hosts": known});
            let host = spec["hosts"].is_null().then_some(addresses[0]);
            let user = if self == Self::Centre { "robot" } else { "sweeper" };
            spec = merged(
                spec,
                json!({"ssh": {"host": host, "port": link.port, "user": user, "secretRef": {"name": secret}}}),
            );
        }
        let work_dir = (self != Self::Kubernetes).then_some(&lab.name);
        spec = merged(spec, json!({"workDir": work_dir, "limits": {"cpu": 4, "cpuPerJob": 2}, "pollInterval": "1s"}));
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": secret}, "stringData": data});
        ([secret, object("BackendPool", self.name(), merged(spec, patch))], link)
    }

    pub fn add_pool(self, lab: &Lab, patch: Value) -> Link {
        let (objects, link) = self.manifests(lab, patch);
        lab.apply_all(&objects);
        link
    }
}
