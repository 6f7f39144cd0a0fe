//! What a site's answers have shown of its rules: how many jobs it takes from us, and how large it makes them.

use crate::backoff::Backoff;
use crate::reason::JobLimitReached;
use crate::time::Time;

/// How long we keep within a limit on jobs before we try one job more. The user's other jobs may have ended by then.
const RETRY: Backoff = Backoff::from_secs(30.0, 600.0);

/// What a site gives and bills any job, however little it asks for. That is a whole node, or all threads of a core.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Grant {
    pub cpus: u32,
    /// The bytes of memory, or 0 if they are not known.
    pub memory: u64,
    /// The GPUs, or 0 if there are none or they are not known.
    pub gpus: u32,
}

/// A limit on the jobs that we may have in flight. It lies from `accepted` up to, but not including, `refused`.
#[derive(Debug)]
struct JobLimit {
    accepted: u32,
    refused: u32,
    retry_at: Time,
    /// How many tries of a single further job have been refused.
    retries: u32,
    scheduler_said: String,
}

#[derive(Debug, Default)]
pub struct SiteRules {
    job_limit: Option<JobLimit>,
    /// How many jobs we may have in flight for now.
    most_jobs: Option<u32>,
    grant: Option<(Grant, Time)>,
    /// The fewest CPUs that any job has been given.
    fewest_given: Option<u32>,
    /// The site refuses jobs that ask for too few CPUs, and accepts so many.
    least_request: u32,
}

impl SiteRules {
    // The number of jobs.

    pub fn most_jobs(&self) -> Option<u32> {
        self.most_jobs
    }

    /// Why no more jobs are submitted, if we have as many `in_flight` as the site is known to take.
    pub fn limit_reached(&self, in_flight: u32) -> Option<JobLimitReached> {
        let limit = self
            .job_limit
            .as_ref()
            .filter(|limit| limit.refused - limit.accepted == 1 && in_flight >= limit.accepted)?;
        Some(JobLimitReached { jobs: limit.accepted, scheduler_said: limit.scheduler_said.clone() })
    }

    /// The site has refused so many `jobs` for their number, when we had `before` in flight.
    pub fn note_too_many(&mut self, before: u32, jobs: u32, scheduler_said: String, now: Time) {
        let refused = before + jobs;
        let earlier = self.job_limit.as_ref();
        // If a number is refused that was accepted earlier, the user's other jobs now take more of the limit.
        let accepted =
            earlier.map(|limit| limit.accepted).filter(|accepted| *accepted < refused).unwrap_or(0).max(before);
        let retries = earlier.map_or(0, |limit| limit.retries + u32::from(limit.refused == refused));
        self.job_limit =
            Some(JobLimit { accepted, refused, retry_at: now + RETRY.pause(retries), retries, scheduler_said });
        self.refresh(now);
    }

    /// The site has accepted jobs, with which we have `in_flight`.
    pub fn note_accepted(&mut self, in_flight: u32, now: Time) {
        match &mut self.job_limit {
            Some(limit) if in_flight < limit.refused => limit.accepted = limit.accepted.max(in_flight),
            _ => self.job_limit = None,
        }
        self.refresh(now);
    }

    /// Halves the range in which the limit lies with each submission, and once it is found, tries beyond it now and then.
    pub fn refresh(&mut self, now: Time) {
        self.most_jobs = self.job_limit.as_ref().map(|limit| match limit.refused - limit.accepted {
            1 if now >= limit.retry_at => limit.refused,
            _ => limit.accepted.midpoint(limit.refused),
        });
    }

    // The size of jobs.

    pub fn grant(&self) -> Option<Grant> {
        self.grant.map(|(grant, _)| grant)
    }

    /// Whether a job from this time was sized with no knowledge of the grant.
    pub fn predates_grant(&self, submitted: Time) -> bool {
        self.grant.is_some_and(|(_, learnt)| submitted < learnt)
    }

    pub fn set_grant(&mut self, grant: Grant, now: Time) {
        self.grant = Some((grant, self.grant.map_or(now, |(_, learnt)| learnt)));
    }

    /// Learns from a job that has asked for nothing but CPUs. Where nodes differ, the smallest counts, so that no job asks
    /// for what only some nodes have.
    pub fn note_given(&mut self, asked: u32, given: u32, now: Time) {
        if self.fewest_given.is_some_and(|fewest| given > fewest) {
            return;
        }
        self.fewest_given = Some(given);
        if self.grant().is_some_and(|grant| grant.cpus <= given) {
            return;
        }
        if given >= 2 * asked {
            self.set_grant(Grant { cpus: given, memory: 0, gpus: 0 }, now);
        } else {
            self.grant = None;
        }
    }

    pub fn least_request(&self) -> Option<u32> {
        (self.least_request > 0).then_some(self.least_request)
    }

    /// The site has refused a job of `asked` CPUs as too small. Returns whether later jobs will ask for more, which they
    /// can if the pool's `cpu_per_job` is more.
    pub(super) fn note_too_small(&mut self, asked: u32, cpu_per_job: u32) -> bool {
        self.least_request = self.least_request.max(cpu_per_job);
        self.least_request > asked
    }

    /// The fewest CPUs that any job counts for.
    pub fn least_billed(&self) -> u32 {
        self.grant().map_or(0, |grant| grant.cpus).max(self.least_request)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::testing::at;

    /// Submits as many of 50 jobs as the rules allow until they allow no more. Returns the sizes that were refused.
    fn fill(rules: &mut SiteRules, in_flight: &mut u32, site_limit: u32, now: f64) -> Vec<u32> {
        let mut refused = Vec::new();
        rules.refresh(at(now));
        while let jobs @ 1.. = rules.most_jobs().unwrap_or(50).saturating_sub(*in_flight) {
            if *in_flight + jobs > site_limit {
                rules.note_too_many(*in_flight, jobs, String::new(), at(now));
                refused.push(jobs);
            } else {
                *in_flight += jobs;
                rules.note_accepted(*in_flight, at(now));
            }
        }
        refused
    }

    #[test]
    fn any_limit_on_jobs_is_found_with_a_few_refusals() {
        for site_limit in 0..=50 {
            let mut in_flight = 0;
            let refused = fill(&mut SiteRules::default(), &mut in_flight, site_limit, 0.0);
            assert!(in_flight == site_limit && refused.len() <= 7, "{site_limit}: {in_flight} after {refused:?}");
        }
    }

    #[test]
    fn one_job_more_is_tried_ever_more_rarely_and_a_raised_limit_is_used() {
        let (mut rules, mut in_flight) = (SiteRules::default(), 0);
        fill(&mut rules, &mut in_flight, 4, 0.0);
        let refusals = [29.0, 30.0, 89.0, 90.0].map(|now| fill(&mut rules, &mut in_flight, 4, now));
        assert_eq!(refusals, [vec![], vec![1], vec![], vec![1]]);
        fill(&mut rules, &mut in_flight, 20, 1000.0);
        assert_eq!(in_flight, 20);
    }

    #[test]
    fn the_smallest_node_is_the_grant_unless_some_job_got_only_what_it_asked_for() {
        let mut rules = SiteRules::default();
        let billed = [(100, 128), (1, 128), (1, 64), (64, 128), (1, 1), (1, 128)].map(|(asked, given)| {
            rules.note_given(asked, given, at(0.0));
            rules.least_billed()
        });
        assert_eq!(billed, [0, 128, 64, 64, 0, 0]);
    }
}
