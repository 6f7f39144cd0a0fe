//! A task's directory behaves like an ordinary one, and `run` works wherever it is started.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

use serde_json::{Value, json};

use crate::common::{SWEEPGRID, Scratch, object, stdout};
use crate::flows::{cells, flow, step};
use crate::workflows::{exits, prints, write};
use crate::{run, sweepgrid};

fn upload(scratch: &Scratch, name: &str) {
    prints(scratch, &format!("upload {name} {name} --store .sweepgrid/store"));
}

#[test]
fn uploads_are_real_files_that_lie_beside_each_other_and_can_be_written() {
    let scratch = Scratch::new();
    fs::create_dir_all(scratch.path("p/models")).unwrap();
    let main = r#". "$(dirname "$(realpath "$0")")/utils"; echo "was=$(cat models/m)$WORD" >"$SWEEP_RESULT""#;
    for (name, text) in [("main", main), ("utils", "WORD=!"), ("models/m", "old")] {
        fs::write(scratch.path("p").join(name), text).unwrap();
    }
    upload(&scratch, "p");
    let files = ["main", "utils", "models"].map(|path| json!({"path": path, "stored": format!("p/{path}")}));
    let script =
        r#"[ -z "$(find . -type l -o ! -perm -u+w)" ]; sh main; echo new >models/m; mkdir models/cache; rm utils"#;
    let (_, rows) = run(&scratch, 12, script, json!({"task": {"files": files}}));
    assert!(rows.len() == 12 && rows.iter().all(|row| row["was"] == "old!" && row["sweep_attempts"] == 1), "{rows:?}");
}

#[test]
fn a_change_to_a_large_shared_file_fails_nobody_and_is_in_no_result() {
    let scratch = Scratch::new();
    fs::create_dir(scratch.path("data")).unwrap();
    (0..40).for_each(|file| fs::write(scratch.path(&format!("data/a{file}")), "").unwrap());
    fs::write(scratch.path("data/z"), vec![b'0'; 33 << 20]).unwrap();
    upload(&scratch, "data");
    let files = json!({"files": [{"path": "data", "stored": "data"}]});
    let change = r#"await read1; cp -p data/z time; chmod u+w data/z; printf 1 | dd of=data/z conv=notrunc
        touch -r time data/z; rm time; echo changed >>"$SCRATCH/runs"; await seen; say $(head -c 2 data/z)"#;
    let read = r#"await changed; say $(head -c 2 data/z); echo seen >>"$SCRATCH/runs""#;
    let steps = [step("change", &[], change, files.clone()), step("read", &[], read, files)];
    write(&scratch, &flow(&scratch, 1, &steps, json!({})), &[]);
    let rows = exits(&scratch, 0).0;
    assert_eq!([cells(&rows, "change", "said"), cells(&rows, "read", "said")], ["10", "00"]);
}

#[test]
fn a_job_runs_no_more_slots_than_it_has_open_files_for_and_tasks_get_the_users_limit() {
    for (limits, soft) in [("--nofile=128:4096", 128), ("--nofile=150:150", 150)] {
        let scratch = Scratch::new();
        let script = r#"sleep 1; echo "limit=$(ulimit -n)" >"$SWEEP_RESULT""#;
        let sweep = object("Sweep", "test", scratch.spec(80, script, json!({"task": {"retries": 0}})));
        let pool = object("BackendPool", "here", json!({"local": {}, "limits": {"cpu": 80}}));
        fs::write(scratch.path("sweep.yaml"), format!("{sweep}\n---\n{pool}")).unwrap();
        let mut limited = Command::new("prlimit");
        limited.args([limits, SWEEPGRID, "run", "-f", "sweep.yaml", "-o", "json"]);
        let table = stdout(limited.current_dir(scratch.path("")).env("HOME", scratch.path("")).output().unwrap());
        let rows: Vec<Value> = serde_json::from_str(&table).unwrap();
        assert!(
            rows.len() == 80 && rows.iter().all(|row| row["limit"] == soft && row["sweep_attempts"] == 1),
            "{table}"
        );
    }
}

#[test]
fn every_command_works_in_a_folder_of_any_name() {
    let names: [&[u8]; 6] = [
        b"two words & 'quotes' \"$(id)\"!",
        br"back\nslash\c *?[a]",
        b"%41#?;",
        b"line\nbreak\t",
        b"caf\xe9",
        "-é 日本".as_bytes(),
    ];
    for name in names.map(OsStr::from_bytes) {
        let scratch = Scratch::new();
        let dir = scratch.path("").join(name);
        fs::create_dir(&dir).unwrap();
        let task = json!({"files": [{"path": "in", "stored": "in"}]});
        let spec =
            scratch.spec(1, r#"cat in; cp in out; sleep 600 & touch "$SWEEP_CHECKPOINT_DIR/x""#, json!({"task": task}));
        fs::write(dir.join("sweep.yaml"), object("Sweep", "test", spec).to_string()).unwrap();
        fs::write(dir.join("in"), "given").unwrap();
        let command = |line: &str| {
            let mut command = sweepgrid(&scratch, &line.split(' ').chain(["-f", "sweep.yaml"]).collect::<Vec<_>>());
            stdout(command.current_dir(&dir).env("HOME", &dir).env("TMPDIR", scratch.path("")).output().unwrap())
        };
        ["upload in in", "run", "results", "download", "report", "retry"]
            .into_iter()
            .for_each(|line| _ = command(line));
        assert_eq!([command("logs"), fs::read_to_string(dir.join("test/i=1/out")).unwrap()], ["given"; 2], "{name:?}");
    }
}

#[test]
fn every_task_can_unpack_a_large_file_in_place_and_a_retry_can_pack_one() {
    let scratch = Scratch::new();
    fs::create_dir(scratch.path("in")).unwrap();
    fs::write(scratch.path("in/plain"), crate::common::noise(33 << 20)).unwrap();
    stdout(
        Command::new("sh").args(["-c", "gzip -1 <plain >packed.gz"]).current_dir(scratch.path("in")).output().unwrap(),
    );
    let task = json!({"files": [{"path": "in", "stored": "in"}], "outputs": []});
    let script = "gunzip in/packed.gz; cmp in/packed in/plain; [ $i != 3 ] || gzip -1 in/plain";
    crate::write_sweep(&scratch, 3, script, json!({"task": task}));
    prints(&scratch, "upload in in -f sweep.yaml");
    let rows = exits(&scratch, 0).0;
    assert_eq!([&rows[0]["sweep_attempts"], &rows[1]["sweep_attempts"]], [1, 1]);
}
