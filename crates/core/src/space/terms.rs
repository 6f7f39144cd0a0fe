//! A Sweep's deadline and budget.

use k8s_openapi::jiff::Timestamp;

use super::Invalid;
use crate::api::{Duration, Objective, Placement};
use crate::time::{Span, Time};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Deadline {
    At(Time),
    AfterStart(Span),
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Terms {
    pub deadline: Option<Deadline>,
    pub budget: Option<f64>,
}

fn deadline(text: &str) -> Result<Deadline, Invalid> {
    if let Ok(time) = text.parse::<Timestamp>() {
        return Ok(Deadline::At(Time::from_secs(time.as_second() as f64)));
    }
    let problem = format!(
        "{text:?} is neither a duration nor a time with its zone; write it like 36h, or like 2027-03-05T17:00:00+01:00"
    );
    let seconds = Duration(text.into()).seconds().map_err(|_| Invalid::new("spec.placement.deadline", problem))?;
    Ok(Deadline::AfterStart(Span::from_secs(seconds)))
}

impl Terms {
    pub(super) fn new(placement: &Placement) -> Result<Self, Invalid> {
        let terms =
            Self { deadline: placement.deadline.as_deref().map(deadline).transpose()?, budget: placement.budget };
        if terms.minds_prices() && placement.objective == Some(Objective::MeanOverhead) {
            let problem = "MeanOverhead looks at no price; remove it, or the deadline and the budget";
            return Err(Invalid::new("spec.placement.objective", problem));
        }
        Ok(terms)
    }

    /// Whether the pools' prices have a say in where the Sweep's tasks go.
    pub fn minds_prices(self) -> bool {
        self.deadline.is_some() || self.budget.is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deadline_is_a_duration_or_a_time_with_its_zone() {
        assert_eq!(deadline("1h30m"), Ok(Deadline::AfterStart(Span::from_secs(5400.0))));
        for text in ["1970-01-02T01:00:00+01:00", "1970-01-02 00:00Z"] {
            assert_eq!(deadline(text), Ok(Deadline::At(Time::from_secs(86_400.0))));
        }
        for text in ["2027-03-05", "2027-03-05T17:00:00", "Friday", "2d"] {
            assert!(deadline(text).unwrap_err().problem.contains("with its zone"), "{text}");
        }
    }
}
