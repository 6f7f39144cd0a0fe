//! The copies that a scheduler submits unasked of jobs that it failed to launch. Each stands in for the job that we know.
//! They are not stored, since the scheduler tells of them again after a restart.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::engine::{JobObservation, SchedulerState};
use crate::names::{JobId, ShardName};

#[derive(Default)]
pub struct Copies(Mutex<HashMap<JobId, (ShardName, JobId)>>);

impl Copies {
    fn all(&self) -> MutexGuard<'_, HashMap<JobId, (ShardName, JobId)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The id under which the scheduler has this job now.
    pub fn current(&self, id: &JobId) -> JobId {
        self.all().get(id).map_or(id, |(_, copy)| copy).clone()
    }

    /// Corrects the sighting of a job that has ended badly. `made` has the copies by the ids that they replace, and is
    /// `None` if the scheduler did not say: then only the job's claim and its journal can show that it is over.
    pub fn follow(&self, seen: &mut JobObservation, made: Option<&HashMap<JobId, JobId>>) {
        let (Some(id), Some(made)) = (&seen.cursor.id, made) else { return seen.scheduler = SchedulerState::Unlisted };
        if let Some(copy) = made.get(&self.current(id)) {
            self.all().insert(id.clone(), (seen.cursor.shard.clone(), copy.clone()));
            (seen.scheduler, seen.reason) = (SchedulerState::Alive, None);
        }
    }

    pub fn forget(&self, shard: &ShardName) {
        self.all().retain(|_, (of, _)| of != shard);
    }
}

#[cfg(test)]
mod tests {
    use super::super::scheduler::tests::intent;
    use super::*;
    use crate::engine::JobCursor;
    use crate::wire::call::Claim;

    #[test]
    fn a_job_has_ended_only_when_its_last_copy_is_known_to_have() {
        let (copies, intent, id) = (Copies::default(), intent(), JobId::from("7"));
        let standing = |made: Option<&HashMap<JobId, JobId>>| {
            let (step, shard) = (intent.step.clone(), intent.shard.clone());
            let cursor = JobCursor { step, shard, job: 0, id: Some(id.clone()), offset: 0, ended: false };
            let mut seen = JobObservation::new(cursor, SchedulerState::Ended, Claim::Runner);
            copies.follow(&mut seen, made);
            (seen.scheduler, copies.current(&id))
        };
        let made = HashMap::from([("7".into(), "8".into()), ("8".into(), "9".into())]);
        assert_eq!(standing(None), (SchedulerState::Unlisted, "7".into()));
        assert_eq!(standing(Some(&made)), (SchedulerState::Alive, "8".into()));
        assert_eq!(standing(Some(&made)), (SchedulerState::Alive, "9".into()));
        assert_eq!(standing(Some(&made)), (SchedulerState::Ended, "9".into()));
        copies.forget(&intent.shard);
        assert_eq!(copies.current(&id), id);
    }
}
