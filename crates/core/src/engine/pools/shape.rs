//! How the tasks of one step fit a pool. A slot is room for one such task.

use super::{Grant, Images, Memory, Pool, PoolParams, Spanning};
use crate::engine::protocol::SiteInfo;
use crate::reason::{Obstacle, Unit};
use crate::space::{Policy, Resources};
use crate::time::Span;

/// A site that gives a job up to so many CPUs unasked gives whole cores, and not whole nodes. A lower `limits.cpu` still
/// allows one job there.
const MOST_THREADS_PER_CORE: u32 = 4;

/// What our jobs take of a pool, over all Sweeps.
#[derive(Debug, Clone, Copy, Default)]
pub struct Usage {
    pub jobs: u32,
    pub cpus: u32,
    pub gpus: u32,
    /// How many steps have shards on the pool.
    pub steps: u32,
    /// The CPUs of the jobs that have begun.
    pub running_cpus: u32,
    /// The CPUs of the jobs that have begun and take no more tasks.
    pub closing_cpus: u32,
    /// The longest wait of a job that is overdue and that no later job has overtaken, or zero.
    pub longest_overdue: Span,
    /// How many submissions are under way.
    pub submissions: u32,
}

impl Usage {
    pub fn has_overdue_job(&self) -> bool {
        self.longest_overdue > Span::ZERO
    }

    /// Whether our running jobs seem to have all of the pool that we can get.
    pub fn is_saturated(&self) -> bool {
        self.has_overdue_job() && self.running_cpus > 0
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Shape {
    /// What one slot takes at this pool.
    pub per_slot: Resources,
    pub slots_per_job: u32,
    /// How many slots the limits allow in all.
    pub slots: u32,
    /// How many slots there are now, which is fewer than `slots` while workers have yet to join.
    pub present_slots: u32,
    /// How many slots one worker has, or 0 in a pool without workers.
    pub slots_per_worker: u32,
    /// Whether that is a guess, because no worker has joined yet.
    pub guesses_worker_size: bool,
    /// How many jobs the limits allow.
    pub jobs: u32,
    /// How many of those jobs one step may have. That is fewer only where the pool has no limits and gets whole nodes.
    pub jobs_per_step: u32,
    /// How many jobs the site is known to take from us for now.
    site_jobs: u32,
    /// The fewest CPUs that a job counts for against `cpu_limit`.
    least_billed: u32,
    cpu_limit: u32,
    gpu_limit: u32,
}

/// How many times `need` fits in `supply`. A need of nothing fits any number of times.
fn fit(supply: impl Into<u64>, need: impl Into<u64>) -> u32 {
    supply.into().checked_div(need.into()).and_then(|count| count.try_into().ok()).unwrap_or(u32::MAX)
}

/// What a task that asks for `resources` takes at a pool.
fn slot(params: &PoolParams, resources: Resources) -> Result<Resources, Obstacle> {
    match params.memory {
        Memory::UnknownPerCpu { manager, field } if resources.memory > 0 => {
            Err(Obstacle::MemoryPerCpuUnknown { manager, field })
        }
        Memory::PerCpu(bytes) => {
            // Each rank gets the same number of CPUs.
            let ranks = resources.ranks.map_or(1, |ranks| ranks.per_node() * ranks.nodes);
            let for_one = resources.memory.div_ceil(ranks.into()).div_ceil(bytes).min((1 << 20) / u64::from(ranks));
            Ok(Resources { cpu: resources.cpu.max(for_one as u32 * ranks), ..resources })
        }
        Memory::UnknownPerCpu { .. } | Memory::Requested => Ok(resources),
    }
}

/// What a task on several nodes takes at a pool, which may give it more of each node than it needs.
fn spanning_slot(pool: &Pool, policy: &Policy, needed: Resources) -> Result<Resources, Obstacle> {
    let (params, node) = (pool.params(), needed.per_node());
    let cpus = match params.spanning {
        Spanning::Never => return Err(Obstacle::CannotSpanNodes { field: None }),
        Spanning::Needs(field) => return Err(Obstacle::CannotSpanNodes { field: Some(field) }),
        _ if policy.image.is_some() => return Err(Obstacle::ImageOnSeveralNodes),
        Spanning::WithCpusPerNode(given) if node.cpu > given => {
            return Err(Obstacle::TooFewCpusPerNode { need: node.cpu, given });
        }
        Spanning::WithCpusPerNode(given) => given,
        Spanning::Freely => node.cpu.max(pool.rules().grant().map_or(0, |grant| grant.cpus)),
    };
    // A machine's jobs divide its GPUs by locks, which a job can take only on its first machine.
    let gpus = if node.gpu > 0 { node.gpu.max(params.gpu_per_machine) } else { 0 };
    Ok(Resources { cpu: cpus * needed.nodes(), gpu: gpus * needed.nodes(), ..needed })
}

/// The most tasks of so many `nodes` that can run at once on machines with these free slots. No task has a machine twice.
fn spanning_tasks(free_slots: &[u32], nodes: u32) -> u32 {
    let fits = |tasks: &u32| free_slots.iter().map(|free| free.min(tasks)).sum::<u32>() >= tasks * nodes;
    (1..).take_while(fits).last().unwrap_or(0)
}

fn check_image(images: Images, image: Option<&str>) -> Result<(), Obstacle> {
    let is_on_disk = |image: &str| image.starts_with('/') || image.contains(":/");
    match (images, image) {
        (Images::None, Some(_)) => Err(Obstacle::CannotRunImages),
        (Images::Required { .. }, Some(image)) if is_on_disk(image) => Err(Obstacle::NeedsApptainer),
        (Images::Required { has_default: false }, None) => Err(Obstacle::NeedsImage),
        _ => Ok(()),
    }
}

/// `node` is what a task needs of one node, and `slot` what it takes of all.
fn check_limits(params: &PoolParams, node: Resources, slot: Resources) -> Result<(), Obstacle> {
    if let Some(field) = params.field_for_more_cpus.filter(|_| slot.nodes() == 1 && slot.cpu > 1) {
        return Err(Obstacle::OneCpuPerJob { field });
    }
    if slot.gpu > 0 && params.gpu.or(params.gpu_per_job).is_none() {
        return Err(Obstacle::NoGpus);
    }
    let cpus = if matches!(params.memory, Memory::PerCpu(_)) { Unit::CpusWithMemory } else { Unit::Cpus };
    for (need, unit, limit, field) in [
        (node.cpu, cpus, params.cpu_per_job, "cpuPerJob"),
        (slot.cpu, cpus, params.cpu, "cpu"),
        (node.gpu, Unit::Gpus, params.gpu_per_job, "gpuPerJob"),
        (slot.gpu, Unit::Gpus, params.gpu, "gpu"),
    ] {
        if let Some(limit) = limit.filter(|limit| *limit < need) {
            return Err(Obstacle::OverLimit { need, unit, field, limit });
        }
    }
    Ok(())
}

/// How many slots fit in what the site gives any job. What is not known of the grant allows only one.
fn granted_slots(params: &PoolParams, grant: Grant, slot: Resources) -> u32 {
    let comes_with_cpus = matches!(params.memory, Memory::PerCpu(_));
    let by_memory = if comes_with_cpus { u32::MAX } else { fit(grant.memory, slot.memory) };
    let by_gpus = slot.fit_on_gpus(grant.gpus.min(params.gpu_per_job.unwrap_or(u32::MAX)));
    fit(grant.cpus, slot.cpu).min(by_memory).min(by_gpus).max(1)
}

/// The pool's `limits.cpu`, as a whole number of what the site gives any job.
fn cpu_limit(params: &PoolParams, grant: Option<Grant>) -> Result<u32, Obstacle> {
    match (params.cpu, grant) {
        (Some(limit), Some(Grant { cpus, .. })) if cpus > limit.max(MOST_THREADS_PER_CORE) => {
            Err(Obstacle::GrantOverLimit { cpus, limit })
        }
        (Some(limit), Some(Grant { cpus, .. })) => Ok((limit / cpus).max(1) * cpus),
        (limit, _) => Ok(limit.unwrap_or(u32::MAX)),
    }
}

impl PoolParams {
    /// How many slots of this size one of the pool's machines has left, beside what is `used` on it.
    pub fn free_slots(&self, machine: SiteInfo, slot: Resources, used: Resources) -> u32 {
        let cpus = self.cpu_per_machine.unwrap_or(machine.cpus).saturating_sub(used.cpu);
        let memory = if machine.memory == 0 { u64::MAX } else { machine.memory.saturating_sub(used.memory) };
        let gpus = self.gpu_per_machine.saturating_sub(used.gpu);
        fit(cpus, slot.cpu).min(fit(memory, slot.memory)).min(slot.fit_on_gpus(gpus))
    }
}

/// The slots on a pool's machines, where we know those.
#[derive(Clone, Copy)]
struct MachineSlots {
    /// The most that one job can have.
    per_job: u32,
    total: u32,
}

fn machine_slots(pool: &Pool, slot: Resources, slots_per_worker: u32) -> Option<MachineSlots> {
    let params = pool.params();
    if let Some(scaling) = &params.workers {
        let user_sizes_jobs = pool.has_scheduler() && params.cpu_per_job.is_some();
        let jobs = if user_sizes_jobs { 1 } else { scaling.rule.jobs_per_worker };
        let total = slots_per_worker.saturating_mul(scaling.rule.max);
        return Some(MachineSlots { per_job: slots_per_worker.div_ceil(jobs), total });
    }
    if pool.has_scheduler() {
        return None;
    }
    let node = slot.per_node();
    let slots_at = |site| pool.site_info().get(site).map_or(0, |info| params.free_slots(*info, node, node.times(0)));
    let per_job = pool.sites().iter().map(slots_at).max()?;
    let total = match slot.nodes() {
        1 => pool.sites().iter().map(slots_at).sum(),
        nodes => spanning_tasks(&pool.sites().iter().map(slots_at).collect::<Vec<_>>(), nodes),
    };
    Some(MachineSlots { per_job, total })
}

impl Shape {
    pub(super) fn new(pool: &Pool, policy: &Policy) -> Result<Self, Obstacle> {
        let params = pool.params();
        let needed = slot(params, policy.resources)?;
        let spans_nodes = needed.nodes() > 1;
        let slot = if spans_nodes { spanning_slot(pool, policy, needed)? } else { needed };
        check_image(params.images, policy.image.as_deref())?;
        check_limits(params, needed.per_node(), slot)?;

        let slots_per_worker = params.workers.as_ref().map_or(0, |scaling| {
            // Until a worker has joined, it is taken to be large enough.
            let guess = SiteInfo { cpus: scaling.cpus.max(slot.cpu), ..SiteInfo::default() };
            params.free_slots(pool.ready_workers().size.unwrap_or(guess), slot, slot.times(0))
        });
        let machines = machine_slots(pool, slot, slots_per_worker);
        let grant = pool.rules().grant();
        let cpu_limit = cpu_limit(params, grant)?;
        let gpu_limit = params.gpu.unwrap_or(u32::MAX);
        let slots =
            fit(cpu_limit, slot.cpu).min(slot.fit_on_gpus(gpu_limit)).min(machines.map_or(u32::MAX, |it| it.total));

        // Where no limit says otherwise, a scheduler's job has one slot, and a machine's job has all that fit.
        let per_job_limits = [
            params.cpu_per_job.map(|cpus| fit(cpus, slot.cpu)),
            params.gpu_per_job.filter(|_| slot.gpu > 0).map(|gpus| slot.fit_on_gpus(gpus)),
            machines.map(|machines| machines.per_job),
        ];
        let gpus_per_node_unknown = pool.has_scheduler() && slot.gpu > 0 && params.gpu_per_job.is_none();
        let on_one_gpu = gpus_per_node_unknown.then_some(slot.tasks_per_gpu.unwrap_or(1));
        let alone = (spans_nodes || params.field_for_more_cpus.is_some()).then_some(1);
        let per_job = per_job_limits.into_iter().chain([on_one_gpu, alone]).flatten().min();
        let asked_per_job = per_job.unwrap_or(1).min(slots).max(1);
        let granted = grant.filter(|_| !spans_nodes).map(|grant| granted_slots(params, grant, slot).min(slots));
        let slots_per_job = asked_per_job.max(granted.unwrap_or(0));

        let machine_cpus = match slots_per_worker {
            0 => pool.site_info().values().map(|info| info.cpus).max().unwrap_or(1),
            slots => slots * slot.cpu,
        };
        let least_billed = pool.rules().least_billed();
        let jobs = params.width(machine_cpus).jobs.min(fit(cpu_limit, least_billed).max(1));
        // Jobs that are larger than asked for must not multiply what the defaults take.
        let has_limits = params.jobs.or(params.cpu).is_some();
        let jobs_per_step = if has_limits { jobs } else { jobs.saturating_mul(asked_per_job).div_ceil(slots_per_job) };
        let site_jobs = pool.rules().most_jobs().unwrap_or(u32::MAX);
        let slots = slots.min(jobs_per_step.min(site_jobs.max(1)).saturating_mul(slots_per_job));
        let on_ready_workers = slots_per_worker.saturating_mul(pool.ready_workers().count);
        let present_slots = if pool.has_workers() { slots.min(on_ready_workers) } else { slots };
        Ok(Self {
            per_slot: slot,
            slots_per_job,
            slots,
            present_slots,
            slots_per_worker,
            guesses_worker_size: pool.has_workers() && pool.ready_workers().size.is_none(),
            jobs,
            jobs_per_step,
            site_jobs,
            least_billed,
            cpu_limit,
            gpu_limit,
        })
    }

    /// How many more jobs the pool's limits and the site's allow beside ours.
    pub fn free_jobs(&self, usage: &Usage) -> u32 {
        let by_cpus = fit(self.cpu_limit.saturating_sub(usage.cpus), self.least_billed);
        self.jobs.min(self.site_jobs).saturating_sub(usage.jobs).min(by_cpus)
    }

    /// How many slots the pool's limits leave beside what our jobs use.
    pub fn free_slots(&self, usage: &Usage) -> u32 {
        let by_jobs = self.free_jobs(usage).saturating_mul(self.slots_per_job);
        let by_gpus = self.per_slot.fit_on_gpus(self.gpu_limit.saturating_sub(usage.gpus));
        fit(self.cpu_limit.saturating_sub(usage.cpus), self.per_slot.cpu).min(by_gpus).min(by_jobs)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::pools::Allocation;
    use crate::engine::testing::{params, pool};
    use crate::space::Ranks;

    /// The CPUs of a slot, the slots of a job and the slots in all, on a machine with 8 CPUs and 16 GiB.
    fn shape(params: PoolParams, [cpu, gibibytes, gpu]: [u32; 3]) -> Result<[u32; 3], String> {
        let mut pool = pool(params);
        pool.set_site_info("site".into(), SiteInfo { cpus: 8, memory: 16 << 30, ..SiteInfo::default() });
        let resources = Resources { cpu, memory: u64::from(gibibytes) << 30, gpu, ..Resources::default() };
        let shape = pool.shape(&Policy { resources, ..Policy::default() }).map_err(|why| why.to_string())?;
        Ok([shape.per_slot.cpu, shape.slots_per_job, shape.slots])
    }

    #[test]
    fn the_scarcest_resource_decides_the_slots() {
        let packed = PoolParams { cpu_per_job: Some(8), ..params() };
        let mut machine = params();
        machine.capabilities.allocation = Allocation::Machines;
        assert_eq!(shape(params(), [4, 0, 0]), Ok([4, 1, 50]));
        assert_eq!(shape(PoolParams { cpu: Some(30), ..packed.clone() }, [3, 0, 0]), Ok([3, 2, 10]));
        assert_eq!(shape(PoolParams { gpu: Some(6), ..packed.clone() }, [1, 0, 2]), Ok([1, 1, 3]));
        assert_eq!(shape(PoolParams { gpu_per_job: Some(4), ..packed }, [1, 0, 2]), Ok([1, 2, 100]));
        assert_eq!(shape(PoolParams { memory: Memory::PerCpu(2 << 30), ..params() }, [1, 5, 0]), Ok([3, 1, 50]));
        assert_eq!(shape(machine.clone(), [1, 5, 0]), Ok([1, 3, 3]));
        assert_eq!(shape(machine, [1, 17, 0]), Ok([1, 1, 0]));
    }

    #[test]
    fn tasks_that_share_a_gpu_fill_it_and_their_job_asks_for_whole_ones() {
        let resources = Resources { gpu: 1, tasks_per_gpu: Some(4), ..Resources::default() };
        let policy = Policy { resources, ..Policy::default() };
        for (gpu_per_job, slots_per_job) in [(None, 4), (Some(2), 8)] {
            let shape = pool(PoolParams { gpu: Some(6), gpu_per_job, ..params() }).shape(&policy).unwrap();
            assert_eq!((shape.slots_per_job, shape.slots), (slots_per_job, 24));
        }
        assert_eq!([1, 4, 5].map(|tasks| resources.times(tasks).gpu), [1, 1, 2]);
    }

    #[test]
    fn a_task_on_several_nodes_has_a_job_to_itself_and_counts_with_all_that_it_is_given() {
        let resources = Resources { cpu: 6, ranks: Some(Ranks { count: 6, nodes: 2, cpu: 1 }), ..Resources::default() };
        let shape = |spanning, cpu_per_job| {
            let pool = pool(PoolParams { spanning, cpu: Some(32), cpu_per_job, ..params() });
            let shape = pool.shape(&Policy { resources, ..Policy::default() }).map_err(|why| why.to_string())?;
            Ok::<_, String>([shape.per_slot.cpu, shape.slots_per_job, shape.slots])
        };
        assert_eq!(shape(Spanning::Freely, Some(3)), Ok([6, 1, 5]));
        assert_eq!(shape(Spanning::Freely, Some(16)), Ok([6, 1, 5]));
        assert_eq!(shape(Spanning::WithCpusPerNode(8), None), Ok([16, 1, 2]));
        for (said, words) in [
            (shape(Spanning::Freely, Some(2)), "needs 3 CPUs, and the pool's limits.cpuPerJob is 2"),
            (shape(Spanning::WithCpusPerNode(20), None), "needs 40 CPUs, and the pool's limits.cpu is 32"),
            (shape(Spanning::WithCpusPerNode(2), None), "needs 3 CPUs on each node"),
            (shape(Spanning::Needs("spec.m.multiNode"), None), "set its spec.m.multiNode"),
            (shape(Spanning::Never, None), "one node"),
        ] {
            assert!(said.as_ref().unwrap_err().contains(words), "{said:?}");
        }
        assert_eq!([&[4, 1, 1][..], &[2, 2, 2], &[9]].map(|free| spanning_tasks(free, 2)), [2, 3, 0]);
    }

    #[test]
    fn a_task_that_cannot_fit_is_told_what_it_lacks() {
        let memory = Memory::UnknownPerCpu { manager: "M", field: "spec.m.memoryPerCore" };
        let narrow = PoolParams { cpu_per_job: Some(2), ..params() };
        for (said, words) in [
            (shape(narrow, [3, 0, 0]), "needs 3 CPUs, and the pool's limits.cpuPerJob is 2"),
            (shape(params(), [1, 0, 1]), "offers none"),
            (shape(PoolParams { memory, ..params() }, [1, 1, 0]), "spec.m.memoryPerCore"),
        ] {
            assert!(said.as_ref().unwrap_err().contains(words), "{said:?}");
        }
    }
}
