//! Finds `$(name)` and `$(env.NAME)` in a text.

use super::{Invalid, Space, check_text, closest};
use crate::wire::recipe::{Piece, Template, has_parameters};

/// The name in `$(name)`, given the text after `$(`. Returns `None` for anything else, such as a shell's `$(seq 1 3)`,
/// which stays plain text.
fn reference(after: &str) -> Option<&str> {
    let name = &after[..after.find(')')?];
    (!name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_.-".contains(c))).then_some(name)
}

fn resolve(name: &str, parameters: &[String]) -> Result<Piece, String> {
    if let Some(variable) = name.strip_prefix("env.").filter(|variable| !variable.is_empty()) {
        return Ok(Piece::Variable(variable.into()));
    }
    if parameters.iter().any(|parameter| parameter == name) {
        return Ok(Piece::Parameter(name.into()));
    }
    let hint = match closest(name, parameters.iter().map(String::as_str)) {
        Some(likely) => format!("; did you mean {likely:?}?"),
        None if name == name.to_uppercase() => format!(". For a variable at the site, write $(env.{name})."),
        None => format!("; the parameters are {}.", parameters.join(", ")),
    };
    Err(format!("no parameter {name:?}{hint} For a literal, write $$({name})."))
}

pub fn parse(field: &str, text: &str, parameters: &[String]) -> Result<Template, Invalid> {
    check_text(field, text)?;
    let mut pieces = Vec::new();
    let mut literal = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("$(") {
        rest = after;
        match (before.strip_suffix('$'), reference(after)) {
            (None, Some(name)) => {
                literal.push_str(before);
                pieces.push(Piece::Text(std::mem::take(&mut literal)));
                pieces.push(resolve(name, parameters).map_err(|problem| Invalid::new(field, problem))?);
                rest = &after[name.len() + 1..];
            }
            (escaped, _) => literal.extend([escaped.unwrap_or(before), "$("]),
        }
    }
    pieces.push(Piece::Text(literal + rest));
    pieces.retain(|piece| *piece != Piece::Text(String::new()));
    Ok(pieces)
}

/// Parses a text that is filled in before any site is chosen, and so may use only parameters.
pub fn parse_early(field: &str, text: &str, parameters: &[String]) -> Result<Template, Invalid> {
    let template = parse(field, text, parameters)?;
    if template.iter().any(|piece| matches!(piece, Piece::Variable(_))) {
        let problem = "cannot use $(env.NAME), because it is read before any job starts; use parameters only";
        return Err(Invalid::new(field, problem));
    }
    Ok(template)
}

/// The text with the values of one point.
pub fn fill_at(template: &Template, space: &Space, index: u32) -> String {
    let point = space.point(index);
    let mut filled = String::new();
    for piece in template {
        filled += match piece {
            Piece::Parameter(name) => space.names.iter().position(|known| known == name).map_or("", |at| &point[at]),
            Piece::Text(text) | Piece::Variable(text) => text,
        };
    }
    filled
}

/// The text with each point's values filled in, or a single text if it uses no parameter.
pub fn fill<'a>(template: &'a Template, space: &'a Space) -> impl Iterator<Item = String> {
    let count = if has_parameters(template) { space.count() } else { space.count().min(1) };
    (0..count).map(|index| fill_at(template, space, index))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(text: &str) -> Result<String, String> {
        let pieces = parse("spec.task.command[2]", text, &["zeta".into()]).map_err(|invalid| invalid.to_string())?;
        let show = |piece| match piece {
            Piece::Text(text) => text,
            Piece::Parameter(name) => format!("<{name}>"),
            Piece::Variable(name) => format!("[{name}]"),
        };
        Ok(pieces.into_iter().map(show).collect())
    }

    #[test]
    fn references_are_found_and_all_else_is_kept() {
        for (text, expected) in [
            ("--z=$(zeta)$(zeta)/$(env.HOME)", "--z=<zeta><zeta>/[HOME]"),
            ("$$(zeta) $$(other)", "$(zeta) $(other)"),
            ("$$ $zeta ${zeta} $( $()", "$$ $zeta ${zeta} $( $()"),
            ("$(seq 1 $(zeta)) $((1+2))", "$(seq 1 <zeta>) $((1+2))"),
            ("", ""),
        ] {
            assert_eq!(shown(text).unwrap(), expected);
        }
    }

    #[test]
    fn an_unknown_name_is_an_error_with_a_remedy() {
        let expected =
            r#"spec.task.command[2]: no parameter "zetta"; did you mean "zeta"? For a literal, write $$(zetta)."#;
        assert_eq!(shown("$(zetta)").unwrap_err(), expected);
        assert!(shown("$(SWEEP_RESULT)").unwrap_err().contains("write $(env.SWEEP_RESULT)"));
        assert!(shown("$(hostname)").unwrap_err().contains("the parameters are zeta."));
    }
}
