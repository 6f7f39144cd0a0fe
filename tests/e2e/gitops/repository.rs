//! The example repository, through Flux's own build and diff.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use serde_json::{Value, json};

use super::{EXAMPLE, items, kustomize, write};
use crate::common::{GATE, NOTE, Scratch, assert_says, feed, object, stdout, text, until};
use crate::lab::{Lab, column, state};
use crate::parts::{also_need, need};
use crate::system::System::{Local, Oar};
use crate::system::command;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Without its controllers, whose images cannot be pulled.
fn install_flux_crds(lab: &Lab) {
    let all = command(
        "flux",
        &["install", "--export", "--components=source-controller,kustomize-controller,helm-controller"],
    );
    let kinds = ["\nkind: CustomResourceDefinition\n", "\nkind: Namespace\n"];
    let wanted: Vec<_> = all.split("\n---\n").filter(|it| kinds.iter().any(|kind| it.contains(kind))).collect();
    stdout(lab.try_kubectl(&["apply", "--server-side", "-f", "-"], &wanted.join("\n---\n")));
    let ours = "--selector=app.kubernetes.io/part-of=flux";
    until("Flux's kinds are served", || {
        lab.try_kubectl(&["wait", "--for=condition=Established", "crd", ours], "").status.success()
    });
}

/// A copy of the example, with an overlay for the test's namespace, OAR, and a Sweep that keeps running.
fn check_out(lab: &Lab) {
    command("cp", &["-r", EXAMPLE, lab.scratch.path("git").to_str().unwrap()]);
    let site = |name: &str| lab.scratch.path("git/site").join(name);
    let mut spec = lab.scratch.spec(2, &format!("{NOTE} {GATE}"), json!({"task": {"outputs": []}, "placement": {}}));
    // Spellings that a round trip might change.
    let more = [("x", 1e-7), ("z", 1.0)].map(|(name, value)| json!({"name": name, "values": [value]}));
    spec["parameters"].as_array_mut().unwrap().extend(more);
    write(site("sweep.yaml"), object("Sweep", &lab.name, spec));
    for (name, from) in [("ssh-privatekey", "client_key"), ("known_hosts", "known_hosts")] {
        fs::copy(state().join("oar/ssh").join(from), site(name)).unwrap();
    }
    let ssh = json!({"host": "127.0.0.1", "port": 2222, "user": "sweeper", "secretRef": {"name": "ssh"}});
    let pool =
        json!({"oar": {}, "ssh": ssh, "workDir": lab.scratch.path("site"), "limits": {"cpu": 8}, "pollInterval": "2s"});
    let patch = json!([{"op": "replace", "path": "/spec", "value": pool}]).to_string();
    let overlay = json!({
        "namespace": lab.name,
        "resources": ["../lab", "sweep.yaml"],
        "secretGenerator": [{"name": "ssh", "files": ["ssh-privatekey", "known_hosts"]}],
        "patches": [{"target": {"kind": "BackendPool"}, "patch": patch}],
    });
    write(site("kustomization.yaml"), overlay);
}

fn flux(lab: &Lab, verb: &str, flag: &str) -> Output {
    let mut flux = Command::new("flux");
    flux.args([verb, "kustomization", "lab", flag, "--path=site", "--kustomization-file=flux/cluster/lab.yaml"]);
    flux.current_dir(lab.scratch.path("git")).output().unwrap()
}

/// Applies what Flux builds, under its controller's name, and prunes what has a new name.
fn sync(lab: &Lab) {
    let built = stdout(flux(lab, "build", "--dry-run"));
    let apply =
        ["apply", "--server-side", "--force-conflicts", "--field-manager=kustomize-controller", "-o=name", "-f-"];
    let applied = stdout(lab.try_kubectl(&apply, &built));
    let ours = lab.kubectl(&["get", "configmaps,secrets", "-l", "kustomize.toolkit.fluxcd.io/name", "-o=name"]);
    for name in ours.lines().filter(|name| !applied.contains(name)) {
        lab.kubectl(&["delete", name, "--timeout=4m"]);
    }
}

/// What `flux diff` finds.
fn drift(lab: &Lab) -> Option<String> {
    let diff = flux(lab, "diff", "--progress-bar=false");
    assert!(diff.status.code() < Some(2), "{}", text(&diff.stderr));
    (!diff.status.success()).then(|| text(&diff.stdout))
}

fn append(lab: &Lab, file: &str, line: &str) {
    let path = lab.scratch.path("git").join(file);
    write(&path, fs::read_to_string(&path).unwrap() + line);
}

#[test]
fn the_example_runs_from_git_with_no_drift_and_a_commit_runs_only_the_difference() {
    also_need(&["gitops", "node"]);
    let lab = Oar.lab("flux");
    let running = format!("sweep/{}", lab.name);
    install_flux_crds(&lab);
    // The API server checks them, and `flux diff` wants its Kustomization to exist.
    for dir in [["-f", "cluster"], ["-k", "operator"]] {
        lab.kubectl(&["apply", "-n", "flux-system", dir[0], &format!("{EXAMPLE}/flux/{}", dir[1])]);
    }
    check_out(&lab);
    assert_says(drift(&lab).unwrap(), "/cooling created");
    sync(&lab);
    lab.succeeded("sweep/cooling");
    assert_eq!(column(&lab.results("cooling"), "celsius"), [88.4, 75.9, 48.5, 89.9, 88.6, 84.6]);
    lab.status_when(&running, "runs", |status| status["tasks"]["running"] == 2);
    assert_eq!(drift(&lab), None);

    // A table gains a row and the Secret is replaced, both under new names, while jobs run.
    append(&lab, "lab/cups.csv", "paper,0.06\n");
    append(&lab, "site/known_hosts", "# renewed\n");
    assert_says(drift(&lab).unwrap(), "/cooling drifted");
    let before = lab.results("cooling");
    sync(&lab);
    assert_eq!(lab.succeeded("sweep/cooling")["tasks"]["total"], 9);
    assert_eq!(lab.results("cooling")[..6], before);
    assert_eq!(items(&lab, "secrets").len(), 1);
    lab.scratch.touch("gate");
    lab.succeeded(&running);
    lab.scratch.assert_each_ran_once(2);

    let objects = || items(&lab, "sweeps,backendpools,secrets");
    let settled = objects();
    sync(&lab);
    assert_eq!((drift(&lab), objects()), (None, settled));
    lab.patch("backendpool/pods", json!({"limits": {"cpu": 1}}));
    assert_says(drift(&lab).unwrap(), "spec.limits.cpu");
}

#[test]
fn applying_again_writes_nothing_and_replacing_runs_nothing() {
    let lab = Local.lab("again");
    let pool = object("BackendPool", "local", json!({"local": {}, "limits": {"cpu": 2}}));
    let sweep =
        object("Sweep", "again", lab.scratch.spec(2, &format!("{NOTE} [ $i = 1 ]"), json!({"task": {"retries": 0}})));
    let manifests = format!("{pool}\n{sweep}");
    let send = |args: &[&str]| stdout(lab.try_kubectl(&[args, &["-f", "-"]].concat(), &manifests));
    send(&["apply"]);
    let status = lab.ended("sweep/again");
    let (objects, writes) = (items(&lab, "sweeps,backendpools"), lab.writes());
    assert_eq!(send(&["apply"]).matches("unchanged").count(), 2);
    assert_eq!((items(&lab, "sweeps,backendpools"), lab.writes()), (objects, writes));

    // Argo CD's Replace=true does this, and it drops the finalizers.
    send(&["replace"]);
    until("both are held again", || {
        items(&lab, "sweeps,backendpools").iter().all(|it| it["metadata"]["finalizers"][0].is_string())
    });
    lab.succeeded(&lab.named_sweep("later", 1, "true", json!({})));
    assert_eq!(lab.get("sweep/again")["status"], status);
    lab.scratch.assert_each_ran_once(2);
}

/// The part of a value that leads to each name of another object, with "target" there.
fn references(schema: &Value, field: &str) -> Option<Value> {
    if field.ends_with("Ref") || ["imagePullSecrets", "claims"].contains(&field) {
        let one = json!({"name": "target"});
        return Some(if schema["type"] == "array" { json!([one]) } else { one });
    } else if field == "pools" {
        return Some(json!(["target"]));
    } else if schema["type"] == "array" {
        return Some(json!([references(&schema["items"], "")?]));
    }
    let fields = schema["properties"].as_object()?.iter();
    let found: serde_json::Map<_, _> =
        fields.filter_map(|(name, it)| Some((name.clone(), references(it, name)?))).collect();
    (!found.is_empty()).then(|| found.into())
}

#[test]
fn kustomize_follows_every_name_that_the_crds_have() {
    need(&["gitops"]);
    let scratch = Scratch::new();
    std::os::unix::fs::symlink(EXAMPLE, scratch.path("example")).unwrap();
    let naming = [("Sweep", "sweeps"), ("BackendPool", "backendpools")].map(|(kind, plural)| {
        let crd = fs::read_to_string(format!("{ROOT}/crds/{plural}.sweepgrid.dev.yaml")).unwrap();
        let crd: Value = serde_saphyr::from_str(&crd).unwrap();
        let schema = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
        object(kind, "target", references(schema, "").unwrap())
    });
    let named = ["ConfigMap", "Secret", "PersistentVolumeClaim"]
        .map(|kind| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "target"}}));
    let all: String = naming.iter().chain(&named).map(|it| format!("---\n{it}\n")).collect();
    write(scratch.path("in/all.yaml"), &all);
    let kustomization = json!({"resources": ["all.yaml"], "components": ["../example/names"], "nameSuffix": "-new"});
    write(scratch.path("in/kustomization.yaml"), kustomization);
    let built = format!("{:#}", Value::from(kustomize(scratch.path("in"))));
    assert!(all.matches("target").count() > 25);
    assert_eq!(built.matches("target-new").count(), all.matches("target").count(), "{built}");
}

#[test]
fn flux_and_argo_cd_are_given_folders_that_build_and_values_that_the_chart_takes() {
    need(&["gitops"]);
    let renders = |chart: &Value, values: &Value| {
        let chart = format!("{ROOT}/{}", chart.as_str().unwrap());
        let rendered = stdout(feed(Command::new("helm").args(["template", &chart, "--values=-"]), &values.to_string()));
        assert_says(rendered, values["image"]["repository"].as_str().unwrap());
    };
    let built = |path: &Value| kustomize(Path::new(EXAMPLE).join(path.as_str().unwrap()));
    let path_in = |file| {
        let yaml = fs::read_to_string(format!("{EXAMPLE}/flux/cluster/{file}.yaml")).unwrap();
        serde_saphyr::from_str::<Value>(&yaml).unwrap()["spec"]["path"].take()
    };
    let release = built(&path_in("sweepgrid")).into_iter().find(|it| it["kind"] == "HelmRelease").unwrap();
    assert_eq!(release["spec"]["chart"]["spec"]["reconcileStrategy"], "Revision");
    renders(&release["spec"]["chart"]["spec"]["chart"], &release["spec"]["values"]);

    let applications = kustomize(format!("{EXAMPLE}/argocd/applications"));
    let source = |name| &applications.iter().find(|it| it["metadata"]["name"] == name).unwrap()["spec"]["source"];
    renders(&source("sweepgrid")["path"], &source("sweepgrid")["helm"]["valuesObject"]);
    assert_eq!(built(&source("lab")["path"]), built(&path_in("lab")));
}
