//! A space has the same points through the API server as offline, and follows its tables.

#[path = "../common/spaces.rs"]
mod spaces;

use std::fs;

use serde_json::{Value, json};

use crate::common::{NOTE, assert_says, feed, object, stdout, text, until};
use crate::lab::{Lab, column};

fn lab(name: &str) -> Lab {
    let lab = Lab::on(name, &[]);
    lab.local_pool("local", json!({}));
    lab
}

#[track_caller]
fn succeeded_with(lab: &Lab, sweep: &str, count: u32) {
    let done = |status: &Value| status["phase"] == "Succeeded" && status["tasks"]["total"] == count;
    lab.status_when(sweep, &format!("has {count} results"), done);
    lab.scratch.assert_each_ran_once(count);
}

#[test]
fn every_shape_and_every_saving_of_a_table_gives_the_same_points_as_offline() {
    let lab = lab("shapes");
    lab.apply(&spaces::config_map());
    let sweep = |(name, patch, points)| (name, object("Sweep", name, lab.scratch.spec(1, "true", patch)), points);
    let sweeps: Vec<_> = spaces::spaces().into_iter().map(sweep).collect();
    sweeps.iter().for_each(|(_, sweep, _)| lab.apply(sweep));
    for (name, sweep, expected) in sweeps {
        let files = format!("{sweep}\n---\n{}", spaces::config_map());
        let expand = |format| stdout(feed(&mut lab.command(&["expand", "-f", "-", "-o", format]), &files));
        assert_eq!(expand("csv"), expected);
        lab.succeeded(&format!("sweep/{name}"));
        let mut rows = lab.results(name);
        rows.iter_mut().for_each(|row| row.as_object_mut().unwrap().retain(|name, _| !name.starts_with("sweep_")));
        assert_eq!(rows, serde_json::from_str::<Vec<Value>>(&expand("json")).unwrap());
    }
}

#[test]
fn a_tables_config_map_is_awaited_and_an_edit_runs_only_the_new_rows() {
    let mut lab = lab("sheet");
    let table = json!({"table": {"configMapKeyRef": {"name": "rows", "key": "rows.csv"}}});
    let sweep = lab.sweep(1, NOTE, json!({"parameters": [table]}));
    lab.until_says(&sweep, "WaitingForInput", "there is no ConfigMap \"rows\"");
    let save = |lab: &Lab, rows: &str| {
        lab.apply(
            &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "rows"}, "data": {"rows.csv": rows}}),
        )
    };
    save(&lab, "i,kind\n1,a\n2,b\n");
    succeeded_with(&lab, &sweep, 2);
    save(&lab, "i,kind\n1,a\n2,b\n3\n");
    lab.until_says(&sweep, "Invalid", "rows.csv of ConfigMap rows: line 4: has 1 cell");
    assert_eq!(column(&lab.results(&sweep), "sweep_state"), ["Succeeded"; 2]);
    lab.kill_operator();
    lab.start_operator();
    save(&lab, "kind;i\r\nc;3\r\nb;2\r\na;1\r\nc;3\r\n");
    succeeded_with(&lab, &sweep, 3);
    assert_eq!(column(&lab.results(&sweep), "i"), ["3", "2", "1"]);
    until("the repeat is told", || lab.events().contains("line 5: \"c, 3\" repeats an earlier point"));
}

#[test]
fn uploading_a_table_anew_runs_only_the_new_rows() {
    let lab = lab("stored-sheet");
    let patch = json!({"parameters": [{"table": {"stored": "data/rows.csv"}}]});
    let sweep = lab.sweep(1, NOTE, patch.clone());
    lab.until_says(&sweep, "WaitingForInput", "there is no upload \"data\"");
    fs::create_dir(lab.scratch.path("data")).unwrap();
    for (rows, count) in [("i\n1\n2\n", 2), ("i\n2\n3\n1\n", 3)] {
        fs::write(lab.scratch.path("data/rows.csv"), rows).unwrap();
        lab.sweepgrid(&["upload", "data", "data"]);
        succeeded_with(&lab, &sweep, count);
    }
    let manifest = object("Sweep", &lab.name, lab.scratch.spec(1, NOTE, patch));
    stdout(feed(&mut lab.command(&["plan", "--live", "-f", "-"]), &manifest.to_string()));
}

#[test]
fn the_api_server_and_the_commands_refuse_nesting_past_the_limit_alike() {
    let lab = Lab::on("nested", &[]);
    let deep = json!({"parameters": [{"concat": [{"zip": [{"concat": [{"name": "a", "values": [1]}]}]}]}]});
    let manifest = object("Sweep", "deep", lab.scratch.spec(1, "true", deep)).to_string();
    let online = lab.try_kubectl(&["apply", "-f", "-"], &manifest);
    let offline = feed(&mut lab.command(&["expand", "-f", "-"]), &manifest);
    assert_eq!([online.status.code(), offline.status.code()], [Some(1), Some(2)]);
    for said in [online, offline].map(|output| text(&output.stderr)) {
        assert_says(&said, "spec.parameters[0].concat[0].zip[0].concat");
        assert_says(&said, "is nested 3 deep, and the limit for zip and concat is 2");
    }
}
