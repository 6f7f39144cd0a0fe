//! Turns a packed task into a command. Values go straight into arguments and variables, never through a shell.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::glob::GlobByte;
use crate::wire::job_spec::JobSpec;
use crate::wire::recipe::{Piece, Program, Template};

pub const PREPARED_VARIABLE: &str = "SWEEP_PREPARED";

pub type Variables = Vec<(String, OsString)>;

#[derive(Default)]
pub struct Launch {
    pub argv: Vec<OsString>,
    pub env: Variables,
    pub dir: PathBuf,
}

/// We read the `#!` line ourselves, as the kernel would, so that a filesystem mounted noexec does no harm.
pub fn interpreter(script: &str) -> Vec<&str> {
    match script.lines().next().and_then(|line| line.strip_prefix("#!")).map(str::trim) {
        None | Some("") => vec!["sh", "-e"],
        Some(line) => line.splitn(2, [' ', '\t']).map(str::trim).collect(),
    }
}

fn value(piece: &Piece, variables: &Variables) -> Result<OsString, String> {
    match piece {
        Piece::Text(literal) => Ok(literal.into()),
        Piece::Parameter(name) | Piece::Variable(name) => {
            let ours = variables.iter().find(|variable| variable.0 == *name).map(|variable| variable.1.clone());
            let unset = || format!("$(env.{name}): {name} is not set here; set it in the pool's env or setup");
            ours.or_else(|| std::env::var_os(name)).ok_or_else(unset)
        }
    }
}

pub fn fill(template: &Template, variables: &Variables) -> Result<OsString, String> {
    template.iter().map(|piece| value(piece, variables)).collect()
}

impl Launch {
    /// `env` has the parameters and our own variables.
    pub fn new(job_spec: &JobSpec, mut env: Variables, dir: &Path, script: &Path) -> Result<Self, String> {
        // No entry of `env` sees another, so their order decides nothing, as the task's key assumes.
        let own = job_spec.recipe.env.iter().map(|(name, value)| Ok((name.clone(), fill(value, &env)?)));
        let own = own.collect::<Result<Variables, String>>()?;
        env.extend(own);
        env.extend(Self::secrets(job_spec));
        let argv = match &job_spec.recipe.program {
            Program::Command(args) => args.iter().map(|arg| fill(arg, &env)).collect::<Result<_, _>>()?,
            Program::Script(text) => interpreter(text).into_iter().map(OsString::from).chain([script.into()]).collect(),
        };
        let given = job_spec.recipe.working_dir.as_ref().map(|given| fill(given, &env)).transpose()?;
        Ok(Self { argv, env, dir: given.map_or_else(|| dir.into(), |given| dir.join(given)) })
    }

    pub fn secrets(job_spec: &JobSpec) -> impl Iterator<Item = (String, OsString)> {
        job_spec.secrets.iter().map(|(name, value)| (name.clone(), OsStr::from_bytes(value).into()))
    }

    /// Fills in a glob. The values of parameters and variables match only themselves.
    pub fn pattern(&self, template: &Template) -> Result<Vec<GlobByte>, String> {
        let mut pattern = Vec::new();
        for piece in template {
            let kind = if matches!(piece, Piece::Text(_)) { GlobByte::Syntax } else { GlobByte::Literal };
            pattern.extend(value(piece, &self.env)?.as_bytes().iter().copied().map(kind));
        }
        Ok(pattern)
    }

    fn program(&self) -> &OsStr {
        self.argv.first().map_or(OsStr::new(""), OsString::as_os_str)
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(self.program());
        command.args(self.argv.iter().skip(1)).env("PWD", &self.dir).current_dir(&self.dir);
        command.envs(self.env.iter().map(|(name, value)| (name, value)));
        // This is done last, because inside a container the PATH is the image's.
        let variable = |wanted| self.env.iter().rfind(|(name, _)| name == wanted).map(|(_, value)| value.clone());
        if let Some(mut path) = variable(PREPARED_VARIABLE) {
            path.push("/bin:");
            path.push(variable("PATH").or_else(|| std::env::var_os("PATH")).unwrap_or("/usr/bin:/bin".into()));
            command.env("PATH", path);
        }
        command
    }

    /// Why the command did not start, with the code that a shell gives for a command that it cannot find or cannot run.
    pub fn failure(&self, error: &io::Error) -> (i32, String) {
        if !self.dir.is_dir() {
            return (126, format!("spec.task.workingDir: there is no directory {} here", self.dir.display()));
        }
        let code = if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 };
        (code, format!("cannot run {}: {error}", self.program().display()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_line_names_the_interpreter_and_at_most_one_argument() {
        assert_eq!(interpreter("echo"), ["sh", "-e"]);
        assert_eq!(interpreter("#! /bin/bash\r\necho"), ["/bin/bash"]);
        assert_eq!(interpreter("#!/usr/bin/env  -S python3 -u\n"), ["/usr/bin/env", "-S python3 -u"]);
    }
}
