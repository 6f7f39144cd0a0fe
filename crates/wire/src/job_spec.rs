//! A job spec: what all the jobs of a shard are told.

use super::line::{Fields, Line, Malformed, document, read_document};
use super::recipe::{Recipe, Template, read_template, write_template};

const KIND: &str = "sweepgrid-brief";

/// How Apptainer runs the tasks.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Container {
    /// A path at the site, or an address that Apptainer can build from.
    pub image: String,
    /// The name under which an image that has to be built is kept.
    pub built_as: Option<String>,
    pub binds: Vec<String>,
}

/// What a job keeps of its attempts without being asked.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Keeping {
    /// How many more bytes of unnamed files the Sweep may keep. `None` if its `outputs` say what is kept.
    pub files: Option<u64>,
    /// How many more bytes of long logs the Sweep may keep.
    pub logs: u64,
    /// Checkpoints go to the store, since the job's own files will not last.
    pub checkpoints: bool,
}

/// How a job's CPUs are divided among its tasks.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Share {
    /// The CPUs that a task has asked for, or that each of its ranks has.
    pub task_cpus: u32,
    /// The CPUs that a task takes of the job on one node. That is more than it asked for where memory comes with the CPUs.
    pub slot_cpus: u32,
    /// Whether a job that is given more CPUs than it asked for runs more tasks at once.
    pub may_widen: bool,
    /// The variables that the pool's `env` sets, which the runner leaves as they are.
    pub pool_variables: Vec<String>,
}

/// How a job finds its nodes, and starts a process on another one.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct NodeAccess {
    /// A line of shell that prints the names of the job's nodes, its own first. A name may come several times. A job on
    /// one node may print none.
    pub list: String,
    /// Lines of shell that run the program `$2` on the node `$1`, with its stdin and stdout. They are tried in order.
    pub remote_shells: Vec<String>,
    /// Whether MPI launchers reach the other nodes through the scheduler, which passes their environment on.
    pub starts_ranks: bool,
}

/// The ranks of each task.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct RanksSpec {
    pub count: u32,
    pub nodes: u32,
    /// The pool's `launcher`.
    pub launcher: Option<String>,
    pub access: NodeAccess,
}

impl RanksSpec {
    /// No other node has more ranks.
    pub fn on_first_node(&self) -> u32 {
        self.count.div_ceil(self.nodes)
    }
}

/// What the recipe's `prepare` script is run on.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Preparation {
    /// The name under which the site keeps what the script builds.
    pub name: String,
    /// The items that all tasks share, each after its path.
    pub items: Vec<(String, String)>,
}

/// What is looked for in the `SWEEP_PROGRESS` of a search's tasks.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Scoring {
    /// The name of the score.
    pub column: String,
    /// The steps at which the score is reported at once, in rising order.
    pub rungs: Vec<u64>,
}

/// What all the jobs of a shard are told. This type has no `Debug`, so that no log can show its secrets.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct JobSpec {
    pub pool: String,
    pub sweep: String,
    /// How many tasks run at once.
    pub slots: u32,
    /// How long a job with nothing left to run waits for more tasks in its inbox.
    pub linger_ms: u64,
    /// The job works in the very directory that the operator staged, and not in a copy.
    pub shared: bool,
    /// How many GPUs each task gets on a node.
    pub gpus: u32,
    /// How many tasks share one GPU, if each needs only a part.
    pub tasks_per_gpu: Option<u32>,
    /// How many GPUs the machine has, if no scheduler allots them. The machine's jobs then divide them by locks.
    pub machine_gpus: Option<u32>,
    pub parameters: Vec<String>,
    pub recipe: Recipe,
    pub secrets: Vec<(String, Vec<u8>)>,
    /// Each variable that comes from a Secret, with that Secret's name. A pod has the values in its environment.
    pub secret_names: Vec<(String, String)>,
    pub container: Option<Container>,
    pub keeping: Keeping,
    /// Identifies the pool's setup. A checkpoint is offered only under the setup that it was made with.
    pub setup: String,
    pub share: Share,
    /// A directory on the node, in which the tasks run. By default they run in the shard's directory.
    pub scratch: Option<Template>,
    pub preparation: Option<Preparation>,
    /// Whether the journal gets the end of each success's stdout.
    pub reports_stdout: bool,
    /// Whether each machine of the pool has its own copy of the data that tasks link to, with stamps of its own.
    pub has_own_site_data: bool,
    pub ranks: Option<RanksSpec>,
    /// Set if the tasks are those of a search.
    pub scoring: Option<Scoring>,
}

impl JobSpec {
    /// Whether the shard's directory is one that a scheduler's nodes share, where each operation costs a server's time.
    pub fn is_on_network_filesystem(&self) -> bool {
        self.shared && self.machine_gpus.is_none()
    }

    pub fn encode(&self) -> Vec<u8> {
        let job = Line::new("job").bytes(&self.pool).bytes(&self.sweep).show(self.slots).show(self.linger_ms);
        let mut lines = vec![job.show(self.shared).show(self.gpus).maybe(self.machine_gpus).each(&self.parameters)];
        lines.extend(self.recipe.lines());
        lines.extend(self.secrets.iter().map(|(name, value)| Line::new("secret").bytes(name).bytes(value)));
        if let Some(Container { image, built_as, binds }) = &self.container {
            lines.push(Line::new("container").bytes(image).maybe(built_as.as_ref()).each(binds));
        }
        lines.extend(self.secret_names.iter().map(|(variable, name)| Line::new("masked").bytes(variable).bytes(name)));
        let Keeping { files, logs, checkpoints } = self.keeping;
        lines.push(Line::new("keeping").maybe(files).show(logs).show(checkpoints));
        lines.push(Line::new("setup").bytes(&self.setup));
        let Share { task_cpus, slot_cpus, may_widen, pool_variables } = &self.share;
        lines.push(Line::new("share").show(task_cpus).show(slot_cpus).show(may_widen).each(pool_variables));
        lines.extend(self.scratch.iter().map(|scratch| write_template(Line::new("scratch"), scratch)));
        lines.extend(self.tasks_per_gpu.map(|tasks| Line::new("tasks-per-gpu").show(tasks)));
        if let Some(Preparation { name, items }) = &self.preparation {
            let words = items.iter().flat_map(|(path, item)| [path, item]);
            lines.push(Line::new("preparation").bytes(name).each(words));
        }
        lines.extend(self.reports_stdout.then(|| Line::new("reports-stdout")));
        lines.extend(self.has_own_site_data.then(|| Line::new("own-site-data")));
        if let Some(RanksSpec { count, nodes, launcher, access }) = &self.ranks {
            let line = Line::new("ranks").show(count).show(nodes).maybe(launcher.as_ref());
            lines.push(line.bytes(&access.list).show(access.starts_ranks).each(&access.remote_shells));
        }
        lines.extend(
            self.scoring
                .iter()
                .map(|it| Line::new("scoring").bytes(&it.column).each(it.rungs.iter().map(u64::to_string))),
        );
        document(KIND, lines)
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Malformed> {
        let mut lines = read_document(KIND, bytes)?.into_iter();
        let mut job = lines.next().ok_or_else(|| Malformed("the brief is empty".into()))?;
        let mut job_spec = Self {
            pool: job.text()?,
            sweep: job.text()?,
            slots: job.value()?,
            linger_ms: job.value()?,
            shared: job.value()?,
            gpus: job.value()?,
            machine_gpus: job.maybe()?,
            parameters: job.rest(Fields::text)?,
            ..Self::default()
        };
        for mut line in lines {
            match line.kind {
                "secret" => job_spec.secrets.push((line.text()?, line.bytes()?)),
                "masked" => job_spec.secret_names.push((line.text()?, line.text()?)),
                "keeping" => {
                    job_spec.keeping =
                        Keeping { files: line.maybe()?, logs: line.value()?, checkpoints: line.value()? };
                }
                "setup" => job_spec.setup = line.text()?,
                "share" => {
                    job_spec.share = Share {
                        task_cpus: line.value()?,
                        slot_cpus: line.value()?,
                        may_widen: line.value()?,
                        pool_variables: line.rest(Fields::text)?,
                    };
                }
                "scratch" => job_spec.scratch = Some(read_template(&mut line)?),
                "tasks-per-gpu" => job_spec.tasks_per_gpu = Some(line.value()?),
                "preparation" => {
                    let (name, items) = (line.text()?, line.rest(|line| Ok((line.text()?, line.text()?)))?);
                    job_spec.preparation = Some(Preparation { name, items });
                }
                "reports-stdout" => job_spec.reports_stdout = true,
                "scoring" => {
                    job_spec.scoring = Some(Scoring { column: line.text()?, rungs: line.rest(Fields::value)? })
                }
                "own-site-data" => job_spec.has_own_site_data = true,
                "ranks" => {
                    let (count, nodes, launcher) = (line.value()?, line.value()?, line.maybe()?);
                    let (list, starts_ranks) = (line.text()?, line.value()?);
                    let access = NodeAccess { list, starts_ranks, remote_shells: line.rest(Fields::text)? };
                    job_spec.ranks = Some(RanksSpec { count, nodes, launcher, access });
                }
                "container" => {
                    let (image, built_as) = (line.text()?, line.maybe()?);
                    job_spec.container = Some(Container { image, built_as, binds: line.rest(Fields::text)? });
                }
                _ => job_spec.recipe.read(&mut line)?,
            }
        }
        Ok(job_spec)
    }
}

#[cfg(test)]
mod tests {
    use super::super::recipe::{InlineFile, Piece, Program, SiteFile};
    use super::*;

    #[test]
    fn a_brief_is_read_as_it_was_written() {
        let template = vec![Piece::Text("a\tb".into()), Piece::Parameter("x".into()), Piece::Variable("HOME".into())];
        for program in [Program::Command(vec![template.clone(), vec![]]), Program::Script("echo\n".into())] {
            let job_spec = JobSpec {
                pool: "lab".into(),
                sweep: "s".into(),
                slots: 4,
                linger_ms: 3,
                shared: true,
                gpus: 1,
                machine_gpus: Some(2),
                tasks_per_gpu: Some(4),
                preparation: Some(Preparation { name: "p".into(), items: vec![(".".into(), "d-1".into())] }),
                reports_stdout: true,
                has_own_site_data: true,
                scoring: Some(Scoring { column: "loss".into(), rungs: vec![1, 3] }),
                ranks: Some(RanksSpec {
                    count: 5,
                    nodes: 2,
                    launcher: Some("srun".into()),
                    access: NodeAccess { list: "l".into(), remote_shells: vec!["r".into()], starts_ranks: true },
                }),
                parameters: vec!["x".into(), "y".into()],
                recipe: Recipe {
                    program,
                    env: vec![("E".into(), template.clone())],
                    timeout_ms: Some(5),
                    files: vec![InlineFile { path: "a/b".into(), executable: true, content: vec![0, 10, 255] }],
                    item_paths: vec!["data".into()],
                    outputs: vec![template.clone()],
                    optional_outputs: vec![template.clone()],
                    working_dir: Some(template.clone()),
                    site_files: vec![SiteFile { path: "in".into(), target: template.clone() }],
                    prepare: Some("make\n".into()),
                },
                secrets: vec![("S".into(), vec![200])],
                secret_names: vec![("S".into(), "tokens".into())],
                keeping: Keeping { files: Some(6), logs: 7, checkpoints: true },
                setup: "8".into(),
                share: Share { task_cpus: 1, slot_cpus: 2, may_widen: true, pool_variables: vec!["P".into()] },
                scratch: Some(template.clone()),
                container: Some(Container { image: "i".into(), built_as: Some("b".into()), binds: vec!["/x".into()] }),
            };
            assert!(JobSpec::decode(&job_spec.encode()).unwrap() == job_spec);
        }
    }
}
