//! The guides in examples/. Each is followed as its page says, by a user who is not root.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use regex::Regex;
use serde_json::{Value, json};

use crate::common::{SWEEPGRID, assert_says, entries, merged, text};
use crate::lab::{Lab, state};
use crate::link::Link;
use crate::parts::also_need;
use crate::system::System::{self, HtCondor, Kubernetes, Local, Mpi, Slurm};
use crate::system::command;

const OPERATOR_SECTION: &str = "## With the operator";

/// A copy of a guide's folder, in the home of the user `nobody`.
struct Guide {
    home: PathBuf,
    dir: PathBuf,
    page: String,
    _link: Link,
    lab: Lab,
}

impl Guide {
    /// The folder's pool.yaml stays for `Local`. For another system it is replaced, and keeps only its limits.
    fn new(name: &str, system: System, mut patch: Value) -> Self {
        also_need(&["wheels"]);
        let lab = system.lab(name);
        let home = lab.scratch.path("user");
        let (dir, wheels) = (home.join(name), lab.scratch.path("wheels"));
        fs::create_dir_all(home.join("bin")).unwrap();
        let copy = |from: PathBuf, to: &PathBuf| command("cp", &["-rL", from.to_str().unwrap(), to.to_str().unwrap()]);
        copy([env!("CARGO_MANIFEST_DIR"), "examples", name].iter().collect(), &dir);
        copy(state().join("wheels"), &wheels);

        let own_pool: Value = serde_saphyr::from_str(&fs::read_to_string(dir.join("pool.yaml")).unwrap()).unwrap();
        let env = json!([{"name": "PIP_NO_INDEX", "value": "1"}, {"name": "PIP_FIND_LINKS", "value": wheels}]);
        patch = merged(patch, json!({"env": env}));
        if let Some(limits) = own_pool["spec"].get("limits") {
            patch["limits"] = limits.clone();
        }
        let ([secret, pool], link) = system.manifests(&lab, patch.clone());
        let manifests = match system {
            Local => merged(own_pool, json!({"spec": patch})).to_string(),
            _ => format!("{secret}\n---\n{pool}"),
        };
        fs::write(dir.join("pool.yaml"), manifests).unwrap();
        if matches!(system, HtCondor | Kubernetes) {
            lab.apply_all(&[secret, pool]);
            let (kube, own) = (state().join("kube"), home.join(".kube"));
            let config = fs::read_to_string(kube.join("admin.kubeconfig")).unwrap();
            let config = config.replace(kube.to_str().unwrap(), own.to_str().unwrap());
            fs::create_dir(&own).unwrap();
            fs::write(
                own.join("config"),
                config.replace("user: admin", &format!("user: admin, namespace: {}", lab.name)),
            )
            .unwrap();
            fs::copy(kube.join("ca.crt"), own.join("ca.crt")).unwrap();
        }
        fs::write(home.join("bin/sweepgrid"), "").unwrap();
        command("chown", &["-R", "nobody:", home.to_str().unwrap()]);
        Self { page: fs::read_to_string(dir.join("README.md")).unwrap(), home, dir, _link: link, lab }
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.dir.join(file)).unwrap()
    }

    /// Some columns of a CSV file, with a space between cells.
    fn columns(&self, file: &str, names: &[&str]) -> Vec<String> {
        let mut table = csv::Reader::from_path(self.dir.join(file)).unwrap();
        let header = table.headers().unwrap().clone();
        let places: Vec<_> = names.iter().map(|name| header.iter().position(|it| it == *name).unwrap()).collect();
        let cells = |row: csv::StringRecord| places.iter().map(|at| &row[*at]).collect::<Vec<_>>().join(" ");
        table.records().map(|row| cells(row.unwrap())).collect()
    }

    /// Runs shell lines as the user, and returns all that they print. The program is mounted into the user's home,
    /// since the checkout may lie where that user cannot go.
    fn shell(&self, lines: &str) -> String {
        let as_user = r#"mount --bind "$1" "$HOME/bin/sweepgrid"
            exec setpriv --reuid nobody --regid nogroup --clear-groups bash -ec "exec 2>&1; $2""#;
        let mut shell = Command::new("unshare");
        shell.args(["--mount", "sh", "-ec", as_user, "-", SWEEPGRID, lines]).current_dir(&self.dir).env_clear();
        let path = format!("{}/bin:/usr/bin:/bin", self.home.display());
        let output = shell.env("HOME", &self.home).env("PATH", path).output().unwrap();
        assert!(output.status.success(), "{}{}", text(&output.stdout), text(&output.stderr));
        text(&output.stdout)
    }

    /// Checks that the page shows the folder's files as they are, and runs its commands.
    fn follow(&self, with_operator: bool) -> String {
        let files: Vec<_> = entries(&self.dir).iter().filter_map(|file| fs::read_to_string(file).ok()).collect();
        for shown in blocks(&self.page, "yaml|csv|bash") {
            assert!(files.contains(&shown), "no file has this text:\n{shown}");
        }
        let (alone, operator) = self.page.split_once(OPERATOR_SECTION).unwrap_or((&self.page, ""));
        self.shell(&blocks(if with_operator { operator } else { alone }, "sh").concat())
    }
}

fn blocks(page: &str, languages: &str) -> Vec<String> {
    let block = Regex::new(&format!("(?ms)^```(?:{languages})\n(.*?)^```$")).unwrap();
    block.captures_iter(page).map(|found| found[1].into()).collect()
}

fn training(system: System, patch: Value) {
    let guide = Guide::new("training", system, patch);
    let with_operator = matches!(system, HtCondor | Kubernetes);
    let said = guide.follow(with_operator);

    let rows = guide.columns("losses.csv", &["loss", "rate", "width", "sweep_attempts"]);
    assert_eq!(rows, ["0.05638 0.003 2 1", "0.01733 0.003 8 1", "0.04049 0.03 2 1", "0.00760 0.03 8 1"]);
    assert_eq!(entries(&guide.dir.join("best")).iter().filter(|it| it.to_str().unwrap().contains("rate=")).count(), 1);
    assert_says(guide.read("best/rate=0.03/width=8/model.json"), r#"{"loss": 0.0"#);
    if with_operator {
        assert!(guide.lab.get("sweep/training").is_null());
    } else {
        assert_says(&said, "Successfully installed tqdm");
        assert_says(&said, "1 result was found in the store");
    }
    assert!(
        !guide.shell(if with_operator { "sweepgrid list" } else { "sweepgrid list -f sweep.yaml" }).contains("train")
    );
    let left =
        system.work_dirs(&guide.lab).into_iter().chain([guide.dir.join(".sweepgrid")]).flat_map(walkdir::WalkDir::new);
    let environments = left.flatten().filter(|entry| entry.file_name() == "pyvenv.cfg");
    assert_eq!(environments.map(|entry| entry.into_path()).collect::<Vec<_>>(), [""; 0].map(PathBuf::from));
}

fn sequencing(system: System) {
    let guide = Guide::new("sequencing", system, json!({}));
    let at_site = |lines: &str| if system == Local { guide.shell(lines) } else { system.run(&["bash", "-c", lines]) };
    if system != Local {
        at_site(&guide.read("make-reads.sh"));
    }
    guide.follow(false);
    let tissues = || guide.columns("tissues.csv", &["tissue", "reads", "gc_percent"]);
    assert_eq!(tissues(), ["liver 4 50.0", "brain 3 75.0"]);
    assert_says(guide.read("sequencing.html"), "1073741824");

    at_site(r"printf '@read\nGGGGGGGG\n+\nIIIIIIII\n' >~/example-reads/brain1.fastq");
    let said = guide.shell(&blocks(&guide.page, "sh")[1]);
    assert_says(said, "3 results were found in the store");
    assert_eq!(tissues(), ["liver 4 50.0", "brain 1 100.0"]);
}

fn heat(system: System) {
    let guide = Guide::new("heat", system, json!({}));
    guide.follow(false);
    assert_eq!(guide.columns("peaks.csv", &["diffusivity", "peak"]), ["0.1 44.63", "0.4 21.23"]);
    assert!(guide.columns("peaks.csv", &["resumed_at"]).iter().all(|step| step.parse::<u32>().unwrap() > 0));
    assert_eq!(guide.read("profiles/diffusivity=0.4/profile.dat").lines().count(), 50);
}

fn from_arrays(system: System) {
    let guide = Guide::new("from-arrays", system, json!({}));
    guide.follow(false);
    let rows = guide.columns("from-array.csv", &["steps", "seed", "distance"]);
    assert_eq!(rows, ["100 1 12", "100 2 10", "100 3 12", "1000 1 26", "1000 2 24", "1000 3 18"]);
    assert_eq!(guide.columns("from-parallel.csv", &["steps", "seed", "distance"]), rows);
    if system == Slurm {
        let distances: String =
            rows.iter().map(|row| format!("distance {}\n", row.rsplit(' ').next().unwrap())).collect();
        for today in blocks(&guide.page, "console") {
            let (from, to) = (guide.dir.display(), guide.lab.scratch.path("today"));
            let lines = format!("cp -r {from} {0}; cd {0}\n{1}", to.display(), today.replace("$ ", ""));
            assert!(Slurm.run(&["bash", "-c", &format!("rm -rf {}; {lines}", to.display())]).ends_with(&distances));
        }
    }
}

#[test]
fn mpi_on_slurm() {
    let setup = "export PATH=/opt/mpi/mpich/bin:$PATH LD_LIBRARY_PATH=/opt/mpi/mpich/lib MPICH_CC=cc";
    let guide = Guide::new("mpi", Mpi, json!({"setup": setup}));
    guide.follow(false);
    let rows = guide.columns("integrals.csv", &["power", "nodes", "integral", "ranks"]);
    assert_eq!(rows, ["1 1 0.500000 4", "1 2 0.500000 4", "3 1 0.250000 4", "3 2 0.250000 4"]);
}

#[test]
fn search_on_this_machine() {
    let guide = Guide::new("search", Local, json!({}));
    assert_says(guide.follow(false), "the best trial is number ");
    let [first, more] = ["trials.csv", "more.csv"].map(|file| guide.columns(file, &["rate", "loss", "sweep_state"]));
    assert_eq!((&more[..16], more.len()), (&first[..], 20));
    assert!(more.iter().all(|row| row.ends_with(" Succeeded") || row.ends_with(" Pruned")), "{more:?}");
}

#[test]
#[ignore = "the same guide is followed on Slurm, so only hack/test --all runs it"]
fn training_on_this_machine() {
    training(Local, json!({}));
}

#[test]
fn training_on_slurm() {
    training(Slurm, json!({}));
}

#[test]
fn training_through_the_operator_on_htcondor() {
    training(HtCondor, json!({"limits": {"cpu": 2}}));
}

#[test]
fn training_through_the_operator_on_kubernetes() {
    training(Kubernetes, json!({"kubernetes": {"image": "localhost/python:3"}, "limits": {"cpu": 2}}));
}

#[test]
fn sequencing_on_this_machine() {
    sequencing(Local);
}

#[test]
fn sequencing_on_slurm() {
    sequencing(Slurm);
}

#[test]
fn heat_on_this_machine() {
    heat(Local);
}

#[test]
fn heat_on_slurm() {
    heat(Slurm);
}

#[test]
fn from_arrays_on_this_machine() {
    from_arrays(Local);
}

#[test]
fn from_arrays_on_slurm() {
    from_arrays(Slurm);
}
