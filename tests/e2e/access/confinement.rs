//! Whoever can write a Sweep or a pool gains nothing outside that namespace.
//!
//! A wrong host key is in `bad_input`, the operator's own cloud credentials are in `worker_faults`, and libvirt
//! without ssh is in `cloud::libvirt`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::users::Campus;
use crate::common::{GATE, NOTE, assert_says, entries, object, text, until};
use crate::lab::{Lab, state};
use crate::parts::also_need;
use crate::system::System::Oar;

fn secret(name: &str, labels: Value, value: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "labels": labels}, "stringData": {"key": value}})
}

fn variable(kind: &str, name: &str) -> Value {
    json!({"name": "VALUE", "valueFrom": {kind: {"name": name, "key": "key"}}})
}

#[test]
fn nothing_that_a_sweep_or_a_pool_names_is_found_in_another_namespace() {
    also_need(&["oar"]);
    let campus = Campus::new("apart");
    let Campus { first, second, .. } = &campus;
    first.local_pool("theirs", json!({}));
    first.secret("ssh", json!({}));
    first.apply(&secret("token", json!({"sweepgrid.dev/task-env": "true"}), "a"));
    first.kubectl(&["create", "configmap", "settings", "--from-literal=key=a"]);
    let spec = first.scratch.spec(1, NOTE, json!({}));
    first.apply(&object("Sweep", "same", spec.clone()));
    first.succeeded("sweep/same");
    first.sweepgrid(&["upload", "data", "runs"]);

    second.local_pool("local", json!({}));
    second.apply(&secret("private", json!({}), "a"));
    let cases = [
        (json!({"pools": ["theirs"]}), "there is no such BackendPool"),
        (json!({"task": {"env": [variable("secretKeyRef", "token")]}}), "there is no Secret"),
        (json!({"task": {"env": [variable("secretKeyRef", "private")]}}), "sweepgrid.dev/task-env=true"),
        (json!({"task": {"env": [variable("configMapKeyRef", "settings")]}}), "there is no ConfigMap"),
        (json!({"task": {"files": [{"path": "in", "stored": "data"}]}}), "sweepgrid upload data"),
    ];
    for (number, (patch, words)) in cases.into_iter().enumerate() {
        let sweep = second.named_sweep(&format!("reach-{number}"), 1, NOTE, patch);
        let status = second.status_when(&sweep, words, |status| status["conditions"].to_string().contains(words));
        assert_eq!(status["phase"], "Pending");
    }
    let ssh = json!({"host": "127.0.0.1", "port": 2222, "user": "sweeper", "secretRef": {"name": "ssh"}});
    second.apply(&object("BackendPool", "borrowed", json!({"oar": {}, "ssh": ssh})));
    second.until_says("backendpool/borrowed", "BadSecret", "does not exist");
    assert!(second.scratch.runs().is_empty());

    second.apply(&object("Sweep", "same", spec));
    assert_eq!(second.succeeded("sweep/same")["tasks"]["reused"], 0);
    assert_eq!(first.scratch.runs()[&1], 2);
}

#[test]
fn a_pool_gets_neither_the_operators_account_nor_its_keys_nor_an_unchecked_host() {
    let mut lab = Oar.lab("modest");
    lab.kill_operator();
    lab.flags.clear();
    lab.start_operator();
    let ssh = json!({"host": "127.0.0.1", "port": 2222, "user": "sweeper"});
    let pools = [
        json!({"local": {}}),
        json!({"oar": {}}),
        json!({"slurm": {}}),
        json!({"htcondor": {}}),
        json!({"oar": {}, "ssh": ssh}),
        json!({"hosts": {"names": ["127.0.0.1"]}, "ssh": {"port": 2222}}),
    ];
    for (number, spec) in pools.into_iter().enumerate() {
        lab.apply(&object("BackendPool", &format!("pool-{number}"), spec));
        lab.until_says(&format!("backendpool/pool-{number}"), "Invalid", "--allow-local");
    }
    lab.secret("ssh", json!({"known_hosts": null}));
    lab.oar_pool("trusting", json!({}));
    lab.until_says("backendpool/trusting", "BadSecret", "known_hosts");
}

fn files_with(dir: &Path, words: &str) -> Vec<PathBuf> {
    let all = walkdir::WalkDir::new(dir).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    let has_them = |path: &PathBuf| fs::read(path).is_ok_and(|bytes| text(&bytes).contains(words));
    all.map(walkdir::DirEntry::into_path).filter(has_them).collect()
}

#[test]
fn a_secret_shows_nowhere_and_rests_in_files_that_only_their_owner_can_read() {
    let lab = Lab::on("discreet", &[Oar]);
    let key = fs::read_to_string(state().join("oar/ssh/client_key")).unwrap();
    let secrets = [format!("password-of-{}", lab.name), key.lines().nth(2).unwrap().into()];
    lab.apply(&secret("token", json!({"sweepgrid.dev/task-env": "true"}), &secrets[0]));
    lab.oar_pool("oar", json!({}));
    let env = json!([{"name": "SCRATCH", "value": lab.scratch.path("")}, variable("secretKeyRef", "token")]);
    let script = format!(r#"{NOTE} {GATE} echo "length ${{#VALUE}}" >&2; exit 1"#);
    let sweep = lab.sweep(1, &script, json!({"task": {"env": env, "retries": 0}}));
    until("the task runs", || !lab.scratch.runs().is_empty());

    let assert_unseen = || {
        let lines =
            entries(Path::new("/proc")).into_iter().filter_map(|process| fs::read(process.join("cmdline")).ok());
        let log = lab.operator_log();
        let objects = lab.kubectl(&["get", "sweepgrid,events", "-o", "yaml"]);
        let shown: String = lines.map(|line| text(&line)).chain([log, objects]).collect();
        for secret in &secrets {
            assert!(!shown.contains(secret));
            assert_eq!(files_with(Path::new(&lab.store), secret), [] as [PathBuf; 0]);
        }
    };
    assert_unseen();
    assert!(!files_with(&lab.scratch.path("site"), &secrets[0]).is_empty());
    for file in secrets.iter().flat_map(|secret| files_with(&lab.scratch.path(""), secret)) {
        // The shard of a spare job may have been removed since.
        let Ok(metadata) = file.metadata() else { continue };
        assert_eq!(metadata.permissions().mode() & 0o077, 0, "{}", file.display());
    }
    lab.scratch.touch("gate");
    assert_says(&lab.ended(&sweep)["failures"][0]["stderr"], &format!("length {}", secrets[0].len()));
    assert_unseen();
    assert_eq!(files_with(&lab.scratch.path("site"), &secrets[0]), [] as [PathBuf; 0]);
}
