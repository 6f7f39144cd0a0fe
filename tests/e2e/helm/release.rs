//! One test's release of the chart. It has a namespace of its own, and serves only the lab's.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Output};

use serde_json::{Value, json};

use crate::common::{feed, merged, object, stdout, text, until};
use crate::lab::{Lab, state};
use crate::parts::also_need;
use crate::system::System;

pub const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/charts/sweepgrid");
/// Where pods find OAR and S3.
pub const HOST: &str = "10.200.0.1";

pub fn helm(args: &[&str], values: &Value) -> Output {
    feed(Command::new("helm").args(args).args(["--values", "-"]), &values.to_string())
}

/// The objects that these values give.
pub fn render(name: &str, values: &Value) -> Vec<Value> {
    let yaml = stdout(helm(&["template", name, CHART, "--namespace", name], values));
    serde_saphyr::from_multiple(&yaml).unwrap()
}

pub struct Release {
    pub lab: Lab,
    /// Of the release, its namespace and its objects.
    pub name: String,
}

impl Release {
    pub fn new(test: &str, systems: &[System]) -> Self {
        also_need(&["helm"]);
        let mut lab = Lab::on(test, systems);
        lab.kill_operator();
        let name = format!("sweepgrid-{}", lab.name);
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        lab.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}));
        Self { lab, name }
    }

    /// What a cluster's default storage class would make for the chart's claim.
    pub fn provide_volume(&self) {
        let dir = self.lab.scratch.path("volume");
        fs::create_dir(&dir).and_then(|()| fs::set_permissions(&dir, PermissionsExt::from_mode(0o777))).unwrap();
        let volume = json!({"capacity": {"storage": "10Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": dir},
            "claimRef": {"namespace": self.name, "name": self.name}});
        self.lab.apply(&merged(object("PersistentVolume", &self.name, volume), json!({"apiVersion": "v1"})));
    }

    /// The testbed has made the CRDs, which the release then takes for its own. Returns what Helm prints.
    #[track_caller]
    pub fn deploy(&self, verb: &str, chart: &str, values: Value) -> String {
        let args = [
            verb,
            &self.name,
            chart,
            "--namespace",
            &self.name,
            "--wait",
            "--timeout=4m",
            "--take-ownership",
            "--force-conflicts",
        ];
        // With the default Lease, a stall of the testbed would end the leader.
        stdout(helm(&args, &merged(json!({"namespaces": [self.lab.name], "leaseSeconds": 40}), values)))
    }

    pub fn uninstall(&self, flags: &[&str]) -> Output {
        let args = ["uninstall", &self.name, "--namespace", &self.name, "--wait"];
        Command::new("helm").args(args).args(flags).output().unwrap()
    }

    /// In the release's namespace.
    #[track_caller]
    pub fn kubectl(&self, args: &[&str]) -> String {
        self.lab.kubectl(&[&["-n", &self.name], args].concat())
    }

    pub fn pods(&self) -> Vec<String> {
        self.kubectl(&["get", "pods", "-l", "app.kubernetes.io/name=sweepgrid", "-o", "name"])
            .lines()
            .map(String::from)
            .collect()
    }

    pub fn address_of(&self, pod: &str) -> std::net::Ipv4Addr {
        self.kubectl(&["get", pod, "-o", "jsonpath={.status.podIP}"]).parse().unwrap()
    }

    /// The pod that holds the Lease, once that is none of these.
    #[track_caller]
    pub fn leader_other_than(&self, earlier: &[String]) -> String {
        let mut pod = String::new();
        until("another pod leads", || {
            let holder = self.kubectl(&["get", "lease", &self.name, "-o", "jsonpath={.spec.holderIdentity}"]);
            pod = format!("pod/{}", holder.split('_').next().unwrap());
            !holder.is_empty() && !earlier.contains(&pod)
        });
        pod
    }

    pub fn oar_pool(&self, patch: Value) {
        let known = fs::read_to_string(state().join("oar/ssh/known_hosts")).unwrap();
        self.lab.secret("ssh", json!({"known_hosts": known.replace("127.0.0.1", HOST)}));
        self.lab.oar_pool("oar", merged(json!({"ssh": {"host": HOST}}), patch));
    }

    /// Someone with one of the cluster's own roles in the lab's namespace, and nothing more.
    pub fn user(&self, role: &str) -> User {
        let lab = &self.lab;
        lab.kubectl(&["create", "serviceaccount", role]);
        let account = format!("--serviceaccount={}:{role}", lab.name);
        lab.kubectl(&["create", "rolebinding", role, "--clusterrole", role, &account]);
        let cluster = json!({"server": "https://127.0.0.1:6443", "certificate-authority": state().join("kube/ca.crt")});
        let config = json!({"apiVersion": "v1", "kind": "Config", "current-context": "c",
            "clusters": [{"name": "c", "cluster": cluster}],
            "users": [{"name": "u", "user": {"token": lab.kubectl(&["create", "token", role]).trim()}}],
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u", "namespace": lab.name}}]});
        let home = lab.scratch.path(role);
        fs::create_dir_all(home.join(".kube"))
            .and_then(|()| fs::write(home.join(".kube/config"), config.to_string()))
            .unwrap();
        User(home)
    }
}

pub struct User(std::path::PathBuf);

impl User {
    /// With the plugin on its path.
    pub fn kubectl(&self, args: &[&str], stdin: &str) -> Output {
        let plugins = std::path::Path::new(env!("CARGO_BIN_EXE_kubectl-sweep")).parent().unwrap();
        let path = format!("{}:{}", plugins.display(), std::env::var("PATH").unwrap());
        let mut kubectl = Command::new("kubectl");
        feed(kubectl.args(args).env_clear().env("PATH", path).env("HOME", &self.0).current_dir(&self.0), stdin)
    }

    #[track_caller]
    pub fn results(&self, sweep: &str) -> Vec<Value> {
        let args = ["sweep", "results", sweep.trim_start_matches("sweep/"), "-o", "json"];
        serde_json::from_str(&stdout(self.kubectl(&args, ""))).unwrap()
    }
}

impl Drop for Release {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let logs = ["logs", "-l", "app.kubernetes.io/name=sweepgrid", "--prefix", "--tail=60"];
            for args in [&["get", "pods,pvc,events"][..], &logs] {
                println!("{}", text(&self.lab.try_kubectl(&[&["-n", &self.name], args].concat(), "").stdout));
            }
            println!("{}", text(&self.lab.try_kubectl(&["get", "sweepgrid", "-o", "yaml"], "").stdout));
        }
        self.lab.try_kubectl(&["delete", "sweeps,backendpools", "--all", "--timeout=60s"], "");
        self.uninstall(&["--no-hooks"]);
    }
}
