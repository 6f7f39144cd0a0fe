//! `results`, `logs` and `watch`, beside `run`.

use std::fs::{self, File};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::common::{GATE, NOTE, SWEEPGRID, Scratch, assert_says, stdout, text, until};
use crate::workflows::{self, plain, prints};
use crate::{run, run_command, sweepgrid, write_sweep};

const LOSSES: &str = r#"case $i in 3) exit 1 ;; 4) loss=NaN ;; *) loss=$((i * 7 % 12)).5 ;; esac
printf 'loss=%s\nodd=%s\n' "$loss" $((i % 2)) >"$SWEEP_RESULT""#;

#[track_caller]
fn refusal(scratch: &Scratch, line: &str, code: i32) -> String {
    let output = sweepgrid(scratch, &line.split(' ').collect::<Vec<_>>()).output().unwrap();
    assert_eq!(output.status.code(), Some(code), "{}", text(&output.stderr));
    text(&output.stderr)
}

/// On a terminal of so many columns, which gets both of its streams.
fn on_terminal(scratch: &Scratch, columns: u32, line: &str) -> Command {
    let mut script = Command::new("script");
    script.args(["-qec", &format!("stty cols {columns} rows 30; exec '{SWEEPGRID}' {line}"), "/dev/null"]);
    script.current_dir(scratch.path("")).env("TERM", "xterm").env("SHELL", "/bin/sh").env_remove("NO_COLOR");
    script.stdin(Stdio::null());
    script
}

fn start_run(scratch: &Scratch, count: u32, script: &str, patch: Value) -> Child {
    write_sweep(scratch, count, script, patch);
    let child = run_command(scratch).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    until("a task runs", || !scratch.runs().is_empty());
    child
}

/// Returns when it has printed these words to the file.
fn start_until(scratch: &Scratch, command: &mut Command, file: &str, words: &str) -> Child {
    let child = command.stdout(File::create(scratch.path(file)).unwrap()).stderr(Stdio::piped()).spawn().unwrap();
    until(words, || text(&fs::read(scratch.path(file)).unwrap()).contains(words));
    child
}

#[test]
fn results_are_chosen_and_sorted_by_any_column() {
    let scratch = Scratch::new();
    run(&scratch, 6, LOSSES, json!({"task": {"retries": 0}}));
    for (flags, tasks) in [
        ("--where i=2 --where i=5.0", "2 5"),
        ("--where loss>3 --where odd=1", "1 5"),
        ("--where sweep_state!=Succeeded", "3"),
        ("--where i=9", ""),
        ("--sort loss", "2 6 1 5 4 3"),
        ("--sort -loss", "5 1 6 2 4 3"),
        ("--sort odd,-i --where i!=3", "6 4 2 5 1"),
    ] {
        let table = prints(&scratch, &format!("results -f sweep.yaml {flags}"));
        let found: Vec<_> = table.lines().skip(1).map(|row| row.split(',').next().unwrap()).collect();
        assert_eq!(found.join(" "), tasks, "{flags}");
    }
    for (flags, words) in [
        ("--where los=1", "--where: there is no column \"los\"; the columns are i, loss, odd"),
        ("--sort -los", "--sort: there is no column \"los\""),
        ("--where loss", "write it like zeta=0.5"),
        ("--where loss<low", "compares numbers"),
    ] {
        assert_says(refusal(&scratch, &format!("results -f sweep.yaml {flags}"), 2), words);
    }
}

#[test]
fn on_a_terminal_results_are_aligned_and_a_tasks_text_steers_nothing() {
    let scratch = Scratch::new();
    let script = r#"printf '{"n": %s, "note": "a\\u001b[2J\\nb"}' $((i * i * 30)) >"$SWEEP_RESULT""#;
    run(&scratch, 2, script, json!({}));
    let shown = |columns, line| stdout(on_terminal(&scratch, columns, line).output().unwrap()).replace('\r', "");
    let expected = r"i    n  note           sweep_state  sweep_pool
1   30  a\u{1b}[2J\nb  Succeeded    here
2  120  a\u{1b}[2J\nb  Succeeded    here
the terminal has no room for sweep_attempts, sweep_exit_code, sweep_wait_seconds, sweep_run_seconds, sweep_task, sweep_job, sweep_node, sweep_cpu_seconds, sweep_peak_memory_bytes; use -o csv to see them
";
    assert_eq!(shown(50, "results -f sweep.yaml"), expected);
    assert_eq!(shown(300, "results -f sweep.yaml"), prints(&scratch, "results -f sweep.yaml -o table"));
    assert_says(shown(50, "results -f sweep.yaml -o csv"), "i,n,note,");
}

#[test]
fn no_text_in_a_csv_is_a_formula_and_json_stays_exact() {
    let scratch = Scratch::new();
    let values = ["=1+1", "+a", "-a", "@a", " =a", "\ta", "-1e-3", "+2", "a=b"];
    let patch = json!({"parameters": [{"name": "v", "values": values}]});
    let (_, rows) = run(&scratch, 1, r#"echo '{"=h": -1.50}' >"$SWEEP_RESULT""#, patch);
    assert_eq!(rows.iter().map(|row| row["v"].as_str().unwrap()).collect::<Vec<_>>(), values);
    for verb in ["results", "run"] {
        let table = prints(&scratch, &format!("{verb} -f sweep.yaml"));
        let (first, second): (Vec<_>, Vec<_>) = table.lines().map(|row| row.split_once(',').unwrap()).unzip();
        assert_eq!(first, ["v", "'=1+1", "'+a", "'-a", "'@a", "' =a", "'\ta", "-1e-3", "+2", "a=b"]);
        assert!(second[0].starts_with("'=h,") && second[1].starts_with("-1.50,"), "{table}");
    }
}

#[test]
fn logs_are_chosen_by_parameter_failure_attempt_and_stream() {
    let scratch = Scratch::new();
    let script = r#"printf 'out %s.%s\377' "$i" "$SWEEP_ATTEMPT"; echo "err $i" >&2; [ "$SWEEP_ATTEMPT" -ge "$i" ]"#;
    run(&scratch, 3, script, json!({}));
    let logs = |flags| prints(&scratch, &format!("logs test --store .sweepgrid/store {flags}"));
    let one = sweepgrid(&scratch, &["logs", "-f", "sweep.yaml", "--where", "i=2"]).output().unwrap();
    assert_eq!(one.stdout, b"out 2.2\xfferr 2\n");
    assert_eq!(text(&one.stderr), "==> i=2: attempt 2 succeeded on here <==\n");
    assert_eq!(logs("--where i=2 --attempt 1 --stream stdout"), "out 2.1\u{fffd}");
    assert_eq!(logs("--failed --stream stderr"), "err 3\n");
    let all = logs("--attempt all --stream stdout");
    let bodies: Vec<_> = all.lines().skip(1).step_by(2).map(|line| &line[4..7]).collect();
    assert_eq!(bodies, ["1.1", "2.1", "2.2", "3.1", "3.2"]);
    assert_says(all, "==> i=3: attempt 2 failed on here: ");
    assert_says(refusal(&scratch, "logs -f sweep.yaml --where i=9", 1), "no task fits");
    assert_says(refusal(&scratch, "logs -f sweep.yaml --attempt 3", 1), "attempt 3");
    assert_says(refusal(&scratch, "logs -f sweep.yaml --attempt 0", 2), "a number from 1");
    assert_says(refusal(&scratch, "logs -f sweep.yaml --where j=1", 2), "no column \"j\"");
}

#[test]
fn logs_and_watch_tell_the_steps_of_a_workflow_apart() {
    let scratch = Scratch::new();
    let steps = [plain("make", &[], "echo made $i"), plain("use", &["make"], "echo used $i")];
    workflows::run(&scratch, 2, &steps, json!({}), 0);
    assert_eq!(prints(&scratch, "logs -f sweep.yaml --step use --where i=2"), "used 2\n");
    let both = prints(&scratch, "logs -f sweep.yaml --where i=1");
    assert_says(both, "made 1\n==> step use i=1: attempt 1 succeeded on here <==\nused 1\n");
    let seen = prints(&scratch, "watch -f sweep.yaml");
    assert_says(seen, "test Succeeded: 4/4 succeeded\nstep make: 2/2 succeeded\nstep use: 2/2 succeeded\npool here: 4");
}

#[test]
fn logs_show_a_task_that_runs_and_one_whose_job_still_does() {
    let scratch = Scratch::new();
    let script = format!(r#"{NOTE} echo "early $i"; if [ "$i" = 2 ]; then {GATE} fi; echo "late $i""#);
    let mut running = start_run(&scratch, 2, &script, json!({}));
    let expected = "==> i=1: attempt 1 succeeded on here <==\nearly 1\nlate 1\n==> i=2: attempt 1 is running on here <==\nearly 2\n";
    until("both show", || prints(&scratch, "logs -f sweep.yaml") == expected);
    scratch.touch("gate");
    assert!(running.wait().unwrap().success());
    assert_eq!(prints(&scratch, "logs -f sweep.yaml --where i=2"), "early 2\nlate 2\n");
}

#[test]
fn watch_follows_a_run_in_lines_or_in_bars_and_exits_with_its_outcome() {
    let scratch = Scratch::new();
    let script = format!(r#"{NOTE} if [ "$i" = 3 ]; then {GATE} echo broken >&2; exit 3; fi"#);
    let mut running = start_run(&scratch, 3, &script, json!({"task": {"retries": 0}}));
    let midway = "2/3 succeeded, 1 running";
    let lines = start_until(&scratch, &mut sweepgrid(&scratch, &["watch", "-f", "sweep.yaml"]), "lines", midway);
    let mut bars = start_until(&scratch, &mut on_terminal(&scratch, 100, "watch -f sweep.yaml"), "bars", midway);
    scratch.touch("gate");
    let ended = lines.wait_with_output().unwrap();
    assert_eq!([ended.status, bars.wait().unwrap(), running.wait().unwrap()].map(|status| status.code()), [Some(1); 3]);
    assert_says(text(&ended.stderr), "to see its output: sweepgrid logs -f sweep.yaml --where sweep_task=");
    assert!(text(&ended.stderr).ends_with("\nerror: 1 of 3 tasks failed\n"));

    let [lines, bars] = ["lines", "bars"].map(|file| fs::read_to_string(scratch.path(file)).unwrap());
    assert!(!lines.contains(['\x1b', '\r']), "{lines:?}");
    for words in
        ["failed on here: i=3: ", "    broken\n", "test Failed: 2/3 succeeded, 1 failed", "pool here: 2 succeeded"]
    {
        assert_says(&lines, words);
    }
    assert_says(&bars, "\x1b[2K");
    assert_says(console::strip_ansi_codes(&bars), "pool here   [================xxxxxxxx] 2 succeeded, 1 failed");
}

#[test]
fn watch_says_when_its_run_is_interrupted_or_its_sweep_unknown() {
    let scratch = Scratch::new();
    let mut running = start_run(&scratch, 1, &format!("{NOTE} {GATE}"), json!({}));
    let watch = start_until(&scratch, &mut sweepgrid(&scratch, &["watch", "-f", "sweep.yaml"]), "lines", "1 running");
    stdout(Command::new("sh").args(["-c", &format!("kill -INT {}", running.id())]).output().unwrap());
    assert_says(refusal(&scratch, "watch other --store .sweepgrid/store", 2), "has no Sweep other");
    let ended = watch.wait_with_output().unwrap();
    assert_eq!([ended.status.code(), running.wait().unwrap().code()], [Some(1); 2]);
    assert_says(text(&ended.stderr), "interrupted");
}

#[test]
fn no_color_takes_the_colours_from_a_terminal() {
    let scratch = Scratch::new();
    run(&scratch, 2, "true", json!({}));
    let green = |no_color: &[(&str, &str)]| {
        let mut watch = on_terminal(&scratch, 100, "watch -f sweep.yaml");
        stdout(watch.envs(no_color.iter().copied()).output().unwrap()).contains("\x1b[32m")
    };
    assert_eq!([green(&[]), green(&[("NO_COLOR", "1")])], [true, false]);
}

#[test]
fn what_a_task_prints_steers_no_terminal_and_reaches_a_pipe_whole() {
    let scratch = Scratch::new();
    let (ran, _) = run(&scratch, 1, r"printf 'a\033]52;c;\n' >&2; exit 1", json!({"task": {"retries": 0}}));
    let shown = stdout(on_terminal(&scratch, 100, "logs -f sweep.yaml").output().unwrap());
    for said in [text(&ran.stderr), shown] {
        assert!(said.contains("]52;c;") && !said.contains('\x1b'), "{said:?}");
    }
    assert_eq!(prints(&scratch, "logs -f sweep.yaml"), "a\x1b]52;c;\n");
}
