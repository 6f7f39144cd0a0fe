//! Steps that write the tables of later steps.

use serde_json::{Value, json};

use crate::common::{GATE, Scratch, assert_says, until};
use crate::flows::{begun, cells, flow, newly_begun, step};
use crate::run_command;
use crate::workflows::{exits, plain, prints, run, write};

fn table(step: &str) -> Value {
    json!({"table": {"step": step, "output": "rows.csv"}})
}

fn per_point() -> Value {
    json!([table("list"), {"name": "i", "values": [1, 2]}])
}

#[test]
fn each_point_gets_the_rows_of_its_own_file_and_where_may_use_them() {
    let scratch = Scratch::new();
    let steps = [
        plain("list", &[], r"printf 'j;size\nx;%s\nskip;0\n' $i >rows.csv; [ $i = 1 ] || echo 'y;007' >>rows.csv"),
        plain("use", &["list"], "say is-$size; ls inputs/list/rows.csv"),
        step("sum", &["use"], "say $(($(wc -l <inputs/use.csv) - 1))", json!({"over": ["i"]})),
    ];
    let rows = run(&scratch, 1, &steps, json!({"parameters": per_point(), "where": "int(size) > 0"}), 0);
    assert_eq!(newly_begun(&scratch), "list1 list2 sum1 sum2 use1x use2x use2y");
    assert_eq!([cells(&rows, "use", "said"), cells(&rows, "sum", "said")], ["is-1,is-2,is-007", "1,2"]);
    assert!(prints(&scratch, "results -f sweep.yaml --step use").starts_with("i,j,size,said,sweep_state,"));
    assert_eq!(prints(&scratch, "expand -f sweep.yaml"), "i\n1\n2\n");
    assert_eq!((exits(&scratch, 0).0, newly_begun(&scratch)), (rows, "".into()));
}

#[test]
fn a_generator_may_run_over_the_table_of_another() {
    let scratch = Scratch::new();
    let steps = [
        plain("first", &[], r"printf 'i\n1\n2\n' >rows.csv"),
        plain("second", &["first"], "{ echo j; seq $i | tr 12 xy; } >rows.csv"),
        plain("use", &["second"], ""),
    ];
    run(&scratch, 1, &steps, json!({"parameters": [table("first"), table("second")]}), 0);
    assert_eq!(begun(&scratch), "first second1 second2 use1x use2x use2y");
}

#[test]
fn a_failed_generator_skips_the_steps_over_its_table_unless_they_tolerate_it() {
    let scratch = Scratch::new();
    let list = plain("list", &[], r#"[ $i = 1 ] || ls "$SCRATCH/mended"; printf 'j\nx\n' >rows.csv"#);
    let tolerating = |tolerate: bool, code| {
        let steps = [
            list.clone(),
            step("use", &["list"], "", json!({"tolerateFailures": tolerate})),
            step("sum", &["use"], "", json!({"over": []})),
        ];
        run(&scratch, 1, &steps, json!({"parameters": per_point()}), code);
        newly_begun(&scratch)
    };
    assert_eq!(tolerating(false, 1), "list1 list2");
    assert_eq!(tolerating(true, 1), "list2 sum use1x");
    scratch.touch("mended");
    assert_eq!(tolerating(true, 0), "list2 sum use2x");
}

#[test]
fn a_bad_table_is_named_by_step_file_and_row() {
    for (script, over, words) in [
        (r"printf 'j,k\nx,1\ny\n' >rows.csv", json!(null), &["list", "rows.csv", "line 3"][..]),
        (r"printf 'j\nx\n' >rows.csv", json!(["k"]), &["spec.steps[1].over", "\"k\""]),
        (r"printf 'i\n7\n' >rows.csv", json!(null), &["list", "\"i\""]),
        (r"printf 'j%s\nx\n' $i >rows.csv", json!(null), &["list", "rows.csv", "other columns", "j1"]),
        (": >rows.csv", json!(null), &["list", "rows.csv"]),
        ("", json!(null), &["matches the output \"rows.csv\""]),
    ] {
        let scratch = Scratch::new();
        let steps = [plain("list", &[], script), step("use", &["list"], "", json!({"over": over}))];
        write(&scratch, &flow(&scratch, 1, &steps, json!({"parameters": per_point()})), &[]);
        let (_, said) = exits(&scratch, if script.is_empty() { 1 } else { 2 });
        words.iter().for_each(|words| assert_says(&said, words));
        assert_eq!(begun(&scratch), "list1 list2");
    }
}

#[test]
fn a_table_with_no_rows_gives_its_point_no_tasks() {
    let scratch = Scratch::new();
    let steps = [plain("list", &[], "echo j >rows.csv; [ $i = 1 ] || echo x >>rows.csv"), plain("use", &["list"], "")];
    run(&scratch, 1, &steps, json!({"parameters": per_point()}), 0);
    assert_eq!(newly_begun(&scratch), "list1 list2 use2x");
    run(&scratch, 1, &steps, json!({"parameters": [table("list"), {"name": "i", "values": [1]}]}), 0);
    assert_eq!(newly_begun(&scratch), "");
}

#[test]
fn a_collector_runs_only_at_the_points_that_are_left_and_once_even_with_none() {
    let steps = [
        plain("list", &[], "echo j >rows.csv; [ $i = 1 ] || echo x >>rows.csv"),
        plain("use", &["list"], ""),
        step("sum", &["use"], "", json!({"over": ["i"]})),
        plain("plot", &["sum"], ""),
        step("all", &["plot"], "say $(wc -l <inputs/plot.csv)", json!({"over": []})),
    ];
    for (filter, tasks, lines) in
        [("j != ''", "all list1 list2 plot2 sum2 use2x", "2"), ("j != 'x'", "all list1 list2", "1")]
    {
        let scratch = Scratch::new();
        let rows = run(&scratch, 1, &steps, json!({"parameters": per_point(), "where": filter}), 0);
        assert_eq!([begun(&scratch), cells(&rows, "all", "said")], [tasks, lines]);
    }
}

#[test]
fn a_where_that_serves_no_step_is_invalid() {
    let list = |name, column| step(name, &[], &format!(r"printf '{column}\nx\n' >rows.csv"), json!({}));
    let steps = [list("one", "j"), list("two", "k"), plain("a", &["one"], ""), plain("b", &["two"], "")];
    for (filter, words) in [("typo != 'y'", "typo"), ("j != k", "no step runs over all of its names")] {
        let (scratch, patch) = (Scratch::new(), json!({"parameters": [table("one"), table("two")], "where": filter}));
        write(&scratch, &flow(&scratch, 1, &steps, patch), &[]);
        assert_says(exits(&scratch, 2).1, words);
    }
}

#[test]
fn a_share_of_failures_is_of_the_tasks_over_the_table_too() {
    let (scratch, list) = (Scratch::new(), plain("list", &[], "[ $i = 2 ]; { echo j; seq 10; } >rows.csv"));
    let steps = [list, step("use", &["list"], "", json!({"tolerateFailures": true}))];
    let rows = run(&scratch, 1, &steps, json!({"parameters": per_point(), "maxFailures": "10%", "maxParallel": 1}), 1);
    assert_eq!(cells(&rows, "use", "sweep_state"), ["Succeeded"; 10].join(","));
}

#[test]
fn a_slip_in_a_step_over_a_table_hides_no_result() {
    let (scratch, patch) = (Scratch::new(), json!({"parameters": per_point()}));
    let list = plain("list", &[], r"printf 'j\nx\n' >rows.csv");
    let using = |word| step("use", &["list"], "", json!({"script": null, "command": ["echo", word]}));
    let rows = run(&scratch, 1, &[list.clone(), using("$(j)")], patch.clone(), 0);
    run(&scratch, 1, &[list, using("$(k)")], patch, 2);
    let stored = prints(&scratch, "results test --store .sweepgrid/store -o json");
    assert_eq!(serde_json::from_str::<Vec<Value>>(&stored).unwrap(), rows);
}

#[test]
fn a_new_point_of_a_generator_cancels_no_task_over_its_other_tables() {
    let scratch = Scratch::new();
    let list = plain("list", &[], r"printf 'j\nx\n' >rows.csv; [ $i = 1 ] || sleep 1");
    let steps = [list, plain("use", &["list"], &format!(r#"[ $i = 1 ] || touch "$SCRATCH/gate"; {GATE}"#))];
    let over = |values| json!({"parameters": [table("list"), {"name": "i", "values": values}]});
    write(&scratch, &flow(&scratch, 1, &steps, over(json!([1]))), &[]);
    scratch.touch("runs");
    let mut first = run_command(&scratch).spawn().unwrap();
    until("a task over the table runs", || begun(&scratch) == "list1 use1x");
    first.kill().unwrap();
    first.wait().unwrap();
    run(&scratch, 1, &steps, over(json!([1, 2])), 0);
    assert_eq!(begun(&scratch), "list1 list2 use1x use2x");
}
