//! Tasks that misbehave harm neither the command nor their neighbours.

use serde_json::{Value, json};

use crate::common::{GATE, Scratch, assert_says, stdout, text};
use crate::{capped, write_sweep};

#[test]
fn each_unruly_task_answers_only_for_itself() {
    let stubborn =
        format!("trap '' TERM; ({GATE}) & setsid sh -c ': >away; {GATE}' & until [ -e away ]; do sleep 0.1; done");
    // Each with the words of its failure.
    let tasks = [
        ("head -c 2G /dev/zero; head -c 1G /dev/zero >&2", None),
        (r#"printf '\377\376\0' >"$SWEEP_RESULT""#, Some("SWEEP_RESULT is not UTF-8 text")),
        (r#"truncate -s 100G "$SWEEP_RESULT""#, Some("SWEEP_RESULT is over 65536 bytes")),
        (r#"mkfifo "$SWEEP_RESULT""#, Some("it is no plain file")),
        (r#"ln -s /dev/zero "$SWEEP_RESULT""#, Some("it is no plain file")),
        (r#"seq -f 'c%g=1' 1001 >"$SWEEP_RESULT""#, Some("has 1001 columns")),
        (
            r#"{ printf '{"deep":'; yes [ | head -15000; yes ] | head -15000; echo '}'; } | tr -d '\n' >"$SWEEP_RESULT""#,
            None,
        ),
        (r#"printf 'i=mine\nsweep_state=Failed\n' >"$SWEEP_RESULT""#, None),
        (&stubborn, None),
        (r#"cd /; rm -r "$SWEEP_DIR" "$SWEEP_CHECKPOINT_DIR""#, None),
        ("exec >&- 2>&- <&-; sleep 0.2", None),
        ("kill -SEGV 0", Some("killed by signal 11")),
    ];
    let cases: String = (1..).zip(&tasks).map(|(task, (script, _))| format!("{}) {script};;\n", 2 * task)).collect();
    let (scratch, script) =
        (Scratch::new(), format!("case $i in {cases} *) sleep 0.1; echo \"own=$i\" >\"$SWEEP_RESULT\";; esac"));
    write_sweep(&scratch, 2 * tasks.len() as u32, &script, json!({"task": {"retries": 0}, "maxFailures": "100%"}));
    let output = capped(&scratch, &["run", "-f", "sweep.yaml", "-o", "csv"]).output().unwrap();
    let rows: Vec<Value> = csv::Reader::from_reader(&*output.stdout)
        .deserialize::<std::collections::BTreeMap<String, String>>()
        .map(|row| json!(row.unwrap()))
        .collect();
    assert_eq!(rows.len(), 2 * tasks.len(), "{}", text(&output.stderr));
    for ((script, failure), pair) in tasks.iter().zip(rows.chunks(2)) {
        assert_eq!(json!([pair[0]["own"], pair[0]["sweep_attempts"]]), json!([pair[0]["i"], "1"]));
        assert_eq!(pair[1]["sweep_state"], if failure.is_some() { "Failed" } else { "Succeeded" }, "{script}");
        failure.iter().for_each(|words| assert_says(text(&output.stderr), words));
    }
    assert_eq!(
        json!([rows[15]["i"], rows[15]["result_i"], rows[15]["result_sweep_state"]]),
        json!(["16", "mine", "Failed"])
    );
    assert_eq!(scratch.living_tasks(), 0);
    // The start of each stream and its end, with a line between that says what is missing.
    assert_says(&rows[1]["sweep_left_out"], "1879015424 bytes of stdout, since it is over 256 MiB");
    let log = std::fs::File::create(scratch.path("log")).unwrap();
    stdout(capped(&scratch, &["logs", "test", "-f", "sweep.yaml", "--where", "i=2"]).stdout(log).output().unwrap());
    let kept = 2 * ((256 << 20) + (32 << 10));
    assert!((kept..kept + 100).contains(&scratch.path("log").metadata().unwrap().len()));
}

#[test]
fn results_that_are_larger_than_memory_are_stored_and_printed() {
    let scratch = Scratch::new();
    std::fs::write(scratch.path("result"), format!("text={}", "x".repeat(65_000))).unwrap();
    write_sweep(&scratch, 4200, r#"ln -s "$SCRATCH/result" "$SWEEP_RESULT""#, json!({}));
    let table = std::fs::File::create(scratch.path("table")).unwrap();
    stdout(capped(&scratch, &["run", "-f", "sweep.yaml", "-o", "jsonl"]).stdout(table).output().unwrap());
    assert!(scratch.path("table").metadata().unwrap().len() > 4200 * 65_000);
}
