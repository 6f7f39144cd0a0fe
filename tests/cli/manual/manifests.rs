//! Every block of YAML in the manual. A part of a spec is completed, and then checked as a whole one is.

use std::fs;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use super::{ROOT, pages};
use crate::common::{Scratch, feed, text};
use crate::sweepgrid;

const POINT: &str = "parameters: [{name: i, values: [1]}]";
const TASK: &str = "task: {script: x}";

fn indented(yaml: &str) -> String {
    yaml.lines().map(|line| format!("  {line}\n")).collect()
}

fn manifest(kind: &str, spec: &str) -> String {
    format!("apiVersion: sweepgrid.dev/v1alpha1\nkind: {kind}\nmetadata: {{name: it}}\nspec:\n{}", indented(spec))
}

/// `expand` reads the pools, ConfigMaps and Secrets too, and wants one Sweep.
fn expand(manifests: &str, has_sweep: bool) -> Result<(), String> {
    let sweep = if has_sweep { String::new() } else { manifest("Sweep", &format!("{POINT}\n{TASK}")) + "---\n" };
    let output = feed(&mut sweepgrid(&Scratch::new(), &["expand", "-f", "-"]), &(sweep + manifests));
    let said = text(&output.stderr);
    // A page may leave out the table or the files that a Sweep names. That is found only after the schema has been checked.
    let lacks_file =
        ["has a stored table", "which the files lack", "No such file"].iter().any(|words| said.contains(words));
    if output.status.success() || lacks_file { Ok(()) } else { Err(said) }
}

/// Whether a schema has every field of a value.
fn knows(schema: &Value, value: &Value) -> bool {
    let Some((fields, known)) = value.as_object().zip(schema["properties"].as_object()) else { return true };
    fields.iter().all(|(name, field)| known.get(name).is_some_and(|schema| knows(schema, field)))
}

fn spec_schema(kind: &str) -> &'static Value {
    static CRDS: LazyLock<Value> = LazyLock::new(|| json!(sweepgrid::api::crds()));
    let crd = CRDS.as_array().unwrap().iter().find(|crd| crd["spec"]["names"]["kind"] == kind).unwrap();
    &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
}

/// It stays text, since some spellings are refused that give good values.
fn check(yaml: &str) -> Result<(), String> {
    let value: Value = serde_saphyr::from_str(yaml).map_err(|error| error.to_string())?;
    let has = |fields: &[&str]| fields.iter().any(|field| value.get(field).is_some());
    let unless = |fields: &[&str], line: &str| if has(fields) { String::new() } else { format!("{line}\n") };
    let is_of = |schema: &Value| {
        value.as_object().is_some_and(|fields| fields.keys().all(|name| schema["properties"].get(name).is_some()))
    };
    let values = fs::read(format!("{ROOT}/charts/sweepgrid/values.schema.json")).ok();
    let values: Value = values.map(|bytes| serde_json::from_slice(&bytes).unwrap()).unwrap_or_default();
    let sweep = spec_schema("Sweep");
    if has(&["apiVersion", "kind"]) {
        expand(yaml, value["kind"] == "Sweep")
    } else if value.is_array() {
        check(&format!("parameters:\n{}", indented(yaml)))
    } else if let Some((_, spec)) = yaml.split_once("spec:\n").filter(|_| has(&["spec"])) {
        check(&spec.lines().map(|line| format!("{}\n", line.get(2..).unwrap_or_default())).collect::<String>())
    } else if is_of(sweep) {
        expand(&manifest("Sweep", &(unless(&["parameters"], POINT) + &unless(&["task", "steps"], TASK) + yaml)), true)
    } else if is_of(spec_schema("BackendPool")) {
        let pool = spec_schema("BackendPool");
        let rules = pool["x-kubernetes-validations"].as_array().unwrap().iter().filter_map(|it| it["rule"].as_str());
        let one_manager = rules.into_iter().find(|rule| rule.contains("has(self.slurm)")).unwrap();
        let managers: Vec<_> =
            one_manager.split("has(self.").skip(1).filter_map(|rest| rest.split(')').next()).collect();
        let manager = unless(&managers, if has(&["workers"]) { "htcondor: {}" } else { "oar: {}" });
        expand(&manifest("BackendPool", &(manager + yaml)), false)
    } else if is_of(&sweep["properties"]["task"]) {
        check(&format!("task:\n{}", indented(&(unless(&["command", "script"], "script: x") + yaml))))
    } else if is_of(&values) && knows(&values, &value) {
        Ok(())
    } else {
        Err("it is no manifest, and its fields are not those of a Sweep, a task, a pool or the chart's values".into())
    }
}

#[test]
fn every_manifest_in_the_manual_is_valid() {
    let (here_document, divider) =
        (Regex::new(r"(?ms)^apiVersion:.*?^(?:END|EOF)$").unwrap(), Regex::new(r"(?m)^---\n").unwrap());
    let (mut checked, mut invalid) = (0, Vec::new());
    for page in pages() {
        for (line, language, block) in &page.blocks {
            let inner = here_document.find_iter(block).map(|found| &block[found.start()..found.end() - "END".len()]);
            let streams: Vec<_> = if language == "yaml" { vec![block.as_str()] } else { inner.collect() };
            for yaml in streams.into_iter().flat_map(|yaml| divider.split(yaml)).filter(|it| !it.trim().is_empty()) {
                invalid.extend(check(yaml).err().map(|why| format!("{}:{line}: {why}", page.path.display())));
                checked += 1;
            }
        }
    }
    assert!(checked >= 7 && invalid.is_empty(), "of {checked} manifests, these are invalid: {invalid:#?}");
}

#[test]
fn a_mistake_in_any_part_of_a_manifest_would_be_found() {
    for (good, bad) in [
        ("- {name: a, values: [1]}", "- {name: a, value: [1]}"),
        ("spec:\n  task: {command: [x, $(i)]}", "spec:\n  task: {command: [x, $(j)]}"),
        ("limits: {cpu: 4}", "limits: {cpus: 4}"),
        ("runTimeout: 1h", "runTimeout: an hour"),
        ("maxParallel: 2", "maxParalel: 2"),
        (&manifest("BackendPool", "slurm: {}"), &manifest("BackendPool", "slurm: {}\noar: {}")),
    ] {
        assert_eq!((check(good), check(bad).is_err()), (Ok(()), true), "{good}");
    }
}
