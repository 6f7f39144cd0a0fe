//! The variables that a shell sets itself. A parameter with such a name would not reach a script.
//!
//! `sh` is dash at one site, bash at another and BusyBox in a container, so a name that any of them sets is refused
//! everywhere.

use super::Invalid;

const NAMES: [&str; 25] = [
    "_",
    "BASH",
    "BASHOPTS",
    "BASHPID",
    "COMP_WORDBREAKS",
    "EPOCHREALTIME",
    "EPOCHSECONDS",
    "FUNCNAME",
    "HISTCMD",
    "IFS",
    "LINENO",
    "OLDPWD",
    "OPTERR",
    "OPTIND",
    "PIPESTATUS",
    "PPID",
    "PS1",
    "PS2",
    "PS4",
    "PWD",
    "RANDOM",
    "SECONDS",
    "SHELLOPTS",
    "SHLVL",
    "SRANDOM",
];
const REMEDY: &str = "or set allowShellNames: true on its entry if no shell reads it";

pub fn is_shell_name(name: &str) -> bool {
    NAMES.contains(&name) || name.starts_with("BASH_")
}

pub fn refusal(field: &str, name: &str) -> Invalid {
    Invalid::new(
        field,
        format!(
            "{name:?} is a variable that a shell sets itself, so a script would not get its value; rename it, {REMEDY}"
        ),
    )
}

/// Whether a script reads the variable `_`. A table's column gets that name automatically if its header is `#` or is in
/// a non-Latin alphabet, which is harmful only if a script reads the variable.
pub fn reads_underscore(script: &str) -> bool {
    let ends_name = |after: &str| !after.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_');
    let is_shell = script.lines().next().is_none_or(|first| !first.starts_with("#!") || first.contains("sh"));
    is_shell && ["$_", "${_"].into_iter().any(|start| script.split(start).skip(1).any(ends_name))
}
