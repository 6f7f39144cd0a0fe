//! Makes a Sweep from the command line: `run -p a=1..10 -p b=x,y -- COMMAND {a} {b}`.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::json;

use crate::api::{Argument, File, Parameter, Range, ResultPattern, Scalar, SweepSpec, Task};
use crate::cli::local::{Rules, walk};
use crate::cli::manifest::{self, Manifests};
use crate::cli::output::yaml_of_sweep;
use crate::cli::store_args::flags_for;
use crate::cli::{BadInput, local};
use crate::space::closest;
use crate::store::Location;

/// The column that a one-liner has if it names none: the last line of stdout.
const LAST_LINE: (&str, &str) = ("output", r"(\S.*)");

static RANGE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let number = r"(-?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?)";
    Regex::new(&format!(r"^{number}\.\.{number}(?:\.\.{number})?$")).ok()
});
/// A name in braces, with the `$` before it that makes it a shell's variable.
static PLACEHOLDER: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"(\$?)\{([A-Za-z_][A-Za-z0-9_]*)\}").ok());

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "A Sweep with no file")]
pub struct Args {
    /// A parameter and its values, which stay as you type them: b=x,y or a=1..10, or with a step, rate=0..1..0.25. Write
    /// \, for a comma within a value. May be repeated.
    #[arg(short, long = "parameter", value_name = "NAME=VALUES", requires = "command")]
    parameters: Vec<String>,
    /// A column to read from stdout, such as loss='final loss: (\S+)'. May be repeated. Default: the column "output",
    /// with the last line.
    #[arg(long = "result", value_name = "NAME=PATTERN", requires = "command")]
    results: Vec<String>,
    /// A script that builds the tasks' environment once at each site, as the field `prepare` does.
    #[arg(long, value_name = "SCRIPT", requires = "command")]
    prepare: Option<String>,
    /// The CPUs that one task needs.
    #[arg(long, value_name = "COUNT", requires = "command")]
    cpu: Option<String>,
    /// The memory that one task needs, such as 4Gi.
    #[arg(long, value_name = "SIZE", requires = "command")]
    memory: Option<String>,
    /// The GPUs that one task needs.
    #[arg(long, value_name = "COUNT", requires = "command")]
    gpu: Option<String>,
    /// Also write the Sweep's manifest to this file, which must be new.
    #[arg(long, value_name = "FILE", requires = "command")]
    save: Option<PathBuf>,
    /// The program and its arguments, in which {NAME} stands for a parameter's value. It runs in a copy of the current
    /// folder.
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<String>,
}

fn split_assignment<'a>(flag: &str, text: &'a str, example: &str) -> Result<(&'a str, &'a str), BadInput> {
    let parts = text.split_once('=').filter(|(name, value)| !name.trim().is_empty() && !value.is_empty());
    let (name, value) = parts.ok_or_else(|| BadInput(format!("{flag} {text:?}: write it like {example}")))?;
    Ok((name.trim(), value))
}

fn range(text: &str) -> Result<Option<Range>, BadInput> {
    let Some(found) = RANGE.as_ref().and_then(|range| range.captures(text)) else { return Ok(None) };
    let (from, to, step) = (&found[1], &found[2], found.get(3).map(|step| step.as_str()));
    let whole = from.parse::<i64>().ok().zip(to.parse::<i64>().ok());
    if step.is_none() && whole.is_none() {
        return Err(BadInput(format!("-p: {text} needs a step, as in {text}..0.1")));
    }
    let number = |text: &str| Scalar(text.parse::<i64>().map_or(text.into(), Into::into));
    let step = step.or(whole.filter(|(from, to)| from > to).map(|_| "-1")).map(number);
    let is_padded = |end: &&str| end.len() > 1 && end.starts_with('0') && end.bytes().all(|it| it.is_ascii_digit());
    let width = [from, to].iter().any(is_padded).then(|| from.len().max(to.len()) as i32);
    Ok(Some(Range { from: number(from), to: number(to), step, width }))
}

fn parameter(text: &str) -> Result<Parameter, BadInput> {
    let (name, values) = split_assignment("-p", text, "seed=1..10 or mode=fast,exact")?;
    let named = || Parameter { name: Some(name.into()), ..Parameter::default() };
    let mut parts = Vec::<Parameter>::new();
    // No argument can hold a NUL, so it can stand for a comma that is part of a value.
    for value in values.replace(r"\,", "\0").split(',').map(|value| value.replace('\0', ",")) {
        match (range(&value)?, parts.last_mut().and_then(|last| last.values.as_mut())) {
            (Some(range), _) => parts.push(Parameter { range: Some(range), ..named() }),
            (None, _) if value.is_empty() => {
                return Err(BadInput(format!("-p {text:?}: a value is empty; remove a comma")));
            }
            (None, Some(values)) => values.push(Scalar(value.into())),
            (None, None) => parts.push(Parameter { values: Some(vec![Scalar(value.into())]), ..named() }),
        }
    }
    Ok(if parts.len() == 1 { parts.remove(0) } else { Parameter { concat: Some(parts), ..Parameter::default() } })
}

/// A word of the command line as a template. Braces around anything but a parameter's name stay as they are.
fn template(word: &str, names: &[&str]) -> String {
    let word = word.replace("$(", "$$(");
    let replace = |found: &Captures<'_>| match (&found[1], &found[2]) {
        ("", name) if names.contains(&name) => format!("$({name})"),
        _ => found[0].to_string(),
    };
    PLACEHOLDER.as_ref().map_or(word.clone(), |placeholder| placeholder.replace_all(&word, replace).into())
}

impl Args {
    pub fn is_given(&self) -> bool {
        !self.command.is_empty()
    }

    /// Refuses `{sed}` where the command uses no `{seed}`, since every task would then do the same.
    fn check_spelling(&self, names: &[&str]) -> Result<(), BadInput> {
        let all = self.command.join(" ");
        let used: Vec<_> = PLACEHOLDER
            .iter()
            .flat_map(|it| it.captures_iter(&all))
            .filter_map(|it| it.get(2))
            .map(|it| it.as_str())
            .collect();
        let unused = || names.iter().copied().filter(|name| !used.contains(name) && !all.contains(&format!("${name}")));
        for word in used.iter().filter(|word| !names.contains(word) && !all.contains(&format!("${{{word}}}"))) {
            if let Some(likely) = closest(word, unused()) {
                return Err(BadInput(format!(
                    "the command has {{{word}}}, and no -p gives that; did you mean {{{likely}}}?"
                )));
            }
        }
        Ok(())
    }

    /// The name follows from the command and the parameters' names, so other values or patterns continue the same Sweep.
    fn name(&self, names: &[&str]) -> String {
        let is_program = |word: &&String| Path::new(word).is_file();
        let program = self.command.iter().find(is_program).or(self.command.first()).map_or("", String::as_str);
        let stem = Path::new(program).file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
        let stem: String = stem.chars().filter(char::is_ascii_alphanumeric).take(30).collect();
        let mut names = names.to_vec();
        names.sort_unstable();
        let hash = blake3::hash(json!([self.command, names]).to_string().as_bytes()).to_hex();
        format!("{}-{:.8}", if stem.is_empty() { "sweep" } else { &stem }, hash.as_str())
    }

    /// The current folder, and the files in it that the command names although the folder's snapshot lacks them. A home
    /// directory is no project, so of that only the named files go.
    fn files(&self) -> Result<Vec<File>, BadInput> {
        let here = std::env::current_dir().unwrap_or_default();
        let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
        let is_project =
            here.parent().is_some() && home.is_none_or(|home| home != here) && here != std::env::temp_dir();
        let found = is_project.then(|| walk::files(&here, &Rules::default())).transpose().map_err(BadInput)?;
        let mut files = Vec::from_iter(found.as_ref().map(|_| File { local: Some(".".into()), ..File::default() }));
        if found.is_none() {
            stderr_line!(
                "{} is not taken for a project, so tasks get only the files that the command names",
                here.display()
            );
        }
        let words =
            self.command.iter().flat_map(|word| word.split([' ', '='])).chain(self.command.iter().map(|it| &**it));
        let ours = local::written::paths(&here);
        for path in words.map(|word| word.trim_start_matches("./")).collect::<indexmap::IndexSet<_>>() {
            let is_below = crate::wire::archive::stays_inside(path.as_bytes()) && !path.contains("$(");
            let is_sent = found.as_ref().is_some_and(|found| found.files.contains_key(path));
            if is_below && !is_sent && Path::new(path).is_file() && !ours.contains(&here.join(path)) {
                files.push(File { path: Some(path.into()), local: Some(path.into()), ..File::default() });
            }
        }
        Ok(files)
    }

    fn spec(&self, names: &[&str]) -> Result<SweepSpec, BadInput> {
        let result = |(name, pattern): (&str, &str)| ResultPattern { name: name.into(), pattern: pattern.into() };
        let given =
            self.results.iter().map(|text| split_assignment("--result", text, r"loss='loss: (\S+)'").map(result));
        let results =
            if self.results.is_empty() { vec![result(LAST_LINE)] } else { given.collect::<Result<_, _>>()? };
        let [cpu, memory, gpu] =
            [&self.cpu, &self.memory, &self.gpu].map(|it| it.as_ref().map(|it| template(it, names)));
        let resources = serde_json::from_value(json!({"cpu": cpu, "memory": memory, "gpu": gpu})).ok();
        let task = Task {
            command: Some(self.command.iter().map(|word| Argument::Text(template(word, names))).collect()),
            files: Some(self.files()?).filter(|files| !files.is_empty()),
            prepare: self.prepare.clone(),
            results: Some(results),
            resources: resources.filter(|resources| *resources != Default::default()),
            ..Task::default()
        };
        let parameters = self.parameters.iter().map(|text| parameter(text)).collect::<Result<_, _>>()?;
        Ok(SweepSpec { parameters, task: Some(task), ..SweepSpec::default() })
    }

    /// Writes the manifest. Its `local` paths are made relative to the file.
    fn save(&self, file: &Path, name: &str, mut spec: SweepSpec) -> Result<(), BadInput> {
        let refuse = |problem: String| BadInput(format!("--save: {}: {problem}", file.display()));
        let folder = std::path::absolute(file).and_then(|file| file.parent().unwrap_or(&file).canonicalize());
        let (folder, here) =
            (folder.map_err(|error| refuse(error.to_string()))?, std::env::current_dir().unwrap_or_default());
        let back = folder.strip_prefix(&here).map_or(here.clone(), |below| below.iter().map(|_| "..").collect());
        for local in spec.task.iter_mut().flat_map(|task| &mut task.files).flatten().flat_map(|file| &mut file.local) {
            *local = back.join(&*local).components().collect::<PathBuf>().to_string_lossy().into();
        }
        let text = yaml_of_sweep(&json!({"name": name}), &spec).map_err(|error| refuse(error.to_string()))?;
        match fs::read(file) {
            Ok(bytes) if bytes != text.as_bytes() => {
                Err(refuse("exists already; remove it, or give another name".into()))
            }
            _ => fs::write(file, text).map_err(|error| refuse(error.to_string())),
        }
    }

    /// Reads the Sweep together with the pools in `files`. `--sweep` gives it a name of the user's own.
    pub fn read(&self, files: &manifest::Args, store: &Location) -> Result<Manifests, BadInput> {
        let names = self.parameters.iter().map(|text| text.split('=').next().unwrap_or_default().trim());
        let names: Vec<_> = names.collect();
        self.check_spelling(&names)?;
        let (name, spec) = (files.sweep.clone().unwrap_or_else(|| self.name(&names)), self.spec(&names)?);
        let text = yaml_of_sweep(&json!({"name": name}), &spec).map_err(|error| BadInput(error.to_string()))?;
        let manifests = files.read_with_sweep(&text)?;
        if let Some(file) = &self.save {
            self.save(file, &name, spec)?;
        }
        stderr_line!(
            "other commands find this Sweep as: {}",
            flags_for(&manifests.sweep.name, store, &manifests.namespace)
        );
        Ok(manifests)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::space::{Inputs, Space};

    fn values(text: &str) -> Result<String, String> {
        let spec = SweepSpec { parameters: vec![parameter(text).map_err(|bad| bad.0)?], ..SweepSpec::default() };
        let space = Space::new(&spec, &Inputs::default()).map_err(|invalid| invalid.to_string())?;
        Ok((0..space.count()).map(|index| space.point(index).concat()).collect::<Vec<_>>().join("|"))
    }

    #[test]
    fn values_stay_as_typed_and_only_numbers_make_a_range() {
        for (text, expected) in [
            ("a=1..3", "1|2|3"),
            ("a=3..1", "3|2|1"),
            ("a=-1..1,7", "-1|0|1|7"),
            ("a=08..10", "08|09|10"),
            ("a=0..1..0.5", "0|0.5|1"),
            ("a=010,1.10,no,1e-3,x=y", "010|1.10|no|1e-3|x=y"),
            (r"a=../x,a..b,1\,2", "../x|a..b|1,2"),
        ] {
            assert_eq!(values(text).as_deref(), Ok(expected));
        }
        for (text, words) in [("a=0.1..0.5", "needs a step"), ("a", "write it like"), ("a=1,", "is empty")] {
            assert!(values(text).unwrap_err().contains(words), "{text}");
        }
    }

    #[test]
    fn only_a_parameter_in_braces_is_replaced() {
        assert_eq!(
            template("{a}-{b} ${a} {print $1} $(date) {{a}}", &["a"]),
            "$(a)-{b} ${a} {print $1} $$(date) {$(a)}"
        );
    }
}
