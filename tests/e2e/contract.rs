//! What every job manager must do, on its real system.

use std::fs;

use serde_json::json;

use crate::common::{GATE, NOTE, assert_says, entries, object, until};
use crate::files::Exchange;
use crate::lab::{Lab, column, condition, state};
use crate::system::System;

fn running(lab: &Lab, count: usize) {
    until(&format!("{count} tasks run"), || lab.scratch.runs().len() >= count);
}

fn files_go_in_and_outputs_come_back(system: System) {
    let lab = system.lab("files");
    system.add_pool(&lab, json!({}));
    let exchange = Exchange::new(&lab, 6);
    let sweep = exchange.apply(&lab.name, json!({}));
    lab.succeeded(&sweep);
    exchange.check(&sweep);
    lab.scratch.assert_each_ran_once(6);
    system.assert_nothing_is_left(&lab);

    lab.delete(&system.pool());
    assert_eq!(system.work_dirs(&lab).iter().flat_map(|dir| entries(dir)).count(), 0);
}

fn awkward_values_reach_their_tasks_byte_for_byte(system: System) {
    let lab = system.lab("bytes");
    let _link = system.add_pool(&lab, json!({}));
    let values = [
        "two  words ",
        "it's",
        "\"quoted\"",
        "$HOME",
        "$(v)",
        "`id`",
        "#fff",
        "a\nb\n",
        "\r\n\t",
        "é 日本 🦀",
        "",
        "-n",
        "back\\slash\\n",
        "*",
        "; exit 3",
        "%s,%d",
        "010",
        "no",
    ];
    let hex = |value: &str| value.bytes().fold("x".to_string(), |hex, byte| format!("{hex}{byte:02x}"));
    let script = r#"hex() { printf %s "$1" | od -An -v -tx1 | tr -d ' \n'; }
        printf 'argument=x%s\nvariable=x%s\nenv=x%s\n' `hex "$1"`"" `hex "$v"`"" `hex "$COPY"`"" >"$SWEEP_RESULT""#;
    let task = json!({"command": ["sh", "-c", script, "sh", "$(v)"], "env": [{"name": "COPY", "value": "$(v)"}]});
    lab.apply(&object("Sweep", &lab.name, json!({"parameters": [{"name": "v", "values": values}], "task": task})));
    let sweep = format!("sweep/{}", lab.name);
    lab.succeeded(&sweep);
    let rows = lab.results(&sweep);
    assert_eq!(column(&rows, "v"), values);
    for way in ["argument", "variable", "env"] {
        assert_eq!(column(&rows, way), values.map(hex), "{way}");
    }
}

fn a_lost_reply_an_outage_and_restarts_repeat_nothing(system: System) {
    let mut lab = system.lab("lost");
    let link = system.add_pool(&lab, json!({}));
    if system == System::Kubernetes {
        let direct = fs::read_to_string(state().join("kube/admin.kubeconfig")).unwrap();
        fs::write(lab.scratch.path("kubeconfig"), direct.replace(":6443", &format!(":{}", link.port))).unwrap();
        lab.env.push(("KUBECONFIG".into(), lab.scratch.path("kubeconfig").display().to_string()));
        lab.kill_operator();
        lab.start_operator();
    }
    let has_submit_command = system.submit_command().is_some();
    if has_submit_command {
        system.after_next_submission(&lab, "kill -KILL $PPID");
    }
    let sweep = lab.sweep(12, &format!("{NOTE} {GATE}"), json!({"task": {"retries": 0}}));
    // A scheduler lists the job before its command has returned.
    until("a job exists", || !system.live_jobs(&lab).is_empty());
    until("its answer is lost", || !has_submit_command || lab.scratch.path("taken").exists());
    lab.kill_operator();
    // This is how a call leaves its marker when it dies before it has the answer.
    system.shards(&lab).iter().for_each(|shard| fs::write(shard.join("submit.marker"), "").unwrap());
    system.leave_a_stray(&lab);
    lab.start_operator();
    lab.status_when(&sweep, "is running", |status| status["tasks"]["running"] == 4);
    running(&lab, 4);

    link.cut();
    if !matches!(system, System::Kubernetes | System::Local) {
        lab.message_when(&system.pool(), "Unreachable");
    }
    lab.scratch.touch("gate");
    until("the running tasks have ended", || lab.scratch.living_tasks() == 0);
    link.mend();
    lab.kill_operator();
    lab.start_operator();
    lab.succeeded(&sweep);
    lab.scratch.assert_each_ran_once(12);
    system.assert_nothing_is_left(&lab);
}

fn a_job_killed_from_outside_loses_no_task_and_a_deleted_sweep_leaves_nothing(system: System) {
    let lab = system.lab("killed");
    system.add_pool(&lab, json!({}));
    let script = format!(r#"{NOTE} if [ "$SWEEP_ATTEMPT" = 1 ] || [ "$i" = 1 ]; then {GATE} fi"#);
    let sweep = lab.sweep(4, &script, json!({"task": {"retries": 0, "expectedDuration": "1m"}}));
    running(&lab, 4);
    system.kill_jobs(&lab);
    let status = lab.status_when(&sweep, "has run them again", |status| {
        lab.scratch.runs().values().all(|runs| *runs == 2) && status["tasks"]["succeeded"].as_u64() >= Some(2)
    });
    assert_eq!((&status["tasks"]["failed"], &condition(&status, "Ready")["status"]), (&json!(0), &json!("True")));
    let cause = match system {
        System::Oar | System::NextOar => Some("FRAG_JOB_REQUEST"),
        System::Slurm => Some("CANCELLED"),
        System::HtCondor => Some("it was removed"),
        System::Kubernetes => Some("its pod was deleted"),
        _ => None,
    };
    if let Some(cause) = cause {
        let pool = lab.status_when(&system.pool(), "has lost a job", |status| status["lastLoss"].is_string());
        assert_says(&pool["lastLoss"], cause);
    }

    assert!(lab.scratch.living_tasks() > 0);
    lab.delete(&sweep);
    system.assert_nothing_is_left(&lab);
}

fn work_that_has_not_started_is_taken_back(system: System) {
    let lab = system.lab("taken");
    let stuck = match system {
        System::Oar | System::NextOar => json!({"oar": {"extraArgs": ["--hold"]}}),
        System::Slurm => json!({"slurm": {"extraArgs": ["--begin=now+1hour"]}}),
        System::GridEngine => json!({"gridEngine": {"extraArgs": ["-h"]}}),
        System::Pbs => json!({"pbs": {"extraArgs": ["-h"]}}),
        System::Arc => json!({"arc": {"extraAttributes": [r#"(starttime="20370101000000Z")"#]}}),
        System::HtCondor => json!({"htcondor": {"requirements": "TARGET.Cpus > 1000"}}),
        System::Kubernetes => json!({"kubernetes": {"nodeSelector": {"no": "such"}}}),
        _ => json!({"setup": "sleep 600"}),
    };
    system.add_pool(&lab, stuck);
    let sweep = lab.sweep(8, NOTE, json!({}));
    lab.status_when(&sweep, "is queued", |status| status["tasks"]["queued"].as_u64() >= Some(4));
    until("its jobs wait", || !system.live_jobs(&lab).is_empty());
    lab.local_pool("other", json!({}));
    lab.succeeded(&sweep);
    let rows = lab.results(&sweep);
    assert!(rows.iter().all(|row| row["sweep_pool"] == "other" && row["sweep_attempts"] == 1), "{rows:?}");
    lab.scratch.assert_each_ran_once(8);
    system.assert_nothing_is_left(&lab);
}

macro_rules! contract {
    ($($(#[$mark:meta])* $module:ident: $system:ident,)*) => {$(
        mod $module {
            contract!(@each $system [$(#[$mark])*] files_go_in_and_outputs_come_back);
            contract!(@each $system [$(#[$mark])*] awkward_values_reach_their_tasks_byte_for_byte);
            contract!(@each $system [$(#[$mark])*] a_lost_reply_an_outage_and_restarts_repeat_nothing);
            contract!(@each $system [$(#[$mark])*] a_job_killed_from_outside_loses_no_task_and_a_deleted_sweep_leaves_nothing);
            contract!(@each $system [$(#[$mark])*] work_that_has_not_started_is_taken_back);
        }
    )*};
    (@each $system:ident [$($mark:tt)*] $test:ident) => {
        #[test]
        $($mark)*
        fn $test() {
            super::$test(super::System::$system);
        }
    };
}

contract! {
    oar: Oar,
    #[ignore = "needs the part oar-next, which hack/test --all starts"]
    next_oar: NextOar,
    slurm: Slurm,
    gridengine: GridEngine,
    #[ignore = "needs the part pbs"]
    pbs: Pbs,
    htcondor: HtCondor,
    arc: Arc,
    kubernetes: Kubernetes,
    hosts: Hosts,
    local: Local,
}
