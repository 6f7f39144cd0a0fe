//! Masks Secrets in what a site says of a job. A pod has its tasks' Secrets in its environment from the start, so a pool's
//! `setup` can print them before the runner is there to mask them.

use super::Dispatch;
use crate::engine::Event;
use crate::wire::mask::{MASK, lines_to_mask};

impl Dispatch {
    pub(super) fn mask_secrets(&self, event: &mut Event) {
        let Event::Polled { result: Ok(report), .. } = event else { return };
        for seen in &mut report.jobs {
            let Some(fault) = &mut seen.fault else { continue };
            let wish = self.desired.sweeps.get(seen.cursor.step.sweep());
            let variables =
                wish.iter().flat_map(|wish| &wish.referenced.secrets).flat_map(|steps| steps.values()).flatten();
            for (_, value) in variables {
                for line in lines_to_mask(value) {
                    fault.message = fault.message.replace(&*String::from_utf8_lossy(line), MASK);
                }
            }
        }
    }
}
