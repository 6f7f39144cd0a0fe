//! Builds the arguments of `qsub`, and the script that it submits, from a pool's options and a shard's size.

use crate::api;
use crate::backend::Bundle;
use crate::backend::scheduler::{Argv, check_extras, given_options, to_argv};
use crate::record::Intent;
use crate::remote::quote;
use crate::space::{Invalid, check_text};
use crate::wire::layout::{JOB_SCRIPT, JobFile};

/// The name of the script that is submitted.
pub const SCRIPT: &str = "grid-engine.sh";
/// Shell text for a job's number in its shard.
pub const JOB_NUMBER: &str = "$((SGE_TASK_ID - 1))";
/// The options that a pool may not give: we set them, or the result would not be one array whose jobs run once.
const RESERVED_OPTIONS: &str =
    "-N -t -pe -o -e -j -S -wd -cwd -r -b -C -shell -sync -terse -verify -now -clear -ckpt -@";

pub fn check(options: &api::GridEngine) -> Result<(), Invalid> {
    for (field, text) in [("queue", &options.queue), ("project", &options.project)] {
        check_text(&format!("spec.gridEngine.{field}"), text.as_deref().unwrap_or_default())?;
    }
    let extra_args = options.extra_args.as_deref().unwrap_or_default();
    if let Some(index) = extra_args.iter().position(|item| item.starts_with('-') && item.contains(' ')) {
        let problem = "give an option and its value as two items, as in [-l, arch=lx-amd64]";
        return Err(Invalid::new(format!("spec.gridEngine.extraArgs[{index}]"), problem));
    }
    let is_reserved = |item: &str| {
        let sets_walltime = item.split(',').any(|request| request.starts_with("h_rt="));
        sets_walltime || RESERVED_OPTIONS.split(' ').any(|reserved| item == reserved)
    };
    check_extras("spec.gridEngine.extraArgs", options.extra_args.as_ref(), is_reserved)
}

/// The shard's name, unless that starts with a digit, which a job's name may not.
pub fn job_name(intent: &Intent) -> String {
    let prefix = if intent.shard.starts_with(|c: char| c.is_ascii_digit()) { "_" } else { "" };
    format!("{prefix}{}", intent.shard)
}

/// The type and the column `consumable` of a resource, from the output of `qconf -sc`.
fn definition<'a>(complexes: &'a str, resource: &str) -> Option<(&'a str, &'a str)> {
    complexes.lines().find_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [name, shortcut, kind, _, _, consumable, ..] if [name, shortcut].contains(&resource) => {
            Some((kind, consumable))
        }
        _ => None,
    })
}

/// The requests for memory and GPUs. Grid Engine multiplies most by a job's slots, and `complexes` says which.
fn requests(options: &api::GridEngine, intent: &Intent, complexes: &str) -> Vec<String> {
    let node = intent.request().per_node();
    let mut requests = Vec::new();
    if let Some((resource, mebibytes)) = options.memory_resource.as_ref().zip(node.mebibytes()) {
        let is_once = matches!(definition(complexes, resource), Some((_, "JOB" | "HOST")));
        requests.push(format!("{resource}={}M", mebibytes.div_ceil(if is_once { 1 } else { node.cpu.into() })));
    }
    if let Some(resource) = options.gpu_resource.as_ref().filter(|_| node.gpu > 0) {
        requests.push(match definition(complexes, resource) {
            Some(("DOUBLE", "YES")) => format!("{resource}={}", f64::from(node.gpu) / f64::from(node.cpu)),
            Some((_, "YES")) => format!("{resource}={}", node.gpu.div_ceil(node.cpu)),
            _ => format!("{resource}={}", node.gpu),
        });
    }
    requests
}

/// Says so if a job could get its GPUs only by asking for more, which no limit would count.
pub fn surplus_gpus(options: &api::GridEngine, intent: &Intent, complexes: &str) -> Option<String> {
    let (resource, node) = (options.gpu_resource.as_ref()?, intent.request().per_node());
    let is_whole_per_slot = matches!(definition(complexes, resource)?, (kind, "YES") if kind != "DOUBLE");
    (is_whole_per_slot && !node.gpu.is_multiple_of(node.cpu)).then(|| {
        format!(
            "this site gives whole units of {resource} for each slot, so a job of {} CPUs cannot have {} GPUs; give \
             the task as many CPUs as GPUs",
            node.cpu, node.gpu
        )
    })
}

/// Whether qsub can be told to refuse a job that no queue could run, which would otherwise wait for ever. That check knows
/// no value that nodes measure, such as their free memory, and refuses every job that asks for one.
fn can_be_verified(options: &api::GridEngine, intent: &Intent, complexes: &str) -> bool {
    let is_measured =
        |name: &&String| !name.ends_with("vmem") && matches!(definition(complexes, name), Some((_, "NO")));
    let asked =
        [(&options.memory_resource, intent.per_slot.memory > 0), (&options.gpu_resource, intent.per_slot.gpu > 0)];
    let asks_for_measured =
        asked.iter().any(|(name, is_asked)| *is_asked && name.as_ref().filter(is_measured).is_some());
    !asks_for_measured && options.extra_args.iter().flatten().all(|item| item != "-l")
}

/// The script that Grid Engine runs. A pool's `extraArgs` override the requests that are in it.
pub fn script(dir: &str, Bundle { intent, pool, .. }: &Bundle<'_>, probe_output: &str) -> String {
    let options = pool.grid_engine.clone().unwrap_or_default();
    let mut requests = requests(&options, intent, probe_output);
    let avoided = intent.avoided();
    if !avoided.is_empty() {
        requests.push(format!("hostname=!({})", avoided.join("|")));
    }
    let mut directives: String = requests.iter().map(|request| format!("#$ -l {request}\n")).collect();
    if can_be_verified(&options, intent, probe_output) {
        directives += "#$ -w e\n";
    }
    let nodes = intent.per_slot.nodes();
    let field = if nodes > 1 { "multiNode" } else { "parallelEnvironment" };
    let (dir, console, fault) = (quote(dir), JobFile::Console.extension(), JobFile::Fault.extension());
    format!(
        r#"{directives}if [ "${{NHOSTS:-1}}" != {nodes} ]; then
  echo "the job has its slots on $NHOSTS nodes, and needs them on {nodes}; check spec.gridEngine.{field}" >>{dir}/{JOB_NUMBER}.{console}
  : >{dir}/{JOB_NUMBER}.{fault}
  exit 1
fi
# The job lasts as long as this shell, which must not die of a warning that is meant for the runner.
trap : HUP INT TERM USR1 USR2 XCPU
# The status 99 would put the job back in the queue, and 100 would leave it there in error.
sh {dir}/{JOB_SCRIPT} || exit 1
"#
    )
}

/// The command that submits a shard whose files are in `dir`.
pub fn qsub(dir: &str, Bundle { intent, pool, .. }: &Bundle<'_>) -> Argv {
    let api::GridEngine { queue, project, parallel_environment, multi_node, extra_args, .. } =
        pool.grid_engine.clone().unwrap_or_default();
    // A file of defaults may set any of these otherwise.
    let fixed = "qsub -terse -r n -b n -sync n -C #$ -S /bin/sh -j y -o /dev/null -m n";
    let mut argv = to_argv(fixed.split(' '));
    argv.extend(given_options([
        ("-N", Some(job_name(intent))),
        ("-t", Some(format!("1-{}", intent.packs.len()))),
        ("-wd", Some(dir.into())),
        ("-l", intent.walltime.map(|walltime| format!("h_rt={}", walltime.as_secs().ceil()))),
        ("-q", queue),
        ("-P", project),
    ]));
    let slots = intent.request().cpu;
    let environment =
        if intent.per_slot.nodes() > 1 { multi_node.map(|it| it.parallel_environment) } else { parallel_environment };
    if let Some(environment) = environment.filter(|_| slots > 1) {
        argv.extend(["-pe".into(), environment, slots.to_string()]);
    }
    argv.extend(extra_args.into_iter().flatten());
    argv.push(format!("{dir}/{SCRIPT}"));
    argv
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::backend::scheduler::tests::{intent, with_bundle};

    #[test]
    fn a_request_has_all_that_its_slots_need() {
        let options = json!({"parallelEnvironment": "smp", "queue": "long", "memoryResource": "h_vmem", "extraArgs": ["-R", "y"]});
        let (argv, script) =
            with_bundle(json!({"gridEngine": options}), |_, bundle| (qsub("/d", bundle), script("/d", bundle, "")));
        let expected = "-N s-1 -t 1-2 -wd /d -l h_rt=3725 -q long -pe smp 8 -R y /d/grid-engine.sh";
        assert!(argv.join(" ").ends_with(expected), "{argv:?}");
        assert!(script.starts_with("#$ -l h_vmem=256M\n#$ -l hostname=!(n7)\n#$ -w e\nif "), "{script}");
    }

    #[test]
    fn a_resource_is_asked_for_by_the_slot_only_where_the_site_counts_it_so() {
        let options = serde_json::from_value(json!({"memoryResource": "mf", "gpuResource": "gpu"})).unwrap();
        for (memory, gpu, expected) in [
            ("YES", "INT <= YES JOB", "mf=256M gpu=2"),
            ("JOB", "DOUBLE <= YES YES", "mf=2048M gpu=0.25"),
            ("NO", "INT <= YES YES", "mf=256M gpu=1"),
        ] {
            let complexes = format!("mem_free mf MEMORY <= YES {memory} 0 0\ngpu gpu {gpu} 0 0\n");
            assert_eq!(requests(&options, &intent(), &complexes).join(" "), expected);
            assert_eq!(can_be_verified(&options, &intent(), &complexes), memory != "NO");
            assert_eq!(surplus_gpus(&options, &intent(), &complexes).is_some(), gpu == "INT <= YES YES");
        }
    }

    #[test]
    fn what_sweepgrid_sets_cannot_be_given_again() {
        let checked = |items| check(&serde_json::from_value(json!({"extraArgs": items})).unwrap());
        for items in [["-pe", "smp"], ["-l", "arch=x,h_rt=5"], ["-l arch=x", "y"], ["-sync", "y"]] {
            assert!(checked(items).is_err(), "{items:?}");
        }
        assert!([["-l", "s_rt=5"], ["-w", "n"], ["-m", "a"]].into_iter().all(|items| checked(items).is_ok()));
    }
}
