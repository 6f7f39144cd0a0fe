//! Describes a shard's job in xRSL, and makes the files that it is sent.

use std::sync::LazyLock;

use regex::Regex;

use crate::api;
use crate::backend::job_script::{JobScript, JobVariables};
use crate::backend::scheduler::{check_extras, walltime_text};
use crate::backend::{Bundle, RUNNERS};
use crate::space::Invalid;
use crate::wire::layout::{JOB_SPEC, JobFile};

/// The file that ARC runs.
pub const SCRIPT: &str = "arc.sh";
/// The attributes that a pool may not give, since we set them, or they would make a job run twice or lose its files.
const RESERVED: [&str; 13] = [
    "executable",
    "arguments",
    "jobname",
    "inputfiles",
    "outputfiles",
    "count",
    "countpernode",
    "walltime",
    "cputime",
    "memory",
    "queue",
    "rerun",
    "dryrun",
];
/// One relation, such as `(runtimeenvironment >= "APPS/PYTHON-3")`. Its group is the attribute.
static RELATION: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"^\(\s*"?([A-Za-z_]+)"?\s*[<>!]?=[^()]*(\([^()]*\)\s*)*\)$"#).ok());

fn attribute(relation: &str) -> Option<String> {
    Some(RELATION.as_ref()?.captures(relation.trim())?[1].to_lowercase().replace('_', ""))
}

pub fn check(options: &api::ArcCe) -> Result<(), Invalid> {
    let field = "spec.arc.extraAttributes";
    if let Some(index) = options.extra_attributes.iter().flatten().position(|item| attribute(item).is_none()) {
        let problem = r#"give one relation of xRSL in each item, such as (runtimeenvironment="ENV/APPTAINER")"#;
        return Err(Invalid::new(format!("{field}[{index}]"), problem));
    }
    let is_reserved = |item: &str| attribute(item).is_some_and(|name| RESERVED.contains(&&*name));
    check_extras(field, options.extra_attributes.as_ref(), is_reserved)
}

/// A string of xRSL, in which a quote is written twice.
fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('"', "\"\""))
}

/// `inputs` are the files that the job must wait for.
pub fn xrsl(name: &str, Bundle { intent, pool, .. }: &Bundle<'_>, inputs: &[String]) -> String {
    let api::ArcCe { queue, extra_attributes, .. } = pool.arc.clone().unwrap_or_default();
    let request = intent.request();
    let inputs: String = inputs.iter().map(|file| format!("({} \"\")", quoted(file))).collect();
    let attributes = [
        ("executable", Some(quoted(SCRIPT))),
        ("jobname", Some(quoted(name))),
        ("inputfiles", Some(inputs)),
        // ARC deletes whatever is not named here when the job ends.
        ("outputfiles", Some(r#"("/" "")"#.into())),
        ("count", Some(request.cpu.to_string())),
        ("countpernode", Some(request.cpu.to_string())),
        ("memory", request.mebibytes().map(|size| size.div_ceil(request.cpu.into()).to_string())),
        ("walltime", intent.walltime.map(|walltime| format!("\"{} seconds\"", walltime.as_secs().ceil()))),
        ("queue", queue.as_deref().map(quoted)),
    ];
    let relations = attributes.into_iter().filter_map(|(name, value)| Some(format!("({name}={})", value?)));
    format!("&{}", relations.chain(extra_attributes.into_iter().flatten()).collect::<String>())
}

/// The name and content of each file that a job gets, apart from its items and its [`script`].
pub fn files(bundle: &Bundle<'_>) -> Vec<(String, Vec<u8>)> {
    let (pool, intent) = (bundle.pool, bundle.intent);
    let variables = JobVariables {
        number: "0".into(),
        walltime: walltime_text(intent),
        node: "$(uname -n)",
        cpus: "",
        started: String::new(),
    };
    let (dir, runners_dir) = ("\"$PWD\"".into(), "\"$sweepgrid_dir\"".into());
    let runner_path = pool.runner_path.as_deref();
    let mut files =
        JobScript { pool, dir, runners_dir, runner_path, variables, login: true, is_ended_at_walltime: true }.files();
    files.push((JOB_SPEC.into(), bundle.job_spec().encode()));
    files.extend(bundle.packs().map(|pack| (JobFile::Pack.of(0), pack)));
    let runners = RUNNERS.iter().filter(|_| runner_path.is_none());
    files.extend(runners.map(|runner| (runner.file.clone(), runner.bytes.into())));
    files
}

pub fn script() -> Vec<u8> {
    include_bytes!("arc.sh").into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::backend::scheduler::tests::with_bundle;

    #[test]
    fn a_request_has_all_that_its_slots_need_and_a_queues_name_stays_text() {
        let options = json!({"url": "ce", "queue": "a\")(x", "extraAttributes": ["(runtimeenvironment=\"R\")"]});
        let described = with_bundle(json!({"arc": options}), |_, bundle| xrsl("n", bundle, &["a".into()]));
        let expected = r#"(inputfiles=("a" ""))(outputfiles=("/" ""))(count=8)(countpernode=8)(memory=256)(walltime="3725 seconds")(queue="a"")(x")(runtimeenvironment="R")"#;
        assert!(described.ends_with(expected), "{described}");
    }

    #[test]
    fn an_extra_attribute_is_one_relation_that_we_do_not_set() {
        let checked = |item| check(&serde_json::from_value(json!({"url": "ce", "extraAttributes": [item]})).unwrap());
        for item in ["priority=5", "(priority=5)(count=2)", "(Wall_Time = 5)", "(\"jobName\"=x)"] {
            assert!(checked(item).is_err(), "{item}");
        }
        for item in ["(priority=5)", r#"( runTimeEnvironment >= "A/B-1" )"#, r#"(environment=("A" "1")("B" "2"))"#] {
            assert!(checked(item).is_ok(), "{item}");
        }
    }
}
