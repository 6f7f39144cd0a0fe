//! The Python package, on real Slurm and through the operator. python/tests has the tests that need neither.

use std::fs;
use std::process::Command;

use serde_json::json;

use crate::common::{SWEEPGRID, assert_says, stdout, text, until};
use crate::lab::Lab;
use crate::parts::also_need;
use crate::system::System::{Local, Slurm};

/// Runs a script with these options of the package, in the test's scratch directory.
fn python(lab: &Lab, options: &str, script: &str) -> Command {
    let head = format!("import sweepgrid\nOPTIONS, SCRATCH = dict({options}), {:?}\n", lab.scratch.path(""));
    fs::write(lab.scratch.path("main.py"), head + script).unwrap();
    let mut python = Command::new("python-with-packages");
    python.args(["-B", "main.py"]).current_dir(lab.scratch.path("")).env("SWEEPGRID_BINARY", SWEEPGRID);
    python.env("PYTHONPATH", concat!(env!("CARGO_MANIFEST_DIR"), "/python"));
    python
}

#[test]
fn a_function_is_mapped_over_slurm_and_optuna_asks_and_tells_through_the_executor() {
    also_need(&["python"]);
    let lab = Slurm.lab("python");
    let ([secret, pool], _link) = Slurm.manifests(&lab, json!({}));
    fs::write(lab.scratch.path("pools.yaml"), format!("{secret}\n---\n{pool}")).unwrap();
    let script = include_str!("../../python/tests/on_slurm.py");
    let mut script = python(&lab, r#"pools="pools.yaml", python="python3""#, script);
    assert_eq!(stdout(script.output().unwrap()), stdout(script.output().unwrap()));
    lab.scratch.assert_each_ran_once(4);
    Slurm.assert_nothing_is_left(&lab);
}

#[test]
fn calls_go_through_the_operator_and_a_script_that_is_killed_leaves_no_sweep() {
    also_need(&["python"]);
    let lab = Local.lab("pyop");
    lab.local_pool("here", json!({}));
    let options = format!(r#"operator=True, namespace="{}", python="python3", name="calls""#, lab.name);
    let script = r#"
import os, time
def invert(i):
    print(i, file=open(SCRATCH + "runs", "a"), flush=True)
    while i == 9 and os.path.isdir(SCRATCH):
        time.sleep(0.1)
    return 1 / (i - 2)
"#;
    let run = |more: &str| python(&lab, &options, &format!("{script}{more}"));
    let mapped = "print(sweepgrid.map(invert, {'i': [1, 2]}, errors='keep', **OPTIONS)['result'])";
    for _ in 0..2 {
        assert_eq!(stdout(run(mapped).output().unwrap()), "[-1.0, None]\n");
    }
    let submitted = "with sweepgrid.Executor(**OPTIONS) as pool:
        print(pool.submit(invert, 3).result(), repr(pool.submit(invert, 2).exception()))";
    assert_eq!(stdout(run(submitted).output().unwrap()), "1.0 ZeroDivisionError('division by zero')\n");
    assert_eq!(lab.scratch.runs(), [(1, 1), (2, 3), (3, 1)].into());

    let mut stuck = run("sweepgrid.map(invert, {'i': 9}, **OPTIONS)").spawn().unwrap();
    until("it runs", || lab.scratch.runs().contains_key(&9));
    assert_says(text(&run(mapped).output().unwrap().stderr), "another Sweep calls is running");
    stuck.kill().unwrap();
    stuck.wait().unwrap();
    until("its Sweep has gone", || lab.get("sweep/calls").is_null());
}
