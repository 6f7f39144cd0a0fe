//! Checks a pool's spec, and derives from it the endpoints of the pool's sites and the engine's view of the pool.

use serde::Serialize;

use super::{KINDS, Kind, workers};
use crate::api::{BackendPoolSpec, Hosts, Limits, ModelMode, ModelSpec, Ssh};
use crate::cloud::{self, Allowed};
use crate::engine::{Images, PoolParams, Rates};
use crate::model::Line;
use crate::names::PoolName;
use crate::record::Setup;
use crate::space::{Invalid, check_env, check_text, parse_template, seconds};
use crate::store::Endpoint;
use crate::time::Span;
use crate::wire::recipe::{Piece, Template};

/// A file's name has at most 255 bytes, and the name of a fleet's record is its pool's name with a suffix.
const LONGEST_NAME_WITH_WORKERS: usize = 200;

pub struct Settings {
    /// One endpoint for each of the pool's sites. A pool whose sites are its workers has a single endpoint with no
    /// host, which is the template for the workers' endpoints.
    pub endpoints: Vec<Endpoint>,
    pub params: PoolParams,
    pub calls_per_minute: Option<u32>,
}

fn work_dir(spec: &BackendPoolSpec, has_scheduler: bool, uses_ssh: bool) -> Result<String, Invalid> {
    let given = spec.work_dir.as_deref().unwrap_or(".sweepgrid");
    let dir = if given == "~" { "." } else { given.strip_prefix("~/").unwrap_or(given) };
    let refuse = |problem: String| Invalid::new("spec.workDir", problem);
    // Schedulers pass paths through shells of their own, unquoted, and a login shell may be csh.
    let must_be_plain = has_scheduler || uses_ssh;
    let is_plain = |c: char| c.is_alphanumeric() || "/._-+@=,".contains(c);
    if let Some(bad) = dir.chars().find(|&c| c.is_control() || (must_be_plain && !is_plain(c))) {
        return Err(refuse(format!(
            "holds {bad:?}; give a plain path, absolute or below the home directory, with no variables"
        )));
    }
    if uses_ssh || spec.kubernetes.is_some() || dir.starts_with('/') {
        return Ok(dir.into());
    }
    // The path is made absolute, so that a later start with another HOME does not take the jobs here for gone.
    let home = std::env::home_dir().filter(|home| home.is_absolute());
    home.map(|home| home.join(dir).display().to_string())
        .ok_or_else(|| refuse("this process has no home; give an absolute path".into()))
}

/// The pool's `scratch`, in which only variables of the job may be referred to.
pub(super) fn scratch(spec: &BackendPoolSpec) -> Result<Option<Template>, Invalid> {
    let Some(text) = &spec.scratch else { return Ok(None) };
    let problem = "give an absolute path, and write a variable of the job as $(env.NAME), such as $(env.TMPDIR)";
    let refusal = || Invalid::new("spec.scratch", problem);
    let template = parse_template("spec.scratch", text, &[]).map_err(|_| refusal())?;
    let has_shell_variable = template.iter().any(|piece| matches!(piece, Piece::Text(text) if text.contains('$')));
    if has_shell_variable || matches!(template.first(), Some(Piece::Text(start)) if !start.starts_with('/')) {
        return Err(refusal());
    }
    Ok(Some(template))
}

/// Returns the starting model of a job's delay, and whether the model is fixed. `guess` fills in what is not given.
fn delay_model(model: &ModelSpec, guess: Line) -> Result<(Line, bool), Invalid> {
    let per_job = seconds("spec.model.perJob", model.per_job.as_ref(), 0.0)?;
    let base = seconds("spec.model.base", model.base.as_ref(), 0.0)?;
    let fixed = model.mode == Some(ModelMode::Fixed);
    if fixed && (per_job.is_none() || base.is_none()) {
        return Err(Invalid::new(
            "spec.model",
            "mode Fixed keeps the figures that you give; give both perJob and base",
        ));
    }
    Ok((Line { per_job: per_job.unwrap_or(guess.per_job), base: base.unwrap_or(guess.base) }, fixed))
}

fn rates(spec: &BackendPoolSpec) -> Result<Option<Rates>, Invalid> {
    let Some(price) = spec.price else { return Ok(None) };
    if price.per_cpu_hour.or(price.per_worker_hour).is_none() {
        return Err(Invalid::new("spec.price", "is empty; give perCpuHour or perWorkerHour"));
    }
    if price.per_worker_hour.is_some() && spec.workers.is_none() {
        return Err(Invalid::new("spec.price.perWorkerHour", "the pool has no spec.workers; give perCpuHour"));
    }
    if price.per_worker_hour.is_none() && spec.workers.is_some() {
        let problem = "is missing; a VM costs money while it boots and idles too, which perCpuHour does not count";
        return Err(Invalid::new("spec.price.perWorkerHour", problem));
    }
    let per_second = |per_hour: Option<f64>| per_hour.unwrap_or(0.0) / 3600.0;
    Ok(Some(Rates { per_cpu: per_second(price.per_cpu_hour), per_worker: per_second(price.per_worker_hour) }))
}

/// Refuses a pool that would use the operator's own account or keys. The right to write a pool must not give those.
fn check_access(spec: &BackendPoolSpec, kind: &dyn Kind) -> Result<(), Invalid> {
    let (manager, flag) = (kind.name(), "or start the operator with --allow-local");
    if let Some(service) = kind.service(spec) {
        let problem = format!("would read a file of the operator's own; name a Secret in secretRef, {flag}");
        return service.token_file.map_or(Ok(()), |_| Err(Invalid::new(format!("spec.{manager}.tokenFile"), problem)));
    }
    match &spec.ssh {
        None if spec.kubernetes.is_some() => Ok(()),
        None if spec.hosts.is_none() => Err(Invalid::new(
            format!("spec.{manager}"),
            format!("would run commands as the operator itself; use a pool with spec.ssh, {flag}"),
        )),
        Some(Ssh { secret_ref: Some(_), .. }) => Ok(()),
        _ => Err(Invalid::new(
            "spec.ssh.secretRef",
            format!("is not set, so the operator's own keys would be used; name a Secret, {flag}"),
        )),
    }
}

/// The ssh login of each of the pool's sites, or `None` for a site that is not reached over ssh.
fn logins(spec: &BackendPoolSpec) -> Result<Vec<Option<Ssh>>, Invalid> {
    let login_at = |host: &String| Some(Ssh { host: Some(host.clone()), ..spec.ssh.clone().unwrap_or_default() });
    match (&spec.hosts, &spec.ssh) {
        (Some(Hosts { names: Some(names) }), _) => Ok(names.iter().map(login_at).collect()),
        (Some(_), ssh) => Ok(vec![ssh.clone()]),
        (None, Some(Ssh { host: None, .. })) => Err(Invalid::new("spec.ssh.host", "is missing; name the frontend")),
        (None, ssh) => Ok(vec![ssh.clone()]),
    }
}

/// The names of all the Secrets that a pool refers to.
pub fn secrets(spec: &BackendPoolSpec) -> impl Iterator<Item = &str> {
    let login = spec.login_secret().map(|(_, name)| name);
    let workers = spec.workers.as_ref();
    let user_data = workers.map(|workers| &*workers.user_data_secret_ref.name);
    let cloud = workers.and_then(|workers| cloud::kind(workers).ok()?.secret(workers));
    [login, user_data, cloud].into_iter().flatten()
}

/// Hashes a part of a spec. Intents and fleet records store these hashes, so they must be the same in every release,
/// or an upgrade would look like an edit.
pub(super) fn digest(value: &impl Serialize) -> u64 {
    let digest = blake3::hash(&serde_json::to_vec(value).unwrap_or_default());
    u64::from_le_bytes(std::array::from_fn(|at| digest.as_bytes()[at]))
}

/// Checks a pool's spec, beyond the types, patterns and bounds of the CRD's schema, and returns its settings.
pub fn check(name: &PoolName, spec: &BackendPoolSpec, allowed: Allowed) -> Result<Settings, Invalid> {
    let named_kinds: Vec<_> = KINDS.into_iter().filter(|kind| kind.is_named_in(spec)).collect();
    let [kind] = named_kinds[..] else {
        let names = KINDS.map(|kind| kind.name()).join(", ");
        return Err(Invalid::new("spec", format!("give exactly one job manager of {names}")));
    };
    if spec.workers.is_some() && name.len() > LONGEST_NAME_WITH_WORKERS {
        let problem =
            format!("a pool with workers has a name of at most {LONGEST_NAME_WITH_WORKERS} characters; shorten it");
        return Err(Invalid::new("metadata.name", problem));
    }
    check_env("spec.env", spec.env.iter().flatten().map(|variable| (&variable.name, &variable.value)))?;
    check_text("spec.setup", spec.setup.as_deref().unwrap_or_default())?;
    check_text("spec.launcher", spec.launcher.as_deref().unwrap_or_default())?;
    if spec.launcher.as_ref().is_some_and(|words| words.trim().is_empty() || words.trim().contains('\n')) {
        return Err(Invalid::new(
            "spec.launcher",
            "give one line, such as `srun --mpi=pmix`; other commands go in setup",
        ));
    }
    if spec.runner_path.as_ref().is_some_and(|path| path.contains(char::is_control) || path.contains('!')) {
        return Err(Invalid::new("spec.runnerPath", "holds a control character or a !; give a plain path"));
    }
    scratch(spec)?;
    if let Some(problem) =
        kind.refuses_more_hosts().filter(|_| spec.ssh.as_ref().is_some_and(|ssh| ssh.more_hosts.is_some()))
    {
        return Err(Invalid::new("spec.ssh.moreHosts", problem));
    }
    let capabilities = kind.capabilities();
    let Limits { cpu, cpu_per_job, gpu, gpu_per_job, jobs, walltime, calls_per_minute } =
        spec.limits.clone().unwrap_or_default();
    let (prior, model_is_fixed) = delay_model(&spec.model.clone().unwrap_or_default(), capabilities.guessed_delay)?;
    let mut params = PoolParams {
        revision: digest(spec),
        setup: Setup::of(spec),
        capabilities,
        explicit_only: spec.explicit_only.unwrap_or(false),
        cpu: cpu.map(i32::unsigned_abs),
        cpu_per_job: cpu_per_job.map(i32::unsigned_abs),
        gpu: gpu.map(i32::unsigned_abs),
        gpu_per_job: gpu_per_job.map(i32::unsigned_abs),
        images: if spec.apptainer.is_some() { Images::Optional } else { Images::None },
        jobs: jobs.map(i32::unsigned_abs),
        walltime: seconds("spec.limits.walltime", walltime.as_ref(), 1.0)?.map(f64::floor).map(Span::from_secs),
        poll_interval: seconds("spec.pollInterval", spec.poll_interval.as_ref(), 0.05)?.map(Span::from_secs),
        prior,
        model_is_fixed,
        price: rates(spec)?,
        ..PoolParams::default()
    };
    kind.check(spec, &mut params)?;
    workers::check(kind, spec, allowed, &mut params)?;
    let logins = logins(spec)?;
    if !allowed.local {
        check_access(spec, kind)?;
    }
    let service = kind.service(spec);
    let work_dir = match service {
        Some(_) => String::new(),
        None => work_dir(spec, capabilities.has_scheduler(), logins.iter().any(Option::is_some))?,
    };
    let endpoint = |ssh| Endpoint {
        pool: name.clone(),
        manager: kind.name().into(),
        ssh,
        work_dir: work_dir.clone(),
        runner_path: spec.runner_path.clone(),
        owner: None,
        host_key: None,
        cluster: kind.cluster(spec),
        service: service.clone(),
    };
    Ok(Settings {
        endpoints: logins.into_iter().map(endpoint).collect(),
        params,
        calls_per_minute: calls_per_minute.map(i32::unsigned_abs),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn checked(spec: Value, allow_local: bool) -> Result<Settings, String> {
        let allowed = Allowed { local: allow_local, ambient: false };
        check(&"p".into(), &serde_json::from_value(spec).unwrap(), allowed).map_err(|invalid| invalid.field)
    }

    #[test]
    fn whatever_acts_as_the_operator_needs_the_flag() {
        for (spec, field) in [
            (json!({"local": {}}), "spec.local"),
            (json!({"oar": {}}), "spec.oar"),
            (json!({"slurm": {}}), "spec.slurm"),
            (json!({"htcondor": {}}), "spec.htcondor"),
            (json!({"gridEngine": {}}), "spec.gridEngine"),
            (json!({"pbs": {}}), "spec.pbs"),
            (json!({"arc": {"url": "ce", "tokenFile": "/t"}}), "spec.arc.tokenFile"),
            (json!({"hosts": {"names": ["a"]}}), "spec.ssh.secretRef"),
            (json!({"oar": {}, "ssh": {"host": "h"}}), "spec.ssh.secretRef"),
        ] {
            assert_eq!(checked(spec.clone(), false).err().unwrap(), field);
            assert!(checked(spec, true).is_ok());
        }
        assert!(checked(json!({"oar": {}, "ssh": {"host": "h", "secretRef": {"name": "s"}}}), false).is_ok());
    }

    #[test]
    fn an_upgrade_replaces_no_job_and_no_worker() {
        let name = || json!({"name": "s"});
        let ec2 = json!({"region": "eu-west-3", "secretRef": name(), "imageId": "ami-0123456789abcdef0", "instanceType": "t3.micro"});
        let digests = [("ec2", ec2), ("libvirt", json!({"baseImage": "a", "cpu": 2}))].map(|(provider, part)| {
            let workers = json!({"max": 1, "userDataSecretRef": name(), provider: part});
            let params =
                checked(json!({"hosts": {}, "ssh": {"secretRef": name()}, "workers": workers}), true).unwrap().params;
            [params.revision, params.workers.unwrap().template_hash]
        });
        assert_eq!(digests, [[32643183075516031, 1958099707618593649], [12755670346884839950, 1316360375197072097]]);
    }

    #[test]
    fn a_bad_pool_is_refused_by_field() {
        for (spec, field) in [
            (json!({}), "spec"),
            (json!({"slurm": {}, "ssh": {}}), "spec.ssh.host"),
            (json!({"slurm": {"extraArgs": ["--nice", "-t5"]}}), "spec.slurm.extraArgs[1]"),
            (json!({"htcondor": {"extraCommands": ["Max_Retries=3"]}}), "spec.htcondor.extraCommands[0]"),
            (json!({"htcondor": {"extraCommands": ["a = 1\nqueue"]}}), "spec.htcondor.extraCommands[0]"),
            (json!({"hosts": {"names": ["a"]}, "ssh": {"host": "b"}}), "spec.ssh.host"),
            (json!({"hosts": {"names": ["a"]}, "limits": {"gpu": 2}}), "spec.limits.gpuPerJob"),
            (json!({"kubernetes": {}, "workDir": "/x"}), "spec.workDir"),
            (json!({"oar": {}, "local": {}}), "spec"),
            (json!({"arc": {"url": "ce"}}), "spec.arc"),
            (json!({"arc": {"url": "ce", "tokenFile": "/t", "ca": "/etc/ca.pem"}}), "spec.arc.ca"),
            (json!({"gridEngine": {}, "limits": {"cpuPerJob": 2}}), "spec.gridEngine.parallelEnvironment"),
            (json!({"gridEngine": {}, "limits": {"gpu": 2}}), "spec.gridEngine.gpuResource"),
            (json!({"slurm": {}, "launcher": "a\nb"}), "spec.launcher"),
            (json!({"oar": {}, "scratch": "$TMPDIR"}), "spec.scratch"),
            (json!({"oar": {}, "scratch": "/scratch/$USER"}), "spec.scratch"),
            (json!({"oar": {"extraArgs": ["-lnodes=2"]}}), "spec.oar.extraArgs[0]"),
            (json!({"htcondor": {}, "ssh": {"host": "a", "moreHosts": ["b"]}}), "spec.ssh.moreHosts"),
            (json!({"local": {}, "ssh": {"host": "h"}}), "spec.ssh"),
            (json!({"oar": {}, "workDir": "$SCRATCH/x"}), "spec.workDir"),
            (json!({"oar": {}, "limits": {"walltime": "0s"}}), "spec.limits.walltime"),
            (json!({"oar": {}, "model": {"mode": "Fixed", "base": "1s"}}), "spec.model"),
            (json!({"oar": {"types": ["besteffort", "idempotent"]}}), "spec.oar.types[1]"),
            (json!({"oar": {"extraArgs": ["--notify", "x", "--name=y"]}}), "spec.oar.extraArgs[2]"),
        ] {
            assert_eq!(checked(spec, true).err().unwrap(), field);
        }
    }

    fn with_workers(mut spec: Value, more: Value) -> Value {
        let ec2 = json!({"region": "eu-west-3", "imageId": "i", "instanceType": "t", "secretRef": {"name": "s"}});
        spec["workers"] = json!({"max": 2, "userDataSecretRef": {"name": "u"}, "ec2": ec2});
        spec["workers"].as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        spec
    }

    #[test]
    fn a_pairing_that_cannot_work_is_refused() {
        let htcondor = json!({"htcondor": {}});
        let hosts = json!({"hosts": {}, "ssh": {"secretRef": {"name": "s"}}});
        for (spec, more, field) in [
            (json!({"oar": {}}), json!({}), "spec.workers"),
            (json!({"slurm": {}}), json!({}), "spec.workers"),
            (json!({"kubernetes": {}}), json!({}), "spec.workers"),
            (json!({"local": {}}), json!({}), "spec.workers"),
            (json!({"hosts": {"names": ["a"]}}), json!({}), "spec.hosts.names"),
            (json!({"hosts": {}}), json!({}), "spec.ssh.secretRef"),
            (htcondor.clone(), json!({"ec2": null}), "spec.workers"),
            (htcondor.clone(), json!({"min": 3}), "spec.workers.min"),
            (htcondor.clone(), json!({"policy": "WorkerPerJob", "jobsPerWorker": 2}), "spec.workers.jobsPerWorker"),
        ] {
            assert_eq!(checked(with_workers(spec, more), true).err().unwrap(), field);
        }
        assert_eq!(checked(hosts.clone(), true).err().unwrap(), "spec.hosts.names");
        for spec in [htcondor, hosts] {
            assert!(checked(with_workers(spec, json!({})), true).ok().unwrap().params.explicit_only);
        }
    }

    #[test]
    fn only_an_edit_of_what_a_vm_is_replaces_the_workers() {
        let template_hash = |pointer: &str, value: Value| {
            let mut spec = with_workers(json!({"htcondor": {}}), json!({}));
            *spec["workers"].pointer_mut(pointer).unwrap() = value;
            checked(spec, true).ok().unwrap().params.workers.unwrap().template_hash
        };
        assert_eq!(template_hash("/max", json!(9)), template_hash("/ec2/secretRef/name", json!("other")));
        assert_ne!(template_hash("/max", json!(9)), template_hash("/ec2/imageId", json!("other")));
    }

    #[test]
    fn a_remote_work_dir_may_start_with_a_tilde() {
        let settings = checked(json!({"oar": {}, "ssh": {"host": "h"}, "workDir": "~/scratch/sg"}), true).unwrap();
        assert_eq!(settings.endpoints[0].work_dir, "scratch/sg");
    }
}
