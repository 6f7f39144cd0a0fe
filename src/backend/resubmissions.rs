//! Follows the jobs that a scheduler resubmits by itself, under a new id, after it has failed to launch them.
//!
//! The engine knows a job only by its first id. The new ids are not stored, because the scheduler reports them again
//! after a restart.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::engine::{JobObservation, SchedulerState};
use crate::names::{JobId, ShardName};

/// Maps a job's first id to its shard and its latest id.
#[derive(Default)]
pub struct Resubmissions(Mutex<HashMap<JobId, (ShardName, JobId)>>);

impl Resubmissions {
    fn lock(&self) -> MutexGuard<'_, HashMap<JobId, (ShardName, JobId)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The id under which the scheduler has the job whose first id is `id`.
    pub fn current_id(&self, id: &JobId) -> JobId {
        self.lock().get(id).map_or(id, |(_, latest)| latest).clone()
    }

    /// Corrects the observation of a job that has ended badly: if it was resubmitted, it is still alive.
    ///
    /// `new_ids` maps old ids to new ones. It is `None` if the scheduler did not answer, and then only the job's claim
    /// and its journal can show that the job is over.
    pub fn follow(&self, observation: &mut JobObservation, new_ids: Option<&HashMap<JobId, JobId>>) {
        let (Some(id), Some(new_ids)) = (&observation.cursor.id, new_ids) else {
            observation.scheduler = SchedulerState::Unlisted;
            return;
        };
        if let Some(new_id) = new_ids.get(&self.current_id(id)) {
            self.lock().insert(id.clone(), (observation.cursor.shard.clone(), new_id.clone()));
            observation.scheduler = SchedulerState::Alive;
            observation.reason = None;
        }
    }

    pub fn forget(&self, shard: &ShardName) {
        self.lock().retain(|_, (owner, _)| owner != shard);
    }
}

#[cfg(test)]
mod tests {
    use super::super::scheduler::tests::intent;
    use super::*;
    use crate::engine::JobCursor;
    use crate::wire::call::Claim;

    #[test]
    fn a_job_has_ended_only_when_its_last_resubmission_has() {
        let (resubmissions, intent, id) = (Resubmissions::default(), intent(), JobId::from("7"));
        let follow = |new_ids: Option<&HashMap<JobId, JobId>>| {
            let (step, shard) = (intent.step.clone(), intent.shard.clone());
            let cursor =
                JobCursor { step, shard, job: 0, id: Some(id.clone()), offset: 0, ended: false, wants_launch: false };
            let mut observation = JobObservation::new(cursor, SchedulerState::Ended, Claim::Runner);
            resubmissions.follow(&mut observation, new_ids);
            (observation.scheduler, resubmissions.current_id(&id))
        };
        let new_ids = HashMap::from([("7".into(), "8".into()), ("8".into(), "9".into())]);
        assert_eq!(follow(None), (SchedulerState::Unlisted, "7".into()));
        assert_eq!(follow(Some(&new_ids)), (SchedulerState::Alive, "8".into()));
        assert_eq!(follow(Some(&new_ids)), (SchedulerState::Alive, "9".into()));
        assert_eq!(follow(Some(&new_ids)), (SchedulerState::Ended, "9".into()));
        resubmissions.forget(&intent.shard);
        assert_eq!(resubmissions.current_id(&id), id);
    }
}
