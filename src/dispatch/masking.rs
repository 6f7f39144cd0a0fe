//! Masks Secrets in what a site says of a job. A pod has its tasks' Secrets in its environment from the start, so a
//! pool's `setup` can print them before the runner is there to mask them.

use super::Dispatch;
use crate::engine::Event;
use crate::wire::mask::{MASK, lines_to_mask};

impl Dispatch {
    pub(super) fn mask_secrets(&self, event: &mut Event) {
        let Event::Polled { result: Ok(result), .. } = event else { return };
        for job in &mut result.jobs {
            let Some(fault) = &mut job.fault else { continue };
            let Some(sweep) = self.desired.sweeps.get(job.cursor.step.sweep()) else { continue };
            let Ok(secrets_by_step) = &sweep.referenced.secrets else { continue };
            for (_, value) in secrets_by_step.values().flatten() {
                for line in lines_to_mask(value) {
                    fault.message = fault.message.replace(&*String::from_utf8_lossy(line), MASK);
                }
            }
        }
    }
}
