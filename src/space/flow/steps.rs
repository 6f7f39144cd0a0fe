//! The steps of a spec, each with its defaults filled in.

use crate::api::{Resources, Step, SweepSpec, Task};
use crate::space::Invalid;

/// The name of the step that `spec.task` is.
pub const MAIN: &str = "main";

/// The step's own come first, so that an index tells whose an entry is.
fn merge<T: Clone>(own: &Option<Vec<T>>, defaults: &Option<Vec<T>>, key: fn(&T) -> &String) -> Option<Vec<T>> {
    let inherited =
        defaults.iter().flatten().filter(|default| own.iter().flatten().all(|own| key(own) != key(default)));
    Some(own.iter().flatten().chain(inherited).cloned().collect()).filter(|all: &Vec<_>| !all.is_empty())
}

fn with_defaults(own: &Task, defaults: &Task) -> Task {
    let program = if own.command.is_some() || own.script.is_some() { own } else { defaults };
    let resources = match (own.resources.clone(), defaults.resources.clone()) {
        (Some(Resources { cpu, memory, gpu }), Some(usual)) => {
            Some(Resources { cpu: cpu.or(usual.cpu), memory: memory.or(usual.memory), gpu: gpu.or(usual.gpu) })
        }
        (own, usual) => own.or(usual),
    };
    let (env, files) =
        (merge(&own.env, &defaults.env, |it| &it.name), merge(&own.files, &defaults.files, |it| &it.path));
    let (command, script, own, usual) =
        (program.command.clone(), program.script.clone(), own.clone(), defaults.clone());
    Task {
        command,
        script,
        env,
        files,
        resources,
        outputs: own.outputs.or(usual.outputs),
        working_dir: own.working_dir.or(usual.working_dir),
        image: own.image.or(usual.image),
        expected_duration: own.expected_duration.or(usual.expected_duration),
        run_timeout: own.run_timeout.or(usual.run_timeout),
        retries: own.retries.or(usual.retries),
        max_resumes: own.max_resumes.or(usual.max_resumes),
        revision: own.revision.or(usual.revision),
    }
}

/// In the order of the spec.
pub fn steps(spec: &SweepSpec) -> Vec<Step> {
    let main = spec.task.iter().map(|task| Step { name: MAIN.into(), task: task.clone(), ..Step::default() });
    let defaults = spec.step_defaults.clone().unwrap_or_default();
    let filled = |step: &Step| Step { task: with_defaults(&step.task, &defaults), ..step.clone() };
    main.chain(spec.steps.iter().flatten().map(filled)).collect()
}

/// Moves what was said of a field of `spec.task` to where a step has that field from.
pub fn locate(spec: &SweepSpec, step: &str, mut invalid: Invalid) -> Invalid {
    let found = spec.steps.iter().flatten().enumerate().find(|(_, known)| known.name == step);
    let Some(((place, own), rest)) = found.zip(invalid.field.strip_prefix("spec.task")) else { return invalid };
    let pointer = |rest: &str| rest.replace(['.', '['], "/").replace(']', "");
    let (own, defaults) = (serde_json::json!(own.task), serde_json::json!(spec.step_defaults));
    // An entry of a list is known by its index, and all else by its name.
    let head = rest.split_inclusive(']').next().unwrap_or_default();
    let list = head.split('[').next().unwrap_or_default();
    invalid.field = if own.pointer(&pointer(head)).is_none() && defaults.pointer(&pointer(list)).is_some() {
        invalid.problem += &format!(" (in step {step})");
        let merged = [".env", ".files"].contains(&list);
        format!("spec.stepDefaults{}", if merged && own.pointer(&pointer(list)).is_some() { list } else { rest })
    } else {
        format!("spec.steps[{place}]{rest}")
    };
    invalid
}
