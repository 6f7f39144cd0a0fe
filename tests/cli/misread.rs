//! Input that would give other points than were meant is refused, and its remedy gives the right ones.

use std::fs;
use std::process::Output;

use crate::common::{Scratch, assert_says, stdout, text};
use crate::sweepgrid;

fn on_spec(scratch: &Scratch, verb: &str, spec: &str) -> Output {
    let manifest =
        format!("apiVersion: sweepgrid.dev/v1alpha1\nkind: Sweep\nmetadata: {{name: t}}\nspec: {{{spec}}}\n");
    fs::write(scratch.path("sweep.yaml"), manifest).unwrap();
    sweepgrid(scratch, &[verb, "-f", "sweep.yaml"]).output().unwrap()
}

#[test]
fn each_is_refused_with_its_place_and_its_remedy_gives_what_was_meant() {
    let scratch = Scratch::new();
    fs::write(scratch.path("w.csv"), b"city\n\xcc\xee\xf1\xea\xe2\xe0\n").unwrap();
    stdout(sweepgrid(&scratch, &["upload", "w", "w.csv", "--store", ".sweepgrid/store"]).output().unwrap());
    for (parameters, words, (from, to), points) in [
        (
            "[{name: v, values: [3.10, 3.11]}]",
            "spec.parameters[0].values[0]: 3.10 on line 4",
            ("3.10", "'3.10'"),
            "v\n3.10\n3.11\n",
        ),
        (
            "[{name: a, values: [9, 10]}, {name: b, values: [9, 10]}], where: a < b",
            "spec.where: orders a as text",
            ("a < b", "int(a) < int(b)"),
            "a,b\n9,10\n",
        ),
        (
            r#"[{table: {csv: "s,n\na,1\nb,4\nTotal,5"}}]"#,
            "table.csv: line 4: \"Total, 5\" looks like a row of totals",
            ("csv:", "allRows: true, csv:"),
            "s,n\na,1\nb,4\nTotal,5\n",
        ),
        (
            r#"[{table: {csv: "s,n\n,mg\na,1"}}]"#,
            "line 2: \", mg\" looks like a row of units",
            (r",mg\n", ""),
            "s,n\na,1\n",
        ),
        ("[{name: c, values: [se, false]}]", "values[1]: is the boolean false", ("false", "'no'"), "c\nse\nno\n"),
        ("[{name: RANDOM, values: [4]}]", "[0].name: \"RANDOM\" is a variable", ("RANDOM", "random"), "random\n4\n"),
        (
            "[{table: {stored: w}}]",
            "table.stored: w: line 2: is not UTF-8",
            ("stored:", "encoding: windows-1251, stored:"),
            "city\nМосква\n",
        ),
    ] {
        let spec = format!("task: {{command: [x]}}, parameters: {parameters}");
        for verb in ["expand", "run"] {
            let refused = on_spec(&scratch, verb, &spec);
            assert_says(text(&refused.stderr), words);
            assert_eq!(refused.status.code(), Some(2), "{verb} {spec}");
        }
        assert_eq!(stdout(on_spec(&scratch, "expand", &spec.replace(from, to))), points);
    }
}

#[test]
fn a_column_of_row_numbers_is_refused_only_if_a_script_reads_it() {
    let expand = |script: &str| {
        let spec = format!(r##"parameters: [{{table: {{csv: "#,site\n1,gut"}}}}], task: {{script: '{script}'}}"##);
        on_spec(&Scratch::new(), "expand", &spec)
    };
    assert_eq!(stdout(expand("echo $site $_other")), "_,site\n1,gut\n");
    assert_says(text(&expand("echo ${_}").stderr), "spec.task.script: reads $_");
}

#[test]
fn no_task_runs_over_a_table_of_a_step_that_would_be_misread() {
    for (rows, words) in [
        (r"s,n\na,1\nb,4\nTotal,5\n", "rows.csv of step list: line 4: \"Total, 5\" looks like a row of totals"),
        (r"s\nZ\374rich\n", "rows.csv of step list: line 2: is not UTF-8"),
        (r"PPID\n1\n", "rows.csv of step list: \"PPID\" is a variable"),
    ] {
        let scratch = Scratch::new();
        let steps = format!(
            "[{{name: list, script: 'printf \"{rows}\" >rows.csv'}}, {{name: use, after: [list], script: 'touch {}'}}]",
            scratch.path("used").display()
        );
        let spec = format!("parameters: [{{table: {{step: list, output: rows.csv}}}}], steps: {steps}");
        let output = on_spec(&scratch, "run", &spec);
        assert_says(text(&output.stderr), words);
        assert!(!output.status.success() && !scratch.path("used").exists());
    }
}

#[test]
fn fit_counts_no_step_as_a_job_and_reads_the_encoding_that_it_is_told() {
    let (scratch, mut log) = (Scratch::new(), b"JobID|User|Submit|Start|End\n".to_vec());
    for n in 1..=40 {
        let (start, end) = (n + 100 + 5 * n, n + 700 + 5 * n);
        log.extend([format!("{n}|").as_bytes(), b"Ren\xe9", format!("|{n}|{start}|{end}\n").as_bytes()].concat());
        for step in ["batch", "extern", "0"] {
            log.extend(format!("{n}.{step}||{start}|{start}|{end}\n").bytes());
        }
    }
    fs::write(scratch.path("log"), log).unwrap();
    let fit = |more: &[&str]| sweepgrid(&scratch, &["fit", "log"]).args(more).output().unwrap();
    assert_eq!(fit(&[]).status.code(), Some(2));
    for more in [&["--encoding", "windows-1252"][..], &["--encoding", "latin1", "--user", "René"]] {
        let fitted = stdout(fit(more));
        assert_says(&fitted, "model: {perJob: 5s, base: 1m40s}");
        assert_says(&fitted, "from 40 jobs,");
    }
}
