//! Builds the arguments of `sbatch` from a pool's options and a shard's size.

use crate::api;
use crate::backend::Bundle;
use crate::backend::scheduler::{Argv, check_extras, to_argv};
use crate::space::{Invalid, bytes, check_text};

/// The options that a pool may not give: we set them, or the result would not be one array whose jobs run once.
const RESERVED_OPTIONS: [&str; 24] = [
    "--job-name",
    "--array",
    "--nodes",
    "--ntasks",
    "--cpus-per-task",
    "--time",
    "--chdir",
    "--output",
    "--error",
    "--wrap",
    "--requeue",
    "--wait",
    "--test-only",
    "--hold",
    "-J",
    "-a",
    "-N",
    "-n",
    "-c",
    "-t",
    "-D",
    "-o",
    "-e",
    "-W",
];

/// The option that an argument starts with, such as `--time` of `--time=5` and `-t` of `-t5`.
fn option_of(argument: &str) -> &str {
    if argument.starts_with("--") { argument.split(['=', ' ']).next() } else { argument.get(..2) }.unwrap_or_default()
}

/// Removes each use of an option from `arguments`, in any of its spellings, and returns the values.
fn take_option(arguments: &mut Vec<String>, names: &[&str]) -> Vec<String> {
    let mut values = Vec::new();
    let mut given = std::mem::take(arguments).into_iter();
    while let Some(argument) = given.next() {
        let option = option_of(&argument);
        if !names.contains(&option) {
            arguments.push(argument);
        } else if argument == option {
            values.extend(given.next());
        } else {
            values.push(argument[option.len()..].trim_start_matches(['=', ' ']).into());
        }
    }
    values
}

/// The bytes of a size as Slurm writes it, such as `4G`. With no unit, it is in MiB.
fn size_in_bytes(size: &str) -> Option<u64> {
    let digits = size.trim_end_matches(char::is_alphabetic);
    let shift = match size[digits.len()..].to_uppercase().trim_end_matches('B') {
        "K" => 10,
        "" | "M" => 20,
        "G" => 30,
        "T" => 40,
        _ => return None,
    };
    digits.parse::<u64>().ok()?.checked_mul(1 << shift).filter(|bytes| *bytes > 0)
}

/// The memory that a job asks for with each CPU, if the pool says so in `memoryPerCore` or in `extraArgs`.
pub fn memory_per_cpu(options: &api::Slurm) -> Result<Option<u64>, Invalid> {
    let given = take_option(&mut options.extra_args.clone().unwrap_or_default(), &["--mem-per-cpu"]).pop();
    match (bytes("spec.slurm.memoryPerCore", options.memory_per_core.as_ref())?, given) {
        (Some(_), Some(_)) => {
            Err(Invalid::new("spec.slurm.memoryPerCore", "extraArgs has --mem-per-cpu; give only one"))
        }
        (field, given) => Ok(field.or(given.and_then(|size| size_in_bytes(&size)))),
    }
}

pub fn check(options: &api::Slurm) -> Result<(), Invalid> {
    let api::Slurm { partition, account, qos, constraint, extra_args, .. } = options;
    for (field, text) in [("partition", partition), ("account", account), ("qos", qos), ("constraint", constraint)] {
        check_text(&format!("spec.slurm.{field}"), text.as_deref().unwrap_or_default())?;
    }
    // The other commands must be told the cluster too. sbatch also takes any unique start of a long option.
    let names_cluster = |argument: &String| ["-M", "--cluster", "--clusters"].contains(&option_of(argument));
    if let Some(index) = extra_args.iter().flatten().position(names_cluster) {
        return Err(Invalid::new(format!("spec.slurm.extraArgs[{index}]"), "name the cluster in spec.slurm.cluster"));
    }
    let is_reserved = |argument: &str| {
        let option = option_of(argument);
        let is_short_for = |reserved: &&str| option.len() > 4 && reserved.starts_with(option);
        option == "-H" || RESERVED_OPTIONS.contains(&option) || RESERVED_OPTIONS.iter().any(is_short_for)
    };
    check_extras("spec.slurm.extraArgs", extra_args.as_ref(), is_reserved)
}

/// The value of `--gres`: what the pool has `given`, with the job's GPUs in the place of any that it names.
fn generic_resources(given: &[String], gpu_type: Option<&str>, gpus: u32) -> Vec<String> {
    let mut resources: Vec<String> = given.iter().flat_map(|list| list.split(',')).map(String::from).collect();
    if gpus > 0 {
        let named = resources.extract_if(.., |resource| resource.split(':').next() == Some("gpu")).last();
        let named_type =
            named.as_ref().and_then(|named| named.split(':').nth(1)).filter(|it| it.parse::<u32>().is_err());
        resources.push(gpu_type.or(named_type).map_or(format!("gpu:{gpus}"), |name| format!("gpu:{name}:{gpus}")));
    }
    resources
}

/// The command that submits a shard's jobs, which run the line of shell `wrap` in the directory `dir`.
pub fn sbatch(Bundle { intent, pool, .. }: &Bundle<'_>, dir: String, wrap: String) -> Argv {
    let slurm = pool.slurm.clone().unwrap_or_default();
    let per_cpu = memory_per_cpu(&slurm).ok().flatten();
    let api::Slurm { partition, account, qos, constraint, gpu_type, memory_per_core, extra_args, .. } = slurm;
    let request = intent.request().per_node();
    let mut extra_args = extra_args.unwrap_or_default();
    // sbatch heeds only the last use of each of these options, so the pool's values are merged with ours.
    let mut excluded = take_option(&mut extra_args, &["--exclude", "-x"]);
    excluded.extend(intent.avoided().into_iter().map(String::from));
    let resources = generic_resources(&take_option(&mut extra_args, &["--gres"]), gpu_type.as_deref(), request.gpu);
    let nodes = intent.per_slot.nodes();
    let mut least_on_node = None;
    let (tasks, cpus_per_task) = match intent.per_slot.ranks {
        None => ("--ntasks=1".into(), request.cpu),
        Some(ranks) => {
            // A slot may count all CPUs of a whole node, which the ranks need not divide.
            let of_rank = intent.per_slot.per_node().cpu / ranks.per_node();
            let on_node = ranks.per_node() * intent.slots;
            least_on_node =
                intent.least_cpus.map(|least| least.div_ceil(nodes)).filter(|least| *least > of_rank * on_node);
            take_option(&mut extra_args, &["--ntasks-per-node"]);
            (format!("--ntasks-per-node={on_node}"), of_rank)
        }
    };
    let list = |items: Vec<String>| (!items.is_empty()).then(|| items.join(","));
    let options = [
        ("job-name", Some(intent.shard.to_string())),
        ("array", (intent.packs.len() > 1).then(|| format!("0-{}", intent.packs.len() - 1))),
        ("cpus-per-task", Some(cpus_per_task.to_string())),
        ("mincpus", least_on_node.map(|cpus| cpus.to_string())),
        ("mem", request.mebibytes().filter(|_| per_cpu.is_none()).map(|size| format!("{size}M"))),
        ("mem-per-cpu", memory_per_core.and(per_cpu).map(|bytes| format!("{}M", bytes.div_ceil(1 << 20)))),
        ("gres", list(resources)),
        ("time", intent.walltime.map(|walltime| (walltime.as_secs() / 60.0).ceil().to_string())),
        ("exclude", list(excluded)),
        ("partition", partition),
        ("account", account),
        ("qos", qos),
        ("constraint", constraint),
        ("wrap", Some(wrap)),
        ("chdir", Some(dir)),
    ];
    let mut argv =
        to_argv(["sbatch", "--parsable", "--no-requeue", &format!("--nodes={nodes}"), &tasks, "--output=/dev/null"]);
    for (name, value) in options {
        if let Some(value) = value {
            argv.push(format!("--{name}={value}"));
        }
    }
    argv.extend(extra_args);
    argv
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::backend::scheduler::tests::with_bundle;

    fn arguments(options: Value) -> String {
        with_bundle(json!({"slurm": options}), |_, bundle| sbatch(bundle, "/d".into(), "true".into())).join(" ")
    }

    #[test]
    fn a_request_has_all_that_its_slots_need() {
        let argv =
            arguments(json!({"qos": "low", "account": "lab", "extraArgs": ["--exclude=n1", "-x", "n2", "--nice"]}));
        let expected = "--array=0-1 --cpus-per-task=8 --mem=2048M --gres=gpu:2 --time=63 --exclude=n1,n2,n7 --account=lab --qos=low";
        assert!(argv.contains(expected) && argv.ends_with("--chdir=/d --nice"), "{argv}");
    }

    #[test]
    fn there_is_one_gres_with_the_jobs_gpus_and_all_else_that_the_pool_names() {
        for (options, expected) in [
            (json!({"extraArgs": ["--gres=lscratch:10"]}), "lscratch:10,gpu:2"),
            (json!({"extraArgs": ["--gres", "gpu:v100:1,tmp:5"]}), "tmp:5,gpu:v100:2"),
            (json!({"extraArgs": ["--gres=gpu:1"], "gpuType": "a100"}), "gpu:a100:2"),
        ] {
            let argv = arguments(options);
            assert!(argv.contains(&format!(" --gres={expected} ")) && argv.matches("--gres").count() == 1, "{argv}");
        }
    }

    #[test]
    fn memory_for_each_cpu_takes_the_place_of_memory_for_the_job() {
        for options in [json!({"memoryPerCore": "2Gi"}), json!({"extraArgs": ["--mem-per-cpu=2048M"]})] {
            assert_eq!(memory_per_cpu(&serde_json::from_value(options.clone()).unwrap()).unwrap(), Some(2 << 30));
            let argv = arguments(options);
            assert!(argv.contains("--mem-per-cpu=2048M") && argv.matches("--mem").count() == 1, "{argv}");
        }
    }

    #[test]
    fn no_spelling_of_a_reserved_option_gets_through() {
        let checked = |argument| check(&serde_json::from_value(json!({"extraArgs": [argument]})).unwrap());
        for argument in ["--cluster=a", "--clusters=a", "-Ma"] {
            assert!(checked(argument).unwrap_err().to_string().contains("spec.slurm.cluster"), "{argument}");
        }
        assert!(["--arr=0-9", "--job=x", "-t5", "-H"].into_iter().all(|argument| checked(argument).is_err()));
        assert!(["--time-min=5", "--nodelist=n1", "--nice", "--mem=0"].into_iter().all(|it| checked(it).is_ok()));
    }
}
