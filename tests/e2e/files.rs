//! Uploads, ConfigMaps, Secrets and outputs.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::{Value, json};

use crate::common::{GATE, NOTE, entries, merged, noise, text, until};
use crate::lab::{Lab, column};
use crate::system::{System, command};

const PASSWORD: &str = "hunter2 '$x\n";

fn config_map(value: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}, "data": {"text": value}})
}

fn secret(labelled: bool) -> Value {
    let labels = json!({"sweepgrid.dev/task-env": labelled.to_string()});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login", "labels": labels}, "stringData": {"password": PASSWORD}})
}

fn from(kind: &str, name: &str, key: &str) -> Value {
    json!({kind: {"name": name, "key": key}})
}

/// A Sweep that is given every kind of file and variable, and sends them all back.
pub struct Exchange<'a> {
    lab: &'a Lab,
    count: u32,
    big: Vec<u8>,
}

impl<'a> Exchange<'a> {
    pub fn new(lab: &'a Lab, count: u32) -> Self {
        let big = noise(5 << 20);
        fs::write(lab.scratch.path("big"), &big).unwrap();
        fs::create_dir_all(lab.scratch.path("set/tools")).unwrap();
        fs::write(lab.scratch.path("set/tools/say"), "#!/bin/sh\necho said\n").unwrap();
        fs::set_permissions(lab.scratch.path("set/tools/say"), PermissionsExt::from_mode(0o755)).unwrap();
        (1..=count)
            .for_each(|task| fs::write(lab.scratch.path(&format!("set/{task}.in")), format!("own {task}")).unwrap());
        lab.apply_all(&[config_map("$(i) é"), secret(true)]);
        until("a pool has a status", || lab.kubectl(&["get", "backendpools", "-o", "yaml"]).contains("operatorUrl"));
        ["big", "set"].into_iter().for_each(|name| _ = lab.sweepgrid(&["upload", name, name]));
        Self { lab, count, big }
    }

    pub fn apply(&self, name: &str, patch: Value) -> String {
        let script = format!(
            r#"{NOTE} mkdir -p "$SWEEP_DIR/out/deep"; ../tools/say >"$SWEEP_DIR/out/deep/all-$i"; cd "$SWEEP_DIR"
            cat own sub/inline conf >>"out/deep/all-$i"; printf %s "$TEXT" >>"out/deep/all-$i"
            [ ${{#PASSWORD}} = {} ]; [ -d "$SWEEP_CHECKPOINT_DIR" ]
            if [ "$i" = 1 ]; then cat big big >out/big; fi"#,
            PASSWORD.len()
        );
        let files = json!([
            {"path": "big", "stored": "big"}, {"path": "tools", "stored": "set/tools"}, {"path": "own", "stored": "set/$(i).in"},
            {"path": "sub/inline", "content": " inline "}, merged(json!({"path": "conf"}), from("configMapKeyRef", "settings", "text")),
        ]);
        let env = json!([
            {"name": "SCRATCH", "value": self.lab.scratch.path("")},
            {"name": "TEXT", "valueFrom": from("configMapKeyRef", "settings", "text")},
            {"name": "PASSWORD", "valueFrom": from("secretKeyRef", "login", "password")},
        ]);
        let task =
            json!({"files": files, "env": env, "workingDir": "sub", "outputs": ["out", "**/all-$(i)"], "retries": 0});
        self.lab.named_sweep(name, self.count, &script, merged(json!({"task": task}), patch))
    }

    #[track_caller]
    pub fn check(&self, sweep: &str) {
        let name = sweep.trim_start_matches("sweep/");
        self.lab.sweepgrid(&["download", name]);
        let read = |path: String| fs::read(self.lab.scratch.path(name).join(path)).unwrap();
        for task in 1..=self.count {
            assert_eq!(
                text(&read(format!("i={task}/out/deep/all-{task}"))),
                format!("said\nown {task} inline $(i) é$(i) é")
            );
        }
        assert!(read("i=1/out/big".into()) == self.big.repeat(2));
        let mut search = Command::new("grep");
        let found =
            search.args(["-rl", "hunter2", "store", "operator.log"]).current_dir(self.lab.scratch.path("")).output();
        assert_eq!(text(&found.unwrap().stdout), "");
    }
}

#[test]
fn a_large_upload_crosses_to_a_site_once_for_all_of_its_tasks() {
    const SIZE: u64 = 200_000_000;
    let lab = System::Slurm.lab("once");
    let link = System::Slurm.add_pool(&lab, json!({"limits": {"cpu": 8}}));
    lab.message_when("backendpool/slurm", "Ready");
    fs::write(lab.scratch.path("big"), noise(SIZE as usize)).unwrap();
    lab.sweepgrid(&["upload", "big", "big"]);
    let script =
        r#"echo "size=$(stat -Lc %s data)" >"$SWEEP_RESULT"; if [ "$i" = 1 ]; then cmp data "$SCRATCH/big"; fi"#;
    let sweep = lab.sweep(500, script, json!({"task": {"files": [{"path": "data", "stored": "big"}]}}));

    until("a quarter has crossed", || link.sent() > SIZE / 4);
    link.cut();
    link.mend();
    lab.succeeded(&sweep);
    assert_eq!(column(&lab.results(&sweep), "size"), vec![json!(SIZE); 500]);
    lab.patch(&sweep, json!({"task": {"revision": "again"}}));
    assert_eq!(lab.succeeded(&sweep)["tasks"]["reused"], 0);
    assert!((SIZE..SIZE + SIZE / 10).contains(&link.sent()), "{}", link.sent());
    assert_eq!(lab.kubectl(&["get", "configmaps", "-o", "name"]), "configmap/kube-root-ca.crt\n");
}

#[test]
fn a_sweep_waits_for_what_it_names_and_follows_its_edits() {
    let lab = System::Local.lab("inputs");
    System::Local.add_pool(&lab, json!({}));
    let env = json!([
        {"name": "TEXT", "valueFrom": from("configMapKeyRef", "settings", "text")},
        {"name": "PASSWORD", "valueFrom": from("secretKeyRef", "login", "password")},
        {"name": "MAYBE", "valueFrom": {"configMapKeyRef": {"name": "none", "key": "k", "optional": true}}},
    ]);
    let task = json!({"env": env, "files": [{"path": "in", "stored": "data/$(i)"}]});
    let sweep = lab.sweep(2, r#"echo "seen=$TEXT $(cat in) ${MAYBE-unset}" >"$SWEEP_RESULT""#, json!({"task": task}));
    let waits_for = |words: &str| {
        lab.status_when(&sweep, words, |status| {
            status["phase"] == "Pending" && status["conditions"].to_string().contains(words)
        });
    };
    let upload = |second: &str| {
        fs::create_dir_all(lab.scratch.path("data")).unwrap();
        [("data/1", "one"), ("data/2", second)]
            .iter()
            .for_each(|(path, text)| fs::write(lab.scratch.path(path), text).unwrap());
        lab.sweepgrid(&["upload", "data", "data"]);
    };
    let shows = |expected: [&str; 2]| {
        until(&format!("the results are {expected:?}"), || column(&lab.results(&sweep), "seen") == expected);
        lab.status_when(&sweep, "has succeeded", |status| status["phase"] == "Succeeded");
    };
    waits_for("there is no ConfigMap");
    lab.apply(&config_map("a"));
    waits_for("sweepgrid upload data PATH");
    upload("two");
    waits_for("there is no Secret");
    lab.apply(&secret(false));
    waits_for("kubectl label secret login sweepgrid.dev/task-env=true");
    lab.apply(&secret(true));
    shows(["a one unset", "a two unset"]);

    lab.apply(&config_map("b"));
    shows(["b one unset", "b two unset"]);
    upload("other");
    shows(["b one unset", "b other unset"]);
    lab.status_when(&sweep, "has run only the second", |status| {
        status["tasks"]["reused"] == 1 && status["tasks"]["succeeded"] == 2
    });

    lab.sweepgrid(&["upload", "--delete", "data"]);
    lab.kubectl(&["delete", "secret/login", "configmap/settings"]);
    lab.patch(&sweep, json!({"maxParallel": 1}));
    waits_for("there is no ConfigMap");
    assert_eq!(column(&lab.results(&sweep), "seen"), ["b one unset", "b other unset"]);
}

#[test]
fn tasks_that_start_after_a_secret_has_changed_get_its_new_value() {
    let lab = System::Local.lab("rotated");
    System::Local.add_pool(&lab, json!({"limits": {"cpu": 1}}));
    lab.apply(&secret(true));
    let password = json!({"name": "PASSWORD", "valueFrom": from("secretKeyRef", "login", "password")});
    let env = json!([{"name": "SCRATCH", "value": lab.scratch.path("")}, password]);
    let script = format!(r#"{NOTE} {GATE} echo "length=${{#PASSWORD}}" >"$SWEEP_RESULT""#);
    let sweep = lab.sweep(3, &script, json!({"task": {"env": env}}));
    lab.status_when(&sweep, "has two waiting", |status| {
        status["tasks"]["running"] == 1 && status["tasks"]["queued"] == 2
    });
    lab.apply(&merged(secret(true), json!({"stringData": {"password": "x"}})));
    lab.status_when(&sweep, "has them back", |status| status["tasks"]["pending"] == 2);
    lab.scratch.touch("gate");
    lab.succeeded(&sweep);
    assert_eq!(column(&lab.results(&sweep), "length"), [PASSWORD.len(), 1, 1]);
}

#[test]
fn the_port_takes_no_upload_and_no_question_without_proof() {
    let lab = System::Local.lab("proof");
    System::Local.add_pool(&lab, json!({}));
    lab.message_when("backendpool/local", "Ready");
    for (path, header) in
        [("uploads/a/chunks", "sweepgrid-ticket: guess"), ("shards/a", "sweepgrid-shard-token: guess")]
    {
        let url = format!("https://{}/v1/namespaces/{}/{path}", lab.address, lab.name);
        assert_eq!(command("curl", &["-kso", "/dev/null", "-w", "%{http_code}", "-H", header, "-d", "x", &url]), "403");
    }
}

#[test]
fn a_checkpoint_outlives_an_attempt_and_goes_with_its_sweep() {
    let lab = System::Slurm.lab("checkpoint");
    System::Slurm.add_pool(&lab, json!({}));
    let script = format!(
        r#"echo "$SWEEP_ATTEMPT" >>"$SWEEP_CHECKPOINT_DIR/seen"; {NOTE} if [ "$SWEEP_ATTEMPT" = 1 ]; then {GATE} fi
        echo "seen=$(tr -d '\n' <"$SWEEP_CHECKPOINT_DIR/seen")" >"$SWEEP_RESULT"; [ "$i" = 1 ]"#
    );
    let sweep = lab.sweep(2, &script, json!({"task": {"retries": 0, "expectedDuration": "1m"}}));
    until("both run", || lab.scratch.runs().len() == 2);
    System::Slurm.kill_jobs(&lab);
    assert_eq!(lab.ended(&sweep)["tasks"]["failed"], 1);
    assert_eq!(lab.results(&sweep)[0]["seen"], 12);
    let kept = entries(&System::Slurm.work_dirs(&lab)[0])[0].join(".checkpoints");
    assert_eq!(entries(&kept.join(&lab.name)).len(), 1);
    lab.delete(&sweep);
    assert!(entries(&kept).is_empty());
}
