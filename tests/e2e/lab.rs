//! One test's namespace, with an operator of its own.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output};
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::Instant;

use http::Method;
use serde_json::{Value, json};

use crate::api;
use crate::common::{SWEEPGRID, Scratch, entries, feed, merged, object, stdout, text, until};
use crate::system::{System, print_oar_state};
use crate::turn::Turn;

pub const TESTBED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/hack/testbed");
/// Pods keep their operator's address, so it must get the same port after a restart.
static NEXT_PORT: AtomicU16 = AtomicU16::new(20_000);

pub fn state() -> PathBuf {
    std::env::var_os("SWEEPGRID_TESTBED_STATE").expect("this test needs the testbed; run it with hack/test").into()
}

pub fn testbed(args: &[&str]) -> String {
    stdout(Command::new(TESTBED).args(args).output().unwrap())
}

pub struct Lab {
    /// Of the namespace and of its usual Sweep, and so the start of its OAR jobs' names.
    pub name: String,
    pub scratch: Scratch,
    pub flags: Vec<&'static str>,
    /// For the operator, and for the commands.
    pub env: Vec<(String, String)>,
    /// Shell lines that run before the operator, in its process and in a mount namespace of its own.
    pub prelude: Option<String>,
    pub store: String,
    pub address: String,
    pub metrics_address: String,
    operator: Option<Child>,
    turn: Turn,
}

impl Lab {
    /// For a test that is not about a job manager.
    pub fn new(name: &str) -> Self {
        Self::on(name, &[System::Local])
    }

    pub fn on(name: &str, systems: &[System]) -> Self {
        Self::with_turn(format!("{name}-{}", std::process::id()), Turn::take(systems, false))
    }

    pub fn alone_on(name: &str, systems: &[System]) -> Self {
        Self::with_turn(format!("{name}-{}", std::process::id()), Turn::take(systems, true))
    }

    /// With just this name.
    pub fn named(name: &str, systems: &[System]) -> Self {
        Self::with_turn(name.into(), Turn::take(systems, false))
    }

    fn with_turn(name: String, turn: Turn) -> Self {
        assert!(state().is_dir());
        let scratch = Scratch::new();
        let (store, flags) = (scratch.path("store").display().to_string(), vec!["--allow-local"]);
        let port = NEXT_PORT.fetch_add(1, Ordering::Relaxed);
        let [address, metrics_address] = ["10.200.0.1", "127.0.0.2"].map(|host| format!("{host}:{port}"));
        let mut lab = Self {
            name,
            scratch,
            flags,
            env: vec![],
            prelude: None,
            store,
            address,
            metrics_address,
            operator: None,
            turn,
        };
        lab.create_namespace();
        lab.start_operator();
        lab
    }

    pub fn create_namespace(&self) {
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        self.apply(
            &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.name, "labels": labels}}),
        );
    }

    pub fn start_operator(&mut self) {
        let log = File::options().create(true).append(true).open(self.scratch.path("operator.log")).unwrap();
        let mut operator = self.command(&["operator", "--listen", &self.address, "--store", &self.store]);
        operator.args(["--metrics-listen", &self.metrics_address]);
        operator.args(&self.flags).env("HOME", self.scratch.path("home")).env("TMPDIR", self.scratch.path(""));
        if let Some(prelude) = &self.prelude {
            let mut shell = Command::new("unshare");
            shell
                .args(["--mount", "sh", "-ec", &format!("{prelude}; exec \"$@\""), "-", SWEEPGRID])
                .args(operator.get_args());
            shell.envs(operator.get_envs().filter_map(|(name, value)| Some((name, value?))));
            operator = shell;
        }
        self.operator = Some(operator.env("RUST_LOG", "warn,sweepgrid=debug").stderr(log).spawn().unwrap());
    }

    /// Kills the operator, and starts it with these flags beside its others.
    pub fn restart_operator_with(&mut self, flags: &[&str]) {
        self.kill_operator();
        self.flags.extend(flags.iter().map(|flag| &*flag.to_string().leak()));
        self.start_operator();
    }

    /// Of all its starts.
    pub fn operator_log(&self) -> String {
        fs::read_to_string(self.scratch.path("operator.log")).unwrap()
    }

    /// Its folder in /proc.
    pub fn operator_process(&self) -> PathBuf {
        format!("/proc/{}", self.operator.as_ref().unwrap().id()).into()
    }

    /// In the test's namespace and scratch directory.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(SWEEPGRID);
        command.args(args).args(["-n", &self.name]).envs(self.env.iter().cloned()).current_dir(self.scratch.path(""));
        command
    }

    /// Returns what it says on stderr.
    #[track_caller]
    pub fn sweepgrid(&self, args: &[&str]) -> String {
        let output = self.command(args).output().unwrap();
        assert!(output.status.success(), "{}", text(&output.stderr));
        text(&output.stderr)
    }

    /// With SIGKILL.
    pub fn kill_operator(&mut self) {
        let mut operator = self.operator.take().unwrap();
        assert!(operator.try_wait().unwrap().is_none(), "the operator had ended by itself");
        operator.kill().unwrap();
        operator.wait().unwrap();
    }

    pub fn try_kubectl(&self, args: &[&str], stdin: &str) -> Output {
        let cache = state().join("home/kubectl");
        let mut kubectl = Command::new("kubectl");
        // It ends too soon to need its garbage collected, which takes a sixth of its time.
        kubectl.env("GOGC", "off").env("GOMEMLIMIT", "256MiB");
        feed(kubectl.args(["-n", &self.name, "--cache-dir"]).arg(cache).args(args), stdin)
    }

    #[track_caller]
    pub fn kubectl(&self, args: &[&str]) -> String {
        stdout(self.try_kubectl(args, ""))
    }

    #[track_caller]
    pub fn apply(&self, object: &Value) {
        self.apply_all(std::slice::from_ref(object));
    }

    #[track_caller]
    pub fn apply_all(&self, objects: &[Value]) {
        let others: Vec<_> = objects.iter().filter(|object| !self.create(object)).cloned().collect();
        if !others.is_empty() {
            stdout(self.try_kubectl(&["apply", "-f", "-"], &manifest_of(&others)));
        }
    }

    /// Creates an object as `kubectl apply` would. Returns false if it exists, or is of a rare kind.
    #[track_caller]
    fn create(&self, object: &Value) -> bool {
        let Some(path) = api::path(&self.name, object["kind"].as_str().unwrap()) else { return false };
        let mut object = without_nulls(object);
        object["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"] =
            object.to_string().into();
        !api::request(Method::POST, &format!("{path}?fieldValidation=Strict"), Some(&object)).is_null()
    }

    pub fn patch(&self, object: &str, spec: Value) {
        let path = api::path(&self.name, object).unwrap() + "?fieldValidation=Strict";
        api::request(Method::PATCH, &path, Some(&json!({"spec": spec})));
    }

    /// Deletes an object, and waits until it has gone.
    #[track_caller]
    pub fn delete(&self, object: &str) {
        api::request(Method::DELETE, &api::path(&self.name, object).unwrap(), None);
        until(&format!("{object} has gone"), || self.get(object).is_null());
    }

    /// Null if there is no such object.
    pub fn get(&self, object: &str) -> Value {
        if let Some((kind @ ("sweep" | "backendpool" | "worker" | "secret"), name)) = object.split_once('/') {
            return api::get(&self.name, kind, name);
        }
        serde_json::from_str(&self.kubectl(&["get", object, "--ignore-not-found", "-o", "json"])).unwrap_or_default()
    }

    pub fn secret(&self, name: &str, patch: Value) {
        let file = |name| fs::read_to_string(state().join("oar/ssh").join(name)).unwrap();
        let data = merged(json!({"ssh-privatekey": file("client_key"), "known_hosts": file("known_hosts")}), patch);
        self.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data}));
    }

    /// Also makes the Secret `ssh`, if there is none.
    pub fn oar_pool(&self, name: &str, patch: Value) {
        assert!(self.turn.includes(System::Oar), "make this Lab with Lab::on(name, &[Oar])");
        if self.get("secret/ssh").is_null() {
            self.secret("ssh", json!({}));
        }
        let spec = json!({
            "oar": {},
            "ssh": {"host": "127.0.0.1", "port": 2222, "user": "sweeper", "secretRef": {"name": "ssh"}},
            "workDir": self.scratch.path("site"),
            "limits": {"cpu": 8, "cpuPerJob": 4},
            "pollInterval": "2s",
        });
        self.apply(&object("BackendPool", name, merged(spec, patch)));
    }

    pub fn local_pool(&self, name: &str, patch: Value) {
        self.apply(&object("BackendPool", name, merged(json!({"local": {}, "limits": {"cpu": 4}}), patch)));
    }

    /// Applies the usual Sweep, and returns its name for kubectl.
    pub fn sweep(&self, count: u32, script: &str, patch: Value) -> String {
        self.named_sweep(&self.name, count, script, patch)
    }

    pub fn named_sweep(&self, name: &str, count: u32, script: &str, patch: Value) -> String {
        self.apply(&object("Sweep", name, self.scratch.spec(count, script, patch)));
        format!("sweep/{name}")
    }

    /// Waits for a status of the current spec that passes a test, and returns it.
    #[track_caller]
    pub fn status_when(&self, object: &str, what: &str, test: impl Fn(&Value) -> bool) -> Value {
        let mut last = Value::Null;
        until(&format!("{object} {what}"), || {
            last = self.get(object);
            last["status"]["observedGeneration"] == last["metadata"]["generation"] && test(&last["status"])
        });
        last["status"].take()
    }

    /// Waits for Ready to have this reason, and returns its message.
    #[track_caller]
    pub fn message_when(&self, object: &str, reason: &str) -> String {
        let status = self.status_when(object, reason, |status| condition(status, "Ready")["reason"] == reason);
        condition(&status, "Ready")["message"].as_str().unwrap().into()
    }

    /// Waits for Ready to have this reason and these words. The first message of a fault may not be its lasting one.
    #[track_caller]
    pub fn until_says(&self, object: &str, reason: &str, words: &str) {
        self.status_when(object, &format!("is {reason} and says {words:?}"), |status| {
            let ready = condition(status, "Ready");
            ready["reason"] == reason && ready["message"].as_str().is_some_and(|message| message.contains(words))
        });
    }

    #[track_caller]
    pub fn ended(&self, sweep: &str) -> Value {
        self.status_when(sweep, "has ended", |status| status["completionTime"].is_string())
    }

    #[track_caller]
    pub fn succeeded(&self, sweep: &str) -> Value {
        let status = self.ended(sweep);
        assert_eq!(status["phase"], "Succeeded", "{status:#}");
        status
    }

    pub fn results(&self, sweep: &str) -> Vec<Value> {
        let args = ["results", sweep.trim_start_matches("sweep/"), "-o", "json"];
        serde_json::from_str(&stdout(self.command(&args).output().unwrap())).unwrap()
    }

    /// Waits a minute at most. The operator may have been left unable to clean up, and a test that has failed must not
    /// panic again.
    fn delete_sweeps_and_pools(&self) {
        if std::thread::panicking() {
            self.try_kubectl(&["delete", "sweeps,backendpools", "--all", "--timeout=60s"], "");
            return;
        }
        let (kinds, started) = (["sweeps", "backendpools"], Instant::now());
        for kind in kinds {
            api::request(Method::DELETE, &api::path(&self.name, kind).unwrap(), None);
        }
        let have_gone = || kinds.iter().all(|kind| api::list(&self.name, kind).is_empty());
        until("the Sweeps and pools have gone", || have_gone() || started.elapsed().as_secs() >= 60);
    }

    pub fn events(&self) -> String {
        self.kubectl(&["get", "events", "-o", "custom-columns=REASON:.reason,MESSAGE:.message"])
    }

    /// The shards' directories on the OAR pools.
    pub fn remote_shards(&self) -> Vec<PathBuf> {
        entries(&self.scratch.path("site"))
            .iter()
            .flat_map(|site| entries(site))
            .filter(|path| is_shard(path))
            .collect()
    }

    /// The writes that the API server has had in this namespace, other than kubectl's: each one's path and time.
    pub fn writes(&self) -> Vec<(String, String)> {
        let log = fs::read_to_string(state().join("kube/audit.log")).unwrap();
        let ours =
            log.lines().filter(|line| line.contains(&self.name)).filter_map(|line| serde_json::from_str(line).ok());
        let by_operator = |entry: &Value| !entry["userAgent"].as_str().is_some_and(|agent| agent.starts_with("kube"));
        let brief = |entry: Value| (entry["requestURI"].to_string(), entry["requestReceivedTimestamp"].to_string());
        ours.filter(by_operator).map(brief).collect()
    }
}

fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            fields.iter().filter(|(_, it)| !it.is_null()).map(|(name, it)| (name.clone(), without_nulls(it))).collect()
        }
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        other => other.clone(),
    }
}

/// One object after another. For a `List`, kubectl would download and parse the schemas of the whole API, which takes
/// seconds of processor time, and gives up after 32 s.
pub fn manifest_of(objects: &[Value]) -> String {
    objects.iter().map(|object| format!("{object}\n")).collect()
}

pub fn is_shard(path: &Path) -> bool {
    path.is_dir() && !path.file_name().unwrap().to_str().unwrap().starts_with('.')
}

pub fn condition<'a>(status: &'a Value, kind: &str) -> &'a Value {
    status["conditions"].as_array().into_iter().flatten().find(|found| found["type"] == kind).unwrap_or(&Value::Null)
}

pub fn column(rows: &[Value], name: &str) -> Vec<Value> {
    rows.iter().map(|row| row[name].clone()).collect()
}

impl Drop for Lab {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!("{}", text(&self.try_kubectl(&["get", "sweepgrid", "-o", "yaml"], "").stdout));
            println!("{}", text(&self.try_kubectl(&["get", "pods,events"], "").stdout));
            println!("{}", fs::read_to_string(self.scratch.path("operator.log")).unwrap_or_default());
            if self.turn.includes(System::Oar) {
                print_oar_state();
            }
            // A daemon that it has stopped would fail every later test too.
            for system in self.turn.alone_on() {
                let _ = Command::new(TESTBED).args(["up", system.name()]).output();
            }
        }
        // This frees the system's cores for the next test.
        if let Some(mut operator) = self.operator.take() {
            self.delete_sweeps_and_pools();
            let _ = operator.kill();
            let _ = operator.wait();
        }
    }
}

/// For a Sweep on several pools that must begin each task once. The testbed's load can make any pool look slow, and a
/// task that is moved begins twice.
pub fn without_moves() -> Value {
    json!({"placement": {"moveSlowTasks": false}})
}
