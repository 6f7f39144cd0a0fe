//! Turns a step into the recipe that the runner follows.

use super::files::{self, Files, Stored};
use super::step_graph::INPUTS;
use super::{Inputs, Invalid, check_text, classes, env, patterns, seconds, template};
use crate::api::{Argument, Step, Task};
use crate::wire::recipe::{Program, Recipe};

fn program(task: &Task, parameters: &[String]) -> Result<Program, Invalid> {
    match (&task.command, &task.script) {
        (Some(command), None) => {
            let parse = |(position, arg): (usize, &Argument)| {
                let field = format!("spec.task.command[{position}]");
                match arg {
                    Argument::Text(text) if position == 0 && text.trim().is_empty() => {
                        Err(Invalid::new(field, "is empty; name the program"))
                    }
                    Argument::Text(text) => template::parse(&field, text, parameters),
                    Argument::Integer(number) => template::parse(&field, &number.to_string(), parameters),
                }
            };
            command.iter().enumerate().map(parse).collect::<Result<_, _>>().map(Program::Command)
        }
        (None, Some(script)) => check_text("spec.task.script", script).map(|()| Program::Script(script.clone())),
        _ => Err(Invalid::new("spec.task", "give exactly one of command and script")),
    }
}

/// Every name that a task puts in `$(…)`. These stand in for the parameters while the real ones are not all known.
fn used_names(task: &Task) -> Vec<String> {
    let text = serde_json::to_string(task).unwrap_or_default();
    text.split("$(").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0.to_string())).collect()
}

/// The step's recipe and its stored files. If `parameters` is `None`, any identifier is accepted as a parameter.
pub fn recipe(step: &Step, parameters: Option<&[String]>, inputs: &Inputs) -> Result<(Recipe, Vec<Stored>), Invalid> {
    let task = &step.task;
    let is_name = |name: &String| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let parameters: &Vec<String> = &match parameters {
        Some(known) => known.to_vec(),
        None => used_names(task).into_iter().filter(is_name).collect(),
    };
    let mut paths = task.files.iter().flatten().map(|file| file.path.as_ref()?.split('/').next());
    if step.after.is_some()
        && let Some(position) = paths.position(|first| first == Some(INPUTS))
    {
        let problem = format!("{INPUTS}/ holds the outputs of earlier steps; give another path");
        return Err(Invalid::new(format!("spec.task.files[{position}].path"), problem));
    }
    let timeout = seconds("spec.task.runTimeout", task.run_timeout.as_ref(), 0.001)?;
    let working_dir = task.working_dir.as_ref().map(|dir| template::parse("spec.task.workingDir", dir, parameters));
    let Files { inline: files, stored, site: site_files } = files::files(task, parameters, inputs)?;
    check_text("spec.task.prepare", task.prepare.as_deref().unwrap_or_default())?;
    patterns::of(task)?;
    classes::templates(task, parameters)?;
    let recipe = Recipe {
        env: env::task_env(task, parameters, inputs)?,
        program: program(task, parameters)?,
        timeout_ms: timeout.map(|seconds| (seconds * 1000.0).round() as u64),
        files,
        item_paths: stored.iter().map(|stored| stored.path.clone()).collect(),
        outputs: files::outputs("outputs", task.outputs.as_ref(), parameters)?,
        optional_outputs: files::outputs("optionalOutputs", task.optional_outputs.as_ref(), parameters)?,
        site_files,
        prepare: task.prepare.clone(),
        working_dir: working_dir.transpose()?,
    };
    Ok((recipe, stored))
}
