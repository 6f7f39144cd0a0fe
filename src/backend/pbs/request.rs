//! Builds the arguments of `qsub`, and the script that it submits, from a pool's options and a shard's size.

use crate::api;
use crate::backend::Bundle;
use crate::backend::scheduler::{Argv, check_extras, given_options, to_argv};
use crate::remote::quote;
use crate::space::{Invalid, check_text};
use crate::wire::layout::JOB_SCRIPT;

/// The name of the script that is submitted.
pub const SCRIPT: &str = "pbs.sh";
/// The options that a pool may not give: we set them, or qsub would not print an id and return.
const RESERVED_OPTIONS: [&str; 12] = ["-N", "-J", "-o", "-e", "-j", "-k", "-S", "-r", "-I", "-X", "-z", "--"];
/// The resources and attributes that a pool may not give, for the same reasons.
const RESERVED_NAMES: [&str; 8] = ["select", "walltime", "ncpus", "mpiprocs", "mem", "ngpus", "nodes", "block"];

fn is_reserved(item: &str) -> bool {
    let list = item.strip_prefix("-l").or(item.strip_prefix("-W")).unwrap_or(item);
    let mut names = list.split([',', ':']).filter_map(|pair| Some(pair.split_once('=')?.0.trim()));
    RESERVED_OPTIONS.iter().any(|option| item.starts_with(option)) || names.any(|name| RESERVED_NAMES.contains(&name))
}

pub fn check(options: &api::Pbs) -> Result<(), Invalid> {
    for (field, text) in [("queue", &options.queue), ("account", &options.account), ("project", &options.project)] {
        check_text(&format!("spec.pbs.{field}"), text.as_deref().unwrap_or_default())?;
    }
    if options.chunk.as_deref().is_some_and(is_reserved) {
        let problem = "may not set ncpus, mpiprocs, mem or ngpus; size jobs with spec.limits and a task's resources";
        return Err(Invalid::new("spec.pbs.chunk", problem));
    }
    check_extras("spec.pbs.extraArgs", options.extra_args.as_ref(), is_reserved)
}

pub fn script(dir: &str) -> String {
    format!("exec sh {}/{JOB_SCRIPT}\n", quote(dir))
}

/// The command that submits a shard whose files are in `dir`.
pub fn qsub(dir: &str, Bundle { intent, pool, .. }: &Bundle<'_>) -> Argv {
    let api::Pbs { queue, account, project, chunk, extra_args } = pool.pbs.clone().unwrap_or_default();
    let (nodes, node) = (intent.per_slot.nodes(), intent.request().per_node());
    let resources = [
        Some(format!("select={nodes}:ncpus={0}:mpiprocs={0}", node.cpu)),
        node.mebibytes().map(|mebibytes| format!("mem={mebibytes}mb")),
        (node.gpu > 0).then(|| format!("ngpus={}", node.gpu)),
        chunk,
    ];
    // Without -f, qsub leaves a daemon behind. Without `localhost:`, a node copies the output to the frontend's /dev/null,
    // and holds the job for as long as that fails.
    let mut argv = to_argv("qsub -f -S /bin/sh -m n -j oe -k n -o localhost:/dev/null".split(' '));
    let jobs = intent.packs.len();
    argv.extend(given_options([
        ("-N", Some(intent.shard.to_string())),
        // An array has at least two members, and PBS may run any of them again. Its claim then keeps it from its tasks.
        if jobs > 1 { ("-J", Some(format!("0-{}", jobs - 1))) } else { ("-r", Some("n".into())) },
        ("-l", Some(resources.into_iter().flatten().collect::<Vec<_>>().join(":"))),
        ("-l", (nodes > 1).then(|| "place=scatter".into())),
        ("-l", intent.walltime.map(|walltime| format!("walltime={}", walltime.as_secs().ceil()))),
        ("-q", queue),
        ("-A", account),
        ("-P", project),
    ]));
    argv.extend(extra_args.into_iter().flatten());
    argv.push(format!("{dir}/{SCRIPT}"));
    argv
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::backend::scheduler::tests::with_bundle;

    #[test]
    fn a_request_has_all_that_its_slots_need() {
        let options =
            json!({"queue": "long", "account": "a b", "project": "p", "chunk": "model=rome", "extraArgs": ["-p", "5"]});
        let argv = with_bundle(json!({"pbs": options}), |_, bundle| qsub("/d", bundle)).join(" ");
        let expected = "-N s-1 -J 0-1 -l select=1:ncpus=8:mpiprocs=8:mem=2048mb:ngpus=2:model=rome -l walltime=3725 -q long \
                        -A a b -P p -p 5 /d/pbs.sh";
        assert!(argv.ends_with(expected), "{argv}");
    }

    #[test]
    fn what_sweepgrid_sets_cannot_be_given_again() {
        for item in ["-J", "-o/tmp/x", "select=2", "-lwalltime=5", "-l ncpus=2", "a=1,mem=2gb", "block=true"] {
            assert!(is_reserved(item), "{item}");
        }
        assert!(!["-l", "place=scatter:excl", "filesystems=home:eagle", "-h", "pmem=1gb"].into_iter().any(is_reserved));
        assert!(check(&serde_json::from_value(json!({"chunk": "model=rome:ncpus=4"})).unwrap()).is_err());
    }
}
