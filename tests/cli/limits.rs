//! Past a limit, the refusal names it, takes little memory, and runs nothing. The manual has each.

use std::fs;

use serde_json::{Value, json};

use crate::capped;
use crate::common::{Scratch, assert_says, merged, object, stdout, text};

fn sweep(patch: Value) -> String {
    let spec = json!({"parameters": [{"name": "i", "values": [1]}], "task": {"script": "true"}});
    object("Sweep", "test", merged(spec, patch)).to_string()
}

#[test]
fn what_is_too_large_or_too_deep_is_refused_under_a_memory_cap() {
    let range = |name: &str| json!({"name": name, "range": {"from": 1, "to": 1_000_000}});
    let long = |length| "x".repeat(length);
    let laughs = (1..12).map(|level| format!("a{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(9)));
    let steps: Vec<_> = (0..33).map(|step| json!({"name": format!("s{step}"), "script": "true"})).collect();
    let columns = (0..1001).map(|column| format!("c{column}")).collect::<Vec<_>>().join(",");
    let files: Vec<_> = (0..5).map(|file| json!({"path": format!("f{file}"), "content": long(1 << 20)})).collect();
    let workers = json!({"max": 1, "userDataSecretRef": {"name": "a"}, "libvirt": {"baseImage": "a"}});
    let pool = object("BackendPool", &long(201), json!({"hosts": {}, "workers": workers}));
    let manual = include_str!("../../docs/reference/limits.md");
    for (manifest, said, written) in [
        (sweep(json!({"parameters": [range("a"), range("b"), range("c")]})), "10000000", "repeats | 10 million"),
        (sweep(json!({"parameters": [{"name": "i", "values": [long(65_537)]}]})), "65536", "cell | 64 KiB"),
        (
            sweep(json!({"parameters": [{"table": {"csv": format!("{columns}\n{}", columns.replace('c', ""))}}]})),
            "1000",
            "Parameters | 1,000",
        ),
        (sweep(json!({"where": format!("i == '{}'", long(4096))})), "4096", "4,096 characters"),
        (sweep(json!({"where": format!("{}true{}", "(".repeat(2000), ")".repeat(2000))})), "spec.where", "`where`"),
        (sweep(json!({"task": null, "steps": steps})), "32", "Steps | 32"),
        (pool.to_string(), "200", "with workers | 200 characters"),
        (
            sweep(json!({"task": {"env": [{"name": "E", "value": long(65_537)}]}})),
            "65536",
            "given in the spec | 64 KiB",
        ),
        (sweep(json!({"task": {"resources": {"cpu": 5000}}})), "4096", "its ranks | 4,096"),
        (sweep(json!({"task": {"files": files}})), "4 MiB", "ConfigMaps | 4 MiB"),
        (format!("a0: &a0 x\n{}", laughs.collect::<String>()), "alias", "32 MiB"),
        ("[".repeat(100) + &"]".repeat(100), "nested over 64", "64 levels"),
        (format!("# {}", long(17 << 20)), "16 MiB", "manifest file | 16 MiB"),
    ] {
        let scratch = Scratch::new();
        fs::write(scratch.path("big.yaml"), manifest).unwrap();
        let output = capped(&scratch, &["run", "-f", "big.yaml"]).output().unwrap();
        assert_says(text(&output.stderr), said);
        assert!(
            output.status.code() == Some(2) && output.stderr.len() < 1000 && !scratch.path(".sweepgrid").exists(),
            "{said}"
        );
        assert!(manual.contains(written), "{written}");
    }
}

#[test]
fn a_failure_shows_only_the_first_of_many_parameters() {
    let names: Vec<_> = (100..1000).map(|name| format!("p{name}")).collect();
    let table = json!([{"table": {"csv": format!("{}\n{}", names.join(","), names.join(",").replace('p', ""))}}]);
    let said = text(&crate::run(&Scratch::new(), 1, "exit 1", json!({"parameters": table})).0.stderr);
    assert!(said.contains("p111=111: exited with 1"), "{said}");
}

#[test]
fn a_filter_works_under_the_cap() {
    let scratch = Scratch::new();
    fs::write(scratch.path("sweep.yaml"), sweep(json!({"where": "int(i) < 2"}))).unwrap();
    assert_eq!(stdout(capped(&scratch, &["expand", "-f", "sweep.yaml", "-o", "csv"]).output().unwrap()), "i\n1\n");
}

#[test]
fn a_file_that_never_ends_is_refused() {
    let output = capped(&Scratch::new(), &["run", "-f", "/dev/zero"]).output().unwrap();
    assert_says(text(&output.stderr), "16 MiB");
}
