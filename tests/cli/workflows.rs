//! Steps: what runs when, and what each task is given.

use std::fs;
use std::process::Output;

use serde_json::{Value, json};

use crate::common::{Scratch, assert_says, entries, object, stdout, text};
use crate::flows::{EXAMPLES, assert_registered, begun, cells, flow, newly_begun, step};
use crate::{run_command, sweepgrid};

pub fn write(scratch: &Scratch, spec: &Value, more: &[Value]) {
    let pool = object("BackendPool", "here", json!({"local": {}, "limits": {"cpu": 6}}));
    let objects = [&[object("Sweep", "test", spec.clone()), pool], more].concat();
    fs::write(scratch.path("sweep.yaml"), objects.iter().map(|object| format!("---\n{object}\n")).collect::<String>())
        .unwrap();
}

/// Runs what was written last, and returns its rows and its stderr.
#[track_caller]
pub fn exits(scratch: &Scratch, code: i32) -> (Vec<Value>, String) {
    let Output { status, stdout, stderr } = run_command(scratch).output().unwrap();
    assert_eq!(status.code(), Some(code), "{}", text(&stderr));
    (serde_json::from_slice(&stdout).unwrap_or_default(), text(&stderr))
}

#[track_caller]
pub fn run(scratch: &Scratch, count: u32, steps: &[Value], patch: Value, code: i32) -> Vec<Value> {
    write(scratch, &flow(scratch, count, steps, patch), &[]);
    exits(scratch, code).0
}

#[track_caller]
pub fn prints(scratch: &Scratch, line: &str) -> String {
    stdout(sweepgrid(scratch, &line.split(' ').collect::<Vec<_>>()).output().unwrap())
}

pub fn plain(name: &str, after: &[&str], script: &str) -> Value {
    step(name, after, script, json!({}))
}

#[test]
fn points_and_branches_run_side_by_side() {
    let (scratch, all) = (Scratch::new(), "await b1; await b2; await c1; await c2");
    let steps = [plain("a", &[], ""), plain("b", &["a"], all), plain("c", &["a"], all), plain("d", &["b", "c"], "")];
    run(&scratch, 2, &steps, json!({}), 0);
    assert_eq!(begun(&scratch), "a1 a2 b1 b2 c1 c2 d1 d2");
}

#[test]
fn a_task_starts_as_soon_as_its_own_inputs_exist() {
    let steps = [plain("a", &[], "[ $i = 1 ] || await c1"), plain("b", &["a"], ""), plain("c", &["b"], "")];
    run(&Scratch::new(), 2, &steps, json!({}), 0);
}

#[test]
fn without_pipelining_a_step_waits_for_all_of_the_one_before() {
    // Another branch goes three steps further while a2 runs, which is time enough for b1.
    let once = |name, after: &[&str], script| step(name, after, script, json!({"over": []}));
    let steps = [
        plain("a", &[], r#"[ $i = 1 ] || { await z; touch "$SCRATCH/ended"; }"#),
        plain("b", &["a"], r#"ls "$SCRATCH/ended""#),
        once("x", &[], "await a1"),
        once("y", &["x"], ""),
        once("z", &["y"], ""),
    ];
    run(&Scratch::new(), 2, &steps, json!({"placement": {"pipelining": false}}), 0);
}

#[test]
fn over_decides_which_inputs_a_task_gets_and_where() {
    let scratch = Scratch::new();
    let table = json!({"table": {"csv": "i,group\n3,odd\n2,even\n1,odd\n"}});
    let parameters = json!([table, {"name": "j", "values": ["y", "x"]}]);
    let gather = r#"column=$(head -1 inputs/b.csv | tr , '\n' | grep -nx sweep_dir | cut -d: -f1)
        say $(for dir in $(tail -n +2 inputs/b.csv | cut -d, -f$column); do cat "$dir/out"; done) of $(ls inputs/b | wc -l)"#;
    let steps = [
        step("a", &[], "mkdir deep; echo made-$j >deep/out", json!({"over": ["j"], "outputs": ["deep"]})),
        step(
            "b",
            &["a"],
            r#"echo $i$j >out; say "$(cat inputs/a/deep/out)""#,
            json!({"over": ["i", "group", "j"], "outputs": ["out"]}),
        ),
        step("c", &["b"], &format!("touch out; {gather}"), json!({"over": ["group"], "outputs": ["out"]})),
        step("d", &["c"], "cp inputs/c.csv .", json!({"over": [], "outputs": ["c.csv"]})),
    ];
    let rows = run(&scratch, 1, &steps, json!({"parameters": parameters}), 0);
    assert_eq!(begun(&scratch), "ax ay b1x b1y b2x b2y b3x b3y c c d");
    assert_eq!(cells(&rows, "b", "said"), ["made-y,made-x"; 3].join(","));
    assert_eq!(cells(&rows, "c", "said"), "3y 3x 1y 1x of 4,2y 2x of 2");
    prints(&scratch, "download -f sweep.yaml --step d");
    let (keys, seen) = (cells(&rows, "c", "sweep_task"), fs::read_to_string(scratch.path("test/d/c.csv")).unwrap());
    let (odd, even) = keys.split_once(',').unwrap();
    let rows = format!("odd,3y 3x 1y 1x of 4,{odd},inputs/c/{odd}\neven,2y 2x of 2,{even},inputs/c/{even}\n");
    assert_eq!(seen, format!("group,said,sweep_task,sweep_dir\n{rows}"));
}

#[test]
fn large_results_reach_later_steps_whether_they_are_new_or_stored_and_with_or_without_a_temporary_directory() {
    let scratch = Scratch::new();
    let large = plain("a", &[], r#"printf '{"text":"%060000d"}' $i >"$SWEEP_RESULT""#);
    let count_right_rows = "say $(awk -F, 'NR > 1 && $1 == $2 + 0 && length($2) == 60000' inputs/a.csv | wc -l)";
    for (revision, temporary) in [("1", std::env::temp_dir()), ("2", std::env::temp_dir()), ("3", scratch.path("no"))] {
        let each = step("b", &["a"], count_right_rows, json!({"revision": revision}));
        let all = step("c", &["a"], count_right_rows, json!({"over": [], "revision": revision}));
        write(&scratch, &flow(&scratch, 25, &[large.clone(), each, all], json!({})), &[]);
        let printed = stdout(run_command(&scratch).env("TMPDIR", temporary).output().unwrap());
        let rows: Vec<Value> = serde_json::from_str(&printed).unwrap();
        assert_eq!([cells(&rows, "b", "said"), cells(&rows, "c", "said")], [["1"; 25].join(","), "25".into()]);
    }
}

#[test]
fn a_task_that_changes_its_input_spoils_it_for_no_other() {
    let steps = [
        step("a", &[], "echo whole >out", json!({"outputs": ["out"]})),
        plain("b", &["a"], "cp -r inputs/a mine; sed -i s/whole/torn/ mine/out; echo torn >inputs/a/out"),
        step("c", &["a", "b"], "say $(cat inputs/a/out)", json!({"tolerateFailures": true})),
    ];
    let rows = run(&Scratch::new(), 1, &steps, json!({}), 0);
    assert_eq!([cells(&rows, "b", "sweep_attempts"), cells(&rows, "c", "said")], ["1", "whole"]);
}

#[test]
fn a_failed_input_skips_what_needs_it_unless_that_tolerates_failures() {
    let scratch = Scratch::new();
    let steps = [
        plain("a", &[], r#"[ $i != 2 ] || ls "$SCRATCH/mended""#),
        step("b", &["a"], "echo $i >out", json!({"outputs": ["out"]})),
        step("strict", &["b"], "", json!({"over": []})),
        step("lenient", &["b"], "say $(sort inputs/b/*/out)", json!({"over": [], "tolerateFailures": true})),
    ];
    let rows = run(&scratch, 3, &steps, json!({}), 1);
    assert_eq!(newly_begun(&scratch), "a1 a2 a3 b1 b3 lenient");
    assert_eq!(cells(&rows, "b", "sweep_state"), "Succeeded,Skipped,Succeeded");
    assert_eq!([cells(&rows, "strict", "sweep_state"), cells(&rows, "lenient", "said")], ["Skipped", "1 3"]);
    let stored: Vec<Value> = serde_json::from_str(&prints(&scratch, "results -f sweep.yaml -o json")).unwrap();
    assert_eq!(stored, rows);
    scratch.touch("mended");
    assert_eq!(cells(&exits(&scratch, 0).0, "lenient", "said"), "1 2 3");
    assert_eq!(newly_begun(&scratch), "a2 b2 lenient strict");
}

#[test]
fn max_failures_counts_over_all_steps() {
    let scratch = Scratch::new();
    let steps = [plain("a", &[], "await c1; false"), plain("b", &[], "await c1; false"), plain("c", &[], "await none")];
    write(&scratch, &flow(&scratch, 1, &steps, json!({"maxFailures": 1})), &[]);
    let (rows, said) = exits(&scratch, 1);
    assert_says(said, "maxFailures");
    assert_eq!((cells(&rows, "c", "sweep_state"), scratch.living_tasks()), ("Skipped".into(), 0));
}

#[test]
fn a_steps_fields_win_over_the_defaults_and_lists_merge() {
    let scratch = Scratch::new();
    let env = |name, value| json!({"name": name, "value": value});
    let file = |path, content| json!({"path": path, "content": content});
    let script = r#"echo "said=$A $B $(cat f g) $SWEEP_POOL" >"$SWEEP_RESULT""#;
    let defaults = json!({"script": script, "env": [env("A", "a"), env("B", "b")], "files": [file("f", "f"), file("g", "g")],
        "resources": {"cpu": 7}});
    let steps = [
        json!({"name": "same", "resources": {"memory": "1Mi"}}),
        json!({"name": "own", "env": [env("B", "$(i)")], "files": [file("g", "G")]}),
        json!({"name": "command", "command": ["sh", "-c", "echo said=$A >$SWEEP_RESULT"]}),
    ];
    let wide = object("BackendPool", "wide", json!({"local": {}, "limits": {"cpu": 7}}));
    write(&scratch, &flow(&scratch, 1, &steps, json!({"stepDefaults": defaults})), &[wide]);
    let (rows, _) = exits(&scratch, 0);
    assert_eq!(["same", "own", "command"].map(|step| cells(&rows, step, "said")), ["a b fg wide", "a 1 fG wide", "a"]);
}

#[test]
fn a_steps_pools_replace_the_sweeps_and_files_follow() {
    let scratch = Scratch::new();
    let steps = [
        step("a", &[], "echo $i >out", json!({"outputs": ["out"]})),
        step("b", &["a"], "say $(cat inputs/a/out)", json!({"pools": ["there"]})),
    ];
    let there = object("BackendPool", "there", json!({"local": {}, "explicitOnly": true, "limits": {"cpu": 1}}));
    write(&scratch, &flow(&scratch, 2, &steps, json!({"pools": ["here"]})), &[there]);
    let (rows, _) = exits(&scratch, 0);
    assert_eq!(["a", "b"].map(|step| cells(&rows, step, "sweep_pool")), ["here,here", "there,there"]);
    assert_eq!(cells(&rows, "b", "said"), "1,2");
    assert!(entries(&scratch.path(".sweepgrid/store/work")).is_empty());
}

#[test]
fn max_parallel_holds_for_a_step_and_over_all_steps() {
    let script = |name| {
        format!(
            r#"cd "$SCRATCH"; touch in-{name}$i; sleep 0.3; say $(ls | grep -c ^in-)
            echo "alike=$(ls | grep -c ^in-{name})" >>"$SWEEP_RESULT"; rm in-{name}$i"#
        )
    };
    let steps = [step("a", &[], &script("a"), json!({"maxParallel": 1})), plain("b", &[], &script("b"))];
    let rows = run(&Scratch::new(), 5, &steps, json!({"maxParallel": 3}), 0);
    assert_eq!(cells(&rows, "a", "alike"), "1,1,1,1,1");
    assert!(rows.iter().all(|row| row["said"].as_u64().unwrap() <= 3), "{rows:?}");
}

#[test]
fn a_graph_that_cannot_run_is_refused_by_name() {
    let scratch = Scratch::new();
    let (a, b) = (plain("a", &[], ""), |patch| step("b", &["a"], "", patch));
    let table = |step| json!([{"table": {"step": step, "output": "t.csv"}}]);
    for (patch, words) in [
        (
            json!({"steps": [plain("a", &["c"], ""), b(json!({})), plain("c", &["b"], "")]}),
            &["cycle", "a", "b", "c"][..],
        ),
        (json!({"steps": [plain("a", &["a"], "")]}), &["spec.steps[0]"]),
        (
            json!({"steps": [plain("align", &[], ""), plain("b", &["aling"], "")]}),
            &["steps[1].after", "\"aling\"", "align"],
        ),
        (json!({"steps": [a, b(json!({"over": ["k"]}))]}), &["spec.steps[1].over", "\"k\""]),
        (json!({"steps": [a, a]}), &["spec.steps", "\"a\""]),
        (json!({"steps": [plain("Big_one", &[], "")]}), &["spec.steps[0].name"]),
        (json!({"steps": [plain(&"a".repeat(41), &[], "")]}), &["spec.steps[0].name", "40"]),
        (
            json!({"steps": [a, b(json!({"files": [{"path": "inputs/x", "content": ""}]}))]}),
            &["steps[1].files[0]", "inputs"],
        ),
        (
            json!({"steps": [a, b(json!({"over": [], "script": null, "command": ["$(i)"]}))]}),
            &["steps[1].command[0]", "\"i\""],
        ),
        (json!({"steps": [a, b(json!({"script": null}))]}), &["spec.steps[1]", "script"]),
        (json!({"steps": []}), &["spec.steps"]),
        (json!({"steps": null, "stepDefaults": null}), &["task", "steps"]),
        (json!({"task": {"script": "true"}}), &["task", "steps"]),
        (json!({"task": {"script": "true"}, "steps": null}), &["stepDefaults"]),
        (
            json!({"task": {"script": "true"}, "steps": null, "stepDefaults": null, "placement": {"pipelining": false}}),
            &["spec.placement.pipelining", "is for steps"],
        ),
        (
            json!({"steps": [step("a", &[], "", json!({"tolerateFailures": true}))]}),
            &["spec.steps[0].tolerateFailures", "give after"],
        ),
        (json!({"parameters": table("lister")}), &["spec.parameters[0].table.step", "\"lister\""]),
        (json!({"parameters": [{"concat": table("a")}]}), &["spec.parameters[0].concat[0].table"]),
        (json!({"parameters": [{"table": {"step": "a"}}]}), &["spec.parameters[0].table", "output"]),
    ] {
        write(&scratch, &flow(&scratch, 1, &[plain("a", &[], "")], patch), &[]);
        let (_, said) = exits(&scratch, 2);
        words.iter().for_each(|words| assert_says(&said, words));
    }
    assert_eq!(begun(&scratch), "");
}

#[test]
fn the_oscillator_example_plots_the_known_resonance_and_each_step_can_be_asked_for() {
    let scratch = Scratch::new();
    fs::copy(format!("{EXAMPLES}/oscillator.yaml"), scratch.path("sweep.yaml")).unwrap();
    assert_eq!(prints(&scratch, "expand -f sweep.yaml").lines().count(), 61);
    let (rows, _) = exits(&scratch, 0);
    assert_eq!((rows.len(), cells(&rows, "plot", "peak_omega")), (61, "1".into()));
    for row in &rows[..60] {
        let [zeta, omega] = ["zeta", "omega"].map(|name| row[name].as_str().unwrap().parse::<f64>().unwrap());
        let exact = 1.0 / (1.0 - omega * omega).hypot(2.0 * zeta * omega);
        assert!((row["amplitude"].as_f64().unwrap() / exact - 1.0).abs() < 0.01, "{row}");
    }
    let table = prints(&scratch, "results oscillator --store .sweepgrid/store --step plot");
    assert!(table.starts_with("peak,peak_omega,sweep_state,") && table.lines().count() == 2, "{table}");
    prints(&scratch, "download -f sweep.yaml --step plot");
    assert_eq!(entries(&scratch.path("oscillator")).iter().filter(|path| path.ends_with("simulate")).count(), 0);
    let plot = fs::read_to_string(scratch.path("oscillator/plot/resonance.svg")).unwrap();
    assert_eq!(plot.matches("<polyline").count(), 3);
    for verb in ["results", "download"] {
        let output = sweepgrid(&scratch, &[verb, "-f", "sweep.yaml", "--step", "plto"]).output().unwrap();
        assert_says(text(&output.stderr), "plot");
        assert_eq!(output.status.code(), Some(2));
    }
}

#[test]
fn the_registration_example_finds_the_transforms_and_ranks_the_algorithms() {
    let scratch = Scratch::new();
    fs::copy(format!("{EXAMPLES}/registration.yaml"), scratch.path("sweep.yaml")).unwrap();
    assert_registered(&exits(&scratch, 0).0);
    prints(&scratch, "download -f sweep.yaml");
    let ranking = fs::read_to_string(scratch.path("registration/rank/ranking.csv")).unwrap();
    let order: Vec<_> = ranking.lines().skip(1).map(|line| line.split(',').next().unwrap()).collect();
    assert_eq!(order, ["descent", "moments", "information", "correlation"]);
    assert!(scratch.path("registration/images/pair=1/dx=2.99/dy=-1.11/angle=-10.1/moving.pgm").exists());
}

#[test]
fn simulate_runs_the_steps_in_their_order() {
    let scratch = Scratch::new();
    let finish = |after: &[&str]| {
        write(&scratch, &flow(&scratch, 2, &[plain("a", &[], ""), plain("b", after, "")], json!({})), &[]);
        let report: Value = serde_json::from_str(&prints(&scratch, "simulate -f sweep.yaml -o json")).unwrap();
        report["seconds"].as_f64().unwrap()
    };
    let (beside, after) = (finish(&[]), finish(&["a"]));
    assert!(beside < 120.0 && after >= 120.0, "{beside} {after}");
}
