//! The steps of a spec, each with its defaults filled in.

use crate::api::{Resources, Step, SweepSpec, Task};
use crate::space::Invalid;

/// The name of the step that `spec.task` is.
pub const MAIN: &str = "main";

/// Merges a step's own list with the default list. The step's own entries come first, so that an entry's index tells
/// which list it came from.
fn merge<T: Clone>(own: &Option<Vec<T>>, defaults: &Option<Vec<T>>, key: fn(&T) -> Option<&String>) -> Option<Vec<T>> {
    let inherited =
        defaults.iter().flatten().filter(|default| own.iter().flatten().all(|own| key(own) != key(default)));
    Some(own.iter().flatten().chain(inherited).cloned().collect()).filter(|all: &Vec<_>| !all.is_empty())
}

fn with_defaults(own: &Task, defaults: &Task) -> Task {
    let program = if own.command.is_some() || own.script.is_some() { own } else { defaults };
    let resources = match (own.resources.clone(), defaults.resources.clone()) {
        (Some(own), Some(default)) => Some(Resources {
            cpu: own.cpu.or(default.cpu),
            memory: own.memory.or(default.memory),
            gpu: own.gpu.or(default.gpu),
            ranks: own.ranks.or(default.ranks),
            nodes: own.nodes.or(default.nodes),
        }),
        (own, default) => own.or(default),
    };
    let env = merge(&own.env, &defaults.env, |it| Some(&it.name));
    let files = merge(&own.files, &defaults.files, |it| {
        [&it.path, &it.local, &it.stored, &it.site].into_iter().flatten().next()
    });
    let command = program.command.clone();
    let script = program.script.clone();
    let own = own.clone();
    let default = defaults.clone();
    Task {
        command,
        script,
        env,
        files,
        resources,
        prepare: own.prepare.or(default.prepare),
        results: own.results.or(default.results),
        outputs: own.outputs.or(default.outputs),
        optional_outputs: own.optional_outputs.or(default.optional_outputs),
        working_dir: own.working_dir.or(default.working_dir),
        image: own.image.or(default.image),
        expected_duration: own.expected_duration.or(default.expected_duration),
        run_timeout: own.run_timeout.or(default.run_timeout),
        retries: own.retries.or(default.retries),
        max_resumes: own.max_resumes.or(default.max_resumes),
        revision: own.revision.or(default.revision),
    }
}

/// The Sweep's steps with `stepDefaults` applied, in the order of the spec. `spec.task` counts as one step.
pub fn steps(spec: &SweepSpec) -> Vec<Step> {
    let main = spec.task.iter().map(|task| Step { name: MAIN.into(), task: task.clone(), ..Step::default() });
    let defaults = spec.step_defaults.clone().unwrap_or_default();
    let filled = |step: &Step| Step { task: with_defaults(&step.task, &defaults), ..step.clone() };
    main.chain(spec.steps.iter().flatten().map(filled)).collect()
}

/// Rewrites an error about a field of `spec.task`, so that it names the field of `spec.steps` or `spec.stepDefaults`
/// from which `step` has that value.
pub fn locate(spec: &SweepSpec, step: &str, mut invalid: Invalid) -> Invalid {
    let found = spec.steps.iter().flatten().enumerate().find(|(_, known)| known.name == step);
    let Some((position, own)) = found else { return invalid };
    let Some(rest) = invalid.field.strip_prefix("spec.task") else { return invalid };
    let pointer = |rest: &str| rest.replace(['.', '['], "/").replace(']', "");
    let own = serde_json::json!(own.task);
    let defaults = serde_json::json!(spec.step_defaults);
    // An entry of a list is known by its index, and all else by its name.
    let head = rest.split_inclusive(']').next().unwrap_or_default();
    let list = head.split('[').next().unwrap_or_default();
    invalid.field = if own.pointer(&pointer(head)).is_none() && defaults.pointer(&pointer(list)).is_some() {
        invalid.problem += &format!(" (in step {step})");
        let merged = [".env", ".files"].contains(&list);
        format!("spec.stepDefaults{}", if merged && own.pointer(&pointer(list)).is_some() { list } else { rest })
    } else {
        format!("spec.steps[{position}]{rest}")
    };
    invalid
}
