//! What `local` sends, and which edits make tasks run again.

use serde_json::json;

use super::{Project, RUN, with_folder};
use crate::common::{assert_says, merged};

const LIST_FILES: &str = r#"echo "files=$(find . -type f | LC_ALL=C sort | cut -c3- | xargs)" >"$SWEEP_RESULT""#;

#[test]
fn a_folder_goes_without_what_is_ignored_litter_or_credentials_unless_that_is_named() {
    let project = Project::new(
        r"mkdir -p .git src/__pycache__ data venv; touch .git/HEAD src/{a.py,__pycache__/a.pyc} data/{big,small} venv/pyvenv.cfg
        touch nohup.out .env .env.example src/a.py~; printf 'data/\r\n*.log\r\n' >.gitignore; touch x.log
        printf -- '-----BEGIN OPENSSH PRIVATE KEY-----\n%064d\n' 0 >deploy
        ln -s .env settings; printf 'items:\n- apiVersion: v1\n  kind: Secret\n' >dump.yaml",
    );
    project.sweep(1, LIST_FILES, with_folder());
    let said = project.runs_after("", "1");
    assert_eq!(project.column("files"), ".env.example .gitignore src/a.py");
    for words in ["takes 3 files", ".env (credentials)", "deploy (credentials)", "venv (an environment"] {
        assert_says(&said, words);
    }
    let files = json!([{"local": "."}, {"local": ".env"}, {"local": "data/small", "path": "data/small"}]);
    project.sweep(1, LIST_FILES, json!({"task": {"files": files}}));
    project.runs_after("", "1");
    assert_eq!(project.column("files"), ".env .env.example .gitignore data/small src/a.py");
}

#[test]
fn only_an_edit_of_the_contents_runs_tasks_again_and_the_file_is_named() {
    let project = Project::new("mkdir lib; echo v=1 >lib/value");
    let script = r#"cp lib/value "$SWEEP_RESULT"; echo >made"#;
    project.sweep(2, script, with_folder());
    project.runs_after("", "1 2");
    let own_output = "sweepgrid results -f sweep.yaml >table.csv; sweepgrid report -f sweep.yaml
        sweepgrid download -f sweep.yaml; sweepgrid logs -f sweep.yaml 2>errors.txt | tee logs.txt; touch lib/value";
    project.runs_after(own_output, "");
    project.runs_after("mkdir tables; echo more >>logs.txt", "");
    project.runs_after("sweepgrid results -f sweep.yaml >tables/first.csv", "");
    project.sweep(3, script, with_folder());
    assert_says(project.runs_after("", "3"), "0 B of new data");

    // The size and the time of the file stay as they were.
    let edit = "cp -p lib/value ../old; echo v=2 >lib/value; touch -r ../old lib/value";
    let said = project.runs_after(edit, "1 2 3");
    assert_says(&said, "lib/value");
    assert_says(&said, "3 successful tasks will run again");
    assert_eq!(project.column("v"), "2,2,2");
    project.runs_after("echo v=1 >lib/value", "");
    assert_eq!(project.column("v"), "1,1,1");
    assert_says(project.runs_after("echo mine >table.csv", "1 2 3"), "table.csv is new");
}

#[test]
fn a_new_row_or_an_edit_of_one_points_file_runs_only_that_point() {
    let project = Project::new(
        r"mkdir in; for i in 1 2 3; do echo v=$i >in/$i; done; echo 'cat mine' >show; printf 'i\n1\n2\n' >t.csv",
    );
    let files = json!([{"local": "show"}, {"local": "in/$(i)", "path": "mine"}]);
    let patch = json!({"parameters": [{"table": {"local": "t.csv"}}], "task": {"files": files}});
    project.sweep(0, r#"sh show >"$SWEEP_RESULT""#, patch.clone());
    project.runs_after("", "1 2");
    project.runs_after("echo 3 >>t.csv; echo v=9 >in/1", "1 3");
    assert_eq!(project.column("v"), "9,2,3");
    assert_says(project.exits(2, &format!("echo 4 >>t.csv; {RUN}")), "in/4: No such file");

    project.sweep(0, "true", merged(patch, with_folder()));
    project.runs_after("", "1 2 3 4");
    project.runs_after("echo 5 >>t.csv", "5");
}

#[test]
fn a_script_that_runs_where_it_lies_is_watched_and_is_in_no_key() {
    let project = Project::new("echo '. \"$(dirname \"$0\")/part.sh\"' >main.sh; echo 'echo v=1' >part.sh");
    project.sweep(1, &format!(r#"sh {}/main.sh >"$SWEEP_RESULT""#, project.dir.display()), json!({}));
    project.runs_after("", "1");
    let key = project.column("sweep_task");
    project.runs_after("touch main.sh unrelated", "");
    assert_says(project.runs_after("echo 'echo v=2' >part.sh", "1"), "part.sh");
    assert_eq!([project.column("v"), project.column("sweep_task")], ["2".into(), key]);
}

#[test]
fn data_at_the_site_is_linked_and_a_change_of_it_runs_its_task_again() {
    let project = Project::new("mkdir ~/data; echo v=1 >~/data/1; echo v=2 >~/data/2");
    let files = json!({"task": {"files": [{"site": "~/data/$(i)", "path": "mine"}]}});
    let script = r#"[ -L mine ]; cp mine "$SWEEP_RESULT""#;
    project.sweep(2, script, files.clone());
    project.runs_after("", "1 2");
    project.runs_after("", "");
    project.runs_after("echo v=22 >~/data/2", "2");
    assert_eq!(project.column("v"), "1,22");

    project.sweep(3, script, files);
    let mut run = project.start(RUN, "log");
    crate::common::until("it names the data", || project.log("log").contains("data/3"));
    project.says(&format!("kill -INT {}", run.id()));
    run.wait().unwrap();
    assert_eq!(project.scratch.runs().len(), 0);
}

#[test]
fn no_task_runs_on_other_data_than_its_success_would_record() {
    let project = Project::new("cd; echo v=1 >a; echo v=22 >b; ln -s a current");
    let files = json!({"task": {"files": [{"site": "~/current"}]}});
    let setup = json!({"setup": r#"[ ! -e "$HOME/swap" ] || ln -sf b "$HOME/current""#});
    project.sweep_on(setup, 1, r#"cp current "$SWEEP_RESULT""#, files);
    assert_says(project.exits(1, &format!("touch ~/swap; {RUN}")), "is not as the Sweep saw it");
    project.runs_after("rm ~/swap; ln -sf a ~/current", "1");
    assert_eq!([project.column("v"), project.column("sweep_left_out")], ["1", "null"]);

    project.sweep(1, "true", json!({"task": {"files": [{"site": "~/a"}, {"site": "~/b", "path": "a/b"}]}}));
    assert_says(project.exits(2, RUN), r#""a/b" overlaps the file "a""#);
}

#[test]
fn a_new_version_of_a_large_folder_is_right_at_the_site_and_costly_reruns_are_asked_about() {
    let project = Project::new("for file in a m z; do head -c 5000000 /dev/urandom >$file; done; echo 1 >n");
    let sum = "cat * | cksum | tr ' ' _";
    // With so many CPUs, a second is over a CPU-hour.
    let patch = merged(with_folder(), json!({"task": {"resources": {"cpu": 4000}}}));
    project.sweep_on(
        json!({"limits": {"cpu": 4000}}),
        1,
        &format!(r#"sleep 1; echo "sum=$({sum})" >"$SWEEP_RESULT""#),
        patch,
    );
    for edit in ["", "echo 22 >n", "echo more >>a; mv z b; echo new >zz"] {
        project.runs_after(edit, "1");
        let here = project.says(&sum.replace('*', "[!s]*"));
        assert_eq!(project.column("sum"), here.trim());
    }
    let answer = |word: &str| format!("echo 3 >n; echo {word} | script -qec '{RUN}' /dev/null");
    assert_says(project.exits(1, &answer("n")), "CPU-hours. Run them again?");
    assert_eq!(project.scratch.runs().len(), 0);
    project.says(&answer("y"));
    project.scratch.assert_each_ran_once(1);
}
