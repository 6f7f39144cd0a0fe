//! Masks Secrets in what a site says of a job. A pod has its tasks' Secrets in its environment from the start, so a
//! pool's `setup` can print them before the runner is there to mask them.

use super::Dispatch;
use crate::engine::Event;
use crate::wire::mask::{MASK, lines_to_mask};

const WITHHELD: &str =
    "a job has failed; its output is withheld, since its Sweep or a Secret that it may show has gone";

impl Dispatch {
    pub(super) fn mask_secrets(&self, event: &mut Event) {
        let Event::Polled { result: Ok(result), .. } = event else { return };
        for job in &mut result.jobs {
            let Some(fault) = &mut job.fault else { continue };
            let sweep = self.desired.sweeps.get(job.cursor.step.sweep());
            let Some(Ok(secrets_by_step)) = sweep.map(|sweep| &sweep.referenced.secrets) else {
                fault.message = WITHHELD.into();
                continue;
            };
            for (_, value) in secrets_by_step.values().flatten() {
                for line in lines_to_mask(value) {
                    fault.message = fault.message.replace(&*String::from_utf8_lossy(line), MASK);
                }
            }
        }
    }
}
