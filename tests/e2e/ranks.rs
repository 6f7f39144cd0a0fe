//! Tasks with ranks, which run a real MPI program with Open MPI and with MPICH.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};

use crate::cloud::apply_printed;
use crate::common::{NOTE, assert_says, merged, object, stdout, until};
use crate::lab::{Lab, column, state};
use crate::parts::also_need;
use crate::system::System::{self, GridEngine, Hosts, Local, Mpi, MpiOar, Pbs};

/// A pool that the testbed prints, and the system that it is on.
#[derive(Clone, Copy)]
struct Site(System, &'static str);

impl Site {
    /// With one job at a time.
    fn lab(self, test: &str) -> Lab {
        let Self(system, pool) = self;
        also_need(&["mpi"]);
        let lab = Lab::on(&format!("{test}-{pool}"), &[system]);
        apply_printed(&lab, pool);
        let patch = json!({"workDir": lab.name, "limits": {"jobs": 1}, "pollInterval": "1s"});
        lab.patch(&format!("backendpool/{pool}"), patch);
        lab
    }
}

/// A task whose script has the libraries' folder in `$MPI`, and the file that the program reads.
fn task(script: &str, patch: Value) -> Value {
    let folder = state().join("mpi-libraries").canonicalize().unwrap();
    let script = format!("MPI={}; echo 100 >offset\n{script}", folder.display());
    merged(json!({"script": script, "resources": {"nodes": 2, "ranks": 5}, "retries": 0}), patch)
}

/// The sum, the ranks and the hosts of each row.
fn sums(rows: &[Value]) -> Vec<Value> {
    rows.iter().map(|row| json!([row["sum"], row["ranks"], row["hosts"]])).collect()
}

fn every_way_to_start_ranks_gives_the_right_rows_in_one_job(site: Site) {
    let lab = site.lab("sums");
    let mut ways = vec![
        ["openmpi", "openmpi", "$SWEEP_LAUNCHER"],
        ["mpich", "mpich", "$SWEEP_LAUNCHER"],
        // The launcher follows the program, and not the PATH.
        ["mpich", "openmpi", "$SWEEP_LAUNCHER env A=1"],
        ["openmpi", "openmpi", "mpirun"],
        ["mpich", "mpich", "mpirun"],
        ["openmpi", "openmpi", "mpirun -np $SWEEP_RANKS --hostfile $SWEEP_HOSTFILE"],
    ];
    if site.1 == "mpi" {
        ways.push(["mpich", "mpich", "srun --mpi=pmi2"]);
    }
    let case = |(i, [library, on_path, start]): (u32, &[&str; 3])| {
        format!(r#"{i}) PATH=$MPI/{on_path}/bin:$PATH; {start} $MPI/sum-{library} >"$SWEEP_RESULT" ;;"#)
    };
    let script = format!("{NOTE} case $i in {} esac", (1..).zip(&ways).map(case).collect::<String>());
    let count = ways.len() as u32;
    let sweep = lab.sweep(count, "", json!({"task": task(&script, json!({}))}));
    lab.succeeded(&sweep);

    let rows = lab.results(&sweep);
    assert_eq!(sums(&rows), (1..=count).map(|i| json!([15 * i + 500, 5, 2])).collect::<Vec<_>>());
    assert_eq!(column(&rows, "sweep_job").iter().map(Value::to_string).collect::<BTreeSet<_>>().len(), 1);
    lab.scratch.assert_each_ran_once(count);
    assert_eq!(lab.scratch.living_tasks(), 0);
}

/// Each rank starts a daemon that no launcher would end, which holds a lock. An attempt notes whether the lock was free.
fn no_rank_outlives_a_killed_launcher_a_killed_runner_or_a_cancel(site: Site) {
    let lab = site.lab("survivors");
    let script = r#"if flock -n "$SCRATCH/alive" true; then echo free; else echo held; fi >>"$SCRATCH/lock"
        case $SWEEP_ATTEMPT in 2) library=mpich ;; *) library=openmpi ;; esac
        export PATH=$MPI/$library/bin:$PATH HOLD=$SCRATCH/ranks-$SWEEP_ATTEMPT
        : >"$HOLD"
        $SWEEP_LAUNCHER sh -c 'setsid flock -s "$SCRATCH/alive" sleep 600 <&- >&- 2>&- & exec "$0"' $MPI/sum-$library &
        until [ "$(wc -l <"$HOLD")" = 5 ]; do sleep 0.2; done
        case $SWEEP_ATTEMPT in
          1 | 2) kill -KILL $!; exit 1 ;;
          3) kill -KILL $PPID ;;
        esac
        wait"#;
    let sweep = lab.sweep(1, "", json!({"task": task(script, json!({"retries": 2}))}));
    let lines = |name: &str| fs::read_to_string(lab.scratch.path(name)).unwrap_or_default();
    until("the fourth attempt has its ranks", || lines("ranks-4").lines().count() == 5);
    assert_eq!(lines("lock"), "free\n".repeat(4));
    assert_eq!(lines("ranks-4").lines().collect::<BTreeSet<_>>().len(), 2);

    lab.delete(&sweep);
    assert_eq!(lab.scratch.living_tasks(), 0);
}

macro_rules! on_each_site {
    ($($(#[$mark:meta])* $module:ident: $system:ident $pool:literal,)*) => {$(
        mod $module {
            #[test]
            $(#[$mark])*
            fn every_way_to_start_ranks_gives_the_right_rows_in_one_job() {
                super::every_way_to_start_ranks_gives_the_right_rows_in_one_job(super::Site(super::$system, $pool));
            }

            #[test]
            $(#[$mark])*
            fn no_rank_outlives_a_killed_launcher_a_killed_runner_or_a_cancel() {
                super::no_rank_outlives_a_killed_launcher_a_killed_runner_or_a_cancel(super::Site(super::$system, $pool));
            }
        }
    )*};
}

on_each_site! {
    slurm: Mpi "mpi",
    hosts: Mpi "mpi-hosts",
    #[ignore = "needs the part mpi-oar, which hack/test --all starts"]
    oar: MpiOar "mpi-oar",
    #[ignore = "waits for over a minute, so only hack/test --all runs it"]
    gridengine: GridEngine "gridengine",
    #[ignore = "needs the part pbs"]
    pbs: Pbs "pbs",
}

/// Two tasks of three ranks share a job. Each waits for the other, so that their launchers run side by side.
fn side_by_side(start: &str) -> Value {
    let script = format!(
        r#"export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1; {NOTE}
        until [ "$(wc -l <"$SCRATCH/runs")" -ge 2 ]; do sleep 0.2; done
        case $i in 1) library=openmpi ;; 2) library=mpich ;; esac
        PATH=$MPI/$library/bin:$PATH; {start} $MPI/sum-$library >"$SWEEP_RESULT""#
    );
    json!({"task": task(&script, json!({"resources": {"nodes": null, "ranks": 3}, "expectedDuration": "1m"}))})
}

#[test]
fn tasks_with_ranks_share_a_node_of_slurm() {
    let lab = Site(Mpi, "mpi").lab("shared-node");
    let sweep = lab.sweep(2, "", side_by_side("mpirun"));
    lab.succeeded(&sweep);
    assert_eq!(sums(&lab.results(&sweep)), [json!([306, 3, 1]), json!([312, 3, 1])]);
}

#[test]
fn ranks_run_on_this_machine_in_a_folder_of_any_name_and_with_a_pools_own_launcher() {
    also_need(&["mpi"]);
    let lab = Local.lab("own-ranks");
    let sweep = object("Sweep", "sums", lab.scratch.spec(2, "", side_by_side("$SWEEP_LAUNCHER")));
    let folder = lab.scratch.path("my runs");
    fs::create_dir(&folder).unwrap();
    for (launcher, expected) in
        [(None, [[306, 3, 1], [312, 3, 1]]), (Some("mpirun -n $((SWEEP_RANKS - 1))"), [[203, 2, 1], [206, 2, 1]])]
    {
        let pool = object("BackendPool", "here", json!({"local": {}, "limits": {"cpu": 6}, "launcher": launcher}));
        fs::write(folder.join("all.yaml"), format!("{sweep}\n---\n{pool}")).unwrap();
        let table = lab.command(&["run", "-f", "all.yaml", "-o", "json"]).current_dir(&folder).output().unwrap();
        assert_eq!(sums(&serde_json::from_str::<Vec<_>>(&stdout(table)).unwrap()), expected.map(|row| json!(row)));
    }
}

#[test]
fn a_pool_that_cannot_give_several_nodes_says_why_and_serves_other_sweeps() {
    let lab = Hosts.lab("unshared");
    lab.local_pool("local", json!({}));
    let _link = Hosts.add_pool(&lab, json!({}));
    let sweep = lab.sweep(1, NOTE, json!({"task": {"resources": {"nodes": 2}}}));
    lab.until_says(&sweep, "WaitingForPool", "the nodes must share workDir");
    assert_says(lab.message_when(&sweep, "WaitingForPool"), "a job of this pool has one node");
    lab.message_when(&Hosts.pool(), "Ready");
    lab.succeeded(&lab.named_sweep(&format!("{}-plain", lab.name), 1, "true", json!({"pools": ["hosts"]})));
    assert_eq!(lab.scratch.runs(), [].into());
}
