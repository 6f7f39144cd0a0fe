//! The variables of a task or a pool.

use std::collections::BTreeMap;

use super::inputs::look_up;
use super::{Inputs, Invalid, check_text, template};
use crate::api::{EnvSource, KeyRef, Task};
use crate::wire::recipe::{Piece, Template};

/// The longest value of a variable. Linux allows 128 KiB for the name and the value together.
const MOST_BYTES: usize = 130_000;

/// A variable whose value is in a Secret. A plan holds only this reference, and never the value.
#[derive(Debug, Clone, PartialEq)]
pub struct SecretUse {
    pub field: String,
    pub variable: String,
    pub from: KeyRef,
}

fn check_value(field: &str, value: &[u8]) -> Result<(), Invalid> {
    if value.len() > MOST_BYTES || value.contains(&0) {
        let problem =
            format!("holds a NUL or over {MOST_BYTES} bytes, which no variable can; use a shorter text, or a file");
        return Err(Invalid::new(field, problem));
    }
    Ok(())
}

impl SecretUse {
    pub fn value<'a>(&self, secret: Option<&'a BTreeMap<String, Vec<u8>>>) -> Result<Option<&'a Vec<u8>>, Invalid> {
        let value = look_up(&self.field, "Secret", &self.from, secret)?;
        if let Some(value) = value {
            check_value(&self.field, value)?;
        }
        Ok(value)
    }
}

/// Checks the names and values of a list of variables, a task's or a pool's.
pub fn check_env<'a>(field: &str, env: impl Iterator<Item = (&'a String, &'a Option<String>)>) -> Result<(), Invalid> {
    let mut seen = Vec::new();
    for (position, (name, value)) in env.enumerate() {
        let refuse = |problem| Err(Invalid::new(format!("{field}[{position}].name"), format!("{name:?} {problem}")));
        if name.starts_with("SWEEP_") || name.starts_with("SWEEPGRID_") {
            return refuse("starts with SWEEP_ or SWEEPGRID_, as only sweepgrid's own variables do; rename it");
        }
        if seen.contains(&name) {
            return refuse("is set twice; remove one");
        }
        check_text(&format!("{field}[{position}].value"), value.as_deref().unwrap_or_default())?;
        seen.push(name);
    }
    Ok(())
}

pub fn secret_uses(task: &Task) -> Vec<SecretUse> {
    let uses = task.env.iter().flatten().enumerate().filter_map(|(position, variable)| {
        let from = variable.value_from.as_ref()?.secret_key_ref.clone()?;
        Some(SecretUse { field: format!("spec.task.env[{position}].valueFrom"), variable: variable.name.clone(), from })
    });
    uses.collect()
}

fn from_source(field: &str, source: &EnvSource, inputs: &Inputs) -> Result<Option<Template>, Invalid> {
    match (&source.config_map_key_ref, &source.secret_key_ref) {
        (None, Some(_)) => Ok(None),
        (Some(wanted), None) => {
            let Some(value) = inputs.config(field, wanted)? else { return Ok(None) };
            check_value(field, value)?;
            let text =
                str::from_utf8(value).map_err(|_| Invalid::new(field, "is not text; give it to the task as a file"))?;
            let template = if text.is_empty() { Vec::new() } else { vec![Piece::Text(text.into())] };
            Ok(Some(template))
        }
        _ => Err(Invalid::new(field, "give exactly one of secretKeyRef and configMapKeyRef")),
    }
}

/// The task's variables, sorted by name. Variables whose value is in a Secret are left out.
pub fn task_env(task: &Task, parameters: &[String], inputs: &Inputs) -> Result<Vec<(String, Template)>, Invalid> {
    check_env("spec.task.env", task.env.iter().flatten().map(|variable| (&variable.name, &variable.value)))?;
    let mut env = Vec::new();
    for (position, variable) in task.env.iter().flatten().enumerate() {
        let field = |part| format!("spec.task.env[{position}].{part}");
        let name = &variable.name;
        if parameters.contains(name) {
            let problem = format!("{name:?} is a parameter, and so a variable already; remove or rename it");
            return Err(Invalid::new(field("name"), problem));
        }
        let value = match (&variable.value, &variable.value_from) {
            (value, None) => Some(template::parse(&field("value"), value.as_deref().unwrap_or_default(), parameters)?),
            (None, Some(source)) => from_source(&field("valueFrom"), source, inputs)?,
            (Some(_), Some(_)) => return Err(Invalid::new(field("value"), "give value or valueFrom, not both")),
        };
        if let Some(value) = value {
            env.push((name.clone(), value));
        }
    }
    env.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(env)
}
