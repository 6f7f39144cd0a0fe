//! Who can read and write what, and that a namespace gives nothing beyond itself.

mod confinement;
mod tenants;
mod users;

use std::fs;

use serde_json::json;
use users::{Campus, Login, User};

use crate::common::{assert_says, noise, object, until};
use crate::lab::Lab;
use crate::system::command;

const SCRIPT: &str = r#"echo "said in $PLACE"; echo "place=$PLACE" >"$SWEEP_RESULT"; echo "$PLACE" >out"#;

/// A finished Sweep named `study`, whose results, logs and outputs all name its namespace.
fn study(lab: &Lab) {
    lab.local_pool("local", json!({}));
    let task = json!({"env": [{"name": "PLACE", "value": lab.name}], "outputs": ["out"]});
    lab.succeeded(&lab.named_sweep("study", 1, SCRIPT, json!({"task": task})));
}

fn assert_reads(user: &User, lab: &Lab) {
    assert_says(user.does(lab, &["results", "study"]), &lab.name);
    assert_eq!(user.does(lab, &["logs", "study"]), format!("said in {}\n", lab.name));
    assert_says(user.does(lab, &["watch", "study"]), "1/1 succeeded");
    user.does(lab, &["download", "study", "--dir", &user.name]);
    assert_eq!(fs::read_to_string(lab.scratch.path(&user.name).join("i=1/out")).unwrap().trim(), lab.name);
}

fn assert_reads_nothing(user: &User, lab: &Lab) {
    for verb in ["results", "logs", "watch", "download"] {
        assert_says(user.is_refused(lab, &[verb, "study"]), "is forbidden");
    }
}

fn assert_writes_nothing(user: &User, lab: &Lab) {
    let commands: [&[&str]; 5] = [
        &["upload", "data", "runs"],
        &["upload", "data", "--delete"],
        &["retry", "study"],
        &["calibrate", "local"],
        &["check", "local"],
    ];
    commands.iter().for_each(|args| assert_says(user.is_refused(lab, args), "is forbidden"));
}

/// The status and the body of a call straight to the operator's port, about a namespace.
fn call(campus: &Campus, method: &str, lab: &Lab, path: &str, [uid, key]: [&str; 2]) -> (String, String) {
    let url = format!("https://{}/v1/namespaces/{}/{path}", campus.first.address, lab.name);
    let [uid, key] = [format!("sweepgrid-sweep-uid: {uid}"), format!("sweepgrid-ticket: {key}")];
    let mut body = command("curl", &["-ks", "-w", "%{http_code}", "-X", method, "-H", &uid, "-H", &key, &url]);
    (body.split_off(body.len() - 3), body)
}

fn uid_and_key(lab: &Lab) -> [String; 2] {
    let metadata = &lab.get("sweep/study")["metadata"];
    [&metadata["uid"], &metadata["annotations"]["sweepgrid.dev/read-key"]]
        .map(|text| text.as_str().unwrap_or("").into())
}

#[test]
fn users_with_only_the_api_server_read_and_write_exactly_where_their_roles_say() {
    let campus = Campus::new("roles");
    let Campus { first, second, .. } = &campus;
    [first, second].into_iter().for_each(study);
    let [ada, bob, eve] = [("ada", Login::Certificate), ("bob", Login::Plugin), ("eve", Login::Token)]
        .map(|(name, login)| campus.user(name, login));
    ada.grant(first, "editor");
    bob.grant(second, "editor");
    bob.grant(first, "viewer");
    eve.grant(second, "viewer");

    [(&ada, first), (&bob, first), (&bob, second), (&eve, second)]
        .iter()
        .for_each(|(user, lab)| assert_reads(user, lab));
    [(&ada, second), (&eve, first)].iter().for_each(|(user, lab)| assert_reads_nothing(user, lab));
    [(&ada, second), (&bob, first), (&eve, second)].iter().for_each(|(user, lab)| assert_writes_nothing(user, lab));

    for (user, lab) in [(&ada, first), (&bob, second)] {
        let data = noise(5 << 20);
        fs::write(lab.scratch.path("data"), &data).unwrap();
        user.does(lab, &["upload", "data", "data"]);
        user.does(lab, &["retry", "study"]);
        let task =
            json!({"script": "cp data back", "files": [{"path": "data", "stored": "data"}], "outputs": ["back"]});
        lab.succeeded(&lab.named_sweep("echo", 1, "", json!({"task": task})));
        user.does(lab, &["download", "echo"]);
        assert!(fs::read(lab.scratch.path("echo/i=1/back")).unwrap() == data);
        user.does(lab, &["upload", "data", "--delete"]);
        assert!(!lab.kubectl(&["get", "sweepgrid", "-o", "yaml"]).contains("ticket"));
    }

    campus.close_proxy();
    until("the proxy is closed", || !eve.runs(second, &["results", "study"]).status.success());
    assert_says(eve.is_refused(second, &["results", "study"]), "--role grid-proxy --group YOUR_GROUP");
}

#[test]
fn what_a_user_has_kept_is_worth_nothing_soon_after_the_right_is_gone() {
    let campus = Campus::new("revoked");
    let (lab, ada) = (&campus.first, campus.user("ada", Login::Token));
    study(lab);
    ada.grant(lab, "editor");
    let (mut read, mut ticket, mut write) = (Default::default(), String::new(), String::new());
    let reads = |[uid, key]: &[String; 2]| call(&campus, "GET", lab, "sweeps/study/results", [uid, key]).0;
    let redeem = |ticket: &str| call(&campus, "POST", lab, "uploads/a/ticket/sweeps/study", ["", ticket]);
    let writes = |key: &str| call(&campus, "GET", lab, "uploads/a/chunks", ["", key]).0;
    until("the keys work by hand", || {
        ada.does(lab, &["results", "study"]);
        (read, ticket) = (uid_and_key(lab), call(&campus, "POST", lab, "uploads/a/ticket", ["", ""]).1);
        let hash = blake3::hash(ticket.as_bytes()).to_hex();
        lab.kubectl(&["annotate", "sweep/study", &format!("sweepgrid.dev/ticket-{}=left", &hash[..40])]);
        write = redeem(&ticket).1;
        reads(&read) == "200" && writes(&write) == "200"
    });

    let settled = lab.writes();
    ada.revoke(lab, "editor");
    assert_reads_nothing(&ada, lab);
    assert_writes_nothing(&ada, lab);
    until("the keys have expired", || reads(&read) == "403" && writes(&write) == "403");
    assert_eq!(redeem(&ticket).0, "403");
    assert_eq!(uid_and_key(lab), read);
    // The API server also records the writes that it has refused to her.
    let later = lab.writes().split_off(settled.len());
    assert!(later.iter().all(|(path, _)| !path.contains("fieldManager=sweepgrid")), "{later:?}");
}

#[test]
fn the_port_gives_an_unchecked_caller_nothing_and_takes_nothing() {
    let campus = Campus::new("unchecked");
    let Campus { first, second, .. } = &campus;
    [first, second].into_iter().for_each(study);
    first.results("study");
    let ([own_uid, own_key], [uid, _]) = (uid_and_key(first), uid_and_key(second));
    let ticket = call(&campus, "POST", second, "uploads/a/ticket", ["", ""]).1;
    let proofs = [["", ""], [&uid, ""], [&uid, &uid], [&uid, &own_key], [&own_uid, &own_key], [&uid, &ticket]];
    let reads = ["results", "definition", "causes", "outcomes", "outputs", "outputs/shard/0/0/stdout/0"];
    let reads = reads.map(|rest| ("GET", format!("sweeps/study/{rest}")));
    let writes = ["chunks", "commit", "delete", "ticket/sweeps/study", "ticket/backendpools/local"];
    let writes = writes.map(|rest| ("POST", format!("uploads/a/{rest}")));
    let others = [("GET", "uploads/a/chunks".into()), ("POST", "sweeps/study/logs".into())];
    for (method, path) in reads.iter().chain(&writes).chain(&others) {
        for proof in proofs {
            assert_eq!(call(&campus, method, second, path, proof).0, "403", "{path} with {proof:?}");
        }
    }

    let status = |url: String| command("curl", &["-kso", "/dev/null", "-w", "%{http_code}", &url]);
    assert_eq!(status(format!("https://{}/metrics", first.address)), "404");
    for path in ["metrics", "healthz", "v1/runner", &format!("v1/namespaces/{}/sweeps/study/results", first.name)] {
        assert_eq!(status(format!("http://{}/{path}", first.address)), "400", "{path}");
    }

    let ask = |sweep: &str, uid: &str| call(&campus, "POST", second, &format!("sweeps/{sweep}/key"), [uid, ""]);
    assert_eq!(ask("study", &own_uid), ask("absent", &own_uid));
    assert_eq!(uid_and_key(second)[1], "");
    assert_eq!(ask("study", &uid), ("200".into(), String::new()));

    // Neither a key that a writer makes up nor that of an earlier Sweep of the name opens anything.
    let earlier = uid_and_key(second)[1].clone();
    second.kubectl(&["delete", "sweep/study"]);
    let mut again = object("Sweep", "study", second.scratch.spec(1, "true", json!({})));
    again["metadata"]["annotations"] = json!({"sweepgrid.dev/read-key": "made-up"});
    second.apply(&again);
    second.succeeded("sweep/study");
    for key in ["made-up", &earlier] {
        assert_eq!(call(&campus, "GET", second, "sweeps/study/results", [&uid_and_key(second)[0], key]).0, "403");
    }
    assert_eq!(second.results("study").len(), 1);
}
